"""A training step and a 30-view test, against the same network run eagerly in fp32."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import joblib
import torch
from torch.utils.data import default_collate

from actionmill.evaluation.scorer import Scorer
from actionmill.hardware import claim
from actionmill.loading.datasets import TrainingSamples
from actionmill.models.saved import build_network
from actionmill.settings import Runtime
from actionmill.training.step import Stepper
from benchmarks.frames import Caches
from benchmarks.measure import Row, race, shipped_model

CLASSES = 101
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
BATCH = 32 if ON_GPU else 4

Work = Callable[[], object]


def rows(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        caches = Caches(sorted(data.glob("ucf10/*/Lunges/*.avi"))[:2], Path(scratch))
        caches.write_shards()
        source = caches.source()
        bf16 = claim(Runtime(), "auto", 1).bf16
        remark = f"{DEVICE.type}, {'bf16' if bf16 else 'no bf16'}"
        peer, ours = _race_apart((eager_step, tuned_step), source, caches.clips)
        target = 2 if ON_GPU else 4 if bf16 else 1.8
        eager = "eager autocast" if ON_GPU else "eager fp32"
        yield Row(f"HDCA training step, batch {BATCH}", eager, peer, ours, "s", target, remark)
        peer, ours = _race_apart((eager_test, tuned_test), source, caches.clips)
        yield Row("HDCA 30-view test", "30 eager fp32 passes", peer, ours, "s/video", 6, remark)


def _race_apart(makers, source, clips) -> list[float]:
    """Each contender gets a process, because tuning changes the allocator of the one it is in."""
    with ExitStack() as stack:
        contenders = []
        for maker in makers:
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            pool.submit(_prepare, maker, source, clips).result()
            contenders.append(lambda pool=pool: pool.submit(_work).result())
        return race(*contenders)


_prepared: list[Work] = []


def _prepare(maker, source, clips) -> None:
    _prepared.append(maker(source, clips))
    _work()  # compiles and warms up


def _work() -> None:
    _prepared[0]()
    if ON_GPU:
        torch.cuda.synchronize()


def _samples(source, clips) -> TrainingSamples:
    """Those of a run as long as the paper's on UCF101, which decides on compiling."""
    training = shipped_model("hdca").train.model_copy(update={"batch_size": BATCH})
    return TrainingSamples(source, clips * (9537 // len(clips)), ["class"], training)


def _batch(source, clips):
    samples = _samples(source, clips)
    planes, _ = default_collate([samples[0, place, place] for place in range(BATCH)])
    return planes, torch.arange(BATCH)


def eager_step(source, clips) -> Work:
    network = build_network(shipped_model("hdca"), CLASSES).to(DEVICE)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-4)
    planes, labels = _batch(source, clips)
    inputs = {n: feed.batch(planes[n]).contiguous().to(DEVICE) for n, feed in source.feeds.items()}
    torch.backends.cudnn.benchmark = True

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU):
            outputs = network(inputs)
        sum(network.losses(outputs, labels.to(DEVICE)).values()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def tuned_step(source, clips) -> Work:
    model, hardware = shipped_model("hdca"), claim(Runtime(), "auto", joblib.cpu_count())
    step = Stepper(build_network(model, CLASSES), _samples(source, clips), hardware)
    step.tune(Runtime())
    return partial(step, _batch(source, clips), 0.5)


def eager_test(source, clips) -> Work:
    network = build_network(shipped_model("hdca"), CLASSES).to(DEVICE).eval()
    at_once = 30 if ON_GPU else 1  # the fastest for each
    inputs = {
        "super_image": torch.randn(at_once, 3, 768, 768, device=DEVICE),
        "clip": torch.randn(at_once, 3, 32, 256, 256, device=DEVICE),
    }
    return torch.inference_mode()(lambda: [network(inputs) for _ in range(30 // at_once)])


def tuned_test(source, clips) -> Work:
    """Unlike its peer's, this time includes decoding."""
    model, hardware = shipped_model("hdca"), claim(Runtime(), "auto", joblib.cpu_count())
    scorer = Scorer(build_network(model, CLASSES).pathways, source, model.test, hardware)
    return lambda: scorer.scores(clips[:1], ["class"])
