"""The GPUs of this node through NVML, for nodes with no DCGM; and their Xids and SXids from the kernel log."""

import asyncio
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import field_validator, model_validator

from hallsight.model import attributes as key
from hallsight.model.attributes import device_resource
from hallsight.model.event import Event
from hallsight.model.xid import xid
from hallsight.pipeline.components import Outlet
from hallsight.pipeline.polling import Poll, Poller, PollingReceiver, PollingSettings, Target
from hallsight.pipeline.settings import LocalPath, PositiveDuration
from hallsight.receivers.nvml.faults import Faults, name_of
from hallsight.receivers.nvml.kernel_lines import Line, Pci, parse_lines
from hallsight.receivers.nvml.kernel_log import KernelLog
from hallsight.receivers.nvml.readings import identity, read
from hallsight.receivers.nvml.saved import read_saved
from hallsight.receivers.nvml.snapshot import Gpu, Snapshot
from hallsight.receivers.nvml.watchdog import Watchdog

_SHARE_FOR_THE_DRIVER = 0.9  # of `timeout`, so that a hang is called a hang before the poll is cancelled
_LOG_INTERVAL = 0.5


class NvmlSettings(PollingSettings):
    targets: Sequence[Target] = (Target(endpoint="local"),)
    timeout: PositiveDuration = 20
    device: str = ""
    kernel_log: LocalPath | None = Path("/dev/kmsg")

    @field_validator("kernel_log", mode="before")
    @classmethod
    def _may_be_off(cls, value: object) -> object:
        return None if value in ("", "off", "none", "false", False) else value

    @model_validator(mode="after")
    def _only_this_node(self) -> Self:
        if len(self.targets) > 1 or any(target.kind or "://" in target.endpoint for target in self.targets):
            raise ValueError("nvml reads only the GPUs of the node that it runs on; for other nodes use `dcgm`")
        if self.keep_source_names:
            raise ValueError("NVML has no series names to keep; remove `keep_source_names`")
        return self


class NvmlPoller(Poller):
    kind = "node"

    def __init__(self, settings: NvmlSettings, device: str) -> None:
        self.device, self.watchdog = device, Watchdog()
        self._seconds = settings.timeout * _SHARE_FOR_THE_DRIVER
        self._faults = Faults(device_resource(device, self.kind))
        self._log = KernelLog(settings.kernel_log) if settings.kernel_log else None
        self._known: dict[int, Gpu] = {}
        self._old: dict[Pci, Line] = {}  # each GPU's last Xid from before we started
        self.tried = asyncio.Event()  # set once the driver has had its chance to name the GPUs
        self._open_log()

    async def poll(self, time_ns: int) -> Poll:
        snapshot = await self._snapshot()
        # The kernel's lines go first: they say more than NVML's bare codes, which repeat them.
        events = [*self.logged(), *self._faults.from_driver(snapshot, time.monotonic(), time_ns)]
        following = bool(self._log and self._log.is_open)
        quiet = {identity(gpu)[key.ID]: 0 for gpu in snapshot.gpus if gpu.reports_xids or following}
        poll = read(snapshot, self._faults.resource, quiet | self._faults.last_xids, time_ns)
        return poll._replace(events=events, notes=[*poll.notes, *self._notes()])

    async def record(self) -> bytes:
        """NVML has no secrets to remove."""
        return (await self._snapshot()).model_dump_json(indent=1).encode() + b"\n"

    def logged(self) -> list[Event]:
        """The events of the kernel's lines since the last call."""
        self._open_log()
        lines = [line for _, line in parse_lines(self._log.lines() if self._log else ())]
        return [event for line in lines for event in self._faults.from_log(line, time.monotonic(), time.time_ns())]

    async def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = None
        await self.watchdog.close()

    async def _snapshot(self) -> Snapshot:
        try:
            snapshot = await self.watchdog.snapshot(self._seconds)
        finally:
            self.tried.set()
        snapshot.device = self.device
        for gpu in snapshot.gpus:
            # A lost GPU no longer says who it is, and one failed call must not start new series.
            if (known := self._known.get(gpu.index)) and gpu.uuid in ("", known.uuid):
                gpu.uuid, gpu.facts = known.uuid, known.facts | gpu.facts
            self._known[gpu.index] = gpu
        self._faults.meet(snapshot)
        return snapshot

    def _open_log(self) -> None:
        if self._log and not self._log.is_open:
            old = [line for _, line in parse_lines(self._log.open())]
            self._faults.learn(old)
            for line in old:
                if line.kind == "xid" and (line.pci not in self._old or xid(line.code).fault != "follower"):
                    self._old[line.pci] = line

    def _notes(self) -> list[str]:
        notes = [
            f"{name_of(self._faults.gpu_at(pci))}: last Xid {line.code} ({xid(line.code).meaning}), before we started."
            for pci, line in self._old.items()
        ]
        if self._log and self._log.problem:
            why = f"{self._log.path} cannot be read ({self._log.problem}), so SXids and some Xids go unseen"
            notes.append(f"{why}; grant CAP_SYSLOG, or set `kernel_log` to a file or to off.")
        return notes


class NvmlReceiver(PollingReceiver[NvmlSettings]):
    settings_type = NvmlSettings
    _poller: NvmlPoller | None = None

    def poller(self, target: Target) -> NvmlPoller:
        self._poller = NvmlPoller(self.settings, target.device or self.settings.device or socket.gethostname())
        return self._poller

    def read_saved(self, path: Path, device: str, time_ns: int) -> Poll:
        return read_saved(path, device or self.settings.device, time_ns)

    async def run(self, outlet: Outlet) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().run(outlet))
            tasks.create_task(self._follow_log(outlet))

    async def _follow_log(self, outlet: Outlet) -> None:
        """Apart from the polls, because the Xid that explains a hung driver comes while they fail."""
        while True:
            await asyncio.sleep(_LOG_INTERVAL)
            if self._poller and self._poller.tried.is_set():
                for event in self._poller.logged():
                    outlet.emit(event)
