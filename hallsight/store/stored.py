"""History in a VictoriaMetrics or a Prometheus, read a stretch at a time, with any files beside it."""

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hallsight.errors import HallsightError, InputError
from hallsight.model.catalogue import job as job_metrics
from hallsight.model.frame import Frame
from hallsight.model.incident import iso
from hallsight.promql import escaped, matcher
from hallsight.site.map import Site
from hallsight.store.columns import Column
from hallsight.store.framing import Framer
from hallsight.store.recording import read_files
from hallsight.store.remote import Store, TooMuchError, within
from hallsight.store.selectors import IsRead, selector, wanted
from hallsight.tables import quoted
from hallsight.times import SECOND

HOUR, DAY = 3600, 86_400
BASELINE = 2 * HOUR  # read before the start, for the engine to learn what is usual

_SAMPLES_AT_ONCE = 2_000_000
_FIRST_STRETCH, _SHORTEST_STRETCH, _LONGEST_STRETCH = 900, 15, 12 * HOUR
_STEPS_BACK = (HOUR, DAY, *[7 * DAY] * 8, *[30 * DAY] * 58)  # about five years
_FOUND_WITHIN = 60
_AFTER_JOB = 900  # long enough for its incidents to close
_MOST_WARNINGS = 3


class StoredRecording:
    """With no `start_ns`, the last day for which the store has readings: of `job`, if it knows that job."""

    _days = 1

    def __init__(
        self,
        stores: Sequence[Store],
        paths: Sequence[Path],
        site: Site,
        is_read: IsRead,
        *,
        start_ns: int | None = None,
        end_ns: int | None = None,
        job: str = "",
        progress: Callable[[str, float], None] = lambda doing, share: None,
    ) -> None:
        self.framer = Framer(site)
        self._stores, self._progress = stores, progress
        self._files = read_files(paths, site, progress)
        self._notes: list[str] = []
        self._end = -(-min(time.time_ns(), time.time_ns() if end_ns is None else end_ns) // SECOND)
        earliest = max(1, self._end - sum(_STEPS_BACK) if start_ns is None else start_ns // SECOND - BASELINE)
        if earliest + BASELINE > self._end and start_ns is not None:
            raise InputError(f"--from ({iso(start_ns / SECOND)}) is in the future")
        self._selectors = [wanted(store.names(earliest, self._end), is_read) for store in stores]
        for store, selectors in zip(stores, self._selectors, strict=True):
            if not selectors:
                span = f"from {iso(earliest)} up to {iso(self._end)}"
                raise InputError(
                    f"there are no readings of dcgm-exporter, or of any other source that we read, {span}", store.name
                )
        self._start = self._last_day(job) if start_ns is None else start_ns // SECOND
        self.start_ns = max(0, self._start - BASELINE) * SECOND
        self._stretch, self._shortest, self._longest = _FIRST_STRETCH, _SHORTEST_STRETCH, _LONGEST_STRETCH
        self._samples_at_once = _SAMPLES_AT_ONCE

    def frames(self, until_ns: int | None = None) -> Iterator[Frame]:
        """Placed frames, in time order."""
        first = after = self.start_ns // SECOND - 1
        silent = set(self._stores)
        while after < self._end:
            self._progress(f"Reading and diagnosing, at {iso(max(after, 0))}", (after - first) / (self._end - first))
            until, read = self._next_stretch(after)
            for store, columns in zip(self._stores, read, strict=True):
                if any(column.times_ns.max(initial=-1) >= self._start * SECOND for column in columns):
                    silent.discard(store)
            filed = [within(column, after, until) for column in self._files]
            targets = self.framer.sort([*(column for columns in read for column in columns), *filed])
            del read, columns
            yield from self.framer.frames(targets, until_ns)
            after = until
        for store in silent:
            # Silence about a stretch that was never recorded must not pass for good news.
            span = f"from {iso(self._start)} up to {iso(self._end)}"
            raise InputError(f"there are no readings {span}; check --from, --to and the store's retention", store.name)

    def notes(self) -> list[str]:
        notes = [*self._notes, *self.framer.notes()]
        for store in self._stores:
            said = [quoted(each, 200) for each in list(store.warnings)[:_MOST_WARNINGS]]
            notes += [f"Readings may be missing. {store.name} warned: {', '.join(said)}."] if said else []
        if self._files and not any(len(within(each, self._start, self._end).times_ns) for each in self._files):
            notes.append("The files have no readings in this range. A time in them with no zone is taken as UTC.")
        return notes

    def _next_stretch(self, after: int) -> tuple[int, list[list[Column]]]:
        """As long a stretch as the stores give and our memory allows: its end, and each store's columns."""
        while True:
            until = min(after + self._stretch, self._end)
            try:
                read, count = self._read(after, until)
            except TooMuchError as error:
                if until - after <= self._shortest:
                    advice = "raise the store's limit, or narrow the URL, as with ?extra_label=cluster=a"
                    raise HallsightError(
                        f"even {until - after} s of one metric is too much ({error}); {advice}"
                    ) from None
                self._stretch = self._longest = max((until - after) // 2, self._shortest)
                continue
            fitting = (until - after) * self._samples_at_once // max(count, 1)
            self._stretch = max(min(fitting, 4 * self._stretch, self._longest), self._shortest)
            return until, read

    def _read(self, after: int, until: int) -> tuple[list[list[Column]], int]:
        read: list[list[Column]] = [[] for _ in self._stores]
        count = 0
        for store, selectors, columns in zip(self._stores, self._selectors, read, strict=True):
            for name, each in selectors.items():
                columns += (more := self._fetch(store, name, each, after, until))
                count += sum(len(column.times_ns) for column in more)
                if count > 3 * self._samples_at_once and until - after > self._shortest:
                    raise TooMuchError("more samples than we hold at once")
        return read, count

    def _fetch(self, store: Store, name: str, chosen: str, after: int, until: int) -> list[Column]:
        return store.samples(chosen, after, until)

    def _last_day(self, job: str) -> int:
        """Moves the end back to the newest readings, and gives the start."""
        self._progress("Finding the newest readings", 0)
        pairs = list(zip(self._stores, self._selectors, strict=True))
        newest = self._newest([(store, each) for store, names in pairs for each in _witnesses(names)], self._end)
        if newest is None:
            cause = f"there are no readings in the five years up to {iso(self._end)}; give --from and --to"
            raise InputError(cause, ", ".join(store.name for store in self._stores))
        traces = [(store, each) for store, names in pairs for each in _traces_of(job, names)] if job else []
        last_seen = self._newest(traces, newest, 90 * DAY)
        self._end = newest if last_seen is None else min(newest, last_seen + _AFTER_JOB)
        whose = "the store's newest readings" if last_seen is None else "the job's last readings"
        length = "24 hours" if self._days == 1 else f"{self._days} days"
        self._notes.append(f"With no --from, the {length} up to {whose} were read, and 2 more for baselines.")
        return self._end - self._days * DAY

    def _newest(self, selectors: Sequence[tuple[Store, str]], until: int, reach: float = math.inf) -> int | None:
        """A time just after the last sample of any of them. Looking where there is none costs a store little."""

        def seen(after: int, until: int) -> bool:
            return any(store.has(each, after, until) for store, each in selectors)

        limit = max(until - reach, 0)
        for step in _STEPS_BACK:
            if (after := max(until - step, 0)) < until and seen(after, until):
                while until - after > _FOUND_WITHIN:
                    middle = (after + until) // 2
                    after, until = (middle, until) if seen(middle, until) else (after, middle)
                return until
            if (until := after) <= limit:
                break
        return None


def _witnesses(selectors: dict[str, str]) -> list[str]:
    """A metric or two that every GPU has: its clock, under whichever names the store knows."""
    clocks = [name for name in selectors if re.search(r"sm[._]clock|gpu_clock$", name.lower())]
    return [selectors[name] for name in clocks or list(selectors)[:3]]


def _traces_of(job: str, selectors: dict[str, str]) -> list[str]:
    name = job.rpartition("/")[2]
    pods = json.dumps(f"{escaped(name)}(-.*)?", ensure_ascii=False)
    labels = [matcher("hpc_job", [name]), matcher("job_id", [name]), f"pod=~{pods}", f"exported_pod=~{pods}"]
    exporters = [each for each in _witnesses(selectors) if each.startswith("DCGM_") or each.endswith("gpu_clock")]
    traces = [selector(each, label) for each in exporters for label in labels]
    ours = (metric.portable_name for metric in (job_metrics.GPU_ALLOCATION, job_metrics.STEP_DURATION))
    return traces + [selector(each, matcher("dc_job_id", [job])) for each in ours if each in selectors]
