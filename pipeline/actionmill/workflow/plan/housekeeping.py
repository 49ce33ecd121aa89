"""Removes what no run will read again."""

import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.models.encoders.registry import pin
from actionmill.workflow.jobs import SHARD_STAGES
from actionmill.workflow.plan.dataset import DatasetPlan

_SPARE_CACHES = 2  # for each stage, so that going back to a recent setting redoes nothing


def ticket_prefix() -> str:
    return f"jobs-{socket.gethostname()}-{psutil.Process().pid}-"


def remove_orphaned_tickets() -> None:
    """Those of a Snakemake on this host that was killed."""
    prefix = f"jobs-{socket.gethostname()}-"
    for folder in Path(".work").glob(f"{prefix}*"):
        owner = folder.name.removeprefix(prefix).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)


def caches_in_use(data: DatasetPlan, catalog: Catalog) -> set[Path]:
    """The dataset's shard folders that any model of the project reads."""
    models = []
    for name in catalog.model_names:
        with suppress(InputError):  # a variant that the changes to its base do not suit
            models.append(catalog.model(name, data.name))
    inputs = {each for model in models for each in model.inputs.declared().values()}
    in_use = {data.frames[0].folder, *(data.cache_for(each)[0].folder for each in inputs)}
    for settings in {each for model in models for each in model.inputs.encoders().values()}:
        with suppress(InputError):  # weights that cannot be found have made no cache
            caches = data.features(pin(settings)), data.windows(pin(settings))
            in_use.update(shards.folder for shards, _ in caches)
    return in_use


def prune_caches(dataset: str, in_use: Collection[Path]) -> list[Path]:
    """Removes a dataset's older shard folders that no model reads, and returns them."""
    removed = []
    for stage in SHARD_STAGES:
        folders = {stamp.parent for stamp in Path("data", stage, dataset).glob("*/0000.stamp")}
        spare = [folder for folder in folders if folder not in in_use and not folder.is_symlink()]
        spare.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
        for folder in spare[_SPARE_CACHES:]:
            shutil.rmtree(folder)
            removed.append(folder)
    return removed


def prune_checkpoints(current: Path) -> None:
    """Of a run's checkpoints under other settings, only the latest stays."""
    others = [path for path in current.parent.glob("*") if not path.name.startswith(current.name)]
    others.sort(key=lambda path: (path.suffix == current.suffix, path.stat().st_mtime))
    for path in others[:-1]:
        path.unlink(missing_ok=True)
