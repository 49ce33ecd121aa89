"""Each model's tuned step on a GPU, against the plain network in fp32 on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.utils.data import default_collate

from actionmill.config.settings import FrameSettings, Runtime, Training
from actionmill.datasets.clips import Clip
from actionmill.inputs.loading import MemoryReader, TrainingSamples
from actionmill.inputs.pixels import on_device
from actionmill.models.catalog import Catalog
from actionmill.models.saved import build_network
from actionmill.runtime.devices import set_up_job
from actionmill.training.step import Stepper
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import PackedVideo
from media import drifting_texture, encode_quickly

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PARAMS = """
models:
  hdca: {inputs: {super_image: {size: 64}, clip: {frames: 16, size: 64}}}
  htb-resnest: {inputs: {clip: {frames: 8, size: 96}}, options: {freeze: nothing}}
  dualstream: {inputs: {flow: {size: 96}}}
"""
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def network_and_samples(name, folder):
    (folder / "params.yaml").write_text(PARAMS)
    model = Catalog(folder / "params.yaml").model(name)
    torch.manual_seed(0)
    network = build_network(model, 4)
    for layer in network.modules():
        if isinstance(layer, nn.Dropout | nn.Dropout3d):
            layer.p = 0
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d) and not layer.weight.any():
            nn.init.constant_(layer.weight, 0.1)  # or no gradient would enter the block
    video = encode_quickly(folder / "video.avi", drifting_texture(40, (160, 128)))
    frames = PackedVideo.of(frames_to_cache(video, FrameSettings()))
    source = MemoryReader.of(frames, model.inputs, 1).for_pathways(
        network.pathways_where(frozen=False)
    )
    plain_descent = Training(epochs=1, lr=1, batch_size=4, momentum=0, weight_decay=0)
    return network, TrainingSamples(source, [Clip("", ("a",), "", ())] * 4, ["a"], plain_descent)


def plain_step(network, samples, batch, device, dtype=None):
    """The loss, and all gradients as one vector."""
    network, feeds = copy.deepcopy(network).to(device), samples.reader.inputs
    inputs = {n: feeds[n].batch(on_device(batch[0][n], device)).contiguous() for n in feeds}
    with torch.autocast(device.type, dtype, enabled=bool(dtype)):
        outputs = network(inputs)
    loss = sum(network.losses(outputs, batch[1].to(device)).values())
    learning = [each for each in network.parameters() if each.requires_grad]
    return loss.item(), flat(torch.autograd.grad(loss, learning))


def flat(tensors):
    return torch.cat([each.detach().flatten().cpu() for each in tensors])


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
def test_step_agrees_with_the_cpu(name, precision, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    network, samples = network_and_samples(name, tmp_path)

    def batch(epoch):
        packed, _ = default_collate([samples[epoch, place, 0] for place in range(4)])
        return packed, torch.tensor([0, 1, 1, 3]).roll(epoch)

    hardware = set_up_job(Runtime(device="cuda"), precision, cores=1)
    loss, gradient = plain_step(network, samples, batch(0), torch.device("cpu"))
    # Rounding grows through a deep network. The tuned step may err as much as plain autocast.
    _, rounded = plain_step(network, samples, batch(0), hardware.device, DTYPES[precision])
    step = Stepper(network, samples, hardware)
    step.tune(Runtime(**settings))
    for epoch in range(1, 12):  # at a rate of 0, until the graph and the loss scale are set
        step(batch(epoch), progress=1)
    learning = [each for each in network.parameters() if each.requires_grad]
    before = flat(learning)
    assert step(batch(0), progress=0)["loss"].item() == pytest.approx(loss, rel=0.02)
    errors = [
        (each - gradient).norm() / gradient.norm() for each in (before - flat(learning), rounded)
    ]
    print(f"gradient error: tuned {errors[0]:.4f}, plain {errors[1]:.4f}")
    assert errors[0] < min(1.5 * errors[1] + 0.02, 0.9)
