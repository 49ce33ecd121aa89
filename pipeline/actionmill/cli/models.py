"""The commands that use a trained model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from actionmill.cli.options import Fps
from actionmill.errors import InputError, printable
from actionmill.storage.files import check_new_output

if TYPE_CHECKING:
    from actionmill.cli.printing import Style

ModelFolder = Annotated[Path, typer.Argument(help="Such as models/mine_auto, or mine.onnx.")]
Videos = Annotated[list[Path], typer.Argument(help="Video files, or folders of them.")]
Split = Annotated[int | None, typer.Option(help="Whose weights to use; by default the first's.")]

Thresholds = Annotated[
    list[str] | None,
    typer.Option(help="The least probability of a class: 0.4 for all, or CLASS=0.4 for one."),
]

app = typer.Typer()


@app.command()
def predict(
    model: ModelFolder,
    videos: Videos,
    top: Annotated[int, typer.Option(min=1, help="How many classes to give.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_vtt: Annotated[bool, typer.Option("--vtt", help="Print the timeline as subtitles.")] = False,
    as_elan: Annotated[bool, typer.Option("--elan", help="Print the timeline for ELAN.")] = False,
    timeline: Annotated[bool, typer.Option("--timeline", help="Label each segment.")] = False,
    window: Annotated[
        float | None,
        typer.Option(min=0.1, max=600, help="Seconds judged at once; by default as in training."),
    ] = None,
    threshold: Thresholds = None,
    probabilities: Annotated[
        Path | None, typer.Option(help="Also write each class's probability over time to this CSV.")
    ] = None,
    render: Annotated[
        bool, typer.Option("--render", help="Also write <name>.labelled.mp4, here.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Another file or folder for --render.")
    ] = None,
    fps: Fps = None,
    split: Split = None,
) -> None:
    """Name the action in videos."""
    from actionmill.datasets.scan import find_videos

    flags: dict[Style, bool] = {"json": as_json, "csv": as_csv, "vtt": as_vtt, "elan": as_elan}
    styles: list[Style] = [style for style in flags if flags[style]] or ["text"]
    if len(styles) > 1:
        raise InputError(f"Give --{styles[0]} or --{styles[1]}, not both.")
    if probabilities:
        check_new_output(probabilities, ".csv", option="--probabilities")
    if output and not render:
        raise InputError("--output names the video of --render. For text, use `> FILE`.")
    files = find_videos(videos, fps)
    if (as_vtt or as_elan) and len(files) > 1:
        raise InputError(f"--{styles[0]} describes one video. Run it for each of them.")
    from actionmill.cli import predictions

    loaded = predictions.announced(model, split)
    timeline |= as_vtt or as_elan or bool(probabilities) or loaded.finds_events
    predictions.predict(
        loaded,
        files,
        style=styles[0],
        top=top,
        fps=fps,
        thresholds=threshold or (),
        timeline=predictions.Timeline(window, probabilities) if timeline else None,
        render_to=(output or Path()) if render else None,
    )


@app.command()
def watch(
    model: ModelFolder,
    source: Annotated[
        str,
        typer.Argument(help="A camera's number, an rtsp:// or other URL, a file, or - for a pipe."),
    ],
    threshold: Thresholds = None,
    split: Split = None,
) -> None:
    """Watch a live stream, and print a line of JSON when an event starts or ends."""
    from actionmill.cli import predictions

    predictions.watch(predictions.announced(model, split), source, threshold or ())


@app.command()
def embed(
    model: ModelFolder,
    videos: Videos,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .npz or .csv file.")] = Path(
        "embeddings.npz"
    ),
    fps: Fps = None,
    split: Split = None,
) -> None:
    """Write a feature vector for each video."""
    from actionmill.datasets.scan import find_videos

    check_new_output(output, ".npz", ".csv")
    files = find_videos(videos, fps)
    from actionmill.cli import predictions

    predictions.embed(predictions.announced(model, split), files, output, fps)


@app.command()
def export(
    model: ModelFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default <model>.onnx, here.")
    ] = None,
    split: Split = None,
    int8: Annotated[bool, typer.Option("--int8", help="Write a smaller file.")] = False,
    flow: Annotated[
        bool, typer.Option(help="Whether auto keeps its input of optical flow.")
    ] = True,
    check: Annotated[
        list[Path] | None, typer.Option(help="Videos to check it on; by default its test clips.")
    ] = None,
) -> None:
    """Write the whole model, from frames to probabilities, as one ONNX file."""
    from actionmill.datasets.scan import find_videos

    output = output or Path(f"{model.resolve().name}.onnx")
    check_new_output(output, ".onnx")
    from actionmill.storage.model_folder import find_run

    run, videos = find_run(model, split), find_videos(check or [])
    from actionmill.inference.export import writer

    for sentence in writer.export(run, output, int8=int8, with_flow=flow, videos=videos):
        print(printable(sentence))
