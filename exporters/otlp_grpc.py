"""OTLP over gRPC."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Self

# gRPC reads this as it loads. Left unset, it prints a line for every failed handshake of an outage that we log once.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from pydantic import field_validator, model_validator

from hallsight.exporters import otlp, otlp_environment
from hallsight.exporters.outcome import Outcome
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.model.event import Item
from hallsight.pipeline.components import Context
from hallsight.pipeline.grpc_channel import credentials, is_untrusted
from hallsight.pipeline.settings import PositiveDuration
from hallsight.site.names import host_of, is_loopback
from hallsight.wire import halving
from hallsight.wire.otlp_encoder import OtlpEncoder
from hallsight.wire.payload import Payload

_ENDPOINT = re.compile(r"(?:(https?)://|dns:///)?(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?")
_METHODS = {
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_RETRIED = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_NOT_ADMITTED = ("UNAUTHENTICATED", "PERMISSION_DENIED")  # OTLP drops these, but a new token gets the same data in
# The code alone does not tell: RESOURCE_EXHAUSTED is also a spent quota, and Rust's servers say OUT_OF_RANGE.
_TOO_LARGE = re.compile(r"message.* (larger than max|too large|exceeds max)", re.IGNORECASE)
_ADVICE = {
    "DEADLINE_EXCEEDED": "check that it is up and reachable, or raise `timeout`",
    "UNAUTHENTICATED": "check the credentials in `headers`",
    "PERMISSION_DENIED": "check the credentials in `headers`",
    "UNIMPLEMENTED": "check that the backend takes this signal",
}


class OtlpGrpcSettings(SendingSettings):
    endpoint: str = ""
    timeout: PositiveDuration = 5

    @field_validator("endpoint")
    @classmethod
    def _is_address(cls, endpoint: str) -> str:
        match = _ENDPOINT.fullmatch(endpoint)
        if not match or not (match[1] or match[3]) or int(match[3] or 0) > 65535:
            raise ValueError("expected host:port with no path, such as localhost:4317")
        return endpoint

    @model_validator(mode="after")
    def _grpc_can(self) -> Self:
        if not self.endpoint:
            if otlp_environment.names_endpoint():
                return self
            raise ValueError("it needs an `endpoint`, such as localhost:4317, or OTEL_EXPORTER_OTLP_ENDPOINT")
        if self.secure() and self.tls.insecure_skip_verify:
            raise ValueError("gRPC always checks certificates; give `tls.ca_file` in place of `insecure_skip_verify`")
        if self.tls.pinned_sha256:
            raise ValueError("gRPC cannot pin; give the certificate itself as `tls.ca_file`, or use otlp_http")
        if self.secure() and self.tls.min_version != "1.2":
            raise ValueError("gRPC cannot be held to TLS 1.3; remove `tls.min_version`, or use otlp_http")
        return self

    def by_signal(self) -> dict[Signal, Self]:
        if self.endpoint:
            return dict.fromkeys(otlp_environment.SIGNALS, self)
        return otlp_environment.from_environment(self, "otlp_grpc")

    def secrets(self) -> list[str]:
        return super().secrets() if self.endpoint else [s for each in self.by_signal().values() for s in each.secrets()]

    def secure(self) -> bool:
        return self.endpoint.startswith("https://") or not (self.endpoint.startswith("http://") or self.tls.insecure)

    def address(self) -> str:
        match = _ENDPOINT.fullmatch(self.endpoint)
        assert match
        return f"{match[2]}:{match[3] or (443 if match[1] == 'https' else 80)}"


class OtlpGrpcExporter(QueuedExporter[OtlpGrpcSettings]):
    settings_type = OtlpGrpcSettings

    def __init__(self, settings: OtlpGrpcSettings, context: Context) -> None:
        self._by_signal = settings.by_signal()
        super().__init__(settings, context, {signal: each.address() for signal, each in self._by_signal.items()})
        self.forwards_whole = settings.naming == "otel"
        self._encoder = OtlpEncoder(settings.naming)
        self._channels: dict[Signal, grpc.aio.Channel] = {}  # each connects when it is first used

    async def start(self) -> None:
        self._channels = {signal: _channel(settings) for signal, settings in self._by_signal.items()}

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        return self._encoder.requests(items)

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        return halving.of_otlp(signal, request)

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        settings = self._by_signal[signal]
        export: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channels[signal].unary_unary(_METHODS[signal])
        headers = tuple(settings.plain_headers().items())
        try:
            return otlp.taken(signal, await export(body, timeout=settings.timeout, metadata=headers))
        except grpc.aio.AioRpcError as error:
            return _judged(error, settings.secure())

    async def disconnect(self) -> None:
        for channel in self._channels.values():
            await channel.close(None)


def _channel(settings: OtlpGrpcSettings) -> grpc.aio.Channel:
    address = settings.address()
    options: list[tuple[str, int | str]] = [
        ("grpc.primary_user_agent", "hallsight"),
        ("grpc.enable_retries", 0),
        ("grpc.enable_http_proxy", int(not is_loopback(host_of(address)))),
        # By itself it would wait up to two minutes to reconnect, and fail our retries meanwhile.
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if name := settings.tls.server_name_override:
        options.append(("grpc.ssl_target_name_override", name))
    compression = grpc.Compression.Gzip if settings.compression == "gzip" else grpc.Compression.NoCompression
    if settings.secure():
        return grpc.aio.secure_channel(f"dns:///{address}", credentials(settings.tls), options, compression)
    return grpc.aio.insecure_channel(f"dns:///{address}", options, compression)


def _judged(error: grpc.aio.AioRpcError, secure: bool) -> Outcome:
    code, words, wait = error.code().name, error.details() or "no reason given", _retry_delay(error)
    if code in ("RESOURCE_EXHAUSTED", "OUT_OF_RANGE") and _TOO_LARGE.search(words):
        cause = f"gRPC {code}; raise its limit, or lower `sending_queue.batch.max_size` ({words})"
        return Outcome("refused", code, cause, too_large=True)
    advice = _ADVICE.get(code)
    if secure and code == "UNAVAILABLE" and is_untrusted(words):
        advice = "its certificate is not trusted; see `tls.ca_file`"
    elif secure and "handshake" in words.lower():
        advice = "check the `tls` settings; for a port without TLS, set `tls: {insecure: true}`"
    cause = f"gRPC {code}" + (f"; {advice}" if advice else "") + f" ({words})"
    if code in _RETRIED + _NOT_ADMITTED or (code == "RESOURCE_EXHAUSTED" and wait is not None):
        return Outcome("retry", code, cause, wait)
    return Outcome("refused", code, cause)


def _retry_delay(error: grpc.aio.AioRpcError) -> float | None:
    status, info = Status(), RetryInfo()
    details = (error.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin")
    if isinstance(details, bytes) and otlp.read_into(status, details):
        for detail in status.details:
            if detail.Is(RetryInfo.DESCRIPTOR) and otlp.read_into(info, detail.value):
                return max(0.0, float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9))
    return None
