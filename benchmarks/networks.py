"""Each model's training step, and HDCA's 30-view test, against the same network run eagerly."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import joblib
import torch
from torch.utils.data import default_collate

from actionmill.config.settings import FrameSettings, Runtime
from actionmill.datasets.clips import Clip
from actionmill.evaluation.scorer import Scorer
from actionmill.inputs.loading import MemoryReader, TrainingSamples, loader
from actionmill.models.htb_resnest import factorised, layouts, sorting
from actionmill.models.htb_resnest import network as htb_network
from actionmill.models.saved import build_network
from actionmill.runtime.devices import set_up_job
from actionmill.training.step import Stepper
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import PackedVideo
from benchmarks.frames import Caches
from benchmarks.measure import Row, Work, race_apart, shipped_model

CLASSES, UCF101_TRAINING_CLIPS = 101, 9537
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
# A GPU takes one pass of the recipe, and a CPU what both sides can hold in 24 GB together.
BATCHES = (
    {"hdca": 32, "htb-resnest": 4, "dualstream": 16, "twostream": 16}
    if ON_GPU
    else {"hdca": 4, "htb-resnest": 2, "dualstream": 16, "twostream": 16}
)
BF16_TARGETS = {"hdca": 7, "htb-resnest": 7, "dualstream": 4, "twostream": 4}
CPU_ROUNDS = {"hdca": 4, "htb-resnest": 2}  # the peer's steps are long
CLIP = Clip("", ("class",), "", ())


def rows(data: Path) -> Iterator[Row]:
    videos = sorted(data.glob("ucf10/*/Lunges/*.avi"))[:2]
    bf16 = set_up_job(Runtime(), "auto", 1).bf16
    remark = f"{DEVICE.type}, {'bf16' if bf16 else 'no bf16'}"
    eager = "eager autocast" if ON_GPU else "eager fp32"
    for name, batch in BATCHES.items():
        target = BF16_TARGETS[name] if bf16 and not ON_GPU else 2
        makers = (partial(maker, name, videos[0]) for maker in (eager_step, tuned_step))
        peer, ours = race_apart(*makers, rounds=10 if ON_GPU else CPU_ROUNDS.get(name, 10))
        yield Row(f"Training step, `{name}`, batch {batch}", eager, peer, ours, "s", target, remark)
    with tempfile.TemporaryDirectory() as scratch:
        caches = Caches(videos, Path(scratch))
        caches.write_shards()
        source = caches.source()
        peer, ours = race_apart(eager_test, partial(tuned_test, source, caches.clips), rounds=2)
        yield Row("HDCA 30-view test", "30 eager fp32 passes", peer, ours, "s/video", 6, remark)
        if ON_GPU:
            yield waiting_row(source, caches.clips)


def _samples(name: str, source, clips) -> TrainingSamples:
    """Those of a run as long as one on UCF101, which decides on compiling."""
    training = shipped_model(name).train.model_copy(update={"batch_size": BATCHES[name]})
    many = clips * (UCF101_TRAINING_CLIPS // len(clips))
    return TrainingSamples(source, many, ["class"], training)


def _network_and_batch(name: str, video: Path):
    model = shipped_model(name)
    network = build_network(model, CLASSES)
    frames = PackedVideo.of(frames_to_cache(video, FrameSettings()))
    source = MemoryReader.of(frames, model.inputs, threads=1)
    samples = _samples(name, source.for_pathways(network.pathways_where(frozen=False)), [CLIP])
    planes, _ = default_collate([samples[0, place, 0] for place in range(BATCHES[name])])
    if ON_GPU:  # as the loader hands them over
        planes = {each: [part.pin_memory() for part in parts] for each, parts in planes.items()}
    return network, samples, (planes, torch.arange(BATCHES[name]))


def eager_step(name: str, video: Path) -> Work:
    # HTB-ResNeSt as anyone would write it: torch's own sort, copies and 3D layers.
    sorting._order_by_numpy = lambda keys: keys.argsort(stable=True)
    factorised.Conv.convolve = plain_convolution
    layouts._transposed = lambda matrices: matrices.mT.contiguous()
    htb_network.Maximum = partial(torch.nn.MaxPool3d, ceil_mode=True)
    network, samples, (planes, labels) = _network_and_batch(name, video)
    learning = [each for each in network.to(DEVICE).parameters() if each.requires_grad]
    is_sgd = samples.training.optimizer == "sgd"
    optimizer = (
        torch.optim.SGD(learning, 1e-3, 0.9) if is_sgd else torch.optim.AdamW(learning, 1e-4)
    )
    feeds = samples.reader.inputs.items()
    inputs = {each: feed.batch(planes[each]).contiguous().to(DEVICE) for each, feed in feeds}
    labels, torch.backends.cudnn.benchmark = labels.to(DEVICE), True

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU):
            outputs = network(inputs)
        sum(network.losses(outputs, labels).values()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def plain_convolution(layer: factorised.Conv, x: torch.Tensor, weight: torch.Tensor):
    sharing = x.shape[1] // layer.in_channels
    weight = weight.repeat(sharing, 1, 1, 1, 1)
    return torch.conv3d(x, weight, padding=layer.padding, groups=sharing * layer.groups)


def tuned_step(name: str, video: Path) -> Work:
    """In the warm-up, so that nothing is frozen yet."""
    network, samples, batch = _network_and_batch(name, video)
    step = Stepper(network, samples, set_up_job(Runtime(), "auto", joblib.cpu_count()))
    step.tune(Runtime())
    return partial(step, batch, 0.01)


def eager_test() -> Work:
    network = build_network(shipped_model("hdca"), CLASSES).to(DEVICE).eval()
    at_once = 30 if ON_GPU else 1  # the fastest for each
    inputs = {
        "super_image": torch.randn(at_once, 3, 768, 768, device=DEVICE),
        "clip": torch.randn(at_once, 3, 32, 256, 256, device=DEVICE),
    }
    return torch.inference_mode()(lambda: [network(inputs) for _ in range(30 // at_once)])


def tuned_test(source, clips) -> Work:
    """Unlike its peer's, this time includes decoding."""
    model, hardware = shipped_model("hdca"), set_up_job(Runtime(), "auto", joblib.cpu_count())
    scorer = Scorer(build_network(model, CLASSES).pathways, source, model.test, hardware)
    return lambda: scorer.scores(clips[:1], ["class"])


def waiting_row(source, clips, warm_up: int = 40, steps: int = 60) -> Row:
    """The share of HDCA's training in which the device has nothing to do."""
    samples, hardware = (
        _samples("hdca", source, clips),
        set_up_job(Runtime(), "auto", joblib.cpu_count()),
    )
    step = Stepper(build_network(shipped_model("hdca"), CLASSES), samples, hardware)
    step.tune(Runtime())
    batches = iter(loader(samples, hardware, batch_sampler=samples.batches([0])))
    *_, batch = (each for each in islice(batches, warm_up) if step(each, 0.01))

    def timed(given) -> float:
        start = time.perf_counter()
        float([step(each, 0.01)["loss"] for each in given][-1])
        return time.perf_counter() - start

    loading, ready = timed(islice(batches, steps)), timed([batch] * steps)
    waiting = max(0.01, 100 * (1 - ready / loading))
    return Row("Waiting for data, `hdca`", "the limit", 5, waiting, "%", 1, str(hardware))
