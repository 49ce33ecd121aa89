"""The command that checks this machine."""

from typing import Annotated

import typer

from actionmill.errors import exiting_on_bad_input

app = typer.Typer()


@app.command()
def doctor(
    models: Annotated[
        list[str] | None, typer.Argument(help="The models to try. By default, the four networks.")
    ] = None,
) -> None:
    """Check this machine and its GPU in a few minutes, and say what to change."""
    from actionmill.doctor.examination import examine

    with exiting_on_bad_input():
        raise typer.Exit(examine(models or ()))
