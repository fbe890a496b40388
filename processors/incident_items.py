"""Incidents as they leave the pipeline: as log events, and as series, since metric stores take no logs."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from hallsight.correlation.engine import Change
from hallsight.model import attributes as key
from hallsight.model.attributes import Attributes, attributes
from hallsight.model.catalogue import diagnosis
from hallsight.model.event import Event
from hallsight.model.frame import Frame, FrameBuilder, Series
from hallsight.model.incident import Incident, IncidentKind

INCIDENT_EVENT = "dc.incident"
_OURS = {"service.name": "hallsight", key.INSTANCE: "hallsight"}


def _resource(incident: Incident) -> Attributes:
    return attributes(_OURS | {f"dc.{column}": value for column, value in incident.causes[0].location.items()})


def _labels(incident: Incident) -> dict[str, str]:
    first = incident.causes[0]
    return {
        key.INCIDENT: incident.id,
        key.INCIDENT_KIND: incident.kind,
        key.SEVERITY: incident.severity,
        key.CAUSE: first.cause,
        key.ENTITY: first.entity,
        key.OWNER: first.owner,
    }


def incident_event(change: Change) -> Event:
    incident = change.incident
    details = {
        "dc.incident.change": change.what,
        "dc.incident.merged_into": change.into,
        "dc.incident.json": json.dumps(incident.as_json(), ensure_ascii=False),
    }
    severity = incident.severity if incident.end is None else "info"
    labels = attributes(_labels(incident) | details)
    return Event(INCIDENT_EVENT, round(change.time * 1e9), severity, incident.summary, _resource(incident), labels)


class IncidentFrames:
    """A series that was 1 ends with a 0, also when a new cause or severity has given its incident other labels."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._open: list[Series] = []

    def frame(self, still_open: Sequence[Incident], changes: Sequence[Change], time_ns: int) -> Frame:
        builder = FrameBuilder()
        counts = Counter(incident.kind for incident in still_open)
        for kind in get_args(IncidentKind):
            labels: Attributes = ((key.INCIDENT_KIND, kind),)
            builder.add(Series(diagnosis.INCIDENT_COUNT, attributes(_OURS), labels), counts[kind])
        for series in self._open:
            builder.add(series, 0)
        self._open = []
        closed = [change.incident for change in changes if change.what == "closed"]
        for incident in (*still_open, *closed):
            series = Series(diagnosis.INCIDENT_OPEN, _resource(incident), attributes(_labels(incident)))
            builder.add(series, float(incident.end is None))
            if incident.end is None:
                self._open.append(series)
            if incident.kind == "slowdown" and incident.cost_known:
                builder.add(series._replace(metric=diagnosis.INCIDENT_LOSS), incident.lost_gpu_hours * 3600)
        return builder.frame(time_ns, self._stream)
