"""Against a real PostgreSQL, without the TimescaleDB extension."""

import asyncio
import contextlib
import json
import math
import uuid
from dataclasses import replace

import asyncpg
import numpy as np
import pytest
import trustme
from pydantic import ValidationError

from hallsight.exporters.timescaledb import TimescaledbExporter, TimescaledbSettings
from hallsight.model.catalogue import part
from hallsight.model.frame import Frame, Layout, Series
from tests.support import dcgm
from tests.support.exporting import NOW, build, counts, event, exporting, frame, settled, until
from tests.support.running_service import service, soon
from tests.support.stores import PASSWORD, documented_query, example_with_a_map, postgres

DAY = 86_400 * 10**9
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def server():
    with postgres() as store:
        certificate = AUTHORITY.issue_cert("127.0.0.1")
        store.give("server.crt", certificate.cert_chain_pems[0].bytes())
        store.give("server.key", certificate.private_key_pem.bytes())
        with store.running("ssl=on", "timezone=Asia/Kolkata"):
            yield store


async def ask(url, query):
    connection = await asyncpg.connect(url, password=PASSWORD, ssl=False)
    try:
        return [tuple(row) for row in await connection.fetch(query)]
    finally:
        await connection.close()


@pytest.fixture
async def url(server):
    await ask(server.url(), f"CREATE DATABASE {(name := 'd' + uuid.uuid4().hex)}")
    return server.url(name)


def exporter(url, **settings):
    return build(TimescaledbExporter, **{"endpoint": url, "password": PASSWORD, "tls": {"insecure": True}} | settings)


async def send(out, *items):
    async with exporting(out):
        for item in items:
            out.accept(item)
        await settled(out)
    return counts(out)


async def readings(url):
    columns = "labels->>'hw_id', (extract(epoch FROM time) * 1000)::bigint, value"
    return await ask(url, f"SELECT {columns} FROM hallsight_readings WHERE name = 'hw_power_watts' ORDER BY 1, 2")


async def test_collectors_that_start_together_and_send_the_same_store_it_once(url):
    items = frame(0.1, 1e300, time_ns=NOW - DAY + 10**6), frame(math.nan, -2), event()
    assert await asyncio.gather(*(send(exporter(url), *items, *items) for _ in range(3))) == [(6, 0, 0)] * 3
    before, now = (NOW - DAY) // 10**6 + 1, NOW // 10**6
    assert await readings(url) == [("psu0", before, 0.1), ("psu1", before, 1e300), ("psu1", now, -2)]
    stored = await ask(url, "SELECT name, severity, body, labels->>'dc_device' FROM hallsight_events")
    assert stored == [("gpu.xid", "critical", "GPU has fallen off the bus", "gpu-007")]


async def test_the_example_answers_the_manuals_query(url, tmp_path):
    async def racks():
        with contextlib.suppress(asyncpg.UndefinedTableError):
            return await ask(url, documented_query("timescaledb"))

    with dcgm.exporter(dcgm.line("GPU_TEMP", 61)) as gpu:
        config = example_with_a_map(tmp_path, "timescaledb.yaml", "timescaledb")
        async with service(config, DCGM_ENDPOINT=gpu.address, POSTGRES_URL=url, POSTGRES_PASSWORD=PASSWORD):
            assert await soon(racks) == [("007", 61)]


async def test_names_stay_text_and_stay_apart(url):
    names = ["'; DROP TABLE hallsight_samples; --", 'a"\\\n', "é", "nul\0", "nul", "half \ud800"]
    layout = Layout.of(Series(part.POWER, (("dc.rack", name),)) for name in names)
    await send(exporter(url), Frame(layout, NOW, np.arange(6.0)), *map(event, names))
    expected = [name.replace("\0", "␀").replace("\ud800", "?") for name in names]
    found = await ask(url, "SELECT labels FROM hallsight_readings ORDER BY value")
    assert [json.loads(labels) for (labels,) in found] == [{"dc_rack": name} for name in expected]
    assert {body for (body,) in await ask(url, "SELECT body FROM hallsight_events")} == set(expected)


async def test_a_large_poll_is_whole_and_a_wild_time_makes_no_partition(url):
    wild = replace(frame(1, 2), times_ns=np.array([-5, NOW + 400 * DAY]))
    assert await send(exporter(url), frame(*range(30_000)), wild) == (30_000, 2, 0)
    assert await ask(url, "SELECT count(*), sum(value) FROM hallsight_readings") == [(30_000, sum(range(30_000)))]


async def test_retention_drops_whole_old_days_and_old_events(url):
    await send(exporter(url), *(frame(days, time_ns=NOW - days * DAY) for days in (9, 4, 2)))
    await send(exporter(url), replace(event(), time_ns=NOW - 9 * DAY), event())
    await send(exporter(url, retention="48h"), frame(0))
    assert [value for _, _, value in await readings(url)] == [2, 0]
    assert await ask(url, "SELECT count(*) FROM hallsight_events") == [(1,)]


async def test_it_waits_out_a_server_that_is_down_or_restarts(caplog):
    with postgres() as store:
        async with exporting(exporter(store.url())) as out:
            for second in range(2):
                out.accept(frame(second, time_ns=NOW + second * 10**9))
                await until(lambda: "refused" in caplog.text)
                with store.running():
                    await settled(out)
                    assert len(await readings(store.url())) == second + 1
        assert counts(out) == (2, 0, 0)
        with store.running():
            async with exporting(exporter(store.url(), tls={})) as out:
                out.accept(frame(1))
                await until(lambda: "it offers no TLS" in caplog.text)


async def test_readings_and_events_wait_on_disk_for_a_database_that_is_yet_to_be_created(server, caplog, tmp_path):
    async with exporting(exporter(url := server.url("later"), data_dir=tmp_path)) as out:
        out.accept(frame(7))
        out.accept(event())
        await until(lambda: 'database "later" does not exist' in caplog.text)
    await ask(server.url(), "CREATE DATABASE later")
    assert await send(exporter(url, data_dir=tmp_path)) == (1, 0, 0)
    assert await readings(url) == [("psu0", NOW // 10**6, 7)]
    assert await ask(url, "SELECT name FROM hallsight_events") == [("gpu.xid",)]


async def test_a_role_that_lacks_rights_loses_nothing_and_needs_only_to_insert(server, url, caplog):
    await send(exporter(url), frame(1))
    await ask(url, f"CREATE ROLE writer LOGIN PASSWORD '{PASSWORD}'")
    async with exporting(exporter(url.replace("admin@", "writer@"))) as out:
        out.accept(frame(1, 2))
        await until(lambda: "permission denied" in caplog.text)
        await ask(url, "GRANT INSERT ON hallsight_series, hallsight_samples TO writer")
        await settled(out)
    assert [value for _, _, value in await readings(url)] == [1, 2]


async def test_an_error_in_making_the_tables_is_not_blamed_on_the_rows(url, caplog):
    refusal = "BEGIN RAISE 'not today' USING ERRCODE = 'invalid_parameter_value'; END"
    await ask(url, f"CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $${refusal}$$")
    await ask(url, "CREATE EVENT TRIGGER refusing ON ddl_command_start EXECUTE FUNCTION refuse()")
    async with exporting(exporter(url)) as out:
        out.accept(frame(1))
        await until(lambda: "not today" in caplog.text)
        await ask(url, "DROP EVENT TRIGGER refusing")
        await settled(out)
    assert counts(out) == (1, 0, 0)


@pytest.mark.parametrize(("source", "verdict"), [("varsup.c", "retry"), ("nbtutils.c", "refused")])
async def test_a_database_that_waits_for_a_vacuum_has_the_sqlstate_of_a_row_too_long(url, monkeypatch, source, verdict):
    async def failing(*_):
        raise asyncpg.PostgresError.new({"C": "54000", "M": "in the server's language", "F": source})

    monkeypatch.setattr("hallsight.exporters.sql_tables.Tables.add_events", failing)
    assert (await exporter(url).send("logs", b"")).verdict == verdict


async def test_tls_is_verified_and_a_wrong_password_is_not_shown(url, caplog):
    for settings, words in (({"tls": {}}, "not trusted"), ({"password": "marker-secret"}, "authentication failed")):
        assert await send(exporter(url, retry_on_failure={"enabled": False}, **settings), frame(1)) == (0, 1, 0)
        assert words in caplog.text
    assert "marker-secret" not in caplog.text
    with AUTHORITY.cert_pem.tempfile() as path:
        assert await send(exporter(url, tls={"ca_file": path}), frame(1)) == (1, 0, 0)


@pytest.mark.parametrize(
    "endpoint",
    [
        "localhost:5432",
        "postgresql://u:marker-secret@localhost",
        "postgresql://u:marker-secret/x@localhost/db",
        "postgresql://u:marker-secret@localhost/db?sslmode=require",
    ],
)
def test_a_bad_endpoint_is_refused_without_its_password(endpoint):
    with pytest.raises(ValidationError) as raised:
        TimescaledbSettings.model_validate({"endpoint": endpoint})
    assert "marker-secret" not in str(raised.value)
