"""Writes VictoriaMetrics' JSON lines, for `/api/v1/import`.

A line is one series with any number of samples. The store's cost is mostly per line, so the frames of one layout share
their lines.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import orjson

from hallsight.model.attributes import Attributes
from hallsight.model.caches import label_cache
from hallsight.model.frame import Floats, Frame, Ints, Layout
from hallsight.wire.payload import Payload, packed
from hallsight.wire.profiles import Naming, encodable, heading, portable_labels

_MOST_SAMPLES_A_LINE = 1000


@dataclass(frozen=True)
class _OpeningsOf:
    """Each series' line up to its values, as two pieces that many series share."""

    naming: Naming

    def __call__(self, layout: Layout) -> list[tuple[bytes, bytes]]:
        names = {metric: _name(heading(metric, self.naming).name) for metric in {s.metric for s in layout.series}}
        return [(names[metric], _labels(resource, point, self.naming)) for metric, resource, point in layout.series]


def requests(frames: Iterable[Frame], naming: Naming, max_bytes: int) -> Iterator[Payload]:
    """Infinities are left out, as unknown values are: the format cannot hold them."""
    return packed(_lines(frames, naming), max_bytes)


def samples_in(line: bytes) -> int:
    return line.rpartition(b"[")[2].count(b",") + 1  # it ends with its timestamps


def _lines(frames: Iterable[Frame], naming: Naming) -> Iterator[tuple[bytes, int]]:
    by_layout: dict[Layout, list[Frame]] = {}
    for frame in frames:
        by_layout.setdefault(frame.layout, []).append(frame)
    for layout, polls in by_layout.items():
        for first in range(0, len(polls) if len(layout) else 0, _MOST_SAMPLES_A_LINE):
            yield from _lines_of_layout(layout.derive(_OpeningsOf(naming)), polls[first : first + _MOST_SAMPLES_A_LINE])


def _lines_of_layout(openings: list[tuple[bytes, bytes]], polls: list[Frame]) -> Iterator[tuple[bytes, int]]:
    values = np.stack([poll.values for poll in polls], axis=1)
    times = np.stack([_times(poll) for poll in polls], axis=1) // 1_000_000
    known = np.isfinite(values)
    rows = zip(openings, known.sum(axis=1).tolist(), _rows(values), _rows(times), strict=True)
    for row, ((name, labels), samples, numbers, stamps) in enumerate(rows):
        if not samples:
            continue
        if samples < len(polls):
            (numbers,), (stamps,) = _rows(values[row, known[row]][None]), _rows(times[row, known[row]][None])
        yield b'%b%b},"values":[%b],"timestamps":[%b]}\n' % (name, labels, numbers, stamps), samples


def _times(frame: Frame) -> Ints:
    return np.full(len(frame.values), frame.time_ns, dtype=np.int64) if frame.times_ns is None else frame.times_ns


def _rows(matrix: Floats | Ints) -> list[bytes]:
    return orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")


def _name(name: str) -> bytes:
    return b'{"metric":{"__name__":' + orjson.dumps(encodable(name))


@label_cache(maxsize=65536)
def _labels(resource: Attributes, point: Attributes, naming: Naming) -> bytes:
    labels = dict(portable_labels(resource, point) if naming == "prometheus" else (*resource, *point))
    labels.pop("__name__", None)
    return b"".join([b",%b:%b" % (orjson.dumps(encodable(k)), orjson.dumps(encodable(v))) for k, v in labels.items()])
