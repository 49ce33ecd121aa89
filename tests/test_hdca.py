import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from actionmill.models import hdca, tuning
from actionmill.models.catalog import Catalog
from actionmill.models.hdca import contrastive
from actionmill.models.hdca.network import HDCA
from actionmill.workflow.plan.cost import count_gmacs, most_gmacs
from actionmill.workflow.project import template

SMALL = hdca.Options(spatial_width=4, temporal_width=4, blocks=(1, 2), dropout=0)


def psi(a, b, tau):
    return torch.exp(a @ b / (a.norm() * b.norm()) / tau)


def equation_7(g, h, tau):
    def equation_6(own, other, i):
        same_modality = sum(psi(own[i], own[m], tau) for m in range(len(own)) if m != i)
        other_modality = sum(psi(own[i], other[n], tau) for n in range(len(own)))
        return -torch.log(psi(own[i], other[i], tau) / (same_modality + other_modality))

    return sum(equation_6(g, h, i) + equation_6(h, g, i) for i in range(len(g))) / (2 * len(g))


def equation_11(g, h, labels, tau):
    present = set(labels)
    k = {
        (p, q): sum(f[i] for i, y in enumerate(labels) if y == q) / labels.count(q)
        for p, f in [("s", g), ("t", h)]
        for q in present
    }

    def equation_10(own, other, q):
        positive = psi(k[own, q], k[other, q], tau)
        negatives = sum(psi(k[own, q], k[p, n], tau) for p in "st" for n in present if n != q)
        return -torch.log(positive / (positive + negatives))

    total = sum(equation_10("s", "t", q) + equation_10("t", "s", q) for q in present)
    return total / (2 * len(present))


def assert_same_value_and_gradients(ours, literal, inputs):
    torch.testing.assert_close(ours, literal)
    gradients = [torch.autograd.grad(loss, inputs, retain_graph=True) for loss in (ours, literal)]
    torch.testing.assert_close(*gradients)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=7), st.floats(0.1, 1), st.integers(0, 99))
def test_losses_follow_the_equations(labels, tau, seed):
    torch.manual_seed(seed)
    g, h = (torch.randn(len(labels), 5, dtype=torch.float64, requires_grad=True) for _ in "gh")
    ours = contrastive.cross_modality(g, h, tau)
    assert_same_value_and_gradients(ours, equation_7(g, h, tau), (g, h))
    ours = contrastive.intra_group(g, h, torch.tensor(labels), tau)
    assert_same_value_and_gradients(ours, equation_11(g, h, labels, tau), (g, h))


def small_network():
    network = HDCA(SMALL, 3).double()
    for weights in network.parameters():  # as built, residual branches are silent
        weights.data += 0.1 * torch.randn_like(weights)
    return network


def small_batch():
    torch.manual_seed(0)
    inputs = {"super_image": torch.randn(4, 3, 48, 48), "clip": torch.randn(4, 3, 7, 24, 20)}
    return {name: x.double() for name, x in inputs.items()}, torch.tensor([0, 1, 1, 2])


def test_each_pathway_gets_the_gradient_of_its_own_equation():
    inputs, labels = small_batch()
    network = small_network()
    outputs = network(inputs)
    g, h = (outputs[name].logits.float().softmax(1) for name in ("spatial", "temporal"))
    shared = 0.4 * equation_7(g, h, 0.5) + 0.6 * equation_11(g, h, labels.tolist(), 0.5)
    ours = sum(network.losses(outputs, labels).values())
    for name, probabilities in [("spatial", g), ("temporal", h)]:
        own = shared - probabilities[range(4), labels].log().mean()
        weights = list(network.pathways[name].parameters())
        gradients = [torch.autograd.grad(loss, weights, retain_graph=True) for loss in (ours, own)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_projection_heads_are_trained():
    inputs, labels = small_batch()
    network = HDCA(SMALL.model_copy(update={"projection": 8}), 3)
    outputs = network({name: x.float() for name, x in inputs.items()})
    network.losses(outputs, labels)["intra_group"].backward()
    assert all(head[0].weight.grad.any() for head in network.projections.values())
    assert len(network.projections) == 2


@pytest.mark.parametrize(
    ("name", "shape", "stem", "stages", "parameters", "gmacs"),
    [
        (
            "spatial",
            (3, 672, 672),
            [(32, 336, 336), (32, 112, 112), (32, 56, 56)],
            [(256, 56, 56), (512, 28, 28), (1024, 14, 14), (2048, 7, 7)],
            23_543_264,
            5.10,
        ),
        (
            "temporal",
            (3, 32, 224, 224),
            [(16, 32, 112, 112), (16, 32, 56, 56)],
            [(64, 32, 56, 56), (128, 16, 28, 28), (256, 8, 14, 14), (512, 4, 7, 7)],
            2_031_568,
            9.46,
        ),
    ],
)
def test_table_1(name, shape, stem, stages, parameters, gmacs):
    body = HDCA(hdca.Options(), 51).pathways[name].body.eval()
    x, shapes = torch.zeros(1, *shape), []
    with torch.no_grad(), FlopCounterMode(display=False) as flops:
        for layer in [*body[0], *body[1:]]:
            x = layer(x)
            if not isinstance(layer, nn.ReLU | nn.BatchNorm2d | nn.BatchNorm3d):
                shapes.append(x.shape[1:])
    blocks = [
        stage for stage, count in zip(stages, (3, 4, 6, 3), strict=True) for _ in range(count)
    ]
    assert shapes == stem + blocks
    assert sum(weights.numel() for weights in body.parameters()) == parameters
    assert flops.get_total_flops() / 2e9 == pytest.approx(gmacs, abs=0.01)


@pytest.mark.parametrize("name", ["hdca", "hdca-small", "hdca-tiny"])
def test_cost_is_counted_and_its_quick_bound_holds(name):
    model = Catalog(template() / "params.yaml").model(name)
    inputs = {name: torch.zeros(1, *each.shape) for name, each in model.inputs.declared().items()}
    with torch.no_grad(), FlopCounterMode(display=False) as flops:
        HDCA(hdca.Options(**model.options), 2).eval()(inputs)
    assert count_gmacs(model) == (pytest.approx(flops.get_total_flops() / 2e9), 0)
    assert most_gmacs(model)[0] > flops.get_total_flops() / 2e9


def test_tuned_network_computes_what_the_plain_one_does():
    inputs, labels = small_batch()
    plain = small_network()
    tuned = tuning.place(copy.deepcopy(plain), torch.device("cpu"))
    for network in (plain, tuned):
        sum(network.losses(network(inputs), labels).values()).backward()
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict())
    gradients = [[weights.grad for weights in each.parameters()] for each in (tuned, plain)]
    torch.testing.assert_close(*gradients)
    folded = tuning.for_inference(tuned)
    assert not any(isinstance(each, nn.BatchNorm2d | nn.BatchNorm3d) for each in folded.modules())
    torch.testing.assert_close(folded(inputs), plain.eval()(inputs))
