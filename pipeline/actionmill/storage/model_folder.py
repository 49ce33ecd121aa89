"""Finds a trained model on disk, and how it is tested and fused. Needs no torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from actionmill.config.settings import Testing
from actionmill.errors import InputError, suggest
from actionmill.storage.files import file_digest, read_json, stored_json, write_json
from actionmill.storage.paths import RunFolder

EXPERIMENT_FORMAT, INFERENCE_FORMAT = 2, 1
_REMEDY = "Build its report again."


@dataclass(frozen=True)
class Inference:
    """What predicting needs beside the weights. Equal trainings may differ in this."""

    test: dict[str, Any]
    fusion: dict[str, Any]  # the fields of a FittedFusion

    def write(self, run: RunFolder) -> None:
        owner = {"experiment": run.path.parent.name, "sha256": _digests(run.weights, run.card)}
        write_json(run.inference, {"format": INFERENCE_FORMAT, **owner, **asdict(self)})


def mark_trained(run: RunFolder, test: Testing) -> None:
    """Lets a new model predict before it is scored, with the fusion that training fitted."""
    powers = read_json(run.card)["stream_powers"]
    fusion = {"kind": "fitted", "stream_weights": powers, "calibrated": True}
    Inference(test.model_dump(), fusion if powers else {"kind": "average"}).write(run)
    run.experiment.unlink(missing_ok=True)


def mark_finished(runs: Sequence[RunFolder]) -> None:
    splits = {run.path.name: _digests(run.weights, run.card, run.inference) for run in runs}
    write_json(runs[0].experiment, {"format": EXPERIMENT_FORMAT, "splits": splits})


def find_run(path: Path, split: int | None = None) -> RunFolder:
    """A split of an experiment's folder, by default the first; or a split's own folder."""
    if RunFolder(path).card.exists():
        if split and split != read_json(RunFolder(path).card)["split"]:
            raise InputError(f"{path} is not split {split}. Give the folder above it.")
        return _checked(RunFolder(path))
    names = sorted((card.parent.name for card in path.glob("split*/model.json")), key=_by_number)
    if not names:
        others = {card.parents[1].as_posix() for card in path.parent.glob("*/split*/model.json")}
        remedy = suggest(str(path), others) if others else "Build its report with snakemake first."
        raise InputError(f"There is no trained model in {path}. {remedy}")
    if stored := read_experiment(RunFolder(path / names[0])):
        names = [name for name in names if name in stored["splits"]] or names
    if split and f"split{split}" not in names:
        raise InputError(f"{path} has no split {split}, only {', '.join(names)}.")
    return _checked(RunFolder(path / (f"split{split}" if split else names[0])))


def read_inference(run: RunFolder) -> Inference:
    with stored_json(run.inference, INFERENCE_FORMAT, _REMEDY) as stored:
        return Inference(stored["test"], stored["fusion"])


def _checked(run: RunFolder) -> RunFolder:
    """Refuses a split whose files are damaged, or were brought in from another model."""
    folder = run.path.absolute().parent
    if finished := read_experiment(run):
        expected = finished["splits"].get(run.path.name)
    elif run.inference.exists():
        with stored_json(run.inference, INFERENCE_FORMAT, _REMEDY) as stored:
            is_stray = folder.parent.name == "models" and folder.name != stored["experiment"]
            expected = None if is_stray else dict(stored["sha256"])
    else:
        return run
    if expected is None or expected != _digests(*(run.path / name for name in expected)):
        raise InputError(
            f"{run.path} is damaged, or is not from this model's training. "
            f"Run `snakemake reports/{folder.name}.json`."
        )
    return run


def read_experiment(run: RunFolder) -> dict[str, Any] | None:
    if not run.experiment.exists():
        return None
    with stored_json(run.experiment, EXPERIMENT_FORMAT, _REMEDY) as stored:
        return stored | {"splits": dict(stored["splits"])}


def _digests(*files: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in files if file.exists()}


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name
