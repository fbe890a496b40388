"""PromQL selectors: how to write one, and which to ask a store for."""

import re
from collections.abc import Callable, Iterable, Sequence

from hallsight.dialects import ipmi, portable, smart
from hallsight.dialects.translate import translate
from hallsight.model.attributes import attributes
from hallsight.model.frame import Series
from hallsight.promql import matcher
from hallsight.site.map import Site
from hallsight.wire.labelled import Labelled

IsRead = Callable[[Series], bool]

# Labels enough for any dialect to take a series for its own.
_PROBE = {"gpu": "0", "UUID": "GPU-0", "port": "1", "cpu": "0", "controller": "0", "chip": "a", "sensor": "a"}
_PROBE |= {"index": "0", "name": "nvme0n1", "interface": "eth0", "feature": "a", "resource": "cpu", "type": "some"}
_PROBE |= {"gpu_id": "0", "serial_number": "a", "node_guid": "0x1", "port_num": "1", "temperature_type": "current"}
_PROBE |= {"attribute_name": smart.UNCORRECTABLE, "attribute_value_type": "raw"}
_VARIANTS = ({"device": "eth0"}, {"device": "nvme0n1"}, {"clock_type": "system"}, {"clock_type": "memory"})
_NO_MAP = Site()
_CPU_MODES = ("idle", "iowait", "irq", "nice", "softirq", "steal", "system", "user")


def selector(name: str, *matchers: str) -> str:
    if name and not re.fullmatch(r"[a-zA-Z_:][\w:]*", name, re.ASCII):
        name, matchers = "", (matcher("__name__", [name]), *matchers)
    return f"{name}{{{', '.join(matchers)}}}" if matchers else name


def wanted(names: Iterable[str], is_read: IsRead) -> dict[str, str]:
    """Of a store's metric names, those that diagnosis reads, each with its selector. Every dialect is asked."""
    found, listed = {}, sorted(names)
    for name in listed:
        modes = [mode for mode in _CPU_MODES if _feeds(name, mode, is_read)] if _meanings(name, "idle") else []
        if modes:  # CPU time by core and mode is most of what node_exporter has
            narrow = [] if len(modes) == len(_CPU_MODES) else [matcher("mode", modes)]
            if name == smart.ATTRIBUTE:  # one of a drive's hundred
                narrow = [matcher("attribute_name", [smart.UNCORRECTABLE])]
            found[name] = selector(name, *narrow)
    if any(map(smart.speaks, found)):  # these tell a drive's true zeros from the exporter's fillers
        found |= {name: name for name in (smart.INFO, smart.PASSED, smart.WARNING, smart.EXIT_STATUS) if name in listed}
    return found


def _meanings(name: str, mode: str) -> Sequence[Series]:
    probes = [Labelled(name, attributes(_PROBE | variant | {"mode": mode})) for variant in _VARIANTS]
    return translate(probes, _NO_MAP, source="", device="any", forward_unknown=False).layout.series


def _feeds(name: str, mode: str, is_read: IsRead) -> bool:
    # Any series of a GPU says which GPU and job it is of, so that alone is no reason to fetch it.
    for_facts = portable.speaks(name) or name in (ipmi.BMC_INFO, smart.INFO)
    return any(is_read(each) for each in _meanings(name, mode) if each.metric.kind != "info" or for_facts)
