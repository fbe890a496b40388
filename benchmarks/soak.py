"""A simulated week through the real pipeline, with jobs and pods of ever new names, and faults. Memory must end flat.

Scrapes are parsed, placed, diagnosed, totalled, queued on disk and sent as OTLP. The hall and the backend run in
processes of their own. The clock is the samples', so nothing waits.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil
import uvloop
from aiohttp import web

from benchmarks import sink
from benchmarks.measuring import machine, served
from hallsight.model.catalogue import own, queueing
from hallsight.model.event import Event
from hallsight.pipeline.config import config_from
from hallsight.pipeline.memory import share_one_heap
from hallsight.pipeline.playback import PLAYBACK_BEGAN
from hallsight.pipeline.runtime import Runtime
from hallsight.processors.correlation import CorrelationProcessor
from hallsight.receivers.dcgm import DcgmReceiver
from hallsight.receivers.prometheus import PrometheusReceiver
from hallsight.simulator import KINDS, Fault, Hall, HallOptions, Job
from hallsight.simulator.faces.dcgm import DcgmFace
from hallsight.simulator.faces.node import NodeFace
from hallsight.simulator.faces.portable import CoolingFace, PowerFace
from hallsight.simulator.tables import write_site

HOUR = 3600
SHIFT = 6 * HOUR
START = HallOptions().start
SETTLED = 96  # hours: ended jobs are kept for three days, and the first fit of a season imports statsmodels
FLAT = 0.01  # the most that memory may grow after that
ROUNDS_AT_ONCE = 10
FAULTS = ("cooling.contact", "cooling.flow", "gpu.clock", "gpu.pcie", "power.cap", "node.cpu", "telemetry.silent")


class Sample(NamedTuple):
    hours: float
    resident: float  # MB
    objects: int  # live blocks of Python's allocator, which show a leak long before the pages do
    disk: float  # MB
    cpu: float


def busy_hall(nodes, seconds):
    """Of each four nodes, two share Slurm jobs of an hour or so, and two run pods of ten minutes or so."""
    random, numbers = np.random.default_rng(0), count()
    jobs = []
    for first in range(0, nodes - 3, 4):
        for held, usual in (((first, first + 1), HOUR), ((first + 2,), 600), ((first + 3,), 600)):
            start = 0.0
            while start < seconds:
                end = start + usual * random.uniform(0.5, 1.5)
                jobs.append(Job(f"shift{next(numbers):06}", held, start, end, startup_seconds=60))
                start = end + random.uniform(0, 120)
    hall = Hall(HallOptions(nodes=nodes), jobs=jobs)
    for start in range(HOUR // 2, seconds, 2 * HOUR):
        for _ in range(-(-nodes // 32)):
            node, cause = hall.layout.nodes[random.integers(nodes)], str(random.choice(FAULTS))
            entity = f"{node}/gpu{random.integers(8)}" if "gpu" in KINDS[cause].entities else node
            hall.inject(Fault(cause, entity, start, 1200))
    return hall


def scrapes(nodes, seconds, interval, pipe):
    """Sends each round's time and replies. One shift is simulated, and comes again with its jobs under new names."""
    hall, shift = busy_hall(nodes, length := min(SHIFT, seconds)), []
    slurm, pods, names = DcgmFace(hall), DcgmFace(hall, job_labels="pod"), hall.layout.nodes
    targets = [(slurm if number % 4 < 2 else pods, name) for number, name in enumerate(names)]
    others = NodeFace(hall), CoolingFace(hall), PowerFace(hall)
    targets += [(face, device) for face in others for device in face.devices()]
    for now in range(interval, seconds + 1, interval):
        turn, number = divmod(now // interval - 1, length // interval)
        if not turn:
            hall.run(interval)
            shift.append([(face.exporter, device, face.text(device).encode()) for face, device in targets])
        named = [(*whose, body.replace(b"shift", b"%d" % (turn + 1))) for *whose, body in shift[number] if body]
        pipe.send((START + now, named))
    pipe.send(None)


def applications():
    async def logs(request):
        await request.read()
        return web.Response(content_type="application/x-protobuf")

    (app,) = sink.applications()
    app.router.add_post("/v1/logs", logs)
    return [app]


def configuration(folder, port):
    unused = {"targets": [{"endpoint": f"127.0.0.1:{port}"}]}  # never polled: the pollers are handed their replies
    pipeline = {"receivers": ["dcgm", "prometheus"], "processors": ["location", "correlation"]}
    return {
        "site": {"path": str(folder / "site")},
        "receivers": {"dcgm": unused, "prometheus": unused},
        # The history is cut to this hall's size, so that it is full within a day, as a large hall's is.
        "processors": {"location": {}, "correlation": {"history_mib": 4}},
        "exporters": {"otlp_http": {"endpoint": f"http://127.0.0.1:{port}"}},
        "service": {
            "data_dir": str(folder / "data"),
            "pipelines": {"metrics": pipeline | {"exporters": ["otlp_http"]}},
        },
    }


def own_total(runtime, metric):
    return sum(point.value for point in runtime.health.frame(0).points() if point.series.metric == metric)


async def sample(runtime, folder, now):
    while own_total(runtime, queueing.WAITING):  # which counts a request that is under way, too
        await asyncio.sleep(0.05)
    gc.collect()
    disk = sum(path.stat().st_size for path in (folder / "data").rglob("*") if path.is_file())
    resident = psutil.Process().memory_info().rss
    return Sample((now - START) / HOUR, resident / 1e6, sys.getallocatedblocks(), disk / 1e6, time.process_time())


async def received(pipe):
    """Waits on the event loop: a large hall takes long to simulate, and exports would time out meanwhile."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(pipe.fileno())
    os.set_blocking(pipe.fileno(), True)  # uvloop has made it not so
    return pipe.recv()


async def soak(folder, port, pipe, every):
    """Gives a sample for each `every` seconds, and whether all that was read was diagnosed and sent."""
    runtime = Runtime(config_from(configuration(folder, port)))
    await runtime.start(receivers=False)
    inlet, correlation, pollers, samples, read = runtime.inlet(), runtime.find(CorrelationProcessor), {}, [], 0
    inlet.emit(Event(PLAYBACK_BEGAN, START * 10**9, "info", ""))
    print(f"{'Hour':>5} {'Resident MB':>12} {'Objects':>10} {'Disk MB':>8} {'CPU s':>6}")
    for number in count(1):
        if not (message := await received(pipe)):
            break
        now, replies = message
        for exporter, device, body in replies:
            if (stream := f"{exporter} {device}") not in pollers:
                receiver = runtime.find(DcgmReceiver if exporter == "dcgm" else PrometheusReceiver)
                pollers[stream] = receiver.poller_type(receiver, f"http://{device}/metrics", device)
            poll = pollers[stream].read(body, now * 10**9)
            read += poll.frame.known()
            for item in (replace(poll.frame, stream=stream), *poll.events):
                inlet.emit(item)
        if number % ROUNDS_AT_ONCE == 0 or (now - START) % every == 0:
            await correlation.caught_up()
            await inlet.stored()
        if (now - START) % every == 0:
            samples.append(await sample(runtime, folder, now))
            print("{:5.0f} {:12.1f} {:10,} {:8.1f} {:6.1f}".format(*samples[-1]), flush=True)
    (ledger,) = correlation.ledgers()
    incidents, jobs = len(ledger.incidents()), len({each.job for each in ledger.allocations()})
    failures, sent = own_total(runtime, own.STAGE_FAILURES), own_total(runtime, own.SENT_POINTS)
    await runtime.stop()
    placed = httpx.get(f"http://127.0.0.1:{port}/count", trust_env=False).json()
    print(f"\nThe ledger has {jobs:,} jobs and {incidents} incidents. {read:,} readings came in; {sent:,.0f} points")
    print(f"went out, and the backend has {placed:,} with a rack. Stages failed {failures:.0f} times.")
    return samples, bool(jobs and placed and sent >= read and not failures)


def is_flat(samples):
    """The two halves of the time after `SETTLED`. Medians, since a sample may fall on a moment of work."""
    settled, flat = [each for each in samples if each.hours > SETTLED], True
    for name in ("resident", "objects"):
        first, second = map(np.median, np.array_split([getattr(each, name) for each in settled], 2))
        growth = second / first - 1
        print(f"After hour {SETTLED}, {name}: {first:,.1f}, then {second:,.1f} ({growth:+.2%}).")
        flat &= growth <= FLAT
    return flat


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--nodes", type=int, default=4, help="of eight GPUs; at least 4 (default: 4)")
    parser.add_argument("--hours", type=int, default=168, help="flatness is judged from 120 (default: 168)")
    parser.add_argument("--interval", type=int, default=60, choices=(10, 30, 60, 300), help="seconds (default: 60)")
    options = parser.parse_args()
    print(f"{8 * options.nodes:,} simulated GPUs, every {options.interval} s, for {options.hours} hours. {machine()}\n")
    share_one_heap()  # as `hallsight run` does
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    arguments = options.nodes, options.hours * HOUR, options.interval, theirs
    context.Process(target=scrapes, args=arguments, daemon=True).start()
    theirs.close()
    with tempfile.TemporaryDirectory() as scratch, served(applications) as (port,):
        write_site(Hall(HallOptions(nodes=options.nodes), jobs=[]).site, Path(scratch) / "site")
        every = min(6, options.hours) * HOUR
        samples, whole = uvloop.run(soak(Path(scratch), port, ours, every))
    sys.exit(not (whole and (options.hours < SETTLED + 24 or is_flat(samples))))


if __name__ == "__main__":
    main()
