"""Picks the device, the precision and the share of cores that loads data."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch.utils._pytree import tree_map_only

from actionmill.errors import InputError
from actionmill.runtime import nvidia, ranks

if TYPE_CHECKING:
    from actionmill.config.settings import Runtime

T = TypeVar("T")

_CORES_PER_CPU_WORKER = 8
_MAX_WORKERS = 16
_CONTAINER_MEMORY_LIMITS = ["memory.max", "memory/memory.limit_in_bytes"]


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    threads: int
    workers: int
    fp16: bool = False

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp16" if self.fp16 else "fp32"

    def autocast(self) -> torch.autocast:
        half = torch.float16 if self.fp16 else torch.bfloat16
        return torch.autocast(self.device.type, half, enabled=self.bf16 or self.fp16)

    def free_memory(self) -> int:
        """Bytes."""
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[0]
        files = [Path("/sys/fs/cgroup", name) for name in _CONTAINER_MEMORY_LIMITS]
        limits = [file.read_text().strip() for file in files if file.exists()]
        if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
            limits.append(str(megabytes * 2**20))
        return min([_available_memory(), *map(int, filter(str.isdigit, limits))])

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.device.type == "cuda" else self.device.type
        name = f"{ranks.count()} × {name}" if ranks.count() > 1 else name
        helpers = f"{self.threads} thread(s), {self.workers} loader worker(s)"
        return f"{name}, {self.precision}, {helpers}"


def set_up_job(runtime: Runtime, precision: str, cores: int) -> Hardware:
    """Selects the hardware, joins the job's other processes and configures this one."""
    nvidia.check_usable(runtime.device)
    hardware = select_hardware(runtime, precision, cores)
    ranks.join(hardware.device.type)
    configure_process(hardware)
    return hardware


def configure_process(hardware: Hardware) -> None:
    """For jobs and commands only: these settings hold for the whole process."""
    import cv2

    configure_torch(hardware)
    # OpenCV's thread pool can hang a forked worker, and samples are loaded side by side anyway.
    cv2.setNumThreads(0)


def configure_torch(hardware: Hardware) -> None:
    torch.set_num_threads(hardware.threads)
    torch.backends.cudnn.benchmark = True
    _keep_freed_memory()


def select_hardware(runtime: Runtime, precision: str, cores: int) -> Hardware:
    """The device, precision, threads and loader workers for work on `cores` cores."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    kind = runtime.device if runtime.device != "auto" else "cuda" if present["cuda"] else "cpu"
    if not present[kind]:
        raise InputError(
            f"params.yaml: runtime.device is '{kind}', but torch finds no such device. Use auto."
        )
    if runtime.workers != "auto":
        workers = runtime.workers
    else:
        workers = min(_MAX_WORKERS, cores // _CORES_PER_CPU_WORKER if kind == "cpu" else cores - 1)
    threads = max(1, cores - workers)
    bf16 = has_fast_bf16(kind) if precision == "auto" else precision == "bf16"
    fp16 = kind == "cuda" and not bf16 and precision != "fp32"
    return Hardware(torch.device(kind), bf16, threads, workers, fp16)


def to_device(tensors: T, device: torch.device) -> T:
    """Moves a tensor, or all that are in lists, tuples and dictionaries."""
    # Only CUDA holds on to the source of an unfinished copy. On MPS it may be reused too early.
    is_cuda = device.type == "cuda"
    return tree_map_only(torch.Tensor, lambda each: each.to(device, non_blocking=is_cuda), tensors)


@cache
def constant(values: tuple[Any, ...], device: torch.device) -> torch.Tensor:
    """Numbers as float32, sent to the device once: a GPU would stand still for each later copy."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def has_fast_bf16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN also accepts bf16 where it only emulates it, which is slower than fp32.
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_fast_int8(kind: str) -> bool:
    is_x86 = torch.cpu._is_avx2_supported()
    return kind == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def _available_memory() -> int:
    if platform.system() == "Linux":  # without psutil, which a bare GPU machine may lack
        return 1024 * int(
            re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0]
        )
    import psutil

    return psutil.virtual_memory().available


def _keep_freed_memory() -> None:
    """glibc returns each large array to the kernel, which zeroes it again for the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


def release_freed_memory() -> None:
    """glibc keeps the gaps between small allocations, which may add up to a whole model."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
