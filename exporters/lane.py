"""One signal's queue, batching and retry loop.

Every point that is accepted is, at any moment, waiting, or counted as exactly one of sent, failed and dropped.
"""

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from hallsight.errors import HallsightError
from hallsight.exporters.durable import DurableQueue
from hallsight.exporters.outcome import Outcome, TroubleLog
from hallsight.exporters.queue import MemoryQueue
from hallsight.model.catalogue import own, queueing
from hallsight.model.event import Item
from hallsight.wire.payload import Payload

if TYPE_CHECKING:
    from hallsight.exporters.sending import QueuedExporter

log = logging.getLogger(__name__)

Signal = Literal["metrics", "logs"]

_LONGEST_WAIT = 3600.0  # whatever a backend asks for
_SMALL_REQUEST = 8192  # bytes. It is not halved again, or a backend that takes no size would be asked point by point
_COUNTERS = {
    "metrics": (own.SENT_POINTS, own.FAILED_POINTS, own.UNQUEUED_POINTS),
    "logs": (own.SENT_RECORDS, own.FAILED_RECORDS, own.UNQUEUED_RECORDS),
}


class Lane:
    """One signal's way to one backend: a request at a time, oldest first, since some backends refuse any other order.

    Its progress is kept here rather than in a coroutine, so that `flush` goes on from where `run` was cancelled.
    """

    def __init__(self, exporter: "QueuedExporter[Any]", signal: Signal, destination: str) -> None:
        settings, name, health = exporter.settings, exporter.context.name, exporter.context.health
        self._encode, self._send, self._signal = exporter.encode, exporter.send, signal
        self._halve = exporter.halves
        self._retry, self._batch = settings.retry_on_failure, settings.sending_queue.batch
        self._most = self._batch.max_size or exporter.largest_batch
        self._log = TroubleLog(f"{name}: {signal} to {destination}", settings.secrets())
        self._damage_log = TroubleLog(self._log.subject, [])
        self._unit = "points" if signal == "metrics" else "records"
        self._context = exporter.context
        self._capacity = settings.sending_queue.capacity(durable=bool(self._context.data_dir))
        self.queue: MemoryQueue | DurableQueue = MemoryQueue(*self._capacity)
        self.sent, self.failed, self.dropped = (health.cell(metric, exporter=name) for metric in _COUNTERS[signal])
        self._weight = health.cell(own.QUEUE_SIZE, exporter=name, data_type=signal)
        self._waiting = health.cell(queueing.WAITING, exporter=name, data_type=signal)
        self._room = health.cell(own.QUEUE_CAPACITY, exporter=name, data_type=signal)
        self._room.value = self.queue.capacity

        self._arrived, self._enough = asyncio.Event(), asyncio.Event()
        self._requests: Iterator[Payload] = iter(())  # the rest of the batch in hand
        self._halves: list[Payload] = []  # which go before that rest, the last of them first
        self._in_hand = 0  # how much of that batch is not yet counted
        self._overtaken = False  # the queue has dropped items that are newer than that batch
        self._full = self._closed = False
        self._request: Payload | None = None
        self._attempt: asyncio.Task[Outcome] | None = None
        self._first_tried = 0.0
        self._backoff = self._retry.initial_interval
        self._next_try = self._not_before = -math.inf  # as we chose, and as the backend asked

    @property
    def waiting(self) -> int:
        return self.queue.size + self._in_hand

    async def open(self) -> None:
        """Takes up what an earlier run left, and goes on with what was accepted before the start."""
        context = self._context
        self._room.value = self.queue.capacity
        if context.data_dir and isinstance(early := self.queue, MemoryQueue):
            path = context.data_dir / "queue" / quote(context.name, safe="") / self._signal
            failures = context.health.cell(queueing.DISK_FAILURES, exporter=context.name, data_type=self._signal)
            capacity, sizer = self._capacity
            durable = DurableQueue(path, capacity, sizer, self._log.subject, failures)
            await durable.open()
            self.queue = durable
            if durable.size:
                log.info("%s: %d %s from the last run are queued", self._log.subject, durable.size, self._unit)
                self._enough.set()
            for item, size in early.entries:
                self.put(item, size)
            self._show()

    async def stored(self) -> None:
        if self._closed:
            raise HallsightError("an exporter is stopping")
        if isinstance(self.queue, DurableQueue):
            await self.queue.writer.stored()

    def put(self, item: Item, size: int) -> None:
        dropped = None if self._closed else self.queue.put(item, size)
        if dropped is None:
            self.dropped.value += size
        elif dropped:
            self.dropped.value += dropped
            self._overtaken = True
            if not self._full:
                self._full = True
                advice = "`sending_queue.queue_size` sets its size"
                log.warning("%s: the queue is full, so the oldest are being dropped; %s", self._log.subject, advice)
        self._show()
        self._arrived.set()
        if self.queue.size >= min(self._batch.min_size, self._most) or 2 * self.queue.weight >= self.queue.capacity:
            self._enough.set()

    async def run(self) -> None:
        while True:
            if not self.waiting:
                self._full = False
                self._arrived.clear()
                self._enough.clear()
                await self._arrived.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._batch.flush_timeout):
                    await self._enough.wait()
            if not self._in_hand:
                await self._take()
            await self._deliver(math.inf)
            if self.queue.size < min(self._batch.min_size, self._most):
                self._enough.clear()

    async def flush(self, seconds: float) -> None:
        """Sends what it can, and closes. It does not sit out a wait that would outlast it."""
        now = asyncio.get_running_loop().time()
        # What is on the disk can wait, whereas a request that is cut short may arrive twice.
        last_try = now + (seconds / 2 if isinstance(self.queue, DurableQueue) else seconds)
        self._next_try = self._not_before
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(now + seconds):
                    while await self._deliver(last_try) and self.queue.size:
                        await self._take()
            if attempt := self._attempt:
                attempt.cancel()
                await asyncio.wait([attempt])
                self._attempt = None
                if self._request and not attempt.cancelled():  # its answer came with the deadline
                    self._settle(self._request.size, attempt.result(), asyncio.get_running_loop().time())
        finally:
            await self.close()

    async def close(self) -> None:
        """A durable queue keeps what is unsent. Whatever is not kept is counted."""
        if self._closed:
            return
        self._closed, kept = True, 0
        if isinstance(self.queue, DurableQueue):
            if not self.queue.holds_batch:
                self.dropped.value += self._let_go()
            if kept := await self.queue.close():
                log.info("%s: %d %s stay queued for the next start", self._log.subject, kept, self._unit)
        if (lost := self.waiting - kept) > 0:
            advice = "" if self._context.data_dir else "; with a `service.data_dir` they would be kept"
            log.warning("%s: stopping with %d %s unsent%s", self._log.subject, lost, self._unit, advice)
            self.failed.value += lost
        self.queue = MemoryQueue(*self._capacity)
        self._let_go()

    async def _take(self) -> None:
        if isinstance(self.queue, DurableQueue) and (damaged := await self.queue.load(self._most)):
            self.dropped.value += damaged
            cause = f"{damaged} {self._unit} are damaged or missing in {self.queue.writer.folder.path}"
            self._damage_log.trouble("damaged", cause, "They are counted as dropped, and the rest are sent.")
        items, size, done = self.queue.take(self._most)
        self._in_hand, self._overtaken = size - done, False
        self._requests = self._encoded(items, done)
        self._show()

    def _encoded(self, items: list[Item], done: int) -> Iterator[Payload]:
        """Without the first requests, where an earlier run settled `done` of these points or records."""
        try:
            for request in self._encode(self._signal, items) if items else ():
                if not done or request.size > done:
                    self._in_hand += done  # the requests are cut otherwise than they were, so some go twice
                    done = 0
                    yield request
                else:
                    done -= request.size
        except Exception as error:  # no item, however strange, may end the sending
            self._log.trouble("internal", _fault(error), "The batch is dropped.")

    async def _deliver(self, deadline: float) -> bool:
        """Settles the batch in hand. False if that would mean waiting past the deadline."""
        loop = asyncio.get_running_loop()
        while True:
            if self._request is None:
                self._request = self._halves.pop() if self._halves else next(self._requests, None)
                if self._request is None:
                    self.failed.value += self._let_go()
                    return True
                self._first_tried = max(loop.time(), self._next_try)
            if self._attempt is None:
                if max(self._next_try, loop.time()) >= deadline:
                    return False
                if self._next_try > loop.time():
                    await asyncio.sleep(self._next_try - loop.time())
                    if self._overtaken:
                        # It is the oldest of all. This also ends a request that the backend will never take.
                        self.dropped.value += self._let_go()
                        return True
                self._attempt = asyncio.create_task(self._try(self._request.body))
            # Cut short, a request might arrive and then be sent again by `flush`.
            outcome = await asyncio.shield(self._attempt)
            self._attempt = None
            self._settle(self._request.size, outcome, loop.time())

    async def _try(self, body: bytes) -> Outcome:
        try:
            return await self._send(self._signal, body)
        except Exception as error:
            return Outcome("refused", "internal", _fault(error))

    def _settle(self, size: int, outcome: Outcome, now: float) -> None:
        if outcome.verdict == "retry":
            if self._will_retry(outcome, now):
                self._log.trouble(outcome.reason, outcome.cause, "They are queued, and will be sent again.")
                return
        else:
            self._backoff = self._retry.initial_interval
        if outcome.too_large and self._halved():
            self._log.trouble("halved", outcome.cause, "They are sent in smaller requests.")
            return
        lost = min(max(outcome.rejected, 0), size) if outcome.verdict == "taken" else size
        self.sent.value += size - lost
        self.failed.value += lost
        self._in_hand -= size
        self._request = None
        self._progressed()
        if outcome.reason:
            self._log.trouble(outcome.reason, outcome.cause, "They are dropped." if lost else "None was lost.")
        else:
            self._log.well()

    def _halved(self) -> bool:
        if self._request is None or len(self._request.body) <= _SMALL_REQUEST:
            return False
        try:
            halves = self._halve(self._signal, self._request)
        except Exception as error:  # as in `_encoded`
            self._log.trouble("internal", _fault(error), "The request is dropped.")
            return False
        if halves:
            self._halves += reversed(halves)
            self._request = None
        return bool(halves)

    def _will_retry(self, outcome: Outcome, now: float) -> bool:
        retry = self._retry
        if not retry.enabled:
            return False
        wait = self._backoff * (1 + retry.randomization_factor * random.uniform(-1, 1))
        self._backoff = min(self._backoff * retry.multiplier, retry.max_interval)
        if outcome.wait:
            wait = min(outcome.wait, _LONGEST_WAIT)
            self._not_before = now + wait
        self._next_try = now + wait  # this holds for the next request too, if this one is given up
        return not retry.max_elapsed_time or self._next_try - self._first_tried <= retry.max_elapsed_time

    def _let_go(self) -> int:
        left, self._in_hand, self._request, self._requests = self._in_hand, 0, None, iter(())
        self._halves.clear()
        self._progressed()
        return left

    def _progressed(self) -> None:
        if isinstance(self.queue, DurableQueue):
            self.queue.settle(self._in_hand)
        self._show()

    def _show(self) -> None:
        self._weight.value, self._waiting.value = self.queue.weight, self.waiting


def _fault(error: Exception) -> str:
    log.debug("exporting", exc_info=error)
    return f"Hallsight failed ({type(error).__name__}); please report this"
