"""Reads a saved poll, or a saved kernel or Fabric Manager log."""

from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from hallsight.errors import InputError
from hallsight.files import open_text
from hallsight.model import attributes as key
from hallsight.model.attributes import attributes, device_resource
from hallsight.model.catalogue import gpu
from hallsight.model.event import Event
from hallsight.model.frame import FrameBuilder, Series
from hallsight.pipeline.polling import Poll
from hallsight.receivers.nvml.faults import Faults
from hallsight.receivers.nvml.kernel_lines import parse_lines, stamp
from hallsight.receivers.nvml.readings import SOURCE, identity, read
from hallsight.receivers.nvml.snapshot import Snapshot


def read_saved(path: Path, device: str, time_ns: int) -> Poll:
    with open_text(path) as file:
        if not file.beginning.lstrip().startswith("{"):
            return _log(list(file.text), path, device or "node", time_ns)
        try:
            snapshot = Snapshot.model_validate_json(file.text.read())
            faults = Faults(device_resource(device or snapshot.device or "node", "node"))
            faults.meet(snapshot)
        except (ValidationError, ValueError):
            raise InputError("it is not a poll that `probe nvml --record` saved, or it was cut short", path) from None
    events = faults.from_driver(snapshot, 0, time_ns)
    quiet = {identity(each)[key.ID]: 0 for each in snapshot.gpus if each.reports_xids}
    return read(snapshot, faults.resource, quiet | faults.last_xids, time_ns)._replace(events=events)


def _log(texts: list[str], path: Path, device: str, time_ns: int) -> Poll:
    found = list(parse_lines(texts))
    if not found and not any(map(stamp, texts[:100])):
        raise InputError("it is neither a kernel log, as `dmesg` prints it, nor a saved poll", path)
    faults, now = Faults(device_resource(device, "node")), 0.0
    faults.learn(line for _, line in found)
    events: list[Event] = []
    for text, line in found:
        now, when = stamp(text) or (now, "")
        lead = f"{when}: " if when else ""
        events += [replace(event, body=lead + event.body) for event in faults.from_log(line, now, time_ns)]
    builder = FrameBuilder(SOURCE)
    for whose, code in faults.last_xids.items():
        builder.add(Series(gpu.LAST_XID, faults.resource, attributes({key.TYPE: "gpu", key.ID: whose})), code)
    return Poll(builder.frame(time_ns), events, notes=[] if events else ["The log holds no Xid and no SXid."])
