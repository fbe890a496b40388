"""Queries that Hallsight writes, put to a real VictoriaMetrics with its own limits, and to a real Prometheus."""

import json
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from hallsight.correlation import signals
from hallsight.correlation.evidence import fact
from hallsight.model.catalogue import part
from hallsight.pipeline.settings import ClientTls
from hallsight.service.api.series import History, series
from hallsight.store.history import Grid, Selection, TooMuchError
from hallsight.store.history_victoria import VictoriaHistory
from tests.support.dashboards import prometheus_with
from tests.support.engine import Tape
from tests.support.programs import eventually
from tests.support.victoria import victoria_metrics

T0 = 1_700_000_010
NODES = [f"gpu-{number:04}.hall-a.example" for number in range(1250)]
WATTS = 700


def line(name, node, times, values):
    labels = {"__name__": name, "dc_device": node, "hw_id": f"GPU-{node}-0", "hw_name": "gpu0", "hw_type": "gpu"}
    return json.dumps({"metric": labels, "timestamps": [1000 * (T0 + each) for each in times], "values": values})


@pytest.fixture(scope="module")
def victoria(tmp_path_factory):
    lines = [line("hw_power_watts", node, [0], [WATTS]) for node in NODES]
    times = range(7, 900, 30)
    lines.append(line("hw_energy_joules_total", NODES[0], times, [WATTS * each for each in times]))
    with victoria_metrics(tmp_path_factory.mktemp("victoria")) as store:
        httpx.post(f"{store.url}/api/v1/import", content="\n".join(lines), trust_env=False).raise_for_status()
        eventually(lambda: len(store.export('{hw_name="gpu0"}')) == len(lines))
        yield store


@pytest.fixture(scope="module")
def prometheus(victoria, tmp_path_factory):
    with prometheus_with(tmp_path_factory.mktemp("prometheus"), victoria.export("hw_energy_joules_total")) as url:
        yield SimpleNamespace(url=url)


@pytest.fixture
def stored(request):
    return request.getfixturevalue(getattr(request, "param", "victoria"))


@pytest.fixture
async def backend(stored):
    """Of a job that holds a GPU on every node. Nothing is in memory."""
    held = [SimpleNamespace(device=node, gpu="gpu0", uuid="") for node in NODES]
    store = VictoriaHistory(stored.url, "prometheus", {}, ClientTls().context())
    yield SimpleNamespace(store=store, newest=T0 + 900, processors=[], allocations=lambda job: held)
    await store.close()


async def test_a_job_of_any_size_has_its_history(backend):
    found = await series(backend, History(metric="hw.power", job="7"))
    assert (found["source"], found["warning"]) == ("victoriametrics", None)
    assert [(each["labels"]["dc_device"], each["points"]) for each in found["series"]] == [
        (node, [(T0, WATTS)]) for node in NODES
    ]


async def test_the_limit_on_series_holds_for_all_of_its_nodes_together(backend):
    everything = Selection(signals.POWER.metric, dict.fromkeys(NODES, frozenset()))
    with pytest.raises(TooMuchError):
        await backend.store.curves(everything, Grid(T0, T0, 30), len(NODES) - 1)


@pytest.mark.parametrize("stored", ["victoria", "prometheus"], indirect=True)
@pytest.mark.parametrize("step", [10, 30, 45, 100, 400])
async def test_a_rate_is_right_wherever_the_samples_fall_in_its_steps(backend, step):
    found = await series(backend, History(metric="hw.energy", job="7", rate=True, step=step))
    (curve,) = found["series"]
    times, watts = np.array(curve["points"]).T
    assert (found["source"], set(times % step)) == ("victoriametrics", {0})
    assert len(times) >= 900 // max(step, 30) - 2
    assert watts == pytest.approx(WATTS)
    assert curve["labels"].keys() == {"dc_device", "hw_id", "hw_name", "hw_type"}


async def test_victoriametrics_gives_the_time_of_a_sample_that_is_long_before_its_steps_end(backend):
    energy = Selection(part.ENERGY, {NODES[0]: frozenset()})
    (curve,) = await backend.store.curves(energy, Grid(T0 + 3000, T0 + 3000, 3600), 1, exact=True)
    assert (curve.times.tolist(), curve.values.tolist()) == ([T0 + 877], [WATTS * 877])


def test_the_evidence_of_a_large_job_has_a_query_that_a_store_takes_and_that_names_the_culprit(victoria):
    tape = Tape(1)
    for node in NODES:
        tape.field(node, 0, "POWER_USAGE", WATTS)
    scene = tape.engine().scene
    *others, culprit = sorted(range(len(NODES)), key=lambda number: scene.hall.gpus[number].device)
    query = fact(scene, "", signals.POWER, [culprit], {"the rest of the job": others}).query
    found = [labels["dc_device"] for labels, _ in victoria.query(query, time=T0)]
    assert (len(found), NODES[-1] in found, query.endswith("# 100 of 1,250 devices")) == (100, True, True)
