"""Trains one model on one split."""

import logging
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import Index
from actionmill.evaluation import metrics
from actionmill.evaluation.fusion import fit_powers
from actionmill.evaluation.scorer import ONE_VIEW, Scorer
from actionmill.inputs.loading import InputReader, ShardReader, TrainingSamples
from actionmill.inputs.targets import class_numbers
from actionmill.models.card import ModelCard
from actionmill.models.network import Network
from actionmill.models.registry import find_network
from actionmill.models.saved import build_network, save_model
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware, set_up_job
from actionmill.runtime.versions import package_versions
from actionmill.storage.files import write_csv
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.source_code import own_code
from actionmill.training.checkpoints import Figures, Progress
from actionmill.training.cross_validation import out_of_fold_scores
from actionmill.training.fine_tuning import check_unseen, seen_fingerprints, start_from
from actionmill.training.footprint import measure
from actionmill.training.live import live_curves
from actionmill.training.loop import train
from actionmill.training.pausing import pausing
from actionmill.training.probe import fit_frozen, frozen_features
from actionmill.training.step import Stepper
from actionmill.workflow.jobs import Context, TrainJob
from actionmill.workflow.plan.housekeeping import prune_checkpoints
from actionmill.workflow.stages import slurm
from actionmill.workflow.stages.common import check_code, require_clips
from actionmill.workflow.stages.reuse import keep_aside

log = logging.getLogger(__name__)


def run(job: TrainJob, context: Context) -> None:
    folder, model, started = job.folder, job.model, time.perf_counter()
    check_code(model, job.code)
    code_digests = own_code(find_network(model.network), Path())  # before it can be edited
    index = Index.read(job.index_path)
    tested = require_clips(
        index, job.split, TEST
    )  # better to learn now than later that there is none
    # Clips are held out only where they choose something.
    held_out = require_clips(index, job.split, VAL) if model.holds_out else []
    clips = require_clips(index, job.split, TRAIN, *([] if held_out else [VAL]))
    fingerprints = seen_fingerprints(job.parent, clips + held_out, job.index_path)
    hardware = set_up_job(job.runtime, model.train.precision, context.cores)
    reader = ShardReader(model.inputs.declared(), job.shards)

    torch.manual_seed(model.train.seed)
    network = build_network(model, len(index.classes))
    if job.parent:
        check_unseen(job.parent, tested, job.index_path)
        inherited = start_from(job.parent, network, index.classes)
    else:
        inherited = []
        network.initialise()
    classes, balance = index.classes, model.train.balance
    features = frozen_features(network, reader, clips, hardware)
    fit_frozen(network, features, class_numbers(clips, classes), balance=balance)
    validate = None
    if model.train.keep == "best":
        validate = partial(_validate, reader, held_out, classes, hardware, balance)
    if not ranks.rank():
        prune_checkpoints(context.checkpoint)
    with (
        pausing(slurm.time_to_pause()) as must_pause,
        live_curves(folder, job.runtime, model.for_report()) as watch,
    ):

        def fit(network: Network, clips: list[Clip], fold: str = "") -> Trained:
            learning = reader.for_pathways(network.pathways_where(frozen=False))
            if not learning.inputs:
                return Trained(Progress(), steps_per_epoch=0, gmacs=0)
            samples = TrainingSamples(learning, clips, classes, model.train)
            step = Stepper(network, samples, hardware)
            log.info("%d clips, %.2f GMAC each, on %s", len(clips), step.footprint.gmacs, hardware)
            step.tune(job.runtime)
            progress = train(
                step,
                samples,
                hardware,
                checkpoint=Path(f"{context.checkpoint}{fold and '.'}{fold}"),
                validate=validate,
                watch=(lambda figures: None) if fold else watch,
                must_pause=must_pause,
                save_at_end=bool(fold),
                label=fold or "training",
            )
            return Trained(progress, samples.steps_per_epoch, step.footprint.gmacs)

        out_of_sample = None
        if model.fusion == "cross-validated" and len(network.pathways) > 1:
            out_of_sample = out_of_fold_scores(
                network,
                fit,
                reader=reader,
                clips=clips,
                classes=classes,
                features=features,
                balance=balance,
                hardware=hardware,
            )
        trained = fit(network, clips)
    if held_out and not out_of_sample:
        scorer = Scorer(network.pathways, reader, ONE_VIEW, hardware)
        out_of_sample = scorer.scores(held_out, classes)
    if ranks.rank():
        return

    card = ModelCard(
        settings=model.for_training(),
        frames=job.caps.model_dump(),
        classes=index.classes,
        dataset=job.dataset,
        protocol=index.protocol,
        split=job.split,
        training=_summary(trained, network, reader, hardware, time.perf_counter() - started),
        stream_weights=network.stream_weights(),
        trained_on={clip.name: clip.sha256 for clip in clips},
        validated_on={clip.name: clip.sha256 for clip in held_out},
        inherited=inherited,
        own_code=code_digests,
        clip_seconds=index.clip_seconds,
        stream_powers=fit_powers(out_of_sample, balance=balance) if out_of_sample else {},
    )
    keep_aside(folder)
    history = trained.progress.history
    write_csv(folder.history, list(history[0]) if history else [], map(dict.values, history))
    fingerprints.write(folder.fingerprints)
    save_model(folder, network, card)
    mark_trained(folder, model.test)


def _validate(
    reader: InputReader,
    clips: list[Clip],
    classes: list[str],
    hardware: Hardware,
    balance: bool,
    network: Network,
) -> Figures:
    scores = Scorer(network.pathways, reader, ONE_VIEW, hardware).scores(clips, classes)
    figures = {
        "val_top1": metrics.top_k(scores.fused(), scores.labels, 1),
        "val_loss": metrics.log_loss(scores.fused(), scores.labels),
    }
    if balance:  # then this chooses the best epoch
        figures["val_mean_class_accuracy"] = metrics.mean_class_accuracy(
            scores.fused(), scores.labels
        )
    return figures


class Trained(NamedTuple):
    progress: Progress
    steps_per_epoch: int
    gmacs: float


def _summary(
    trained: Trained, network: Network, reader: InputReader, hardware: Hardware, seconds: float
) -> dict[str, object]:
    history = trained.progress.history
    frozen = Network(**network.pathways_where(frozen=True)).to(hardware.device)
    frozen_gmacs = measure(frozen, reader.inputs, hardware).frozen_gmacs

    def total(column: str) -> float:
        return round(trained.steps_per_epoch * sum(row[column] for row in history), 2)

    return {
        "epochs": len(history),
        "kept_epoch": trained.progress.kept_epoch,
        "step_seconds": total("step_seconds"),
        "data_wait_seconds": total("data_wait_seconds"),
        # A run that was resumed took at least as long as all its steps.
        "seconds": round(max(seconds, total("step_seconds") + total("data_wait_seconds")), 2),
        "frozen_streams": list(frozen.pathways),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "gmacs": float(f"{trained.gmacs + frozen_gmacs:.5g}"),
        "hardware": str(hardware),
        "versions": package_versions(),
    }
