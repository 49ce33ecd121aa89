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
    inputs: {super_image: {size: 32}, clip: {frames: 8, size: 32}}
    options: {spatial_width: 8, temporal_width: 4, blocks: [1, 1, 1, 1]}
  htb-resnest:
    inputs: {clip: {frames: 4, size: 32}}
    options: {width: 8, blocks: [1, 1]}
  unfactorised: {base: htb-resnest, options: {factorised: false}}
  dualstream: {inputs: {stills: {size: 32}, flow: {size: 32}}, options: {rgb: {name: test_vit}}}
"""


@pytest.fixture(params=["hdca", "htb-resnest", "unfactorised", "dualstream"])
def comparison(request, tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text(PARAMS)
    monkeypatch.chdir(tmp_path)
    return Comparison(subjects.build_subject(request.param))


def plain_step(comparison, hardware=FP32_ON_THE_CPU):
    """With torch's own sort and 3D convolution."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_order_by_numpy", lambda keys: keys.argsort(stable=True))
        patch.setattr(factorised.Conv, "forward", plain_convolution)
        return comparison.plain_step(hardware)


def error_by_parameter(step, reference):
    """Some gradients are zero in theory, as of a bias before batch norm, so errors have a floor."""
    assert step.gradients.keys() == reference.gradients.keys()
    floor = 0.05 * torch.stack([each.norm() for each in reference.gradients.values()]).median()
    return {
        name: float((step.gradients[name] - exact).norm() / (exact.norm() + floor))
        for name, exact in reference.gradients.items()
    }


def test_in_fp32(comparison, monkeypatch):
    reference, share = plain_step(comparison), tuning.sharing_weights

    def with_the_layers_for_bf16(network):
        tuning.for_bf16_training_on_cpu(tuned := share(network))
        return tuned

    monkeypatch.setattr(tuning, "sharing_weights", with_the_layers_for_bf16)
    tuned = comparison.tuned_step(FP32_ON_THE_CPU, recompute=True)
    assert tuned.loss_error(reference) < 1e-5
    assert {n: e for n, e in error_by_parameter(tuned, reference).items() if e > 0.01} == {}


def test_in_bf16(comparison):
    hardware = Hardware(torch.device("cpu"), bf16=True, threads=1, workers=0)
    reference, tuned = plain_step(comparison), comparison.tuned_step(hardware)
    assert tuned.loss_error(reference) < 0.02
    assert tuned.gradient_error(reference) < 0.15
    # A fault in a layer gives an error near 1 there, which the whole gradient may hide.
    assert {n: e for n, e in error_by_parameter(tuned, reference).items() if e > 0.6} == {}
