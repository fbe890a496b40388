"""The bytes of a durable queue's files.

A **position** counts the points or records that a queue has ever been given. Every item has one, so whatever is
missing from the files, for whatever reason, can be counted exactly.

Each file begins with a heading, whose form no later version may change. In a segment, checksummed records follow:
layouts, and blocks of consecutive items. A segment defines every layout that it uses, so it can be read alone.
"""

import hashlib
import logging
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from isal import isal_zlib as zlib

from hallsight.model.event import Item
from hallsight.model.frame import Layout
from hallsight.wire.item_codec import item_bytes, item_from, layout_bytes, layout_from

log = logging.getLogger(__name__)

VERSION = 1
_NAME = b"Hallsight queue\n"
_NUMBER = struct.Struct("<I")
_MARKER = b"\xf5HQ\x8d"  # begins each record, so that reading can go on after damage
_LAYOUT, _BLOCK = b"L", b"B"
# After the marker and the checksum: kind, length, first position (of a layout: its number), end, settled, items.
_RECORD = struct.Struct("<cQQQQI")
_ITEM = struct.Struct("<QQ")  # its size in points or records, and its length
_PROGRESS = struct.Struct("<QQQQ")
_UNREADABLE = (LookupError, TypeError, ValueError)  # mostly a frame whose layout was damaged; it leaves a gap
HEADING_BYTES = len(_NAME) + 2 * _NUMBER.size


class Entry(NamedTuple):
    position: int
    end: int
    item: Item


class Progress(NamedTuple):
    settled: int = 0  # all before this position was sent, or counted as lost
    batch_end: int = 0  # of the batch that begins there, if part of it is settled too
    done: int = 0  # that part
    tail: int = 0  # the position of the next item


class Record(NamedTuple):
    kind: bytes
    position: int
    end: int
    settled: int  # when it was written; it stands in for a lost file of progress
    items: int
    body: memoryview


def heading(version: int = VERSION) -> bytes:
    return _sealed(_NAME + _NUMBER.pack(version))


def version_of(data: bytes) -> int | None:
    """None if the heading is damaged, which must not pass for a newer format."""
    if len(data) < HEADING_BYTES:
        return None
    version: int = _NUMBER.unpack_from(data, len(_NAME))[0]
    return version if data.startswith(heading(version)) else None


def progress_bytes(progress: Progress) -> bytes:
    return heading() + _sealed(_PROGRESS.pack(*progress))


def progress_from(data: bytes) -> Progress | None:
    with suppress(struct.error):
        progress = Progress(*_PROGRESS.unpack_from(data, HEADING_BYTES))
        if data.startswith(progress_bytes(progress)):
            return progress
    return None


def block_bytes(entries: Sequence[Entry], settled: int, defined: dict[bytes, int]) -> tuple[bytes, bytes]:
    """The layouts that the segment still lacks, and the block. `defined` numbers its layouts, and gains these."""
    layouts: list[bytes] = []

    def number_of(layout: Layout) -> int:
        digest = layout.derive(_digest)
        if digest not in defined:
            layouts.append(_record(_LAYOUT, layout.derive(layout_bytes), len(defined)))
            defined[digest] = len(defined)
        return defined[digest]

    pieces: list[bytes] = []
    for position, end, item in entries:
        try:
            data = item_bytes(item, number_of)
        except Exception as error:  # no item, however strange, may keep the others from the disk
            log.debug("queueing", exc_info=error)
            data = b""
        pieces += (_ITEM.pack(end - position, len(data)), data)
    block = _record(_BLOCK, b"".join(pieces), entries[0].position, entries[-1].end, settled, len(entries))
    return b"".join(layouts), block


def records(data: bytes) -> Iterator[Record]:
    """The sound ones, wherever they are."""
    view, at = memoryview(data), 0
    while (at := data.find(_MARKER, at)) >= 0:
        at += len(_MARKER)
        head = at + _NUMBER.size
        if (body := head + _RECORD.size) > len(data):
            return
        kind, length, *numbers = _RECORD.unpack_from(data, head)
        end = body + length
        if end <= len(data) and _NUMBER.unpack_from(data, at)[0] == zlib.crc32(view[head:end]):
            yield Record._make([kind, *numbers, view[body:end]])
            at = end


def entries_in(data: bytes, start: int, layouts: dict[int, Layout]) -> Iterator[Entry]:
    """A segment's items from a position on. `layouts` gains those that it defines."""
    for record in records(data):
        if record.kind == _LAYOUT:
            with suppress(*_UNREADABLE):
                layouts[record.position] = layout_from(bytes(record.body))
        elif record.end > start:
            position, at = record.position, 0
            for _ in range(record.items):
                size, length = _ITEM.unpack_from(record.body, at)
                at += _ITEM.size + length
                if position >= start and length:
                    with suppress(*_UNREADABLE):
                        yield Entry(position, position + size, item_from(bytes(record.body[at - length : at]), layouts))
                position += size


def _digest(layout: Layout) -> bytes:
    """Stands for a definition, which would else outlive its job for as long as a segment takes to fill: days."""
    return hashlib.blake2b(layout.derive(layout_bytes), digest_size=16).digest()


def _record(kind: bytes, body: bytes, position: int, end: int = 0, settled: int = 0, items: int = 0) -> bytes:
    head = _RECORD.pack(kind, len(body), position, end, settled, items)
    return b"".join([_MARKER, _NUMBER.pack(zlib.crc32(body, zlib.crc32(head))), head, body])


def _sealed(data: bytes) -> bytes:
    return data + _NUMBER.pack(zlib.crc32(data))
