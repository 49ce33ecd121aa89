"""One video through a loaded model, against the same network, eager in fp32 and fed by OpenCV."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import actionmill
from actionmill.config.settings import FrameSettings
from actionmill.models.card import ModelCard
from actionmill.models.saved import build_network, save_model
from actionmill.runtime.devices import configure_process
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.paths import RunFolder
from benchmarks import usual_way
from benchmarks.measure import Row, Work, race_apart, shipped_model

CLASSES = [f"class {number}" for number in range(101)]


def rows(data: Path) -> Iterator[Row]:
    video = sorted(data.glob("ucf10/*/PullUps/*.avi"))[0]
    remarks = {"hdca": "the peer also shares 3 spatial passes", "twostream": "with OpenCV's TV-L1"}
    for name, remark in remarks.items():
        with tempfile.TemporaryDirectory() as scratch:
            save_untrained(name, Path(scratch))
            makers = partial(usual, name, video), partial(ours, Path(scratch), video)
            peer, own = race_apart(*makers, rounds=4)
        yield Row(f"`predict`, `{name}`", "eager fp32, OpenCV", peer, own, "s/video", 3, remark)


def save_untrained(name: str, folder: Path) -> None:
    """Weights do not change how long a network takes."""
    model, run = shipped_model(name), RunFolder(folder / "split1")
    settings, caps = model.for_training(), FrameSettings().model_dump()
    card = ModelCard(settings, caps, CLASSES, "none", "by-source", 1, {}, {}, {}, {})
    save_model(run, build_network(model, len(CLASSES)), card)
    mark_trained(run, model.test)


def ours(folder: Path, video: Path) -> Work:
    model = actionmill.load(folder, device="cpu")
    configure_process(model.hardware)  # as the command does
    return partial(model.predict, video)


def usual(name: str, video: Path) -> Work:
    model = shipped_model(name)
    pathways = build_network(model, len(CLASSES)).eval().pathways
    views_of = hdca_views if name == "hdca" else twostream_views

    @torch.inference_mode()
    def predict() -> torch.Tensor:
        views = views_of(*usual_way.read_frames(video), model)
        return sum(
            torch.cat([pathways[each](batch).logits for batch in batches]).softmax(1).mean(0)
            for each, batches in views.items()
        )

    return predict


def hdca_views(frames, fps, model) -> dict[str, list[torch.Tensor]]:
    every = usual_way.colour_tensor(frames, 256)
    tiles = torch.cat([every[:, usual_way.spread(8, len(frames))], 0 * every[:, :1]], 1)
    steps = np.arange(32) * model.inputs.clip.seconds * fps / 32
    starts = np.linspace(0, max(0, len(frames) - steps[-1] - 1), 10)
    clips = [every[:, (start + steps).astype(int).clip(max=len(frames) - 1)] for start in starts]
    return {
        "spatial": [
            crop.unflatten(1, (3, 3)).transpose(2, 3).reshape(1, 3, 768, 768)
            for crop in usual_way.crops_of(tiles, 3)
        ],
        "temporal": [c[None].contiguous() for clip in clips for c in usual_way.crops_of(clip, 3)],
    }


def twostream_views(frames, fps, model) -> dict[str, list[torch.Tensor]]:
    stills, flow = model.inputs.stills, model.inputs.flow
    chosen = [frames[index] for index in usual_way.spread(stills.frames, len(frames))]
    fields = usual_way.tvl1_fields(frames, fps, flow)
    return {
        "rgb": usual_way.crops_of(usual_way.colour_tensor(chosen, stills.size)[None], 1),
        "flow": [usual_way.flow_views(fields, flow, model.test.clips)],
    }
