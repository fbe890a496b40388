"""What is out of its expected band now."""

import math

from pydantic import Field

from hallsight.correlation import views
from hallsight.correlation.engine import Engine
from hallsight.model.anomaly import Anomaly
from hallsight.model.incident import iso
from hallsight.service.api import replies
from hallsight.service.api.backend import Backend
from hallsight.service.api.routing import Json, Limit, Name, Parameters, Routes

routes = Routes()


class Oddest(Parameters):
    entity: Name = Field("", description="A device stands for its parts too")
    signal: Name = ""
    min_score: float = Field(0, ge=0, allow_inf_nan=False, description="1 is the edge of the band")
    limit: Limit = 100
    history: bool = Field(False, description="Each has the `points` of its last hour")


@routes.add("GET", "/api/v1/anomalies", replies.Anomalies, Oddest)
def anomalies(backend: Backend, asked: Oddest) -> Json:
    """Signals against the bands that their own past leads one to expect, the worst first."""
    found = [
        each
        for of_one in backend.from_engines(Engine.anomalies)
        for each in of_one
        if asked.entity in ("", each.entity, each.device) and asked.signal in ("", each.signal)
        if each.score >= asked.min_score
    ]
    found.sort(key=lambda each: -each.score)
    shown = found[: asked.limit]
    listed = list(map(_anomaly, shown))
    for pasts in backend.from_engines(lambda engine: views.pasts(engine, shown)) if asked.history else ():
        for each, points in zip(listed, pasts, strict=True):
            each["points"] = each.get("points") or points
    return {"anomalies": listed, "more": len(found) > asked.limit}


def _anomaly(anomaly: Anomaly) -> Json:
    words = {name: getattr(anomaly, name) for name in ("entity", "device", "signal", "title", "unit", "query")}
    numbers = {name: float(getattr(anomaly, name)) for name in ("value", "expected", "low", "high", "score")}
    return words | {"time": iso(anomaly.time)} | {n: v if math.isfinite(v) else None for n, v in numbers.items()}
