"""What diagnosis had to go on. "Nothing is wrong" means little without it."""

from dataclasses import asdict, dataclass
from typing import Any

from hallsight.model.incident import iso

NOT_ENOUGH_DATA = "Not enough data"  # begins the verdict on a job whose pace could not be judged


@dataclass(frozen=True, slots=True)
class JobCoverage:
    id: str
    gpus: int  # 0 if they are not known
    start: float
    end: float
    verdict: str


@dataclass(frozen=True, slots=True)
class Coverage:
    start: float | None = None
    end: float | None = None
    gpus: int = 0
    nodes: int = 0
    jobs: tuple[JobCoverage, ...] = ()
    layers: tuple[str, ...] = ()
    unplaced: tuple[str, ...] = ()
    not_seen: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        times = {"start": self.start, "end": self.end}
        jobs = [
            asdict(job) | {"gpus": job.gpus or None, "start": iso(job.start), "end": iso(job.end)} for job in self.jobs
        ]
        return asdict(self) | {name: None if t is None else iso(t) for name, t in times.items()} | {"jobs": jobs}
