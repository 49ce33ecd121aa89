"""Writes an experiment's page. It trains and scores nothing."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from actionmill.config.settings import Model
from actionmill.report.experiment_page import write_experiment_page
from actionmill.report.media import Panel, clip_panel
from actionmill.report.predictions import Answer, Predictions
from actionmill.storage.files import read_csv, read_json
from actionmill.storage.paths import ReportFiles, RunFolder
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import shard_holding

log = logging.getLogger(__name__)


def run(
    *,
    files: ReportFiles,
    page: Path,
    folders: Mapping[int, RunFolder],
    model: Model,
    code: str,
    frames: ShardSet | None,
    cores: int,
) -> None:
    """Without `frames`, the mistakes are named and not shown."""
    report = read_json(files.summary)
    predictions = Predictions.read(files.predictions, report["classes"])
    examples: dict[Answer, list[Panel]] = {answer: [] for answer in predictions.worth_watching()}
    if frames and examples:
        examples.update(_panels(list(examples), frames, folders, model, code, cores))
    write_experiment_page(
        page,
        report,
        predictions,
        history=read_csv(files.curves),
        examples=examples,
        frame_caps=read_json(folders[min(folders)].card)["frames"],
        code=code,
    )
    log.info("wrote %s, %.1f MB", page, page.stat().st_size / 1e6)


def _panels(
    answers: Sequence[Answer],
    frames: ShardSet,
    folders: Mapping[int, RunFolder],
    model: Model,
    code: str,
    cores: int,
) -> Iterator[tuple[Answer, list[Panel]]]:
    # Only here: these take longer to import than the rest of the page takes to build.
    import torch

    from actionmill.models.saved import load_model
    from actionmill.report.model_inputs import seen_panels
    from actionmill.workflow.stages.common import check_code

    check_code(model, code)
    torch.set_num_threads(cores)
    for split in {answer.split for answer in answers}:
        network, _ = load_model(folders[split])
        for answer in (each for each in answers if each.split == split):
            video = shard_holding(answer.clip, frames).video(answer.clip)
            yield answer, [clip_panel(video), *seen_panels(network, model.inputs, video, answer)]
