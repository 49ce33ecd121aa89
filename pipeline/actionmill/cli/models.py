"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from actionmill.datasets.scan import find_videos
from actionmill.errors import InputError, exiting_on_bad_input, printable
from actionmill.storage.files import check_new_output

ModelFolder = Annotated[Path, typer.Argument(help="Such as models/mine_auto.")]
Videos = Annotated[list[Path], typer.Argument(help="Video files, or folders of them.")]
Split = Annotated[int | None, typer.Option(help="Whose weights to use; by default the first's.")]

app = typer.Typer()


@app.command()
def predict(
    model: ModelFolder,
    videos: Videos,
    top: Annotated[int, typer.Option(min=1, help="How many classes to give.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    timeline: Annotated[bool, typer.Option("--timeline", help="Label each segment.")] = False,
    window: Annotated[
        float | None,
        typer.Option(min=0.1, max=600, help="Seconds judged at once; by default as in training."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="A less probable segment is `unknown`; by default halfway between chance and "
            "certainty.",
        ),
    ] = None,
    render: Annotated[
        bool, typer.Option("--render", help="Also write <name>.labelled.mp4, here.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Another file or folder for --render.")
    ] = None,
    split: Split = None,
) -> None:
    """Name the action in videos."""
    with exiting_on_bad_input():
        if as_json and as_csv:
            raise InputError("Give --json or --csv, not both.")
        if output and not render:
            raise InputError("--output names the video of --render. For text, use `> FILE`.")
        files = find_videos(videos)
        from actionmill.cli import predictions

        predictions.predict(
            predictions.announced(model, split),
            files,
            style="json" if as_json else "csv" if as_csv else "text",
            top=top,
            timeline=predictions.Timeline(window, threshold) if timeline else None,
            render_to=(output or Path()) if render else None,
        )


@app.command()
def embed(
    model: ModelFolder,
    videos: Videos,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .npz or .csv file.")] = Path(
        "embeddings.npz"
    ),
    split: Split = None,
) -> None:
    """Write a feature vector for each video."""
    with exiting_on_bad_input():
        check_new_output(output, ".npz", ".csv")
        files = find_videos(videos)
        from actionmill.cli import predictions

        predictions.embed(predictions.announced(model, split), files, output)


@app.command()
def export(
    model: ModelFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default <model>.onnx, here.")
    ] = None,
    split: Split = None,
) -> None:
    """Write a model as ONNX, checked against torch, and its preprocessing as JSON beside it."""
    output = output or Path(f"{model.resolve().name}.onnx")
    with exiting_on_bad_input():
        check_new_output(output, ".onnx")
        check_new_output(output.with_suffix(".json"), ".json")
        from actionmill.cli import predictions
        from actionmill.inference import onnx_export
        from actionmill.inference.network_model import NetworkModel

        loaded = predictions.announced(model, split)
        if not isinstance(loaded, NetworkModel):
            raise InputError("auto cannot be exported. Use actionmill.load, or train twostream.")
        error = onnx_export.export(loaded, output)
    print(
        printable(f"Wrote {output} and {output.with_suffix('.json')}."),
        f"ONNX Runtime's probabilities are within {error:.1g} of torch's.",
    )
