"""sFlow version 5. Everything is in big-endian words, and whatever is unknown is skipped by its length."""

import struct
from collections.abc import Iterator

from hallsight.receivers.flows.packets import (
    IPV4,
    IPV6,
    UNKNOWN_PORT,
    Datagram,
    Flow,
    MalformedError,
    Sample,
    ethernet_payload,
    flow_in,
    flow_of,
    port_name,
)

_FLOW, _COUNTERS, _WIDE_FLOW, _WIDE_COUNTERS = 1, 2, 3, 4
_RAW_HEADER, _IPV4_DATA, _IPV6_DATA = 1, 3, 4
_INTERFACE, _PORT_NAME = 1, 1005
_ADDRESS_SIZES = {0: 0, 1: 4, 2: 16}
_BARE_IP = {11: IPV4, 12: IPV6}
_INDEX_BITS = 0x3FFFFFFF
_INTERNAL = (_INDEX_BITS, 0xFFFFFFFF)  # the switch itself; an erratum gives expanded samples the second
_DISCARDED = 1


def parse_sflow(data: bytes) -> Datagram:
    """A datagram that is cut short keeps its whole samples."""
    size = _ADDRESS_SIZES.get(int.from_bytes(data[4:8]))
    if size is None or len(data) < 24 + size:
        raise MalformedError
    datagram = Datagram(data[8 : 8 + size])
    try:
        for tag, body in _records(data, 20 + size):
            if tag in (_FLOW, _WIDE_FLOW):
                datagram.samples += _flow_sample(body, wide=tag == _WIDE_FLOW)
            elif tag in (_COUNTERS, _WIDE_COUNTERS):
                datagram.port_names |= _names(body, wide=tag == _WIDE_COUNTERS)
    except (MalformedError, struct.error):
        datagram.lost.append("malformed")
    return datagram


def _records(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    (count,) = struct.unpack_from("!I", data, at)
    at += 4
    for _ in range(count):
        tag, length = struct.unpack_from("!II", data, at)
        if at + 8 + length > len(data):
            raise MalformedError
        yield tag, data[at + 8 : at + 8 + length]
        at += 8 + length + -length % 4


def _flow_sample(body: bytes, *, wide: bool) -> list[Sample]:
    if wide:
        source, rate, ingress, how, egress = struct.unpack_from("!8xII8x4xIII", body)
    else:
        source, rate, ingress, egress = struct.unpack_from("!4xII8xII", body)
        source, ingress, how, egress = source & 0xFFFFFF, ingress & _INDEX_BITS, egress >> 30, egress & _INDEX_BITS
    if how == _DISCARDED:
        return []
    ingress = UNKNOWN_PORT if ingress in _INTERNAL else ingress
    egress = UNKNOWN_PORT if how or egress in _INTERNAL else egress
    records = dict(_records(body, 40 if wide else 28))
    if not (packet := _packet(records)):
        return []
    return [Sample(packet[0], ingress, egress, packet[1] * max(rate, 1), at_egress=ingress != source == egress != 0)]


def _packet(records: dict[int, bytes]) -> tuple[Flow | None, int] | None:
    if record := records.get(_RAW_HEADER):
        protocol, length, size = struct.unpack_from("!II4xI", record)
        header = record[16 : 16 + size]
        return flow_in(*(ethernet_payload(header) if protocol == 1 else (_BARE_IP.get(protocol, 0), header))), length
    for tag, layout in ((_IPV4_DATA, "!II4s4sII"), (_IPV6_DATA, "!II16s16sII")):
        if record := records.get(tag):
            length, protocol, source, destination, *ports = struct.unpack_from(layout, record)
            return flow_of(source, destination, protocol, *ports), length
    return None


def _names(body: bytes, *, wide: bool) -> dict[int, str]:
    records = dict(_records(body, 12 if wide else 8))
    if _PORT_NAME not in records:
        return {}
    index = int.from_bytes(records[_INTERFACE][:4] if _INTERFACE in records else body[8:12] if wide else body[5:8])
    name = port_name(records[_PORT_NAME][4:][: int.from_bytes(records[_PORT_NAME][:4])])
    return {index: name} if name else {}
