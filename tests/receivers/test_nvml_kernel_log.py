"""Kernel lines. Those written here are invented, in the shapes that NVIDIA's driver prints."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallsight.errors import InputError
from hallsight.receivers.nvml.faults import Faults
from hallsight.receivers.nvml.kernel_lines import parse_line, parse_lines, stamp
from hallsight.receivers.nvml.kernel_log import KernelLog
from hallsight.receivers.nvml.saved import read_saved
from tests.support.data import recorded
from tests.support.programs import hallsight
from tests.support.readings import value

XID = "NVRM: Xid (PCI:0000:9b:00): {}"
SXID = "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): {}"


def events_of(*timed):
    faults = Faults(())
    return [event for now, text in timed for event in faults.from_log(parse_line(text), now, 1)]


@pytest.mark.parametrize(
    "prefix",
    [
        "[  1{}.456] ",
        "<4>[1{}.4] ",
        "4,39,1{}000000,-;",
        "[Sun Feb  2 16:{}:18 2025] ",
        "2025-02-23T16:{}:18,123456+00:00 ",
        "Feb 23 16:{}:18 gpu-007 kernel: ",
    ],
)
def test_any_prefix(prefix):
    early, late = (prefix.format(number) + XID.format("31, pid='<unknown>', name=<unknown>") for number in (10, 11))
    assert parse_line(early)[:3] == ("xid", (0, 0x9B, 0), 31)
    assert stamp(late)[0] - stamp(early)[0] in (1, 60)


@pytest.mark.parametrize(
    ("text", "kind", "pci", "code", "instance"),
    [
        ("NVRM: Xid (PCI:0000:9b:00 GPU-I:13 GPU-CI:00): 94, pid=7", "xid", (0, 0x9B, 0), 94, 13),
        ("NVRM: Xid (0000:03:00): 8, Channel 1", "xid", (0, 3, 0), 8, None),
        ("NVRM: Xid (PCI:0009:01:00): 149,  NETIR Fatal   XC0 i0 Link 01", "xid", (9, 1, 0), 149, None),
        ("NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.", "xid", (0, 0x9B, 0), 79, None),
        (SXID.format("12028, Non-fatal, Link 32 egress"), "sxid", (0, 5, 0), 12028, None),
    ],
)
def test_each_shape(text, kind, pci, code, instance):
    line = parse_line(text)
    assert (line.kind, line.pci, line.code, line.instance) == (kind, pci, code, instance)


@pytest.mark.parametrize("between", ["\\x0a", "\n          ", "\nFeb 23 16:10:18 gpu-007 kernel: "])
def test_a_gpu_that_is_lost_as_the_driver_loads(between):
    about = "[1.5] NVRM: The NVIDIA GPU 0000:{}:00.0"
    lost = [about.format("9b"), "NVRM: (PCI ID: 10de:2330) installed in this system has"]
    lost += ["NVRM: fallen off the bus and is not responding to commands."]
    old = [about.format("05"), "NVRM: installed in this system is not supported by this driver."]
    log = "\n".join(between.join(message) for message in (old, lost, old))
    assert [line[:3] for _, line in parse_lines(log.splitlines())] == [("xid", (0, 0x9B, 0), 79)]


@given(st.sampled_from(["", "NVRM: Xid (PCI:", XID[:-2], SXID[:-2], "[Feb 3 ", "2025-"]), st.text(max_size=40))
def test_no_line_breaks_the_parser(lead, junk):
    if line := parse_line(lead + junk):
        assert all(event.body.isprintable() for event in Faults(()).from_log(line, 0, 1))
    stamp(lead + junk)


def test_repeats_are_one_fault_until_they_pause_or_go_on_for_an_hour():
    assert len(events_of(*((now, XID.format(119)) for now in (0, 6, 200, 400)))) == 1
    assert len(events_of(*((now, XID.format(119)) for now in (0, 400)))) == 2
    assert len(events_of(*((now, XID.format(119)) for now in range(0, 4000, 100)))) == 2
    assert len(events_of((0, XID.format(119)), (0, "NVRM: Xid (PCI:0009:9b:00): 119"))) == 2


def test_a_follower_alone_is_not_called_harmless():
    _, alone = events_of((0, XID.format(62)), (200, XID.format(45)))
    assert (alone.severity, "the earlier cause is unknown" in alone.body) == ("warning", True)
    [told] = events_of((0, XID.format("45, Ch 8 caused by previous Xid 149")))
    assert dict(told.attributes)["dc.gpu.xid.cause"] == "149"


def test_a_fault_that_turns_fatal_is_reported_again():
    links = events_of((0, XID.format("145, RLW Nonfatal XC0")), (1, XID.format("145, RLW Fatal XC0")))
    assert [event.severity for event in links] == ["warning", "critical"]
    lines = ["20034, Non-fatal, Link 30 x", "20034, Data {0x0}", "20034, Fatal, Link 30 x", "20034, Severity 1"]
    switch = events_of(*((0, SXID.format(line)) for line in lines))
    assert [event.severity for event in switch] == ["warning", "critical"]
    assert switch[1].body == "SXid 20034 on nvswitch3: a link fault. (Fatal, Link 30 x)"
    assert dict(switch[1].attributes).items() >= {"hw.id": "nvswitch3", "dc.link": "30"}.items()


def test_a_file_is_followed_through_half_lines_truncation_and_rotation(tmp_path):
    path = tmp_path / "kern.log"
    path.write_bytes(b"old\nha")
    log = KernelLog(path)
    assert (log.open(), log.lines()) == (["old"], [])
    with path.open("ab") as file:
        file.write(b"lf \xff\n")
    assert log.lines() == ["half \ufffd"]
    path.write_text("cut\n")
    assert log.lines() == ["cut"]
    path.write_text("cut\nlast\n")
    path.rename(tmp_path / "kern.log.1")
    assert (log.lines(), log.lines()) == (["last"], [])
    path.write_text("first\n")
    assert log.lines() == ["first"]
    log.close()


def test_a_device_is_read_without_blocking_and_past_an_overrun(tmp_path, monkeypatch):
    os.mkfifo(path := tmp_path / "kmsg")
    kernel, log = os.open(path, os.O_RDWR), KernelLog(path)
    os.write(kernel, b"6,1,1,-;old\n")
    assert (log.open(), log.lines()) == (["6,1,1,-;old"], [])
    os.write(kernel, b"6,9,9,-;new\n")

    def overrun(*_):
        monkeypatch.undo()
        raise BrokenPipeError

    monkeypatch.setattr(os, "read", overrun)
    assert log.lines() == ["6,9,9,-;new"]
    log.close()
    os.close(kernel)


def test_a_saved_log_probes(tmp_path):
    (tmp_path / "dmesg.log").write_text(
        f"[500.1] {XID.format(62)}\n[500.3] {XID.format(45)}\n[9000.0] {XID.format(62)}\n"
    )
    result = hallsight("probe", "nvml", tmp_path / "dmesg.log")
    assert result.stderr.splitlines()[1:] == [
        "Event (critical): 500 s after boot: Xid 62 on the GPU at 00000000:9B:00.0: a microcontroller halted.",
        "Event (info): 500 s after boot: Xid 45 on the GPU at 00000000:9B:00.0: it follows from Xid 62.",
        "Event (critical): 9000 s after boot: Xid 62 on the GPU at 00000000:9B:00.0: a microcontroller halted.",
    ]


@pytest.mark.parametrize(("text", "cause"), [("name,kind\n", "neither a kernel log"), ('{"gpus": [', "cut short")])
def test_any_other_file_is_refused(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_saved(tmp_path / "file", "", 1)


def test_real_logs():
    folder = recorded("corpus/gpu/kernel")
    timeouts = read_saved(folder / "xid119-dmesg-T.log", "n1", 1)
    assert [event.body[:33] for event in timeouts.events] == ["Sun Feb 23 16:24:18 2025: Xid 119"]
    assert value(timeouts.frame, "dc_gpu_xid_last", hw_id="GPU-509665ad-b600-ac93-3616-d754b23d636d") == 119
    quiet = read_saved(folder / "kmsg-no-xid.log", "n1", 1)
    assert (quiet.events, quiet.notes) == ([], ["The log holds no Xid and no SXid."])
    [switch] = read_saved(folder / "fabricmanager.log", "n1", 1).events
    assert (switch.severity, dict(switch.attributes)["dc.link"]) == ("warning", "61")
    assert "SXid 12028 on the NVSwitch at 00000000:86:00.0" in switch.body
