import json
import re
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants
from scipy.ndimage import gaussian_filter
from transformers.models.vjepa2.modeling_vjepa2 import VJEPA2RopeAttention

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders import registry, views
from actionmill.models.encoders.int8 import Int8Projection
from actionmill.models.encoders.layers import FrozenLinear, Projection, QuickGELU
from actionmill.runtime.devices import has_fast_bf16, has_fast_int8
from actionmill.video.decode import frames_to_cache, read_video
from actionmill.video.packets import PackedVideo
from media import encode_quickly

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def create_encoder(kind, weights=None, device="cpu", **settings):
    given = FeaturesInput(encoder=kind, weights=weights and str(weights), **settings)
    return registry.create_encoder(given, device)


def as_video(frames, folder, fps=25):
    path = encode_quickly(folder / "video.avi", frames, fps)
    return PackedVideo.of(frames_to_cache(path, FrameSettings()))


def noise(frames, height, width):
    return np.random.default_rng(0).integers(0, 256, (frames, height, width, 3), np.uint8)


def normalised(frames, statistics=IMAGENET):
    mean, std = torch.tensor(statistics)
    return ((torch.from_numpy(frames) / 255 - mean) / std).permute(0, 3, 1, 2)


def relative_error(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def perturbed(model, amount):
    """Fresh norms and biases are ones and zeros, which would hide mistakes in reading them."""
    for parameter in model.requires_grad_(False).parameters():
        parameter += amount * torch.randn_like(parameter)
    return model.eval()


def vjepa2_reference(model, frames, monkeypatch):
    """The poolings by `transformers`, which is told where the patches of an oblong frame lie."""
    grid = [torch.arange(size) for size in np.array(frames.shape[:3]) // (2, 16, 16)]
    if frames.shape[1:3] != (model.config.crop_size,) * 2:
        positions = tuple(torch.cartesian_prod(*grid).T)
        monkeypatch.setattr(VJEPA2RopeAttention, "get_position_ids", lambda *_, **__: positions)
    layers, states = model.vjepa2.encoder.layer, []
    hook = layers[5 * len(layers) // 6 - 1].register_forward_hook(
        lambda _, __, output: states.append(output[0])
    )
    with torch.no_grad(), hook:
        tokens = model.vjepa2(normalised(frames)[None], skip_predictor=True).last_hidden_state
        middle = torch.nn.functional.layer_norm(states[0][0], tokens.shape[-1:])
        return {"pooler": model.pooler(tokens)[0], "mean": middle.mean(0)}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def tiny_vjepa2(tmp_path):
    config = transformers.VJEPA2Config(
        crop_size=128, frames_per_clip=16, hidden_size=64, num_attention_heads=2,
        num_hidden_layers=3, num_pooler_layers=1, pred_hidden_size=16, pred_num_attention_heads=1,
        pred_num_hidden_layers=1,
    )  # fmt: skip
    model = perturbed(transformers.VJEPA2ForVideoClassification(config), 0.15)
    model.save_pretrained(tmp_path)
    return model, tmp_path


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("bf16", 0.03), ("auto", 0.05)])
@pytest.mark.parametrize(("height", "width"), [(128, 128), (32, 80)])
@pytest.mark.parametrize("device", DEVICES)
def test_vjepa2_matches_transformers(
    tiny_vjepa2, monkeypatch, device, precision, error, height, width
):
    model, weights = tiny_vjepa2
    encoder = create_encoder("vjepa2", weights, device, precision=precision)
    frames = noise(16, height, width)
    found = encoder.encode_frames(frames)
    for pooling, expected in vjepa2_reference(model, frames, monkeypatch).items():
        assert relative_error(found[pooling], expected) < error


def test_int8_does_not_change_an_encoders_size(tiny_vjepa2):
    fast, plain = (create_encoder("vjepa2", tiny_vjepa2[1], precision=p) for p in ("auto", "fp32"))
    assert fast.measure() == pytest.approx(plain.measure(), rel=0.03)


@pytest.fixture
def real_clip(real_data):
    return read_video(min(real_data.glob("ucf10/UCF-101/*/*.avi")))


def test_pinned_vjepa2_matches_transformers_on_a_real_clip(real_clip, monkeypatch):
    encoder, frames = create_encoder("vjepa2"), views.resize(real_clip[:64:4], 48, 64)
    found, folder = encoder.encode_frames(frames), encoder.fetch(encoder.settings)
    model = transformers.VJEPA2ForVideoClassification.from_pretrained(folder)
    for pooling, expected in vjepa2_reference(model, frames, monkeypatch).items():
        assert np.corrcoef(found[pooling], expected)[0, 1] > 0.97


def test_pinned_xclip_matches_transformers_on_a_real_clip(real_clip):
    encoder = create_encoder("xclip", precision="fp32")
    frames, folder = views.resize(real_clip[:64:8], 224, 224), encoder.fetch(encoder.settings)
    with torch.no_grad():
        expected = transformers.XCLIPModel.from_pretrained(folder).vision_model(normalised(frames))
    found = encoder.encode_frames(frames)["last"]
    assert relative_error(found, expected.pooler_output.mean(0)) < 1e-4


@pytest.mark.parametrize("device", DEVICES)
def test_xclip_matches_transformers(tmp_path, device):
    text = {"hidden_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.XCLIPConfig(text_config=text, vision_config={"num_hidden_layers": 9})
    model = perturbed(transformers.XCLIPModel(config), 0.01)
    model.save_pretrained(tmp_path)
    frames = noise(8, 224, 224)
    expected = model.vision_model(normalised(frames), output_hidden_states=True)
    eighth = torch.nn.functional.layer_norm(expected.hidden_states[8][:, 0], (768,))
    for precision, error in [("fp32", 1e-3), ("auto", 0.05)]:
        found = create_encoder("xclip", tmp_path, device, precision=precision).encode_frames(frames)
        assert relative_error(found["last"], expected.pooler_output.mean(0)) < error
        assert relative_error(found["layer8"], eighth.mean(0)) < error


@pytest.mark.parametrize("family", ["VideoMAE", "Timesformer", "Vivit"])
def test_a_hugging_face_model_is_read_with_its_own_preprocessing(tmp_path, family):
    config = getattr(transformers, f"{family}Config")(
        image_size=32, num_frames=4, hidden_size=16, num_attention_heads=2, num_hidden_layers=1,
        intermediate_size=16,
    )  # fmt: skip
    model = perturbed(transformers.AutoModel.from_config(config), 0.1)
    model.save_pretrained(tmp_path)
    statistics = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.5, 0.5, 0.5]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
    encoder = create_encoder("huggingface", tmp_path, precision="fp32")
    clip = noise(encoder.frames, 32, 32)
    tokens = model(normalised(clip, list(statistics.values()))[None]).last_hidden_state
    assert relative_error(encoder.encode_frames(clip)["mean"], tokens[0].mean(0)) < 1e-4


def test_a_timm_model_is_read_from_a_folder(tmp_path):
    model = perturbed(timm.create_model("test_vit"), 0.1)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    encoder = create_encoder("timm", tmp_path, precision="fp32")
    frames, config = noise(8, *encoder.frame_size(240, 320)), model.pretrained_cfg
    model.reset_classifier(0)
    expected = model(normalised(frames, (config["mean"], config["std"]))).mean(0)
    assert relative_error(encoder.encode_frames(frames)["mean"], expected) < 1e-4


def test_a_timm_name_is_pinned_to_a_commit_of_its_repository():
    pinned = registry.pin(FeaturesInput(encoder="timm", weights="resnet18.a1_in1k"))
    assert pinned.weights == "timm/resnet18.a1_in1k"
    assert re.fullmatch("[0-9a-f]{40}", pinned.revision)


needs_int8 = pytest.mark.skipif(not has_fast_int8("cpu"), reason="needs an x86 CPU")


@pytest.fixture(params=[True, False], ids=["as it is", "without VNNI"])
def any_x86(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)


@needs_int8
def test_int8_keeps_small_channels_beside_a_huge_one(any_x86):
    tokens, weight, bias = torch.randn(50, 256), torch.randn(32, 256), torch.randn(32)
    tokens[:, 7] += 60
    weight[:, 7] = 0
    layer = Int8Projection(weight, bias)
    found, *later = (layer(tokens) for _ in range(12))
    assert all(map(found.equal, later))  # also once the weights are packed
    assert relative_error(found, tokens @ weight.T + bias) < 0.02


@needs_int8
def test_int8_keeps_a_class_token_that_is_unlike_the_others():
    tokens, weight = torch.randn(8, 50, 256), torch.randn(32, 256)
    tokens[:, 0, 7] += 100
    weight[:, 7] = 0
    found = Int8Projection(weight, torch.zeros(32))(tokens)
    assert relative_error(found[:, 0], tokens[:, 0] @ weight.T) < 0.015


@needs_int8
@pytest.mark.parametrize("activation", [None, torch.nn.GELU(), QuickGELU()], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_fuses_the_steps_around_its_product(any_x86, activation, dtype):
    if dtype == torch.bfloat16 and not has_fast_bf16("cpu"):
        pytest.skip("needs bf16 instructions")
    tokens, weight, bias = 3 * torch.randn(50, 256) + 2, torch.randn(96, 256) / 8, torch.randn(96)
    norm = perturbed(torch.nn.LayerNorm(256), 0.3)
    shortcut, rotation = torch.randn(50, 96), torch.randn(2, 50, 16)
    plain = Projection(FrozenLinear(weight, bias, torch.float32), norm, activation)
    fused = Int8Projection(weight, bias, norm, activation)
    for name, value in [("shortcut", shortcut), ("rotation", rotation)]:
        given = {name: value.to(dtype) if name == "shortcut" else value}
        found, *later = (fused(tokens.to(dtype), **given) for _ in range(6))
        assert all(map(found.equal, later))
        assert relative_error(found.float(), plain(tokens, **{name: value})) < 0.02


@needs_int8
@pytest.mark.parametrize("activation", [torch.nn.GELU(), QuickGELU()], ids=str)
def test_the_fused_activation_is_right_over_the_whole_range(activation):
    values = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e4, 1e4])])
    layer = Int8Projection(torch.zeros(len(values), 4), values, None, activation)
    torch.testing.assert_close(layer(torch.ones(1, 4))[0], activation(values), atol=2e-3, rtol=1e-4)


def test_flow_tells_speed_and_ignores_the_camera(tmp_path):
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(128, 400)), 2)
    texture = np.repeat((128 + 400 * texture).clip(0, 255).astype(np.uint8)[..., None], 3, 2)
    still = np.array([texture[:, :224]] * 30)
    panning = np.array([texture[:, time : time + 224] for time in range(30)])
    moving = still.copy()
    moving[:, 40:90, 80:150] = panning[:, 40:90, 80:150]
    encoder = create_encoder("flow")
    still, panning, moving = (
        encoder.encode(as_video(clip, tmp_path))["magnitudes"] for clip in (still, panning, moving)
    )
    assert np.linalg.norm(panning - still) < 0.5 * np.linalg.norm(moving - still)


@pytest.mark.parametrize("kind", ["flow", "vjepa2"])
@pytest.mark.parametrize(("length", "segments"), [(1, 1), (5, 1), (50, 1), (1500, 6)])
def test_chosen_frames_cover_the_whole_clip(tiny_vjepa2, kind, length, segments):
    encoder = create_encoder(kind, tiny_vjepa2[1] if kind == "vjepa2" else None)
    indices = encoder.select_frames(np.arange(length) / 25, segments)
    assert len(indices) == encoder.frames * segments
    assert set(indices) <= set(range(length))
    assert np.diff([0, *sorted(indices), length]).max() <= min(length / 8 + 2, 40)


def test_the_edges_of_the_frame_and_the_end_of_a_minute_count(tiny_vjepa2, tmp_path):
    encoder = create_encoder("vjepa2", tiny_vjepa2[1])
    clip = np.full((120, 32, 96, 3), 140, np.uint8)
    before = encoder.encode(as_video(clip, tmp_path, fps=2))["pooler"]
    clip[-2:, :, -3:] = 255
    assert not np.array_equal(before, encoder.encode(as_video(clip, tmp_path, fps=2))["pooler"])


@pytest.mark.parametrize(("top", "left"), [(0, 0), (50, 90), (100, 180)])
def test_the_motion_view_holds_what_moves_and_little_else(top, left):
    frames = np.full((8, 120, 200, 3), 100, np.uint8)
    assert views.crop(frames, views.box_of_motion(frames)).shape == frames.shape
    frames[::2, top : top + 20, left : left + 20] = 200
    cropped = views.crop(frames, views.box_of_motion(frames))
    assert (cropped == 200).sum() == (frames == 200).sum()
    assert cropped.size < frames.size / 4


def test_only_dark_clips_are_brightened():
    frames = noise(4, 64, 64)
    assert views.brighten(frames) is frames
    dim, dark = (views.brighten(frames // each).astype(int) for each in (3, 6))
    assert dark.mean() > 60
    assert np.abs(dim - dark).max() <= 6


def test_without_a_network_the_error_says_how_to_bring_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"hf download facebook/vjepa2\S+ --revision 4aa02df"):
        create_encoder("vjepa2")


def test_bad_weights_are_explained(tmp_path):
    with pytest.raises(InputError, match="nor a timm model's name with its tag"):
        create_encoder("timm", "resnet18")
    with pytest.raises(InputError, match="flow has no weights"):
        create_encoder("flow", tmp_path)
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match="does not hold a model"):
        create_encoder("vjepa2", tmp_path)


def test_planning_with_any_encoder_imports_no_torch():
    code = """
import sys
from actionmill.models.encoders.registry import *
for name in ENCODERS:
    encoder_class(FeaturesInput(encoder=name))
pin(FeaturesInput(encoder="vjepa2"))
assert not {"torch", "cv2", "av", "huggingface_hub"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
