"""What a device can do: its fastest type, and its peak rates."""

import functools
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Peaks(NamedTuple):
    """A chip's dense bfloat16 FLOPs a second, and the bytes a second of its memory."""

    flops: float
    bandwidth: float


# From the makers' specifications, by a pattern of `device_kind`.
_PEAKS = {
    "TPU v4": Peaks(275e12, 1200e9),
    "TPU v5 ?(lite|e)": Peaks(197e12, 819e9),
    "TPU v5": Peaks(459e12, 2765e9),
    "TPU v6": Peaks(918e12, 1640e9),
    "A100.*40GB": Peaks(312e12, 1555e9),
    "A100": Peaks(312e12, 2039e9),
    "H100 PCIe": Peaks(756e12, 2000e9),
    "H100 NVL": Peaks(835e12, 3900e9),
    "H200 NVL": Peaks(835e12, 4800e9),
    "H100": Peaks(989e12, 3350e9),
    "H200": Peaks(989e12, 4800e9),
}


def capability(device: Any) -> tuple[int, ...]:
    """An NVIDIA GPU's compute capability, such as (8, 0) for Ampere, or else (). AMD's give a name."""
    parts = str(getattr(device, "compute_capability", "")).split(".")
    return tuple(map(int, parts)) if device.platform == "gpu" and parts[0].isdecimal() else ()


def cores(device: Any) -> int:
    """How many cores of a TPU act as this one device: two on a v4 or a v5p."""
    return getattr(device, "num_cores", None) or 1


def fastest_dtype(device: Any) -> str:
    """`bfloat16` on a TPU, on an NVIDIA GPU from Ampere on, and on an x86 CPU with instructions for it."""
    if device.platform == "gpu":
        native = capability(device) >= (8,)
    else:
        native = device.platform == "tpu" or bool({"avx512_bf16", "amx_bf16"} & cpu_flags())
    return "bfloat16" if native else "float32"


def cpu_flags() -> set[str]:
    """The instruction sets that Linux lists. Elsewhere there are none."""
    path = Path("/proc/cpuinfo")
    found = (
        re.search(r"^(?:flags|Features)\s*:(.*)", path.read_text(), re.MULTILINE) if path.exists() else None
    )
    return set(found[1].split()) if found else set()


def peaks_of(kind: str) -> Peaks | None:
    """Those of an accelerator, if its kind is known."""
    return next((peaks for pattern, peaks in _PEAKS.items() if re.search(pattern, kind)), None)


def peak_flops(device: Any) -> float | None:
    """None for an accelerator that is not known. A CPU's is measured, in float32, for all of its cores."""
    if device.platform == "cpu":
        return _measured_flops()
    return peaks.flops if (peaks := peaks_of(device.device_kind)) else None


@functools.cache
def _measured_flops(side: int = 1024) -> float:
    matrix, seconds = np.ones((side, side), np.float32), []
    for _ in range(25):  # The first ones wake the threads.
        start = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)
