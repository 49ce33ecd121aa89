"""A project's shards as a torch Dataset, for a training loop of one's own."""

import subprocess
import sys
from typing import Literal

import cv2
import torch
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from actionmill.datasets.clips import TRAIN
from actionmill.datasets.index import Index
from actionmill.errors import InputError
from actionmill.evaluation.scorer import ONE_VIEW
from actionmill.inputs.loading import ShardReader, TrainingSamples
from actionmill.models.catalog import Catalog
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.experiment import ExperimentPlan, split_experiment


class ShardDataset(Dataset[tuple[dict[str, Tensor], int]]):
    """One subset of a split, as the inputs that a model declares, each with its class number.

    Training clips are augmented as that model's are; the others give one centred view. Run it in a
    project's folder. Shards that are absent or stale are built first.
    """

    def __init__(
        self, experiment: str, subset: Literal["train", "val", "test"] = "train", split: int = 1
    ) -> None:
        catalog = Catalog()
        dataset, model = split_experiment(experiment, catalog)
        if catalog.model(model, dataset).is_auto:
            raise InputError(f"{model} reads features, not frames. Name a model such as hdca.")
        snakemake = [sys.executable, "-m", "snakemake", "--quiet", "all", "--"]
        if subprocess.run([*snakemake, f".work/inputs/{experiment}"]).returncode:
            raise InputError(
                f"The shards of {experiment} could not be built, for the reason above."
            )
        plan = ExperimentPlan(DatasetPlan(dataset, catalog.params, frozenset()), model, catalog)
        index = Index.read(plan.index.target)
        if subset not in ("train", "val", "test") or not 1 <= split <= len(index.clips[0].subsets):
            raise InputError(f"{experiment} has no subset '{subset}' of split {split}.")
        self.classes, self.clips, self._subset = (
            index.classes,
            index.select(split, [subset]),
            subset,
        )
        shards = {name: each.absolute() for name, each in plan.shards.items()}
        self._reader = ShardReader(plan.model.inputs.declared(), shards)
        self._samples = TrainingSamples(self._reader, self.clips, self.classes, plan.model.train)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, row: int) -> tuple[dict[str, Tensor], int]:
        if get_worker_info():  # OpenCV's thread pool can hang a forked process
            cv2.setNumThreads(0)
        kinds = self._reader.inputs
        if self._subset == TRAIN:
            # From torch's generator, which a loader seeds anew for each worker and epoch.
            packed, _ = self._samples[0, int(torch.randint(2**62, ())), row]
            batches = {n: kinds[n].batch([part[None] for part in packed[n]]) for n in kinds}
        else:
            views = self._reader.views(self.clips[row], ONE_VIEW)
            batches = {name: kinds[name].view_batch(*views[name], crops=1) for name in kinds}
        return {name: batch[0] for name, batch in batches.items()}, int(self._samples.labels[row])
