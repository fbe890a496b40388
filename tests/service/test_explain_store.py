"""`explain` on real stores that hold a simulated hall, as stock exporters would have left it."""

import contextlib
import gzip
import json
import socket
import subprocess
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from hallsight.errors import HallsightError, InputError
from hallsight.service.commands.explain import Format, command, is_wanted
from hallsight.simulator import Fault, Hall, HallOptions, record
from hallsight.site.load import load_site
from hallsight.store import remote, stored
from hallsight.store.queries import Rewriter
from hallsight.store.recording import Recording
from hallsight.store.selectors import wanted
from hallsight.times import SECOND, parse_time
from tests.support.programs import environment, eventually, free_port, hallsight, program, running
from tests.support.victoria import victoria_metrics

START = (int(time.time()) - 9 * 86_400) // 7200 * 7200
END = START + 5400
RANGE = {"start": str(START), "end": str(END)}
FAULTS = [
    Fault("cooling.contact", "gpu-002/gpu1", start=3000, duration=1500, size=1.5),
    Fault("telemetry.silent", "gpu-004", start=3600, duration=900, size=0),
]


def get(url, path, **parameters):
    return httpx.get(f"{url}/api/v1/{path}", params=parameters, timeout=60, trust_env=False).json()


def result(url, query, at):
    reply = get(url, "query", query=query, time=at, nocache=1, step="5m")
    assert reply["status"] == "success", (query, reply)
    return reply["data"]["result"]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    hall = Hall(HallOptions(nodes=4, gpus_per_node=4, start=START), FAULTS)
    record(hall, folder, END - START, without=["switches", "cooling", "power"])
    lines = gzip.decompress((folder / "metrics.jsonl.gz").read_bytes())
    return SimpleNamespace(folder=folder, file=folder / "metrics.jsonl.gz", site=folder / "site", lines=lines)


@pytest.fixture(scope="module")
def victoria(case):
    """Under a cluster's path."""
    with victoria_metrics(case.folder / "victoria", "-http.pathPrefix=/select/0/prometheus") as store:
        store.url += "/select/0/prometheus"
        httpx.post(f"{store.url}/api/v1/import", content=case.lines, trust_env=False).raise_for_status()
        samples = sum(len(json.loads(line)["values"]) for line in case.lines.splitlines())
        eventually(lambda: sum(len(each) for _, each in store.export('{job!=""}')) == samples, 90)
        yield store.url


@pytest.fixture(scope="module")
def prometheus(case):
    """It refuses more than 20 minutes of one GPU metric at once."""
    with (case.folder / "backfill").open("w") as file:
        for series in map(json.loads, case.lines.splitlines()):
            name = series["metric"].pop("__name__")
            labels = ",".join(f"{label}={json.dumps(text)}" for label, text in series["metric"].items())
            samples = zip(series["values"], series["timestamps"], strict=True)
            # promtool cuts times to milliseconds, and the nearest float may lie just below.
            file.writelines(f"{name}{{{labels}}} {value} {(ms + 0.5) / 1000}\n" for value, ms in samples)
        file.write("# EOF\n")
    data, port = case.folder / "prometheus", free_port()
    backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", case.folder / "backfill", data]
    subprocess.run(backfill, check=True, capture_output=True, env=environment())
    (case.folder / "prometheus.yml").write_text("{}")
    flags = [f"--config.file={case.folder}/prometheus.yml", f"--storage.tsdb.path={data}", "--query.max-samples=700"]
    with running([program("prometheus"), f"--web.listen-address=127.0.0.1:{port}", *flags], port):
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/-/ready", trust_env=False).status_code == 200, 90)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["victoria", "prometheus"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def explain(case, capsys):
    def run(*sources, **options):
        command(list(map(str, sources)), case.site, form=Format.JSON, **options)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="module")
def from_file(case):
    return json.loads(hallsight("explain", case.file, "--site", case.site, "--format", "json").stdout)["incidents"]


def test_a_store_gives_the_files_incidents_and_answers_every_query(from_file, url, explain):
    incidents = explain(url, **RANGE)["incidents"]
    assert incidents == from_file
    firsts = {(each["causes"][0]["cause"], each["causes"][0]["entity"]) for each in incidents}
    assert {(fault.cause, fault.entity) for fault in FAULTS} <= firsts
    for incident in incidents:
        at = parse_time(incident["start" if incident["kind"] == "telemetry" else "detected"]) // SECOND
        for evidence in (each for cause in incident["causes"] for each in cause["evidence"]):
            assert result(url, evidence["query"], at), evidence


@pytest.mark.parametrize(
    ("query", "series", "low", "high"),
    [
        ('hw_temperature_celsius{dc_device="gpu-001", hw_name="gpu2", hw_sensor_location=~"|core"}', 1, 20, 90),
        ('hw_temperature_celsius{dc_device=~"gpu-001|gpu-002"}', 16, 20, 110),
        ('rate(hw_energy_joules_total{dc_device="gpu-001", hw_type="gpu"}[5m])', 4, 50, 800),
        ('hw_temperature_celsius{dc_device=~"gpu-001|gpu-002"} # 2 of 1,250 devices', 16, 20, 110),
        ('rate(hw_network_io_bytes_total{dc_device="gpu-001", hw_id="mlx5_1"}[5m])', 2, 0, 1e11),
        ('rate(dc_node_io_pressure_seconds_total{dc_device="gpu-003"}[5m])', 1, 0, 1),
        ('count by (dc_device) (dc_job_gpu_info{dc_job_id=~".+", dc_device="gpu-001"})', 1, 4, 4),
    ],
)
def test_a_rewritten_query_returns_just_its_series(case, url, query, series, low, high):
    framer = Recording([case.file], load_site(case.site)).framer
    found = result(url, Rewriter(framer.origins, framer.placer)(query), START + 1800)
    assert len(found) == series
    assert all(low <= float(each["value"][1]) <= high for each in found)


def test_with_no_range_the_last_day_of_readings_is_found(from_file, url, explain):
    found = explain(url)
    assert found["incidents"] == from_file
    assert any("24 hours up to the store's newest" in note for note in found["coverage"]["notes"])


def test_a_job_is_found_without_its_times_and_any_job_gets_a_verdict(from_file, victoria, explain):
    slowed = next(each for each in from_file if each["kind"] == "slowdown")["jobs"][0]["id"]
    found = explain(victoria, job=slowed)
    assert "cooling.contact at gpu-002/gpu1" in found["job"]["verdict"]
    assert any("the job's last readings" in note for note in found["coverage"]["notes"])
    absent = explain(victoria, job='no"such(job')
    assert (absent["job"]["verdict"][:21], absent["coverage"]["gpus"]) == ("Not in these readings", 16)


def test_readings_before_from_serve_as_baselines_however_small_the_stretches(from_file, victoria, explain, monkeypatch):
    monkeypatch.setattr(stored, "_SAMPLES_AT_ONCE", 15_000)
    assert explain(victoria, start=str(START + 3300), end=str(END))["incidents"] == from_file


def test_a_range_with_no_readings_is_not_good_news(url, explain):
    with pytest.raises(InputError, match="no readings"):
        explain(url, start=str(END + 600), end=str(END + 1200))


def test_a_historians_file_joins_a_store(case, victoria, explain, tmp_path):
    (case.site / "points.csv").write_text("source,point,device,signal\nbms,CDU1.LEAK,cdu-1,dc.leak.detected\n")
    rows = [f"{time},CDU1.LEAK,{'On' if time > START + 4000 else 'Off'}" for time in range(START - 10**5, END, 60)]
    (tmp_path / "bms.csv").write_text("\n".join(["Timestamp,TagName,Value", *rows]))
    try:
        incidents = explain(victoria, tmp_path / "bms.csv", **RANGE)["incidents"]
    finally:
        (case.site / "points.csv").unlink()
    (leak,) = (each["causes"][0] for each in incidents if each["causes"][0]["cause"] == "health.leak")
    assert (leak["entity"], leak["evidence"][0]["query"]) == ("cdu-1", '{__name__="CDU1.LEAK"}')


def test_only_what_diagnosis_reads_is_asked_for():
    read = ["DCGM_FI_DEV_GPU_TEMP", "node_infiniband_symbol_error_total", "dc_job_gpu_info", "dc.coolant.flow"]
    unread = [
        "DCGM_FI_DEV_FB_FREE",
        "DCGM_FI_DEV_NEW",
        "node_entropy_available_bits",
        "up",
        "otelcol_exporter_queue_size",
    ]
    selectors = wanted([*read, *unread, "node_cpu_seconds_total"], is_wanted)
    assert selectors.keys() == {*read, "node_cpu_seconds_total"}
    assert selectors["dc.coolant.flow"] == '{__name__="dc.coolant.flow"}'
    assert [mode in selectors["node_cpu_seconds_total"] for mode in ("idle", "softirq")] == [True, False]


@contextlib.contextmanager
def gateway(answer):
    """`answer(request)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("userinfo", "token", "header"),
    [("ops:s3cr%2Fet@", "", f"Basic {b64encode(b'ops:s3cr/et').decode()}"), ("", "s3cr-token", "Bearer s3cr-token")],
    ids=["password", "token"],
)
def test_credentials_are_sent_and_never_shown(userinfo, token, header):
    heard = []

    def answer(request):
        heard.append(request.headers["Authorization"])
        return 500, b'{"status":"error","error":"no tenant for s3cr%s"}' % (b"-token" if token else b"/et")

    with gateway(answer) as address:
        done = hallsight("explain", f"http://{userinfo}{address}", env=environment() | {remote.TOKEN_VARIABLE: token})
    assert (heard, done.returncode, done.stderr.count("\n")) == ([header], 1, 1)
    assert ("no tenant" in done.stderr, "s3cr" in done.stdout + done.stderr) == (True, False)


@pytest.mark.parametrize("url", ["http://ops:s3cr/et@127.0.0.1:1", "http://127.0.0.1:1/s3cr@x", "ops:s3cr@127.0.0.1:1"])
def test_a_malformed_url_is_not_repeated(explain, url):
    with pytest.raises(InputError, match="http://") as error:
        explain(url)
    assert "s3cr" not in str(error.value)


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (401, b"", "refused our credentials.*HALLSIGHT_STORE_TOKEN"),
        (404, b"not found", "/select/0/prometheus"),
        (200, b"<html>Log in", "no Prometheus query API here.*web page"),
        (302, b"", "redirects"),
        (200, b'{"status":"success","data":["up"]}', "no readings of dcgm-exporter"),
    ],
)
def test_what_is_not_our_store_says_so(explain, status, body, said):
    with gateway(lambda request: (status, body)) as address, pytest.raises(InputError, match=said):
        explain(f"http://{address}")


def test_a_refused_connection_says_so(explain):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(HallsightError, match="connection was refused"):
            explain(f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_a_store_that_refuses_every_size_ends_with_its_own_words(explain):
    def answer(request):
        if "label" in request.path:
            return 200, b'{"status":"success","data":["DCGM_FI_DEV_GPU_TEMP"]}'
        return 422, b'{"status":"error","error":"the number of series exceeds -search.maxUniqueTimeseries"}'

    with gateway(answer) as address, pytest.raises(HallsightError, match=r"even 15 s.*maxUniqueTimeseries"):
        explain(f"http://{address}", **RANGE)


def test_a_busy_store_is_asked_again_and_a_partial_answer_is_noted(victoria, explain, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0,))
    asked = []

    def answer(request):
        asked.append(parse_qs(urlsplit(request.path).query))
        if len(asked) == 3:
            return 502, b"bad gateway"
        return 200, b'{"isPartial":true,' + client.get(victoria + request.path).content[1:]

    with httpx.Client(trust_env=False) as client, gateway(answer) as address:
        found = explain(f"http://{address}/vmui/?extra_label=job=dcgm", start=str(START), end=str(START + 600))
    assert asked[2] == asked[3]
    assert all(each["extra_label"] == ["job=dcgm"] for each in asked)
    assert any("did not answer" in note for note in found["coverage"]["notes"])


def test_a_report_reads_prometheus_at_a_step(case, prometheus):
    asked = "--from", START, "--to", END, "--step", "5m", "--format", "json"
    done = hallsight("report", "usage", prometheus, *asked)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["summary"]["allocated_gpu_hours"] == pytest.approx(16 * 1.5, rel=0.07)
