import json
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

from actionmill.errors import InputError
from actionmill.models.encoders import Weights, create_encoder
from actionmill.models.encoders.int8 import Int8Linear
from actionmill.models.encoders.weights import fetch_weights
from actionmill.video.decode import read_video

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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
    return model, Weights(str(tmp_path))


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("bf16", 0.03), ("auto", 0.05)])
@pytest.mark.parametrize(("height", "width"), [(128, 128), (32, 80)])
def test_vjepa2_matches_transformers(tiny_vjepa2, monkeypatch, precision, error, height, width):
    model, weights = tiny_vjepa2
    encoder = create_encoder("vjepa2", weights, precision=precision)
    encoder.patches_per_frame = height * width // 16**2
    frames = noise(16, height, width)
    found = encoder.encode(frames)
    for pooling, expected in vjepa2_reference(model, frames, monkeypatch).items():
        assert relative_error(found[pooling], expected) < error


def test_pinned_vjepa2_matches_transformers_on_a_real_clip(real_data, monkeypatch):
    encoder = create_encoder("vjepa2")
    encoder.patches_per_frame = 12
    clip = read_video(min(real_data.glob("ucf10/UCF-101/*/*.avi")))
    frames = clip[encoder.select_frames(len(clip), 25)][:16, ::5, ::5].copy()
    found = encoder.encode(frames)
    model = transformers.VJEPA2ForVideoClassification.from_pretrained(
        fetch_weights(encoder.weights)
    )
    for pooling, expected in vjepa2_reference(model, frames, monkeypatch).items():
        assert np.corrcoef(found[pooling], expected)[0, 1] > 0.97


def test_xclip_matches_transformers(tmp_path):
    text = {"hidden_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.XCLIPConfig(text_config=text, vision_config={"num_hidden_layers": 2})
    model = perturbed(transformers.XCLIPModel(config), 0.01)
    model.save_pretrained(tmp_path)
    frames = noise(8, 224, 224)
    expected = model.vision_model(normalised(frames), output_hidden_states=True)
    for precision, error in [("fp32", 1e-4), ("auto", 0.05)]:
        found = create_encoder("xclip", Weights(str(tmp_path)), precision=precision).encode(frames)
        assert relative_error(found["last"], expected.pooler_output.mean(0)) < error
        assert relative_error(found["middle"], expected.hidden_states[1][:, 0].mean(0)) < error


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
    encoder = create_encoder("huggingface", Weights(str(tmp_path)), precision="fp32")
    clip = noise(12, 32, 32)
    tokens = model(normalised(clip[1::3], list(statistics.values()))[None]).last_hidden_state
    assert relative_error(encoder.encode_clip(clip, 25)["mean"], tokens[0].mean(0)) < 1e-4


def test_a_timm_model_is_read_from_a_folder(tmp_path):
    model = perturbed(timm.create_model("test_vit"), 0.1)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    encoder = create_encoder("timm", Weights(str(tmp_path)), precision="fp32")
    frames, config = noise(8, *encoder.frame_size(240, 320)), model.pretrained_cfg
    model.reset_classifier(0)
    expected = model(normalised(frames, (config["mean"], config["std"]))).mean(0)
    assert relative_error(encoder.encode(frames)["mean"], expected) < 1e-4


def test_a_timm_name_stands_for_its_repository():
    assert create_encoder("timm", Weights("resnet18")).weights.source == "timm/resnet18.a1_in1k"


def test_int8_copes_with_a_huge_channel_that_all_tokens_share():
    tokens, weight, bias = torch.randn(50, 256), torch.randn(32, 256), torch.randn(32)
    tokens[:, 7] += 60
    weight[:, 7] = 0
    found = Int8Linear(weight, bias)(tokens)
    assert relative_error(found, tokens @ weight.T + bias) < 0.015


def test_flow_tells_speed_and_ignores_the_camera():
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(128, 400)), 2)
    texture = np.repeat((128 + 400 * texture).clip(0, 255).astype(np.uint8)[..., None], 3, 2)
    still = np.array([texture[:, :224]] * 30)
    panning = np.array([texture[:, time : time + 224] for time in range(30)])
    moving = still.copy()
    moving[:, 40:90, 80:150] = panning[:, 40:90, 80:150]
    encoder = create_encoder("flow")
    still, panning, moving = (
        encoder.encode_clip(clip, 25)["magnitudes"] for clip in (still, panning, moving)
    )
    assert np.linalg.norm(panning - still) < 0.5 * np.linalg.norm(moving - still)


@pytest.mark.parametrize("kind", ["flow", "vjepa2", "xclip"])
@pytest.mark.parametrize("length", [1, 5, 50, 1500])
def test_chosen_frames_cover_the_whole_clip(kind, length):
    encoder = create_encoder(kind)
    indices = encoder.select_frames(length, 25)
    assert len(indices) == encoder.frames_per_view * (4 if length == 1500 else 1)
    assert set(indices) <= set(range(length))
    assert np.diff([0, *sorted(indices), length]).max() <= min(length / 8 + 1, 50)


def test_the_edges_of_the_frame_and_the_end_of_a_long_clip_count(tiny_vjepa2):
    encoder = create_encoder("vjepa2", tiny_vjepa2[1])
    clip = np.zeros((120, 30, 100, 3), np.uint8)
    before = encoder.encode_clip(clip, 2)["mean"]
    clip[-4:, :, -3:] = 255
    assert not np.array_equal(before, encoder.encode_clip(clip, 2)["mean"])


def test_without_a_network_the_error_says_how_to_bring_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"hf download facebook/vjepa2\S+ --revision 4aa02df"):
        create_encoder("vjepa2").load()


def test_bad_input_is_explained(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'vjepa2'"):
        create_encoder("vjepa")
    with pytest.raises(InputError, match="neither a folder nor a timm model"):
        create_encoder("timm", Weights("resnet18.misspelt"))
    with pytest.raises(InputError, match="needs a model's name"):
        create_encoder("huggingface").load()
    with pytest.raises(InputError, match=r"lacks config\.json and model\.safetensors"):
        create_encoder("xclip", Weights(str(tmp_path))).load()
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match="does not hold a model"):
        create_encoder("vjepa2", Weights(str(tmp_path))).load()
    with pytest.raises(ValueError, match="must be uint8 RGB"):
        create_encoder("flow").encode(np.zeros((24, 8, 8, 3)))
    with pytest.raises(ValueError, match="views of 24; got 5"):
        create_encoder("flow").encode(noise(5, 8, 8))


def test_the_list_of_encoders_imports_no_torch():
    code = "import sys, actionmill.models.encoders; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
