"""The ledger's incidents as text, from the JSON that the API gives."""

import textwrap
from datetime import datetime
from typing import Any

from hallsight.model.incident import Incident
from hallsight.service.reports import wording
from hallsight.service.reports.text import WIDTH, incident_text
from hallsight.store.ledger_records import incident_from
from hallsight.text import printable

_MARGIN = 13


def entry_text(entry: dict[str, Any]) -> str:
    return "\n".join([incident_text(_incident(entry)), *map(_correction, entry["corrections"])])


def listing_text(listing: dict[str, Any]) -> str:
    if not listing["incidents"]:
        return "The ledger holds no incident."
    rows = [["ID", "BEGAN (UTC)", "LASTED", "KIND", "CAUSE", "ENTITY", "GPU-HOURS", "OPERATOR"]]
    rows += [list(map(printable, _row(entry))) for entry in listing["incidents"]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join(lines + ["There are older ones; raise --limit to see them."] * listing["more"])


def _row(entry: dict[str, Any]) -> list[str]:
    incident, last = _incident(entry), entry["corrections"][-1:]
    lost = f"{incident.lost_gpu_hours:,.1f}" if incident.cost_known else "unknown"
    return [
        incident.id,
        wording.moment(incident.start),
        "open" if incident.end is None else wording.duration(incident.end - incident.start),
        wording.title(incident).lower(),
        incident.causes[0].cause,
        incident.causes[0].entity,
        lost if incident.kind == "slowdown" else "",
        "".join("confirmed" if each["verdict"] == "confirmed" else f"was {each['cause']}" for each in last),
    ]


def _correction(said: dict[str, str]) -> str:
    label, verb = ("Confirmed", "it was") if said["verdict"] == "confirmed" else ("Corrected", "it was really")
    what = said["cause"] + (f" at {said['entity']}" if said["entity"] else "")
    who = f"By {said['author']}, on" if said["author"] else "On"
    text = f"{who} {wording.moment(_seconds(said['time']))} UTC: "
    text += f"{'a false alarm' if said['cause'] == 'none' else f'{verb} {what}'}. {said['note']}"
    first, rest = f"  {label}".ljust(_MARGIN), " " * _MARGIN
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _incident(entry: dict[str, Any]) -> Incident:
    times = {name: entry[name] and _seconds(entry[name]) for name in ("start", "detected", "end")}
    jobs = [job | {"gpus": job["gpus"] or 0} for job in entry["jobs"]]
    return incident_from(entry | times | {"jobs": jobs, "lost_gpu_hours": entry["lost_gpu_hours"] or 0})


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
