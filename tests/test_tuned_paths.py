"""Each tuned training step beside the plain network: the loss and every parameter's gradient."""

import pytest
import torch

from actionmill.doctor import subjects
from actionmill.doctor.gradients import FP32_ON_THE_CPU, Comparison
from actionmill.models import tuning
from actionmill.models.htb_resnest import factorised, sorting
from actionmill.runtime.devices import Hardware
from benchmarks.networks import plain_convolution

PARAMS = """
models:
  hdca:
    inputs: {super_image: {size: 32}, clip: {frames: 8, size: 64}}
    options: {spatial_width: 8, temporal_width: 4, blocks: [1, 1, 1, 1]}
  htb-resnest:
    inputs: {clip: {frames: 4, size: 64}}
    options: {width: 8, blocks: [1, 1]}
  unfactorised: {base: htb-resnest, options: {factorised: false}}
  dualstream: {inputs: {stills: {size: 32}, flow: {size: 64}}, options: {rgb: {name: test_vit}}}
"""


@pytest.fixture(params=["hdca", "htb-resnest", "unfactorised", "dualstream"])
def comparison(request, tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text(PARAMS)
    monkeypatch.chdir(tmp_path)
    return Comparison(subjects.build_subject(request.param))


def tuned_and_plain(comparison, hardware, monkeypatch):
    """The plain step has torch's 3D convolutions, and fp32. It is given the tuned step's orders,
    because rounding swaps near ties in a sort, and each swap changes the gradient by a jump."""
    sorts, order_by_numpy = [], sorting._order_by_numpy

    def recorded(keys):
        sorts.append((keys, order_by_numpy(keys)))
        assert torch.equal(sorts[-1][1], keys.argsort(stable=True))
        return sorts[-1][1]

    def replayed(keys):
        alike = [each for each in sorts if each[0].shape == keys.shape]
        return min(alike, key=lambda each: (each[0] - keys).norm())[1]

    monkeypatch.setattr(sorting, "_order_by_numpy", recorded)
    tuned = comparison.tuned_step(hardware, recompute=True)
    monkeypatch.setattr(sorting, "_order_by_numpy", replayed)
    monkeypatch.setattr(factorised.Conv, "convolve", plain_convolution)
    return tuned, comparison.plain_step()


def error_by_parameter(step, reference):
    """Some gradients are zero in theory, as of a bias before batch norm, so errors have a floor."""
    assert step.gradients.keys() == reference.gradients.keys()
    floor = 0.05 * torch.stack([each.norm() for each in reference.gradients.values()]).median()
    return {
        name: float((step.gradients[name] - exact).norm() / (exact.norm() + floor))
        for name, exact in reference.gradients.items()
    }


def test_in_fp32(comparison, monkeypatch):
    share = tuning.sharing_weights

    def with_the_layers_for_bf16(network):
        tuning.for_bf16_training_on_cpu(tuned := share(network))
        return tuned

    monkeypatch.setattr(tuning, "sharing_weights", with_the_layers_for_bf16)
    tuned, reference = tuned_and_plain(comparison, FP32_ON_THE_CPU, monkeypatch)
    assert tuned.loss_error(reference) < 1e-5
    assert {n: e for n, e in error_by_parameter(tuned, reference).items() if e > 0.01} == {}


def far_off_in_bf16(comparison):
    """The gradients in which the tuned step errs much more than plain autocast does."""
    hardware = Hardware(torch.device("cpu"), bf16=True, threads=1, workers=0)
    with pytest.MonkeyPatch.context() as monkeypatch:
        tuned, reference = tuned_and_plain(comparison, hardware, monkeypatch)
        autocast = comparison.plain_step(hardware)
    assert tuned.loss_error(reference) < 0.02
    # A fault in a layer gives an error near 1 there, which the whole gradient may hide.
    errors, usual = (error_by_parameter(each, reference) for each in (tuned, autocast))
    found = {name for name, error in errors.items() if not error <= 2 * usual[name] + 0.2}
    is_usual = tuned.gradient_error(reference) < 1.3 * autocast.gradient_error(reference)
    return found if is_usual else found | {"the whole gradient"}


def always_far_off_in_bf16(comparison):
    """Rounding may flip a ReLU, which one depending on the CPU. A fault shows with any weights."""
    suspects = far_off_in_bf16(comparison)
    for _ in range(2):
        if suspects:
            for parameter in comparison._network.parameters():
                parameter.data *= torch.empty_like(parameter).uniform_(0.5, 1.5)
            suspects &= far_off_in_bf16(comparison)
    return suspects


def test_in_bf16(comparison):
    assert always_far_off_in_bf16(comparison) == set()


@pytest.mark.parametrize("comparison", ["htb-resnest"], indirect=True)
def test_a_wrong_gradient_in_one_layer_is_found(comparison, monkeypatch):
    share, name = tuning.sharing_weights, "pathways.rgb.body.1.skip.1.weight"

    def with_a_fault(network):
        network.get_parameter(name).register_hook(lambda gradient: gradient.flip(0))
        return share(network)

    monkeypatch.setattr(tuning, "sharing_weights", with_a_fault)
    assert name in always_far_off_in_bf16(comparison)
