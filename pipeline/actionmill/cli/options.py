"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Dataset = Annotated[Path, typer.Argument(help="Class folders, or videos beside their label files.")]
Labels = Annotated[
    Path | None,
    typer.Option(help="The label file to read; the videos' own folder means its class folders."),
]
LabelPattern = Annotated[
    str | None, typer.Option(help="Take labels from file names, as with '{label}_{group}_*'.")
]
Fps = Annotated[float | None, typer.Option(help="The frame rate of folders of numbered images.")]
