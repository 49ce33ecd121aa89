"""The checks that need torch. Each runs in a process of its own."""

import os
import resource
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from actionmill.doctor.finding import Finding
from actionmill.doctor.gradients import Comparison
from actionmill.doctor.subjects import RandomSamples, build_subject, runtime_settings
from actionmill.errors import SHARED_MEMORY_REMEDY, first_line
from actionmill.runtime import nvidia
from actionmill.runtime.devices import Hardware, configure_torch, select_hardware
from actionmill.training.step import Stepper

_SHARED_BYTES_PER_WORKER = 2e8  # two batches of HDCA's
_CLIPS_ON_A_CPU = 2  # a recipe's batch would take minutes there
_SECONDS_TO_TIME = 3
_FP32_TOLERANCE = 0.01


def _runtime(**changes: object) -> Any:
    return SimpleNamespace(**runtime_settings() | changes)


def _hardware(precision: str = "auto") -> Hardware:
    nvidia.check_usable(_runtime().device)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    hardware = select_hardware(_runtime(), precision, cores)
    configure_torch(replace(hardware, threads=cores))  # no loader runs beside it here
    return hardware


def check_shared_memory() -> Finding:
    if not Path("/dev/shm").is_dir():
        return Finding("this system sets no limit")
    free, workers = shutil.disk_usage("/dev/shm").free, _hardware().workers
    needed = workers * _SHARED_BYTES_PER_WORKER
    text = f"{free / 1e9:.2f} GB free; {workers} loader worker(s) need up to {needed / 1e9:.1f} GB"
    return Finding(text, SHARED_MEMORY_REMEDY if free < needed else None)


def check_device() -> Finding:
    hardware = _hardware()
    text = f"{hardware}; {hardware.free_memory() / 1e9:.0f} GB free; torch {torch.__version__}"
    if hardware.device.type != "cuda":
        return Finding(text)
    try:
        block = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).to(hardware.device)
        torch.compile(block)(torch.randn(2, 4, 8, 8, device=hardware.device)).sum().backward()
    except Exception as error:  # the compiler has many kinds
        return Finding(
            f"{text}; torch.compile fails: {first_line(error)}",
            "Install a C compiler and Python's headers (`apt-get install gcc python3-dev`), or set "
            "runtime.compile to false in params.yaml. Until then, long runs go uncompiled.",
        )
    return Finding(f"{text}; torch.compile works")


def check_gradients(model: str) -> Finding:
    """In fp32 the device must agree closely. In half precision it may err as autocast does."""
    subject = build_subject(model, small=True)
    hardware, comparison = _hardware(subject.training["precision"]), Comparison(subject)
    torch.backends.cudnn.allow_tf32 = False
    reference = comparison.plain_step()
    full = comparison.tuned_step(replace(hardware, bf16=False, fp16=False))
    error = full.gradient_error(reference)
    limit = _FP32_TOLERANCE + 2 * comparison.sensitivity(reference)
    text = (
        f"in fp32 the loss is {full.loss_error(reference):.2%} off and the gradient {error:.2%} "
        f"(limit {limit:.1%})"
    )
    if not (error < limit and full.loss_error(reference) < _FP32_TOLERANCE):
        return Finding(text, f"Do not train {model} here: update torch and the GPU's driver first.")
    if not (hardware.bf16 or hardware.fp16):
        return Finding(text)
    half = comparison.tuned_step(hardware)
    error, usual = (
        each.gradient_error(reference) for each in (half, comparison.plain_step(hardware))
    )
    text += (
        f"; in {hardware.precision} {half.loss_error(reference):.2%} and {error:.0%}, where plain "
        f"autocast's gradient is {usual:.0%} off"
    )
    is_usual = half.loss_error(reference) < 0.05 and error < min(1.5 * usual + 0.02, 0.5)
    remedy = f"Set models.{model}.train.precision to fp32 in params.yaml."
    return Finding(text, None if is_usual else remedy)


def check_speed(model: str) -> Finding:
    """Of the model as its recipe has it, without loading data and without torch.compile."""
    subject = build_subject(model)
    hardware, clips = _hardware(subject.training["precision"]), subject.training["batch_size"]
    on_gpu = hardware.device.type == "cuda"
    samples: Any = RandomSamples(subject, clips if on_gpu else _CLIPS_ON_A_CPU)
    step, batch = Stepper(subject.network, samples, hardware), samples.draw(0)
    step.tune(_runtime(compile=False))
    if on_gpu:  # as the loader hands it over
        batch = {name: [parts[0].pin_memory()] for name, parts in batch[0].items()}, batch[1]
    for _ in range(4 if on_gpu else 1):
        float(step(batch, 0)["loss"])
    start, losses = time.perf_counter(), []
    while time.perf_counter() < start + _SECONDS_TO_TIME:
        losses.append(step(batch, 0)["loss"])
    is_finite = bool(torch.stack(losses).isfinite().all())  # which waits for the GPU
    rate = len(losses) * samples.batch_size / (time.perf_counter() - start)
    peak = torch.cuda.max_memory_reserved() if on_gpu else _peak_resident_bytes()
    return Finding(
        f"{rate:.3g} clips a second in batches of {samples.batch_size}, peak {peak / 1e9:.1f} GB",
        None if is_finite else f"Set models.{model}.train.precision to fp32: its loss overflows.",
    )


def _peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
