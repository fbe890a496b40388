"""`reliability`: how often work is interrupted, how long repairs take, and what the faults cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from hallsight.errors import InputError
from hallsight.fleet.blamed import blamed
from hallsight.fleet.cohorts import own_history, period
from hallsight.fleet.fault_files import is_fault_history
from hallsight.fleet.faults import FaultHistory
from hallsight.fleet.parts import Parts
from hallsight.fleet.records import Records
from hallsight.fleet.report import Chart, Column, Figure, Options, Report, Result, Row, Section
from hallsight.fleet.spending import Spending, named
from hallsight.fleet.totals import HOUR

_INTERRUPTIONS = Column("interruptions", "Interruptions", "count")
_LOST = Column("lost_gpu_hours", "Lost", "number", "GPU-h")
_BETWEEN = Column("mtbi_hours", "Mean time between", "number", "h")
_REPAIR = Column("mttr_hours", "Mean time to repair", "number", "h")
_ALLOCATED = Column("allocated_gpu_hours", "Allocated", "number", "GPU-h")
_GOODPUT = Column("goodput", "Goodput", "share")
_SHARED = (Column("faults", "Faults", "count"), _INTERRUPTIONS, _LOST, _BETWEEN, _REPAIR)
_DETAILS = (Column("last", "Last", "time", detail=True), Column("incident_ids", "Incidents", "list", detail=True))
_TABLES = {
    "entity": (
        Column("entity", "Part"),
        *_SHARED,
        Column("repeat_offender", "Repeats", "flag"),
        Column("causes", "Causes", "list"),
        Column("uuid", "UUID", detail=True),
        Column("serial", "Serial", detail=True),
        *_DETAILS,
    ),
    "cause": (Column("cause", "Cause"), *_SHARED, *_DETAILS),
    "rack": (Column("rack", "Rack"), *_SHARED, *_DETAILS),
    "job": (Column("job", "Job"), Column("account", "Account"), _INTERRUPTIONS, _LOST, _ALLOCATED, _GOODPUT, *_DETAILS),
}
_MOST_IDS = 50


class ReliabilityOptions(Options):
    by: Literal["entity", "cause", "rack", "job"] = Field("entity", description="What the rows are.")
    repeats: int = Field(3, ge=2, description="Faults in the period that make a part a repeat offender.")


class _Trouble(NamedTuple):
    who: tuple[str, str, str]  # the entity, and its part's UUID and serial
    cause: str
    rack: str
    start: float
    repair: float | None  # seconds, if it was mended in the period
    lost: float | None
    fault: bool
    interrupts: bool
    incident: str = ""
    jobs: Sequence[tuple[str, float | None]] = ()  # each with its part of the loss, if its GPUs are known


def build(records: Records, options: ReliabilityOptions) -> Result:
    history = own_history(records)
    if history.lifetimes:
        raise InputError("a table of lives has no dates; it serves `risk` alone")
    start, end = period(records, history)
    troubles = sorted([*_of_ledger(records), *_of_files(records, history, start, end)], key=lambda each: each.start)

    def table(column: str, label: Callable[[_Trouble], Any]) -> list[dict[str, Any]]:
        groups = defaultdict(list)
        for each in troubles:
            groups[label(each)].append(each)
        return [{column: name, **_summed(group, start, end)} for name, group in groups.items()]

    entities = table("who", lambda each: each.who)
    for row in entities:
        row["entity"], row["uuid"], row["serial"] = (text or None for text in row["who"])
        row["repeat_offender"] = row["faults"] >= options.repeats
    allocated = _allocated(records)
    tables = {
        "entity": _worst_first(entities),
        "cause": _worst_first(table("cause", lambda each: each.cause)),
        "rack": _worst_first(table("rack", lambda each: each.rack or None)),
        "job": _worst_first(_by_job(records, troubles, allocated, start, end)),
    }
    whole, held = _summed(troubles, start, end), sum(allocated.values())
    lost = whole["lost_gpu_hours"] if troubles or not records.totals("gpu").entities else 0.0  # only what was watched
    offenders = sorted((row for row in entities if row["repeat_offender"]), key=lambda row: -row["faults"])
    sections = [Section("repeat_offenders", "Repeat offenders", _TABLES["entity"], offenders)]
    sections += [Section(f"by_{by}", f"By {by}", _TABLES[by], tables[by]) for by in _TABLES if by != options.by]
    unheld = "No allocations are known, so neither is goodput. Add the slurm receiver, or job labels."
    return Result(
        _TABLES[options.by],
        tables[options.by],
        figures=[
            *(Figure(column, whole[column.name]) for column in (_INTERRUPTIONS, _BETWEEN, _REPAIR)),
            Figure(_LOST, lost),
            Figure(_ALLOCATED, held or None),
            Figure(_GOODPUT, max(1 - lost / held, 0) if held and lost is not None else None),
            Figure(Column("repeat_offenders", "Repeat offenders", "count"), len(offenders)),
        ],
        notes=history.notes() + [unheld] * (not held),
        charts=_chart(tables["cause"][:15]),
        sections=sections,
        empty="No fault or slowdown is known in this period.",
        period=(start, end),
    )


def _of_ledger(records: Records) -> Iterator[_Trouble]:
    for each in blamed(records, Parts(records)):
        if each.fault or each.interrupts:
            incident, part = each.incident, each.part
            weights = [job.gpus * job.slowdown or 1e-9 for job in incident.jobs]
            jobs = [
                (job.id, each.lost_gpu_hours * (weight / sum(weights)) if job.gpus else None)
                for job, weight in zip(incident.jobs, weights, strict=True)
            ]
            who = (part.entity, part.uuid, part.serial) if part else (each.entity, "", "")
            rack = _rack(records, each.entity)
            if not rack and each.entity == incident.causes[0].entity:
                rack = incident.causes[0].location.get("rack", "")
            repair = None if each.end is None else each.end - incident.start
            facts = (each.known_loss, each.fault, each.interrupts, incident.id, jobs)
            yield _Trouble(who, each.cause, rack, incident.start, repair, *facts)


def _of_files(records: Records, history: FaultHistory, start: float, end: float) -> Iterator[_Trouble]:
    for entity, began, over, cause, lost, _ in history.faults:
        if start <= began < end:
            repair = None if over is None or over > end else over - began
            yield _Trouble(
                (entity, "", ""), cause or "unknown", _rack(records, entity), began, repair, lost, True, True
            )


def _rack(records: Records, entity: str) -> str:
    device = records.site.devices.get(entity.partition("/")[0])
    return device.place.get("rack", "") if device else ""


def _summed(troubles: Sequence[_Trouble], start: float, end: float) -> dict[str, Any]:
    """One that began before the period brings its loss inside it, and is not counted again."""
    begun = [each for each in troubles if each.start >= start]
    interruptions = sum(each.interrupts for each in begun)
    repairs = [each.repair for each in troubles if each.fault and each.repair]  # a single error has no repair
    losses = [each.lost for each in troubles if each.lost is not None]
    causes = Counter(each.cause for each in troubles).most_common()
    return {
        "faults": sum(each.fault for each in begun),
        "interruptions": interruptions,
        "lost_gpu_hours": sum(losses) if losses else None,
        "mtbi_hours": (end - start) / HOUR / interruptions if interruptions else None,
        "mttr_hours": sum(repairs) / len(repairs) / HOUR if repairs else None,
        "causes": [f"{cause} ×{times}" if times > 1 else cause for cause, times in causes],
        "last": troubles[-1].start if troubles else None,
        "incident_ids": [each.incident for each in troubles[-_MOST_IDS:] if each.incident],
    }


def _allocated(records: Records) -> dict[str, float]:
    spending, hours = Spending(records), defaultdict[str, float](float)
    for holder, held in zip(spending.holders, named(spending.whole())["allocated"].tolist(), strict=True):
        hours[holder.job] += held
    return hours


def _by_job(
    records: Records, troubles: Sequence[_Trouble], allocated: dict[str, float], start: float, end: float
) -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for each in troubles:
        for job, lost in each.jobs:
            groups[job].append(each._replace(lost=lost))
    for job, group in groups.items():
        row, held = _summed(group, start, end), allocated.get(job) or math.nan
        account = records.jobs[job].account if job in records.jobs else ""
        goodput = None if row["lost_gpu_hours"] is None else 1 - np.minimum(row["lost_gpu_hours"] / held, 1)
        yield {"job": job, "account": account or None, **row, "allocated_gpu_hours": held, "goodput": goodput}


def _worst_first(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: (-(row["lost_gpu_hours"] or 0), -row["interruptions"], -row["faults"]))


def _chart(causes: Sequence[Row]) -> list[Chart]:
    costed = any(row["lost_gpu_hours"] for row in causes)
    title, unit, name = ("Lost", "GPU-hours", "lost_gpu_hours") if costed else ("Faults", "faults", "faults")
    bars = Chart(
        f"{title} by cause", unit, "bars", [row["cause"] for row in causes], {title: [r[name] for r in causes]}
    )
    return [bars] if causes else []


report = Report(
    "Reliability",
    "How often work is interrupted, how long repairs take, and what faults cost by cause, rack and job.",
    build,
    ReliabilityOptions,
    claims=is_fault_history,
)
