"""Asks NVML about every GPU. Each call stands alone: one that fails leaves out one reading."""

import contextlib
import ctypes
import importlib
import re
import time
from collections.abc import Iterator
from typing import Any

from hallsight.errors import SourceError
from hallsight.model import attributes as key
from hallsight.receivers.nvml.activity import Activity
from hallsight.receivers.nvml.fabric import FabricInfo, FabricInfoV2, domain_of
from hallsight.receivers.nvml.snapshot import Fields, Gpu, Instance, Snapshot, XidReport

_NO_PERMISSION, _NOT_LOADED, _NO_LIBRARY, _LOST, _RESET_REQUIRED, _MISMATCH = 4, 9, 12, 15, 16, 18
_ALL_LINKS = _NO_INSTANCE = 0xFFFFFFFF
_XID_EVENTS, _MOST_EVENTS = 0x8, 1000
_LINKS, _MOST_LINKS = 18, 36  # older drivers know no more than the first, so more are asked for only if a GPU has them
_FIRST_SAMPLE = 0.15  # seconds; activity needs two samples that are over 100 ms apart
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by NVML's value type

_START_FAILURES = {
    _NO_LIBRARY: ("no_driver", "libnvidia-ml.so.1 was not found; install NVIDIA's driver, or give the container GPUs"),
    _NOT_LOADED: ("no_driver", "NVIDIA's driver is not loaded; see whether `nvidia-smi` works"),
    _NO_PERMISSION: ("permission", "this user may not open /dev/nvidiactl; check its group, and the container's GPUs"),
    _MISMATCH: ("driver_mismatch", "the NVML library and the kernel module differ in version; reboot the node"),
}
# A field, and its call with its arguments. Of two calls the second is for older drivers.
_CALLS: dict[str, tuple[Any, ...]] = {
    "SM_CLOCK": ("GetClockInfo", 1),
    "MEM_CLOCK": ("GetClockInfo", 2),
    "MAX_SM_CLOCK": ("GetMaxClockInfo", 1),
    "CLOCKS_EVENT_REASONS": ("GetCurrentClocksEventReasons GetCurrentClocksThrottleReasons",),
    "GPU_TEMP": ("GetTemperatureV GetTemperature", 0),
    "GPU_TEMP_LIMIT": ("GetMarginTemperature",),
    "SHUTDOWN_TEMP": ("GetTemperatureThreshold", 0),
    "SLOWDOWN_TEMP": ("GetTemperatureThreshold", 1),
    "MEM_MAX_OP_TEMP": ("GetTemperatureThreshold", 2),
    "GPU_MAX_OP_TEMP": ("GetTemperatureThreshold", 3),
    "POWER_USAGE": ("GetPowerUsage",),
    "ENFORCED_POWER_LIMIT": ("GetEnforcedPowerLimit",),
    "POWER_MGMT_LIMIT": ("GetPowerManagementLimit",),
    "POWER_MGMT_LIMIT_DEF": ("GetPowerManagementDefaultLimit",),
    "TOTAL_ENERGY_CONSUMPTION": ("GetTotalEnergyConsumption",),
    "ECC_SBE_VOL_TOTAL": ("GetTotalEccErrors", 0, 0),
    "ECC_DBE_VOL_TOTAL": ("GetTotalEccErrors", 1, 0),
    "ECC_SBE_AGG_TOTAL": ("GetTotalEccErrors", 0, 1),
    "ECC_DBE_AGG_TOTAL": ("GetTotalEccErrors", 1, 1),
    "PCIE_REPLAY_COUNTER": ("GetPcieReplayCounter",),
    "PCIE_LINK_WIDTH": ("GetCurrPcieLinkWidth",),
    "PCIE_MAX_LINK_WIDTH": ("GetMaxPcieLinkWidth",),
    "PCIE_LINK_GEN": ("GetCurrPcieLinkGeneration",),
    "PCIE_MAX_LINK_GEN": ("GetMaxPcieLinkGeneration",),
}
_REMAPS = ("CORRECTABLE_REMAPPED_ROWS", "UNCORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_PENDING", "ROW_REMAP_FAILURE")
# By NVML's field id. The ids from 251 up have moved between drivers, so none of those is asked for.
_FIELD_IDS = {
    29: "RETIRED_SBE",
    30: "RETIRED_DBE",
    31: "RETIRED_PENDING",
    82: "MEMORY_TEMP",
    74: "POWER_VIOLATION",
    75: "THERMAL_VIOLATION",
    76: "SYNC_BOOST_VIOLATION",
    77: "BOARD_LIMIT_VIOLATION",
    78: "LOW_UTIL_VIOLATION",
    79: "RELIABILITY_VIOLATION",
    160: "NVLINK_ECC_DATA_ERROR_COUNT_TOTAL",
    38: "NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL",
    45: "NVLINK_CRC_DATA_ERROR_COUNT_TOTAL",
    52: "NVLINK_REPLAY_ERROR_COUNT_TOTAL",
    59: "NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
}
_LINK_FIELD_IDS = {
    161: "NVLINK_ERROR_DL_REPLAY",
    162: "NVLINK_ERROR_DL_RECOVERY",
    163: "NVLINK_ERROR_DL_CRC",
    214: "NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS",
    215: "NVLINK_COUNT_LINK_RECOVERY_EVENTS",
}
_LINK_COUNT, _KIB_SENT, _KIB_RECEIVED = 91, 138, 139


class Driver:
    """`nvml` is the pynvml module, or something in its place."""

    def __init__(self, nvml: Any = None) -> None:
        self._nvml = nvml or importlib.import_module("pynvml")
        self._started = False
        self._activity = Activity(self._nvml)
        self._events: Any = None
        self._watched: dict[int | None, int] = {}  # the index of each GPU whose Xids we get, by its handle's address
        self._traffic: dict[str, tuple[float, float]] = {}  # by UUID: when, and the KiB over NVLink by then
        self._links: dict[tuple[str, int], set[int]] = {}  # by UUID and field: the links that have ever given it
        self._errors: set[int] = set()  # that the calls for the present GPU met

    def read(self) -> Snapshot:
        first = not self._started
        try:
            if first:
                self._nvml.nvmlInit()
                self._started = True
            count = self._nvml.nvmlDeviceGetCount()
        except self._nvml.NVMLError as error:
            self.close()
            fallback = ("driver", f"NVML failed with error {error.value}; see whether `nvidia-smi` works")
            raise SourceError(*_START_FAILURES.get(error.value, fallback)) from None
        if not count:
            self.close()
            raise SourceError("no_gpus", "the driver sees no GPU; check `nvidia-smi`, and the container's GPUs")
        gpus = [self._gpu(index) for index in range(count)]
        if first and self._activity.sampled:
            time.sleep(_FIRST_SAMPLE)
            gpus = [self._gpu(index) for index in range(count)]
        self._activity.forget_unused()
        return Snapshot(gpus=gpus, xids=list(self._xids()))

    def close(self) -> None:
        if self._started:
            self._started, self._events, self._watched = False, None, {}
            self._call("Shutdown", prefix="nvml")

    def _call(self, names: str, *arguments: object, prefix: str = "nvmlDevice") -> Any:
        """None where the GPU, the driver or the binding cannot answer."""
        for name in names.split():
            try:
                if function := getattr(self._nvml, prefix + name, None):
                    return function(*arguments)
            except self._nvml.NVMLError as error:
                self._errors.add(error.value)
            except UnicodeDecodeError:
                continue
        return None

    def _gpu(self, index: int) -> Gpu:
        self._errors = set()
        gpu, handle = Gpu(index=index), self._call("GetHandleByIndex", index)
        if handle is not None:
            gpu.uuid, gpu.facts = _text(self._call("GetUUID", handle)), self._facts(handle)
            gpu.reports_xids = self._watch(handle, index)
            self._measure(gpu, handle)
        if _LOST in self._errors:
            gpu.problem, gpu.fields, gpu.instances = "lost", {}, []
        elif _RESET_REQUIRED in self._errors:
            gpu.problem = "reset_required"
        elif all(value is None for value in gpu.fields.values()):
            gpu.problem, gpu.detail = "unreadable", f"NVML error {', '.join(map(str, sorted(self._errors)))}"
        return gpu

    def _measure(self, gpu: Gpu, handle: Any) -> None:
        fields: Fields = {name: self._call(call, handle, *arguments) for name, (call, *arguments) in _CALLS.items()}
        fields |= zip(_REMAPS, self._call("GetRemappedRows", handle) or [None] * 4, strict=False)
        values = self._field_values(handle, [(each, 0) for each in _FIELD_IDS])
        fields |= {name: values.get((each, 0)) for each, name in _FIELD_IDS.items()}
        fields |= self._nvlink(handle, gpu.uuid or str(gpu.index))
        mig = bool((self._call("GetMigMode", handle) or [0])[0])
        gpu.instances = list(self._instances(handle, gpu.index)) if mig else []
        if not gpu.instances:  # beside its instances' memory, the board's would be counted twice
            fields |= self._memory(handle)
        if not mig:
            rates = self._call("GetUtilizationRates", handle)
            fields |= {"GPU_UTIL": rates and rates.gpu, "MEM_COPY_UTIL": rates and rates.memory}
            for name, call in (("ENC_UTIL", "GetEncoderUtilization"), ("DEC_UTIL", "GetDecoderUtilization")):
                fields[name] = (self._call(call, handle) or [None])[0]
        gpu.fields = {f"DEV_{name}": value for name, value in fields.items()}
        gpu.fields |= {} if mig else self._activity.read(handle, gpu.index)

    def _facts(self, handle: Any) -> dict[str, str]:
        facts = {
            key.MODEL: self._call("GetName", handle),
            key.SERIAL: self._call("GetSerial", handle),
            key.FIRMWARE: self._call("GetVbiosVersion", handle),
            key.GPU_MINOR: self._call("GetMinorNumber", handle),
            key.PCI_ADDRESS: getattr(self._call("GetPciInfo", handle), "busId", None),
            key.DRIVER: self._call("GetDriverVersion", prefix="nvmlSystem"),
            key.NVLINK_DOMAIN: self._domain(handle),
        }
        return {name: text for name, fact in facts.items() if (text := _text(fact))}

    def _domain(self, handle: Any) -> str:
        infos: dict[str, FabricInfo | FabricInfoV2] = {"V": FabricInfoV2(), "": FabricInfo()}
        for suffix, info in infos.items():
            self._call(f"GetGpuFabricInfo{suffix}", handle, ctypes.byref(info))
            if domain := domain_of(info):
                return domain
        return ""

    def _memory(self, handle: Any) -> Fields:
        """The older call counts what the driver keeps as used."""
        version = getattr(self._nvml, "nvmlMemory_v2", None)
        memory = (version and self._call("GetMemoryInfo", handle, version)) or self._call("GetMemoryInfo", handle)
        return {f"FB_{name.upper()}": getattr(memory, name, None) for name in ("used", "free", "reserved", "total")}

    def _instances(self, handle: Any, index: int) -> Iterator[Instance]:
        """Several compute instances may share one GPU instance, and its memory."""
        seen = set()
        for slot in range(self._call("GetMaxMigDeviceCount", handle) or 0):
            if (part := self._call("GetMigDeviceHandleByIndex", handle, slot)) is None:
                continue
            if (number := self._call("GetGpuInstanceId", part)) is not None and number not in seen:
                seen.add(number)
                profile = re.search(r"\d+g\.\d+gb\S*", _text(self._call("GetName", part)))
                fields = {f"DEV_{name}": value for name, value in self._memory(part).items()}
                fields |= self._activity.read(handle, index, number)
                yield Instance(id=number, profile=profile[0] if profile else "", fields=fields)

    def _field_values(self, handle: Any, wanted: list[tuple[int, int]]) -> dict[tuple[int, int], int | float]:
        answers = self._call("GetFieldValues", handle, wanted) or ()
        return {
            asked: getattr(answer.value, _MEMBERS[answer.valueType])
            for asked, answer in zip(wanted, answers, strict=False)
            if not answer.nvmlReturn and answer.valueType < len(_MEMBERS)
        }

    def _nvlink(self, handle: Any, whose: str) -> Fields:
        present = int(self._field_values(handle, [(_LINK_COUNT, 0)]).get((_LINK_COUNT, 0), 0))
        asked = range(present if _LINKS < present <= _MOST_LINKS else _LINKS)
        wanted = [(each, link) for each in _LINK_FIELD_IDS for link in asked]
        values = self._field_values(handle, [*wanted, (_KIB_SENT, _ALL_LINKS), (_KIB_RECEIVED, _ALL_LINKS)])
        fields: Fields = {"NVLINK_THROUGHPUT_BYTES_PER_SECOND": None}
        for each, name in _LINK_FIELD_IDS.items():
            counts = {link: count for (field, link), count in values.items() if field == each}
            links = self._links.setdefault((whose, each), set())
            links.update(counts)
            # A sum with a link missing would read as a counter reset.
            fields[name] = sum(counts.values()) if counts and len(counts) == len(links) else None
        sent, received = values.get((_KIB_SENT, _ALL_LINKS)), values.get((_KIB_RECEIVED, _ALL_LINKS))
        if sent is not None and received is not None:
            now, total = time.monotonic(), sent + received
            then, before = self._traffic.get(whose, (now, total))
            if now > then and total >= before:
                fields["NVLINK_THROUGHPUT_BYTES_PER_SECOND"] = (total - before) * 1024 / (now - then)
            self._traffic[whose] = now, total
        return fields

    def _watch(self, handle: Any, index: int) -> bool:
        if index not in self._watched.values():
            with contextlib.suppress(self._nvml.NVMLError, AttributeError):
                self._events = self._events or self._nvml.nvmlEventSetCreate()
                self._nvml.nvmlDeviceRegisterEvents(handle, _XID_EVENTS, self._events)
                self._watched[_address(handle)] = index
        return index in self._watched.values()

    def _xids(self) -> Iterator[XidReport]:
        for _ in range(_MOST_EVENTS if self._watched else 0):
            if (event := self._call("Wait_v2 Wait", self._events, 0, prefix="nvmlEventSet")) is None:
                return
            if event.eventType & _XID_EVENTS:
                instance = None if event.gpuInstanceId == _NO_INSTANCE else event.gpuInstanceId
                yield XidReport(
                    index=self._watched.get(_address(event.device)), code=event.eventData, instance=instance
                )


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _text(value: object) -> str:
    """Bindings before 2023 give bytes."""
    return "" if value is None else (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
