"""Sorts what is known into groups of like parts, each with its faults and warning signs, for the hazard model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hallsight.errors import InputError
from hallsight.fleet.assets import assets
from hallsight.fleet.blamed import blamed
from hallsight.fleet.fault_files import read_fault_history
from hallsight.fleet.faults import DAY, Fault, FaultHistory, Sign
from hallsight.fleet.hazard import FITTED_DAYS, Cohort
from hallsight.fleet.heat import unexplained_heat
from hallsight.fleet.measure import Measure
from hallsight.fleet.measures import condition, equipment, use
from hallsight.fleet.parts import Part, Parts, mapped_name
from hallsight.fleet.records import Records
from hallsight.fleet.totals import Totals
from hallsight.model.frame import Floats

_REMEMBERED = 2 * FITTED_DAYS * DAY
_HARMLESS_DEGREES = 3
_SIGNS: tuple[tuple[Measure, str, Callable[[Floats], Floats]], ...] = (
    (equipment.CORRECTED, "corrected_errors", np.abs),
    (condition.HOST_CORRECTED, "corrected_errors", np.abs),
    (equipment.REMAPPED_ROWS, "remapped_rows", np.abs),
    (equipment.PCIE_REPLAYS, "link_errors", np.abs),
    (equipment.NVLINK_ERRORS, "link_errors", np.abs),
    (condition.LINK_ERRORS, "link_errors", np.abs),
    (equipment.LINK_DOWNS, "link_errors", lambda drops: 10 * drops),
    (condition.DRIVE_ERRORS, "drive_wear", np.abs),
    (condition.DRIVE_FAILING, "drive_wear", np.abs),
    (condition.DRIVE_LIFE, "drive_wear", lambda left: 1 - left / 0.2),
    (condition.DRIVE_SPARE, "drive_wear", lambda left: 1 - left / 0.5),
)


class Group(NamedTuple):
    kind: str
    cohort: Cohort
    parts: list[Part]  # in the order of the cohort's names
    faults: dict[Part, list[Fault]]
    whole: bool  # whether parts that never failed are counted too


class Fleet(NamedTuple):
    groups: list[Group]
    parts: Parts
    start: float
    end: float


def own_history(records: Records) -> FaultHistory:
    """The files among the sources, with their devices named as on the map."""
    history = read_fault_history(records.files)
    history.faults = [each._replace(entity=mapped_name(records.site, each.entity)) for each in history.faults]
    history.signs = [each._replace(entity=mapped_name(records.site, each.entity)) for each in history.signs]
    history.sound = {mapped_name(records.site, name) for name in history.sound}
    return history


def period(records: Records, history: FaultHistory) -> tuple[float, float]:
    """What was asked for; else all that the files and the readings cover, to the end of the files' last day."""
    spans = [(records.start, records.end)] if records.ledger.span() else []
    if own := history.span():
        spans.append((own[0] // DAY * DAY, (own[1] // DAY + 1) * DAY))
    start, end = (min(each[0] for each in spans), max(each[1] for each in spans)) if spans else (0.0, 0.0)
    asked_start, asked_end = records.asked
    end = max(end, asked_start or end) if asked_end is None else asked_end
    return min(start, end) if asked_start is None else asked_start, end


def fleet_of(records: Records, history: FaultHistory, population: int | None) -> Fleet:
    start, end = period(records, history)
    span = records.ledger.span()
    if span and records.asked[0] is None:
        start = max(min(start, span[0]), end - _REMEMBERED)
    past = replace(records, start=max(start, span[0]), end=min(end, span[1])) if span else records
    parts = Parts(past)
    faults: dict[Part, list[Fault]] = defaultdict(list)
    signs = list(_signs(past, parts)) if span else []
    for each in blamed(past, parts):
        if each.part and each.fault:
            incident, over = each.incident, math.inf if each.end is None else each.end
            if each.interrupts:
                faults[each.part].append(Fault("", incident.start, over, each.cause, each.known_loss, incident.id))
            else:  # it counts on each day that it stays open
                signal = "thermal_resistance" if each.cause == "cooling.contact" else "warnings"
                days = np.arange(incident.detected, max(min(over, end), incident.detected + 1), DAY)
                signs += [(each.part, day, signal, 1.0) for day in days.tolist()]
    # A file names a part only once it errs, so until then the model may not know of it.
    listed = set(parts.all()) | {_named(parts, name, end) for name in history.sound}
    first: dict[Part, float] = {}
    for fault in history.faults:
        if start <= fault.start < end:
            faults[part := _named(parts, fault.entity, fault.start)].append(fault)
            first[part] = min(first.get(part, end), fault.start)
    for sign in history.signs:
        if start <= sign.time < end:
            signs.append((part := _named(parts, sign.entity, sign.time), sign.time, sign.signal, sign.amount))
            first[part] = min(first.get(part, end), sign.time)

    kinds: dict[str, list[Part]] = defaultdict(list)
    for part in parts.all():
        if part in listed or part in first:
            kinds[part.kind].append(part)
    if history.sound:  # the file lists the whole fleet, and not only those that failed
        listed.update(first)
    main = max(kinds, key=lambda kind: sum(part in first for part in kinds[kind]), default="")
    if population and population < len(kinds.get(main, ())):
        raise InputError(f"the population is {population:,}, but {len(kinds[main]):,} parts are named")
    ages = assets(list(records.site.devices.values()))
    groups = []
    for kind, members in kinds.items():
        names = {part: str(number) for number, part in enumerate(members)}
        watched = {names[p]: _in_view(p) if p in listed else (first[p], math.inf) for p in members}
        installed = {names[p]: when for p in members if (a := ages.get(p.device)) and (when := a.installed) is not None}
        counted = population if kind == main else None
        cohort = Cohort(
            watched,
            [fault._replace(entity=names[part]) for part in members for fault in faults.get(part, ())],
            [Sign(names[part], *rest) for part, *rest in signs if part in names],  # type: ignore[arg-type]
            installed,
            counted,
            start,
        )
        groups.append(Group(kind, cohort, members, faults, bool(counted) or not listed.isdisjoint(members)))
    return Fleet(groups, parts, start, end)


def _named(parts: Parts, entity: str, time: float) -> Part:
    """A file's names are taken as they are: `server/DSA3` is a part of its own."""
    device, _, inner = entity.partition("/")
    if not inner:
        return parts.device(device, "node")
    if inner.startswith("gpu") and inner[3:].isdecimal():
        return parts.named(entity, time)
    return parts.others.setdefault(entity, Part(entity, "part", device))


def _in_view(part: Part) -> tuple[float, float]:
    if not part.stays:
        return -math.inf, math.inf
    return part.stays[0].first - 1, part.stays[-1].last if part.status == "replaced" else math.inf


def _signs(records: Records, parts: Parts) -> Iterator[tuple[Part, float, str, float]]:
    """Each day's figure is known only once the day is over."""
    tables = {table: records.totals(table) for table in {measure.table for measure, _, _ in _SIGNS}}
    gpus, step = tables["gpu"], int(DAY)

    def daily() -> Iterator[tuple[Totals, str, Floats]]:
        for measure, signal, amount in _SIGNS:
            yield tables[measure.table], signal, amount(tables[measure.table].value(measure, step))
        heat = unexplained_heat(gpus.value(condition.CORE_TEMPERATURE, step), gpus.value(use.GPU_POWER, step))
        yield gpus, "thermal_resistance", heat / _HARMLESS_DEGREES - 1

    for totals, signal, amounts in daily():
        times = np.minimum(totals.times(step) + DAY, records.end) - 1
        for row in np.flatnonzero((amounts > 0).any(axis=1)).tolist():
            part = parts.of_totals(totals.entities[row])
            for day in np.flatnonzero(amounts[row] > 0).tolist():
                yield part, float(times[day]), signal, float(amounts[row, day])
