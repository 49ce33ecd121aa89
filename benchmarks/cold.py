"""Each command and call from a cold start, on a 2-second clip and a 10-minute 1080p video.

`python -m benchmarks.cold DATA MODEL [WORD...]`: MODEL is a trained model's folder, and the words
pick rows.
"""

import sys
import tempfile
from pathlib import Path

import ffmpeg

from benchmarks.measure import cold_start

ACTIONMILL = [sys.executable, "-m", "actionmill"]


def make_videos(data: Path, folder: Path) -> tuple[Path, Path]:
    source, short, piece = (
        data / "samples/kinetics400/SOX5yA1l24A.mp4",
        folder / "2s.mp4",
        folder / "p.mp4",
    )
    ffmpeg.input(str(source), t=2).output(str(short)).run(quiet=True)
    options = {
        "vf": "scale=1920:1080,setsar=1,noise=alls=4:allf=t",
        "preset": "veryfast",
        "b:v": "8M",
    }
    ffmpeg.input(str(source), t=10).output(str(piece), r=30, **options).run(quiet=True)
    looped = ffmpeg.input(str(piece), stream_loop=59)
    looped.output(str(folder / "10min.mp4"), c="copy").run(quiet=True)
    return short, folder / "10min.mp4"


def python(code: str) -> list[str]:
    return [sys.executable, "-c", f"import actionmill; {code}"]


if __name__ == "__main__":
    data, model = (Path(argument).resolve() for argument in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        short, long = make_videos(data, Path(scratch))
        commands = {
            "--help": [*ACTIONMILL, "--help"],
            "init": [*ACTIONMILL, "init", "new"],
            "read_video, 2 s": python(f"actionmill.read_video({str(short)!r})"),
            "optical_flow, 2 s": python(
                f"actionmill.optical_flow(actionmill.read_video({str(short)!r}))"
            ),
            "flow, 2 s": [*ACTIONMILL, "flow", short],
            "load": python(f"actionmill.load({str(model)!r})"),
            "predict, 2 s": [*ACTIONMILL, "predict", model, short],
            "predict --render, 2 s": [*ACTIONMILL, "predict", model, short, "--render"],
            "embed, 2 s": [*ACTIONMILL, "embed", model, short],
            "export": [*ACTIONMILL, "export", model],
            "predict, 10 min": [*ACTIONMILL, "predict", model, long],
            "embed, 10 min": [*ACTIONMILL, "embed", model, long, "-o", "long.npz"],
            "predict --render, 10 min": [*ACTIONMILL, "predict", model, long, "--render"],
            "flow, 10 min": [*ACTIONMILL, "flow", long],
            "predict --timeline, 10 min": [*ACTIONMILL, "predict", model, long, "--timeline"],
        }
        for name, command in commands.items():
            if all(word in name for word in sys.argv[3:]):
                print(f"| `{name}` | {cold_start(command, Path(scratch))} |", flush=True)
