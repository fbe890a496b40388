"""`telemetry.silent`: a source that has stopped, or never started. Silence must never look like health."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from hallsight.correlation import signals as s
from hallsight.correlation.arrays import where
from hallsight.correlation.evidence import Fact, first_devices
from hallsight.correlation.scene import Scene
from hallsight.correlation.symptom import Account, Symptom
from hallsight.correlation.wording import at, listed
from hallsight.model.catalogue import own
from hallsight.text import count

_LAYERS = {"gpu": "GPU", "host": "host", "fabric": "port", "cooling": "cooling", "power": "power"}
# A dead switch gives timeouts here and "no route" there, but never a wrong password or a garbled reply.
_TROUBLES = {
    **dict.fromkeys(("", "timeout", "refused", "unreachable", "connection", "dns", "no_route", "hung"), "no answer"),
    **dict.fromkeys(("auth", "forbidden", "certificate", "tls", "session_limit"), "no entry"),
}
_SHARED = {
    "no answer": "They went together, so check what they share: the management network, its switch, or the collector.",
    "no entry": "They turn us away alike, so check the account or the certificate authority that they share.",
    "bad answer": "They answer amiss, so look for an upgrade or a proxy that they share; `hallsight probe` says how.",
}


def silent_sources(scene: Scene) -> Iterator[Symptom]:
    """Devices that fall silent together, and in the same way, share a cause, and are one symptom."""
    sources, now = scene.intake.sources, scene.now
    silent: dict[str, tuple[float, list[str]]] = {}
    if overdue := where(sources.deadlines <= now):
        names = list(sources.numbers)
        for source in overdue:
            device, layer = names[source]
            if layer in _LAYERS:
                since, layers = silent.get(device, (now, []))
                silent[device] = (min(since, float(sources.heard[source])), [*layers, _LAYERS[layer]])
    troubles: dict[str, set[str]] = defaultdict(set)
    if scene.has(s.SOURCE_UP):
        up = scene.latest(s.SOURCE_UP)
        down_since = scene.remembered("down since", len(up))
        down_since[:] = np.where(up == 0, np.fmin(down_since, now), np.nan)
        for sensor in where(up == 0):
            device, receiver, _ = scene.hall.parts["sensor"][sensor]
            troubles[device].add(_TROUBLES.get(scene.intake.problems.get((device, receiver), ""), "bad answer"))
        for sensor in where(now - down_since >= scene.tuning.silence):
            silent.setdefault(scene.hall.device("sensor", sensor), (float(down_since[sensor]), []))
    silent = {device: how for device, how in silent.items() if ("health.driver", device) not in scene.tracker.tracked}
    if not silent:
        return

    groups: dict[str, list[str]] = defaultdict(list)
    began: dict[str, float] = {}
    shared: dict[str, str] = {}
    known = {
        device: name
        for (cause, name), each in scene.tracker.tracked.items()
        if cause == "telemetry.silent"
        for device in each.symptom.members
    }
    for device, (since, _) in sorted(silent.items(), key=lambda each: (each[1][0], each[0])):
        trouble = next((each for each in _SHARED if each in troubles[device]), "no answer")
        together = (name for name, first in began.items() if since - first <= max(120, scene.elapsed))
        joins = (name for name in together if shared[name] == trouble)
        identity = known.get(device) or next(joins, f"{device} {since:.0f}")
        began.setdefault(identity, since)
        shared.setdefault(identity, trouble)
        groups[identity].append(device)
    for identity, devices in groups.items():
        devices.sort()
        missing = sorted({layer for device in devices for layer in silent[device][1]})
        yield Symptom(
            "telemetry.silent",
            _entity(scene, identity, devices),
            partial(_describe, scene, devices, missing, shared[identity]),
            size=len(devices),
            kind="telemetry",
            since=began[identity],
            until=now,
            lasts_until_cleared=True,
            persistence=0,
            quiet_period=2 * scene.tuning.step,
            identity=identity,
            members=tuple(devices),
            device=devices[0] if len(devices) == 1 else "",
        )


def _entity(scene: Scene, identity: str, devices: list[str]) -> str:
    """The device, or the smallest place that holds them all. It does not shrink as they come back."""
    earlier = scene.tracker.tracked.get(("telemetry.silent", identity))
    if earlier and len(devices) <= earlier.symptom.size:
        return earlier.symptom.entity
    if len(devices) == 1:
        return devices[0]
    places = [scene.hall.place(device) for device in devices]
    shared = (
        places[0][c]
        for c in ("rack", "row", "room", "building", "site")
        if len({p.get(c) for p in places}) == 1 and c in places[0]
    )
    return next(shared, "hall")


def _describe(scene: Scene, devices: list[str], layers: list[str], trouble: str, since: float) -> Account:
    who = devices[0] if len(devices) == 1 else f"{count(len(devices), 'device')} ({listed(devices)})"
    what = f"No {' or '.join(layers)} readings have come from" if layers else "Nothing has come from"
    reasons = sorted(
        {f"{source}: {why}" for (device, source), why in scene.intake.problems.items() if device in devices}
    )
    text = f"{what} {who} since {at(since)}." + (f" The last polls failed with {listed(reasons)}." if reasons else "")
    which, remark = first_devices(devices)
    source = (
        f"{own.SOURCE_UP.portable_name}{{{which}}}" if scene.has(s.SOURCE_UP) else f"count by (dc_device) ({{{which}}})"
    ) + remark
    if len(devices) == 1:
        action = f"Check that {who} is up and that its exporter runs; `hallsight probe` says why a poll fails."
    else:
        action = _SHARED[trouble]
    return Account(f"{who} went silent, and a fault there would go unseen", [Fact(text, source)], action, "monitoring")
