"""Rewrites a query over our portable names to the names and labels that a recording's series really had."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hallsight.dialects import dcgm
from hallsight.dialects.naming import HOST_LABELS
from hallsight.dialects.translate import translate
from hallsight.model.catalogue import BY_PORTABLE_NAME
from hallsight.model.frame import Series
from hallsight.promql import matcher
from hallsight.site.placing import Placer
from hallsight.store.framing import Origin
from hallsight.store.selectors import selector
from hallsight.wire.labelled import Labelled
from hallsight.wire.profiles import portable_labels

_STRING = r'"(?:[^"\\]|\\.)*"'
_TERM = re.compile(
    rf"(?:(?P<function>\w+)\((?=[\w:]*\{{(?:{_STRING}|[^{{}}\"])*\}}\[))?"
    rf"(?P<name>[\w:]*)\{{(?P<matchers>(?:{_STRING}|[^{{}}\"])*)\}}(?(function)(?P<range>\[\w+\])\))"
)
_MATCHER = re.compile(rf"(\w+)\s*(=~|!~|!=|=)\s*({_STRING})")
# Those that people know a part by come first.
_PART_LABELS = ("gpu", "UUID", "hw_id", "device", "port", "mode", "dc_job_id", "hpc_job", "pod", "exported_pod")
_JOB_LABELS = ("hpc_job", "exported_pod", "pod", "pod_name")
_SERIES_TRIED = 32


class _Matcher(NamedTuple):
    label: str
    operator: str
    text: str

    def admits(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.label, "")
        found = bool(re.fullmatch(self.text, value)) if "~" in self.operator else value == self.text
        return found != self.operator.startswith("!")


class _Made(NamedTuple):
    series: Series
    factor: float


class Rewriter:
    """A rate is scaled to our unit. Any other reading stays in its source's, which is how its owner knows it."""

    def __init__(self, origins: Iterable[Origin], placer: Placer) -> None:
        self._placer = placer
        self._by_name: dict[str, list[Origin]] = defaultdict(list)
        listed = list(origins)
        # Series are slow to compare, and most share their labels with many others.
        ranks = {labels: rank for rank, labels in enumerate(sorted({each.recorded.labels for each in listed}))}
        listed.sort(key=lambda each: (each.recorded.name, ranks[each.recorded.labels], each))
        for origin in listed:
            self._by_name[origin.recorded.name].append(origin)
        self._made = cache(self._translated)
        self._metrics_of = cache(self._metrics_made)

    def __call__(self, query: str) -> str:
        """A part of it that no recorded series answers stays as it was."""
        hosts: set[str] = set()
        rewritten = _TERM.sub(lambda term: self._term(term, hosts, alone=term[0] == query), query)
        return rewritten.replace("by (dc_device)", f"by ({', '.join(sorted(hosts))})") if hosts else rewritten

    def _term(self, term: re.Match[str], hosts: set[str], *, alone: bool) -> str:
        name = term["name"]
        matchers = [_Matcher(label, sign, json.loads(text)) for label, sign, text in _MATCHER.findall(term["matchers"])]
        found = self._feeding(name, matchers) if name else self._of_devices(matchers)
        if all(each.recorded.name == name or not name for each in found) and all(
            one.admits(dict(each.recorded.labels)) for each in found for one in matchers
        ):
            return term[0]
        groups: dict[tuple[str, str], list[Origin]] = defaultdict(list)
        for each in found:
            labels = dict(each.recorded.labels)
            host = next((label for label in HOST_LABELS if label in labels), "") if each.target.device else ""
            groups[each.recorded.name if name or not host else "", host].append(each)
        hosts.update(host for _, host in groups if host)
        parts = []
        for (theirs, host), members in groups.items():
            of_job = any(each.label == "dc_job_id" for each in matchers)
            part = self._selector(theirs, host, [each.recorded for each in members], of_job=of_job)
            if term["function"]:
                factor = found[members[0]]
                part = f"{term['function']}({part}{term['range']})" + (f" * {factor:g}" if factor != 1 else "")
            if theirs and len({other for other, _ in groups}) > 1:  # `or` would keep one of those with equal labels
                part = f'label_replace({part}, "series", {json.dumps(theirs, ensure_ascii=False)}, "", "")'
            parts.append(part)
        joined = " or ".join(parts)
        return joined if alone or (len(parts) == 1 and not term["function"]) else f"({joined})"

    def _feeding(self, name: str, matchers: Sequence[_Matcher]) -> dict[Origin, float]:
        """The recorded series that were made into the selected ones, with their factors. Of copies, one name's."""
        found: dict[Origin, float] = {}
        covered: set[Series] = set()
        of_device = [each for each in matchers if each.label == "dc_device"]
        is_info = name in BY_PORTABLE_NAME and BY_PORTABLE_NAME[name].kind == "info"
        for theirs in sorted(self._by_name, key=lambda each: (each != name, "_TEMP" not in each, each)):
            if name not in self._metrics_of(theirs) and not (is_info and dcgm.speaks(theirs)):
                continue
            made = [
                (origin, each)
                for origin in self._by_name[theirs]
                if all(one.admits({"dc_device": origin.target.device}) for one in of_device)
                for each in self._made(origin)
                if each.series.metric.portable_name == name and each.series not in covered
                if all(one.admits(self._labels(each.series)) for one in matchers)
            ]
            found |= {origin: each.factor for origin, each in made}
            covered |= {each.series for _, each in made}
            if is_info and found:  # every field of a GPU repeats its labels
                break
        return found

    def _of_devices(self, matchers: Sequence[_Matcher]) -> dict[Origin, float]:
        everything = (origin for origins in self._by_name.values() for origin in origins)
        return {each: 1.0 for each in everything if all(m.admits({"dc_device": each.target.device}) for m in matchers)}

    def _selector(self, name: str, host: str, members: Sequence[Labelled], *, of_job: bool) -> str:
        """The host, and as few more labels as keep the metric's other series out."""
        ours = [dict(each.labels) for each in members]
        chosen = set(members)
        others = [dict(each.recorded.labels) for each in self._by_name.get(name, ()) if each.recorded not in chosen]
        present = {label for labels in ours for label in labels}
        first = [label for label in _JOB_LABELS if label in present][:1] if of_job else [host] if host else []
        rest = sorted(present.union(*others))
        matchers = []
        for label in dict.fromkeys([*first, *(each for each in (*_PART_LABELS, *HOST_LABELS) if each in rest), *rest]):
            values = {labels.get(label, "") for labels in ours}
            left = [labels for labels in others if labels.get(label, "") in values]
            if label in first or len(left) < len(others):
                matchers.append(matcher(label, values))
                others = left
        return selector(name, *matchers)

    def _labels(self, series: Series) -> dict[str, str]:
        return dict(portable_labels(self._placer.resource(series.resource), series.attributes))

    def _metrics_made(self, name: str) -> set[str]:
        origins = self._by_name[name]
        tried = [each.assigned for each in origins[:: len(origins) // _SERIES_TRIED + 1]]
        layout = translate(tried, self._placer.site, source="", device="any", forward_unknown=False).layout
        return {series.metric.portable_name for series in layout.series}

    def _translated(self, origin: Origin) -> list[_Made]:
        site, device = self._placer.site, origin.target.device
        translation = translate([origin.assigned], site, source="", device=device, forward_unknown=False)
        factors = np.nan_to_num(translation.apply(np.ones(1))[0], nan=1.0).tolist()
        return [_Made(*each) for each in zip(translation.layout.series, factors, strict=True)]
