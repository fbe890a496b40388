"""OTLP to NATS JetStream, with a subject for each device."""

import asyncio
import hashlib
from collections.abc import Sequence

from isal import igzip
from nats.errors import MaxPayloadError
from nats.js.errors import APIError
from pydantic import Field

from hallsight.errors import SourceError
from hallsight.exporters.publishing import TOO_LARGE, Message, PublishingExporter, PublishingSettings, header_bytes
from hallsight.exporters.sending import Signal
from hallsight.pipeline.brokers import Encoding
from hallsight.pipeline.brokers.nats import FAILURES, Connection, NatsClient
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import ClientTls

_AT_ONCE = 256  # messages that await their acknowledgement
_OVER_THE_STREAMS_LIMIT = 10054
_ENVELOPE = 64  # the headers' first line, and the one that the library adds, but for the stream's name


class NatsSettings(PublishingSettings, NatsClient):
    tls: ClientTls = ClientTls(insecure=True)
    encoding: Encoding = "otlp_proto"
    max_message_bytes: int = Field(1_000_000, ge=20_000, le=64 * 2**20)

    def secrets(self) -> list[str]:
        return [*super().secrets(), *self.passwords()]


class NatsExporter(PublishingExporter[NatsSettings]):
    settings_type = NatsSettings

    def __init__(self, settings: NatsSettings, context: Context) -> None:
        signals: set[Signal] = {"metrics", "logs"}
        destinations = {each: f"{settings.subject}.{each} at {settings.where()}" for each in signals}
        json = signals if settings.encoding == "otlp_json" else set()
        room = settings.max_message_bytes - header_bytes(settings.plain_headers())
        super().__init__(settings, context, destinations, json, room)
        self._connections: dict[Signal, Connection] = {}
        self._headers = settings.plain_headers() | {"Content-Type": f"application/{'json' if json else 'x-protobuf'}"}
        if settings.compression == "gzip":
            self._headers["Content-Encoding"] = "gzip"

    async def publish(self, signal: Signal, messages: Sequence[Message]) -> list[SourceError | None]:
        if (connection := self._connections.get(signal)) and not connection.client.is_connected:
            await self._connections.pop(signal).close()
        fresh = signal not in self._connections
        if fresh:
            self._connections[signal] = Connection(self.settings, self.settings.timeout)
        connection, results = self._connections[signal], dict[int, SourceError | None]()

        async def one(index: int) -> None:
            results[index] = await self._publish(connection, signal, messages[index])

        try:
            if fresh:
                await connection.open()
            for first in range(0, len(messages), _AT_ONCE):
                async with asyncio.timeout(self.settings.timeout):
                    some = map(one, range(first, min(first + _AT_ONCE, len(messages))))
                    for failure in filter(None, await asyncio.gather(*some, return_exceptions=True)):
                        raise failure
        except FAILURES as error:
            why = connection.explained(error)
            await self._connections.pop(signal).close()
            return [results.get(index, why) for index in range(len(messages))]
        return [results[index] for index in range(len(messages))]

    async def disconnect(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].close()

    async def _publish(self, connection: Connection, signal: Signal, message: Message) -> SourceError | None:
        subject, body = self.settings.subject_of(signal, message.address), message.body
        # By this, the stream knows a message that a retry sends again.
        identity = hashlib.sha256(subject.encode() + body).hexdigest()[:32]
        if self.settings.compression == "gzip":
            body = igzip.compress(body, 1)
        headers = self._headers | message.headers | {"Nats-Msg-Id": identity}
        try:
            # The server counts headers towards its limit, and hangs up. The library does not count them.
            length = len(body) + header_bytes(headers) + len(self.settings.stream.name) + _ENVELOPE
            if length > connection.client.max_payload:
                raise MaxPayloadError
            await connection.jetstream.publish(subject, body, stream=self.settings.stream.name, headers=headers)
        except (MaxPayloadError, APIError) as error:
            if isinstance(error, APIError) and error.err_code != _OVER_THE_STREAMS_LIMIT:
                raise
            advice = "`max_message_bytes` must be within the server's max_payload and the stream's max_msg_size"
            return SourceError(TOO_LARGE, f"a message is too large; {advice}")
        return None
