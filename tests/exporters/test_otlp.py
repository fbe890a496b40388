"""Both OTLP exporters, against real HTTP and gRPC servers."""

import asyncio
import base64
import logging
import math
import os
import random
import subprocess
import sys
import time
from email.utils import formatdate
from typing import NamedTuple

import numpy as np
import pytest
import trustme
from pydantic import ValidationError

from hallsight.exporters import sending
from hallsight.exporters.otlp_grpc import OtlpGrpcExporter
from hallsight.exporters.otlp_http import OtlpHttpExporter
from hallsight.model.catalogue import part
from hallsight.model.frame import Frame, Layout, Series
from hallsight.pipeline.grpc_channel import is_untrusted
from hallsight.replies import retry_after
from tests.support.exporting import NODE, NOW, build, counts, event, exporting, frame, settled, until
from tests.support.otlp import INVALID, NOT_FOUND, OK, UNAVAILABLE, Answer, Backend, ServerTls, over_grpc, over_http
from tests.support.programs import ROOT, free_port


class Transport(NamedTuple):
    serve: object
    exporter_type: type

    def to(self, port, scheme="http", **settings):
        return build(self.exporter_type, endpoint=f"{scheme}://127.0.0.1:{port}", **settings)


HTTP, GRPC = Transport(over_http, OtlpHttpExporter), Transport(over_grpc, OtlpGrpcExporter)
both = pytest.mark.parametrize("transport", [HTTP, GRPC], ids=["http", "grpc"])


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO)
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("hallsight")]


@pytest.fixture(autouse=True)
def patient_flush(monkeypatch):
    monkeypatch.setattr(sending, "FLUSH_SECONDS", 30)  # a loaded machine must not lose the race


async def deliver(transport, items, script=(), **settings):
    async with transport.serve(Backend(script)) as backend, exporting(transport.to(backend.port, **settings)) as out:
        for item in items:
            out.accept(item)
            await settled(out)
    return backend, out


@both
@pytest.mark.parametrize("compression", ["gzip", "none"])
async def test_points_and_events_arrive_with_the_headers(transport, compression, logged):
    items = [frame(700, math.nan, 5), frame(math.nan), event()]
    backend, out = await deliver(transport, items, compression=compression, headers={"X-Scope-OrgID": "hall-1\n"})
    assert [(p.name, p.attributes, p.value, p.time_ns, p.resource) for p in backend.points] == [
        ("hw.power", {"hw.id": "psu0"}, 700, NOW, dict(NODE)),
        ("hw.power", {"hw.id": "psu2"}, 5, NOW, dict(NODE)),
    ]
    assert [record.event_name for record in backend.records] == ["gpu.xid"]
    assert [attempt.headers["x-scope-orgid"] for attempt in backend.attempts] == ["hall-1", "hall-1"]
    assert (counts(out), counts(out, "logs"), logged()) == ((2, 0, 0), (1, 0, 0), [])
    if transport is HTTP:
        assert backend.attempts[0].headers.get("content-encoding", "none") == compression


async def test_json_encoding_and_its_partial_success():
    backend, out = await deliver(
        HTTP, [frame(1, 2), event()], [Answer(rejected=1)], encoding="json", naming="prometheus"
    )
    assert {attempt.headers["content-type"] for attempt in backend.attempts} == {"application/json"}
    assert [(point.name, point.value) for point in backend.points] == [("hw_power_watts", 2)]
    assert (counts(out), counts(out, "logs")) == ((1, 1, 0), (1, 0, 0))


async def test_a_signal_s_own_endpoint_is_used_unchanged_and_the_general_one_is_extended():
    async with over_http(Backend()) as backend:
        base = f"http://me:p%40ss@127.0.0.1:{backend.port}"
        async with exporting(build(OtlpHttpExporter, endpoint=f"{base}/otlp/", logs_endpoint=f"{base}/my/logs")) as out:
            out.accept(frame(1))
            out.accept(event())
    assert {attempt.headers["path"] for attempt in backend.attempts} == {"/otlp/v1/metrics", "/my/logs"}
    assert backend.attempts[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize("status", [400, 401, 403, 404, 407, 408, 413, 429, 500, 501, 502, 503, 504])
async def test_http_retries_four_statuses_and_refused_credentials(status):
    backend, out = await deliver(HTTP, [frame(1), frame(2)], [Answer(status)])
    retried = status in (401, 403, 407, 429, 502, 503, 504)
    assert (backend.values(), counts(out)) == (([1, 2], (2, 0, 0)) if retried else ([2], (1, 1, 0)))


RETRIED = ["CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"]
RETRIED += ["PERMISSION_DENIED", "UNAUTHENTICATED"]
FINAL = ["UNKNOWN", "INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS"]
FINAL += ["RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "UNIMPLEMENTED", "INTERNAL"]


@pytest.mark.parametrize("code", RETRIED + FINAL)
async def test_grpc_retries_six_codes_and_refused_credentials(code):
    backend, out = await deliver(GRPC, [frame(1), frame(2)], [Answer(500, code)])
    assert (backend.values(), counts(out)) == (([1, 2], (2, 0, 0)) if code in RETRIED else ([2], (1, 1, 0)))


@both
async def test_what_an_expired_token_could_not_send_goes_with_the_next(transport, tmp_path, logged):
    async with transport.serve(Backend([Answer(401, "UNAUTHENTICATED")] * 100)) as backend:
        settings = {"data_dir": tmp_path, "retry_on_failure": {"initial_interval": "1h", "max_interval": "1h"}}
        async with exporting(transport.to(backend.port, headers={"authorization": "old"}, **settings)) as old:
            old.accept(frame(1))
            await until(logged)
            old.accept(frame(2))
        backend.script.clear()
        async with exporting(transport.to(backend.port, headers={"authorization": "new"}, **settings)) as new:
            await settled(new)
    assert (backend.values(), counts(old), counts(new)) == ([1, 2], (0, 0, 0), (2, 0, 0))
    assert "check the credentials" in logged()[0]
    assert "will be sent again" in logged()[0]


@both
async def test_it_waits_as_long_as_the_backend_asks(transport):
    backend, _ = await deliver(transport, [frame(1)], [Answer(429, "RESOURCE_EXHAUSTED", wait=1)])
    assert backend.values() == [1]
    assert backend.attempts[1].at - backend.attempts[0].at >= 0.99


def test_retry_after_may_be_a_date():
    assert 500 < retry_after(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [retry_after(text) for text in ("7", "Sun, 06 Nov 1994 08:49:37 GMT", "", "soon", "-1")] == [
        7,
        0,
        *[None] * 3,
    ]


async def test_the_waits_grow():
    retry = {"initial_interval": "20ms", "max_interval": "1s", "multiplier": 3, "randomization_factor": 0}
    backend, _ = await deliver(HTTP, [frame(1)], [UNAVAILABLE] * 3, retry_on_failure=retry)
    assert all(np.diff([attempt.at for attempt in backend.attempts]) >= [0.019, 0.059, 0.179])


@pytest.mark.parametrize("retry", [{"enabled": False}, {"max_elapsed_time": "30ms"}])
async def test_retrying_can_be_limited(retry):
    _, out = await deliver(HTTP, [frame(1)], [UNAVAILABLE] * 10_000, retry_on_failure=retry)
    assert counts(out) == (0, 1, 0)


@both
async def test_a_dropped_connection_and_a_hang_are_retried(transport):
    backend, out = await deliver(transport, [frame(1)], [Answer(silence=True), Answer(hang=True)], timeout="500ms")
    assert (set(backend.values()), counts(out)) == ({1}, (1, 0, 0))


@both
async def test_partial_success_is_counted_and_never_retried(transport, logged):
    script = [Answer(rejected=2, message="too old"), Answer(message="slow down")]
    backend, out = await deliver(transport, [frame(1, 2, 3), frame(4)], script)
    assert (len(backend.attempts), counts(out)) == (2, (2, 2, 0))
    assert ["rejected 2 (too old)" in logged()[0], "slow down" in logged()[1]] == [True, True]


async def test_a_redirect_is_not_followed(logged):
    async with over_http(Backend()) as elsewhere:
        _, out = await deliver(
            HTTP, [frame(1)], [Answer(307, location=f"http://127.0.0.1:{elsewhere.port}/v1/metrics")]
        )
    assert (elsewhere.attempts, counts(out)) == ([], (0, 1, 0))
    assert "give the final address" in logged()[0]


@both
async def test_one_huge_frame_is_split_below_4_mib(transport):
    layout = Layout.of(Series(part.POWER, NODE, (("hw.id", f"{n:0300}"),)) for n in range(15_000))
    backend, out = await deliver(transport, [Frame(layout, NOW, np.arange(15_000.0))])
    assert len(backend.attempts) == 2
    assert (backend.values(), counts(out)) == (list(range(15_000)), (15_000, 0, 0))


@both
async def test_an_outage_is_logged_once_with_its_cause_and_so_is_the_recovery(transport, logged):
    port = free_port()
    async with exporting(transport.to(port)) as out:
        for number in range(20):
            out.accept(frame(number))
            await asyncio.sleep(0.01)
        await until(logged)
        async with transport.serve(Backend(), port=port) as backend:
            await settled(out)
    assert backend.values() == list(range(20))
    down, up = logged()
    assert all(words in down for words in (f"127.0.0.1:{port}", "refused", "will be sent again"))
    assert "takes them again" in up


async def test_trouble_that_comes_and_goes_does_not_flood_the_log(logged):
    await deliver(HTTP, [frame(n) for n in range(10)], [UNAVAILABLE, OK] * 10)
    assert len(logged()) == 2


@both
@pytest.mark.parametrize("refusal", [NOT_FOUND, Answer(503, "UNAVAILABLE", wait=60)])
async def test_a_backend_that_refuses_logs_still_gets_every_metric(transport, refusal, logged):
    backend = Backend()
    backend.answer = lambda signal: refusal if signal == "logs" else OK
    async with transport.serve(backend), exporting(transport.to(backend.port)) as out:
        for number in range(5):
            out.accept(event())
            out.accept(frame(number))
            await until(lambda number=number: len(backend.points) > number and logged())
        assert len(logged()) == 1
    assert (counts(out), counts(out, "logs")) == ((5, 0, 0), (0, 5, 0))


async def test_a_full_queue_drops_the_oldest_and_counts_them(logged):
    backend = Backend([UNAVAILABLE] * 10_000)
    async with over_http(backend), exporting(HTTP.to(backend.port, sending_queue={"queue_size": 3})) as out:
        out.accept(frame(0))
        await until(lambda: backend.attempts)
        for number in range(1, 10):
            out.accept(frame(number))
        await until(lambda: counts(out)[2] == 7)
        backend.script.clear()
        await settled(out)
    assert (backend.values(), counts(out)) == ([7, 8, 9], (3, 0, 7))
    assert sum("queue is full" in line for line in logged()) == 1


async def test_a_batch_leaves_when_it_is_large_enough():
    queue = {"batch": {"flush_timeout": "1h", "min_size": 4}}
    async with over_http(Backend()) as backend, exporting(HTTP.to(backend.port, sending_queue=queue)) as out:
        for number in range(4):
            out.accept(frame(number))
            await asyncio.sleep(0.02)
        await settled(out)
    assert (len(backend.attempts), backend.values()) == (1, [0, 1, 2, 3])


@both
async def test_closing_sends_what_is_queued(transport):
    queue = {"batch": {"flush_timeout": "1h", "max_size": 1000}}
    async with transport.serve(Backend()) as backend, exporting(transport.to(backend.port, sending_queue=queue)) as out:
        out.accept(frame(1, 2))
        out.accept(event())
    assert (backend.values(), len(backend.records)) == ([1, 2], 1)


async def test_closing_does_not_send_again_a_request_that_is_on_its_way():
    class Slow(Backend):
        async def handle(self, *request):
            result = await super().handle(*request)
            await asyncio.sleep(0.2)
            return result

    async with over_http(Slow()) as backend, exporting(HTTP.to(backend.port)) as out:
        out.accept(frame(1))
        await until(lambda: backend.points)
    assert (backend.values(), counts(out)) == ([1], (1, 0, 0))


@both
async def test_closing_gives_up_on_a_hung_backend_and_counts_the_loss(transport, logged, monkeypatch):
    monkeypatch.setattr(sending, "FLUSH_SECONDS", 0.2)
    backend = Backend([Answer(hang=True)])
    async with transport.serve(backend), exporting(transport.to(backend.port, timeout="1h")) as out:
        out.accept(frame(1))
        await until(lambda: backend.attempts)
        out.accept(frame(2, 3))
    assert counts(out) == (0, 3, 0)
    assert "stopping with 3 points unsent" in logged()[-1]


@both
@pytest.mark.parametrize("seed", range(2))
async def test_accepted_equals_delivered_plus_counted_drops(transport, seed):
    chance, backend = random.Random(seed), Backend()
    answers = [OK, OK, OK, UNAVAILABLE, INVALID, Answer(rejected=1), Answer(silence=True)]
    backend.answer = lambda _: chance.choice(answers)
    queue = {"queue_size": 12, "batch": {"flush_timeout": "0", "max_size": 8}}
    points = records = 0
    async with (
        transport.serve(backend),
        exporting(transport.to(backend.port, sending_queue=queue, timeout="1m")) as out,
    ):
        for _ in range(80):
            for _ in range(chance.choice([1, 1, 1, 2, 2, 3, 20])):
                size = chance.randint(1, 3)
                out.accept(frame(*range(points, points + size), math.nan))
                out.accept(event(str(records)))
                points, records = points + size, records + 1
            attempts = len(backend.attempts)
            await until(lambda attempts=attempts: len(backend.attempts) > attempts)
            assert sum(counts(out)) + out.lanes["metrics"].waiting == points
    numbers = [int(record.body.string_value) for record in backend.records]
    for signal, accepted, delivered in (("metrics", points, backend.values()), ("logs", records, numbers)):
        sent, failed, dropped = counts(out, signal)
        assert delivered == sorted(set(delivered))
        assert (sent, failed + dropped) == (len(delivered), accepted - len(delivered))
        assert min(sent, failed, dropped) > 0


@both
async def test_a_secret_that_the_backend_echoes_is_not_logged(transport, caplog):
    caplog.set_level(logging.DEBUG)
    echo = Answer(401, "UNAUTHENTICATED", message="bad token hunter2-marker\n\x1b[31m")
    _, out = await deliver(transport, [frame(1)], [echo], headers={"Authorization": "Bearer hunter2-marker"})
    assert "bad token [REDACTED]" in caplog.text
    assert "hunter2" not in caplog.text + repr(out.settings)
    assert "\x1b" not in "".join(caplog.messages)


async def test_credentials_in_the_endpoint_are_not_logged(caplog):
    caplog.set_level(logging.DEBUG)
    async with over_http(Backend([INVALID])) as backend:
        url = f"http://me:hunter2@127.0.0.1:{backend.port}/?token=hunter3"
        async with exporting(build(OtlpHttpExporter, endpoint=url)) as out:
            out.accept(frame(1))
    assert "no such tenant" in caplog.text
    assert "hunter" not in caplog.text


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder, ca = tmp_path_factory.mktemp("pki"), trustme.CA()
    client = ca.issue_cert("collector.example")
    files = {"ca_file": ca.cert_pem, "cert_file": client.cert_chain_pems[0], "key_file": client.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(folder / name)
    return ca, {name: folder / name for name in files}


@both
@pytest.mark.parametrize("mutual", [False, True])
async def test_tls(transport, mutual, pki):
    ca, files = pki
    tls = files | {"server_name_override": "store.example"} if mutual else {"ca_file": files["ca_file"]}
    server = ServerTls(ca.issue_cert("store.example"), ca) if mutual else ServerTls(ca.issue_cert("127.0.0.1"))
    async with (
        transport.serve(Backend(), server) as backend,
        exporting(transport.to(backend.port, "https", tls=tls)) as out,
    ):
        out.accept(frame(1))
    assert backend.values() == [1]


@both
@pytest.mark.parametrize("fault", ["unknown CA", "wrong name", "no client certificate"])
async def test_nothing_is_sent_when_tls_does_not_check_out(transport, fault, pki, logged, monkeypatch):
    monkeypatch.setattr(sending, "FLUSH_SECONDS", 0.05)
    ca, files = pki
    server = {
        "unknown CA": ServerTls(trustme.CA().issue_cert("127.0.0.1")),
        "wrong name": ServerTls(ca.issue_cert("other.example")),
        "no client certificate": ServerTls(ca.issue_cert("127.0.0.1"), ca),
    }[fault]
    async with transport.serve(Backend(), server) as backend:
        out = transport.to(backend.port, "https", tls={"ca_file": files["ca_file"]})
        async with exporting(out):
            out.accept(frame(1))
            await until(logged)
    assert (backend.attempts, counts(out)) == ([], (0, 1, 0))
    assert "certificate is not trusted" in logged()[0] or fault == "no client certificate"


@pytest.mark.parametrize(
    ("details", "untrusted"),
    [
        ("Peer name 127.0.0.1 is not in peer certificate", True),
        ("OPENSSL_internal:CERTIFICATE_VERIFY_FAILED", True),
        ("OPENSSL_internal:WRONG_VERSION_NUMBER: Invalid certificate verification context", False),
    ],
)
def test_an_older_grpcs_words_for_a_bad_certificate(details, untrusted):
    assert is_untrusted(details) == untrusted


async def test_grpc_to_a_plain_port_says_how_to_turn_tls_off(logged, monkeypatch):
    monkeypatch.setattr(sending, "FLUSH_SECONDS", 0.05)
    async with over_grpc(Backend()) as backend:
        async with exporting(build(OtlpGrpcExporter, endpoint=f"127.0.0.1:{backend.port}")) as out:
            out.accept(frame(1))
            await until(logged)
        assert "insecure: true" in logged()[0]
        async with exporting(
            build(OtlpGrpcExporter, endpoint=f"127.0.0.1:{backend.port}", tls={"insecure": True})
        ) as out:
            out.accept(frame(2))
            await settled(out)
    assert backend.values() == [2]


@pytest.mark.parametrize(
    ("exporter_type", "settings", "words"),
    [
        (OtlpHttpExporter, {}, "needs an `endpoint`"),
        (OtlpHttpExporter, {"endpoint": "localhost:4318"}, "starts with http://"),
        (OtlpHttpExporter, {"endpoint": "http://localhost:4318/v1/metrics"}, "leave that part off"),
        (OtlpHttpExporter, {"endpoint": "http://localhost", "headers": {"a": "hunter2\nb"}}, "one line of ASCII"),
        (OtlpHttpExporter, {"endpoint": "http://localhost", "sending_queue": {"enabled": False}}, "always on"),
        (OtlpGrpcExporter, {"endpoint": "localhost"}, "host:port"),
        (OtlpGrpcExporter, {"endpoint": "http://localhost:4317/v1/metrics"}, "no path"),
        (OtlpGrpcExporter, {"endpoint": "localhost:4317", "tls": {"insecure_skip_verify": True}}, "always checks"),
    ],
)
def test_settings_that_cannot_work_are_refused(exporter_type, settings, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        build(exporter_type, **settings)
    assert "hunter2" not in str(refusal.value)


def test_only_the_grpc_exporter_imports_grpc():
    code = (
        "import sys, hallsight.exporters.otlp_http, hallsight.exporters.victoriametrics; print('grpc' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


async def test_grpc_itself_prints_nothing_about_a_failed_handshake():
    code = """
import asyncio, sys
from hallsight.exporters.otlp_grpc import OtlpGrpcExporter
from tests.support.exporting import build
async def main():
    out = build(OtlpGrpcExporter, endpoint=sys.argv[1])
    await out.start()
    print((await out.send("metrics", b"")).verdict)
    await out.close()
asyncio.run(main())
"""
    environment = {name: value for name, value in os.environ.items() if name != "GRPC_VERBOSITY"}
    async with over_http(Backend()) as backend:
        command = [sys.executable, "-c", code, f"127.0.0.1:{backend.port}"]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=ROOT, env=environment, capture_output=True, text=True
        )
    assert (done.stdout, done.stderr) == ("retry\n", "")
