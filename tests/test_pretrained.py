"""The `-pretrained` variants start as the image networks that timm runs."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from actionmill.errors import InputError
from actionmill.models import hdca, htb_resnest


def image_network(name, folder):
    """A timm model whose every weight and statistic matters, and its backbone options."""
    torch.manual_seed(0)
    model = timm.create_model(name)
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
            values.data.uniform_(0.3, 1)
    save_file(model.state_dict(), folder / "weights.safetensors")
    return model.eval(), {"name": name, "weights": str(folder / "weights.safetensors")}


def body_of(network, pathway):
    network.initialise()
    return network.pathways[pathway].body.eval()


def still_clip(image, frames):
    return image[:, :, None].expand(-1, -1, frames, -1, -1)


@torch.no_grad()
def test_hdca_starts_as_a_resnet(tmp_path):
    resnet, backbone = image_network("resnet26", tmp_path)
    network = hdca.build(hdca.Options(spatial=backbone, temporal=backbone), None, 3)
    image = torch.randn(1, 3, 36, 40)
    clip = torch.randn(1, 3, 9, 36, 40)
    clip[:, :, 8] = image  # time shrinks eightfold, so this frame is the second to come out
    temporal = body_of(network, "temporal")(clip)[:, :, 1]
    torch.testing.assert_close(temporal, resnet.forward_features(image), atol=1e-3, rtol=1e-3)

    taps = torch.tensor([1, 2, 1]) / 4
    halved = functional.conv2d(image, taps.outer(taps).expand(3, 1, 3, 3), None, 2, 1, 1, 3)
    resnet.conv1.stride = 3, 3
    spatial = network.pathways["spatial"].body.eval()(image)
    torch.testing.assert_close(spatial, resnet.forward_features(halved), atol=1e-3, rtol=1e-3)


def test_htb_resnest_starts_as_a_resnest_and_its_new_parts_can_learn(tmp_path):
    resnest, backbone = image_network("resnest26d", tmp_path)
    body = body_of(htb_resnest.build(htb_resnest.Options(backbone=backbone), None, 3), "rgb")
    image = torch.randn(1, 3, 38, 34)
    features = body(still_clip(image, 3))[:, :, 0]
    torch.testing.assert_close(features, resnest.forward_features(image), atol=1e-3, rtol=1e-3)
    features.sum().backward()
    zeroed = [each for each in body.parameters() if not each.any() and each.dim() == 5]
    assert len(zeroed) == 4 * 3
    assert all(each.grad.any() for each in zeroed)


@pytest.mark.parametrize(
    ("name", "said"), [("test_resnet", "do not fit this network"), ("test_vit", "no stages like")]
)
def test_a_backbone_of_another_family_is_refused(tmp_path, name, said):
    options = hdca.Options(spatial_width=4, temporal=image_network(name, tmp_path)[1])
    with pytest.raises(InputError, match=said):
        hdca.build(options, None, 3).initialise()
