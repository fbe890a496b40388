"""The `nats` exporter and receiver, with Debian's nats-server."""

import logging
from dataclasses import replace

import nats
import pytest
import trustme

from hallsight.receivers.brokers import nats as receiver_module
from tests.support import broker_checks as checks
from tests.support.broker_checks import exporter_to, receiver_from, receiving, send, taken, two_devices
from tests.support.brokers import Nats
from tests.support.exporting import counts, event, exporting, frame, settled, until
from tests.support.otlp import points
from tests.support.programs import free_port

SECRET = "marker-5f2a9c"


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver_module, "ACK_SECONDS", 1.0)
    with Nats(tmp_path) as server:
        yield server


async def stored(broker):
    async with await nats.connect(broker.settings["servers"][0]) as client:
        stream = client.jetstream()
        return [await stream.get_msg("OTLP", n + 1) for n in range((await stream.stream_info("OTLP")).state.messages)]


@pytest.mark.parametrize("out", [{}, {"encoding": "otlp_json", "compression": "gzip"}], ids=["plain", "gzipped json"])
async def test_it_arrives_as_it_left(broker, out):
    await checks.arrives_as_it_left(broker, out, {})


async def test_a_correlator_is_sent_only_what_diagnosis_reads(broker):
    assert taken(await checks.takes_only_what_diagnosis_reads(broker, {}, {}), "skipped") == 0


async def test_it_commits_only_what_is_safe(broker):
    await checks.commits_only_what_is_safe(broker, {}, {})


async def test_any_client_reads_otlp_by_device_and_a_repeat_is_stored_once(broker):
    for _ in range(2):
        await send(exporter_to(broker), two_devices())
    assert {each.subject: [point.value for point in points(each.data)] for each in await stored(broker)} == {
        "otlp.metrics.diagnosis.gpu-001%2Ehall": [400],
        "otlp.metrics.other.gpu-001%2Ehall": [2**60 + 1],
        "otlp.metrics.other.gpu%202%2F%2A%3E": [2**30],
    }
    assert len(await stored(broker)) == 3


async def test_a_large_poll_is_divided_and_what_cannot_fit_is_counted(tmp_path, caplog):
    with Nats(tmp_path, "max_payload: 30000") as broker:
        out = exporter_to(broker, max_message_bytes=30_000)
        assert await send(out, frame(*range(3000)), event("x" * 40_000)) == (3000, 0, 0)
        assert [point.value for each in await stored(broker) for point in points(each.data)] == list(range(3000))
    assert (counts(out, "logs"), "max_payload" in caplog.text) == ((0, 1, 0), True)


async def test_junk_is_counted_and_passed_over(broker, caplog):
    await send(exporter_to(broker), frame(1))
    async with await nats.connect(broker.settings["servers"][0]) as client:
        await client.jetstream().publish("otlp.metrics.other.x", b"\xff\xff")
        await client.jetstream().publish("otlp.metrics.other.x", b"no", headers={"Content-Encoding": "gzip"})
        await client.jetstream().publish("otlp.traces", b"")
        await client.jetstream().publish(
            "otlp.logs.x", b"", headers={"hallsight-sender": "a", "hallsight-reached": "?"}
        )
    await send(exporter_to(broker), frame(2))
    async with receiving(receiver := receiver_from(broker)) as sink:
        await until(lambda: taken(receiver) == 3)
    assert (sink.values(), taken(receiver, "malformed"), taken(receiver, "skipped")) == ([1, 2], 2, 1)
    assert "a message in otlp.metrics.other.x is left out: it is not an OTLP metrics request" in caplog.text


async def test_both_outlive_the_server_and_pass_over_one_that_is_down(broker, caplog):
    gone = [f"nats://127.0.0.1:{free_port()}"]
    servers = {"servers": [*gone, *broker.settings["servers"]]}
    receiver = receiver_from(broker, **servers)
    async with exporting(exporter_to(broker, **servers)) as out, receiving(receiver) as sink:
        out.accept(frame(1))
        await until(sink.values)
        broker.kill()
        out.accept(frame(2))
        await until(lambda: receiver.state.up is False and "They are queued" in caplog.text)
        broker.start()
        await settled(out)
        await until(lambda: 2 in sink.values())
    assert (counts(out), receiver.state.up) == ((2, 0, 0), True)


async def test_a_consumer_with_another_filter_is_not_taken_over(broker):
    async with receiving(first := receiver_from(broker)):
        await until(lambda: first.state.up)
    async with receiving(second := receiver_from(broker, signals="diagnosis")):
        await until(lambda: second.state.up is False)
    assert "a `consumer` of its own" in second.state.message


@pytest.fixture
def secure(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    return f'tls {{cert_file: "{pem}", key_file: "{pem}"}}\nauthorization {{user: hall, password: "{SECRET}"}}'


async def test_with_tls_and_a_password(secure, tmp_path):
    settings = {"tls": {"ca_file": tmp_path / "ca.pem"}, "auth": {"username": "hall", "password": SECRET}}
    with Nats(tmp_path, secure) as broker:
        await checks.arrives_as_it_left(broker, settings, settings)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("password", "access was refused"),
        ("certificate", "TLS failed"),
        ("no tls", "no credentials were sent"),
        ("no jetstream", "--jetstream"),
    ],
)
async def test_trouble_is_named_without_the_password_and_loses_nothing(secure, tmp_path, caplog, case, said):
    caplog.set_level(logging.DEBUG, "hallsight")
    settings = {
        "tls": {} if case == "certificate" else {"ca_file": tmp_path / "ca.pem"},
        "auth": {"username": "hall", "password": SECRET + "x" * (case == "password")},
    }
    with Nats(tmp_path, "" if case == "no tls" else secure, jetstream=case != "no jetstream") as broker:
        receiver = receiver_from(broker, **settings)
        async with exporting(exporter_to(broker, tmp_path, **settings)) as out, receiving(receiver):
            out.accept(frame(1))
            await until(lambda: receiver.state.up is False and "They are queued" in caplog.text)
    assert [said in line for line in caplog.messages if "is down" in line or "They are queued" in line] == [True] * 2
    assert (SECRET in caplog.text, counts(out)) == (False, (0, 0, 0))


async def test_long_headers_leave_less_room_for_readings(tmp_path):
    with Nats(tmp_path, "max_payload: 30000") as broker:
        keys = {"headers": {"site": "x" * 5000}, "retry_on_failure": {"enabled": False}}
        assert await send(exporter_to(broker, max_message_bytes=30_000, **keys), frame(*range(3000))) == (3000, 0, 0)
        out = exporter_to(broker, **keys | {"retry_on_failure": {"max_elapsed_time": "1s"}})
        await send(out, event("x" * 27_000), replace(event(), resource=()))  # the first fits only without its headers
    assert counts(out, "logs") == (1, 1, 0)
