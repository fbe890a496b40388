import asyncio

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, seed
from hypothesis import strategies as st

from hallsight.errors import InputError, SourceError
from hallsight.receivers.ipmi import output
from hallsight.site.map import Device, Site
from tests.support.ipmi import INLET, PASSWORD, SUPPLY, Bmc
from tests.support.polled import polling, saved
from tests.support.readings import select, value, values
from tests.support.redfish import until

TEMPERATURE, POWER = "hw_temperature_celsius", "hw_power_watts"
SCRAPE = """ipmi_up{collector="ipmi"} 1
ipmi_up{collector="sel"} 0
ipmi_bmc_info{firmware_revision="7.10",manufacturer_id="Example (1)"} 1
ipmi_chassis_power_state 1
ipmi_dcmi_power_consumption_watts 2150
ipmi_power_watts{id="9",name="Pwr Consumption"} 2100
ipmi_power_watts{id="30",name="PSU1 Output"} 990
ipmi_temperature_celsius{id="10",name="Temp"} 64
ipmi_temperature_celsius{id="2",name="Temp"} 61
ipmi_temperature_celsius{id="3",name="Exhaust Temp"} NaN
ipmi_temperature_celsius{id="4",name="P1 Therm Margin"} -31
ipmi_temperature_state{id="3",name="Exhaust Temp"} NaN
ipmi_fan_speed_rpm{id="5",name="CPU Fan"} 600
ipmi_fan_speed_state{id="5",name="CPU Fan"} 1
ipmi_sensor_state{id="6",name="Status",type="Power Supply"} 2
ipmi_sensor_state{id="7",name="Intrusion",type="Physical Security"} 2
"""


@pytest.fixture
def bmc(tmp_path):
    with Bmc(tmp_path) as started:
        yield started


def polled(bmc, **settings):
    return polling("ipmi", targets=[{"endpoint": bmc.endpoint, "device": "gpu-007"}], **bmc.keys | settings)


def by_id(frame, name, **labels):
    return {found["hw_id"]: reading for found, reading in select(frame, name, **labels)}


def states(frame):
    return {labels["hw_id"]: labels["hw_state"] for labels, on in select(frame, "hw_status") if on}


async def test_sensors_and_a_supply_that_fails(bmc):
    async with polled(bmc) as poller:
        first = await poller.once()
        bmc.do(f"sensor_set_bit 0x20 0 {SUPPLY} 1 1 0")
        bmc.stop_scanning(2)
        calls = len(bmc.calls.read_text().splitlines())
        second = await poller.once()
    assert by_id(first.frame, TEMPERATURE) == {"Inlet Temp": 23, "Temp": 61, "Temp #2": 64}
    assert value(first.frame, TEMPERATURE, hw_sensor_location="inlet", dc_device="gpu-007") == 23
    assert value(first.frame, POWER, hw_sensor_location="total") == 2100
    assert (value(first.frame, "hw_fan_speed_rpm"), value(first.frame, "hw_voltage_volts")) == (6000, 12.06)
    assert value(first.frame, "dc_part_info", hw_firmware_version="9.08") == 1
    assert value(first.frame, "dc_power_on") == 0
    assert (set(states(first.frame).values()), len(states(first.frame)), first.notes) == ({"ok"}, 7, [])
    assert by_id(second.frame, TEMPERATURE) == {"Inlet Temp": 23, "Temp #2": 64}
    assert by_id(second.frame, "hw_status", hw_state="failed", hw_type="power_supply") == {"PS1 Status": 1}
    assert len(bmc.calls.read_text().splitlines()) - calls == 3  # the list of sensors and the lack of DCMI are known
    assert PASSWORD not in bmc.calls.read_text()


async def test_each_new_log_entry_is_one_event(bmc):
    bmc.log(8, SUPPLY, 3)
    async with polled(bmc) as poller:
        assert not (await poller.once()).events
        bmc.log(8, SUPPLY, 1)
        bmc.log(1, INLET, 7, reading_type=1)
        bmc.log(8, SUPPLY, 1, ended=True)
        events = (await poller.once()).events
        assert not (await poller.once()).events
    assert [(event.severity, event.body.partition(": Reading")[0]) for event in events] == [
        ("critical", "Power Supply PS1 Status: Failure detected: Asserted"),
        ("warning", "Temperature Inlet Temp: Upper Non-critical going high: Asserted"),
        ("info", "Power Supply PS1 Status: Failure detected: Deasserted"),
    ]
    assert {(event.name, dict(event.resource)["dc.device"]) for event in events} == {("dc.log.entry", "gpu-007")}


async def test_a_listing_that_was_cut_short_makes_no_old_entry_new(bmc):
    for offset in (1, 2):
        bmc.log(8, SUPPLY, offset)
    async with polled(bmc) as poller:
        await poller.once()
        bmc.log(8, SUPPLY, 3)
        bmc.edit_output("/Predictive\\|AC lost/d")
        assert not (await poller.once()).events
        bmc.edit_output("")
        (event,) = (await poller.once()).events
    assert "AC lost" in event.body


@pytest.mark.parametrize(
    ("settings", "reason", "advice", "calls"),
    [
        ({"password": "wrong"}, "auth", "check the password", 1),
        ({"username": "nobody"}, "auth", "check the username", 1),
        ({"cipher_suite": 17}, "cipher", "set `cipher_suite`", 2),
    ],
)
async def test_a_refused_login_says_why_and_is_not_repeated(bmc, settings, reason, advice, calls):
    async with polled(bmc, **settings) as poller:
        for _ in range(2):
            with pytest.raises(SourceError, match=advice) as raised:
                await poller.once()
            assert raised.value.reason == reason
    assert len(bmc.calls.read_text().splitlines()) == calls


@pytest.mark.parametrize(
    ("complaint", "reason", "advice"),
    [
        ("Activate Session error:\tNo session slot available", "busy", "no free session"),
        ("Activate Session error:\tNo slot available for given user - limit reached", "busy", "no free session"),
        ("RAKP 2 message indicates an error : insufficient resources for role", "busy", "no free session"),
        ("Set Session Privilege Level to OPERATOR failed", "timeout", "no reply"),
        ("Set Session Privilege Level to OPERATOR failed: Unknown (0x81)", "auth", "`privilege`"),
        ("Activate Session error:\tRequested privilege level exceeds limit", "auth", "`privilege`"),
        ("Activate Session command failed", "auth", "check the password"),
    ],
)
async def test_a_busy_or_silent_bmc_has_not_refused_us(tmp_path, complaint, reason, advice):
    script = tmp_path / "ipmitool"
    script.write_text(f"#!/bin/sh\necho '{complaint}\nError: Unable to establish LAN session' >&2\nexit 1\n")
    script.chmod(0o755)
    async with polling("ipmi", targets=[{"endpoint": "bmc.invalid"}], command=str(script)) as poller:
        with pytest.raises(SourceError, match=advice) as raised:
            await poller.once()
    assert raised.value.reason == reason


async def test_without_ipmitool_it_says_what_to_install():
    async with polling("ipmi", targets=[{"endpoint": "127.0.0.1"}], command="/no/such/ipmitool") as poller:
        with pytest.raises(SourceError, match="install the package ipmitool"):
            await poller.once()


async def test_a_poll_that_is_stopped_lets_the_program_log_out(tmp_path):
    script = tmp_path / "ipmitool"
    script.write_text(f"#!/bin/sh\ncd {tmp_path}\ntrap 'touch out; exit' INT\ntouch in\nwhile :; do sleep 0.1; done\n")
    script.chmod(0o755)
    async with polling("ipmi", targets=[{"endpoint": "127.0.0.1"}], command=str(script), password=PASSWORD) as poller:
        poll = asyncio.create_task(poller.once())
        await until((tmp_path / "in").exists)
        (child,) = [each for each in psutil.Process().children() if str(script) in each.cmdline()]
        assert PASSWORD not in " ".join(child.cmdline())
        poll.cancel()
        await asyncio.wait([poll])
    assert poll.cancelled()
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("Fan | 01h | lnc | 29.1 | 900 RPM", "degraded"),
        ("Fan | 01h | lcr | 29.1 | 0 RPM", "failed"),
        ("Fan | 01h | ns  | 29.1 | No Reading", None),
        ("Fan | 01h | ok  |  7.1 | Redundancy Lost", "degraded"),
        ("PS  | 02h | ok  | 10.1 | Presence detected, Power Supply AC lost", "failed"),
        ("PS  | 02h | ok  | 10.1 | Presence detected, Predictive failure", "degraded"),
        ("PS  | 02h | ok  | 10.1 | Predictive Failure Deasserted", "ok"),
        ("Mem | 03h | ok  | 32.1 | Correctable ECC", "degraded"),
        ("Mem | 03h | ok  | 32.1 | Uncorrectable ECC", "failed"),
        ("Mem | 03h | ok  | 32.1 | ", "ok"),
        ("Mem | 03h | ok  | 32.1 | Memory Device Disabled, Presence Detected", "degraded"),
        ("CPU | 05h | ok  |  3.1 | Presence detected, Disabled", "degraded"),
        ("CPU | 05h | ns  |  3.1 | Disabled", None),
        ("HDD | 06h | ok  | 26.1 | Drive Present, Parity Check In Progress", "ok"),
        ("HDD | 06h | ok  | 26.1 | Drive Present, Rebuild Aborted", "degraded"),
        ("PS  | 02h | ok  | 10.1 | 0 Watts, Presence detected, Failure detected", "failed"),
        ("PS  | 02h | ok  | 10.1 | 0 unspecified, Predictive failure", "degraded"),
        ("Fan | 01h | ok  |  7.1 | 19.60 percent, Transition to Running", "ok"),
        ("Hot | 07h | ok  |  3.1 | Upper Non-critical going low , Upper Non-critical going high", "ok"),
        ("Hot | 07h | unc |  3.1 | Lower Critical going high", "degraded"),
        ("OEM | 04h | ok  |  7.1 | State Asserted", None),
    ],
)
def test_states(line, state):
    assert states(saved("ipmi", line).frame).get(line[:3].strip()) == state


@pytest.mark.parametrize(
    ("watts", "state", "total"), [(2150, "activated", 2150), (0, "activated", 2100), (9, "deactivated", 2100)]
)
def test_one_reading_is_the_total_power(watts, state, total):
    dcmi = f"\n    Instantaneous power reading:   {watts:8} Watts\n    Power reading state is:     {state}\n"
    frame = saved("ipmi", {output.POWER: dcmi, output.SENSORS: "Pwr Consumption | 77h | ok | 7.1 | 2100 Watts"}).frame
    assert value(frame, POWER, hw_sensor_location="total") == total


def test_units_and_what_is_no_sensor():
    lines = ["Air | 01h | ok | 7.1 | 86 degrees F", "Fan Duty | 02h | ok | 7.1 | 35 percent", "junk"]
    poll = saved("ipmi", "\n".join([*lines, "CPU Usage | 03h | ok | 7.1 | 90 percent"]))
    assert (values(poll.frame, TEMPERATURE), values(poll.frame, "hw_fan_speed_ratio")) == ([30], [0.35])
    assert poll.dropped["malformed"] == 1
    with pytest.raises(InputError, match="holds no sensors"):
        saved("ipmi", "hello")


@pytest.mark.parametrize(("other", "read"), [("30 degrees C", [30, 100.5]), ("86 degrees F", [30])])
def test_a_temperature_whose_unit_ipmitool_cut_off_is_celsius_unless_the_bmc_uses_fahrenheit(other, read):
    listing = f"Air | 01h | ok | 7.1 | {other}\nHot | 02h | ok | 3.1 | 100.50 degrees \n"
    assert sorted(values(saved("ipmi", listing).frame, TEMPERATURE)) == read


@seed(1)
@given(st.lists(st.sampled_from(["1f", "ok", "ns", "7.1", "23 degrees C", "9e999 Volts"]) | st.text(max_size=6)))
def test_any_line_is_read_or_counted(cells):
    line = " | ".join(cells)
    samples, malformed = output.read({output.SENSORS: line})
    assert bool(samples or malformed) == bool(line.strip())
    assert all(output.log_event(each, "a", 0).name for each in output.log_entries(line).values())


async def test_the_exporter():
    headers, body = [], [SCRAPE]

    async def answer(request):
        headers.extend(request.headers)
        return web.Response(text=body[0])

    site = Site([Device("gpu-007", "node", extra={"bmc_address": "bmc-7.invalid"})])
    async with RawTestServer(answer) as server:
        targets = [{"endpoint": f"http://127.0.0.1:{server.port}/ipmi?target=bmc-7.invalid"}]
        async with polling("ipmi", site, targets=targets, username="reader", password=PASSWORD) as poller:
            poll = await poller.once()
            body[0] = 'ipmi_up{collector="ipmi"} 0\n'
            with pytest.raises(SourceError, match="cannot read the BMC"):
                await poller.once()
    assert "Authorization" not in headers
    assert poll.notes == ["Its collectors that failed: sel."]
    for frame in (poll.frame, saved("prometheus", SCRAPE, device="gpu-007").frame):
        assert by_id(frame, TEMPERATURE, dc_device="gpu-007") == {"Temp": 61, "Temp #2": 64}
        assert value(frame, "dc_temperature_margin_celsius") == 31
        assert value(frame, POWER, hw_sensor_location="total") == 2150
        assert value(frame, "dc_power_supply_output_watts") == 990
        assert value(frame, "hw_fan_speed_rpm", hw_type="fan") == 600
        assert states(frame) == {"CPU Fan": "degraded", "Status": "failed"}
        assert value(frame, "ipmi_sensor_state", type="Physical Security") == 2
