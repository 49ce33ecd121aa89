import pytest
import timm
import torch
from safetensors.torch import save_file

from actionmill.errors import InputError
from actionmill.inputs.flow import FlowInput
from actionmill.inputs.stills import StillsInput
from actionmill.models.backbone import Backbone
from actionmill.models.catalog import Catalog
from actionmill.models.dualstream import fusions
from actionmill.models.network import Network, Pathway
from actionmill.models.options import BackboneOptions
from actionmill.models.saved import build_network
from actionmill.models.xclip import XClip
from actionmill.workflow.project import template

LABELS = torch.tensor([0, 1, 2, 1])


def shipped(name, size=224):
    model = Catalog(template() / "params.yaml").model(name)
    inputs = {
        n: each.model_copy(update={"size": size}) for n, each in model.inputs.declared().items()
    }
    torch.manual_seed(0)
    return build_network(
        model.model_copy(update={"inputs": model.inputs.model_copy(update=inputs)}), 3
    )


def batch(size):
    return {"stills": torch.randn(4, 3, 1, size, size), "flow": torch.randn(4, 20, 1, size, size)}


def count(module):
    return sum(weights.numel() for weights in module.parameters())


@pytest.mark.parametrize(
    ("fusion", "extra"),
    [("late", 0), ("concat", 73_920), ("attention", 148_608), ("weighted", 2), ("gated", 73_920)],
)
def test_parameter_counts(fusion, extra):
    fused = shipped(f"dualstream-{fusion}").pathways["fused"]
    parts = [*fused.body, fused.projection, fused.fusion]
    assert list(map(count, parts)) == [5_524_416, 2_228_768, 245_952, extra]


@pytest.mark.parametrize(
    "variant", ["late", "concat", "attention", "attention-map", "weighted", "gated", "rgb", "flow"]
)
def test_each_variant_fits_a_batch_with_all_its_streams(variant):
    network, inputs = shipped(f"dualstream-{variant}", 64), batch(64)
    optimizer, losses = torch.optim.AdamW(network.parameters(), 1e-4), []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(sum(network.losses(network(inputs), LABELS).values()))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.8 * losses[0]
    backbones = [module for module in network.modules() if isinstance(module, Backbone)]
    assert len(backbones) == (1 if variant in ("rgb", "flow") else 2)
    assert all(next(each.parameters()).grad.any() for each in backbones)
    assert sum(network.stream_weights().values()) == pytest.approx(int(variant == "weighted"))


@pytest.mark.parametrize(("cells", "is_trivial"), [(1, True), (49, False)])
def test_attention_over_one_vector_is_trivial(cells, is_trivial):
    torch.manual_seed(0)
    fusion = fusions.CrossAttention(8, cells)
    fusion(torch.randn(2, 8), torch.randn(2, cells, 8))[:, 0].sum().backward()
    assert (fusion.attention.in_proj_weight.grad[:16].abs().max() < 1e-6) == is_trivial


def test_late_fusion_is_the_mean_of_two_softmaxes():
    fused, features = shipped("dualstream-late", 32).pathways["fused"], torch.randn(4, 384)
    heads = fused.classifier(features[:, :192]), fused.flow_classifier(features[:, 192:])
    torch.testing.assert_close(fused.classify(features).exp(), sum(h.softmax(1) for h in heads) / 2)


def local_weights(name, folder):
    original = timm.create_model(name).eval()
    save_file(original.state_dict(), folder / "weights.safetensors")
    return original, BackboneOptions(name=name, weights=str(folder / "weights.safetensors"))


def test_backbone_sees_colours_as_its_weights_expect(tmp_path):
    original, options = local_weights("vit_tiny_patch16_224.augreg_in21k_ft_in1k", tmp_path)
    backbone = Backbone(options, StillsInput(frames=1)).eval()
    Network(
        rgb=Pathway(reads="x", body=torch.nn.Sequential(backbone), width=1, classes=2)
    ).initialise()
    rgb = torch.rand(2, 3, 224, 224)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = original.forward_head(original.forward_features(2 * rgb - 1), pre_logits=True)
    ours = backbone(((rgb - mean) / std)[:, :, None])[:, :, 0]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_flow_backbone_starts_from_colour_weights(tmp_path):
    original, options = local_weights("resnet18", tmp_path)
    backbone = Backbone(options, FlowInput(frames=3))
    backbone.load_pretrained()
    torch.testing.assert_close(
        backbone.model.conv1.weight, original.conv1.weight.repeat(1, 2, 1, 1) / 2
    )


def test_xclip_mixes_the_frames_of_a_video_and_no_others():
    torch.manual_seed(0)
    rgb, stills = shipped("twostream", 32).pathways["rgb"], torch.randn(2, 3, 8, 32, 32)
    before = rgb.body(stills)
    stills[0, :, 0] += 1
    changed = (rgb.body(stills) != before).any(1)
    assert changed.tolist() == [[True] * 8, [False] * 8]


def test_xclip_loads_its_makers_checkpoint_at_another_size(tmp_path):
    original = XClip(in_chans=3, img_size=224, num_classes=0, frames=8)
    checkpoint = {
        f"vision_model.{name.replace('layers.', 'encoder.layers.')}": weights
        for name, weights in original.state_dict().items()
    }
    file = str(tmp_path / "model.safetensors")
    save_file({**checkpoint, "text_projection.weight": torch.zeros(1)}, file)
    options = BackboneOptions(name="xclip_base_patch32.kinetics400", weights=file)
    backbone = Backbone(options, StillsInput(frames=2, size=64))
    backbone.load_pretrained()
    torch.testing.assert_close(backbone.model.layers.state_dict(), original.layers.state_dict())
    assert backbone(torch.randn(1, 3, 2, 64, 64)).shape == (1, 768, 2)


def test_failed_download_says_how_to_use_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    backbone = Backbone(BackboneOptions(name="resnet18.a1_in1k"), StillsInput(frames=1))
    with pytest.raises(
        InputError, match=r"could not be downloaded.*timm/resnet18\.a1_in1k.*`weights`"
    ):
        backbone.load_pretrained()


def test_weights_of_another_model_are_refused(tmp_path):
    _, options = local_weights("test_resnet", tmp_path)
    backbone = Backbone(options.model_copy(update={"name": "resnet18"}), StillsInput(frames=1))
    with pytest.raises(InputError, match=r"weights\.safetensors does not hold them"):
        backbone.load_pretrained()


def test_unknown_backbone_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        Backbone(BackboneOptions(name="resnett18"), StillsInput(frames=1))
