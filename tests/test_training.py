import dataclasses
import functools
import math
from unittest import mock

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
from torch import nn

from actionmill.config import settings
from actionmill.config.settings import Runtime
from actionmill.datasets.clips import Clip
from actionmill.errors import InputError, Paused
from actionmill.evaluation.scorer import Scorer
from actionmill.inputs.kinds import Inputs
from actionmill.inputs.loading import ShardReader, TrainingSamples
from actionmill.inputs.stills import StillsInput
from actionmill.models import hdca, short_clips, tuning
from actionmill.models.hdca.network import HDCA
from actionmill.runtime.devices import Hardware, set_up_job, to_device
from actionmill.storage.paths import RunFolder
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import Shard
from actionmill.storage.shards.writer import write_shard
from actionmill.training import loop
from actionmill.training.live import live_curves
from actionmill.training.optimizer import learning_rate
from actionmill.training.step import Stepper
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import compress
from media import drifting_texture, encode_quickly

CPU = Hardware(torch.device("cpu"), bf16=False, threads=1, workers=0)
CLASSES = ["left", "right"]
CLIPS = [Clip(f"{label}{number}", (label,), "", ()) for label in CLASSES for number in range(6)]
INPUTS = Inputs(
    super_image={"frames": 4, "size": 16}, clip={"frames": 4, "size": 24, "seconds": 0.32}
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Textures that drift left or right."""
    folder = tmp_path_factory.mktemp("shards")
    shards = {name: ShardSet(folder / name, 1) for name in INPUTS.declared()}

    def packets(seed, clip):
        frames = drifting_texture(24, seed=seed)[:: 1 if clip.label == "right" else -1]
        video = encode_quickly(folder / f"{clip.name}.avi", frames)
        return clip.name, compress(frames_to_cache(video, settings.FrameSettings()))

    write_shard(shards["clip"].path(0), (packets(*each) for each in enumerate(CLIPS)))
    frames = Shard(shards["clip"].path(0))
    tiled = ((clip.name, StillsInput(frames=4).derive(frames.video(clip.name))) for clip in CLIPS)
    write_shard(shards["super_image"].path(0), tiled)
    return ShardReader(INPUTS.declared(), shards)


@pytest.fixture
def train(source, tmp_path):
    def run(*, hardware=CPU, runtime=None, validate=None, must_pause=bool, watch=bool, **changes):
        defaults = {"epochs": 3, "lr": 0.01, "batch_size": 6, "flip": False}
        training = settings.Training(**defaults | changes)
        torch.manual_seed(0)
        options = hdca.Options(spatial_width=4, temporal_width=8, blocks=(1,), dropout=0.1)
        samples = TrainingSamples(source, CLIPS, CLASSES, training)
        step = Stepper(HDCA(options, 2), samples, hardware)
        step.tune(runtime or settings.Runtime())
        checkpoint = tmp_path / "checkpoint.pt"
        callbacks = {"validate": validate, "must_pause": must_pause, "watch": watch}
        progress = loop.train(step, samples, hardware, checkpoint=checkpoint, **callbacks)
        return step.network, progress

    return run


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=tolerance, rtol=0)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "fp32"),
        ("cpu", "bf16"),
        *(pytest.param("cuda", each, marks=needs_gpu) for each in ("bf16", "fp16")),
    ],
)
def test_learns_the_direction_of_motion(train, source, device, precision):
    hardware = set_up_job(settings.Runtime(device=device), precision, cores=1)
    network, progress = train(hardware=hardware, epochs=40, optimizer="adamw")
    assert progress.history[-1]["loss"] < progress.history[0]["loss"] - 0.5
    scores = Scorer(network.pathways, source, settings.Testing(), hardware).scores(CLIPS, CLASSES)
    assert scores.pathways["temporal"].shape == (12, 10, 3, 2)
    assert scores.pathways["spatial"].shape == (12, 1, 3, 2)
    assert scores.of("temporal").argmax(1).tolist() == scores.labels.tolist()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_do_not_change_the_result(train):
    assert_same_weights(train()[0], train(hardware=dataclasses.replace(CPU, workers=2))[0])


def test_recomputing_does_not_change_the_result(train):
    assert_same_weights(train()[0], train(runtime=settings.Runtime(recompute=True))[0])


def test_compiling_barely_changes_the_result(train, monkeypatch):
    # The same graphs, without the minute that a C++ compiler takes.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    runtime = settings.Runtime(compile=True, recompute=True)
    assert_same_weights(train(epochs=1)[0], train(epochs=1, runtime=runtime)[0], tolerance=1e-3)


def test_long_run_goes_on_uncompiled_where_the_compiler_fails(train, monkeypatch, caplog):
    def broken(graph, inputs):
        raise RuntimeError("Failed to find C compiler")

    expected = train(epochs=1)[0]
    monkeypatch.setattr("actionmill.training.step._COMPILE_FROM_GMACS", {"cpu": 0})
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=broken))
    with torch._dynamo.config.patch(suppress_errors=False), caplog.at_level("INFO", "actionmill"):
        assert_same_weights(train(epochs=1)[0], expected)
    assert "compiling the network" in caplog.text


def test_batch_that_cannot_fit_is_refused_before_training(train, monkeypatch):
    monkeypatch.setattr(Hardware, "free_memory", lambda self: 1000)
    with pytest.raises(InputError, match=r"train\.batch_size"):
        train()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_run_paused_within_and_between_epochs_ends_with_the_same_weights(train, optimizer):
    undisturbed, expected = train(optimizer=optimizer)
    for step in range(1, 4):
        with pytest.raises(Paused, match=f"at step {step} of 6"):
            train(optimizer=optimizer, must_pause=lambda: True)
    resumed, progress = train(optimizer=optimizer)
    assert [row["loss"] for row in progress.history] == [row["loss"] for row in expected.history]
    assert_same_weights(undisturbed, resumed)


@pytest.mark.parametrize("damage", ["cut", "altered"])
def test_damaged_checkpoint_is_not_resumed(train, tmp_path, damage):
    undisturbed, _ = train()
    with pytest.raises(Paused):
        train(must_pause=lambda: True)
    path = tmp_path / "checkpoint.pt"
    whole = path.read_bytes()
    tensors = torch.load(path)["network"].values()
    weights = max(tensors, key=torch.numel).untyped_storage().tolist()
    altered = whole.replace(bytes(weights[:64]), bytes(64))
    assert altered != whole
    path.write_bytes(whole[:-500] if damage == "cut" else altered)
    assert_same_weights(undisturbed, train()[0])


def test_tensorboard_gets_each_epoch_once_across_a_resumption(train, tmp_path, monkeypatch):
    def drawn():
        events = EventAccumulator("logs/tensorboard/a_b/split1").Reload().Tensors("loss")
        return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]

    monkeypatch.chdir(tmp_path)
    run = RunFolder(tmp_path / "models/a_b/split1")
    with live_curves(run, Runtime(), {}) as watch:
        with pytest.raises(Paused):
            train(watch=watch, must_pause=iter([False, False, True]).__next__)
        watch({"epoch": 2, "loss": 9})  # as if it had got further than its checkpoint
        assert [epoch for epoch, _ in drawn()] == [1, 2]
    with live_curves(run, Runtime(), {}) as watch:
        _, progress = train(watch=watch)
    assert drawn() == [(row["epoch"], pytest.approx(row["loss"])) for row in progress.history]


def test_keeps_the_best_epoch_and_stops_when_patience_ends(train):
    accuracies, seen = iter([50, 80, 70, 60, 99]), []

    def validate(network):
        seen.append(network.pathways["temporal"].classifier.weight.clone())
        return {"val_top1": next(accuracies), "val_loss": 1}

    network, progress = train(epochs=9, keep="best", patience=2, validate=validate)
    assert (len(progress.history), progress.kept_epoch) == (4, 2)
    assert torch.equal(network.pathways["temporal"].classifier.weight, seen[1])


def test_divergence_is_an_error(train):
    with pytest.raises(InputError, match=r"diverged.*train\.lr"):
        train(lr=1e30)


def test_schedule_is_torchs_cosine_after_a_linear_warm_up():
    training = settings.Training(epochs=200, lr=0.01, warmup=5 / 200)
    assert learning_rate(training, 2 / 200) == pytest.approx(0.004)
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.01)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 195)
    for epoch in range(5, 200):
        assert math.isclose(learning_rate(training, epoch / 200), cosine.get_last_lr()[0])
        optimizer.step()
        cosine.step()


@pytest.mark.parametrize(("frames", "depth"), [(2, 3), (2, 5), (4, 5), (1, 3), (8, 5)])
def test_bf16_gradient_is_right_on_a_clip_shorter_than_the_kernel(frames, depth):
    layer = torch.nn.Conv3d(3, 16, (depth, 3, 1), (1, 2, 2), (depth // 2, 1, 0))
    clips = tuning.channels_last(torch.randn(2, 3, frames, 16, 16))
    (expected,) = torch.autograd.grad(layer(clips).square().sum(), layer.weight)
    network = tuning.place(torch.nn.Sequential(layer), CPU.device)
    tuning.for_bf16_training_on_cpu(network)
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = torch.autograd.grad(network(clips).square().sum(), layer.weight)
    assert (found - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize(("side", "kernel", "stride"), [(8, 3, 2), (7, 3, 2), (9, 5, 2), (1, 3, 3)])
def test_strided_depthwise_gradients_are_torchs(side, kernel, stride):
    layer = torch.nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False).double()
    images = tuning.channels_last(torch.randn(2, 6, side, side + 1)).double().requires_grad_()

    network = torch.nn.Sequential(layer)

    def gradients():
        return torch.autograd.grad(network(images).square().sum(), [images, layer.weight])

    expected = gradients()
    tuning.for_bf16_training_on_cpu(network)
    assert type(network[0]) is not torch.nn.Conv2d
    torch.testing.assert_close(gradients(), expected)


@pytest.mark.parametrize(
    ("frames", "side", "kernel", "stride"),
    [(4, 40, 1, 1), (2, 32, (1, 3, 3), 1), (3, 56, (3, 1, 1), 2), (5, 40, 1, 1), (8, 40, 1, 2)],
)
def test_bf16_gradient_is_right_on_a_few_large_frames(frames, side, kernel, stride):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(256, 64, kernel, stride))
    weight, clips = network[0].weight, torch.randn(2, frames, side, side, 256).movedim(-1, 1)
    expected = torch.autograd.grad(network(clips).square().sum(), weight)[0]
    tuning.for_bf16_training_on_cpu(tuning.place(network, CPU.device))
    with torch.autocast("cpu", torch.bfloat16):
        found = torch.autograd.grad(network(clips).float().square().sum(), weight)[0]
    assert (found - expected).norm() < 0.02 * expected.norm()


@given(*[st.integers(1, 3)] * 3, st.integers(1, 6), st.sampled_from([1, 2, 4]))
def test_short_clips_give_what_torchs_convolution_does(depth, stride, dilation, frames, groups):
    shape = (depth, 3, 1), (stride, 2, 1), (depth * dilation // 2, 1, 0), (dilation, 1, 1), groups
    layer = short_clips.ShortClipConv3d(4, 8, *shape).double()
    clips = torch.randn(2, 4, frames, 5, 3, dtype=torch.float64)
    torch.testing.assert_close(layer(clips), nn.Conv3d.forward(layer, clips))


def test_synchronised_batch_norms_keep_timms_activations():
    torch.manual_seed(0)
    network, x = timm.create_model("mobilenetv2_035").eval(), torch.randn(2, 3, 32, 32)
    expected = network.forward_features(x)
    tuning.synchronise_batch_norms(network)
    assert isinstance(network.bn1, torch.nn.SyncBatchNorm)
    assert torch.equal(network.forward_features(x), expected)


def test_compiled_pooling_has_the_right_gradient_where_its_window_overhangs():
    pool, x = torch.nn.AvgPool2d(2, ceil_mode=True), torch.randn(1, 1, 3, 3, requires_grad=True)
    expected = torch.autograd.grad(pool(x).sum(), x)
    tuning.for_compiling(pool)
    torch.testing.assert_close(torch.autograd.grad(torch.compile(pool)(x).sum(), x), expected)


@pytest.mark.parametrize("device", ["cpu", "mps", "cuda"])
def test_only_cuda_copies_without_waiting(device):
    tensor = mock.Mock(torch.Tensor)
    to_device([tensor], torch.device(device))
    tensor.to.assert_called_once_with(torch.device(device), non_blocking=device == "cuda")
