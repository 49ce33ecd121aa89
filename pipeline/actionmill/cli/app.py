"""The `actionmill` command. Each subcommand imports what it needs, so that `--help` is quick."""

from typing import Any

import typer
from typer.core import TyperGroup

from actionmill.cli import labelling, machine, models, projects, videos
from actionmill.errors import InputError, exiting_on_bad_input
from actionmill.runtime import garbage_collection, threads


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with exiting_on_bad_input():
            try:
                return super().invoke(ctx)
            except ModuleNotFoundError as error:  # as in the small install for exported models
                raise InputError(
                    f"This needs the module {error.name}. Install actionmill with all its "
                    "dependencies, as `pip install .` does."
                ) from None


app = typer.Typer(
    cls=_Commands,
    help="Video action recognition. Snakemake builds a project's reports, and DVC versions them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in projects, videos, models, labelling, machine:
    app.add_typer(group.app)


@app.callback()
def _start() -> None:
    garbage_collection.collect_rarely()
    threads.limit_spinning()
