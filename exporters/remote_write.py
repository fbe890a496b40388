"""Prometheus remote write 1.0, which Prometheus, Thanos, Cortex, Mimir and VictoriaMetrics take."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import cramjam
from pydantic import Field, field_validator, model_validator

from hallsight.exporters.http import Poster, shown, url_secrets
from hallsight.exporters.outcome import TAKEN, Outcome
from hallsight.exporters.plain_samples import only, retrying_server_errors, with_headers
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.model.attributes import attributes
from hallsight.model.event import Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import Url
from hallsight.wire import halving
from hallsight.wire.endings import Endings
from hallsight.wire.payload import Payload
from hallsight.wire.profiles import Naming
from hallsight.wire.remote_write_encoder import RemoteWriteEncoder

log = logging.getLogger(__name__)

_HEADERS = {"content-encoding": "snappy", "x-prometheus-remote-write-version": "0.1.0"}
_TOO_OLD = re.compile(r"HTTP 40[09] .*(out of bounds|too old)|HTTP 500 \(too old sample\)", re.DOTALL)  # 409: Thanos
_INSTEAD = {"remote_write_queue": "sending_queue", "wal": "sending_queue", "translation_strategy": "naming"}


class RemoteWriteSettings(SendingSettings):
    endpoint: Url
    naming: Naming = "prometheus"
    compression: Literal["snappy"] = "snappy"  # type: ignore[assignment]
    external_labels: dict[str, str] = {}  # noqa: RUF012
    max_batch_size_bytes: Annotated[int, Field(gt=0)] = 3_000_000

    @model_validator(mode="before")
    @classmethod
    def _as_pasted_from_a_collector(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        for theirs in _INSTEAD.keys() & keys.keys():
            raise ValueError(f"`{theirs}` is the Collector's; here `{_INSTEAD[theirs]}` does its job")
        keys = dict(keys)
        if keys.pop("resource_to_telemetry_conversion", {"enabled": True}) != {"enabled": True}:
            raise ValueError("the resource always becomes labels, or devices would merge; remove that setting")
        return keys

    @field_validator("external_labels")
    @classmethod
    def _label_names(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not re.fullmatch(r"(?!__)[a-zA-Z_]\w*", name, re.ASCII):
                raise ValueError(f"{name!r} is no label name: use letters, digits and '_', with a letter first")
        return labels

    def secrets(self) -> list[str]:
        return [*super().secrets(), *url_secrets(self.endpoint)]


class RemoteWriteExporter(QueuedExporter[RemoteWriteSettings]):
    """The protocol has no logs, so events are skipped."""

    settings_type = RemoteWriteSettings
    _poster: Poster | None = None
    _warned = False

    def __init__(self, settings: RemoteWriteSettings, context: Context) -> None:
        super().__init__(settings, context, {"metrics": shown(settings.endpoint)})
        labels = attributes(settings.external_labels)
        self._encoder = RemoteWriteEncoder(settings.naming, settings.max_batch_size_bytes, labels)
        self._endings = Endings()

    async def start(self) -> None:
        self._poster = Poster(self.settings.endpoint, "application/x-protobuf", with_headers(self.settings, _HEADERS))

    def succeed(self, earlier: Self) -> None:
        """A reload may end series, as when a node moves to another rack."""
        self._endings = earlier._endings

    def accept(self, item: Item) -> None:
        """Stale markers queue like readings, so that they keep their place among them."""
        if isinstance(item, Frame) and (ended := self._endings.of(item)):
            super().accept(ended)
        super().accept(item)

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        frames = only(Frame, items, self.context.name)
        left_out = sum(frame.known() for frame in frames)
        for request in self._encoder.requests(frames):
            left_out -= request.size
            yield _compressed(request)
        if left_out and not self._warned:
            self._warned = True
            why = "they are no newer than their series' last, or over ten minutes ahead; check the sources' clocks"
            log.warning("%s: samples that Prometheus would refuse are dropped: %s", self.context.name, why)

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        whole = bytes(cramjam.snappy.decompress_raw(request.body))
        return [_compressed(half) for half in halving.of_remote_write(whole)]

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        assert self._poster, "the exporter was not started"
        outcome = await self._poster.post(body, lambda _: TAKEN)
        # Before 2.50 Prometheus answers 500 to a sample beyond its out-of-order window, which no retry brings back in.
        if _TOO_OLD.search(outcome.cause):
            advice = "to take a backlog, the store needs a longer `out_of_order_time_window`"
            return outcome._replace(cause=f"{outcome.cause}; {advice}")
        if outcome.too_large:
            return outcome._replace(cause=outcome.cause.replace("sending_queue.batch.max_size", "max_batch_size_bytes"))
        return retrying_server_errors(outcome)

    async def disconnect(self) -> None:
        if self._poster:
            await self._poster.close()


def _compressed(request: Payload) -> Payload:
    return Payload(bytes(cramjam.snappy.compress_raw(request.body)), request.size)
