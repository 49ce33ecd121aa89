import pytest
import torch
from torch import nn

from actionmill.evaluation.gradcam import grad_cam
from actionmill.models.model_settings import Model
from actionmill.models.network import Pathway
from actionmill.models.saved import build_network


def explained(pathway, *inputs, which=0):
    return grad_cam(pathway.eval().requires_grad_(False), inputs, which, label=1)


def convolutional(kind=Pathway):
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv3d(3, 4, 1), nn.ReLU(inplace=True), nn.Conv3d(4, 5, 2, 2))
    return kind(reads="clip", body=body, width=5, classes=3, frozen=True)


def test_map_before_a_linear_head_is_the_class_activation_map():
    pathway, clip = convolutional(), torch.randn(1, 3, 4, 8, 8)
    weights = pathway.classifier.weight
    expected = torch.einsum("c,cthw->thw", weights[1] - weights.mean(0), pathway.body(clip)[0])
    assert expected.max() > 0
    torch.testing.assert_close(explained(pathway, clip), expected.relu() / expected.max())


def test_pathway_may_name_its_own_layer():
    class Early(Pathway):
        def explained_layers(self):
            return [self.body[0]]

    assert explained(convolutional(Early), torch.randn(1, 3, 4, 8, 8)).shape == (4, 8, 8)


def test_pathway_without_places_has_no_map():
    body = nn.Sequential(nn.Flatten(), nn.Linear(48, 16))
    pathway = Pathway(reads="super_image", body=body, width=16, classes=3)
    assert explained(pathway, torch.randn(1, 3, 4, 4)) is None


@pytest.mark.parametrize("backbone", ["test_vit", "test_vit3"])  # a class token; attention pooling
def test_each_input_of_a_fused_pathway_gets_its_own_map(backbone):
    rgb, flow = ({"name": name, "pretrained": False} for name in (backbone, "test_resnet"))
    model = Model(
        network="dualstream",
        options={"fusion": "concat", "rgb": rgb, "flow": flow},
        inputs={"stills": {"frames": 2, "size": 64}, "flow": {"frames": 3, "size": 96}},
        train={"epochs": 1, "lr": 1},
    )
    torch.manual_seed(0)
    pathway = build_network(model, 3).pathways["fused"]
    inputs = torch.randn(1, 3, 2, 64, 64), torch.randn(1, 6, 1, 96, 96)
    maps = [explained(pathway, *inputs, which=which) for which in (0, 1)]
    assert [each.shape for each in maps] == [(2, 4, 4), (1, 3, 3)]
    assert [each.max() for each in maps] == [1, 1]
