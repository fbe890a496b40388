"""The phrases that the text and HTML reports share. Times are UTC."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from hallsight.model.attributes import PLACE_COLUMNS
from hallsight.model.coverage import NOT_ENOUGH_DATA, Coverage, JobCoverage
from hallsight.model.incident import Cause, Incident, IncidentKind, JobLoss
from hallsight.text import count

_KINDS: dict[IncidentKind, str] = {"slowdown": "slowdown", "health": "health warning", "telemetry": "monitoring gap"}
_SEVERITIES = ("critical", "warning", "info")
_MOST_NAMED = 12


def worst_first(incidents: Iterable[Incident]) -> list[Incident]:
    kinds = list(_KINDS)
    return sorted(
        incidents, key=lambda i: (_SEVERITIES.index(i.severity), kinds.index(i.kind), -i.lost_gpu_hours, i.start)
    )


def listing(items: Sequence[str], most: int = _MOST_NAMED) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def moment(seconds: float, after: float | None = None) -> str:
    """`5 Jan 2025 21:40`, less what a reader already knows from the time that it comes `after`."""
    time = datetime.fromtimestamp(seconds, UTC)
    known = None if after is None else datetime.fromtimestamp(after, UTC)
    if known and known.date() == time.date():
        return f"{time:%H:%M}"
    return f"{time.day} {time:%b %H:%M}" if known and known.year == time.year else f"{time.day} {time:%b %Y %H:%M}"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 60:
        return f"{seconds:.0f} s"
    if minutes < 24 * 60:
        parts = [(minutes // 60, "h"), (minutes % 60, "min")]
    else:
        parts = list(zip(divmod(round(minutes / 60), 24), ("d", "h"), strict=True))
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def span(start: float, end: float) -> str:
    return f"{moment(start)} to {moment(end, start)} UTC ({duration(end - start)})"


def title(incident: Incident) -> str:
    kind = _KINDS[incident.kind]
    return f"Critical {kind.replace('warning', 'fault')}" if incident.severity == "critical" else kind.capitalize()


def when(incident: Incident) -> str:
    start, end = incident.start, incident.end
    lasted = f"Since {moment(start)} UTC, and not over" if end is None else span(start, end)
    delay = incident.detected - start
    return f"{lasted}. Detected {f'{duration(delay)} after it began' if delay >= 1 else 'as it began'}."


def where(cause: Cause) -> str:
    """The entity, then its place from the smallest part outwards."""
    known = {column: cause.location[column] for column in PLACE_COLUMNS if cause.location.get(column)}
    named = {column: name if column in name.lower() else f"{column} {name}" for column, name in known.items()}
    if "rack_unit" in known:
        named["rack_unit"] = f"U{known['rack_unit']}"
    outwards = ("rack", "rack_unit", "row", "room", "building", "site", "cluster")
    place = ", ".join(named[column] for column in outwards if column in named)
    return f"{cause.entity} ({place})" if place else cause.entity


def diagnosis(cause: Cause) -> str:
    return f"{cause.cause}, with {cause.confidence} confidence"


def alternative(cause: Cause) -> str:
    return " ".join(
        [f"{cause.cause} at {cause.entity} ({cause.confidence} confidence).", *(e.text for e in cause.evidence)]
    )


def cost(incident: Incident) -> list[str]:
    jobs = sorted(incident.jobs, key=lambda job: -job.slowdown * job.gpus)
    said = [
        f"{_sized(job)} lost {job.slowdown:.0%} of its throughput at worst."
        if job.slowdown >= 0.005
        else f"{_sized(job)} ran there, with no loss measured."
        for job in jobs[:_MOST_NAMED]
    ]
    if jobs[_MOST_NAMED:]:
        said.append(f"And {count(len(jobs) - _MOST_NAMED, 'more job')}.")
    if incident.lost_gpu_hours >= 0.05:
        said.append(f"About {incident.lost_gpu_hours:,.1f} GPU-hours lost{' so far' * (incident.end is None)}.")
    return said


def _sized(job: JobLoss) -> str:
    return f"Job {job.id} ({count(job.gpus, 'GPU')})" if job.gpus else f"Job {job.id}"


def headline(incidents: Sequence[Incident], job: JobCoverage | None = None) -> str:
    """Where nothing could be judged, "no incident" would pass for good news."""
    if job and not job.end:
        return f"Job {job.id} is not in these readings."
    if job and not incidents and job.verdict.startswith(NOT_ENOUGH_DATA):
        return f"{NOT_ENOUGH_DATA} to judge job {job.id}."
    counts = Counter(incident.kind for incident in incidents)
    found = listing([count(counts[kind], noun) for kind, noun in _KINDS.items() if counts[kind]]) or "no incident"
    return f"Found {found}{f' for job {job.id}' if job else ''}."


def extent(coverage: Coverage) -> str:
    equipment = f"{count(coverage.gpus, 'GPU')} on {count(coverage.nodes, 'node')}" if coverage.gpus else "No GPU"
    jobs = f", running {count(len(coverage.jobs), 'job')}" if coverage.jobs else ""
    if coverage.start is None or coverage.end is None:
        return f"{equipment}{jobs}."
    return f"{equipment}{jobs}, from {span(coverage.start, coverage.end)}."


def covered(coverage: Coverage) -> list[str]:
    said = []
    if coverage.layers:
        said.append(f"Monitored: {listing(coverage.layers)}.")
    if coverage.unplaced:
        said.append(f"Not on the map: {listing(coverage.unplaced)}.")
    return [*said, *coverage.notes]


def not_seen(incidents: Iterable[Incident], coverage: Coverage) -> list[str]:
    """Each once, however many incidents it mattered to, and not where a longer list says it too."""
    said = dict.fromkeys([*(each for incident in incidents for each in incident.not_seen), *coverage.not_seen])
    return [each for each in said if not any(_says_less(each, other) for other in coverage.not_seen)]


def _says_less(text: str, other: str) -> bool:
    """Whether `text` is `other` with some words left out."""
    words, more = ([word.strip(".,") for word in each.split()] for each in (text, other))
    rest = iter(more)
    return len(words) < len(more) and all(word in rest for word in words)


def verdict(job: JobCoverage) -> str:
    if not job.end:  # it was never seen
        return f"Job {job.id}: {job.verdict}"
    size = f", on {count(job.gpus, 'GPU')}" if job.gpus else ""
    return f"Job {job.id}{size}, {span(job.start, job.end)}: {job.verdict}"
