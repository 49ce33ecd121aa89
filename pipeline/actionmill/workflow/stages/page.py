"""Writes an experiment's page. It trains and scores nothing."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from actionmill.datasets.index import Index
from actionmill.models.model_settings import Model
from actionmill.report.advice import shortcut_warning
from actionmill.report.experiment_page import write_experiment_page
from actionmill.report.media import Panel, clip_panel
from actionmill.report.predictions import ClipPrediction, Predictions
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import read_csv, read_json
from actionmill.storage.paths import RunFolder
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import shard_holding
from actionmill.workflow.jobs import Context, PageJob
from actionmill.workflow.stages.page_advice import advise
from actionmill.workflow.stages.page_encoders import PageEncoders, video_of

log = logging.getLogger(__name__)


def run(job: PageJob, context: Context) -> None:
    report = read_json(job.files.summary)
    predictions = Predictions.read(job.files.predictions, report["classes"])
    examples: dict[ClipPrediction, list[Panel]] = {
        each: [] for each in predictions.select_examples()
    }
    encoders = PageEncoders(job, context.cores)
    index = Index.read(job.index_path) if job.frames and job.index_path else None
    if index and job.model.is_auto:
        footage = {clip.name: clip.footage for clip in index.clips}
        examples = {
            each: [
                clip_panel(video_of(job, each.clip)),
                encoders.heat_panel(each, footage[each.clip]),
            ]
            for each in examples
        }
    elif job.frames and examples:
        examples.update(
            _panels(list(examples), job.frames, job.folders, job.model, job.code, context.cores)
        )
    advice = advise(job, report, index, encoders)
    if warning := shortcut_warning(advice.shortcuts, report):
        log.log(NOTICE, "%s", warning)
    write_experiment_page(
        job.page,
        report,
        predictions,
        history=pd.DataFrame(read_csv(job.files.curves)).apply(pd.to_numeric, errors="coerce"),
        examples=examples,
        advice=advice,
        frame_caps=read_json(job.folders[min(job.folders)].card)["frames"],
        code=job.code,
    )
    log.log(NOTICE, "Wrote %s, %.1f MB", job.page, job.page.stat().st_size / 1e6)


def _panels(
    examples: Sequence[ClipPrediction],
    frames: ShardSet,
    folders: Mapping[int, RunFolder],
    model: Model,
    code: str,
    cores: int,
) -> Iterator[tuple[ClipPrediction, list[Panel]]]:
    # Only here: these take longer to import than the rest of the page takes to build.
    import torch

    from actionmill.models.saved import load_model
    from actionmill.report.model_inputs import input_panels
    from actionmill.workflow.stages.common import check_code

    check_code(model, code)
    torch.set_num_threads(cores)
    for split in {example.split for example in examples}:
        network, _ = load_model(folders[split])
        for example in (each for each in examples if each.split == split):
            video = shard_holding(example.clip, frames).video(example.clip)
            yield example, [clip_panel(video), *input_panels(network, model.inputs, video, example)]
