"""The `actionmill` command. Each subcommand imports what it needs, so that `--help` is quick."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from actionmill.datasets.scan import videos_in
from actionmill.errors import InputError, exiting_on_bad_input, printable
from actionmill.runtime import garbage_collection
from actionmill.storage.files import check_new_output

ModelFolder = Annotated[Path, typer.Argument(help="Such as models/mine_twostream.")]
Videos = Annotated[list[Path], typer.Argument(help="Video files, or folders of them.")]
Split = Annotated[int | None, typer.Option(help="Whose weights to use; by default the first's.")]

app = typer.Typer(
    help="Video action recognition. Snakemake builds a project's reports, and DVC versions them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _start() -> None:
    garbage_collection.collect_rarely()


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where the project goes.")]) -> None:
    """Make a new project."""
    from actionmill.workflow import project

    with exiting_on_bad_input():
        project.init(folder)
    print(
        f"Made a project. Try it:\n  cd {shlex.quote(str(folder))}\n  dvc repro demo\n"
        "For your own videos, put one folder per class in data/raw/NAME/ and run:\n"
        "  actionmill check data/raw/NAME\n"
        "  snakemake reports/NAME_twostream.json"
    )


@app.command()
def check(
    folder: Annotated[Path, typer.Argument(help="Class folders, or videos beside a labels.csv.")],
    model: Annotated[str, typer.Option(help="The model whose run is priced.")] = "twostream",
) -> None:
    """Show what a folder of videos holds, what is wrong with it, and what a run will take."""
    from actionmill.workflow.dataset_check import findings

    with exiting_on_bad_input():
        for line in findings(folder, model):
            print(printable(line), flush=True)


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
        files = videos_in(videos)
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
        files = videos_in(videos)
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

        error = onnx_export.export(predictions.announced(model, split), output)
    print(
        printable(f"Wrote {output} and {output.with_suffix('.json')}."),
        f"ONNX Runtime's probabilities are within {error:.1g} of torch's.",
    )


@app.command()
def flow(
    video: Annotated[Path, typer.Argument(help="Any video file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default <name>.flow.mp4, here.")
    ] = None,
    method: Annotated[Literal["tvl1", "farneback"], typer.Option(case_sensitive=False)] = "tvl1",
) -> None:
    """Write a video's optical flow in colour: hue is the direction, saturation the speed."""
    from actionmill.datasets.layouts import check_outside_datasets
    from actionmill.inference.flow_video import write_flow_video

    output = output or Path(f"{video.stem}.flow.mp4")
    with exiting_on_bad_input():
        check_outside_datasets(output, video)
        write_flow_video(video, output, method)
    print(printable(f"Wrote {output}"))


@app.command()
def record(
    experiments: Annotated[list[str], typer.Argument(help="Each <dataset>_<model> or a study.")],
) -> None:
    """List experiments or studies in params.yaml and version them with DVC."""
    from actionmill.workflow import project

    with exiting_on_bad_input():
        project.record([Path(name).name.removesuffix(".json") for name in experiments])


@app.command()
def forget(dataset: Annotated[str, typer.Argument(help="A folder's name in data/raw.")]) -> None:
    """Confirm that videos which have gone from a dataset are meant to be gone."""
    from actionmill.workflow import project

    with exiting_on_bad_input():
        gone = project.forget(dataset)
    print(f"Dropped {len(gone)} video(s) from the manifest of {dataset}.")


@app.command(hidden=True)
def profile() -> None:
    """Print runtime.profile, which dvc.yaml cannot read where params.yaml leaves it out."""
    from actionmill.models.catalog import Catalog

    with exiting_on_bad_input():
        print(Catalog().params.runtime.profile)
