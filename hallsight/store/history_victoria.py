"""The history of a metric, read back from the VictoriaMetrics that it was exported to."""

import asyncio
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import urlsplit

import httpx
import numpy as np
import orjson

from hallsight.errors import HallsightError, LimitError, SourceError
from hallsight.model import attributes as key
from hallsight.model.attributes import Attributes, attributes, portable_key
from hallsight.promql import matcher
from hallsight.replies import ACCEPTED, pieces_of
from hallsight.site.names import is_loopback
from hallsight.store.history import Curve, Grid, Selection, TooMuchError, own_labels
from hallsight.wire.profiles import Naming, encodable, heading

_SECONDS = 15.0
_LONGEST_REPLY = 64 * 2**20  # for all the queries of one selection together, as `_SECONDS` is
_LONGEST_QUERY = 16 * 2**10  # the default of -search.maxQueryLen
_TIMES = "hallsight_times"  # the label of a series whose values are the times of another's samples


class StoreError(HallsightError):
    """The store gave no usable answer. The message has neither its address nor its words, which may hold secrets."""


class VictoriaHistory:
    def __init__(
        self, url: str, naming: Naming, headers: Mapping[str, str], tls: ssl.SSLContext, server_name: str | None = None
    ) -> None:
        """`url` is where its API begins. Credentials go there alone: no redirect is followed."""
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix("/api/v1/import") + "/api/v1/query_range"
        self._url, self._naming = parts._replace(path=path).geturl(), naming
        self._extensions = {"sni_hostname": server_name} if server_name else {}
        self._client = httpx.AsyncClient(
            headers={**ACCEPTED, **headers}, verify=tls, timeout=None, trust_env=not is_loopback(parts.hostname or "")
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def curves(
        self,
        selection: Selection,
        grid: Grid,
        most_series: int,
        warn: Callable[[str], object] = lambda _: None,
        *,
        exact: bool = False,
    ) -> list[Curve]:
        """With `exact`, a point has the time at which its sample was taken, and not that of its step's end."""
        curves: list[Curve] = []
        room = _LONGEST_REPLY
        try:
            async with asyncio.timeout(_SECONDS):
                for query in _queries(selection, sorted(selection.parts), grid.step, self._naming, exact):
                    body = await self._fetch(query, grid, room)
                    room -= len(body)
                    more, partial = await asyncio.to_thread(_curves, body, selection, exact)
                    if partial:
                        warn("A part of the VictoriaMetrics cluster did not answer, so series may be missing")
                    curves += more
                    if len(curves) > most_series:
                        raise TooMuchError
        except LimitError:
            raise TooMuchError from None
        except TimeoutError:
            raise StoreError(f"VictoriaMetrics did not answer within {_SECONDS:g} s") from None
        except (httpx.HTTPError, OSError, SourceError) as error:
            raise StoreError(f"VictoriaMetrics could not be reached ({type(error).__name__})") from None
        return sorted(curves, key=lambda curve: curve.labels)

    async def _fetch(self, query: str, grid: Grid, most_bytes: int) -> bytearray:
        form, body = {"query": query, **grid._asdict(), "nocache": 1}, bytearray()
        async with self._client.stream("POST", self._url, data=form, extensions=self._extensions) as reply:
            if not reply.is_success:
                raise StoreError(f"VictoriaMetrics answered HTTP {reply.status_code}")
            async for piece in pieces_of(reply, most_bytes):
                body += piece
        return body


def _queries(selection: Selection, devices: list[str], step: int, naming: Naming, exact: bool) -> Iterator[str]:
    """The devices are halved until each query is short enough for the store."""

    def among(attribute: str, values: Iterable[str]) -> str:
        return encodable(matcher(attribute if naming == "otel" else portable_key(attribute), values))

    choices = [among(key.JOB, [selection.job]) if selection.job else among(key.DEVICE, devices)]
    if len(devices) == 1 and (names := selection.parts[devices[0]]):
        choices = [f"{choices[0]}, {among(attribute, names)}" for attribute in (key.ID, key.NAME)]
    selectors = [f'{{__name__="{heading(selection.metric, naming).name}", {each}}}' for each in choices]
    terms = [f"last_over_time({each}[{step}s])" for each in selectors]
    if exact:
        # Plain PromQL, since `history_endpoint` may be a Prometheus. A subquery would break limits over a long span.
        terms += [f'label_replace(timestamp({each}), "{_TIMES}", "1", "", "")' for each in selectors]
    query, half = " or ".join(terms), len(devices) // 2
    if half and len(query.encode()) > _LONGEST_QUERY:
        for some in (devices[:half], devices[half:]):
            yield from _queries(selection, some, step, naming, exact)
    else:
        yield query


def _curves(body: bytearray, selection: Selection, exact: bool) -> tuple[list[Curve], bool]:
    """And whether the reply is partial."""
    readings: list[tuple[Attributes, dict[float, float]]] = []
    taken: dict[Attributes, dict[float, float]] = {}
    curves = []
    try:
        reply = orjson.loads(body)
        for series in reply["data"]["result"]:
            labels = {portable_key(name): str(value) for name, value in series["metric"].items() if name != "__name__"}
            if selection.matches(labels):
                points = {float(tick): float(value) for tick, value in series["values"]}
                if labels.pop(_TIMES, ""):
                    taken[attributes(labels)] = points
                else:
                    readings.append((attributes(labels), points))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise StoreError("VictoriaMetrics' reply was not a range query's") from None
    for identity, points in readings:
        when = taken.get(identity, {})
        times = np.array([when.get(tick, np.nan) for tick in points] if exact else list(points), float)
        values = np.array(list(points.values()), float)
        known = np.isfinite(times) & np.isfinite(values)
        curves.append(Curve(own_labels(dict(identity)), times[known], values[known]))
    return curves, bool(reply.get("isPartial"))
