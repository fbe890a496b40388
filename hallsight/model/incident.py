"""Incidents, as diagnosis hands them to reports, the ledger and the API. Times are epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from hallsight.model.event import Severity

IncidentKind = Literal["slowdown", "health", "telemetry"]
Confidence = Literal["high", "medium", "low"]


@dataclass(frozen=True, slots=True)
class Line:
    """One curve of a plot. A value of None is a gap."""

    label: str
    times: tuple[float, ...]
    values: tuple[float | None, ...]
    reference: bool = False  # what the subject is compared with: its peers, a setpoint, an expectation


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    unit: str  # as shown to people: °C, W, MHz
    lines: tuple[Line, ...]


@dataclass(frozen=True, slots=True)
class Evidence:
    text: str
    query: str  # PromQL, over the portable names, that returns the readings behind the text
    plot: Plot | None = None


@dataclass(frozen=True, slots=True)
class Cause:
    cause: str
    entity: str
    confidence: Confidence
    evidence: tuple[Evidence, ...]
    action: str
    owner: str
    location: Mapping[str, str] = field(default_factory=dict)  # by the map's column names
    path: tuple[str, ...] = ()  # the entities that lead from the cause to the work it touches


@dataclass(frozen=True, slots=True)
class JobLoss:
    id: str
    gpus: int  # 0 if they are not known
    slowdown: float  # the share of its throughput lost, in its worst ten minutes


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    kind: IncidentKind
    severity: Severity
    summary: str
    start: float
    detected: float
    end: float | None
    causes: tuple[Cause, ...]  # ranked, and never empty
    jobs: tuple[JobLoss, ...] = ()
    lost_gpu_hours: float = 0.0
    ruled_out: tuple[str, ...] = ()
    not_seen: tuple[str, ...] = ()

    @property
    def cost_known(self) -> bool:
        """A job whose GPUs are not known adds nothing to `lost_gpu_hours`, so a 0 there is then no finding."""
        return bool(self.lost_gpu_hours) or all(job.gpus for job in self.jobs)

    def as_json(self) -> dict[str, Any]:
        """The public form. Plots stay out of it: the queries return the same readings."""
        return {
            "id": self.id,
            "kind": self.kind,
            "severity": self.severity,
            "summary": self.summary,
            "start": iso(self.start),
            "detected": iso(self.detected),
            "end": None if self.end is None else iso(self.end),
            "jobs": [{"id": job.id, "gpus": job.gpus or None, "slowdown": round(job.slowdown, 3)} for job in self.jobs],
            "lost_gpu_hours": round(self.lost_gpu_hours, 2) if self.cost_known else None,
            "causes": [
                {
                    "cause": cause.cause,
                    "entity": cause.entity,
                    "confidence": cause.confidence,
                    "location": dict(cause.location),
                    "path": list(cause.path),
                    "evidence": [{"text": item.text, "query": item.query} for item in cause.evidence],
                    "action": cause.action,
                    "owner": cause.owner,
                }
                for cause in self.causes
            ],
            "ruled_out": list(self.ruled_out),
            "not_seen": list(self.not_seen),
        }


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
