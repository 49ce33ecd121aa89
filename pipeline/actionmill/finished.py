"""Finds a trained model on disk, and how its experiment tests and fuses. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from actionmill.errors import InputError, suggest
from actionmill.files import file_digest, read_json, stored_json, write_json
from actionmill.params import built_in_testing
from actionmill.runs import RunFolder
from actionmill.settings import Model

FORMAT = 1
_AFTER_TRAINING = {"test", "fusion"}  # the settings that equal runs need not share


def write_experiment(model: Model, runs: Sequence[RunFolder]) -> None:
    settings = model.model_dump(mode="json", include=_AFTER_TRAINING)
    splits = {run.path.name: _digests(run) for run in runs}
    write_json(runs[0].experiment, {"format": FORMAT, "settings": settings, "splits": splits})


def find_run(path: Path, split: int | None = None) -> RunFolder:
    """A split of an experiment's folder, by default the first; or a split's own folder."""
    if RunFolder(path).card.exists():
        if split and split != read_json(RunFolder(path).card)["split"]:
            raise InputError(f"{path} is not split {split}. Give the folder above it.")
        return RunFolder(path)
    names = sorted((card.parent.name for card in path.glob("split*/model.json")), key=_by_number)
    if not names:
        others = {card.parents[1].as_posix() for card in path.parent.glob("*/split*/model.json")}
        remedy = suggest(str(path), others) if others else "Build its report with snakemake first."
        raise InputError(f"There is no trained model in {path}. {remedy}")
    if stored := _stored(RunFolder(path / names[0])):
        names = [name for name in names if name in stored["splits"]] or names
    if split and f"split{split}" not in names:
        raise InputError(f"{path} has no split {split}, only {', '.join(names)}.")
    return RunFolder(path / (f"split{split}" if split else names[0]))


def settings_after_training(run: RunFolder, card: Mapping[str, Any]) -> dict[str, Any]:
    """`test` and `fusion`, as the run's report used them."""
    if stored := _stored(run):
        if stored["splits"].get(run.path.name) != _digests(run):
            raise InputError(
                f"{run.path} has changed since its report was made, or is damaged. "
                f"Run `snakemake reports/{run.path.parent.name}.json`."
            )
        return stored["settings"]
    # A model of format 1 has them in its report alone, and one that was moved aside nowhere.
    folder = run.path.resolve().parent
    report = folder.parent.parent / "reports" / f"{folder.name}.json"
    if report.exists() and run.scores.exists():
        settings = read_json(report)["settings"]
        return {key: settings[key] for key in _AFTER_TRAINING}
    held_out_to_fuse = card["validated_on"] and card["settings"]["train"]["keep"] == "last"
    return {
        "test": built_in_testing(card["settings"]["network"]),
        "fusion": "fitted" if held_out_to_fuse and run.scores.exists() else "average",
    }


def _stored(run: RunFolder) -> dict[str, Any] | None:
    if not run.experiment.exists():
        return None
    with stored_json(run.experiment, FORMAT, "Build its report again.") as stored:
        return {key: dict(stored[key]) for key in ("settings", "splits")}


def _digests(run: RunFolder) -> dict[str, str]:
    files = run.weights, run.card, run.scores
    return {file.name: file_digest(file) for file in files if file.exists()}


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name
