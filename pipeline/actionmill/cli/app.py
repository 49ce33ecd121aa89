"""The `actionmill` command. Each subcommand imports what it needs, so that `--help` is quick."""

import typer

from actionmill.cli import labelling, machine, models, projects, videos
from actionmill.runtime import garbage_collection, threads

app = typer.Typer(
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
