"""The data source's queries: each turns a reply of the engine into frames."""

import html
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from hallsight.errors import suggest
from hallsight.grafana_app import APP_ID
from hallsight.grafana_app.engine import Engine, Json, PluginError, json_object
from hallsight.grafana_app.frames import Column, DataFrame
from hallsight.grafana_app.protocol import Message
from hallsight.model.event import Severity
from hallsight.model.incident import IncidentKind

_MOST_ROWS, _MOST_STEPS, _LEAST_STEP = 10_000, 5_000, 30
_FILTERS = ("kind", "severity", "cause", "entity", "job")
# The groups that have a count even with no incident in them.
_GROUPS: dict[str, tuple[str, ...]] = {
    "severity": get_args(Severity),
    "kind": get_args(IncidentKind),
    "cause": (),
    "entity": (),
    "owner": (),
}
_GRAFANA_UNITS = {
    "A": "amp",
    "By": "bytes",
    "By/s": "Bps",
    "Cel": "celsius",
    "Hz": "hertz",
    "J": "joule",
    "J/s": "watt",
    "L/min": "flowlpm",
    "Pa": "pressurepa",
    "V": "volt",
    "V.A": "voltamp",
    "W": "watt",
    "rpm": "rotrpm",
    "s": "s",
    "s/s": "percentunit",
    "ug/m3": "conμgm3",
}


@dataclass(frozen=True)
class Asked:
    model: Json  # the query editor's. Grafana adds keys of its own
    start: float
    end: float
    step: int

    def given(self, *names: str) -> Json:
        return {name: self.model[name] for name in names if self.model.get(name) not in (None, "")}

    @property
    def period(self) -> Json:
        return {"from": math.floor(self.start), "to": math.ceil(self.end)}


def answer(engine: Engine, query: Message) -> list[DataFrame]:
    model = json_object(query.json, "The query")
    start, end = query.range.from_ms / 1000, query.range.to_ms / 1000
    steps = min(max(query.most_points, 0) or _MOST_STEPS, _MOST_STEPS)
    step = math.ceil(max(_LEAST_STEP, query.interval_ms / 1000, (end - start) / steps))
    kind = str(model.get("queryType") or "incidents")
    if kind not in _QUERIES:
        raise PluginError(400, f"There is no query type '{kind}'{suggest(kind, _QUERIES)}")
    return _QUERIES[kind](engine, Asked(model, start, end, step))


def _incidents(engine: Engine, asked: Asked) -> list[DataFrame]:
    rows, warning = _listed(engine, asked.given("state", *_FILTERS) | asked.period)
    columns = [
        _column(rows, "start", "time"),
        _column(rows, "end", "time"),
        _column(rows, "severity"),
        _column(rows, "kind"),
        _column(rows, "cause"),
        _column(rows, "entity", links=_link("entity")),
        _column(rows, "summary"),
        Column("jobs", "string", [", ".join(job["id"] for job in row["jobs"]) for row in rows]),
        _column(rows, "lost_gpu_hours", "number", decimals=1),
        _column(rows, "confidence"),
        _column(rows, "owner"),
        _column(rows, "action"),
        _column(rows, "id", links=_link("incident")),
    ]
    return [DataFrame("incidents", "table", columns, warning)]


def _open_counts(engine: Engine, asked: Asked) -> list[DataFrame]:
    """What is open now, whatever the time range. None is a count of 0, since no data would itself raise an alert."""
    by = str(asked.model.get("groupBy") or "")
    if by and by not in _GROUPS:
        raise PluginError(400, f"Incidents cannot be grouped by '{by}'{suggest(by, _GROUPS)}")
    rows, warning = _listed(engine, asked.given(*_FILTERS) | {"state": "open"})
    if not rows and not engine.get("coverage", "layers", {})["diagnosing"]:  # 0 would say that all is well
        raise PluginError(503, f"The engine at {engine.url} diagnoses nothing: it has no `correlation` processor.")
    counts = Counter(dict.fromkeys(_GROUPS.get(by, ()), 0))
    counts.update(row[by] if by else "" for row in rows)
    columns = [
        Column("open_incidents", "number", [count], labels={by: group} if group else {})
        for group, count in sorted(counts.items()) or [("", 0)]
    ]
    return [DataFrame("", "numeric-multi", [column], warning) for column in columns]


def _annotations(engine: Engine, asked: Asked) -> list[DataFrame]:
    """Grafana shows a title and a text as HTML, and they hold devices' and jobs' names."""
    rows, warning = _listed(engine, asked.given("state", *_FILTERS) | asked.period)
    now = min(asked.end, time.time())
    columns = [
        Column("time", "time", [row["start"] for row in rows]),
        Column("timeEnd", "time", [row["end"] or max(now, row["start"]) for row in rows]),
        Column("title", "string", [html.escape(f"{row['cause']} at {row['entity']}") for row in rows]),
        Column("text", "string", [html.escape(row["summary"]) for row in rows]),
        Column("tags", "string", [f"{row['severity']},{row['kind']},{row['cause']}" for row in rows]),
    ]
    return [DataFrame("annotations", "table", columns, warning)]


def _anomalies(engine: Engine, asked: Asked) -> list[DataFrame]:
    found = engine.get("anomalies", "anomalies", asked.given("entity", "signal", "min_score", "limit"))
    rows = [each | {"time": _seconds(each["time"])} for each in found["anomalies"]]
    columns = [
        _column(rows, "time", "time"),
        _column(rows, "entity", links=_link("entity")),
        *(_column(rows, name) for name in ("signal", "title")),
        *(_column(rows, name, "number") for name in ("score", "value", "expected", "low", "high")),
        _column(rows, "unit"),
    ]
    return [DataFrame("anomalies", "table", columns)]


def _series(engine: Engine, asked: Asked) -> list[DataFrame]:
    parameters = asked.given("metric", "entity", "job", "rate") | asked.period | {"step": asked.step}
    found = engine.get("series", "series", parameters)
    unit = {"unit": _GRAFANA_UNITS[found["unit"]]} if found["unit"] in _GRAFANA_UNITS else {}
    frames = []
    for curve in found["series"]:
        times = Column("time", "time", [at for at, _ in curve["points"]])
        values = Column(found["metric"], "number", [value for _, value in curve["points"]], unit, curve["labels"])
        frames.append(DataFrame("", "timeseries-multi", [times, values], found["warning"]))
    return frames or [DataFrame("", "timeseries-multi", [], found["warning"])]


_QUERIES: dict[str, Callable[[Engine, Asked], list[DataFrame]]] = {
    "incidents": _incidents,
    "open": _open_counts,
    "annotations": _annotations,
    "anomalies": _anomalies,
    "series": _series,
}


def _listed(engine: Engine, parameters: Json) -> tuple[list[Json], str | None]:
    """Incidents, each flattened with its first cause, and a warning if that is not all of them."""
    found = engine.get("incidents", "incidents", parameters | {"limit": _MOST_ROWS})
    rows = [
        each["causes"][0] | each | {"start": _seconds(each["start"]), "end": _seconds(each["end"])}
        for each in found["incidents"]
    ]
    return rows, f"Only the first {_MOST_ROWS:,} incidents are taken." if found["more"] else None


def _column(rows: list[Json], name: str, kind: Any = "string", **config: Any) -> Column:
    return Column(name, kind, [row[name] for row in rows], config)


def _link(page: str) -> list[Json]:
    return [{"title": "Open in Hallsight", "url": f"/a/{APP_ID}?page={page}&id=${{__value.raw:percentencode}}"}]


def _seconds(moment: str | None) -> float | None:
    return None if moment is None else datetime.fromisoformat(moment).timestamp()
