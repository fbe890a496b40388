"""The console in Chromium, against the demo and against `hallsight run`."""

import csv
import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watched
from tests.support.programs import HALLSIGHT, eventually, free_port, running

READ, WRITE = "read-marker-31ce", "write-marker-8a02"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def demo(browser):
    port = free_port()
    with (
        running([HALLSIGHT, "demo", "--listen", f"127.0.0.1:{port}"], port) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False, timeout=60) as api,
    ):

        def slowdowns():
            assert process.poll() is None, process.log.read_text()
            found = api.get("/incidents", params={"kind": "slowdown", "state": "open"}).json()["incidents"]
            api.by_cause = {each["causes"][0]["cause"]: each for each in found if each["jobs"]}
            return api.by_cause.keys() >= {"cooling.contact", "cooling.supply", "fabric.errors"}

        eventually(lambda: "live" in process.log.read_text() or process.poll() is not None, 200)
        eventually(slowdowns, 100)
        api.url, api.log = f"http://127.0.0.1:{port}", process.log
        yield api


@pytest.fixture
def page(browser, demo):
    with watched(browser, demo.url) as opened:
        yield opened
        assert opened.faults == []


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=isinstance(name, str))


def arrived(page, title):
    expect(page.get_by_role("heading", level=1)).to_contain_text(title)


def view(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def test_from_the_hall_to_the_incident_its_rack_node_and_gpu(page, demo):
    cause = demo.by_cause["cooling.contact"]["causes"][0]
    gpu, rack, node = cause["entity"], cause["location"]["rack"], cause["entity"].partition("/")[0]
    page.goto("/")
    expect(page.get_by_role("article").first).to_contain_text("Critical")
    link(panel(page, "Open incidents"), re.compile(f"^{re.escape(node)}.* overheats")).click()
    arrived(page, gpu)
    expect(panel(page, "What to do")).to_contain_text(cause["action"])
    expect(panel(page, "From the cause to the jobs").get_by_role("link")).to_contain_text([gpu, "Job "])
    expect(panel(page, "Evidence").locator("canvas").first).to_be_visible()

    link(page.get_by_role("navigation", name="Place"), rack).click()
    arrived(page, rack)
    expect(panel(page, "Elevation").locator(f'a[aria-label^="{gpu}: critical"]')).to_be_visible()
    link(panel(page, "Elevation"), node).click()
    arrived(page, node)
    panel(page, "GPUs").locator('a[aria-label*=": critical"]').click()
    arrived(page, gpu)
    expect(panel(page, "Signals").locator("figure").first).to_contain_text(re.compile(r"core 8\d °C"))
    expect(link(panel(page, "Connections"), re.compile("^cdu-"))).to_be_visible()
    page.go_back()
    expect(panel(page, "GPUs")).to_be_visible()


def test_from_a_job_to_its_culprit(page, demo):
    incident = demo.by_cause["cooling.contact"]
    gpu, (job,) = incident["causes"][0]["entity"], incident["jobs"]
    page.goto("/")
    link(panel(page, "Running jobs"), re.compile(f"^{job['id']}")).click()
    expect(page.get_by_role("alert")).to_contain_text(gpu)
    heat = panel(page, "Its GPUs over time")
    expect(heat.get_by_role("link")).to_have_count(job["gpus"])
    # The scale runs from dark to light, so in the newest column the hottest row is the lightest.
    drawn = page.wait_for_function(
        """rows => {
            const canvas = document.querySelector('canvas[role=img]');
            const height = canvas.height / rows, context = canvas.getContext('2d');
            const column = context.getImageData(canvas.width - 2, 0, 1, canvas.height).data;
            const green = row => column[4 * (row * height + 2) + 1];
            const greens = [...Array(rows).keys()].map(green);
            return Math.max(...greens) > 0 && { lightest: greens.indexOf(Math.max(...greens)) };
        }""",
        arg=job["gpus"],
    )
    expect(heat.get_by_role("link").nth(drawn.json_value()["lightest"])).to_have_accessible_name(f"{gpu}, culprit")
    link(heat, re.compile("culprit$")).click()
    arrived(page, gpu)


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_kind_of_page_draws(page, demo, theme):
    cdu, cable = (demo.by_cause[cause]["causes"][0] for cause in ("cooling.supply", "fabric.errors"))
    pdu = demo.get("/entities", params={"kind": "pdu"}).json()["matches"][0]["entity"]
    switch = demo.get("/entities", params={"kind": "switch"}).json()["matches"][0]["entity"]
    pages = {
        f"page=place&id={cdu['location']['room']}": ("Racks", "tbody tr"),
        "page=place": ("Devices in no rack", "li"),
        f"page=entity&id={cdu['entity']}": ("Racks that depend on it", "[data-rack]"),
        f"page=entity&id={pdu}": ("Signals", "canvas"),
        f"page=entity&id={switch}": ("Cables", "tbody tr"),
        f"page=entity&id={cable['entity']}": (f"Signals at {cable['entity']}", "canvas"),
        "page=incident": ("Incidents", "article"),
        "page=job": ("Jobs", "tbody tr"),
        "page=anomalies": ("Anomalies", "polyline"),
        "page=sources": ("Targets", "tbody tr"),
    }
    page.goto(f"/?theme={theme}")
    for query, (title, drawn) in pages.items():
        go = "url => { history.pushState(null, '', url); dispatchEvent(new Event('popstate')) }"
        page.evaluate(go, f"/?{query}&theme={theme}")
        expect(panel(page, title).locator(drawn).first).to_be_visible()
        expect(page.locator("[aria-busy=true], [role=alert]")).to_have_count(0)
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red > 128) == (theme == "light")


@pytest.fixture
def fleet(page, demo):
    eventually(lambda: "The Fleet page now has" in demo.log.read_text(), 200)
    page.goto("/?page=fleet")
    return page


def figure(page, title):
    return page.locator("dl > div").filter(has=page.get_by_text(title, exact=True)).locator("b")


def test_every_report_has_a_view(fleet, demo):
    reports = demo.get("/reports").json()["reports"]
    assert len(reports) == 10
    for report in reports:
        fleet.get_by_role("tab", name=report["title"], exact=True).click()
        expect(panel(fleet, report["title"]).locator("tbody tr, article").first).to_be_visible()
        if report["name"] in ("advice", "usage", "energy"):
            expect(fleet.locator("canvas")).to_be_visible()
        elif report["name"] not in ("risk", "placement"):  # the demo has too few faults, and no NVLink domains
            expect(fleet.locator("figure i").first).to_be_visible()
        expect(fleet.locator("[aria-busy=true], [role=alert]")).to_have_count(0)


def test_advice_leads_to_its_evidence(fleet, demo):
    expect(figure(fleet, "Capacity")).to_contain_text("full by about")
    fleet.get_by_label("Kind").select_option("drain")
    expect(fleet.get_by_role("article").filter(has_text="Reclaim")).to_have_count(0)
    action = fleet.get_by_role("article").filter(has=link(fleet, "gpu-003/gpu5"))
    expect(action).to_contain_text("Drain gpu-003")
    link(action, "Its latest incident").click()
    assert view(fleet)["id"] == demo.by_cause["cooling.contact"]["id"]


def test_a_period_follows_the_user_but_does_not_cut_what_risk_learns_from(fleet, demo):
    fleet.get_by_role("tab", name="Cost").click()
    fleet.get_by_label("Period").select_option("Last 7 days")
    fleet.get_by_label("Last day").fill(day := f"{datetime.now(UTC) - timedelta(days=3):%Y-%m-%d}")
    with fleet.expect_response(re.compile("reports/cost.*from=.*to=")) as asked:
        fleet.keyboard.press("Enter")
    report = asked.value.json()
    assert datetime.fromisoformat(report["to"]) == datetime.fromisoformat(f"{day}T00:00Z") + timedelta(days=1)
    expect(figure(fleet, "Charge")).to_have_text(f"{report['summary']['charge']:,.0f}")
    with fleet.expect_download() as saved:
        fleet.get_by_role("button", name="Download as CSV").click()
    rows = list(csv.DictReader(saved.value.path().read_text().splitlines()))
    assert [float(row["charge"]) for row in rows] == [row["charge"] for row in report["rows"]]
    fleet.get_by_label("Or a billing month").fill("2020-02")
    fleet.keyboard.press("Enter")
    expect(fleet.get_by_text("From 2020-02-01 00:00 to 2020-03-01 00:00 UTC")).to_be_visible()
    with fleet.expect_request(re.compile("reports/risk")) as asked:
        fleet.get_by_role("tab", name="Failure risk").click()
    assert ("from=" in asked.value.url, "to=" in asked.value.url, view(fleet)["from"]) == (False, True, "now-7d")


def test_a_reports_table_sorts_filters_and_opens_one_parts_record(fleet):
    fleet.get_by_role("tab", name="Inventory").click()
    table = panel(fleet, "Inventory")
    table.get_by_label("Filter").fill("96.00.74")
    expect(table.locator("tbody tr")).to_have_count(8)
    table.get_by_role("button", name="GPU", exact=True).dblclick()
    expect(table.locator("tbody tr").first).to_contain_text("gpu-009/gpu7")
    link(table, "SIM10071").click()
    expect(fleet.get_by_label("Serial, UUID or name")).to_have_value("SIM10071")
    expect(panel(fleet, "Record")).to_contain_text("pdu-r03a, pdu-r03b")
    fleet.get_by_label("Serial, UUID or name").fill(MARKUP)
    fleet.keyboard.press("Enter")
    expect(fleet.get_by_role("alert")).to_contain_text("No part has")
    assert [each for each in fleet.faults if "400" not in each] == []
    fleet.faults.clear()


def test_the_view_is_in_the_url(page, demo):
    incident = demo.by_cause["cooling.supply"]
    cdu = incident["causes"][0]["entity"]
    (rack,) = demo.get("/floor", params={"supplier": cdu, "racked": True}).json()["racks"]
    assert {device["severity"] for device in rack["devices"] if device["gpus"]} == {"critical"}
    page.goto("/")
    page.get_by_role("radio", name="Temperature").check()
    page.get_by_label("Outline the racks of").select_option(cdu)
    page.get_by_role("button", name="Light theme").click()
    page.wait_for_url(re.compile("theme=light"))
    assert view(page) == {"colour": "temperature", "outline": cdu, "theme": "light"}
    page.reload()
    expect(page.get_by_role("radio", name="Temperature")).to_be_checked()
    expect(link(page, re.compile(f", on {cdu}$"))).to_contain_text(rack["name"])

    link(panel(page, "Open incidents"), re.compile(f"^{cdu} ")).click()
    chart = panel(page, "Evidence").locator(".u-over").first

    def zoomed():  # a refresh may redraw the chart under the mouse
        chart.drag_to(chart, source_position={"x": 100, "y": 20}, target_position={"x": 300, "y": 20})
        return "to" in view(page)

    eventually(zoomed, 60)
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    assert (int(view(page)["from"]) < int(view(page)["to"]), view(page)["theme"]) == (True, "light")


def test_the_keyboard_alone_finds_a_gpu_and_a_rack(page, demo):
    gpu = demo.by_cause["cooling.contact"]["causes"][0]["entity"]
    uuid = demo.get(f"/entities/{gpu}").json()["allocations"][0]["uuid"]
    second = [each["name"] for each in demo.get("/floor").json()["racks"] if each["name"]][1]
    page.goto("/")
    page.locator('[data-rack][tabindex="0"]').focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    arrived(page, second)
    page.get_by_role("textbox", name="Search").fill(uuid[4:20])
    expect(page.get_by_role("search").get_by_role("link")).to_have_count(1)
    page.keyboard.press("Enter")
    arrived(page, gpu)


def test_a_correction_is_kept_and_shown_as_text(page, demo):
    incident = demo.by_cause["fabric.errors"]
    page.goto(f"/?page=incident&id={incident['id']}")
    page.get_by_role("button", name="Confirm").click()
    expect(panel(page, "Was this right?")).to_contain_text("Confirmed")
    page.get_by_role("button", name="Correct", exact=True).click()
    page.get_by_label("What it really was").select_option("fabric.flap")
    page.get_by_label("Note").fill(MARKUP)
    page.get_by_role("button", name="Save").click()
    expect(panel(page, "Was this right?")).to_contain_text(f"Corrected to fabric.flap: {MARKUP}")
    said = demo.get(f"/incidents/{incident['id']}").json()["corrections"]
    assert [(each["verdict"], each["note"]) for each in said] == [("confirmed", ""), ("wrong", MARKUP)]


def test_what_is_not_known_is_shown_neither_as_zero_nor_as_sound(page, demo):
    """A job that is known by its step time alone, and nodes that once reported and are silent now."""
    incident, floor = demo.by_cause["cooling.contact"], demo.get("/floor").json()
    (job,) = jobs = [each | {"gpus": None} for each in incident["jobs"]]
    incident = incident | {"jobs": jobs, "lost_gpu_hours": None}
    summary = demo.get(f"/jobs/{job['id']}").json() | {"gpus": None}
    rack = next(each for each in floor["racks"] if each["gpus"])
    silent = dict.fromkeys(("severity", "temperature_celsius", "power_watts", "busy"))
    node = next(each for each in rack["devices"] if each["gpus"]) | silent
    replies = {
        "incidents": {"incidents": [incident], "more": True},
        f"incidents/{incident['id']}": incident,
        "jobs": {"jobs": [summary], "more": False},
        f"jobs/{job['id']}": summary,
        "floor": floor | {"racks": [rack | {"devices": [node]}]},
    }

    def answer(route):
        reply = replies.get(urlsplit(route.request.url).path.removeprefix("/api/v1/"))
        return route.fulfill(json=reply) if reply else route.continue_()

    page.route("**/api/v1/**", answer)
    page.goto("/")
    unknown = "\N{EN DASH}"
    expect(page.locator('[data-rack] [style*="flex: 4"]')).to_have_css("background-image", re.compile("gradient"))
    expect(figure(page, "Open incidents")).to_have_text("1+")
    expect(figure(page, "GPU-hours being lost")).to_have_text(unknown)
    expect(panel(page, "Running jobs").get_by_role("cell", name="0", exact=True)).to_have_count(0)
    link(panel(page, "Running jobs"), re.compile(f"^{job['id']}")).click()
    arrived(page, f"Job {job['id']}")
    expect(figure(page, "GPUs")).to_have_text(unknown)
    page.goto(f"/?page=incident&id={incident['id']}")
    expect(figure(page, "GPU-hours lost")).to_have_text(unknown)
    expect(panel(page, "From the cause to the jobs")).not_to_contain_text("0 GPUs")


@contextmanager
def guarded(folder):
    """One device, which is down and has markup in its row of the map."""
    (folder / "devices.csv").write_text(f"name,kind,rack,model\nnode-1,node,{MARKUP},{MARKUP}\n")
    port, target = free_port(), {"endpoint": f"http://127.0.0.1:{free_port()}/metrics", "device": "node-1"}
    pipeline = {"receivers": ["dcgm"], "processors": ["location", "correlation"]}
    api = {"endpoint": f"127.0.0.1:{port}", "read_token": READ, "write_token": WRITE}
    config = {
        "site": {"path": str(folder)},
        "receivers": {"dcgm": {"collection_interval": "1s", "targets": [target]}},
        "processors": {"location": {}, "correlation": {}},
        "service": {"api": api, "pipelines": {"metrics": pipeline}},
    }
    (folder / "h.yaml").write_text(json.dumps(config))
    with running([HALLSIGHT, "run", "-c", folder / "h.yaml"], port) as process:
        yield process, f"http://127.0.0.1:{port}"


def test_it_says_whether_the_token_is_wrong_the_name_unknown_or_the_engine_down(browser, tmp_path):
    with guarded(tmp_path) as (process, url), watched(browser, url) as page:
        page.goto("/")
        for token, title in (("guess", "This Hallsight needs a token"), (READ, "The token is wrong")):
            panel(page, title).get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        expect(panel(page, "Open incidents")).to_contain_text("no GPU has been diagnosed yet")
        page.locator("[data-rack]").click()
        arrived(page, MARKUP)
        link(panel(page, "Elevation"), "node-1").click()
        expect(panel(page, "Details")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

        page.goto("/?page=entity&id=node-2")
        expect(page.get_by_role("alert")).to_contain_text("did you mean 'node-1'?")
        page.get_by_role("tab", name="Sources").click()
        expect(panel(page, "Targets").locator("tbody tr")).to_contain_text(re.compile("Down.*refused"))
        assert READ not in page.url

        process.terminate()
        process.wait()
        page.get_by_role("tab", name="Hall").click()
        expect(page.get_by_role("alert")).to_contain_text("engine is not answering")
        assert [each for each in page.faults if not re.match(r"40[14] |Failed to load resource", each)] == []


def test_it_asks_for_the_write_token_when_a_correction_is_refused(browser, demo):
    refusal = {"error": "this token only reads; writing takes `service.api.write_token`"}
    with watched(browser, demo.url) as page:
        page.route(
            "**/corrections",
            lambda route: (
                route.continue_()
                if route.request.headers.get("authorization") == f"Bearer {WRITE}"
                else route.fulfill(status=403, json=refusal)
            ),
        )
        page.goto(f"/?page=incident&id={demo.by_cause['cooling.supply']['id']}")
        page.get_by_role("button", name="Confirm").click()
        panel(page, "Corrections need the write token").get_by_label("Token").fill(WRITE)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Confirm").click()
        expect(panel(page, "Was this right?")).to_contain_text("Confirmed")
