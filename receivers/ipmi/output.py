"""What ipmitool prints, as ipmi_exporter's series and as events. No I/O."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from hallsight.dialects.ipmi import BMC_INFO, POWERED_ON, TOTAL_POWER
from hallsight.model import attributes as key
from hallsight.model.attributes import attributes, device_resource
from hallsight.model.catalogue import server
from hallsight.model.event import Event, Severity
from hallsight.wire.labelled import Labelled

CHASSIS, SENSORS, POWER, CONTROLLER = "chassis status", "sdr elist", "dcmi power reading", "mc info"
LOG_SUMMARY, LOG = "sel info", "sel elist"

_OK, _DEGRADED, _FAILED = 0.0, 1.0, 2.0
_THRESHOLDS = {"ok": _OK, "ns": math.nan} | {f"{side}nc": _DEGRADED for side in ("", "l", "u")}
_THRESHOLDS |= {f"{side}{level}": _FAILED for side in ("", "l", "u") for level in ("cr", "nr")}
_NUMBER = re.compile(r"(-?[0-9]{1,12}(?:\.[0-9]{1,12})?) ([A-Za-z%][^,]*)(?:,(.*))?")
_UNITS = {
    "degrees c": ("temperature", "celsius", 1, 0),
    "degrees f": ("temperature", "celsius", 5 / 9, -160 / 9),
    "rpm": ("fan_speed", "rpm", 1, 0),
    "percent": ("fan_speed", "ratio", 0.01, 0),
    "volts": ("voltage", "volts", 1, 0),
    "amps": ("current", "amperes", 1, 0),
    "watts": ("power", "watts", 1, 0),
}
_TYPE_OF_ENTITY = {"3": "Processor", "4": "Drive Slot", "10": "Power Supply", "26": "Drive Slot", "29": "Fan"}
_TYPE_OF_ENTITY |= {"30": "Fan", "32": "Memory", "40": "Battery"}


def _words(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)


# The names that the IPMI specification gives to discrete states.
_HARMLESS = _words(r"Predictive Failure Deasserted|Limit Not Exceeded|Parity Check In Progress")
_DEGRADING = _words(
    r"Predictive Failure|Non-?Critical|Degraded|Redundancy Lost|Non-Redundant|Config(uration)? Error|Throttled"
    r"|(?<!Un)correctable|Rebuild In Progress|In Critical Array|Limit Exceeded|out-of-range, but present|^Low$"
    r"|Rebuild Aborted|Memory Device Disabled|^Disabled$"
)
_FAILING = _words(
    r"Fail(ure|ed)|Fault|(AC|input) lost|Uncorrectable|IERR|Thermal Trip|Critical|Non-?Recoverable|Fatal"
    r"|Machine Check|Parity|PCI [SP]ERR"
)
_SOUND = _words(r"^$|Presen(ce|t)|Fully Redundant|Transition to OK|Device Enabled|Hot Spare")
_CROSSING = _words(r"going (low|high)")
_CUT_UNIT = re.compile(r"(?<=[0-9] degrees)\s*$")  # ipmitool has 15 characters for "100.50 degrees C"
_FAN = _words("fan|pwm")


class Reading(NamedTuple):
    samples: dict[Labelled, float]
    malformed: int


def read(outputs: Mapping[str, str]) -> Reading:
    """`outputs` has what each command printed."""
    samples: dict[Labelled, float] = {}
    lines = [line for line in outputs.get(SENSORS, "").splitlines() if line.strip()]
    if not any("degrees F" in line for line in lines):
        lines = [_CUT_UNIT.sub(" C", line, count=1) for line in lines]
    sensors = [_sensor(number, line) for number, line in enumerate(lines)]
    for each in filter(None, sensors):
        samples |= each
    if (state := fields(outputs.get(CHASSIS, "")).get("System Power")) in ("on", "off"):
        samples[Labelled(POWERED_ON, ())] = float(state == "on")
    power = fields(outputs.get(POWER, ""))
    watts = re.fullmatch(r"([1-9][0-9]{0,6}) Watts", power.get("Instantaneous power reading", ""))
    if watts and power.get("Power reading state is") == "activated":
        samples[Labelled(TOTAL_POWER, ())] = float(watts[1])
    if firmware := (controller := fields(outputs.get(CONTROLLER, ""))).get("Firmware Revision"):
        vendor = re.sub(r"^Unknown.*", "", controller.get("Manufacturer Name", ""))
        samples[Labelled(BMC_INFO, attributes({"firmware_revision": firmware, "manufacturer_id": vendor}))] = 1
    return Reading(samples, sensors.count(None))


def fields(output: str) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in output.splitlines())}


def _sensor(number: int, line: str) -> dict[Labelled, float] | None:
    """`name | 01h | ok | 7.1 | 23 degrees C`. None if it is no such line."""
    cells = [cell.strip() for cell in line.rsplit("|", 4)]
    if len(cells) != 5 or not cells[0] or cells[2] not in _THRESHOLDS:
        return None
    name, _, status, entity, said = cells
    labels, state = {"id": str(number), "name": name}, _THRESHOLDS[status]
    if not (match := _NUMBER.fullmatch(said)):
        labels["type"] = _TYPE_OF_ENTITY.get(entity.partition(".")[0], "")
        if _CROSSING.search(said):  # a threshold's reserved bits, printed as if they were states
            said = ""
        # It is listed even with no state, so that a namesake keeps its `#2`.
        return {Labelled("ipmi_sensor_state", attributes(labels)): state if state else _discrete(said)}
    unit = match[2].strip().lower()
    if state == _OK and (worse := _discrete(match[3] or "")) > _OK:  # a discrete sensor may have a reading too
        state = worse
    if unit not in _UNITS or (unit == "percent" and not _FAN.search(name)):
        return {Labelled("ipmi_sensor_state", attributes(labels)): state}
    quantity, suffix, factor, offset = _UNITS[unit]
    value = math.nan if math.isnan(state) else round(float(match[1]) * factor + offset, 6)
    return {
        Labelled(f"ipmi_{quantity}_{suffix}", attributes(labels)): value,
        Labelled(f"ipmi_{quantity}_state", attributes(labels)): state,
    }


def _discrete(said: str) -> float:
    """ipmitool calls every discrete sensor that it could read `ok`, so only its words tell. NaN if they do not."""
    states = [_meaning(word.strip()) for word in re.split(r",(?! but)", said)]
    return max((each for each in states if not math.isnan(each)), default=math.nan)


def _meaning(words: str) -> float:
    choices = ((_HARMLESS, _OK), (_DEGRADING, _DEGRADED), (_FAILING, _FAILED), (_SOUND, _OK))
    return next((state for pattern, state in choices if pattern.search(words)), math.nan)


def log_entries(output: str) -> dict[tuple[str, ...], list[str]]:
    """The cells of each entry, the oldest first, by its id and time: ids start again when a log is cleared."""
    rows = ([cell.strip() for cell in line.split("|")] for line in output.splitlines())
    return {tuple(row[:3]): row for row in rows if len(row) >= 3 and re.fullmatch(r"[0-9a-f]{1,4}", row[0])}


def log_event(cells: list[str], device: str, time_ns: int) -> Event:
    """`id | date | time | sensor | what | Asserted | reading`; a maker's own entry may have no time."""
    timed = len(cells) > 3
    words = cells[3:] if timed else cells[1:]
    state = _meaning(words[1]) if timed and len(words) > 1 and "Deasserted" not in words else _OK
    severity: Severity = "critical" if state == _FAILED else "warning" if state == _DEGRADED else "info"
    facts = {key.LOG: "SEL", key.LOGGED_AT: " ".join(cells[1:3]) if timed else ""}
    body = ": ".join(filter(None, words))
    return Event(server.LOG_EVENT, time_ns, severity, body, device_resource(device, "node"), attributes(facts))
