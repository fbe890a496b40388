"""The `kafka` exporter and receiver, with Apache Kafka, and with the Collector's Kafka receiver."""

import logging
import uuid
from collections import Counter
from dataclasses import replace

import pytest
import trustme
import yaml
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from cryptography.hazmat.primitives import serialization as forms

from hallsight.model.attributes import device_resource
from hallsight.pipeline.checkpoint import Checkpoint
from tests.support import broker_checks as checks
from tests.support.broker_checks import exporter_to, receiver_from, receiving, send, taken, two_devices
from tests.support.brokers import Kafka
from tests.support.exporting import counts, event, exporting, frame, until
from tests.support.go import go_program
from tests.support.otlp import Backend, over_http, points
from tests.support.programs import eventually, running

SECRET = "marker-5f2a9c"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("kafka"), trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "server.pem").write_bytes(pkcs8(leaf.private_key_pem.bytes()) + leaf.cert_chain_pems[0].bytes())
    with Kafka(folder, folder / "server.pem", SECRET) as server:
        server.ca_file, server.client = folder / "ca.pem", {"bootstrap.servers": server.settings["brokers"][0]}
        yield server


def pkcs8(pem):
    key = forms.load_pem_private_key(pem, None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


def route(**each):
    """Settings for an exporter and for a receiver, on topics of their own."""
    name = uuid.uuid4().hex
    out = {signal: {"topic": f"{name}.{signal}", **each} for signal in ("metrics", "logs")}
    return out, {signal: {"topics": [f"{name}.{signal}"], **each} for signal in out} | {"group_id": name}


def create(broker, topic, **config):
    admin = AdminClient(broker.client)
    admin.create_topics([NewTopic(topic, 4, config=config)])[topic].result()


@pytest.mark.parametrize("encoding", ["otlp_proto", "otlp_json"])
async def test_it_arrives_as_it_left(broker, encoding):
    await checks.arrives_as_it_left(broker, *route(encoding=encoding))


async def test_it_commits_only_what_is_safe(broker):
    await checks.commits_only_what_is_safe(broker, *route())


async def test_a_correlator_decodes_only_what_diagnosis_reads_and_with_a_topic_for_it_is_sent_no_more(broker):
    await checks.takes_only_what_diagnosis_reads(broker, *route())
    out, into = route()
    out["metrics"] = {"topic": "the-rest", "diagnosis_topic": out["metrics"]["topic"]}
    assert taken(await checks.takes_only_what_diagnosis_reads(broker, out, into), "skipped") == 0


async def test_any_client_reads_otlp_keyed_by_device(broker):
    out, _ = route()
    await send(exporter_to(broker, **out, record_headers={"site": "north"}), two_devices())
    consumer, records = Consumer(broker.client | {"group.id": "theirs", "auto.offset.reset": "earliest"}), []
    consumer.subscribe([out["metrics"]["topic"]])
    eventually(lambda: records.extend(consumer.consume(3, 0.2)) or len(records) == 3)
    consumer.close()
    keys = [(each.key().decode(), point.resource["dc.device"]) for each in records for point in points(each.value())]
    assert sorted(keys) == [("gpu 2/*>",) * 2, *[("gpu-001.hall",) * 2] * 2]
    assert {dict(each.headers())["site"] for each in records} == {b"north"}


async def test_the_collector_reads_the_same_stream(broker, tmp_path):
    await send(exporter_to(broker), two_devices(), event())
    async with over_http(Backend()) as backend:
        pipeline = {"receivers": ["kafka"], "exporters": ["otlp_http"]}
        config = {
            "receivers": {"kafka": broker.settings | {"initial_offset": "earliest"}},
            "exporters": {"otlp_http": {"endpoint": f"http://127.0.0.1:{backend.port}"}},
            "service": {"telemetry": {"metrics": {"level": "none"}}},
        }
        config["service"]["pipelines"] = {"metrics": pipeline, "logs": dict(pipeline)}
        (tmp_path / "collector.yaml").write_text(yaml.safe_dump(config))
        with running([go_program("otelcol"), "--config", tmp_path / "collector.yaml"]):
            await until(lambda: len(backend.points) == 3 and backend.records, 90)
    assert (sorted(backend.values()), backend.records[0].event_name) == ([400, 2**30, 2**60 + 1], "gpu.xid")


async def test_junk_is_passed_over_and_a_message_over_the_topics_limit_is_counted(broker, caplog):
    out, into = route()
    create(broker, out["logs"]["topic"], **{"max.message.bytes": "2000"})
    producer = Producer(broker.client)
    for junk in (b"\xff\xff", None):
        producer.produce(out["metrics"]["topic"], junk, headers=[("empty", None)])
    assert producer.flush(30) == 0
    await send(exporter := exporter_to(broker, **out, producer={"compression": "none"}), frame(1), event("x" * 9000))
    async with receiving(receiver := receiver_from(broker, **into)) as sink:
        await until(lambda: taken(receiver) == 2 and taken(receiver, "malformed"), 60)
    assert (sink.values(), counts(exporter, "logs"), "max.message.bytes" in caplog.text) == ([1], (0, 1, 0), True)


@pytest.mark.parametrize("acks", ["all", "1"])
async def test_a_batch_over_the_topics_limit_loses_only_the_messages_that_are_too_large_by_themselves(broker, acks):
    out, into = route()
    create(broker, out["logs"]["topic"], **{"max.message.bytes": "2000"})
    bodies = ["x" * (9000 if number == 50 else 300) for number in range(100)]
    events = [replace(event(body), resource=device_resource(f"gpu-{at}", "node")) for at, body in enumerate(bodies)]
    await send(exporter := exporter_to(broker, **out, producer={"compression": "none", "required_acks": acks}), *events)
    assert counts(exporter, "logs") == (99, 1, 0)
    async with receiving(receiver_from(broker, **into)) as sink:
        await until(lambda: len(sink.events()) >= 99, 60)
    assert Counter(each.resource for each in sink.events()) == Counter(e.resource for e in events if e != events[50])


async def test_in_a_long_backlog_no_partition_runs_far_ahead_and_none_is_taken_as_read(broker, monkeypatch):
    """Each of two partitions has three hours. One has four times the messages, so it is read more slowly."""
    out, into = route()
    create(broker, topic := out["metrics"]["topic"], **{"retention.ms": "-1"})
    # A new topic may refuse the first batches, and only an idempotent producer's retries keep their order.
    producer, begin, whole, leads = Producer(broker.client | {"enable.idempotence": True}), 1_700_000_000, [0], []
    for partition, step in ((0, 1), (1, 4)):
        for second in range(0, 10_800, step):
            producer.produce(
                topic, b"\x7a\xe8\x07" + bytes(1000), partition=partition, timestamp=(begin + second) * 1000
            )
    assert producer.flush(60) == 0
    receiver = receiver_from(broker, **into, sender_timeout="0s")
    decode, emit = receiver._decode, checks.Sink.emit

    def watching(messages):
        leads.extend(each.published - max(whole[-1], begin) for each in messages)
        return decode(messages)

    def noting(sink, item):
        whole.extend([item.whole_until] if isinstance(item, Checkpoint) else [])
        emit(sink, item)

    monkeypatch.setattr(receiver, "_decode", watching)
    monkeypatch.setattr(checks.Sink, "emit", noting)
    async with receiving(receiver):
        await until(lambda: taken(receiver) == 13_500 and whole[-1] > begin + 10_800, 120)
    assert min(leads) >= 0
    assert max(leads) < 6000  # unpaused, the quicker one ends 8,100 s ahead


def securely(broker, password=SECRET, trusted=True):
    return {
        "brokers": f"127.0.0.1:{broker.secure_port}",
        "tls": {"ca_file": broker.ca_file} if trusted else {},
        "auth": {"sasl": {"username": "hall", "password": password, "mechanism": "PLAIN"}},
    }


async def test_with_tls_and_a_password(broker):
    await checks.arrives_as_it_left(broker, *(each | securely(broker) for each in route()))


@pytest.mark.parametrize(
    ("case", "said"), [("password", "login was refused"), ("tls", "TLS failed"), ("topic", "topic")]
)
async def test_trouble_is_named_without_the_password_and_loses_nothing(broker, tmp_path, caplog, capfd, case, said):
    caplog.set_level(logging.DEBUG, "hallsight")
    out, into = (each | securely(broker, SECRET + "x" * (case == "password"), case != "tls") for each in route())
    exporter = exporter_to(broker, tmp_path, **out, timeout="2s", producer={"allow_auto_topic_creation": False})

    def told():
        return [line for line in caplog.messages if said in line]

    async with exporting(exporter), receiving(receiver_from(broker, **into)):
        exporter.accept(frame(1))
        await until(lambda: {line.partition(":")[0] for line in told()} == {"in", "out"}, 60)
    assert (SECRET in caplog.text, capfd.readouterr().err, counts(exporter)) == (False, "", (0, 0, 0))
