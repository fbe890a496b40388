"""`health`: a score for each GPU, node and cable, with the reason for every point lost."""

from typing import Literal

from pydantic import Field

from hallsight.fleet.blamed import blamed, lost_now
from hallsight.fleet.parts import Part, Parts
from hallsight.fleet.records import Records
from hallsight.fleet.report import Chart, Column, Figure, Options, Report, Result, Row
from hallsight.fleet.scoring import Score, scores, wear
from hallsight.text import count

POOR = 70

COLUMNS = (
    Column("entity", "Part"),
    Column("kind", "Kind"),
    Column("score", "Score", "count"),
    Column("status", "Status"),
    Column("incidents", "Incidents", "count", detail=True),
    Column("lost_gpu_hours", "Lost", "number", "GPU-h"),
    Column("reasons", "Points lost", "list"),
    Column("action", "Action", detail=True),
    Column("gpus", "GPUs", "count", detail=True),
    Column("rack", "Rack", detail=True),
    Column("uuid", "UUID", detail=True),
    Column("serial", "Serial", detail=True),
    Column("other_end", "Other end", detail=True),
    Column("open_incidents", "Open incidents", "count", detail=True),
    Column("deductions", "Deductions", "data", detail=True),
)


class HealthOptions(Options):
    kind: Literal["all", "gpu", "node", "cable"] = Field("all", description="Which parts to list.")


def build(records: Records, options: HealthOptions) -> Result:
    parts = Parts(records)
    incidents = blamed(records, parts)
    every, stopped = scores(records, parts, incidents, wear(records, parts)), lost_now(incidents, parts)
    found = [each for each in every if options.kind in ("all", each.part.kind)]
    scored = {each.part for each in every}
    unread = sum(p not in scored and p.kind != "gpu" and options.kind in ("all", p.kind) for p in parts.all())
    worst = [each for each in found[:15] if each.demerits]
    lost = {"Points lost": [100.0 - each.value for each in worst]}
    return Result(
        COLUMNS,
        [_row(each, parts, stopped) for each in found],
        figures=[
            Figure(Column("parts", "Parts scored", "count"), len(found)),
            Figure(Column("flawless", "At 100", "count"), sum(each.value == 100 for each in found)),
            Figure(Column("poor", f"Under {POOR}", "count"), sum(each.value < POOR for each in found)),
        ],
        notes=[f"No score is given to {count(unread, 'node or cable')} that nothing reads."] * bool(unread),
        charts=[Chart("The worst parts", "points lost", "bars", [each.part.entity for each in worst], lost)]
        * bool(worst),
        empty="No GPU, node or cable was read in this period.",
    )


def _row(score: Score, parts: Parts, lost: set[Part]) -> Row:
    part, taken = score.part, score.taken()
    device = parts.site.devices.get(part.device)
    still_open = [each for each in score.incidents if each.end is None]
    actions = {each.incident.id: each.incident.causes[0].action for each in score.incidents}
    loss = sum(each.lost_gpu_hours for each in score.incidents)
    return {
        "entity": part.entity,
        "kind": part.kind,
        "score": score.value,
        "status": "lost" if part in lost else part.status,
        "incidents": len(score.incidents),
        "open_incidents": len(still_open),
        "lost_gpu_hours": loss if loss or all(each.incident.cost_known for each in score.incidents) else None,
        "reasons": [f"{each.points or 'Also'}: {each.reason}" for each in taken],
        "action": next((actions[each.incident] for each in taken if each.incident), None),
        "gpus": parts.gpus_behind(part),
        "rack": device and device.place.get("rack"),
        "uuid": part.uuid or None,
        "serial": part.serial or None,
        "other_end": next(iter(part.ends[1:]), None),
        "deductions": [each._asdict() | {"incident": each.incident or None} for each in taken],
    }


report = Report(
    "Health", "A score from 0 to 100 for each GPU, node and cable, and why it lost points.", build, HealthOptions
)
