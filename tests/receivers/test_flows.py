import socket
import struct
import tracemalloc
from collections import Counter
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hallsight.errors import HallsightError, InputError
from hallsight.model.frame import FrameBuilder
from hallsight.receivers.flows.heaviest import Heaviest
from hallsight.receivers.flows.ipfix import IpfixParser
from hallsight.receivers.flows.packets import Flow
from hallsight.receivers.flows.settings import FlowsSettings
from hallsight.receivers.flows.sflow import parse_sflow
from hallsight.service.probing.read import read_once
from hallsight.site.map import Cable, Device, Site
from tests.support.fabric import ipfix, packet, pcap, port_name, sample, sflow, template
from tests.support.polled import receiver_of
from tests.support.programs import program, running
from tests.support.readings import select, value, values
from tests.support.redfish import until

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
FLOW, TOTAL = "dc_flow_throughput_bytes_per_second", "dc_flow_port_throughput_bytes_per_second"
A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
FIELDS = ((8, 4), (12, 4), (4, 1), (7, 2), (11, 2), (0x8001, 3), (10, 4), (14, 2), (1, 8))
TEMPLATE = template(256, *FIELDS)


def row(source, destination, octets):
    return (
        ip_address(source).packed
        + ip_address(destination).packed
        + struct.pack("!BHH3xIHQ", 17, 50000, 4791, 1, 2, octets)
    )


def report(receiver, seconds=1):
    frames, whole = [], FrameBuilder()
    receiver.report(frames.append, 0, seconds)
    for point in (point for frame in frames for point in frame.points()):
        whole.add(point.series, point.value)
    return whole.frame(0)


def dropped(receiver):
    counts = select(receiver.context.health.frame(0), "hallsight_receiver_flows_dropped_total")
    return {labels["dc_reason"]: count for labels, count in counts}


def fed(*datagrams, site=None, **keys):
    receiver = receiver_of("flows", site, **keys)
    for each in datagrams:
        receiver.tally.take(each, "127.0.0.1")
    return receiver


def by_pair(frame):
    return {(labels["source_address"], labels["destination_address"]): rate for labels, rate in select(frame, FLOW)}


def test_it_listens_on_loopback_unless_told_otherwise():
    assert FlowsSettings().endpoints == ("127.0.0.1:6343", "127.0.0.1:4739")


@pytest.mark.parametrize(("sender", "overhead"), [("pmacct", 0), ("softflowd", -14)])
async def test_a_real_sender_gives_each_flow_its_bytes(sender, overhead, tmp_path):
    """sFlow counts whole frames, and IPFIX only IP's bytes. pmacct adds the 4 of the checksum."""
    sizes = {(A, B): (60, 1400), (C, B): (20, 300), ("fd00::1", "fd00::2"): (10, 900)}
    frames = [packet(*ends, size, (50000 + n % 3, 4791)) for ends, (count, size) in sizes.items() for n in range(count)]
    (tmp_path / "in.pcap").write_bytes(pcap(frames))
    receiver = receiver_of("flows", endpoints=["127.0.0.1:0"])
    await receiver.start()
    to, seen = f"127.0.0.1:{receiver.ports[0]}", Counter()
    expected = {ends: count * (size + (overhead or 4)) for ends, (count, size) in sizes.items()}
    if sender == "pmacct":
        keys = {"pcap_savefile": tmp_path / "in.pcap", "pcap_savefile_wait": "true", "plugins": "sfprobe"}
        keys |= {"sampling_rate": 1, "sfprobe_receiver": to, "sfprobe_agentip": "10.9.0.1"}
        (tmp_path / "conf").write_text("".join(f"{key}: {each}\n" for key, each in keys.items()))
        command = [program("pmacctd"), "-f", tmp_path / "conf"]
    else:
        command = [program("softflowd"), "-d", "-6", "-r", tmp_path / "in.pcap", "-v", "10", "-n", to, "-c", "none"]
    try:
        with running(command, cwd=tmp_path):
            await until(lambda: seen.update(by_pair(report(receiver))) or seen.total() >= sum(expected.values()))
    finally:
        await receiver.close()
    assert (seen, dropped(receiver)) == (expected, {})


def test_sflow_is_scaled_named_and_put_on_the_map():
    site = Site([Device("leaf-1", "switch", aliases=("10.9.0.1",)), Device("gpu-1", "node", aliases=(A,))])
    samples = [
        sample(packet(A, B, vlan=True), one_in=4096),
        sample(packet(A, B, ports=(60000, 4791)), 1, 2, 4096, wide=True),
    ]
    frame = report(fed(sflow(port_name(1, "swp1"), port_name(2, "swp2"), *samples), site=site), 10)
    ((labels, rate),) = select(frame, FLOW, dc_device="leaf-1", hw_id="swp2", dc_flow_ingress="swp1")
    assert rate == value(frame, TOTAL) == 2 * 1000 * 4096 / 10
    assert (labels["dc_flow_source"], labels["network_transport"], labels["dc_flow_service"]) == (
        "gpu-1",
        "udp",
        "4791",
    )
    assert "dc_flow_destination" not in labels


def test_a_packet_is_counted_once_and_a_discarded_one_not_at_all():
    frame, discarded = packet(A, B), 1 << 30 | 258
    assert values(
        report(fed(sflow(sample(frame), sample(frame, source=2), sample(frame, egress=discarded)))), TOTAL
    ) == [1000]


@pytest.mark.parametrize(("wide", "itself"), [(False, 0x3FFFFFFF), (True, 0x3FFFFFFF), (True, 0xFFFFFFFF)])
def test_the_switch_itself_is_no_port(wide, itself):
    (read,) = parse_sflow(sflow(sample(packet(A, B), itself, itself, source=1, wide=wide))).samples
    assert (read.ingress, read.egress) == (0, 0)


def test_a_switch_that_falls_silent_is_withdrawn():
    receiver, frames = fed(sflow(sample(packet(A, B)))), []
    for _ in range(3):
        receiver.report(frames.append, 0, 1)
    assert [(each.stream, each.known()) for each in frames] == [("flows 10.9.0.1", 2), ("flows 10.9.0.1", 0)]


def test_ipfix_takes_its_sampling_and_names_from_options_and_waits_for_its_template():
    options = template(257, (149, 4), (305, 4), (306, 4), options=True), (257, struct.pack("!III", 0, 1, 99))
    names = template(258, (10, 4), (82, 65535), options=True), (258, b"\0\0\0\2\x04swp2")
    data = (256, row(A, B, 500) + row(C, B, 70) + b"\0\0")
    receiver = fed(ipfix(data), ipfix(TEMPLATE, *options, *names, data), ipfix(data, domain=1))
    frame = report(receiver)
    assert by_pair(frame) == {(A, B): 50_000, (C, B): 7000}
    assert (values(frame, TOTAL, hw_id="swp2"), dropped(receiver)) == ([57_000], {"no_template": 2})


def test_a_record_of_a_long_flow_counts_at_its_mean_rate():
    timed = template(256, *FIELDS, (152, 8), (153, 8)), (256, row(A, B, 3000) + struct.pack("!QQ", 0, 300_000))
    agents = [{"address": "127.0.0.1", "device": "leaf-7", "sampling_rate": 10, "ports": {2: "Ethernet2"}}]
    assert value(report(fed(ipfix(*timed), agents=agents), 60), FLOW, dc_device="leaf-7", hw_id="Ethernet2") == 100


@pytest.mark.parametrize("unit", ["sec", "milli", "micro", "nano"])
def test_a_real_senders_span_is_read_in_each_unit(unit, tmp_path):
    (capture := tmp_path / "in.pcap").write_bytes(pcap([packet(A, B)] * 4, seconds_apart=10))
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(60)
        to = f"127.0.0.1:{listener.getsockname()[1]}"
        command = [program("softflowd"), "-d", "-r", capture, "-v", "10", "-A", unit, "-n", to, "-c", "none"]
        with running(command, cwd=tmp_path):
            (flow,) = IpfixParser().parse(listener.recv(65535), "switch").samples
    assert flow.seconds == pytest.approx(30, abs=0.01)


@pytest.mark.parametrize(
    ("layout", "chance", "size"), [("!d", 0.01, 500), ("!f", 0.25, 20), ("!d", 0, 5), ("!d", 7, 5)]
)
def test_ipfix_may_give_its_sampling_as_a_probability(layout, chance, size):
    packed = struct.pack(layout, chance)
    message = ipfix(template(256, *FIELDS, (311, len(packed))), (256, row(A, B, 5) + packed))
    assert value(report(fed(message)), TOTAL) == size


def test_imbalance_is_across_the_maps_uplinks_and_unknown_where_it_cannot_be_told():
    ends = [("gpu-1", "eth0", "leaf", "p1"), *(("leaf", f"up{n}", f"spine{n}", "p1") for n in (2, 3, 4))]
    ends += [("other", f"up{n}", f"spine{n}", "p2") for n in (2, 3, 4)]
    site = Site([Device("gpu-1", "node"), Device("leaf", "switch", aliases=("10.9.0.1",))], [Cable(*e) for e in ends])
    names = [port_name(n, f"up{n}") for n in (2, 3, 4)]
    traffic = [sample(packet(A, B), egress=2)] * 90 + [sample(packet(A, B), egress=3)] * 30

    def imbalance(*samples):
        return values(report(fed(sflow(*samples), site=site)), "dc_flow_imbalance_ratio", dc_flow_paths="up2,up3,up4")

    assert imbalance(*names, *traffic) == [90 / 40 - 1]
    assert imbalance(*names[:2], *traffic) == imbalance(*names, *traffic[::10]) == []


@seeded
@given(st.lists(st.tuples(st.integers(0, 60), st.sampled_from([64, 1500, 9000, 200_000])), max_size=300))
def test_a_heavy_flow_is_never_missed_nor_overstated(arrivals):
    heaviest, true = Heaviest(6), Counter()
    for who, size in arrivals:
        heaviest.add(flow := Flow(bytes([who]), b"", 17, 0), 1, size)
        true[flow, 1] += size
    kept, slack = dict(heaviest.top(100)), true.total() / 6
    assert len(kept) <= 12
    assert all(size - slack <= kept.get(each, 0) <= size for each, size in true.items())


ends_of_one_version = st.sampled_from([4, 6]).flatmap(lambda v: st.tuples(st.ip_addresses(v=v), st.ip_addresses(v=v)))
samples = st.tuples(ends_of_one_version, st.integers(80, 9000), st.integers(1, 2**20), st.booleans(), st.booleans())


@seeded
@given(st.lists(samples, max_size=5), st.data())
def test_sflow_reads_back_and_a_cut_keeps_only_whole_samples(written, data):
    datagram = sflow(*(sample(packet(*ends, size, vlan=v), one_in=n, wide=w) for ends, size, n, v, w in written))
    expected = [(a.packed, b.packed, size * n) for (a, b), size, n, _, _ in written]
    cut = data.draw(st.integers(28, len(datagram)))
    read = parse_sflow(datagram[:cut])
    assert [(*each.flow[:2], each.size) for each in read.samples] == expected[: len(read.samples)]
    assert (len(read.samples) == len(written)) == (cut == len(datagram)) == (not read.lost)


@seeded
@given(st.lists(st.tuples(st.ip_addresses(v=4), st.integers(1, 2**32)), min_size=1, max_size=5), st.data())
def test_ipfix_reads_back_and_a_cut_is_counted(written, data):
    message = ipfix(TEMPLATE, (256, b"".join(row(source, B, size) for source, size in written)))
    assert value(report(fed(message)), TOTAL) == sum(size for _, size in written)
    receiver = fed(message[: data.draw(st.integers(0, len(message) - 1))])
    assert (report(receiver).known(), dropped(receiver)) == (0, {"malformed": 1})


SOUND = [sflow(port_name(2, "swp2"), sample(packet(A, B))), ipfix(TEMPLATE, (256, row(A, B, 9) * 2))]


@settings(seeded, max_examples=400)
@given(st.sampled_from(SOUND), st.dictionaries(st.integers(0, 120), st.integers(0, 255)), st.binary(max_size=60))
def test_no_damage_stops_it_or_spoils_another_senders_flows(datagram, damage, junk):
    receiver = fed(bytes(damage.get(at, byte) for at, byte in enumerate(datagram)) + junk, junk, datagram[:4] + junk)
    receiver.tally.take(ipfix(TEMPLATE, (256, row(C, A, 77))), "127.0.0.2")
    assert value(report(receiver), FLOW, dc_device="127.0.0.2") == 77


def test_netflow_is_told_from_junk(caplog):
    receiver = fed(b"\0\x09" + bytes(30), b"GET / HTTP/1.1", b"")
    report(receiver)
    assert dropped(receiver) == {"version": 1, "malformed": 2}
    assert "set it to IPFIX" in caplog.text


def test_ever_new_flows_ports_and_senders_take_no_more_memory():
    receiver, frame = fed(max_ports=20), packet(A, B, 100)

    def flood(first):
        for n in range(first, first + 1500):
            new = frame[:26] + n.to_bytes(4) + frame[30:]
            receiver.tally.take(sflow(sample(new), sample(new, egress=n + 3), port_name(n, f"p{n}")), "127.0.0.1")
            receiver.tally.take(sflow(port_name(1, "p"), agent=str(ip_address(2**24 + n))), "127.0.0.1")
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = flood(0), flood(1500)
    finally:
        tracemalloc.stop()
    assert after - before < 20_000  # 1,500 of anything would take more
    assert len(values(report(receiver), TOTAL)) == 20
    assert dropped(receiver) == {"max_ports": 3000 - 19, "max_agents": 3001 - 1024}


async def test_a_flood_is_counted_to_the_last_datagram():
    receiver, sent = receiver_of("flows", endpoints=["127.0.0.1:0"]), 600
    await receiver.start()
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for _ in range(sent):  # more than any buffer that it asks for, and with no turn for it to read
                sender.sendto(b"\xff" * 60_000, ("127.0.0.1", receiver.ports[0]))
            await until(lambda: report(receiver) and sum(dropped(receiver).values()) == sent)
            sender.sendto(SOUND[0], ("127.0.0.1", receiver.ports[0]))
        await until(lambda: report(receiver).known())
    finally:
        await receiver.close()
    assert dropped(receiver).keys() == {"malformed", "overflow"}


def test_probe_reads_a_capture_and_explains_silence_and_a_wrong_file(tmp_path):
    carried = packet("10.9.0.1", "10.9.0.9", 42 + len(SOUND[0]), (40000, 6343))[:42] + SOUND[0]
    (tmp_path / "sflow.pcap").write_bytes(pcap([carried]))
    poll = read_once("flows", str(tmp_path / "sflow.pcap"), ["device=leaf-3"], Site())
    assert value(poll.frame, FLOW, dc_device="leaf-3", hw_id="swp2") == 1000
    with pytest.raises(HallsightError, match=r"no flow was found at 127.0.0.1:0. Check where the switch sends"):
        read_once("flows", "127.0.0.1:0", ["collection_interval=10ms"], Site())
    with pytest.raises(InputError, match="not a pcap file"):
        read_once("flows", __file__, [], Site())


async def test_a_port_in_use_says_so():
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot listen on 127.0.0.1:\d+ \(Address already in use"):
            await receiver_of("flows", endpoints=[f"127.0.0.1:{holder.getsockname()[1]}"]).start()
