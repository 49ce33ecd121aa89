"""Where the files of a trained model and of a report lie."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    """One model, trained on one split."""

    path: Path

    @property
    def weights(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def card(self) -> Path:
        return self.path / "model.json"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def fingerprints(self) -> Path:
        """Of the clips that the model and its ancestors were trained or validated on."""
        return self.path / "fingerprints.safetensors"

    @property
    def model_files(self) -> tuple[Path, ...]:
        return self.weights, self.history, self.fingerprints, self.card

    @property
    def model_stamp(self) -> Path:
        return self.path / "model.stamp"

    @property
    def scores(self) -> Path:
        return self.path / "scores.npz"

    @property
    def inference(self) -> Path:
        """How the model is applied: its test views and its fitted fusion."""
        return self.path / "inference.json"

    @property
    def experiment(self) -> Path:
        """Says which of an experiment's splits are finished, with the digests of their files."""
        return self.path.parent / "experiment.json"

    @property
    def enclosing_projects(self) -> tuple[Path, ...]:
        """The folder above `models/<dataset>_<model>/<split>`, if the path is that deep."""
        return tuple(self.path.absolute().parents[2:3])


@dataclass(frozen=True)
class ReportFiles:
    summary: Path  # reports/<dataset>_<model>.json

    @property
    def folder(self) -> Path:
        return self.summary.with_suffix("")

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.json"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.csv"

    @property
    def curves(self) -> Path:
        return self.folder / "training.csv"

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.csv"

    @property
    def all(self) -> tuple[Path, ...]:
        return self.summary, self.metrics, self.predictions, self.curves, self.calibration


@dataclass(frozen=True)
class StudyFiles:
    summary: Path  # reports/studies/<name>.json

    @property
    def name(self) -> str:
        return self.summary.stem

    @property
    def folder(self) -> Path:
        return self.summary.with_suffix("")

    @property
    def markdown(self) -> Path:
        return self.summary.with_suffix(".md")

    @property
    def all(self) -> tuple[Path, ...]:
        return self.summary, self.markdown
