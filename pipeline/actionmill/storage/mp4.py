"""Writes videos for people to watch, through the ffmpeg program."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import ffmpeg

from actionmill.errors import InputError
from actionmill.runtime.progress import track
from actionmill.storage.files import check_new_output, replacing
from actionmill.video.flow.methods import Pixels

_PIPE_BYTES = 2**20  # the most that Linux grants by default; a smaller pipe costs more switches


def check_writable(output: Path) -> None:
    check_new_output(output, ".mp4")
    if shutil.which("ffmpeg") is None:
        raise InputError("This needs the ffmpeg program. Install it, as `apt install ffmpeg` does.")


def at_constant_rate(images: Iterable[tuple[float, Pixels]], fps: float) -> Iterator[Pixels]:
    """Repeats or drops frames, each given with the time until which it is on screen."""
    shown = 0
    for until, image in images:
        while shown < max(1, round(until * fps)):
            shown += 1
            yield image


def write_mp4(
    output: Path,
    images: Iterator[Pixels],
    fps: float,
    sound_of: Path | None = None,
    *,
    bt709: bool = False,
) -> None:
    """Writes YUV 4:2:0 frames, each (1.5 H, W), in constant memory. They are BT.601 or `bt709`."""
    check_writable(output)
    first, matrix = next(images), {"colorspace": "bt709" if bt709 else "smpte170m"}
    size = f"{first.shape[1]}x{len(first) * 2 // 3}"
    streams = [ffmpeg.input("pipe:", f="rawvideo", pix_fmt="yuv420p", s=size, r=fps, **matrix)]
    if sound_of:
        streams.append(ffmpeg.input("SOUND", protocol_whitelist="file")["a?"])
    options = {**matrix, "preset": "ultrafast", "crf": 26}  # slower presets take most of the time
    with replacing(output) as partial:
        sink = ffmpeg.output(*streams, "OUTPUT", f="mp4", **options)
        # The paths go in last, because ffmpeg-python fails on names that are not UTF-8.
        paths = {"SOUND": f"file:{sound_of}", "OUTPUT": f"file:{partial}"}
        command = [paths.get(a, a) for a in sink.global_args("-loglevel", "error").compile()]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pipesize=_PIPE_BYTES)
        assert process.stdin
        try:
            with suppress(BrokenPipeError), process.stdin:
                for image in track(chain([first], images), "writing the video"):
                    process.stdin.write(image.data)
        finally:
            failed = process.wait()
        if failed:
            raise InputError(f"ffmpeg could not write {output}, for the reason above.")
