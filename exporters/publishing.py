"""What the exporters to brokers share: a batch becomes messages by device, each acknowledged by itself."""

import hashlib
import os
import socket
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from hallsight.errors import SourceError
from hallsight.exporters.outcome import TAKEN, Outcome
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import RetrySettings, SendingSettings
from hallsight.model.event import Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import PositiveDuration
from hallsight.wire import broker_messages
from hallsight.wire.broker_messages import Address
from hallsight.wire.otlp_decoder import REQUESTS
from hallsight.wire.otlp_encoder import OtlpEncoder
from hallsight.wire.otlp_json import message_to_json
from hallsight.wire.payload import Payload

TOO_LARGE = "too_large"  # the one reason for which a message is given up

_JSON_GROWTH = 8  # more than JSON is ever longer than protobuf, for what we encode
_ENVELOPE = 2048  # a message's key and our own headers


class BrokerRetry(RetrySettings):
    """Short, since after an outage a correlator waits for the last of the collectors."""

    initial_interval: PositiveDuration = 1
    max_interval: PositiveDuration = 5


class PublishingSettings(SendingSettings):
    compression: Literal["gzip", "none"] = "none"
    timeout: PositiveDuration = 10
    retry_on_failure: BrokerRetry = BrokerRetry()


class Message(NamedTuple):
    address: Address
    headers: dict[str, str]
    body: bytes
    size: int  # in points or records


def header_bytes(headers: Mapping[str, str]) -> int:
    """Brokers count them towards a message's size."""
    return sum(len(f"{name}: {value}\r\n".encode(errors="replace")) for name, value in headers.items())


S = TypeVar("S", bound=PublishingSettings)


class PublishingExporter(QueuedExporter[S]):
    """A lane has one batch in hand at a time. Its messages stay here, so that a retry sends only those that failed."""

    def __init__(
        self, settings: S, context: Context, destinations: dict[Signal, str], json: set[Signal], max_bytes: int
    ) -> None:
        super().__init__(settings, context, destinations)
        self.forwards_whole = settings.naming == "otel"
        self._json, room = json, max_bytes - _ENVELOPE
        self._encoders = {
            signal: OtlpEncoder(settings.naming, room // (_JSON_GROWTH if signal in json else 1))
            for signal in self.lanes
        }
        self._unsent: dict[Signal, list[Message]] = {}
        self._given_up: dict[Signal, Outcome] = {}
        self._newest = 0.0
        # The same after a restart, and different for each shard.
        whose = os.fsencode(f"{context.data_dir.resolve() if context.data_dir else os.getpid()} {context.name}")
        self._sender = f"{socket.gethostname()}/{hashlib.sha256(whose).hexdigest()[:8]}"

    @abstractmethod
    async def publish(self, signal: Signal, messages: Sequence[Message]) -> list[SourceError | None]:
        """Why each was not acknowledged within the `timeout`, or None. A key's messages keep their order."""

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        progress = self._progress([item.time_ns / 1e9 for item in items if isinstance(item, Frame)])
        messages = []
        for address, parts in broker_messages.addressed(items).items():
            headers = {broker_messages.USE: address.use} | progress
            for body, size in self._encoders[signal].requests(parts):
                if signal in self._json:
                    body = message_to_json(REQUESTS[signal].FromString(body)).encode()
                messages.append(Message(address, headers, body, size))
        self._unsent[signal], self._given_up[signal] = messages, TAKEN
        yield Payload(b"", sum(each.size for each in messages))

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        messages = self._unsent[signal]
        failures = await self.publish(signal, messages)
        self._unsent[signal], outcome = [], None
        for message, failure in zip(messages, failures, strict=True):
            if failure and failure.reason == TOO_LARGE:
                rejected = self._given_up[signal].rejected + message.size
                self._given_up[signal] = Outcome("taken", failure.reason, failure.message, rejected=rejected)
            elif failure:  # even a refused login: the queue holds the readings while someone mends it
                self._unsent[signal].append(message)
                outcome = outcome or Outcome("retry", failure.reason, failure.message)
        return outcome or self._given_up[signal]

    def _progress(self, times: list[float]) -> dict[str, str]:
        """A batch may land in part, so it vouches only for what went before it."""
        if not times:
            return {}
        now = time.time()
        reached, self._newest = min(max(self._newest, min(times)), now), min(max(times), now)
        return {broker_messages.SENDER: self._sender, broker_messages.REACHED: f"{reached:.3f}"}
