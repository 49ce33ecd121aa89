"""What a model saw of a clip, and where it looked. The one part of a report that needs torch."""

import logging
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actionmill.config.settings import ClipInput, FlowInput, Input, Inputs
from actionmill.evaluation.gradcam import grad_cam
from actionmill.evaluation.scorer import ONE_VIEW
from actionmill.inference.flow_video import colour_coded
from actionmill.inputs import pixels
from actionmill.inputs.kinds import feeds_for
from actionmill.models.network import Network, Pathway
from actionmill.report.media import Panel, fitted, panel
from actionmill.report.predictions import Answer
from actionmill.video.derived import derived_from
from actionmill.video.flow.methods import Pixels
from actionmill.video.packets import PackedVideo

log = logging.getLogger(__name__)

_LONGEST_LOOP_SECONDS = 4
_SLOWEST_FPS = 4
_DIFFERENCE_GAIN = 1 / 6  # three deviations to black or white
_OPACITY = 0.55


def seen_panels(
    network: Network, declared: Inputs, video: PackedVideo, answer: Answer
) -> Iterator[Panel]:
    """Each input's central view, followed by the map of each pathway that reads it."""
    feeds, videos = feeds_for(declared), derived_from(video, declared, torch.get_num_threads())
    inputs = {
        name: feed.view_batch(*feed.views(videos[name], ONE_VIEW), 1)
        for name, feed in feeds.items()
    }
    for name, feed in feeds.items():
        pictures, note = _pictures(inputs[name][0], feed.settings)
        fps = max(_SLOWEST_FPS, len(pictures) / _LONGEST_LOOP_SECONDS)
        yield panel(f"Input: {name.replace('_', ' ')}", note, pictures, fps)
        for stream, pathway in network.pathways.items():
            if name not in pathway.reads:
                continue
            given = [inputs[each] for each in pathway.reads]
            heat = _heat(pathway, given, pathway.reads.index(name), answer.predicted)
            if heat is not None:
                note = (
                    "{}×{} cells".format(*heat.shape[1:]) if heat.any() else "no place stands out"
                )
                yield panel(f"Grad-CAM: {stream}", note, _overlaid(pictures, heat), fps)


def _heat(pathway: Pathway, inputs: Sequence[Tensor], which: int, label: int) -> Tensor | None:
    try:
        return grad_cam(pathway.requires_grad_(False), inputs, which, label)
    except RuntimeError as error:  # a frozen body need not be differentiable
        log.warning("no Grad-CAM map on %s: %s", pathway.reads[which], error)
        return None


def _pictures(x: Tensor, settings: Input) -> tuple[list[Pixels], str]:
    """A sample's tensor as RGB pictures, and how to read them."""
    if isinstance(settings, FlowInput):
        fields = x.transpose(0, 1).reshape(-1, 2, *x.shape[-2:]).movedim(1, -1).contiguous().numpy()
        fast = max(np.quantile(np.linalg.norm(fields, axis=-1), 0.99), 1 / pixels.FLOW_UNIT)
        return [fitted(colour_coded(field, float(fast))) for field in fields], "hue is direction"
    values = x.reshape(3, -1, *x.shape[-2:]).movedim(0, -1)
    if isinstance(settings, ClipInput) and settings.differences:
        rgb, note = 0.5 + _DIFFERENCE_GAIN * values, "frame differences"
    else:
        rgb = values * torch.tensor(pixels.STD) + torch.tensor(pixels.MEAN)
        note = f"{settings.frames} × {settings.size} px"
    return list(map(fitted, (255 * rgb).round().clamp(0, 255).byte().contiguous().numpy())), note


def _overlaid(pictures: list[Pixels], heat: Tensor) -> list[Pixels]:
    size = len(pictures), *pictures[0].shape[:2]
    levels = functional.interpolate(255 * heat[None, None], size, mode="trilinear")[0, 0].byte()
    overlaid = []
    for picture, level in zip(pictures, levels.numpy(), strict=True):
        colours = cv2.applyColorMap(level, cv2.COLORMAP_INFERNO)[..., ::-1]
        grey = picture.mean(-1, keepdims=True)
        overlaid.append((_OPACITY * colours + (1 - _OPACITY) * grey).astype(np.uint8))
    return overlaid
