"""Each model's tuned step on a GPU, against the plain network in fp32 on the CPU."""

import pytest
import torch

from actionmill.config.settings import Runtime
from actionmill.doctor.gradients import Comparison
from actionmill.doctor.subjects import build_subject
from actionmill.runtime import nvidia
from actionmill.runtime.devices import set_up_job

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", ["hdca", "htb-resnest", "dualstream", "twostream"])
@pytest.mark.parametrize(
    ("precision", "settings"),
    [
        ("fp32", {}),
        ("bf16", {}),
        ("fp16", {}),
        ("fp32", {"recompute": True}),
        ("bf16", {"compile": True}),
    ],
    ids=str,
)
def test_step_agrees_with_the_cpu(name, precision, settings, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    comparison = Comparison(build_subject(name, small=True))
    hardware = set_up_job(Runtime(device="cuda"), precision, cores=1)
    reference, tuned = comparison.plain_step(), comparison.tuned_step(hardware, **settings)
    # Rounding grows through a deep network. The tuned step may err as much as plain autocast.
    errors = [each.gradient_error(reference) for each in (tuned, comparison.plain_step(hardware))]
    print(f"gradient error: tuned {errors[0]:.4f}, plain {errors[1]:.4f}")
    assert tuned.loss_error(reference) < 0.02
    assert errors[0] < min(1.5 * max(errors[1], comparison.sensitivity(reference)) + 0.02, 0.5)


def test_the_driver_names_the_gpus_as_torch_does():
    count = torch.cuda.device_count()
    assert nvidia.visible_uuids() == [
        str(torch.cuda.get_device_properties(n).uuid) for n in range(count)
    ]
    nvidia.check_usable("auto")
