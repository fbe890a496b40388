"""A device's readings reach Kafka in their order, whatever becomes of the messages that are under way together."""

import pytest
from confluent_kafka import KafkaError

from hallsight.exporters import kafka
from tests.support.broker_checks import send
from tests.support.exporting import build, frame
from tests.support.otlp import points


class Overtaking:
    """A producer at its worst without idempotence: of the messages in its hands, the last lands first."""

    def __init__(self, refused):
        self.held, self.log, self.tries, self.refused = [], [], 0, refused

    def produce(self, topic, body, key, headers, on_delivery):
        self.held.append((body, on_delivery))

    def flush(self, timeout):
        while self.held:
            body, delivered = self.held.pop()
            self.tries += 1
            if self.tries == self.refused:
                delivered(KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION), None)
            else:
                self.log.append(body)
                delivered(None, None)
        return 0


@pytest.mark.parametrize("refused", [None, 1, 3])
async def test_a_message_neither_overtakes_nor_passes_one_that_failed(monkeypatch, refused):
    producer = Overtaking(refused)
    monkeypatch.setattr(kafka, "Producer", lambda _: producer)
    exporter = build(kafka.KafkaExporter, producer={"required_acks": 1, "max_message_bytes": 20_000})
    assert await send(exporter, frame(*range(3000))) == (3000, 0, 0)
    assert len(producer.log) > 3
    assert [point.value for body in producer.log for point in points(body)] == list(range(3000))
