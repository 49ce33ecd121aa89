"""The `actionmill` command. Each subcommand imports what it needs, so that `--help` is quick."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from actionmill.errors import exiting_on_bad_input

app = typer.Typer(
    help="Video action recognition. Snakemake builds a project's reports, and DVC versions them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where the project goes.")]) -> None:
    """Make a new project."""
    from actionmill import project

    with exiting_on_bad_input():
        project.init(folder)
    print(
        f"Made a project. Try it:\n  cd {shlex.quote(str(folder))}\n  dvc repro demo\n"
        "For your own videos, put one folder per class in data/raw/NAME/ and run:\n"
        "  snakemake reports/NAME_twostream.json"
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
    from actionmill.video.flow_video import write_flow_video

    output = output or Path(f"{video.stem}.flow.mp4")
    with exiting_on_bad_input():
        write_flow_video(video, output, method)
    print(f"Wrote {output}")


@app.command()
def record(
    experiments: Annotated[list[str], typer.Argument(help="Each <dataset>_<model> or a study.")],
) -> None:
    """List experiments or studies in params.yaml and version them with DVC."""
    from actionmill import project

    with exiting_on_bad_input():
        project.record([Path(name).name.removesuffix(".json") for name in experiments])


@app.command()
def forget(dataset: Annotated[str, typer.Argument(help="A folder's name in data/raw.")]) -> None:
    """Confirm that videos which have gone from a dataset are meant to be gone."""
    from actionmill import project

    with exiting_on_bad_input():
        gone = project.forget(dataset)
    print(f"Dropped {len(gone)} video(s) from the manifest of {dataset}.")
