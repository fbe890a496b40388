"""What NVIDIA's drivers write to the kernel log, behind any of the usual prefixes. No I/O."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Literal, NamedTuple

from dateutil import parser as dates

from hallsight.model.xid import FELL_OFF_THE_BUS

Pci = tuple[int, int, int]  # domain, bus and device: the kernel and NVML write them differently

_PCI = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
_SXID = re.compile(rf"(?:nvidia-(nvswitch\d+): *)?SXid \((?:PCI:)?({_PCI})\): *(\d{{1,6}})\b,?(.*)")
_FABRIC_MANAGER = re.compile(rf"detected NVSwitch (non-fatal|fatal) error (\d{{1,6}})\b.* pci bus id ({_PCI})(.*)")
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?({_PCI})(?: GPU-I:(\d{{1,4}}))?[^)]*\): *(\d{{1,4}})\b,?(.*)")
_FALLEN = re.compile(rf"NVRM: GPU (?:at )?(?:PCI:)?({_PCI}):? (?:GPU )?has fallen off the bus")
_ABOUT = "NVRM: The NVIDIA GPU "  # starts the one message that takes three lines: a GPU lost before the driver loads
_LOST_AT_LOAD = re.compile(rf"{_ABOUT}({_PCI})(?:(?!{_ABOUT}).)*?fallen off the bus and is not responding")
_UUID = re.compile(rf"NVRM: GPU at (?:PCI:)?({_PCI}): (GPU-[0-9a-fA-F-]+)")
_SINCE_BOOT = re.compile(r"(?:<\d+>)?\[ *(\d{1,12}\.\d+)\]|\d+,\d+,(\d{1,18}),[^;]*;")
_DATE = re.compile(
    r"\[?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"
    r"|(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} +\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?: \d{4}\b)?)"
)
_LONGEST = 2000


class Line(NamedTuple):
    kind: Literal["xid", "sxid", "uuid"]
    pci: Pci
    code: int = 0
    text: str = ""  # the rest of the line; or the UUID
    instance: int | None = None
    switch: str = ""


def parse_lines(texts: Sequence[str]) -> Iterator[tuple[str, Line]]:
    """Each message that we know, with the line that it starts on."""
    for at, text in enumerate(texts):
        line = parse_line(text)
        if not line and _ABOUT in text:
            whole = " ".join(each.strip()[:_LONGEST] for each in texts[at : at + 3])
            match = _LOST_AT_LOAD.match(whole, whole.find(_ABOUT))
            line = Line("xid", parse_pci(match[1]), FELL_OFF_THE_BUS) if match else None
        if line:
            yield text, line


def parse_line(line: str) -> Line | None:
    if "NVRM" not in line and "SXid" not in line and "NVSwitch" not in line:
        return None
    line = line[:_LONGEST]
    if match := _SXID.search(line):
        return Line("sxid", parse_pci(match[2]), int(match[3]), match[4].strip(), switch=match[1] or "")
    if match := _FABRIC_MANAGER.search(line):
        port = re.search(r"\bport (\d+)", match[4])
        text = match[1].capitalize() + (f", Link {port[1]}" if port else "")
        return Line("sxid", parse_pci(match[3]), int(match[2]), text)
    if match := _XID.search(line):
        return Line("xid", parse_pci(match[1]), int(match[3]), match[4].strip(), int(match[2]) if match[2] else None)
    if match := _FALLEN.search(line):
        return Line("xid", parse_pci(match[1]), FELL_OFF_THE_BUS)
    if match := _UUID.search(line):
        return Line("uuid", parse_pci(match[1]), text=match[2])
    return None


def parse_pci(address: str) -> Pci:
    *domain, bus, device = (int(number, 16) for number in address.partition(".")[0].split(":"))
    return domain[0] if domain else 0, bus, device


def pci_text(pci: Pci) -> str:
    """As NVML and dcgm-exporter write it."""
    return "{:08X}:{:02X}:{:02X}.0".format(*pci)


def stamp(line: str) -> tuple[float, str] | None:
    """A saved line's time: as seconds, which are good only for comparing with its neighbours', and in words."""
    if match := _SINCE_BOOT.match(line):
        seconds = float(match[1]) if match[1] else int(match[2]) / 1e6
        return seconds, f"{seconds:.0f} s after boot"
    if match := _DATE.match(line):
        try:
            return dates.parse(match[1]).replace(tzinfo=UTC).timestamp(), match[1]
        except (ValueError, OverflowError):
            return None
    return None
