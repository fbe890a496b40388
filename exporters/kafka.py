"""OTLP to Apache Kafka, keyed by device."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

from confluent_kafka import KafkaError, KafkaException, Producer
from pydantic import Field, field_validator, model_validator

from hallsight.errors import SourceError
from hallsight.exporters.publishing import TOO_LARGE, Message, PublishingExporter, PublishingSettings, header_bytes
from hallsight.exporters.sending import Signal
from hallsight.pipeline.brokers import Encoding
from hallsight.pipeline.brokers.kafka import Complaints, KafkaClient, Topic
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import ClientTls, Settings
from hallsight.wire.broker_messages import Address

_LOOK_SECONDS = 0.1


class MetricsTopic(Settings):
    topic: Topic = "otlp_metrics"
    diagnosis_topic: Topic | None = None  # where the signals that diagnosis reads go instead
    encoding: Encoding = "otlp_proto"


class LogsTopic(Settings):
    topic: Topic = "otlp_logs"
    encoding: Encoding = "otlp_proto"


class ProducerSettings(Settings):
    max_message_bytes: int = Field(default=1_000_000, ge=20_000, le=10**9)
    required_acks: Literal["all", "1"] = "all"
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "zstd"
    allow_auto_topic_creation: bool = True

    @field_validator("required_acks", mode="before")
    @classmethod
    def _acknowledged(cls, value: object) -> str:
        if str(value) == "0":
            raise ValueError("with 0, nothing tells what may leave the queue; use all or 1")
        return "all" if str(value) == "-1" else str(value)


class KafkaSettings(PublishingSettings, KafkaClient):
    tls: ClientTls = ClientTls(insecure=True)
    metrics: MetricsTopic = MetricsTopic()
    logs: LogsTopic = LogsTopic()
    record_headers: dict[str, str] = {}  # noqa: RUF012
    producer: ProducerSettings = ProducerSettings()

    @model_validator(mode="after")
    def _kafkas_own_keys(self) -> Self:
        if self.headers or self.compression != "none":
            raise ValueError("for Kafka, write `record_headers` for `headers`, and `producer.compression`")
        if self.logs.topic in (self.metrics.topic, self.metrics.diagnosis_topic):
            raise ValueError("metrics and logs need different topics: a message does not say which it holds")
        return self

    def secrets(self) -> list[str]:
        return self.passwords()


class KafkaExporter(PublishingExporter[KafkaSettings]):
    settings_type = KafkaSettings

    def __init__(self, settings: KafkaSettings, context: Context) -> None:
        topics: dict[Signal, MetricsTopic | LogsTopic] = {"metrics": settings.metrics, "logs": settings.logs}
        destinations = {signal: f"{each.topic} at {settings.where()}" for signal, each in topics.items()}
        json = {signal for signal, each in topics.items() if each.encoding == "otlp_json"}
        room = settings.producer.max_message_bytes - header_bytes(settings.record_headers)
        super().__init__(settings, context, destinations, json, room)
        self._channels = {signal: _Channel(settings) for signal in topics}

    async def publish(self, signal: Signal, messages: Sequence[Message]) -> list[SourceError | None]:
        metrics = self.settings.metrics
        topics = {"diagnosis": metrics.diagnosis_topic or metrics.topic, "other": metrics.topic}
        if signal == "logs":
            topics = dict.fromkeys(topics, self.settings.logs.topic)
        return await asyncio.to_thread(self._channels[signal].publish, topics, messages)

    async def disconnect(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(channel.close) for channel in self._channels.values()))


class _Channel:
    """One signal's producer, made when it is first needed, and again after an error that ends it."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._complaints = settings, Complaints(settings)
        self._producer: Producer | None = None
        self._closed = False

    def publish(self, topics: dict[str, str], messages: Sequence[Message]) -> list[SourceError | None]:
        """Sends in turns, each with at most one message for an address, and stops at a turn that must be tried again.

        Without idempotence, the library's retries overtake each other, even with one request in flight.
        """
        results, turns = dict[int, SourceError | None](), _turns(messages)
        trouble: SourceError | None = None
        while turns and not trouble:
            turn = turns.popleft()
            results.update(zip(turn, self._deliver(topics, [messages[index] for index in turn]), strict=True))
            failures = {index: failure for index in turn if (failure := results[index])}
            trouble = next((each for each in failures.values() if each.reason != TOO_LARGE), None)
            if len(turn) > 1:  # a broker refuses a batch whole, though each of its messages may fit
                large = [index for index, each in failures.items() if each.reason == TOO_LARGE]
                for index in large:
                    del results[index]
                turns.extendleft(filter(None, (large[len(large) // 2 :], large[: len(large) // 2])))
        return [results.get(index, trouble) for index in range(len(messages))]

    def _deliver(self, topics: dict[str, str], messages: Sequence[Message]) -> list[SourceError | None]:
        if self._closed:
            return [self._explained(KafkaError(KafkaError._DESTROY))] * len(messages)
        try:
            producer = self._producer = self._open() if self._producer is None else self._producer
        except KafkaException as error:  # such as a certificate's file that has gone
            return [self._explained(error.args[0])] * len(messages)
        errors: list[KafkaError | None] = [KafkaError(KafkaError._MSG_TIMED_OUT)] * len(messages)

        def delivered(index: int, error: KafkaError | None, _: Any) -> None:
            errors[index] = error

        for index, (address, headers, body, _) in enumerate(messages):
            try:
                producer.produce(
                    topics[address.use],
                    body,
                    address.key.encode(errors="replace")[:1000] or None,
                    headers=[*self._settings.record_headers.items(), *headers.items()],
                    on_delivery=partial(delivered, index),
                )
            except KafkaException as error:
                errors[index] = error.args[0]
            except BufferError:  # the rest go with the retry
                break
        ended = not self._flush(producer) or any(each and each.code() == KafkaError._FATAL for each in errors)
        if ended:
            producer.purge(blocking=False)
            self._producer = None
        elif not any(errors):
            self._complaints.last = None
        return [None if error is None else self._explained(error) for error in errors]

    def close(self) -> None:
        self._closed, self._producer = True, None

    def _flush(self, producer: Producer) -> bool:
        """The library's own timeout should end every message. False if it did not, or if the producer is dead."""
        deadline = time.monotonic() + self._settings.timeout + 2
        try:
            while producer.flush(_LOOK_SECONDS):
                if self._closed or time.monotonic() > deadline:
                    return False
        except KafkaException as error:
            self._complaints.hear(error.args[0])
            return False
        return True

    def _open(self) -> Producer:
        settings, milliseconds = self._settings.producer, max(round(self._settings.timeout * 1000), 100)
        ours = {
            "acks": settings.required_acks,
            "enable.idempotence": settings.required_acks == "all",
            "max.in.flight": 5,
            "compression.type": settings.compression,
            "message.max.bytes": settings.max_message_bytes,
            "message.timeout.ms": milliseconds,
            "allow.auto.create.topics": settings.allow_auto_topic_creation,
            "topic.metadata.propagation.max.ms": milliseconds // 2,  # so that a missing topic is not a mere timeout
            "partitioner": "fnv1a_random",  # the Collector's hash
            "error_cb": self._complaints.hear,
        }
        return Producer(self._settings.properties() | ours)

    def _explained(self, error: KafkaError) -> SourceError:
        if error.code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
            advice = "keep `producer.max_message_bytes` within the topic's max.message.bytes"
            return SourceError(TOO_LARGE, f"a message is too large; {advice}")
        return self._complaints.explained(error)


def _turns(messages: Sequence[Message]) -> deque[list[int]]:
    """The places of each address's first message, then of each one's second, and so on."""
    turns, seen = dict[int, list[int]](), Counter[Address]()
    for index, message in enumerate(messages):
        turns.setdefault(seen[message.address], []).append(index)
        seen[message.address] += 1
    return deque(turns.values())
