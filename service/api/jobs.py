"""Jobs: what the ledger knows of each, and what the engine makes of its pace."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from hallsight.correlation import views
from hallsight.correlation.views import JobView
from hallsight.model.incident import Incident, iso
from hallsight.service.api import replies
from hallsight.service.api.backend import Backend
from hallsight.service.api.routing import Json, Limit, Name, Parameters, Period, RefusedError, Routes
from hallsight.store.ledger_records import Allocation, JobRecord, Wanted

routes = Routes()

_GRACE = 300  # the ledger and the engine may first see a job this far apart


class Filters(Period):
    state: Literal["running", "ended"] | None = None
    q: Name = Field("", description="Sought in the id, name, user and account")
    limit: Limit = 500


class Detail(Parameters):
    placement: bool = Field(True, description="False leaves it empty: it has an entry for each GPU")


@routes.add("GET", "/api/v1/jobs", replies.Jobs, Filters)
def jobs(backend: Backend, asked: Filters) -> Json:
    """Jobs: those with an open incident first, then those that run, then the last seen."""
    followed = {each.id: each for found in backend.from_engines(views.jobs) for each in found}
    enough = asked.limit + len(followed) + 1
    records = {
        view.id: _record(view)
        for view in followed.values()
        if asked.q.lower() in view.id.lower()
        if view.end >= (asked.start or 0) and (asked.end is None or view.start <= asked.end)
    }
    for ledger in backend.ledgers():
        records |= {each.id: each for each in ledger.jobs("", asked.q, asked.start, asked.end, enough)}
    troubled = _open_incidents(each.incident for each in backend.incidents(Wanted(open=True)))
    found = [_summary(each, followed.get(each.id), troubled[each.id]) for each in records.values()]
    found = [each for each in found if asked.state in (None, "ended" if each["end"] else "running")]
    found.sort(key=lambda each: (bool(each["open_incidents"]), each["end"] or "now", each["start"]), reverse=True)
    return {"jobs": found[: asked.limit], "more": len(found) > asked.limit}


@routes.add("GET", "/api/v1/jobs/{id:.+}", replies.Job, Detail, (404,))
def job(backend: Backend, id: str, asked: Detail) -> Json:
    """One job, with its placement, its throughput as a share of its own baseline, and the verdict."""
    entries = backend.incidents(Wanted(job=id))
    incidents = [each.incident for each in entries]
    seen = backend.from_engines(lambda engine: (views.job(engine, id), views.verdict(engine, id, incidents)))
    view, verdict = next((each for each in seen if each[0]), (None, ""))
    record = next((each for ledger in backend.ledgers() for each in ledger.jobs(id)), view and _record(view))
    if not record:
        raise RefusedError(404, f"there is no job '{id}'")
    devices = backend.site.devices
    placement = [
        allocation_json(each) | {"place": dict(devices[each.device].place) if each.device in devices else {}}
        for each in sorted(backend.allocations(job=id) if asked.placement else ())
    ]
    return _summary(record, view, _open_incidents(incidents)[id]) | {
        "placement": placement,
        "throughput": [(time, round(share, 4)) for time, share in view.pace.samples] if view and view.pace else [],
        "verdict": verdict if view and view.start <= record.start + _GRACE else _from_ledger(id, incidents, verdict),
        "incidents": [each.as_json() for each in entries],
    }


def allocation_json(allocation: Allocation) -> Json:
    named = {"job": allocation.job, "entity": allocation.entity, "uuid": allocation.uuid}
    return named | {"instance": allocation.instance, "start": iso(allocation.start), "end": iso(allocation.end)}


def _record(view: JobView) -> JobRecord:
    """For a job that is known by its step time alone."""
    return JobRecord(view.id, "", "", "", "", view.start, view.end, view.size)


def _open_incidents(incidents: Iterable[Incident]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for incident in incidents:
        for loss in incident.jobs if incident.end is None else ():
            ids[loss.id].append(incident.id)
    return ids


def _summary(record: JobRecord, view: JobView | None, open_incidents: list[str]) -> Json:
    pace = view and view.pace
    return record._asdict() | {
        "start": iso(record.start),
        "end": None if view and view.running else iso(record.end),
        "gpus": record.gpus or None,
        "pace": pace and {name: value for name, value in pace._asdict().items() if name != "samples"},
        "open_incidents": open_incidents,
    }


def _from_ledger(job_id: str, incidents: list[Incident], since_then: str) -> str:
    """For a job that the engine has not followed from its start, as after a restart."""
    losses = [(loss.slowdown, each) for each in incidents for loss in each.jobs if loss.id == job_id]
    if not losses:
        return since_then or "No incident names it. Its pace is no longer in memory."
    share, worst = max(losses, key=lambda each: each[0])
    return f"It lost {share:.0%} of its throughput in its worst ten minutes, in incident {worst.id}: {worst.summary}"
