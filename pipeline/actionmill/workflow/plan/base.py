"""What the plan of every experiment has, whether it classifies clips or finds events."""

from pathlib import Path

from actionmill.datasets.clips import is_single_label
from actionmill.errors import InputError
from actionmill.inputs.kinds import Inputs
from actionmill.models.card import ALL_CLIPS
from actionmill.models.catalog import Catalog
from actionmill.models.encoders.registry import pin
from actionmill.models.registry import find_network
from actionmill.storage.paths import ReportFiles, RunFolder
from actionmill.storage.source_code import source_key
from actionmill.workflow.jobs import Job, TrainJob
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.task import Task


class Plan:
    protocol: str
    index: Task[Job]  # says which clips there are
    shard_tasks: tuple[Task[Job], ...]
    runs: dict[int, Task[TrainJob]]  # by split
    report: Task[Job]

    def __init__(self, data: DatasetPlan, model_name: str, catalog: Catalog) -> None:
        self.data, self.model_name, self._catalog = data, model_name, catalog
        self.name, self.model = f"{data.name}_{model_name}", catalog.model(model_name, data.name)
        self.paper = catalog.paper(model_name, data.name)
        if self.model.is_auto:
            pinned = {name: pin(each) for name, each in self.model.inputs.encoders().items()}
            self.model = self.model.model_copy(update={"inputs": Inputs(features={**pinned})})
        self._code = source_key(find_network(self.model.network))
        self._files = ReportFiles(Path("reports", f"{self.name}.json"))

    @property
    def has_top1(self) -> bool:
        """Whether each clip has one right answer. If not, the report gives average precision."""
        return not self.model.finds_events and is_single_label(self.data.manifest.cached_clips)

    def _chosen_splits(self, usable: list[int]) -> list[int]:
        for split in self.model.splits or ():
            if split not in usable:
                raise InputError(
                    f"params.yaml: models.{self.model_name}.splits names {split}, but "
                    f"{self.data.name} has videos for these splits only: {usable}."
                )
        return sorted(set(self.model.splits or usable))

    def _run_folders(self, tested: list[int], *, with_final: bool) -> dict[int, RunFolder]:
        splits = [ALL_CLIPS] * with_final + tested
        return {split: RunFolder(Path("models", self.name, f"split{split}")) for split in splits}
