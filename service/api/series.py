"""The history of a metric."""

import asyncio
import math
import time
from collections import defaultdict
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from hallsight.errors import suggest
from hallsight.model.catalogue import BY_NAME, BY_PORTABLE_NAME
from hallsight.model.incident import iso
from hallsight.service.api import replies
from hallsight.service.api.backend import Backend
from hallsight.service.api.known import Known
from hallsight.service.api.routing import Json, Name, Period, RefusedError, Routes
from hallsight.store.history import Curve, Grid, Selection, TooMuchError
from hallsight.store.history_victoria import StoreError

routes = Routes()

_USUAL_SPAN, _LEAST_STEP, _USUAL_STEPS = 3600, 30, 500
_MOST_STEPS, _MOST_POINTS = 10_000, 2_000_000


class History(Period):
    metric: Name = Field(description="From the catalogue, by either of its names")
    entity: Name = Field("", description="A device, for all of its series, or a part")
    job: Name = Field("", description="In place of `entity`: the job's own metric, or that of each GPU that it held")
    step: int | None = Field(None, ge=1, le=366 * 86400, description="Seconds. By default 30, or more for a long span")
    rate: bool = Field(False, description="A counter's growth per second, in place of its total")

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if bool(self.entity) == bool(self.job):
            raise ValueError("give either `entity` or `job`")
        return self


@routes.add("GET", "/api/v1/series", replies.Series, History, (404,))
async def series(backend: Backend, asked: History) -> Json:
    """A metric's history: from VictoriaMetrics if there is one, else from memory.

    Each point is the last sample of the step before it. Without times, it is the hour up to the newest sample.
    """
    selection, grid = await asyncio.to_thread(_selection, backend, asked), _grid(asked, backend.newest or time.time())
    most = _MOST_POINTS // ((grid.end - grid.start) // grid.step + 1)
    exact = Grid(grid.start - grid.step + 1, grid.end, 1)  # a rate needs the times at which samples were really taken
    store, curves, warnings = backend.store, None, list[str]()
    try:
        try:
            curves = await store.curves(selection, grid, most, warnings.append, exact=asked.rate) if store else None
        except StoreError as error:
            warnings.append(f"{error}, so this is only what is still in memory")
        source = "memory" if curves is None else "victoriametrics"
        if curves is None:
            curves = await asyncio.to_thread(_remembered, backend, selection, exact if asked.rate else grid, most)
    except TooMuchError:
        raise RefusedError(400, f"that is over {_MOST_POINTS:,} points; give a longer `step`", "query_range") from None
    return {
        "metric": selection.metric.portable_name,
        "unit": selection.metric.unit + "/s" * asked.rate,
        "start": iso(grid.start),
        "end": iso(grid.end),
        "step": grid.step,
        "source": source,
        "warning": warnings[0] if warnings else None,
        "series": await asyncio.to_thread(
            lambda: [_curve(_rate(each, grid.step, backend.newest) if asked.rate else each) for each in curves]
        ),
    }


def _selection(backend: Backend, asked: History) -> Selection:
    if not (metric := BY_NAME.get(asked.metric) or BY_PORTABLE_NAME.get(asked.metric)):
        raise RefusedError(400, f"no metric is called '{asked.metric}'{suggest(asked.metric, BY_PORTABLE_NAME)}")
    if asked.rate and metric.kind != "counter":
        raise RefusedError(400, f"`rate` is for counters, and {metric.portable_name} is none")
    if asked.entity:
        known = Known(backend)
        device, part = known.resolve(asked.entity)
        return Selection(metric, {device: known.names_of(device, part)})
    if metric.name.startswith("dc.job."):
        return Selection(metric, job=asked.job)
    parts: dict[str, frozenset[str]] = defaultdict(frozenset)
    for held in backend.allocations(job=asked.job):
        parts[held.device] |= {held.gpu, held.uuid} - {""}
    if not parts:
        raise RefusedError(404, f"no GPU is known to have been held by job '{asked.job}'")
    return Selection(metric, dict(parts))


def _grid(asked: History, newest: float) -> Grid:
    end = max(newest, asked.start or 0) if asked.end is None else asked.end
    start = max(end - _USUAL_SPAN, 0) if asked.start is None else asked.start
    step = asked.step or _LEAST_STEP * max(1, math.ceil((end - start) / _USUAL_STEPS / _LEAST_STEP))
    if (end - start) / step > _MOST_STEPS:
        raise RefusedError(
            400, f"that is over {_MOST_STEPS:,} steps; give a longer `step` or a shorter span", "query_range"
        )
    return Grid.over(start, end, step)


def _remembered(backend: Backend, selection: Selection, grid: Grid, most: int) -> list[Curve]:
    found = (curve for each in backend.processors for curve in each.history.curves(selection, grid, most))
    return list({curve.labels: curve for curve in found}.values())


def _rate(curve: Curve, step: int, newest: float) -> Curve:
    """Between the last samples of steps. One that has not ended is left out: a store would give it too low a rate."""
    ticks = np.ceil(curve.times / step) * step
    last = (np.diff(ticks, append=np.inf) > 0) & (ticks <= (newest or np.inf))
    growth = np.diff(curve.values[last]) / np.diff(curve.times[last])
    return Curve(curve.labels, ticks[last][1:][growth >= 0], growth[growth >= 0])  # a counter that fell was reset


def _curve(curve: Curve) -> Json:
    times, values = curve.times, curve.values
    return {"labels": dict(curve.labels), "points": list(zip(times.astype(int).tolist(), values.tolist(), strict=True))}
