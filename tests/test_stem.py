"""The folded first convolution, against torch's."""

import pytest
import torch
from torch import nn

from actionmill.models import tuning
from actionmill.runtime.devices import has_fast_bf16


@pytest.mark.parametrize("shape", [(9, 16), (8, 4), (8, 10), (6, 5, 12), (2, 5, 12)], ids=str)
@pytest.mark.parametrize("bias", [True, False])
def test_a_folded_stem_is_the_same_convolution(shape, bias):
    flat, solid = (
        nn.Conv2d(3, 5, 7, 2, 3, bias=bias),
        nn.Conv3d(3, 5, (5, 7, 7), (1, 2, 2), (2, 3, 3), bias=bias),
    )
    layer = (flat if len(shape) == 2 else solid).double()
    tuning.fold_stems(folded := nn.Sequential(layer))
    assert folded[0] is not layer
    x = tuning.channels_last(torch.randn(2, 3, *shape, dtype=torch.float64))
    outputs = folded(x), layer(x)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), layer.weight) for each in outputs)
    )


@pytest.mark.skipif(not has_fast_bf16("cpu"), reason="a CPU folds its stems only in bf16")
@pytest.mark.parametrize(("frames", "side"), [(5, 96), (8, 56), (12, 224)])
def test_a_folded_stems_bf16_gradient_is_right(frames, side):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv3d(3, 16, (5, 7, 7), (1, 2, 2), (2, 3, 3)))
    weight, clips = network[0].weight, torch.randn(2, frames, side, side, 3).movedim(-1, 1)
    (expected,) = torch.autograd.grad(network(clips).square().sum(), weight)
    tuning.fold_stems(tuning.place(network, torch.device("cpu")))
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = torch.autograd.grad(network(clips).float().square().sum(), weight)
    assert (found - expected).norm() < 0.02 * expected.norm()
