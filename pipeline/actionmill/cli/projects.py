"""The commands that train a model, make a project and change what it records."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from actionmill.cli.options import Dataset, Fps, LabelPattern, Labels

app = typer.Typer()


@app.command()
def train(
    videos: Dataset,
    model: Annotated[
        str | None, typer.Option(help="By default auto, or auto-events for events in recordings.")
    ] = None,
    labels: Labels = None,
    label_pattern: LabelPattern = None,
    fps: Fps = None,
    name: Annotated[
        str | None, typer.Option(help="The dataset's; by default its folder's.")
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(help="Where the results go; by default this project, or actionmill-runs."),
    ] = None,
) -> None:
    """Train and score a model on a folder of labelled videos."""
    from actionmill.workflow.one_command import build_report

    build_report(
        videos,
        model,
        labels=labels,
        name=name,
        project=project,
        label_pattern=label_pattern,
        fps=fps,
    )


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where the project goes.")]) -> None:
    """Make a new project."""
    from actionmill.workflow import project

    project.init(folder)
    print(
        f"Made a project. Try it:\n  cd {shlex.quote(str(folder))}\n  dvc repro demo\n"
        "For your own videos, in one folder per class, run there:\n"
        "  actionmill train VIDEOS"
    )


@app.command()
def record(
    experiments: Annotated[list[str], typer.Argument(help="Each <dataset>_<model> or a study.")],
) -> None:
    """List experiments or studies in params.yaml and version them with DVC."""
    from actionmill.workflow import project

    project.record([Path(name).name.removesuffix(".json") for name in experiments])


@app.command()
def forget(dataset: Annotated[str, typer.Argument(help="A folder's name in data/raw.")]) -> None:
    """Confirm that videos which have gone from a dataset are meant to be gone."""
    from actionmill.workflow import project

    gone = project.forget(dataset)
    print(f"Dropped {len(gone)} video(s) from the manifest of {dataset}.")


@app.command(hidden=True)
def build(target: str) -> None:
    """Run Snakemake for a stage of dvc.yaml, unless the plan shows that there is nothing to do."""
    from actionmill.workflow.plan.session import Session

    session = Session(tuple, None)
    is_current, profile = session.is_current(target), session.catalog.params.runtime.profile
    del session  # which removes its tickets
    if not is_current:
        command = [sys.executable, "-m", "snakemake", "--profile", profile, "--", target]
        os.execv(sys.executable, command)


@app.command(hidden=True)
def profile() -> None:
    """Print runtime.profile, which dvc.yaml cannot read where params.yaml leaves it out."""
    from actionmill.config.params import read_params

    print(read_params().runtime.profile)
