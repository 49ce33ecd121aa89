"""A run's state on disk, from which it goes on as if it had never stopped."""

import logging
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from actionmill.runtime import ranks
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import replacing
from actionmill.training.step import Stepper

log = logging.getLogger(__name__)

LEAST_SECONDS_APART = 10
_WORK_PER_SAVE = 50  # saving takes at most a fiftieth of the run

Figures = dict[str, float]


@dataclass
class Progress:
    steps: int = 0
    sums: dict[str, Tensor | float] = field(default_factory=dict)  # over this epoch's steps
    history: list[Figures] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def kept_epoch(self) -> int:
        return self.best_epoch or len(self.history)


class Checkpoint:
    def __init__(self, path: Path, step: Stepper) -> None:
        self._path, self._step = path, step
        self._due = time.monotonic() + LEAST_SECONDS_APART

    def resume(self) -> Progress:
        if not self._path.exists():
            return Progress()
        try:
            with zipfile.ZipFile(self._path) as archive:  # torch does not check its own checksums
                if member := archive.testzip():
                    raise zipfile.BadZipFile(member)
            state = torch.load(self._path, map_location="cpu", weights_only=True)
        except Exception:  # damage to the archive's own tables raises errors of any kind
            log.warning("%s is damaged, so training starts again", self._path)
            return Progress()
        self._step.network.load_state_dict(state["network"], strict=False)
        self._step.optimizer.load_state_dict(state["optimizer"])
        if scale := state.get("loss_scaler"):  # only a run in fp16 has one
            self._step.loss_scaler.load_state_dict(scale)
        progress = Progress(**state["progress"])
        log.log(
            NOTICE, "resuming after epoch %d, at step %d", len(progress.history), progress.steps
        )
        return progress

    def save_if_due(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            self.save(progress)

    def save(self, progress: Progress) -> None:
        if ranks.rank():
            return
        started, network = time.monotonic(), self._step.network
        # These are set up anew, to the same values, whenever the job starts.
        frozen = tuple(f"pathways.{name}." for name in network.pathways_where(frozen=True))
        state = {
            "network": {n: v for n, v in network.state_dict().items() if not n.startswith(frozen)},
            "optimizer": self._step.optimizer.state_dict(),
            "loss_scaler": self._step.loss_scaler.state_dict(),
            "progress": vars(progress),
        }
        with replacing(self._path) as partial, partial.open("wb") as file:
            torch.save(state, file)
        ended = time.monotonic()
        self._due = ended + max(LEAST_SECONDS_APART, _WORK_PER_SAVE * (ended - started))
