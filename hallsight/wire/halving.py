"""Cuts a request that a backend found too large in two. The halves keep its order, and their sizes add up to its own.

Each function gives nothing for a request that cannot be cut.
"""

from collections.abc import Callable, Sequence
from typing import Any

from hallsight.wire.otlp_decoder import REQUESTS, Signal
from hallsight.wire.payload import Payload

_LEVELS = {
    "metrics": ("resource_metrics", "scope_metrics", "metrics", "data_points"),
    "logs": ("resource_logs", "scope_logs", "log_records"),
}


def of_lines(request: Payload, size_of: Callable[[bytes], int] = lambda _: 1) -> list[Payload]:
    return _joined([line + b"\n" for line in request.body.split(b"\n")[:-1]], size_of)


def of_remote_write(body: bytes) -> list[Payload]:
    """Before compression. As we write it, it is a run of fields with one-byte tags, each a series with one sample."""
    series, start = [], 0
    while start < len(body):
        at, length, shift = start, 0, 0
        while not shift or body[at] & 0x80:
            at += 1
            length, shift = length | (body[at] & 0x7F) << shift, shift + 7
        series.append(body[start : (start := at + 1 + length)])
    return _joined(series, lambda _: 1)


def of_otlp(signal: Signal, request: Payload) -> list[Payload]:
    """A histogram that came as many series is one point here, so the size is shared in proportion."""
    first, second = (REQUESTS[signal].FromString(request.body) for _ in range(2))
    points = _count(first, _LEVELS[signal])
    if points < 2:
        return []
    _keep(first, _LEVELS[signal], 0, points // 2)
    _keep(second, _LEVELS[signal], points // 2, points)
    size = request.size * (points // 2) // points
    return [Payload(first.SerializeToString(), size), Payload(second.SerializeToString(), request.size - size)]


def _joined(pieces: list[bytes], size_of: Callable[[bytes], int]) -> list[Payload]:
    middle = len(pieces) // 2
    halves = (pieces[:middle], pieces[middle:]) if middle else ()
    return [Payload(b"".join(half), sum(map(size_of, half))) for half in halves]


def _inside(message: Any, level: str) -> Any:
    if level != "data_points":
        return getattr(message, level)
    kind = message.WhichOneof("data")
    return getattr(message, kind).data_points if kind else []


def _count(message: Any, levels: Sequence[str]) -> int:
    inside = _inside(message, levels[0])
    return sum(_count(each, levels[1:]) for each in inside) if levels[1:] else len(inside)


def _keep(message: Any, levels: Sequence[str], first: int, end: int) -> None:
    """Leaves only its points from `first` up to `end`, with the messages around them."""
    inside = _inside(message, levels[0])
    if levels[1:]:
        kept, before = [], 0
        for index, each in enumerate(inside):
            after = before + _count(each, levels[1:])
            if before < end and after > first:
                kept.append(index)
                if before < first or after > end:
                    _keep(each, levels[1:], max(first - before, 0), end - before)
            before = after
        first, end = kept[0], kept[-1] + 1
    del inside[end:]
    del inside[:first]
