"""The plugin's backend, as installed. tests/interop/ holds the same process to Grafana's own Go libraries."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from hallsight.grafana_app.protocol import MESSAGES
from hallsight.service.api import ROUTES
from tests.support.grafana_plugin import LAUNCHER, READ, WRITE, context, engine, plugin, started, tables  # noqa: F401
from tests.support.programs import eventually, free_port

# ruff: noqa: F811 - fixtures are imported


@pytest.fixture(scope="module")
def backend(plugin):
    with started(plugin) as running:
        yield running
        assert running.log.read_text() == ""


@contextmanager
def answering(body, kind="application/json"):
    """A server that gives this to every GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def counts(result):
    columns = [(table.field(0).metadata or {}, table[0][0].as_py()) for table in tables(result)]
    return [(json.loads(notes.get(b"labels", "{}")), count) for notes, count in columns]


def test_it_listens_in_private_and_leaves_nothing_when_told_to_stop(plugin, tmp_path):
    (deep := tmp_path / ("long" * 30)).mkdir()  # too long for a socket
    with started(plugin, PLUGIN_UNIX_SOCKET_DIR=str(deep)) as backend:
        assert backend.socket.parent.stat().st_mode & 0o777 == 0o700
        assert backend.call("/grpc.health.v1.Health/Check", MESSAGES["Empty"](), "PingReply").status == 1
        backend.call("/plugin.GRPCController/Shutdown", MESSAGES["Empty"](), "Empty")
        assert backend.process.wait(30) == 0
        assert not backend.socket.parent.exists()


def test_it_ends_when_grafana_is_gone(plugin):
    command, environment = ["/bin/sh", "-c", '"$0" & read _', plugin / LAUNCHER], {"grafana_plugin_type": "datasource"}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        socket = parent.stdout.readline().split("|")[3]
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    try:
        eventually(lambda: not os.path.exists(socket))
    except AssertionError:
        child.kill()
        raise


def test_run_by_hand_it_says_what_it_is(plugin):
    done = subprocess.run([plugin / LAUNCHER], env={}, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Grafana starts it" in done.stderr


def test_every_call_says_which_setting_or_server_is_at_fault(backend, engine):
    assert backend.health(context(f"{engine.url}/api/v1/")) == (True, f"The engine at {engine.url} answers.")
    with answering("<html>", "text/html") as stranger:
        for url, token, said in [
            (f"http://127.0.0.1:{free_port()}", READ, "is down"),
            (engine.url, "wrong-marker", "the token is wrong"),
            (engine.url, "", "needs a token"),
            (engine.url, "two\nlines-marker", "one line"),
            (stranger, READ, "not as Hallsight's API does"),
            ("", READ, "URL is not set"),
            ("127.0.0.1:9470", READ, "must look like http://HOST:PORT"),
            (engine.url.replace("//", "//user:password-marker@"), READ, "must not hold a password"),
        ]:
            healthy, message = backend.health(context(url, token))
            assert not healthy
            assert said in message
            assert "marker" not in message
            status, body = backend.resource(context(url, token), "v1/incidents")
            assert (status in (502, 503), body["error"]) == (True, message)
            result = backend.query(context(url, token, of="data_source"), {"A": {"queryType": "open"}})["A"]
            assert (result.error, list(result.frames)) == (message, [])


def test_every_route_that_a_page_may_read_is_relayed(backend, engine):
    job = engine.get("jobs")["jobs"][0]["id"]
    names = {
        "incidents": engine.incident["id"],
        "entities": engine.gpu,
        "jobs": job,
        "places": "nowhere",
        "reports": "x",
    }
    reads = [route.path for route in ROUTES if route.method == "GET" and route.path.startswith("/api/v1/")]
    unused = ("openapi.json", "verdicts", "actions", "maintenance")  # by any page
    for path in (each for each in reads if each.split("/")[3] not in unused):
        url = path.removeprefix("/api/").partition("{")[0] + (names[path.split("/")[3]] if "{" in path else "")
        assert "does not relay" not in backend.resource(context(engine.url), url)[1].get("error", ""), path
    assert backend.resource(context(engine.url), "v1/incidents?state=open") == (
        200,
        engine.get("incidents", state="open"),
    )
    assert backend.resource(context(engine.url), "v1/incidents?state=closed")[1]["incidents"] == []
    assert backend.resource(context(engine.url), f"v1/entities/{engine.gpu}")[1]["entity"] == engine.gpu
    status, body = backend.resource(context(engine.url), "v1/entities/a%3Fb%20%25c%23")
    assert (status, "a?b %c#" in body["error"]) == (404, True)


def test_a_report_is_relayed_as_a_file_and_never_as_a_page(backend, engine):
    url = "v1/reports/health?format=html"
    request = MESSAGES["ResourceRequest"](context=context(engine.url), path="v1/reports/health", url=url, method="GET")
    [reply] = backend.call("/pluginv2.Resource/CallResource", request, "ResourceReply", "unary_stream")
    assert (reply.code, list(reply.headers["Content-Type"].values)) == (200, ["application/octet-stream"])
    assert f"<td>{engine.gpu}</td>".encode() in reply.body
    status, body = backend.resource(context(engine.url), "v1/reports/health?format=csv&kind=fan")
    assert (status, "`kind`" in body["error"]) == (400, True)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "metrics",
        "incidents",
        "v1/openapi.json",
        "v1/actions",
        "v1/entities/../../../metrics",
        "v1/jobs/%2e%2e/openapi.json",
    ],
)
def test_other_paths_are_not_relayed(backend, engine, url):
    status, body = backend.resource(context(engine.url), url)
    assert (status, body["error"]) == (404, "The plugin does not relay this path.")


def test_only_editors_write_and_in_their_own_name(backend, engine):
    url, body = f"v1/incidents/{engine.incident['id']}/corrections", b'{"verdict": "confirmed", "author": "another"}'
    for role in ("Viewer", "None", "editor", None):
        assert backend.resource(context(engine.url, WRITE, role), url, "POST", body)[0] == 403
    editor = context(engine.url, WRITE, "Editor")
    assert backend.resource(editor, url, "DELETE")[0] == backend.resource(editor, "v1/incidents", "POST")[0] == 405
    assert backend.resource(editor, url, "POST", b"[")[0] == 400
    assert "only reads" in backend.resource(context(engine.url, READ, "Admin"), url, "POST", body)[1]["error"]
    status, incident = backend.resource(editor, url, "POST", body)
    assert (status, [each["author"] for each in incident["corrections"]]) == (200, ["operator"])


def test_a_reply_too_large_for_one_message_arrives_whole(backend):
    large = {"places": ["rack"] * 700_000}
    with answering(json.dumps(large)) as url:
        assert backend.resource(context(url), "v1/map") == (200, large)


def test_queries_give_what_the_api_does_and_fail_one_by_one(backend, engine):
    series = {"queryType": "series", "metric": "hw_power_watts", "entity": engine.gpu}
    models = {
        "incidents": {"refId": "incidents", "datasource": {"uid": "hallsight"}, "job": ""},
        "none": {"cause": "fabric"},
        "anomalies": {"queryType": "anomalies", "entity": engine.gpu},
        "series": series,
        "misspelt": series | {"metric": "hw_power_wats"},
        "unknown": {"queryType": "serie"},
    }
    results = backend.query(context(engine.url, of="data_source"), models, engine.start, engine.end)
    (row,) = tables(results["incidents"])[0].to_pylist()
    assert (row["id"], row["entity"], row["end"]) == (engine.incident["id"], engine.gpu, None)
    assert row["start"].isoformat() + "Z" == engine.incident["start"]
    assert tables(results["none"])[0].num_rows == 0
    scores = [each["score"] for each in engine.get("anomalies", entity=engine.gpu)["anomalies"]]
    assert tables(results["anomalies"])[0]["score"].to_pylist() == scores != []
    span = {"from": engine.start, "to": engine.end}
    (curve,) = engine.get("series", metric="hw_power_watts", entity=engine.gpu, **span)["series"]
    assert tables(results["series"])[0]["hw_power_watts"].to_pylist() == [value for _, value in curve["points"]]
    assert "did you mean 'hw_power_watts'" in results["misspelt"].error
    assert "did you mean 'series'" in results["unknown"].error


def test_an_alert_rule_gets_a_count_even_of_nothing(backend, engine):
    models = {"all": {}, "kind": {"groupBy": "kind"}, "entity": {"groupBy": "entity"}}
    models |= {"none": {"groupBy": "entity", "cause": "fabric"}}
    models = {name: model | {"queryType": "open"} for name, model in models.items()}
    results = backend.query(context(engine.url, role=None, of="data_source"), models)
    assert counts(results["all"]) == [({}, 1)]
    assert counts(results["kind"]) == [({"kind": "health"}, 0), ({"kind": "slowdown"}, 1), ({"kind": "telemetry"}, 0)]
    assert counts(results["entity"]) == [({"entity": engine.gpu}, 1)]
    assert counts(results["none"]) == [({}, 0)]


def test_an_engine_that_diagnoses_nothing_gives_no_count(backend):
    with answering(json.dumps({"incidents": [], "more": False, "diagnosing": False, "layers": []})) as url:
        result = backend.query(context(url, of="data_source"), {"A": {"queryType": "open"}})["A"]
    assert (list(result.frames), "`correlation` processor" in result.error) == ([], True)


def test_an_annotation_is_text_and_an_open_one_reaches_the_end(backend, engine):
    incident = engine.incident | {"summary": "<b>ml/run</b> & more", "start": "2020-01-01T00:00:00Z"}
    with answering(json.dumps({"incidents": [incident], "more": True})) as url:
        result = backend.query(
            context(url, of="data_source"), {"A": {"queryType": "annotations"}}, 0, 1_600_000_000_000
        )
    (table,) = tables(result["A"])
    assert table["text"].to_pylist() == ["&lt;b&gt;ml/run&lt;/b&gt; &amp; more"]
    assert table["timeEnd"][0].value == 1_600_000_000 * 10**9
    assert b"Only the first" in table.schema.metadata[b"meta"]


def test_without_pyarrow_the_pages_work_and_queries_say_what_to_install(plugin, engine, tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ImportError")
    with started(plugin / "datasource", PYTHONPATH=str(tmp_path)) as backend:
        assert backend.resource(context(engine.url), "v1/incidents")[0] == 200
        source = context(engine.url, of="data_source")
        error = backend.query(source, {"A": {"queryType": "open"}})["A"].error
        assert "-m pip install 'pyarrow" in error
        assert backend.health(source) == (False, error)
