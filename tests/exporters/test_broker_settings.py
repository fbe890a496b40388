"""Mistakes in the brokers' settings, and a Collector's block pasted in."""

import subprocess
import sys

import pytest
from confluent_kafka import KafkaError

from hallsight.errors import InputError
from hallsight.pipeline.brokers.kafka import Complaints, KafkaClient
from hallsight.pipeline.config import config_from
from hallsight.pipeline.runtime import Runtime
from tests.support.broker_checks import exporter_to, send
from tests.support.brokers import MockKafka
from tests.support.exporting import frame
from tests.support.programs import ROOT


def load(role, kind, settings):
    blocks = {"receivers": {"nats": {}}, "exporters": {"nats": {}}} | {role: {kind: settings}}
    config = config_from(blocks | {"service": {"pipelines": {"metrics": {k: list(v) for k, v in blocks.items()}}}})
    return Runtime(config).config


@pytest.mark.parametrize(
    ("role", "kind", "settings", "said"),
    [
        ("exporters", "kafka", {"brokers": ["kafka"]}, "not host:port"),
        ("exporters", "kafka", {"brokers": "hall:marker@kafka:9092"}, "auth.sasl"),
        ("exporters", "kafka", {"producer": {"required_acks": 0}}, "use all or 1"),
        ("exporters", "kafka", {"compression": "gzip"}, "producer.compression"),
        ("exporters", "kafka", {"logs": {"topic": "otlp_metrics"}}, "different topics"),
        ("receivers", "kafka", {"tls": {"server_name_override": "kafka"}}, "for Kafka, `tls` takes"),
        ("receivers", "kafka", {"session_timeout": "2s"}, "shorter than session_timeout"),
        ("receivers", "nats", {"servers": ["nats://hall:marker@nats:4222"]}, "goes under `auth`"),
        ("receivers", "nats", {"servers": ["http://nats:99999"]}, "nats://HOST:PORT"),
        ("exporters", "nats", {"auth": {"password": "marker"}}, "`username` with a `password`"),
        ("exporters", "nats", {"subject": "otlp.>"}, "subject"),
    ],
)
def test_a_mistake_is_named_and_no_password_is_repeated(role, kind, settings, said):
    with pytest.raises(InputError, match=said) as caught:
        load(role, kind, settings)
    assert "marker" not in str(caught.value)


def test_a_collectors_block_loads_and_its_tuning_is_named():
    block = {"brokers": ["a:9092"], "protocol_version": "2.1.0", "producer": {"required_acks": -1, "linger": "5ms"}}
    config = load("exporters", "kafka", block | {"tls": {}, "partition_metrics_by_resource_attributes": True})
    settings = config.components["exporters"]["kafka"].settings
    assert (settings.properties()["security.protocol"], settings.producer.required_acks) == ("ssl", "all")
    assert len(config.ignored) == 3


@pytest.mark.parametrize(("extra", "library"), [("kafka", "confluent_kafka"), ("nats", "nats")])
def test_a_missing_library_gives_the_command_that_installs_it(extra, library):
    without = f"import sys; sys.modules['{library}'] = None; from hallsight.service.cli import main; main()"
    command = [sys.executable, "-P", "-c", without, "check", "-c", ROOT / f"otel-config/{extra}.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, f"pip install 'hallsight[{extra}]'" in done.stderr) == (2, True)


def test_a_kafka_brokers_refusal_is_not_called_silence():
    codes = KafkaError.NOT_ENOUGH_REPLICAS, KafkaError.INVALID_RECORD, KafkaError._TRANSPORT
    reasons = [Complaints(KafkaClient()).explained(KafkaError(code)).reason for code in codes]
    assert reasons == ["broker", "broker", "unreachable"]


async def test_long_record_headers_leave_less_room_for_readings():
    with MockKafka() as broker:
        out = exporter_to(broker, record_headers={"site": "é" * 2500}, producer={"max_message_bytes": 30_000})
        assert await send(out, frame(*range(3000))) == (3000, 0, 0)
