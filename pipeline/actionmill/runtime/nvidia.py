"""This machine's NVIDIA GPUs as their driver sees them, whatever torch makes of them."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import uuid
import warnings
from functools import cache
from pathlib import Path

from actionmill.errors import InputError

# torch 2.14 is the last release with builds for CUDA 12, which alone runs on a V100 or older.
_INSTALL_FOR_CUDA_12 = (
    "pip install --force-reinstall 'torch==2.14.*' torchvision "
    "--index-url https://download.pytorch.org/whl/cu126"
)
_INSTALL_DEFAULT = "pip install --force-reinstall torch torchvision"
_DRIVER_FOR_CUDA_12, _DRIVER_FOR_CUDA_13 = 525, 580
_KEPLER_UP_TO, _TURING, _BLACKWELL = 4.9, 7.5, 10.0  # compute capabilities


def visible_gpus() -> list[str]:
    """Their names for CUDA_VISIBLE_DEVICES, found without starting CUDA."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in chosen.split(",")]
        return [name for name in names if name and name not in ("-1", "NoDevFiles")]
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


def visible_uuids() -> list[str]:
    """Of `visible_gpus`, in their order. A GPU's number differs between containers and settings.

    Another process asks the driver, because starting CUDA here would fix the choice of GPUs.
    """
    command = [sys.executable, "-m", __name__]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def _print_uuids() -> None:
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    cuda.cuInit(0)
    cuda.cuDeviceGetCount(ctypes.byref(count))
    for number in range(count.value):
        found = ctypes.create_string_buffer(16)
        cuda.cuDeviceGetUuid_v2(found, number)
        print(uuid.UUID(bytes=found.raw))


@cache
def check_usable(device: str) -> None:
    """Stops if there is a GPU that torch cannot use, rather than train on the CPU for weeks."""
    if device not in ("auto", "cuda"):
        return
    is_hidden = "CUDA_VISIBLE_DEVICES" in os.environ and not visible_gpus()
    if is_hidden or not shutil.which("nvidia-smi") or not (cause := _why_unusable()):
        return
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout
    if found := re.match(r"(.+), (\d+)[\d.]*, (\d+\.\d+)", answer):
        name, remedy = found[1], _remedy(int(found[2]), float(found[3]))
    elif visible_gpus() and Path("/dev/nvidiactl").exists():
        name, remedy = "GPU", "Update or repair NVIDIA's driver; `nvidia-smi` shows its state"
    else:
        return  # the program is installed, as on a cluster's login node, but there is no GPU
    raise InputError(
        f"torch cannot use this machine's {name}: {cause}. {remedy}. To use the CPU instead, set "
        "runtime.device to cpu in params.yaml, or start the command with CUDA_VISIBLE_DEVICES=''."
    )


def _why_unusable() -> str | None:
    import torch

    if not torch.version.cuda:
        return None if torch.version.hip else f"torch {torch.__version__} is built without CUDA"
    with warnings.catch_warnings(action="ignore"):  # torch's own would say the same at length
        if not torch.cuda.is_available():
            return f"CUDA {torch.version.cuda} does not start with this driver"
        major, minor = torch.cuda.get_device_capability()
    for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list())):
        # Machine code runs within its generation, and `compute` code on every later one too.
        if int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major):
            return None
    return f"torch {torch.__version__} has no kernels for compute capability {major}.{minor}"


def _remedy(driver: int, capability: float) -> str:
    if capability <= _KEPLER_UP_TO:
        return "No current torch supports a GPU this old"
    needs_cuda_12 = capability < _TURING or (
        driver < _DRIVER_FOR_CUDA_13 and capability < _BLACKWELL
    )
    least = _DRIVER_FOR_CUDA_12 if needs_cuda_12 else _DRIVER_FOR_CUDA_13
    command = _INSTALL_FOR_CUDA_12 if needs_cuda_12 else _INSTALL_DEFAULT
    if driver < least:
        return f"Update NVIDIA's driver from {driver} to {least} or later, and run `{command}`"
    return f"Run `{command}`"


if __name__ == "__main__":
    _print_uuids()
