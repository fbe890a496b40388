"""The NVLink domain of a GPU. The structures are laid out here, since releases of the bindings disagree on them."""

import ctypes
import uuid

_COMPLETED = 3
_FIELDS = (
    ("cluster", ctypes.c_ubyte * 16),
    ("status", ctypes.c_uint),
    ("clique", ctypes.c_uint),
    ("state", ctypes.c_ubyte),
)


class FabricInfo(ctypes.Structure):
    _fields_ = _FIELDS


class FabricInfoV2(ctypes.Structure):
    _fields_ = (("version", ctypes.c_uint), *_FIELDS, ("health", ctypes.c_uint))

    def __init__(self) -> None:
        super().__init__(version=2 << 24 | ctypes.sizeof(self))


def domain_of(info: FabricInfo | FabricInfoV2) -> str:
    cluster = bytes(info.cluster)
    joined = info.state == _COMPLETED and not info.status and any(cluster)
    return f"{uuid.UUID(bytes=cluster)}.{info.clique}" if joined else ""
