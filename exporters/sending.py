"""What every exporter shares: a queue and a retry loop for each signal. An exporter only encodes, and sends once."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import ClassVar, TypeVar

from hallsight.exporters.lane import Lane, Signal
from hallsight.exporters.outcome import Outcome
from hallsight.exporters.settings import SendingSettings
from hallsight.model.event import Event, Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context, Exporter
from hallsight.wire.payload import Payload

__all__ = ["QueuedExporter", "Signal"]

S = TypeVar("S", bound=SendingSettings)

FLUSH_SECONDS = 3.0


class QueuedExporter(Exporter[S]):
    """Each signal has a lane of its own, so that a backend with no use for logs still gets its metrics."""

    largest_batch: ClassVar[int] = 100_000

    def __init__(self, settings: S, context: Context, destinations: dict[Signal, str]) -> None:
        """`destinations` says, fit for a log, where each signal goes. One that it leaves out is skipped."""
        super().__init__(settings, context)
        self.lanes = {signal: Lane(self, signal, where) for signal, where in destinations.items()}
        # Whatever a subclass does in its `start`, and whether or not it calls ours, the queues open with it.
        self.start = partial(self._start_with_queues, self.start)  # type: ignore[method-assign]

    @abstractmethod
    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        """The requests that carry a batch. What they leave out is counted as failed."""

    @abstractmethod
    async def send(self, signal: Signal, body: bytes) -> Outcome:
        """One attempt, which ends within the `timeout`."""

    @abstractmethod
    async def disconnect(self) -> None:
        """Closes what `start` opened."""

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        """What to send in place of a request that was too large: the same size in all. With none, it is dropped."""
        return ()

    def accept(self, item: Item) -> None:
        signal: Signal
        if isinstance(item, Frame):
            signal, size = "metrics", item.known()
        elif isinstance(item, Event):
            signal, size = "logs", 1
        else:
            signal, size = item.signal, item.count
        if size and (lane := self.lanes.get(signal)):
            lane.put(item, size)

    async def stored(self) -> None:
        for lane in self.lanes.values():
            await lane.stored()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for lane in self.lanes.values():
                tasks.create_task(lane.run())

    async def close(self) -> None:
        try:
            await asyncio.gather(*(lane.flush(FLUSH_SECONDS) for lane in self.lanes.values()))
        finally:
            await self.disconnect()

    async def _start_with_queues(self, connect: Callable[[], Awaitable[None]]) -> None:
        await connect()
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self.disconnect)
            for lane in self.lanes.values():
                await lane.open()
                undo.push_async_callback(lane.close)
            undo.pop_all()
