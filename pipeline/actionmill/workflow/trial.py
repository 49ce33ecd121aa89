"""Times each stage of a run on a few seconds of a dataset, and scales that up."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import joblib
from torch.utils.data import default_collate

from actionmill.config.settings import FlowInput, Model
from actionmill.datasets.clips import Clip
from actionmill.evaluation.scorer import Scorer
from actionmill.inputs.loading import HeldSource, TrainingSamples
from actionmill.models.catalog import Params
from actionmill.models.saved import build_network
from actionmill.runtime.devices import Hardware, claim
from actionmill.training.step import Stepper
from actionmill.video.decode import frames_to_cache
from actionmill.video.derived import flow_packets
from actionmill.video.packets import PackedVideo
from actionmill.workflow.plan.disk import Typical

_CLIPS, _SECONDS, _BATCH = 3, 3, 2


def time_stages(
    folder: Path, clips: Sequence[Clip], typical: Typical, model: Model, params: Params, splits: int
) -> tuple[Hardware, dict[str, float]]:
    cores, per_frame = joblib.cpu_count(), []
    for clip in clips[:: 1 + len(clips) // _CLIPS]:
        start, began = clip.start or 0, time.perf_counter()
        video = PackedVideo.of(
            frames_to_cache(folder / clip.video, params.frames, start=start, end=start + _SECONDS)
        )
        per_frame.append((time.perf_counter() - began) / len(video))
    seconds = {"decoding": fmean(per_frame) * typical.frames * len(clips) / cores}
    source = HeldSource.of(video, model.inputs, cores)
    if isinstance(flow := model.inputs.flow, FlowInput):
        per_field = _warm(lambda: list(flow_packets(video, flow.cache))) / len(
            source.videos["flow"].times
        )
        seconds["flow"] = per_field * typical.fields(flow.cache) * len(clips) / cores

    hardware = claim(params.runtime.model_copy(update={"workers": 0}), model.train.precision, cores)
    network, runs = build_network(model, 2), len(model.splits or range(splits))
    tested = params.index.test_fraction * len(clips)
    trained = len(clips) - tested
    scorer, frozen = (
        Scorer(pathways, source, model.test, hardware)
        for pathways in (network.pathways, network.pathways_where(frozen=True))
    )
    seconds["training"] = runs * trained * _warm(lambda: frozen.each([clip], len))
    if learning := network.pathways_where(frozen=False):
        small = model.train.model_copy(update={"batch_size": _BATCH})
        samples = TrainingSamples(source.for_pathways(learning), [clip], [clip.label], small)
        step = Stepper(network, samples, hardware)
        per_step = _warm(
            lambda: float(step(default_collate([samples[0, 0, 0]] * _BATCH), 0)["loss"])
        )
        passes = model.train.epochs * (2 if model.fusion == "cross-validated" else 1)
        seconds["training"] += runs * trained * passes * per_step / _BATCH
    scored = tested + trained * params.index.val_fraction * model.holds_out
    seconds["testing"] = runs * scored * _warm(lambda: scorer.each([clip], len))
    return hardware, seconds


def _warm(work: Callable[[], object]) -> float:
    work()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
