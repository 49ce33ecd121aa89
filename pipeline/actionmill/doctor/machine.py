"""The checks that need no torch. Each imports its own packages, so that it can be skipped."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from actionmill.doctor.finding import Finding

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from actionmill.models.catalog import Catalog

_LEAST_FREE_BYTES = 10e9  # the encoders' weights and a small dataset's shards
_FRAMES, _PIXELS_PER_FRAME = 30, 2


def project_catalog() -> Catalog:
    from actionmill.workflow.project import current_catalog

    return current_catalog()


def _moving_pattern() -> NDArray[np.uint8]:
    """RGB frames (T, 240, 320, 3) that move to the right."""
    times, rows, columns = np.ogrid[:_FRAMES, :240, :320]
    places = columns - _PIXELS_PER_FRAME * times
    grey = 128 + 50 * np.sin(places / 7) + 50 * np.sin(rows / 9 + places / 23)
    return np.repeat(grey[..., None], 3, axis=-1).astype(np.uint8)


def check_decoder() -> Finding:
    import av

    from actionmill.video.decode import read_video

    frames = _moving_pattern()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "pattern.mp4")
        with av.open(path, "w") as container:
            stream = container.add_stream("h264", 30, width=320, height=240)
            assert isinstance(stream, av.VideoStream)
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                container.mux(stream.encode(frame))
        decoded = read_video(path)
    if decoded.shape != frames.shape or np.abs(decoded - frames.astype(int)).mean() > 5:
        return Finding(
            "an H.264 clip comes back changed", "Run `pip install --force-reinstall av`."
        )
    return Finding(f"PyAV {av.__version__} reads back an H.264 clip")


def check_flow() -> Finding:
    from actionmill.video.flow.methods import optical_flow

    found = float(np.median(optical_flow(_moving_pattern()[:2])[..., 0]))
    remedy = "Run `pip install --force-reinstall numba llvmlite`."
    text = f"TV-L1 finds {found:.2f} pixels where the motion is {_PIXELS_PER_FRAME}"
    return Finding(text, None if abs(found - _PIXELS_PER_FRAME) < 0.2 else remedy)


def check_ffmpeg() -> Finding:
    """Training and the pages work without it, so its absence is no problem."""
    if not shutil.which("ffmpeg"):
        raise ModuleNotFoundError(name="the program, which --render and `flow` need,")
    encoders = subprocess.run(["ffmpeg", "-encoders"], capture_output=True, text=True).stdout
    if "libx264" not in encoders:
        return Finding("it cannot write H.264", "Install an ffmpeg that has libx264.")
    return Finding("it can write H.264")


def check_disk() -> Finding:
    import h5py

    folder = Path("data") if Path("data").is_dir() else Path()
    written = np.random.default_rng(0).integers(256, size=50_000_000, dtype=np.uint8)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path, start = Path(scratch, "shard.h5"), time.perf_counter()
        with h5py.File(path, "w", locking=False) as file:
            file["bytes"] = written
        with h5py.File(path, "r", locking=False) as file:
            is_intact = np.array_equal(file["bytes"], written)
        seconds = time.perf_counter() - start
    free = shutil.disk_usage(folder).free
    text = f"{free / 1e9:.0f} GB free in {folder.resolve()}; a 50 MB shard takes {seconds:.1f} s"
    if not is_intact:
        return Finding("an HDF5 file comes back changed", "Put data/ on another disk.")
    if free < _LEAST_FREE_BYTES:
        return Finding(text, "Make room for at least 10 GB, or link data/ to a larger disk.")
    return Finding(text)
