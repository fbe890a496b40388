"""The replies, as the OpenAPI document describes them. Tests hold the routes to these."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from hallsight.model.event import Severity
from hallsight.model.incident import Confidence, IncidentKind
from hallsight.store.ledger_records import Verdict

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Labels = dict[str, str]
JobGpus = Annotated[int | None, Field(description="Null for a job that is known by its step time alone")]
Samples = Annotated[list[tuple[float, float]], Field(description="Epoch seconds, and the value then")]


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Error(Reply):
    error: str


class Line(Reply):
    label: str
    times: list[float] = Field(description="Epoch seconds")
    values: list[float | None]
    reference: bool = Field(description="It is what the subject is compared with")


class Plot(Reply):
    title: str
    unit: str
    lines: list[Line]


class Evidence(Reply):
    text: str
    query: str
    plot: Plot | None = Field(None, description="Only where one incident is asked for")


class Cause(Reply):
    cause: str
    entity: str
    confidence: Confidence
    location: Labels
    path: list[str]
    evidence: list[Evidence]
    action: str
    owner: str


class JobLoss(Reply):
    id: str
    gpus: JobGpus
    slowdown: float


class Correction(Reply):
    time: Moment
    verdict: Verdict
    cause: str
    entity: str
    note: str
    author: str


class Incident(Reply):
    id: str
    kind: IncidentKind
    severity: Severity
    summary: str
    start: Moment
    detected: Moment
    end: Moment | None
    jobs: list[JobLoss]
    lost_gpu_hours: float | None = Field(description="Null if it slowed only jobs whose GPUs are not known")
    causes: list[Cause]
    ruled_out: list[str]
    not_seen: list[str]
    corrections: list[Correction] = Field(description="The oldest first; the last one stands")


class Incidents(Reply):
    incidents: list[Incident]
    more: bool = Field(description="The limit left some out")


class Branch(Reply):
    """A place, a device or a GPU."""

    name: str
    kind: str = Field(description="site, building, room, row, rack, gpu, or a device's kind")
    entity: str | None = Field(description="Its name under /entities; a place has none unless it has a row on the map")
    severity: Severity | None = Field(description="The worst of its incidents'")
    incidents: list[str] = Field(description="The open incidents whose first cause, or its path, lies in it")
    gpus: int
    children: list["Branch"]
    rack_unit: str | None = None
    reporting: bool | None = Field(None, description="Of a device: it has been heard from since the start")
    job: str | None = None
    temperature_celsius: float | None = None
    power_watts: float | None = None
    busy: float | None = Field(None, description="Of a GPU: the share of time in which it has work")


class Map(Reply):
    places: list[Branch]
    unplaced: list[Branch]


class Named(Reply):
    entity: str
    kind: str


class Match(Named):
    matched: str = Field(description="The name, alias, UUID, serial number or other text that was found")


class Matches(Reply):
    matches: list[Match]
    more: bool


class Link(Named):
    relation: Literal["cooled_by", "powered_by"]
    direct: bool


class Load(Reply):
    gpus: int
    temperature_celsius: float | None = Field(description="Of the hottest GPU")
    power_watts: float | None = Field(description="Of the GPUs together")
    busy: float | None = Field(description="The GPUs' mean share of time with work")
    severity: Severity | None = Field(description="The worst open incident that is caused in it, or slows its GPUs")


class FloorGpu(Load):
    entity: str
    job: str | None


class FloorDevice(Load, Named):
    rack_unit: int | None
    reporting: bool = Field(description="It has been heard from since the start")
    parts: list[FloorGpu] = Field(description="Empty without `gpus`")


class Rack(Load):
    name: str
    place: Labels
    suppliers: list[str] = Field(description="All that cools or powers anything in it, however indirectly")
    devices: list[FloorDevice] = Field(description="From the top")


class Supplier(Named):
    relation: Literal["cooled_by", "powered_by"]
    severity: Severity | None


class Floor(Load):
    racks: list[Rack]
    suppliers: list[Supplier]


class Place(Reply):
    name: str
    kind: str
    place: Labels
    namesakes: list[Labels]
    depends_on: list[Link]
    jobs: list[str]
    incidents: list[Incident]


class Cable(Reply):
    near: str
    far: str
    gpus: list[int]


class Allocation(Reply):
    job: str
    entity: str
    uuid: str
    instance: str
    start: Moment
    end: Moment = Field(description="When it was last seen")


class Reading(Reply):
    metric: str
    unit: str
    counter: bool = Field(description="Its history is best asked for with `rate`")
    description: str
    labels: Labels
    time: Moment
    value: float


class Entity(Named):
    device: str
    place: Labels
    facts: Labels
    parts: list[Named]
    depends_on: list[Link]
    dependants: list[Link]
    cables: list[Cable]
    jobs: list[str] = Field(description="Those that run now on it, or on what it cools, feeds or is cabled to")
    allocations: list[Allocation]
    readings: list[Reading]
    incidents: list[Incident]


class Pace(Reply):
    measure: str = Field(description="What it is judged by: step, tensor or power")
    judged: bool
    relative: float | None = Field(description="Its newest level, as a share of its own baseline")
    slowdown: float | None = Field(description="The share that it is losing now")


class JobSummary(Reply):
    id: str
    name: str
    user: str
    account: str
    partition: str
    start: Moment
    end: Moment | None
    gpus: JobGpus
    pace: Pace | None
    open_incidents: list[str]


class Jobs(Reply):
    jobs: list[JobSummary]
    more: bool


class Placed(Allocation):
    place: Labels


class Job(JobSummary):
    placement: list[Placed]
    throughput: Samples
    verdict: str
    incidents: list[Incident]


class HeatRow(Reply):
    entity: str = Field(description="Its first GPU")
    last: str
    gpus: int
    culprit: bool = Field(description="They are the cause of an incident of the job's, or are in it or served by it")
    values: list[float | None]


class HeatMap(Reply):
    signal: str
    signals: list[str] = Field(description="Those that these GPUs report")
    unit: str
    times: list[float] = Field(description="Epoch seconds")
    rows: list[HeatRow]


class Curve(Reply):
    labels: Labels
    points: Samples


class Series(Reply):
    metric: str
    unit: str
    start: Moment
    end: Moment
    step: int
    source: Literal["victoriametrics", "memory"]
    warning: str | None
    series: list[Curve]


class Anomaly(Reply):
    entity: str
    device: str
    signal: str
    title: str
    unit: str
    time: Moment
    value: float | None
    expected: float | None
    low: float | None
    high: float | None
    score: float | None
    query: str
    points: Samples | None = Field(None, description="Only with `history`")


class Anomalies(Reply):
    anomalies: list[Anomaly]
    more: bool


class Target(Reply):
    receiver: str
    device: str
    endpoint: str
    state: Literal["up", "down", "pending"]
    up: bool | None
    reason: str
    message: str
    last_success: Moment | None


class Unplaced(Reply):
    device: str
    message: str


class Targets(Reply):
    targets: list[Target]
    unplaced: list[Unplaced]


class Coverage(Reply):
    diagnosing: bool = Field(description="A pipeline has the `correlation` processor")
    layers: list[str]
    not_seen: list[str]
    notes: list[str]


class Health(Reply):
    status: Literal["ok", "failing"]
    failing: list[str]
