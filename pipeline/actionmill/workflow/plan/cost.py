"""Estimates the disk space and the time that a run takes, for the plan and for `actionmill check`.

Work is counted (pixels to cache, multiply-adds in the network) and divided by rates that come
from docs/performance.md, so an estimate is good to a factor of about two. A GPU's rate is a guess.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from actionmill.config.settings import FrameSettings, Runtime
from actionmill.datasets.clips import Clip
from actionmill.inputs.base import CacheCost, TypicalClip
from actionmill.models.encoders.base import count_segments
from actionmill.models.encoders.registry import encoder_class
from actionmill.models.model_settings import Model

_SAMPLED_CLIPS = 40
_BYTES_PER_PIXEL = 0.06  # between UCF101's and Kinetics' (docs/performance.md)
_DECODE_SECONDS_PER_PIXEL = 4e-9  # of the source
_ENCODE_SECONDS_PER_PIXEL = 1e-9  # of the cache
_BYTES_PER_ENCODER = 12_000
_ENCODING_WITHOUT_BF16 = 7  # times as long: with only AVX2, int8 is slow too
_LOAD_SECONDS_PER_FRAME = 5e-4
_MOST_GMACS_PER_INPUT_VALUE = 5e-5  # above HTB-ResNeSt's, the heaviest built-in network
# Billions of multiply-adds a second.
_CORE_RATE, _BF16_CORE_RATE, _GPU_RATE = 20, 50, 10_000


class Workload(NamedTuple):
    """Numbers of clips, each summed over the splits."""

    trained: float
    tested: float


class Machine(NamedTuple):
    cores: int
    bf16: bool = False
    gpu: bool = False

    @property
    def gmacs_per_second(self) -> float:
        return (
            _GPU_RATE if self.gpu else self.cores * (_BF16_CORE_RATE if self.bf16 else _CORE_RATE)
        )


def typical_clip(
    folder: Path, clips: Sequence[Clip], caps: FrameSettings, folder_fps: float | None
) -> TypicalClip:
    """From the headers of a few of the videos."""
    from actionmill.video.container import UnreadableVideo, facts_of  # idle planning must not wait

    sampled = []
    for clip in clips[:: 1 + len(clips) // _SAMPLED_CLIPS]:
        with suppress(UnreadableVideo):
            whole, fps, *size = facts_of(folder / clip.video, folder_fps)
            seconds = max(0, min(clip.end or whole, whole) - (clip.start or 0))
            aspect, frames = max(size) / max(1, min(size)), 1 + seconds * min(fps, caps.max_fps)
            pixels = aspect * min(*size, caps.short_side) ** 2
            sampled.append((seconds, frames, aspect, pixels, seconds * fps * math.prod(size)))
    return TypicalClip(*map(fmean, zip(*sampled or [(0, 0, 0, 0, 0)], strict=True)))


def frame_cache_cost(clip: TypicalClip) -> CacheCost:
    pixels = clip.frames * clip.pixels
    seconds = _DECODE_SECONDS_PER_PIXEL * clip.source_pixels + _ENCODE_SECONDS_PER_PIXEL * pixels
    return CacheCost(_BYTES_PER_PIXEL * pixels, seconds)


def encoding_cost(model: Model, clip: TypicalClip, machine: Machine) -> CacheCost:
    """Of `auto`'s encoders."""
    seconds = count_segments(clip.seconds) * seconds_per_segment(model, machine)
    return CacheCost(_BYTES_PER_ENCODER * len(model.inputs.encoders()), seconds)


def seconds_per_segment(model: Model, machine: Machine) -> float:
    seconds = sum(encoder_class(each).core_seconds for each in model.inputs.encoders().values())
    return seconds * (1 if machine.bf16 or machine.gpu else _ENCODING_WITHOUT_BF16)


def count_gmacs(model: Model) -> tuple[float, float]:
    """A sample's forward pass through the trained and through the frozen pathways. Needs torch."""
    from actionmill.models.saved import build_network
    from actionmill.runtime.devices import select_hardware
    from actionmill.training.footprint import measure

    hardware = select_hardware(Runtime(device="cpu"), "auto", cores=1)
    return measure(build_network(model, 2), model.inputs.declared(), hardware)[:2]


def most_gmacs(model: Model) -> tuple[float, float]:
    """An upper bound on `count_gmacs` that needs no torch."""
    values = sum(math.prod(each.shape) for each in model.inputs.declared().values())
    return _MOST_GMACS_PER_INPUT_VALUE * values, 0


def network_seconds(
    model: Model, gmacs: tuple[float, float], workload: Workload, machine: Machine
) -> dict[str, float]:
    """The time for training and for testing."""
    trained, frozen = (each / machine.gmacs_per_second for each in gmacs)
    frames = sum(each.frames for each in model.inputs.declared().values())
    loading = frames * _LOAD_SECONDS_PER_FRAME / machine.cores
    epochs = model.train.epochs * (2 if model.fusion == "cross-validated" else 1)
    # A training step costs three forward passes, and a short clip has few distinct test views.
    views = max(1, model.test.clips * model.test.crops / 2)
    return {
        "training": workload.trained * (epochs * (3 * trained + loading) + frozen),
        "testing": workload.tested * (views * (trained + loading) + frozen),
    }


def format_duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute or two" if seconds > 45 else "under a minute"


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1):.1f} MB"
