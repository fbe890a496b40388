"""Stand-ins for a switch's gNMI and for the InfiniBand tools, and datagrams of sFlow and IPFIX."""

import struct
import time
from ipaddress import ip_address

from hallsight.simulator.faces.gnmi_target import PortState, Target

PORT = PortState("Ethernet1", 1001, 400, 2**60 + 1, 9000, 3, 5, 70, 80, 0.25, 11, 4096, ("gpu-001.example.org", "eth0"))


class Switch(Target):
    """`edit` changes each notification before it is sent."""

    def __init__(self, login=(None, None), **how):
        super().__init__(lambda: None if self.silent else (time.time() + self.skew, self.ports), None, login, **how)
        self.ports, self.silent, self.skew, self.edit = [PORT], False, 0, lambda notification: None

    def notification(self, *asked):
        self.edit(notification := super().notification(*asked))
        return notification


LINKS = """\
SW 1 1 0x0002c90300000a00 4x HDR - CA 21 1 0x0002c90300000b01 ( 'MF0;leaf01:MQM8700/U1' - 'gpu001 mlx5_0' )
SW 1 2 0x0002c90300000a00 4x HDR - CA 22 1 0x0002c90300000b02 ( 'MF0;leaf01:MQM8700/U1' - 'gpu002 mlx5_0' )
"""


def counters(lid, port, kind="Port extended", **values):
    lines = [f"{name}:{'.' * (32 - len(name))}{value}\n" for name, value in values.items()]
    return f"# {kind} counters: Lid {lid} port {port} (CapMask: 0x5A00)\n{''.join(lines)}"


class Tools:
    """Scripts that print the file named by their arguments, fail where there is none, and log each call."""

    def __init__(self, folder):
        self.folder = folder
        for tool in ("ibnetdiscover", "perfquery"):
            wait = 'while [ -e hang ]; do sleep 0.05; done\ncat "./$*" 2>/dev/null || { echo "failed" >&2; exit 255; }'
            (folder / tool).write_text(f'#!/bin/sh\ncd "{folder}"\necho "$*" >> calls\n{wait}\n')
            (folder / tool).chmod(0o755)
        self.answer("-p", LINKS)
        usual = {"PortXmitData": 100, "SymbolErrorCounter": 7, "LinkDownedCounter": 0, "PortXmitWait": 0}
        self.answer("-x -l 1 1,2", counters(1, 1, **usual) + counters(1, 2, **usual))
        self.answer("-x -l 21 1", counters(21, 1, **usual))
        self.answer("-x -l 22 1", counters(22, 1, **usual))

    def answer(self, arguments, text):
        path = self.folder / arguments
        path.unlink(missing_ok=True) if text is None else path.write_text(text)

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def resets(self):
        """A third operand would be a mask of counters to reset."""
        reads = {"-p", "-x", "-l", "--rcvcc"}
        words = [call.split() for call in self.calls()]
        return [w for w in words if {x for x in w if x[0] == "-"} - reads or sum(x[0] != "-" for x in w) > 2]


def packet(source, destination, size=1000, ports=(50000, 4791), vlan=False):
    """A whole Ethernet frame of UDP, of `size` bytes."""
    ends = ip_address(source).packed + ip_address(destination).packed
    link = bytes(range(2, 14)) + (b"\x81\x00\x00\x07" if vlan else b"")
    if len(ends) == 8:
        head = link + struct.pack("!HBBHHHBBH", 0x0800, 0x45, 0, size - len(link) - 2, 0, 0, 64, 17, 0) + ends
    else:
        head = link + struct.pack("!HIHBB", 0x86DD, 6 << 28, size - len(link) - 42, 17, 64) + ends
    return (head + struct.pack("!HHHH", *ports, size - len(head), 0)).ljust(size, b"\0")


def pcap(frames, seconds_apart=0):
    head = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    return head + b"".join(
        struct.pack("<IIII", 1_700_000_000 + n * seconds_apart, n, len(frame), len(frame)) + frame
        for n, frame in enumerate(frames)
    )


def record(tag, body):
    return struct.pack("!II", tag, len(body) + -len(body) % 4) + body + bytes(-len(body) % 4)


def sample(frame, ingress=1, egress=2, one_in=1, source=None, wide=False):
    header = record(1, struct.pack("!IIII", 1, len(frame), 0, len(frame[:80])) + frame[:80])
    source = ingress if source is None else source
    if wide:
        return record(3, struct.pack("!11I", 0, 0, source, one_in, 0, 0, 0, ingress, 0, egress, 1) + header)
    return record(1, struct.pack("!8I", 0, source, one_in, 0, 0, ingress, egress, 1) + header)


def port_name(index, name):
    return record(2, struct.pack("!III", 0, index, 1) + record(1005, struct.pack("!I", len(name)) + name.encode()))


def sflow(*samples, agent="10.9.0.1"):
    address = ip_address(agent)
    kind = 1 if address.version == 4 else 2
    return (
        struct.pack("!II", 5, kind) + address.packed + struct.pack("!IIII", 0, 1, 0, len(samples)) + b"".join(samples)
    )


def ipfix(*sets, domain=0):
    body = b"".join(struct.pack("!HH", kind, len(data) + 4) + data for kind, data in sets)
    return struct.pack("!HHIII", 10, 16 + len(body), 0, 0, domain) + body


def template(number, *fields, options=False):
    head = struct.pack("!HH", number, len(fields)) + (b"\0\1" if options else b"")
    specifiers = (struct.pack("!HH", *each) + (b"\0\0\0\x09" if each[0] & 0x8000 else b"") for each in fields)
    return 3 if options else 2, head + b"".join(specifiers)
