"""A backend, or a proxy before it, that takes less in one request than an exporter sends."""

import contextlib
import re

import cramjam
import grpc
import orjson
import pytest
from aiohttp import web
from opentelemetry.proto.metrics.v1.metrics_pb2 import ResourceMetrics

from hallsight.exporters.influxdb import InfluxdbExporter
from hallsight.exporters.otlp_grpc import OtlpGrpcExporter
from hallsight.exporters.otlp_http import OtlpHttpExporter
from hallsight.exporters.remote_write import RemoteWriteExporter
from hallsight.exporters.victoriametrics import VictoriaMetricsExporter
from hallsight.model.event import Unmodelled
from hallsight.wire import halving
from hallsight.wire.otlp_decoder import REQUESTS, from_json
from hallsight.wire.otlp_encoder import OtlpEncoder
from hallsight.wire.payload import Payload
from tests.support.exporting import NOW, build, counts, event, exporting, frame, settled, until
from tests.support.otlp import OK, Answer, Backend, over_grpc, over_http, points

LIMIT, SERIES = 12_000, 1500
POLLS = [frame(*range(n * SERIES, (n + 1) * SERIES), time_ns=NOW - (2 - n) * 10**9) for n in range(2)]
ALL = list(range(2 * SERIES))


def in_protobuf(body):
    return [point.value for point in points(body)]


def in_json(body):
    return in_protobuf(from_json(body))


def in_line_protocol(body):
    return [float(re.search(rb" value=(\S+) \d+$", line)[1]) for line in body.splitlines()]


def in_json_lines(body):
    return [value for line in body.splitlines() for value in orjson.loads(line)["values"]]


def in_remote_write(body):
    samples = re.findall(rb"\x12\x10\x09(.{8})\x10.{6}", bytes(cramjam.snappy.decompress_raw(body)), re.DOTALL)
    return memoryview(b"".join(samples)).cast("d").tolist()


OVER_HTTP = {
    "otlp": (OtlpHttpExporter, {"compression": "none"}, in_protobuf),
    "otlp json": (OtlpHttpExporter, {"compression": "none", "encoding": "json"}, in_json),
    "influxdb": (InfluxdbExporter, {"compression": "none", "bucket": "b"}, in_line_protocol),
    "victoriametrics": (VictoriaMetricsExporter, {"compression": "none"}, in_json_lines),
    "remote write": (RemoteWriteExporter, {}, in_remote_write),
}


@contextlib.asynccontextmanager
async def taking(fits, status=413, text=""):
    kept, refused = [], []

    async def take(request):
        body = await request.content.read()
        (kept if (taken := fits(body)) else refused).append(body)
        return web.Response(status=204) if taken else web.Response(status=status, text=text)

    runner = web.ServerRunner(web.Server(take, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", kept, refused
    finally:
        await runner.cleanup()


async def send(out, *items):
    async with exporting(out):
        for item in items:
            out.accept(item)
        await settled(out)
    return out


@pytest.mark.parametrize("kind", OVER_HTTP)
async def test_every_point_arrives_once_and_in_order(kind, caplog, tmp_path):
    exporter_type, settings, values = OVER_HTTP[kind]
    async with taking(lambda body: len(body) <= LIMIT) as (url, kept, refused):
        out = await send(build(exporter_type, tmp_path, endpoint=url, **settings), *POLLS)
    arrived = [value for body in kept for value in values(body)]
    assert (sorted(arrived) if kind == "victoriametrics" else arrived) == ALL  # there a line has both polls
    assert (counts(out), bool(refused)) == ((len(ALL), 0, 0), True)
    assert "sent in smaller requests" in caplog.text


@pytest.mark.parametrize("kind", OVER_HTTP)
async def test_a_part_that_is_still_refused_is_counted_exactly(kind, caplog):
    exporter_type, settings, values = OVER_HTTP[kind]
    async with taking(lambda body: 700 not in values(body)) as (url, kept, _):
        out = await send(build(exporter_type, endpoint=url, **settings), *POLLS)
    arrived = sum(len(values(body)) for body in kept)
    assert (counts(out), arrived > SERIES) == ((arrived, len(ALL) - arrived, 0), True)
    assert "They are dropped" in caplog.text


async def test_a_backend_that_refuses_every_size_is_not_asked_point_by_point():
    async with taking(lambda _: False) as (url, _, refused):
        out = await send(build(OtlpHttpExporter, endpoint=url), *POLLS)
    assert (counts(out), len(refused) < 64) == ((0, len(ALL), 0), True)


@pytest.mark.parametrize(("words", "sent"), [("http: request body too large", len(ALL)), ("no such tenant", 0)])
async def test_the_collector_says_it_with_a_400(words, sent):
    async with taking(lambda body: len(body) <= LIMIT, 400, words) as (url, _, _):
        out = await send(build(OtlpHttpExporter, endpoint=url), *POLLS)
    assert counts(out) == (sent, len(ALL) - sent, 0)


@pytest.mark.parametrize("compression", ["gzip", "none"])
async def test_a_grpc_server_with_a_lower_limit(compression, monkeypatch):
    server = grpc.aio.server
    monkeypatch.setattr(grpc.aio, "server", lambda: server(options=[("grpc.max_receive_message_length", LIMIT)]))
    async with over_grpc(Backend()) as backend:
        out = build(OtlpGrpcExporter, endpoint=f"http://127.0.0.1:{backend.port}", compression=compression)
        await send(out, frame(*range(500)), event("a"), event("x" * 2 * LIMIT), event("b"))
    assert (backend.values(), counts(out)) == (ALL[:500], (500, 0, 0))
    assert ([each.body.string_value for each in backend.records], counts(out, "logs")) == (["a", "b"], (2, 1, 0))


@pytest.mark.parametrize(
    ("code", "words", "attempts"),
    [
        ("RESOURCE_EXHAUSTED", "grpc: received message after decompression larger than max (9 vs. 8)", 3),
        ("OUT_OF_RANGE", "Error, decoded message length too large: found 9 bytes, the limit is: 8 bytes", 3),
        ("RESOURCE_EXHAUSTED", "the tenant's quota is spent", 1),
    ],
)
async def test_other_grpc_libraries_say_it_in_their_own_way(code, words, attempts):
    async with over_grpc(Backend([Answer(413, code, message=words)])) as backend:
        await send(build(OtlpGrpcExporter, endpoint=f"http://127.0.0.1:{backend.port}"), POLLS[0])
    assert len(backend.attempts) == attempts


async def test_a_stop_between_two_halves_loses_nothing(tmp_path, caplog):
    wait = {"retry_on_failure": {"initial_interval": "1h", "max_interval": "1h"}}
    async with over_http(Backend([Answer(413), OK, Answer(503), Answer(503)])) as backend:
        url = f"http://127.0.0.1:{backend.port}"
        async with exporting(build(OtlpHttpExporter, tmp_path, endpoint=url, **wait)) as first:
            first.accept(POLLS[0])
            await until(lambda: "will be sent again" in caplog.text)
        await send(build(OtlpHttpExporter, tmp_path, endpoint=url))
    assert (counts(first), sorted(set(backend.values()))) == ((SERIES // 2, 0, 0), ALL[:SERIES])


def test_halves_of_otlp_keep_what_describes_each_point():
    theirs = ResourceMetrics(schema_url="schema")
    histogram = theirs.scope_metrics.add(scope={"name": "theirs"}).metrics.add(name="latency").histogram
    histogram.aggregation_temporality = 2
    for count in (1, 2, 3):
        histogram.data_points.add(count=count)
    forwarded = Unmodelled("metrics", theirs.SerializeToString(), (("host.name", "a"),), 3)
    (whole,) = OtlpEncoder().requests([forwarded, frame(7)])
    first, second = (REQUESTS["metrics"].FromString(half.body) for half in halving.of_otlp("metrics", whole))
    assert ([point.value for point in points(second)], len(first.resource_metrics)) == ([7], 1)
    for request, wanted in ((first, [1, 2]), (second, [3])):
        resource = request.resource_metrics[0]
        (scope,) = resource.scope_metrics
        kept = scope.metrics[0].histogram
        assert (resource.schema_url, len(resource.resource.attributes), scope.scope.name) == ("schema", 1, "theirs")
        assert (kept.aggregation_temporality, [point.count for point in kept.data_points]) == (2, wanted)
    assert [half.size for half in halving.of_otlp("metrics", Payload(whole.body, 41))] == [20, 21]


def test_influxdb_3_which_answers_once_a_second_can_keep_up_with_a_thousand_gpus():
    out = build(InfluxdbExporter, endpoint="http://influx.invalid", bucket="b")
    sizes = [len(request.body) for request in out.encode("metrics", POLLS * 40)]
    assert 6700 * 1000 < max(sizes) < 10 * 2**20  # a second's samples, at a kilobyte a line; and its limit
