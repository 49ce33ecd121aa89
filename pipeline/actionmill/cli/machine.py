"""The command that checks this machine."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def doctor(
    models: Annotated[
        list[str] | None, typer.Argument(help="The models to try. By default, the four networks.")
    ] = None,
) -> None:
    """Check this machine and its GPU in a few minutes, and say what to change."""
    from actionmill.doctor.examination import examine

    raise typer.Exit(examine(models or ()))
