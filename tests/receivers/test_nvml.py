"""The real pynvml, in its child process, over a stub of NVIDIA's library."""

import asyncio
import ctypes
import struct
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pynvml
import pytest
from pydantic import ValidationError

from hallsight.correlation.engine import Engine
from hallsight.errors import SourceError
from hallsight.model.event import Event
from hallsight.pipeline.components import Context
from hallsight.receivers.dcgm import DcgmReceiver
from hallsight.receivers.nvml.driver import Driver
from hallsight.receivers.nvml.readings import read
from hallsight.receivers.scraping import ScrapeSettings
from tests.support.nvml import Node, build_stub
from tests.support.programs import ROOT, hallsight
from tests.support.readings import select, value, values

XID = "[500.10] NVRM: Xid (PCI:0000:4e:00): {}, made-up detail"
# The stub's first GPU as dcgm-exporter would print it.
LABELS = (
    'gpu="0",UUID="GPU-a",pci_bus_id="00000000:4E:00.0",modelName="NVIDIA H100",DCGM_FI_DRIVER_VERSION="580.65.06",'
    'DCGM_FI_DEV_SERIAL="165",DCGM_FI_DEV_VBIOS_VERSION="96.00.74",DCGM_FI_DEV_MINOR_NUMBER="3",'
    'DCGM_FI_DEV_FABRIC_CLUSTER_UUID="abababab-abab-abab-abab-abababababab",DCGM_FI_DEV_FABRIC_CLIQUE_ID="7"'
)
SCRAPE = """
    DEV_SM_CLOCK=1755 DEV_MEM_CLOCK=2619 DEV_MAX_SM_CLOCK=1980 DEV_CLOCKS_EVENT_REASONS=36 DEV_GPU_TEMP=61
    DEV_MEMORY_TEMP=55 DEV_GPU_TEMP_LIMIT=26 DEV_SHUTDOWN_TEMP=92 DEV_SLOWDOWN_TEMP=89 DEV_MEM_MAX_OP_TEMP=95
    DEV_GPU_MAX_OP_TEMP=87 DEV_POWER_USAGE=251 DEV_ENFORCED_POWER_LIMIT=600 DEV_POWER_MGMT_LIMIT=650
    DEV_POWER_MGMT_LIMIT_DEF=700 DEV_TOTAL_ENERGY_CONSUMPTION=9000000000 DEV_POWER_VIOLATION=6000000000
    DEV_THERMAL_VIOLATION=200000000000000 DEV_GPU_UTIL=98 DEV_MEM_COPY_UTIL=40 DEV_FB_TOTAL=81920 DEV_FB_USED=1024
    DEV_FB_RESERVED=512 DEV_FB_FREE=80384 DEV_ECC_SBE_VOL_TOTAL=3 DEV_ECC_DBE_VOL_TOTAL=2 DEV_ECC_SBE_AGG_TOTAL=13
    DEV_ECC_DBE_AGG_TOTAL=12 DEV_CORRECTABLE_REMAPPED_ROWS=5 DEV_UNCORRECTABLE_REMAPPED_ROWS=2 DEV_ROW_REMAP_PENDING=1
    DEV_ROW_REMAP_FAILURE=0 DEV_PCIE_REPLAY_COUNTER=12 DEV_PCIE_LINK_WIDTH=8 DEV_PCIE_MAX_LINK_WIDTH=16
    DEV_PCIE_LINK_GEN=4 DEV_PCIE_MAX_LINK_GEN=5 DEV_NVLINK_ERROR_DL_CRC=40 DEV_XID_ERRORS=0 PROF_GR_ENGINE_ACTIVE=0.9
    PROF_PIPE_TENSOR_ACTIVE=0.5 PROF_PCIE_TX_BYTES=104857600
"""


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    return build_stub(tmp_path_factory.mktemp("lib"))


@pytest.fixture
def node(stub, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stub))
    monkeypatch.setenv("NVML_STUB", str(tmp_path))
    return Node(tmp_path)


def incidents_from(frame, events=()):
    """What diagnosis makes of ten minutes of this frame."""
    engine, minute = Engine(), 60 * 10**9
    frames = [replace(frame, time_ns=frame.time_ns + n * minute // 6) for n in range(60)]
    engine.replay([frames[0], *(replace(event, time_ns=frame.time_ns) for event in events), *frames[1:]])
    engine.finish()
    return engine.incidents()


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.02)


async def test_the_series_and_values_are_those_of_dcgm(node, tmp_path):
    lines = [f"DCGM_FI_{each.replace('=', '{' + LABELS + '} ')}\n" for each in SCRAPE.split()]
    (tmp_path / "scrape").write_text("".join(lines))
    dcgm = DcgmReceiver(ScrapeSettings.model_validate({}, context={"saved_reply": True}), Context("dcgm"))
    theirs = dcgm.read_saved(tmp_path / "scrape", "gpu-007", 1).frame
    async with node.polling() as poll:
        first, second = await poll(), await poll()
    ours = {each.series: each.value for each in first.frame.points() if ("hw.id", "GPU-a") in each.series.attributes}
    assert ours == pytest.approx({each.series: each.value for each in theirs.points()})
    assert second.frame.layout is first.frame.layout
    assert (first.notes, first.events) == ([], [])


async def test_mig_is_one_board_and_its_instances(node):
    async with node.polling() as poll:
        frame = (await poll()).frame
    assert value(frame, "hw_power_watts", hw_id="GPU-b") == 251
    sizes = select(frame, "hw_gpu_memory_limit_bytes", hw_id="GPU-b")
    found = [(labels["dc_gpu_instance"], labels["dc_gpu_instance_profile"], size / 2**30) for labels, size in sizes]
    assert found == [("1", "3g.40gb", 40), ("9", "1g.10gb", 10)]
    assert values(frame, "dc_gpu_engine_activity_ratio", hw_id="GPU-b") == pytest.approx([0.89, 0.81])
    assert values(frame, "hw_gpu_utilization_ratio", hw_id="GPU-b") == []
    assert values(frame, "hw_temperature_celsius", hw_id="GPU-b") == [61]  # its memory reads 0: no sensor


async def test_wild_values_and_partial_sums_are_unknown_and_traffic_is_a_rate(node):
    node.set("traffic")
    async with node.polling() as poll:
        await poll()
        node.set("wild")
        node.set("link-down")
        later = await poll()
    assert later.dropped == {"wild": 2}
    assert values(later.frame, "hw_temperature_celsius", hw_sensor_location="core") == []
    assert values(later.frame, "dc_nvlink_errors_total") == []
    assert value(later.frame, "dc_nvlink_combined_throughput_bytes_per_second", hw_id="GPU-a") > 0


@pytest.mark.parametrize("uuid", [b"GPU-a", "GPU-a"])
def test_one_unsupported_call_or_an_older_binding_loses_nothing_else(uuid):
    def unsupported(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    fake = SimpleNamespace(
        NVMLError=pynvml.NVMLError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda _: 1,
        nvmlDeviceGetUUID=lambda _: uuid,
        nvmlDeviceGetSerial=unsupported,
        nvmlDeviceGetPowerUsage=lambda _: 251000,
    )
    frame = read(Driver(fake).read(), (), {}, 1).frame
    assert value(frame, "hw_power_watts", hw_id="GPU-a") == 251
    assert select(frame, "dc_part_info") == [({"hw_id": "GPU-a", "hw_name": "gpu0", "hw_type": "gpu"}, 1)]
    assert frame.known() == 2


def binding(**calls):
    one_gpu = {"nvmlInit": lambda: None, "nvmlDeviceGetCount": lambda: 1, "nvmlDeviceGetHandleByIndex": lambda _: 1}
    return SimpleNamespace(NVMLError=pynvml.NVMLError, **one_gpu, **calls)


@pytest.mark.parametrize(
    ("call", "version"), [("nvmlDeviceGetGpuFabricInfo", b""), ("nvmlDeviceGetGpuFabricInfoV", b"\x24\0\0\x02")]
)
def test_the_domain_is_read_with_a_binding_that_takes_the_cluster_for_text(call, version):
    class Mistaken(pynvml._PrintableStructure):  # as nvidia-ml-py has it from 12.535 to 12.570
        _fields_ = (("clusterUuid", ctypes.c_char * 80), ("status", ctypes.c_uint), ("state", ctypes.c_uint))

    def answer(_, info):
        assert ctypes.string_at(info, len(version)) == version
        reply = version + struct.pack("=16sIIB", b"\0" + b"\xab" * 15, 0, 7, 3) + b"pad"
        ctypes.memmove(info, reply, len(reply))

    fake = binding(c_nvmlGpuFabricInfo_t=Mistaken, c_nvmlGpuFabricInfoV_t=Mistaken, **{call: answer})
    assert Driver(fake).read().gpus[0].facts == {"dc.nvlink_domain": "00ababab-abab-abab-abab-abababababab.7"}


@pytest.mark.parametrize("links", [12, 18, pynvml.NVML_NVLINK_MAX_LINKS])
def test_errors_are_summed_over_every_link(links):
    def field(asked, link):
        counts = {pynvml.NVML_FI_DEV_NVLINK_LINK_COUNT: links}
        counts |= {pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: 1} if link < links else {}
        number = SimpleNamespace(uiVal=counts.get(asked))
        return SimpleNamespace(nvmlReturn=0 if asked in counts else 3, valueType=1, value=number)

    fake = binding(nvmlDeviceGetFieldValues=lambda _, wanted: [field(*each) for each in wanted])
    assert values(read(Driver(fake).read(), (), {}, 1).frame, "dc_nvlink_errors_total") == [links]


async def test_a_follower_does_not_hide_its_cause_and_two_sources_give_one_event(node):
    async with node.polling() as poll:
        await poll()
        node.log(XID.format(62), XID.format(45), XID.format(45))
        node.set("xid0", 45)
        node.set("xid1", 94)
        struck, after = await poll(), await poll()
    assert [(event.severity, event.body) for event in struck.events] == [
        ("critical", "Xid 62 on gpu0: a microcontroller halted. (made-up detail)"),
        ("info", "Xid 45 on gpu0: it follows from Xid 62. (made-up detail)"),
        ("warning", "Xid 94 on gpu1: a memory error confined to one process."),
    ]
    cause, follower, confined = (dict(event.attributes) for event in struck.events)
    assert (cause["hw.id"], follower["dc.gpu.xid.cause"], confined["dc.gpu.instance"]) == ("GPU-a", "62", "9")
    assert (values(after.frame, "dc_gpu_xid_last"), after.events) == ([62, 94], [])
    told = [each for each in incidents_from(after.frame, struck.events[:2]) if "Xid" in each.summary]
    assert [(each.causes[0].entity, "Xid 62" in each.summary) for each in told] == [("gpu-007/gpu0", True)]


async def test_old_lines_are_noted_and_not_replayed(node):
    node.log(XID.format(62), XID.format(45))
    async with node.polling() as poll:
        first = await poll()
    assert (first.events, first.notes) == ([], ["gpu0: last Xid 62 (a microcontroller halted), before we started."])


async def test_with_no_way_to_hear_of_xids_the_last_one_is_unknown(node):
    node.set("no-events")
    async with node.polling(kernel_log=node.folder / "absent") as poll:
        first = await poll()
    assert values(first.frame, "dc_gpu_xid_last") == []
    assert "absent cannot be read (no such file or directory)" in first.notes[0]


async def test_a_lost_gpu_keeps_its_name_and_costs_the_others_nothing(node):
    async with node.polling() as poll:
        await poll()
        node.set("lost")
        node.set("reset")
        lost, still = await poll(), await poll()
    assert [(event.name, dict(event.attributes)["hw.id"]) for event in lost.events] == [
        ("dc.gpu.xid", "GPU-a"),
        ("dc.gpu.reset_required", "GPU-b"),
    ]
    assert still.events == []
    assert value(still.frame, "dc_gpu_xid_last", hw_id="GPU-a") == 79
    assert [labels["hw_id"] for labels, _ in select(still.frame, "hw_power_watts")] == ["GPU-b"]


async def test_a_driver_that_does_not_start_says_why_and_is_tried_again(node):
    async with node.polling() as poll:
        for code, reason in ((9, "no_driver"), (18, "driver_mismatch"), (4, "permission"), (999, "driver")):
            node.set("init-error", code)
            with pytest.raises(SourceError) as error:
                await poll()
            assert error.value.reason == reason
        node.clear("init-error")
        assert values((await poll()).frame, "hw_power_watts") == [251, 251]


async def test_a_hang_costs_one_process_even_if_it_cannot_be_killed(node, monkeypatch):
    async def hangs():
        with pytest.raises(SourceError) as error:
            await watchdog.snapshot(0.1)
        assert error.value.reason == "hung"

    async with node.polling() as poll:
        watchdog = poll.poller.watchdog
        await poll()
        first = psutil.Process(watchdog.child.pid)
        node.set("hang")
        await hangs()
        await hangs()
        node.set("xid0", 119)
        node.clear("hang")
        assert [event.body[:7] for event in (await poll()).events] == ["Xid 119"]
        assert watchdog.child.pid == first.pid  # a driver that was only slow keeps its process

        node.set("hang")
        watchdog.patience = 0
        with monkeypatch.context() as unkillable:
            unkillable.setattr(asyncio.subprocess.Process, "kill", lambda _: None)
            for _ in range(4):
                await hangs()
        assert (first.is_running(), watchdog.child.pid) == (True, None)
        first.kill()
        node.clear("hang")
        assert values((await poll()).frame, "hw_power_watts") == [251, 251]

        second = psutil.Process(watchdog.child.pid)
        node.set("hang")
        watchdog.patience = 600
        await hangs()
    await until(lambda: not second.is_running())


async def test_while_the_driver_hangs_its_xid_still_comes_from_the_kernel_log(node):
    items = []
    node.set("hang")
    node.log("[1.0] NVRM: GPU at PCI:0000:4e:00: GPU-a")
    receiver = node.receiver(timeout=0.5, collection_interval=0.2)
    running = asyncio.create_task(receiver.run(SimpleNamespace(emit=items.append)))
    await until(lambda: items)
    node.log(XID.format(119))
    await until(lambda: any(isinstance(item, Event) for item in items))
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert value(items[0], "dc_source_problem_info", dc_device="gpu-007", dc_reason="hung") == 1
    causes = [(each.causes[0].cause, each.causes[0].entity) for each in incidents_from(items[0])]
    assert ("health.driver", "gpu-007") in causes
    [event] = [item for item in items if isinstance(item, Event)]
    assert dict(event.attributes) == {"dc.gpu.xid.code": "119", "hw.id": "GPU-a", "hw.type": "gpu"}


async def test_a_recording_reads_back_the_same(node, tmp_path):
    async with node.polling() as poll:
        live = await poll()
        (tmp_path / "saved.json").write_bytes(await poll.poller.record())
    saved = poll.receiver.read_saved(tmp_path / "saved.json", "", live.frame.time_ns)
    assert list(saved.frame.points()) == list(live.frame.points())


def test_probe_takes_any_word(node):
    result = hallsight("probe", "nvml", "local", "--set", "kernel_log=off", "--set", "device=gpu-007")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("gpu-007 (node)\n\n  gpu0  GPU-a\n")
    assert "251 W" in result.stdout


@pytest.mark.parametrize(
    "settings",
    [{"keep_source_names": True}, {"targets": [{"endpoint": "http://gpu-8"}]}, {"targets": [{"endpoint": "a"}] * 2}],
)
def test_settings_that_cannot_work_are_refused(node, settings):
    with pytest.raises(ValidationError, match=r"keep_source_names|use `dcgm`"):
        node.receiver(**settings)


def test_the_parent_does_not_import_the_library():
    code = "import sys, hallsight.receivers.nvml.receiver; sys.exit('pynvml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_example_configuration_is_accepted():
    result = hallsight("check", "-c", ROOT / "otel-config/nvml.yaml")
    assert result.returncode == 0, result.stderr
