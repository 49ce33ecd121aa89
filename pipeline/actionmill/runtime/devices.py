"""Picks the device, the precision and the share of cores that loads data."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import psutil
import torch

from actionmill.config.settings import Runtime
from actionmill.errors import InputError
from actionmill.runtime import ranks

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
        return min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, limits))])

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.device.type == "cuda" else self.device.type
        precision = "bf16" if self.bf16 else "fp16" if self.fp16 else "fp32"
        name = f"{ranks.count()} × {name}" if ranks.count() > 1 else name
        return f"{name}, {precision}, {self.threads} thread(s), {self.workers} loader worker(s)"


def set_up_job(runtime: Runtime, precision: str, cores: int) -> Hardware:
    """Selects the hardware, joins the job's other processes and configures this one."""
    hardware = select_hardware(runtime, precision, cores)
    ranks.join(hardware.device.type)
    configure_process(hardware)
    return hardware


def configure_process(hardware: Hardware) -> None:
    """For jobs and commands only: these settings hold for the whole process."""
    torch.set_num_threads(hardware.threads)
    torch.backends.cudnn.benchmark = True
    # OpenCV's thread pool can hang a forked worker, and samples are loaded side by side anyway.
    cv2.setNumThreads(0)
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


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    # Only CUDA holds on to the source of an unfinished copy. On MPS it may be reused too early.
    return tensor.to(device, non_blocking=device.type == "cuda")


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
    """Without VNNI instructions, int8 products overflow, and are hardly faster than fp32."""
    return kind == "cpu" and torch.cpu._is_vnni_supported() and torch.backends.mkldnn.is_available()


def _keep_freed_memory() -> None:
    """glibc returns each large array to the kernel, which zeroes it again for the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)
