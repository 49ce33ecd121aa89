import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from actionmill.config.settings import Runtime, Training
from actionmill.models import htb_resnest, tuning
from actionmill.models.htb_resnest import histogram, sorting
from actionmill.models.htb_resnest.factorised import Average, Conv, Kernels, Maximum
from actionmill.models.htb_resnest.network import SplitAttention
from actionmill.runtime.devices import Hardware
from actionmill.training.optimizer import learning_rate, optimizer_for
from actionmill.training.step import Stepper

KERNELS = Kernels(3, 3, factorised=True)


@pytest.mark.parametrize(
    ("options", "parameters", "gmacs"),
    [
        ({}, 22_285_348, 88.5),
        ({"histogram": False}, 17.33e6, 58.0),
        ({"split_attention": False}, 24.98e6, 89.4),
        ({"factorised": False}, 28.78e6, 121.5),
        ({"temporal_kernel": 5, "spatial_kernel": 5}, 33.05e6, 159.2),
    ],
)
def test_size_and_cost(options, parameters, gmacs):
    network = htb_resnest.build(htb_resnest.Options(**options), None, 101).eval()
    counted = sum(parameter.numel() for parameter in network.parameters())
    assert counted == pytest.approx(parameters, abs=5000 if options else 0)
    with torch.no_grad(), FlopCounterMode(display=False) as flops:
        network({"clip": torch.zeros(1, 3, 16, 32, 32)})
    assert flops.get_total_flops() / 2e9 * 7**2 == pytest.approx(gmacs, rel=0.005)


@given(
    st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0]), min_size=1)
)
def test_order_is_pythons_stable_one_and_can_be_undone(numbers):
    keys = torch.tensor([numbers])
    order = sorting.ascending_order(keys)
    assert order[0].tolist() == sorted(range(len(numbers)), key=numbers.__getitem__)
    assert torch.equal(sorting.restore(sorting.arrange(keys, order), order), keys)


def test_frames_are_sorted_down_and_then_across():
    frames = torch.randn(2, 3, 4, 7, 5)
    arranged = sorting.arrange(frames.flatten(3), sorting.frame_order(frames))
    assert torch.equal(arranged.view_as(frames), frames.sort(-2).values.sort(-1).values)


def attention_by_loops(q, k, v, scale, strided):
    """For one clip's (channels, ranks), cell by cell."""
    (channels, ranks), heads = v.shape, len(scale)
    length, per_head, result = ranks // heads, channels // heads, torch.zeros_like(v)
    for head in range(heads):
        rows = [
            (channel, [n for n in range(ranks) if (n % heads if strided else n // length) == bin])
            for channel in range(head * per_head, (head + 1) * per_head)
            for bin in range(heads)
        ]
        for row in rows:
            cosines = [functional.cosine_similarity(q[row], k[other], 0) for other in rows]
            weights = [torch.exp(scale[head] * cosine) for cosine in cosines]
            mixed = sum(weight * v[other] for weight, other in zip(weights, rows, strict=True))
            result[row] = mixed / (1 + sum(weights))
    return result


def block_by_loops(block, clip):
    channels, half = len(clip), len(clip) // 2
    x = (clip - clip.mean(0)) / (clip.var(0, correction=0) + 1e-5).sqrt()
    down, by_height = x[:half].sort(dim=2)
    across, by_width = down.sort(dim=3)
    *others, v = (
        branch(torch.cat([across, x[half:]])[None])[0].flatten(1) for branch in block.branches
    )
    order = v.argsort()
    q1, k1, q2, k2, v = (
        functional.pad(
            torch.stack([each[channel, order[channel]] for channel in range(channels)]),
            (0, -v.shape[1] % len(block.scale)),
        )
        for each in [*others, v]
    )
    product = attention_by_loops(q1, k1, v, block.scale, False)
    product = product * attention_by_loops(q2, k2, v, block.scale, True)
    output = block.projection(product.gather(1, order.argsort()).view(1, *clip.shape))[0]
    unsorted = output[:half].gather(3, by_width.argsort(3)).gather(2, by_height.argsort(2))
    return clip + torch.cat([unsorted, output[half:]])


@pytest.mark.parametrize("heads", [1, 4])
def test_attention_and_its_gradient_match_plain_loops(heads):
    torch.manual_seed(0)
    block = histogram.HistogramAttention(8, heads, KERNELS).double()
    block.scale.data.uniform_(0.5, 3)
    clips = torch.randn(2, 8, 3, 7, 5, dtype=torch.float64, requires_grad=True)
    outputs = block(clips), torch.stack([block_by_loops(block, clip) for clip in clips])
    torch.testing.assert_close(*(output - clips for output in outputs), rtol=1e-6, atol=1e-12)
    inputs = [clips, *block.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), inputs) for each in outputs)
    )


@pytest.mark.parametrize("factorised", [True, False])
def test_feed_forward_gates_at_twice_the_resolution(factorised):
    block = histogram.GatedFeedForward(6, Kernels(3, 3, factorised)).double()
    clip = torch.randn(1, 6, 3, 5, 4, dtype=torch.float64)
    x = (clip - clip.mean(1)) / (clip.var(1, correction=0) + 1e-5).sqrt()

    def per_frame(change, tensor):
        return torch.stack([change(frame, 2) for frame in tensor.unbind(2)], 2)

    halves = []
    for (expand, *convolutions), spread in [(block.content, 1), (block.gate, 2)]:
        half = per_frame(functional.pixel_shuffle, expand(x))
        for each in convolutions:
            half = functional.conv3d(half, each.weight, None, 1, "same", (1, spread, spread), 4)
        halves.append(half)
    gated = per_frame(functional.pixel_unshuffle, halves[0] * functional.mish(halves[1]))
    torch.testing.assert_close(block(clip), clip + block.projection(gated))


@pytest.mark.parametrize(
    "kernel", [(1, 1, 1), (1, 3, 3), (1, 5, 5), (3, 1, 1), (5, 1, 1), (3, 3, 3)]
)
@pytest.mark.parametrize("groups", [1, 6])
def test_convolutions_and_their_gradients_are_torchs(kernel, groups):
    conv = tuning.place(Conv(6, 6, kernel, groups), torch.device("cpu"))
    x = tuning.channels_last(torch.randn(2, 6, 4, 7, 5)).requires_grad_()
    outputs = conv(x), nn.Conv3d.forward(conv, x)
    torch.testing.assert_close(*outputs)
    gradients = (torch.autograd.grad(each.square().sum(), [x, conv.weight]) for each in outputs)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_pooling_is_torchs():
    x = torch.randn(2, 3, 5, 7, 6)
    assert Maximum((2, 2, 2))(x).equal(functional.max_pool3d(x, 2, ceil_mode=True))
    torch.testing.assert_close(Average((2, 2, 2))(x), functional.avg_pool3d(x, 2, ceil_mode=True))
    expected = functional.avg_pool3d(x, (1, 3, 3), (1, 2, 2), (0, 1, 1))
    torch.testing.assert_close(Average((1, 2, 2), side=3)(x), expected)


def test_split_attention_mixes_each_channels_splits():
    block, x = SplitAttention(8, KERNELS).eval(), torch.randn(1, 8, 2, 3, 3)
    splits = block.splits(x)[0].split(8)
    logits = block.weigh(sum(splits).mean((1, 2, 3))[None, :, None, None]).flatten()
    for group, place in itertools.product(range(2), range(4)):
        weights = logits[[8 * group + place, 8 * group + 4 + place]].softmax(0)
        channel = 4 * group + place
        expected = weights[0] * splits[0][channel] + weights[1] * splits[1][channel]
        torch.testing.assert_close(block(x)[0, channel], expected)


class Noise:
    """Samples that need no videos."""

    def __init__(self, **training):
        self.training = Training(**{"epochs": 1, "lr": 0.1, "batch_size": 4, **training})
        self.batch_size, self.clips = 4, range(4)
        kind = SimpleNamespace(batch=lambda parts: parts[0], shape=(3, 4, 16, 16))
        self.reader = SimpleNamespace(inputs={"clip": kind})
        clips = torch.randn(4, 3, 4, 16, 16, generator=torch.Generator().manual_seed(0))
        self.batch = {"clip": [clips]}, torch.tensor([0, 1, 1, 0])

    def __getitem__(self, draw):
        return {"clip": [self.batch[0]["clip"][0][0]]}, 0


def stepper(samples, runtime=None, **options):
    torch.manual_seed(0)
    small = {"width": 4, "blocks": (1,), "hidden": 8, "dropout": 0, "channel_drop": 0}
    network = htb_resnest.build(htb_resnest.Options(**small, **options), None, 2)
    step = Stepper(network, samples, Hardware(torch.device("cpu"), False, 1, 0))
    step.tune(runtime or Runtime())
    return step


@pytest.mark.parametrize(
    ("freeze", "parts"),
    [
        ("nothing", set()),
        ("convolutions", {"convolution", "skip"}),
        ("blocks", {"convolution", "skip", "transformer"}),
    ],
)
def test_shallow_parts_learn_in_the_warm_up_only(freeze, parts):
    samples = Noise(warmup=0.5, warmup_rate=0.1)
    step = stepper(samples, freeze=freeze)

    def unchanged_parts(progress):
        blocks = step.network.pathways["rgb"].body[:4]
        before = {name: value.clone() for name, value in blocks.state_dict().items()}
        step(samples.batch, progress)
        same = {name: value.equal(before[name]) for name, value in blocks.state_dict().items()}
        changed = {tuple(name.split(".")[:2]) for name in same if not same[name]}
        return {tuple(name.split(".")[:2]) for name in same} - changed

    assert unchanged_parts(0.1) == set()
    assert unchanged_parts(0.6) == set(itertools.product("01", parts))


def test_recomputing_and_accumulating_give_the_same_step():
    def after_a_step(runtime=None, **training):
        samples = Noise(**training)
        step = stepper(samples, runtime)
        norms = [
            m for m in step.network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
        ]
        step.network.frozen_after_warmup = lambda: norms  # else each pass has its own statistics
        return step(samples.batch, 0.5), step.network.state_dict()

    whole = after_a_step()
    torch.testing.assert_close(after_a_step(micro_batch=2), whole)
    torch.testing.assert_close(after_a_step(Runtime(recompute=True)), whole)


def test_the_papers_schedule_and_decay():
    recipe = {"lr_batch": 256, "warmup": 0.05, "warmup_rate": 0.1, "decay_only_weights": True}
    training = Training(epochs=100, lr=0.1, batch_size=16, **recipe)
    rates = [learning_rate(training, progress) * 160 for progress in (0, 0.049, 0.05, 0.525, 1)]
    assert all(map(lambda a, b: math.isclose(a, b, abs_tol=1e-9), rates, [0.1, 0.1, 1, 0.5, 0]))
    network = stepper(Noise()).network
    layers = [m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Conv3d | nn.Linear)]
    decayed, spared = optimizer_for(network, training).param_groups
    assert set(decayed["params"]) == {layer.weight for layer in layers}
    assert (decayed["weight_decay"], spared["weight_decay"]) == (1e-4, 0)
