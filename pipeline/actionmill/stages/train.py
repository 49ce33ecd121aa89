"""Trains one model on one split."""

import logging
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch

from actionmill import ranks
from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import Index
from actionmill.evaluation import metrics
from actionmill.evaluation.scorer import ONE_VIEW, Scorer
from actionmill.files import write_csv
from actionmill.hardware import Hardware, claim
from actionmill.loading.datasets import Source, TrainingSamples
from actionmill.loading.inputs import feeds_for
from actionmill.models.network import Network
from actionmill.models.saved import ModelCard, build_network, save_model
from actionmill.network_files import find_network, source_key
from actionmill.planning.housekeeping import prune_checkpoints
from actionmill.planning.task import Job
from actionmill.runs import RunFolder
from actionmill.settings import FrameSettings, Model, Runtime
from actionmill.shards.layout import ShardSet
from actionmill.stages import slurm
from actionmill.stages.common import check_code, clips_on
from actionmill.stages.reuse import keep_aside
from actionmill.training.checkpoints import Figures, Progress
from actionmill.training.fine_tuning import start_from
from actionmill.training.live import live_curves
from actionmill.training.loop import train
from actionmill.training.pausing import pausing
from actionmill.training.probe import fit_frozen
from actionmill.training.step import Stepper

log = logging.getLogger(__name__)


def run(
    *,
    dataset: str,
    index_path: Path,
    split: int,
    model: Model,
    code: str,
    caps: FrameSettings,
    shards: Mapping[str, ShardSet],
    folder: RunFolder,
    parent: RunFolder | None,
    runtime: Runtime,
    job: Job,
    cores: int,
) -> None:
    check_code(model, code)
    own_code = source_key(find_network(model.network), own_only=True)  # before it can be edited
    index = Index.read(index_path)
    tested = clips_on(index, split, TEST)  # better to learn now than later that there is none
    # Clips are held out only where they choose something.
    held_out = clips_on(index, split, VAL) if model.holds_out else []
    clips = clips_on(index, split, TRAIN, *([] if held_out else [VAL]))
    hardware = claim(runtime, model.train.precision, cores)
    source = Source(feeds_for(model.inputs), shards)

    torch.manual_seed(model.train.seed)
    network = build_network(model, len(index.classes))
    if parent:
        inherited = start_from(parent, network, index.classes, tested)
    else:
        inherited = []
        network.initialise()
    frozen_gmacs = fit_frozen(network, source, clips, index.classes, hardware)
    trained = source.for_pathways(network.pathways_where(frozen=False))
    samples = TrainingSamples(trained, clips, index.classes, model.train)
    step = Stepper(network, samples, hardware)
    log.info("%d clips, %.2f GMAC each, on %s", len(clips), step.footprint.gmacs, hardware)
    step.tune(runtime)
    validate = None
    if model.train.keep == "best":
        validate = partial(_validate, source, held_out, index.classes, hardware)
    checkpoint = job.scratch / f"{job.key}.pt"
    if not ranks.rank():
        prune_checkpoints(checkpoint)
    with pausing(slurm.time_to_pause()) as must_pause, live_curves(folder) as watch:
        progress = train(
            step,
            samples,
            hardware,
            checkpoint=checkpoint,
            validate=validate,
            watch=watch,
            must_pause=must_pause,
        )
    if ranks.rank():
        return

    card = ModelCard(
        settings=model.for_training(),
        frames=caps.model_dump(),
        classes=index.classes,
        dataset=dataset,
        protocol=index.protocol,
        split=split,
        training=_account(progress, step, samples, hardware, frozen_gmacs),
        stream_weights=network.stream_weights(),
        trained_on={clip.name: clip.sha256 for clip in clips},
        validated_on={clip.name: clip.sha256 for clip in held_out},
        inherited=inherited,
        own_code=own_code,
        clip_seconds=index.clip_seconds,
    )
    keep_aside(folder)
    write_csv(folder.history, list(progress.history[0]), (row.values() for row in progress.history))
    save_model(folder, step.network, card)


def _validate(
    source: Source, clips: list[Clip], classes: list[str], hardware: Hardware, network: Network
) -> Figures:
    scores = Scorer(network.pathways, source, ONE_VIEW, hardware).scores(clips, classes)
    return {
        "val_top1": metrics.top_k(scores.fused(), scores.labels, 1),
        "val_loss": metrics.log_loss(scores.fused(), scores.labels),
    }


def _account(
    progress: Progress,
    step: Stepper,
    samples: TrainingSamples,
    hardware: Hardware,
    frozen_gmacs: float,
) -> dict[str, object]:
    def total(column: str) -> float:
        return round(samples.steps_per_epoch * sum(row[column] for row in progress.history), 2)

    return {
        "epochs": len(progress.history),
        "kept_epoch": progress.kept_epoch,
        "step_seconds": total("step_seconds"),
        "data_wait_seconds": total("data_wait_seconds"),
        "parameters": sum(parameter.numel() for parameter in step.network.parameters()),
        "gmacs": round(step.footprint.gmacs + frozen_gmacs, 3),
        "hardware": str(hardware),
        "versions": {package: version(package) for package in ("actionmill", "torch", "av")},
    }
