"""The installed module.js files, loaded by SystemJS under Grafana's own libraries, with the real backend and engine."""

import re
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.grafana_plugin import READ, WRITE, engine, install, plugin, started  # noqa: F401
from tests.support.grafana_server import APP, FRONTEND, serving
from tests.support.programs import environment, free_port, program, unavailable

# ruff: noqa: F811 - fixtures are imported

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
REACT = {12: "18.", 13: "19."}


@pytest.fixture(scope="module")
def grafana(tmp_path_factory):
    if not (FRONTEND / "node_modules").is_dir():
        unavailable("Grafana's libraries are not installed; `make setup` does that")
    libraries = tmp_path_factory.mktemp("libraries")
    subprocess.run([program("node"), FRONTEND / "test/build-grafana.mjs", libraries], check=True)
    with serving(libraries) as server:
        yield server


@pytest.fixture(scope="module")
def variants(plugin, tmp_path_factory):
    with started(plugin) as backend:
        yield {"backend": (plugin, backend), "proxy": (install(tmp_path_factory.mktemp("proxy"), "--no-backend"), None)}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET, env=environment())


@pytest.fixture(scope="module", params=["12-backend", "13-backend", "13-proxy"])
def tab(request, grafana, variants, browser):
    """The libraries take seconds to load, so the tests share a tab."""
    version, variant = request.param.split("-")
    grafana.version, grafana.role, (grafana.plugin, grafana.backend) = version, "Editor", variants[variant]
    with browser.new_page(viewport={"width": 1400, "height": 1000}) as page:
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error.stack))
        page.on("console", lambda line: line.type == "error" and page.faults.append(f"{line.text} {line.location}"))
        page.on("request", lambda sent: sent.url.startswith(grafana.url) or page.faults.append(sent.url))
        page.goto(f"{grafana.url}/a/{APP}")
        assert page.evaluate("grafana.react").startswith(REACT[int(version)])
        yield page


@pytest.fixture
def page(tab, grafana, engine):
    grafana.settings = {"url": engine.url, "token": WRITE}
    yield tab
    ask(tab, "clear")
    faults, tab.faults[:] = list(tab.faults), []
    assert not faults


def ask(page, what, *arguments):
    return page.evaluate(f"(given) => grafana.{what}(...given)", list(arguments))


def forgive_refusals(page):
    ask(page, "clear")
    page.faults[:] = [each for each in page.faults if not re.search("status of (401|502)", each)]


def test_the_app_leads_from_the_hall_to_the_cause_and_takes_a_confirmation(page, engine):
    ask(page, "app")
    page.get_by_role("link", name=engine.incident["summary"]).first.click()
    expect(page).to_have_url(re.compile(rf"/a/{APP}\?page=incident&id={engine.incident['id']}"))
    expect(page.get_by_text(engine.incident["causes"][0]["action"]).first).to_be_visible()
    expect(page.locator("canvas").first).to_be_visible()
    with page.expect_response(re.compile("/corrections$")) as posted:
        page.get_by_role("button", name=re.compile("confirm", re.IGNORECASE)).first.click()
    assert posted.value.json()["corrections"][-1]["author"] == "operator"
    page.get_by_role("link", name=engine.gpu).first.click()
    expect(page.get_by_role("heading", name=engine.gpu).first).to_be_visible()
    page.go_back()
    expect(page.get_by_text(engine.incident["causes"][0]["action"]).first).to_be_visible()
    page.go_back()
    expect(page.locator("[data-rack]").first).to_be_visible()


def test_every_other_page_draws(page, engine):
    job, rack = engine.incident["jobs"][0]["id"], engine.incident["causes"][0]["location"]["rack"]
    node = engine.gpu.split("/")[0]
    views = {f"job&id={job}": engine.gpu, f"place&id={rack}&level=rack": node, f"entity&id={node}": job}
    for view, link in (views | {"job": job, "incident": engine.gpu, "anomalies": node}).items():
        ask(page, "app", f"?page={view}")
        expect(page.get_by_role("link", name=link).first).to_be_visible()
    ask(page, "app", "?page=sources")
    expect(page.get_by_role("heading", name="Targets").first).to_be_visible()


def test_the_fleet_page_gives_advice_and_a_download(page, engine):
    ask(page, "app", "?page=fleet")
    expect(page.get_by_role("article").first).to_contain_text(engine.gpu)
    page.get_by_role("tab", name="Health").click()
    expect(page.get_by_role("table", name="Health").get_by_role("link").first).to_have_text(engine.gpu)
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download as CSV").click()
    assert saved.value.path().read_text(encoding="utf-8-sig").splitlines()[1].startswith(f"{engine.gpu},gpu,")


def test_the_panels_draw_what_their_options_ask_for(page, engine):
    page.evaluate("(node) => (grafana.variables.node = node)", engine.gpu.split("/")[0])
    ask(page, "panel", "rootcause", {"entity": "$node"}, engine.start, engine.end)
    link = page.get_by_role("link", name=engine.incident["summary"])
    expect(link).to_have_attribute("href", f"/a/{APP}?page=incident&id={engine.incident['id']}")
    ask(page, "panel", "rootcause", {"which": "range"}, engine.start, engine.start + 1000)
    expect(page.get_by_text("No incident in this time range")).to_be_visible()

    ask(page, "panel", "anomaly", {"entity": "$node", "limit": 3}, engine.start, engine.end)
    worst = engine.get("anomalies", entity=engine.gpu.split("/")[0], limit=3)["anomalies"]
    expect(page.get_by_role("link")).to_have_text([each["entity"] for each in worst])

    rack = engine.incident["causes"][0]["location"]["rack"]
    ask(page, "panel", "rackmap", {"place": rack}, engine.start, engine.end)
    expect(page.locator("[data-rack]")).to_have_attribute(
        "aria-label", re.compile(f"{rack}: {engine.incident['severity']}")
    )


def test_an_engine_that_diagnoses_nothing_gives_no_good_news(page, engine):
    replies = {
        "coverage": {"diagnosing": False, "layers": [], "not_seen": [], "notes": []},
        "incidents": {"incidents": [], "more": False},
        "anomalies": {"anomalies": [], "more": False},
        "floor": engine.get("floor") | {"gpus": 0, "racks": []},
    }
    asked, said = re.compile(f"/v1/({'|'.join(replies)})"), page.get_by_text("Nothing is being diagnosed")
    page.route(asked, lambda route: route.fulfill(json=replies[asked.search(route.request.url)[1]]))
    try:
        for name, options in (("rootcause", {}), ("rootcause", {"which": "range"}), ("anomaly", {"outside": True})):
            ask(page, "clear")
            ask(page, "panel", name, options, engine.start, engine.end)
            expect(said).to_be_visible()
            expect(page.get_by_text(re.compile("No incident|No signal"))).to_have_count(0)
        for view in ("incident", "anomalies", "hall"):
            ask(page, "app", f"?page={view}")
            expect(said).to_be_visible()
        for figure in ("Open incidents", "GPU-hours being lost"):
            expect(page.locator("main")).to_contain_text(f"{figure}\N{EN DASH}")
    finally:
        ask(page, "clear")
        page.unroute(asked)


@pytest.mark.parametrize("tab", ["13-backend"], indirect=True)
def test_a_panel_warns_of_an_engine_that_hangs_however_often_the_dashboard_refreshes(page, browser, grafana, engine):
    def refresh(seconds):
        with own.expect_request(asked):
            ask(own, "panel", "rootcause", {"which": "range"}, engine.start, engine.end + 1000 * seconds, False)

    asked, held = re.compile("/v1/incidents"), []
    with browser.new_page() as own:  # the shared tab keeps the real clock
        own.clock.install()
        own.goto(f"{grafana.url}/a/{APP}")
        refresh(0)
        card, warning = own.get_by_role("article"), own.get_by_role("alert", name="not answering")
        expect(card).to_be_visible()
        own.route(asked, lambda route: held.append(route))
        for seconds in range(5, 40, 5):
            refresh(seconds)
            own.clock.fast_forward(5000)
        refresh(40)
        expect(warning).to_contain_text("What is shown is from")
        expect(card).to_be_visible()
        own.unroute(asked)
        refresh(45)
        expect(warning).to_have_count(0)


def test_a_page_and_a_panel_say_whether_it_is_the_engine_or_the_token(page, grafana, engine):
    for settings, title, said in [
        ({"token": "wrong"}, "The token is wrong", "says that the token is wrong"),
        ({"url": f"http://127.0.0.1:{free_port()}"}, "not answering", "is down"),
    ]:
        grafana.settings |= settings
        ask(page, "panel", "rootcause", {}, engine.start, engine.end)
        expect(page.get_by_role("alert", name=title)).to_contain_text(said)
        ask(page, "app")
        expect(page.get_by_role("link", name=re.compile("settings", re.IGNORECASE)).first).to_be_visible()
        expect(page.get_by_text(said).first).to_be_visible()
    forgive_refusals(page)


def test_the_settings_page_keeps_a_token_until_it_is_reset(page, grafana, engine):
    grafana.settings = {"url": "", "token": "wrong"}
    ask(page, "settings", {"secureJsonFields": {"token": True}})
    page.get_by_label("Engine URL").fill(f"{engine.url}/")
    page.get_by_role("button", name="Save and test").click()
    expect(page.get_by_role("alert")).to_contain_text("token is wrong")
    assert grafana.settings == {"url": engine.url, "token": "wrong"}
    page.get_by_role("button", name="Reset").click()
    page.get_by_label("Token").fill(READ)
    page.get_by_role("button", name="Save and test").click()
    expect(page.get_by_text("The engine answers")).to_be_visible()
    forgive_refusals(page)


@pytest.mark.parametrize("tab", ["12-backend", "13-backend"], indirect=True)
def test_the_data_source_runs_what_its_editor_writes(page, engine):
    def answered(query):
        return ask(page, "query", query, engine.start, engine.end)

    ask(page, "queryEditor")
    expect(page.get_by_text("Count by")).to_be_visible()
    assert answered(page.evaluate("edited"))["frames"] == [{"open_incidents": [1]}]
    page.get_by_role("radio", name="Series").check()
    page.get_by_label("Metric").fill("hw_power_watts")
    page.get_by_label("Entity").fill("$gpu")
    assert "$gpu" in answered(page.evaluate("edited"))["errors"][0]
    page.evaluate("(gpu) => (grafana.variables.gpu = gpu)", engine.gpu)
    (frame,) = answered(page.evaluate("edited"))["frames"]
    span = {"from": engine.start, "to": engine.end}
    (curve,) = engine.get("series", metric="hw_power_watts", entity=engine.gpu, **span)["series"]
    assert frame["hw_power_watts"] == [value for _, value in curve["points"]]
    assert answered(None)["frames"][0]["time"] == [engine.began]

    ask(page, "configEditor")
    page.get_by_label("Engine URL").fill(engine.url)
    page.get_by_label("Token").fill(READ)
    edited = page.evaluate("edited")
    assert (edited["jsonData"], edited["secureJsonData"]) == ({"url": engine.url}, {"token": READ})
