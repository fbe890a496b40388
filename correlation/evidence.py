"""Facts: a sentence, the query that returns its readings, and their curves for as long as the incident lasts."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hallsight import promql
from hallsight.correlation.arrays import Indices, Values, mean
from hallsight.correlation.readings import Readings
from hallsight.correlation.signals import SOURCE_UP, Signal
from hallsight.model import attributes as key
from hallsight.model.attributes import portable_key
from hallsight.model.incident import Evidence, Line, Plot

Entities = Sequence[int] | Indices
Reader = Callable[[float], tuple[Values, Values]]  # the times after a given one, and the values at them

_MOST_POINTS = 600
_MOST_NAMED = 16
_MOST_DEVICES = 100  # a store refuses a long query, and its own names for them may be far longer than ours


@dataclass(slots=True)
class Curve:
    label: str
    read: Reader
    reference: bool = False
    times: Values = field(default_factory=lambda: np.empty(0))
    values: Values = field(default_factory=lambda: np.empty(0))

    def extend(self) -> None:
        """Copies what the window has gained, so that a plot can outlast the window."""
        times, values = self.read(float(self.times[-1]) if len(self.times) else 0.0)
        self.times, self.values = np.append(self.times, times), np.append(self.values, values)
        if len(self.times) > _MOST_POINTS:
            buckets = ((self.times - self.times[0]) / (self.times[-1] - self.times[0]) * _MOST_POINTS * 2 / 3).astype(
                int
            )
            kept = np.append(buckets[1:] != buckets[:-1], True)
            self.times, self.values = self.times[kept], self.values[kept]

    def line(self) -> Line:
        values = tuple(None if math.isnan(value) else round(value, 4) for value in self.values.tolist())
        return Line(self.label, tuple(self.times.tolist()), values, self.reference)


@dataclass(slots=True)
class Fact:
    text: str
    query: str
    title: str = ""
    unit: str = ""
    curves: Sequence[Curve] = ()

    def evidence(self) -> Evidence:
        lines = tuple(curve.line() for curve in self.curves if not np.isnan(curve.values).all())
        return Evidence(self.text, self.query, Plot(self.title, self.unit, lines) if lines else None)


def fact(
    readings: Readings,
    text: str,
    signal: Signal,
    subject: Entities,
    against: Mapping[str, Entities] | None = None,
    label: str = "",
) -> Fact:
    """`subject` and each group in `against` are drawn as one curve, their mean."""
    groups = {name: group for name, group in (against or {}).items() if len(group)}
    label = label or readings.hall.entity(signal.table, int(subject[0]))
    curves = [curve(readings, label, signal, subject)]
    curves += [curve(readings, name, signal, group, reference=True) for name, group in groups.items()]
    everyone = [int(entity) for group in (subject, *groups.values()) for entity in group]
    return Fact(text, query(readings, signal, everyone), signal.title, signal.unit, curves)


def curve(readings: Readings, label: str, signal: Signal, entities: Entities, *, reference: bool = False) -> Curve:
    return Curve(label, partial(_read, readings, signal, np.array(entities, dtype=np.int64)), reference)


def _read(readings: Readings, signal: Signal, entities: Indices, since: float) -> tuple[Values, Values]:
    times, rows = readings.history(signal, since, entities)
    return times, mean(rows, axis=1) * signal.scale


def query(readings: Readings, signal: Signal, entities: Sequence[int]) -> str:
    hall = readings.hall
    devices, remark = first_devices(hall.device(signal.table, entity) for entity in entities)
    matchers = [devices]
    if signal.table == "gpu" and len(entities) <= _MOST_NAMED:
        matchers.append(matcher(key.ID, (hall.gpus[n].uuid or hall.gpus[n].name for n in entities)))
    elif signal.table in hall.parts and len(entities) <= _MOST_NAMED:
        ids = (hall.parts[signal.table][entity].id for entity in entities)
        matchers.append(matcher(key.SOURCE if signal is SOURCE_UP else key.ID, ids))
    matchers += [matcher(name, values) for name, values in signal.having.items()]
    selector = f"{signal.metric.portable_name}{{{', '.join(matchers)}}}"
    if signal.reduce != "rate":
        return selector + remark
    return f"rate({selector}[{max(2, math.ceil(readings.spacing(signal, entities[0]) * 4 / 60))}m]){remark}"


def first_devices(names: Iterable[str]) -> tuple[str, str]:
    """A matcher for as many as a query can name, and the comment to end it with if that is not all of them."""
    devices = list(dict.fromkeys(names))
    remark = f" # {_MOST_DEVICES} of {len(devices):,} devices" if len(devices) > _MOST_DEVICES else ""
    return matcher(key.DEVICE, devices[:_MOST_DEVICES]), remark


def matcher(attribute: str, values: Iterable[str]) -> str:
    return promql.matcher(portable_key(attribute), values)
