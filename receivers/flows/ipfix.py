"""IPFIX (RFC 7011). Data cannot be read before its template, which belongs to one sender and observation domain."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hallsight.receivers.flows.bounded import Recent
from hallsight.receivers.flows.packets import (
    Datagram,
    Flow,
    MalformedError,
    Sample,
    ethernet_payload,
    flow_in,
    flow_of,
    port_name,
)

# IANA's information elements.
_OCTETS = (1, 352, 23)  # of IP; of layer 2; after the switch's own changes
_PROTOCOL, _PORTS, _INGRESS, _EGRESS, _INTERFACE_NAME = 4, (7, 11), 10, 14, 82
_ADDRESSES = ((8, 12, 4), (27, 28, 16))
_NTP = 2.0**-32  # the unit in which micro- and nanoseconds are sent
_SPANS = ((152, 153, 1e-3), (154, 155, _NTP), (156, 157, _NTP), (150, 151, 1.0), (22, 21, 1e-3))
_ONE_IN, _TAKEN, _SKIPPED, _DRAWN, _POPULATION = (34, 50), 305, 306, 309, 310
_PROBABILITY = 311
_FRAME_SIZE, _FRAME = 312, 315  # of a sampled packet, which some switches send in place of flows

_TEMPLATES, _OPTIONS_TEMPLATES, _FIRST_DATA = 2, 3, 256
_VARIABLE = 65535
_MOST_FIELDS, _MOST_TEMPLATES = 200, 8192

Record = Mapping[int, bytes]
Stream = tuple[str, int]  # the sender's address, and the observation domain


class _Template(NamedTuple):
    fields: bytes  # as pairs of an element and a size; an enterprise's own element is 0
    least: int  # bytes in a record
    options: bool


class IpfixParser:
    def __init__(self) -> None:
        self._templates = Recent[tuple[Stream, int], _Template](_MOST_TEMPLATES)
        self._rates = Recent[Stream, float](_MOST_TEMPLATES)

    def parse(self, data: bytes, sender: str, one_in: float | None = None) -> Datagram:
        """`one_in` overrides the sampling rate that the sender gives. A message cut short keeps its whole sets."""
        if len(data) < 16:
            raise MalformedError
        length, domain = struct.unpack_from("!2xH8xI", data)
        datagram, stream, at = Datagram(), (sender, domain), 16
        try:
            while at < length:
                kind, size = struct.unpack_from("!HH", data, at)
                if size < 4 or at + size > min(length, len(data)):
                    raise MalformedError
                body, at = data[at + 4 : at + size], at + size
                if kind in (_TEMPLATES, _OPTIONS_TEMPLATES):
                    self._learn(stream, body, options=kind == _OPTIONS_TEMPLATES)
                elif template := self._templates.get((stream, kind)):
                    self._read(stream, template, body, datagram, one_in)
                else:
                    datagram.lost.append("no_template" if kind >= _FIRST_DATA else "malformed")
        except (MalformedError, struct.error):
            datagram.lost.append("malformed")
        return datagram

    def _learn(self, stream: Stream, body: bytes, *, options: bool) -> None:
        at = 0
        while len(body) - at >= 4:  # less is padding
            number, count = struct.unpack_from("!HH", body, at)
            at += 6 if options and count else 4
            if not count:
                continue  # a withdrawal, which RFC 7011 says to ignore over UDP
            if number < _FIRST_DATA or count > _MOST_FIELDS:
                raise MalformedError
            fields, least = b"", 0
            for _ in range(count):
                element, size = struct.unpack_from("!HH", body, at)
                at += 8 if element & 0x8000 else 4
                fields += struct.pack("!HH", 0 if element & 0x8000 else element, size)
                least += 1 if size == _VARIABLE else size
            if least < count or at > len(body):  # fields of no size would cost work that no bytes pay for
                raise MalformedError
            self._templates.put((stream, number), _Template(fields, least, options))

    def _read(self, stream: Stream, template: _Template, body: bytes, out: Datagram, one_in: float | None) -> None:
        for record in _records(template, body):
            if not template.options:
                out.samples += _sample(record, one_in or _rate(record) or self._rates.get(stream) or 1)
                continue
            if rate := _rate(record):
                self._rates.put(stream, rate)
            index = _number(record, _INGRESS) or _number(record, _EGRESS)
            if index and (name := port_name(record.get(_INTERFACE_NAME, b""))):
                out.port_names[index] = name


def _records(template: _Template, body: bytes) -> Iterator[Record]:
    at, fields = 0, list(struct.iter_unpack("!HH", template.fields))
    while len(body) - at >= template.least:
        record = {}
        for element, size in fields:
            if size == _VARIABLE:
                (size,), at = struct.unpack_from("!B", body, at), at + 1
                if size == 255:
                    (size,), at = struct.unpack_from("!H", body, at), at + 2
            record[element], at = body[at : at + size], at + size
        if at > len(body):
            raise MalformedError
        yield record


def _number(record: Record, *elements: int) -> int:
    """A number may be sent in fewer bytes than its type has, and never in more than eight."""
    return next((int.from_bytes(record[each]) for each in elements if 0 < len(record.get(each, b"")) <= 8), 0)


def _rate(record: Record) -> float:
    if taken := _number(record, _TAKEN):
        return 1 + _number(record, _SKIPPED) / taken
    if drawn := _number(record, _DRAWN):
        return _number(record, _POPULATION) / drawn
    if len(packed := record.get(_PROBABILITY, b"")) in (4, 8):
        chance: float = struct.unpack("!f" if len(packed) == 4 else "!d", packed)[0]
        if 2.0**-32 <= chance <= 1:
            return 1 / chance
    return _number(record, *_ONE_IN)


def _sample(record: Record, one_in: float) -> list[Sample]:
    size = _number(record, *_OCTETS, _FRAME_SIZE)
    spans = ((_number(record, end) - _number(record, start)) * unit for start, end, unit in _SPANS if start in record)
    ports = _number(record, _INGRESS), _number(record, _EGRESS)
    return [Sample(_flow(record), *ports, size * one_in, max(0, next(spans, 0)))] if size else []


def _flow(record: Record) -> Flow | None:
    for source, destination, size in _ADDRESSES:
        ends = record.get(source, b""), record.get(destination, b"")
        if len(ends[0]) == len(ends[1]) == size and any(ends[1]):  # one template may have room for both versions
            return flow_of(*ends, _number(record, _PROTOCOL), *(_number(record, each) for each in _PORTS))
    return flow_in(*ethernet_payload(record[_FRAME])) if _FRAME in record else None
