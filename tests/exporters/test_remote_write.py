"""Against a real Prometheus, and a mock for the answers that it does not give on demand."""

import contextlib
import math
from dataclasses import replace

import cramjam
import numpy as np
import pytest
from aiohttp import web
from pydantic import ValidationError

from hallsight.exporters.influxdb import InfluxdbExporter
from hallsight.exporters.remote_write import RemoteWriteExporter, RemoteWriteSettings
from hallsight.exporters.victoriametrics import VictoriaMetricsExporter
from hallsight.model.catalogue import job, part
from hallsight.model.event import Unmodelled
from hallsight.model.frame import Frame, Layout, Series
from hallsight.model.metric import foreign
from hallsight.pipeline.registry import component_class
from hallsight.wire.ordering import Ordering
from tests.support.exporting import NOW, build, counts, event, exporting, frame, settled
from tests.support.programs import free_port
from tests.support.stores import get, prometheus

SECOND = 10**9
THEN = NOW - 120 * SECOND


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        yield url


def of(device, *parts, metric=part.POWER):
    return Layout.of(Series(metric, (("dc.device", device),), (("hw.id", each),)) for each in parts)


def poll(layout, second, *values, stream=""):
    return Frame(layout, THEN + second * SECOND, np.array(values, dtype=float), stream=stream)


async def send(store, *items, one_by_one=False, **settings):
    async with exporting(build(RemoteWriteExporter, endpoint=f"{store}/api/v1/write", **settings)) as out:
        for item in items:
            out.accept(item)
            if one_by_one:
                await settled(out)
        await settled(out)
    return counts(out)


def ask(store, query, second=100):
    return get(f"{store}/api/v1/query", query=query, time=THEN // SECOND + second).json()["data"]["result"]


def samples(store, device):
    found = ask(store, f'{{dc_device="{device}"}}[1h]')
    return {row["metric"]["hw_id"]: {t - THEN // SECOND: float(v) for t, v in row["values"]} for row in found}


def current(store, device, second):
    return sorted(row["metric"]["hw_id"] for row in ask(store, f'{{dc_device="{device}"}}', second))


async def test_samples_come_back_exactly_and_the_unknown_is_absent(store):
    layout = of("a", "x", "y")
    polls = poll(layout, 0, 0.1, -1e-300), poll(layout, 10, math.nan, 2**53), poll(layout, 20, 0, 1e300)
    assert await send(store, *polls, event()) == (5, 0, 0)
    assert samples(store, "a") == {"x": {0: 0.1, 20: 0}, "y": {0: -1e-300, 10: 2**53, 20: 1e300}}


async def test_labels_arrive_sorted_whole_and_with_the_external_ones(store):
    labels = (("UUID", "u"), ("__name__", "other"), ("dc.rack", 'r "7"\\\né' * 40), ("empty", ""), ("region", "own"))
    layout = Layout.of([Series(foreign("odd.name"), (("dc.device", "b"),), labels)])
    await send(store, poll(layout, 0, 1), external_labels={"region": "eu", "Env": "prod"})
    [found] = ask(store, 'odd_name{UUID="u"}')
    own = {"UUID": "u", "key__name__": "other", "dc_rack": 'r "7"\\\né' * 40, "region": "own", "dc_device": "b"}
    assert found["metric"] == own | {"__name__": "odd_name", "Env": "prod"}


async def test_a_large_poll_is_split_and_points_keep_their_own_times(store):
    times = THEN + np.arange(300) * 10**8
    large = replace(poll(of("c", *map(str, range(300))), 40, *range(300)), times_ns=times)
    assert await send(store, large, max_batch_size_bytes=1000) == (300, 0, 0)
    stored = {name: (round(at, 3), value) for name, each in samples(store, "c").items() for at, value in each.items()}
    assert stored == {str(n): (n / 10, n) for n in range(300)}


async def test_one_late_or_conflicting_sample_does_not_lose_its_neighbours(store, caplog):
    first, both = of("d", "x"), of("d", "x", "y")
    ahead = replace(poll(both, 30, 7, 7), times_ns=np.array([NOW + 3600 * SECOND, THEN + 30 * SECOND]))
    polls = poll(first, 20, 1), poll(both, 10, 2, 2), poll(both, 20, 3, 3), poll(first, 20, 1), ahead
    assert await send(store, *polls, poll(first, 40, 4), one_by_one=True) == (6, 3, 0)
    assert samples(store, "d") == {"x": {20: 1, 40: 4}, "y": {10: 2, 20: 3, 30: 7}}
    assert caplog.text.count("check the sources' clocks") == 1


async def test_a_batch_is_put_in_order_and_two_series_of_one_name_do_not_spoil_it(store):
    twins = Layout.of(Series(foreign(name), (("dc.device", "e"),), (("hw.id", "x"),)) for name in ("a.b", "a_b"))
    assert await send(store, poll(twins, 10, 1, 2), poll(twins, 0, 3, 4)) == (2, 2, 0)
    assert samples(store, "e") == {"x": {0: 3, 10: 1}}


async def test_what_has_ended_is_stale_at_once_and_what_is_unknown_is_not(store):
    before, after = (of("f", *jobs, metric=job.GPU_ALLOCATION) for jobs in ("xyz", "yz"))
    polls = [
        (before, 0, 1, 1, 1),
        (after, 10, 1, math.nan),
        (after, 20, 1, 1),
        (Layout.of(()), 30),
        (before, 40, 1, 1, 1),
    ]
    assert (await send(store, *(poll(*each, stream="f") for each in polls)))[1:] == (0, 0)
    seen = ["".join(current(store, "f", second)) for second in (5, 15, 25, 35, 45)]
    assert seen == ["xyz", "yz", "yz", "", "xyz"]


async def test_a_series_that_ends_across_a_reload_or_waits_on_disk_for_a_restart_is_stale_too(store, tmp_path):
    async with (
        answering([503] * 10_000) as (away, _),
        exporting(build(RemoteWriteExporter, tmp_path, endpoint=away)) as first,
    ):
        first.accept(poll(of("r", *"xyz"), 0, 1, 1, 1, stream="r"))
        first.accept(poll(of("r", *"yz"), 10, 2, 2, stream="r"))
    async with exporting(second := build(RemoteWriteExporter, tmp_path, endpoint=f"{store}/api/v1/write")):
        second.succeed(first)
        second.accept(poll(of("r", "z"), 20, 3, stream="r"))
        await settled(second)
    assert samples(store, "r") == {"x": {0: 1}, "y": {0: 1, 10: 2}, "z": {0: 1, 10: 2, 20: 3}}
    assert ["".join(current(store, "r", at)) for at in (5, 15, 25)] == ["xyz", "yz", "z"]


async def test_a_source_that_goes_down_does_not_end_what_another_publishes(store):
    layout = of("g", "x")
    polls = poll(layout, 0, math.nan, stream="bmc"), poll(layout, 1, 5, stream="dcgm")
    await send(store, *polls, poll(Layout.of(()), 10, stream="bmc"))
    assert current(store, "g", 20) == ["x"]


async def test_a_refusal_is_counted_with_prometheus_own_words(store, caplog):
    await send(store, poll(of("h", "x"), 20, 1))
    assert await send(store, poll(of("h", "x"), 10, 1), Unmodelled("metrics", b"", (), 4)) == (0, 5, 0)
    assert "out of order sample" in caplog.text
    assert await send(store, poll(of("h", "y"), -7200, 1)) == (0, 1, 0)
    assert "needs a longer `out_of_order_time_window`" in caplog.text


@contextlib.asynccontextmanager
async def answering(statuses, text="", headers=None):
    requests = []

    async def take(request):
        requests.append((request.headers, await request.read()))
        return web.Response(status=statuses.pop(0), text=text, headers=headers or {"location": "/elsewhere"})

    runner = web.ServerRunner(web.Server(take, auto_decompress=False))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    try:
        yield f"http://127.0.0.1:{port}", requests
    finally:
        await runner.cleanup()


@pytest.mark.parametrize("status", [429, 500, 501, 503, 599, 307, 400, 401, 403, 404, 413])
async def test_only_server_errors_429_and_refused_credentials_are_sent_again(status):
    async with answering([status, 204]) as (url, requests):
        counted = await send(url, frame(1), headers={"X-Scope-OrgID": "hall"})
    again = status in (401, 403, 429) or status >= 500
    assert (counted, len(requests)) == (((1, 0, 0), 2) if again else ((0, 1, 0), 1))
    headers, body = requests[-1]
    assert b"hw_power_watts" in bytes(cramjam.snappy.decompress_raw(body))
    said = [headers[name] for name in ("content-encoding", "content-type", "x-prometheus-remote-write-version")]
    assert (said, headers["x-scope-orgid"]) == (["snappy", "application/x-protobuf", "0.1.0"], "hall")


async def test_a_sample_beyond_the_out_of_order_window_does_not_hold_up_the_rest(tmp_path, caplog):
    with prometheus(tmp_path, config="storage: {tsdb: {out_of_order_time_window: 10m}}") as url:
        polls = poll(of("w", "x"), 0, 1), poll(of("w", "y"), -7200, 2), poll(of("w", "x"), 10, 3)
        assert await send(url, *polls, one_by_one=True) == (2, 1, 0)
    assert "needs a longer `out_of_order_time_window`" in caplog.text


@pytest.mark.parametrize("exporter_type", [RemoteWriteExporter, VictoriaMetricsExporter])
async def test_a_server_error_is_retried_when_the_server_says(exporter_type):
    async with (
        answering([500], headers={"retry-after": "7"}) as (url, _),
        exporting(build(exporter_type, endpoint=url)) as out,
    ):
        outcome = await out.send("metrics", b"")
    assert (outcome.verdict, outcome.wait) == ("retry", 7)


async def test_readings_wait_for_the_org_that_influxdb_2_needs(caplog):
    refusal = '{"code":"invalid","message":"Please provide either orgID or org"}'
    async with (
        answering([400, 200], refusal) as (url, _),
        exporting(build(InfluxdbExporter, endpoint=url, bucket="b")) as out,
    ):
        out.accept(frame(1))
        await settled(out)
    assert counts(out) == (1, 0, 0)
    assert "needs an `org`" in caplog.text


async def test_thanos_refuses_a_backlog_with_409(caplog):
    async with answering([409], "add 1 samples: too old sample") as (url, _):
        assert await send(url, frame(1)) == (0, 1, 0)
    assert "needs a longer `out_of_order_time_window`" in caplog.text


async def test_a_request_that_is_too_large_names_the_key_that_sizes_it(caplog):
    async with answering([413]) as (url, _):
        await send(url, frame(1))
    assert "lower `max_batch_size_bytes`" in caplog.text


@pytest.mark.parametrize(("status", "again"), [(401, True), (403, True), (408, True), (400, False), (413, False)])
async def test_influxdb_gives_up_only_on_what_is_the_requests_own_fault(status, again):
    async with (
        answering([status, 204]) as (url, _),
        exporting(build(InfluxdbExporter, endpoint=url, bucket="b")) as out,
    ):
        out.accept(frame(1))
        await settled(out)
    assert counts(out) == ((1, 0, 0) if again else (0, 1, 0))


def test_series_that_fell_silent_are_forgotten_and_the_others_are_not():
    ordering, known, steady = Ordering(), np.ones(1000, dtype=bool), of("steady", *map(str, range(1000)))
    for hour in range(0, 40, 2):
        at = np.full(1000, THEN // 10**6 + hour * 3600_000)
        for layout in (steady, of(f"job{hour}", *map(str, range(1000)))):
            assert ordering.admit(poll(layout, hour * 3600, *range(1000)), layout.series, at, known).all()
        assert not ordering.admit(poll(steady, hour * 3600, *range(1000)), steady.series, at - 1, known).any()
    assert len(ordering) < 7000


def test_a_collectors_section_is_taken_or_told_what_to_change():
    assert component_class("exporters", "prometheusremotewrite") is RemoteWriteExporter
    base = {"endpoint": "http://localhost:9090/api/v1/write"}
    RemoteWriteSettings.model_validate(base | {"resource_to_telemetry_conversion": {"enabled": True}})
    for keys, advice in (
        ({"resource_to_telemetry_conversion": {"enabled": False}}, "devices would merge"),
        ({"remote_write_queue": {}}, "sending_queue"),
        ({"external_labels": {"__name__": "x"}}, "no label name"),
        ({"compression": "gzip"}, "snappy"),
    ):
        with pytest.raises(ValidationError, match=advice):
            RemoteWriteSettings.model_validate(base | keys)
