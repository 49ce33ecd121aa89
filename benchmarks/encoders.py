"""Encoding one clip on one core, against `transformers` on the same frames at its best settings."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from actionmill import read_video
from actionmill.config.settings import Runtime
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders import views
from actionmill.models.encoders.registry import create_encoder
from actionmill.runtime.devices import set_up_job
from benchmarks.measure import Row, race

# `transformers` places V-JEPA 2's patches correctly only in square frames of the configured size.
VJEPA2_SIDE = 128


def rows(data: Path) -> Iterator[Row]:
    hardware = set_up_job(Runtime(device="cpu"), "auto", cores=1)  # the peer gains by it too
    dtype = torch.bfloat16 if hardware.bf16 else torch.float32
    # One of each class. After them the weights are packed, as over a dataset.
    clips = [read_video(min(folder.glob("*.avi"))) for folder in sorted(data.glob("ucf10/*/*/"))]
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    for name, side, pooling, peer_of in [
        ("vjepa2", VJEPA2_SIDE, "pooler", vjepa2_by_transformers),
        ("xclip", 224, "last", xclip_by_transformers),
    ]:
        encoder = create_encoder(FeaturesInput(encoder=name))
        chosen = (clip[np.linspace(0, len(clip) - 1, encoder.frames).astype(int)] for clip in clips)
        samples = [views.resize(each, side, side) for each in chosen]
        folder = encoder.fetch(encoder.settings)
        peers = [
            partial(run_peer, peer_of(folder, dtype=dtype, attn_implementation=kind), dtype)
            for kind in (("sdpa", "eager") if name == "vjepa2" else ("eager",))
        ]
        pairs = [(peers[0](each), encoder.encode_frames(each)[pooling]) for each in samples]
        likeness = np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs])
        contenders = [partial(each, samples[0]) for each in (*peers, encoder.encode_frames)]
        *theirs, own = race(*contenders, rounds=5)
        remark = f"features correlate at {likeness:.4f}" + "; ours is int8" * encoder.uses_int8
        peer = f"`transformers`, {'bf16' if hardware.bf16 else 'fp32'}"
        yield Row(
            f"Encoder, `{name}`", peer, min(theirs), own, "s/clip", 3, remark, likeness > 0.98
        )


@torch.inference_mode()
def run_peer(forward, dtype: torch.dtype, frames: np.ndarray) -> np.ndarray:
    mean, std = torch.tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)]) * 255
    pixels = ((torch.from_numpy(frames) - mean) / std).permute(0, 3, 1, 2).to(dtype)
    return forward(pixels).float().numpy()


def vjepa2_by_transformers(folder: Path, **options):
    kind = transformers.VJEPA2ForVideoClassification
    model = kind.from_pretrained(folder, crop_size=VJEPA2_SIDE, **options)
    return lambda pixels: model.pooler(
        model.vjepa2(pixels[None], skip_predictor=True).last_hidden_state
    )[0]


def xclip_by_transformers(folder: Path, **options):
    model = transformers.XCLIPModel.from_pretrained(folder, **options).vision_model
    return lambda pixels: model(pixels).pooler_output.mean(0)
