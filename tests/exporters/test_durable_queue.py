"""The queue on its own: against a model, with damaged files, and with files of other releases."""

import contextlib
import gc
import random
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

from hallsight.errors import HallsightError
from hallsight.exporters import durable, queue_folder, segments
from hallsight.exporters.durable import DurableQueue
from hallsight.model.attributes import device_resource
from hallsight.model.catalogue import part
from hallsight.model.event import Event, Unmodelled
from hallsight.model.frame import Frame, Layout, Series
from hallsight.model.metric import foreign
from hallsight.pipeline.health import Cell
from tests.support.exporting import frame


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    monkeypatch.setattr("os.fdatasync", lambda _: None, raising=False)
    monkeypatch.setattr(queue_folder, "_sync_folder", lambda _: None)


async def opened(path, capacity=10**9, sizer="items"):
    queue = DurableQueue(path, capacity, sizer, "out", Cell())
    await queue.open()
    return queue


async def drained(queue):
    """What comes out, and how much was counted as damaged."""
    items, damaged = [], 0
    while queue.size:
        damaged += await queue.load(1000)
        items += queue.take(1000).items
        queue.settle(0)
    await queue.close()
    return items, damaged


def numbered(number, size):
    return frame(*[number + 0.123] * size)


def number_of(item):
    return int(item.values[0])


def spoil(path, chance):
    data, at = path.read_bytes(), chance.randrange(path.stat().st_size)
    match chance.choice(["cut", "flip", "zeros", "delete"]):
        case "cut":
            path.write_bytes(data[: max(at, 1)])
        case "flip":
            path.write_bytes(data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
        case "zeros":
            path.write_bytes(data[:at] + bytes(64) + data[at + 64 :])
        case "delete":
            path.unlink()


@pytest.mark.parametrize("seed", range(12))
async def test_it_behaves_as_a_list_does_whatever_befalls_its_files(tmp_path, monkeypatch, seed):
    """The model is a list of numbers. Only one whose own segment was spoiled may go missing, and it must be counted."""
    chance = random.Random(seed)
    monkeypatch.setattr(durable, "SEGMENT_BYTES", chance.choice([300, 1000, 4000]))
    monkeypatch.setattr(durable, "RECENT_BYTES", chance.choice([0, 2000, 10**6]))
    capacity, sizes, at_risk = chance.choice([60, 10**6]), [], set()
    model, in_hand, delivered = [], [], 0
    queue = await opened(tmp_path, capacity)

    def remove_oldest(points):
        gone = []
        while points > 0:
            gone.append(model.pop(0))
            points -= sizes[gone[-1]]
        assert points == 0
        return gone

    for step in chance.choices(["put", "commit", "take", "settle", "restart", "spoil"], [12, 5, 3, 3, 1, 1], k=400):
        if step == "put":
            model.append(len(sizes))
            sizes.append(chance.randint(1, 4))
            if dropped := remove_oldest(queue.put(numbered(model[-1], sizes[-1]), sizes[-1])):
                assert queue.size + sizes[dropped[-1]] > capacity or at_risk  # no more than it had to
                in_hand = []
            assert queue.weight <= capacity
        elif step == "commit":
            await queue.writer.commit()
        elif step == "take" and not in_hand:
            most = chance.randint(1, 12)
            assert set(remove_oldest(await queue.load(most))) <= at_risk
            batch = queue.take(most)
            in_hand = remove_oldest(batch.size)
            expected = [list(numbered(number, sizes[number]).points()) for number in in_hand]
            assert [list(item.points()) for item in batch.items] == expected
            assert batch.size <= most or len(in_hand) == 1
        elif step == "settle":
            queue.settle(0)
            delivered, in_hand = delivered + len(in_hand), []
        elif step == "restart":
            model[:0], in_hand = in_hand, []
            assert await queue.close() == sum(sizes[number] for number in model)
            queue = await opened(tmp_path, capacity)
        elif step == "spoil":
            await queue.writer.commit()
            if paths := sorted(tmp_path.glob("*.segment"))[:-1]:
                data = (path := chance.choice(paths)).read_bytes()
                at_risk |= {number for number in in_hand + model if struct.pack("<d", number + 0.123) in data}
                spoil(path, chance)
        assert queue.size == sum(sizes[number] for number in model)

    queue.settle(0)
    items, damaged = await drained(queue)
    missing = set(model) - set(map(number_of, items))
    assert list(map(number_of, items)) == [number for number in model if number not in missing]
    assert (missing - at_risk, damaged) == (set(), sum(sizes[number] for number in missing))
    assert delivered > 10
    assert not list(tmp_path.glob("*.segment"))


async def three_blocks(path):
    queue = await opened(path)
    for number in range(3):
        queue.put(numbered(number, 2), 2)
        await queue.writer.commit()
    await queue.close()
    return {each: each.read_bytes() for each in path.iterdir()}


@pytest.mark.parametrize(
    ("damage", "survivors"),
    [
        (lambda data, at: data[:at], {(), (0,), (0, 1)}),
        (lambda data, at: data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :], {(0, 1, 2), (), (1, 2), (0, 2), (0, 1)}),
    ],
    ids=["cut short", "one bit"],
)
async def test_damage_costs_only_the_record_that_it_is_in_and_is_counted(tmp_path, damage, survivors):
    """The heading costs nothing, and the layout costs its frames."""
    files, seen = await three_blocks(tmp_path), set()
    (segment,) = tmp_path.glob("*.segment")
    for at in range(0, len(files[segment]), 4):
        for path, data in files.items():
            path.write_bytes(damage(data, at) if path == segment else data)
        items, damaged = await drained(await opened(tmp_path))
        assert damaged == 6 - 2 * len(items)
        seen.add(tuple(map(number_of, items)))
    assert seen == survivors


@pytest.mark.parametrize("progress", [b"", b"\xff" * 60, None])
async def test_without_its_progress_it_loses_nothing_and_strange_files_are_left_alone(tmp_path, progress):
    await three_blocks(tmp_path)
    (tmp_path / "progress").unlink() if progress is None else (tmp_path / "progress").write_bytes(progress)
    (tmp_path / "notes.segment").write_text("mine")
    items, damaged = await drained(await opened(tmp_path))
    assert (list(map(number_of, items)), damaged, (tmp_path / "notes.segment").read_text()) == ([0, 1, 2], 0, "mine")


async def test_each_segment_can_be_read_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(durable, "SEGMENT_BYTES", 1)
    await three_blocks(tmp_path / "whole")
    for number, path in enumerate(sorted(tmp_path.glob("whole/*.segment"))):
        (alone := tmp_path / str(number)).mkdir()
        shutil.copy(path, alone)
        assert list(map(number_of, (await drained(await opened(alone)))[0])) == [number]
    assert number == 2


@pytest.mark.parametrize("name", ["progress", "000000000001.segment"])
async def test_a_newer_format_is_refused_and_nothing_is_changed(tmp_path, name):
    files = await three_blocks(tmp_path)
    files[tmp_path / name] = segments.heading(2) + b"whatever a later release writes"
    (tmp_path / name).write_bytes(files[tmp_path / name])
    for _ in range(2):  # a refusal lets go of the lock
        with pytest.raises(HallsightError, match=r"newer Hallsight \(queue format 2; this one reads 1\)"):
            await opened(tmp_path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == files


async def test_a_second_user_of_the_folder_is_refused(tmp_path):
    first = await opened(tmp_path)
    with pytest.raises(HallsightError, match="another Hallsight is using the queue"):
        await opened(tmp_path)
    await first.close()


async def test_the_disk_and_the_memory_stay_within_their_bounds(tmp_path, monkeypatch):
    """Each frame has a layout of its own, which takes more room than its values."""
    monkeypatch.setattr(durable, "RECENT_BYTES", 0)
    queue, dropped, before = await opened(tmp_path, 100_000, "bytes"), 0, len(Layout._alive)
    for number in range(200):
        names = [random.Random(number * 50 + n).randbytes(20).hex() for n in range(50)]
        layout = Layout.of(Series(part.POWER, (), (("hw.id", name),)) for name in names)
        dropped += queue.put(Frame(layout, 0, np.full(50, float(number))), 50)
        await queue.writer.commit()
    assert len(Layout._alive) <= before + 2
    assert 70_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000 * 9 / 8 + 3000
    items, damaged = await drained(queue)
    assert (list(map(number_of, items)), damaged) == (list(range(dropped // 50, 200)), 0)


def test_a_segment_remembers_little_of_a_layout_that_is_gone_and_knows_it_again():
    def entry(job):
        resource = device_resource(f"gpu-{job}", "node")
        layout = Layout.of(Series(part.POWER, resource, (("hw.id", f"psu{at}"),)) for at in range(500))
        return segments.Entry(0, 500, Frame(layout, 0, np.zeros(500)))

    defined = {}
    first = [segments.block_bytes([entry(job)], 0, defined)[0] for job in range(20)]
    gc.collect()
    again = [segments.block_bytes([entry(job)], 0, defined)[0] for job in range(20)]
    assert (min(map(len, first)) > 1000, any(again), len(defined)) == (True, False, 20)
    assert max(map(sys.getsizeof, defined)) < 100


async def test_a_folder_that_is_cleared_to_make_room_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(durable, "RECENT_BYTES", 0)
    queue = await opened(tmp_path / "queue")
    for number in range(2):
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(tmp_path / "queue")
        queue.put(numbered(number, 3), 3)
        await queue.writer.stored()
    await queue.close()
    items, damaged = await drained(await opened(tmp_path / "queue"))
    assert (list(map(number_of, items)), damaged) == ([1], 3)


NODE = device_resource("gpu-007", "node")
FIXED = Layout.of([Series(part.ENERGY, NODE, (("hw.id", "é"),)), Series(foreign("x_total", "counter"), NODE)], "dcgm")
IN_FIXTURE = [
    Frame(FIXED, 1_790_000_000 * 10**9, np.array([1.5, np.nan]), stream="gpu-007"),
    Frame(FIXED, 1_790_000_010 * 10**9, np.array([2.5, 2.0**60]), np.array([7, 8]), {1: 2**60 + 1}),
    Event("gpu.xid", 5, "critical", "Off the bus", NODE, (("hw.id", "GPU-1"),)),
    Unmodelled("metrics", b"\x0a\x00", NODE, 4),
]


async def test_a_queue_of_format_1_opens(tmp_path):
    """The fixture is never written again: a later release must read it as it is. Its first item was already sent."""
    shutil.copytree(Path(__file__).with_name("queue-format-1"), tmp_path / "queue")
    queue = await opened(tmp_path / "queue")
    assert queue.size == 8
    (first, second, *others), damaged = await drained(queue)
    assert [list(each.points()) for each in (first, second)] == [list(each.points()) for each in IN_FIXTURE[:2]]
    assert (first.stream, first.layout.source, others, damaged) == ("gpu-007", "dcgm", IN_FIXTURE[2:], 0)
