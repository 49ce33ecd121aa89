"""The commands that look at videos without a trained model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from actionmill.cli.options import Dataset, Fps, LabelPattern, Labels
from actionmill.errors import printable

app = typer.Typer()


@app.command()
def check(
    folder: Dataset,
    model: Annotated[
        str | None, typer.Option(help="The model whose run is priced; by default as for train.")
    ] = None,
    labels: Labels = None,
    label_pattern: LabelPattern = None,
    fps: Fps = None,
) -> None:
    """Show what a folder of videos holds, what is wrong with it, and what a run will take."""
    from actionmill.workflow.dataset_check import findings
    from actionmill.workflow.one_command import given_settings

    for line in findings(folder, model, labels, given_settings(label_pattern, fps)):
        print(printable(line), flush=True)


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
    check_outside_datasets(output, video)
    write_flow_video(video, output, method)
    print(printable(f"Wrote {output}"))
