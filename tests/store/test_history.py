import json
from math import nan

import httpx
import numpy as np
import pytest

from hallsight.model.attributes import attributes, device_resource
from hallsight.model.catalogue import part
from hallsight.model.frame import Frame, Layout, Series
from hallsight.pipeline.settings import ClientTls
from hallsight.store.history import Grid, MemoryHistory, Selection, TooMuchError
from hallsight.store.history_victoria import VictoriaHistory
from hallsight.wire import victoria_writer
from tests.support.programs import eventually
from tests.support.victoria import victoria  # noqa: F401

T0 = 1_700_000_010
HOSTILE = 'a.b"} or {x=~".*\\'


def frame(device, second, *values):
    gpus = [attributes({"hw.id": f"GPU-{n}", "hw.name": f"gpu{n}"}) for n in range(len(values))]
    layout = Layout.of(Series(part.POWER, device_resource(device, "node"), gpu) for gpu in gpus)
    return Frame(layout, (T0 + second) * 10**9, np.array(values, dtype=float))


def plain(curves):
    return {dict(c.labels)["hw_name"]: list(zip(c.times - T0, c.values, strict=True)) for c in curves}


def test_each_step_keeps_its_last_known_sample_whatever_the_order():
    history = MemoryHistory(10_000, 30)
    for each in [(20, 2, nan), (10, 1, 7), (90, 3, nan), (90, 3, nan), (50, nan, 8)]:
        history.add(frame("n1", *each))
    everything, grid = Selection(part.POWER, {"n1": frozenset()}), Grid(T0, T0 + 90, 30)
    assert plain(history.curves(everything, grid, 9)) == {"gpu0": [(30, 2), (90, 3)], "gpu1": [(30, 7), (60, 8)]}
    assert [(point.time_ns // 10**9 - T0, point.value) for point in history.latest("n1")] == [(90, 3)]
    with pytest.raises(TooMuchError):
        history.curves(everything, grid, 1)


def test_memory_is_bounded_and_the_oldest_goes_first():
    history = MemoryHistory(2000, 30)
    for step in range(500):
        history.add(frame(f"n{step // 10}", 30 * step, step, step))
        assert history.size <= 2000
    assert set(history.devices()) == {"n47", "n48", "n49"}
    assert history.latest("n49")[0].value == 499


@pytest.mark.parametrize("naming", ["prometheus", "otel"])
async def test_a_real_store_gives_what_memory_does_and_names_stay_text(victoria, naming):  # noqa: F811
    lookalike, history = HOSTILE.replace(".", "x", 1), MemoryHistory(10_000, 30)
    frames = [frame(device, s, s, 2 * s) for device in (HOSTILE, lookalike) for s in (10, 20, 50, 170)]
    for each in frames:
        history.add(each)
    for payload in victoria_writer.requests(frames, naming, 2**20):
        httpx.post(f"{victoria.url}/api/v1/import", content=payload.body, trust_env=False).raise_for_status()
    name = json.dumps(part.POWER.name if naming == "otel" else part.POWER.portable_name)
    eventually(lambda: len(victoria.export(f"{{__name__={name}}}")) == 4)
    store = VictoriaHistory(f"{victoria.url}/api/v1/import", naming, {}, ClientTls().context())
    for called in ("gpu1", "GPU-1"):
        asked = (Selection(part.POWER, {HOSTILE: frozenset([called])}), Grid(T0, T0 + 300, 30), 9)
        stored, remembered = await store.curves(*asked), history.curves(*asked)
        assert plain(stored) == plain(remembered) == {"gpu1": [(30, 40), (60, 100), (180, 340)]}
        assert [each.labels for each in stored] == [each.labels for each in remembered]
        assert plain(await store.curves(*asked, exact=True)) == {"gpu1": [(20, 40), (50, 100), (170, 340)]}
    await store.close()
