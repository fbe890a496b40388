"""Everything that has a name: what is on the map, and what has reported."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from hallsight import text
from hallsight.correlation.views import DeviceView, GpuView
from hallsight.errors import suggest
from hallsight.model import attributes as key
from hallsight.model.frame import Point, Series
from hallsight.model.incident import Cause
from hallsight.service.api.backend import Backend
from hallsight.service.api.routing import RefusedError
from hallsight.site.map import RELATIONS, Cable

LEVELS = ("site", "building", "room", "row", "rack")
SEVERITIES = ("critical", "warning", "info")

natural = lru_cache(maxsize=2**15)(text.natural)  # every refresh of a page sorts the same names


class Known:
    """A snapshot, for one request."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.site = backend, backend.site
        halls = backend.halls()
        heard = {name: device for hall in halls for name, device in hall.devices.items()}
        stored = {name for each in backend.processors for name in each.history.devices()}
        polled = {each.device for each in backend.runtime.health.targets}
        self.reporting = heard.keys() | stored
        self.devices = dict.fromkeys((stored | polled) - {""}, DeviceView("", {})) | heard
        for name, device in self.site.devices.items():
            self.devices[name] = DeviceView(
                device.kind or (heard[name].kind if name in heard else ""), {**device.place}
            )
        self.gpus = {gpu.entity: gpu for hall in halls for gpu in hall.gpus}
        self.gpus_of: dict[str, list[GpuView]] = defaultdict(list)
        for gpu in sorted(self.gpus.values(), key=lambda each: (len(each.name), each.name)):
            self.gpus_of[gpu.device].append(gpu)
        self._cables = [*self.site.cables, *(cable for hall in halls for cable in hall.cables)]
        self._ports = [port for hall in halls for port in hall.ports]

    def resolve(self, name: str) -> tuple[str, str]:
        """The device, and the part if it is one. A device goes by any name on the map, a GPU by its UUID too."""
        if gpu := self.gpus.get(name) or next((each for each in self.gpus.values() if each.uuid == name), None):
            return gpu.device, gpu.name or gpu.uuid
        cuts = [(name, ""), *((name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "/")]
        for given, part in cuts:
            mapped = None if given in self.devices or "/" in given else self.site.find(given)
            if (device := mapped.name if mapped else given) in self.devices:
                return device, next((g.name for g in self.gpus_of[device] if g.name and g.uuid == part != ""), part)
        raise RefusedError(404, f"no device is called '{name.partition('/')[0]}'{suggest(name, self.devices)}")

    def kind(self, device: str) -> str:
        return (device in self.devices and self.devices[device].kind) or "device"

    def cables(self, device: str) -> list[Cable]:
        """Each with this device as its `a` end. The map wins where a source differs."""
        ends: dict[str, Cable] = {}
        for cable in self._cables:
            for end in (cable, Cable(cable.b_device, cable.b_port, cable.a_device, cable.a_port, cable.gpus)):
                if end.a_device == device:
                    ends.setdefault(end.a_port, end)
        return list(ends.values())

    def reached_by(self, cause: Cause) -> set[str]:
        """The cause, and the GPUs that are in it, or are cooled, fed or cabled by it."""
        name = cause.entity
        device, _, port = name.partition("/")
        devices = {name, *(each for relation in RELATIONS for each in self.site.downstream(name, relation))}
        if self.kind(name) == "rack":
            devices |= {each for each, (_, place) in self.devices.items() if place.get("rack") == name}
        gpus = [gpu for each in devices for gpu in self.gpus_of[each]]
        for cable in self.cables(device) if cause.cause.startswith("fabric") else ():
            if port in ("", cable.a_port):
                users = {f"gpu{position}" for position in cable.gpus}
                ends = (*self.gpus_of[cable.a_device], *self.gpus_of[cable.b_device])
                gpus += [gpu for gpu in ends if not users or gpu.name in users]
        return {name, *(gpu.entity for gpu in gpus)}

    def ports(self) -> set[tuple[str, str]]:
        ends = (end for each in self._cables for end in ((each.a_device, each.a_port), (each.b_device, each.b_port)))
        return {end for end in (*self._ports, *ends) if end[1]}

    def readings(self, device: str) -> list[Point]:
        return list({p.series: p for each in self._backend.processors for p in each.history.latest(device)}.values())

    def parts(self, device: str, readings: Iterable[Point]) -> dict[str, str]:
        """Their kinds, by name."""
        named = {part_of(point.series): dict(point.series.attributes).get(key.TYPE, "part") for point in readings}
        by_uuid = {gpu.uuid for gpu in self.gpus_of[device]}
        parts = {name: kind for name, kind in named.items() if name and name not in by_uuid}
        parts |= {port: "port" for owner, port in self.ports() if owner == device}
        return parts | {gpu.name or gpu.uuid: "gpu" for gpu in self.gpus_of[device]}

    def names_of(self, device: str, part: str) -> frozenset[str]:
        """What a part's series may call it. Empty for a whole device."""
        gpu = self.gpus.get(f"{device}/{part}")
        return frozenset(filter(None, (part, gpu and gpu.uuid)))


def part_of(series: Series) -> str:
    """A GPU goes by its position, and any other part by its id."""
    said = dict(series.attributes)
    first, second = (key.NAME, key.ID) if said.get(key.TYPE, "gpu") == "gpu" else (key.ID, key.NAME)
    return said.get(first) or said.get(second, "")
