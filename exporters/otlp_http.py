"""OTLP over HTTP."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from google.rpc.status_pb2 import Status
from pydantic import model_validator

from hallsight.exporters import otlp, otlp_environment
from hallsight.exporters.http import Poster, Reply, plain_text, shown, url_secrets, with_path
from hallsight.exporters.outcome import Outcome
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.model.event import Item
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import Url
from hallsight.wire import halving
from hallsight.wire.otlp_decoder import REQUESTS, from_json
from hallsight.wire.otlp_encoder import MAX_REQUEST_BYTES, OtlpEncoder
from hallsight.wire.otlp_json import message_to_json
from hallsight.wire.payload import Payload

_JSON_GROWTH = 8  # more than JSON is ever longer than protobuf, for what we encode


class OtlpHttpSettings(SendingSettings):
    endpoint: Url | None = None
    metrics_endpoint: Url | None = None
    logs_endpoint: Url | None = None
    encoding: Literal["proto", "json"] = "proto"

    @model_validator(mode="after")
    def _has_endpoint(self) -> Self:
        if not self.urls() and not otlp_environment.names_endpoint():
            raise ValueError("it needs an `endpoint`, such as http://localhost:4318, or OTEL_EXPORTER_OTLP_ENDPOINT")
        if self.endpoint and shown(self.endpoint).rstrip("/").endswith(("/v1/metrics", "/v1/logs")):
            raise ValueError(
                "/v1/metrics and /v1/logs are added to `endpoint`; leave that part off, "
                "or give the whole URL as `metrics_endpoint` or `logs_endpoint`"
            )
        return self

    def urls(self) -> dict[Signal, str]:
        own: dict[Signal, str | None] = {"metrics": self.metrics_endpoint, "logs": self.logs_endpoint}
        urls = {each: url or (self.endpoint and with_path(self.endpoint, f"/v1/{each}")) for each, url in own.items()}
        return {signal: url for signal, url in urls.items() if url}

    def by_signal(self) -> dict[Signal, Self]:
        return dict.fromkeys(self.urls(), self) or otlp_environment.from_environment(self, "otlp_http")

    def secrets(self) -> list[str]:
        if not self.urls():
            return [secret for each in self.by_signal().values() for secret in each.secrets()]
        return [*super().secrets(), *(secret for url in self.urls().values() for secret in url_secrets(url))]


class OtlpHttpExporter(QueuedExporter[OtlpHttpSettings]):
    settings_type = OtlpHttpSettings

    def __init__(self, settings: OtlpHttpSettings, context: Context) -> None:
        self._by_signal = settings.by_signal()
        super().__init__(settings, context, {name: shown(each.urls()[name]) for name, each in self._by_signal.items()})
        self.forwards_whole = settings.naming == "otel"
        self._json = {signal for signal, each in self._by_signal.items() if each.encoding == "json"}
        self._encoder = OtlpEncoder(settings.naming, MAX_REQUEST_BYTES // (_JSON_GROWTH if self._json else 1))
        self._posters: dict[Signal, Poster] = {}

    async def start(self) -> None:
        for signal, settings in self._by_signal.items():
            content_type = "application/json" if signal in self._json else "application/x-protobuf"
            self._posters[signal] = Poster(settings.urls()[signal], content_type, settings)

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        for request in self._encoder.requests(items):
            yield _as_json(signal, request) if signal in self._json else request

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        if signal not in self._json:
            return halving.of_otlp(signal, request)
        whole = Payload(from_json(request.body, signal).SerializeToString(), request.size)
        return [_as_json(signal, half) for half in halving.of_otlp(signal, whole)]

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        def taken(reply: Reply) -> Outcome:
            return otlp.taken(signal, reply.body, is_json="json" in reply.content_type)

        return await self._posters[signal].post(body, taken, _complaint)

    async def disconnect(self) -> None:
        for poster in self._posters.values():
            await poster.close()


def _as_json(signal: Signal, request: Payload) -> Payload:
    return Payload(message_to_json(REQUESTS[signal].FromString(request.body)).encode(), request.size)


def _complaint(reply: Reply) -> str:
    """It should be a google.rpc.Status, but VictoriaMetrics and Prometheus send plain text."""
    status, is_json = Status(), "json" in reply.content_type
    if (is_json or "protobuf" in reply.content_type) and otlp.read_into(status, reply.body, is_json=is_json):
        return status.message or (plain_text(reply) if is_json else "")
    return plain_text(reply)
