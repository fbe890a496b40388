"""The ledger's incidents, each laid at the door of one part. An operator's correction overrules the diagnosis."""

from collections.abc import Iterable
from typing import NamedTuple

from hallsight.fleet.parts import Part, Parts
from hallsight.fleet.records import Records
from hallsight.model.incident import Incident

# What says nothing of the equipment's own state.
_NOT_HARDWARE = (
    *("placement", "workload", "unknown", "other", "telemetry."),
    *("fabric.congestion", "node.cpu", "storage.shared", "health.outdoor_heat"),
)
_SETTINGS = ("power.cap", "gpu.clock")  # they harm a part's work, but someone set them: nothing broke
_OF_JOBS = ("placement", "workload")


class Blamed(NamedTuple):
    incident: Incident
    cause: str
    entity: str
    part: Part | None  # None where the cause is a job's
    end: float | None  # None if it was still open when the period ended
    seconds: float  # inside the period
    lost_gpu_hours: float  # the same

    @property
    def known_loss(self) -> float | None:
        return self.lost_gpu_hours if self.incident.cost_known else None

    @property
    def hardware(self) -> bool:
        return self.part is not None and not self.cause.startswith(_NOT_HARDWARE)

    @property
    def fault(self) -> bool:
        return self.hardware and self.cause not in _SETTINGS

    @property
    def interrupts(self) -> bool:
        """It cost work, or would have had there been any."""
        return self.incident.kind == "slowdown" or (self.fault and self.incident.severity == "critical")


def blamed(records: Records, parts: Parts) -> list[Blamed]:
    """The oldest first. An incident that the period cuts has its loss shared out by time."""
    found = []
    for entry in records.entries:
        incident, first = entry.incident, entry.incident.causes[0]
        cause, entity = first.cause, first.entity
        if entry.corrections:
            cause, entity = entry.corrections[-1].cause, entry.corrections[-1].entity or entity
        if cause == "none":
            continue
        until = max(entry.as_of, incident.start) if incident.end is None else incident.end
        inside = max(min(until, records.end) - max(incident.start, records.start), 0.0)
        if not inside and (until > incident.start or not records.start <= until <= records.end):
            continue  # it only touches the period's edge
        share = inside / (until - incident.start) if until > incident.start else 1.0
        of_job = cause in _OF_JOBS or any(job.id == entity for job in incident.jobs) or entity == "storage"
        part = None if of_job or cause.startswith("telemetry.") else parts.named(entity, incident.start, cause)
        end = incident.end if incident.end is not None and incident.end <= records.end else None
        found.append(Blamed(incident, cause, entity, part, end, inside, incident.lost_gpu_hours * share))
    return found


def lost_now(incidents: Iterable[Blamed], parts: Parts) -> set[Part]:
    """The GPUs and nodes that have stopped working and are still in place. Their frozen readings may go on."""
    lost = {each.part for each in incidents if each.part and each.cause == "gpu.lost" and each.end is None}
    lost |= {gpu for part in lost if part.kind == "node" for gpu in parts.gpus_of(part.device)}
    return {part for part in lost if part.status != "replaced"}
