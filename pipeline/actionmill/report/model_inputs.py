"""Panels of a clip's model inputs and Grad-CAM maps. Only this part of a report needs torch."""

import logging
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actionmill.evaluation.gradcam import grad_cam
from actionmill.evaluation.scorer import ONE_VIEW
from actionmill.inputs.kinds import Inputs
from actionmill.models.network import Network, Pathway
from actionmill.report.media import Panel, panel, resize_for_page
from actionmill.report.predictions import ClipPrediction
from actionmill.video.flow.methods import Pixels
from actionmill.video.packets import PackedVideo

log = logging.getLogger(__name__)

_LONGEST_LOOP_SECONDS = 4
_SLOWEST_FPS = 4
_OPACITY = 0.55


def input_panels(
    network: Network, declared: Inputs, video: PackedVideo, prediction: ClipPrediction
) -> Iterator[Panel]:
    """Each input's central view, followed by the map of each pathway that reads it."""
    kinds, threads = declared.declared(), torch.get_num_threads()
    inputs = {
        name: kind.view_batch(*kind.views(kind.as_cached(video, threads), ONE_VIEW), 1)
        for name, kind in kinds.items()
    }
    for name, kind in kinds.items():
        images, note = kind.preview(inputs[name][0])
        images = list(map(resize_for_page, images))
        fps = max(_SLOWEST_FPS, len(images) / _LONGEST_LOOP_SECONDS)
        yield panel(f"Input: {name.replace('_', ' ')}", note, images, fps)
        for stream, pathway in network.pathways.items():
            if name not in pathway.reads:
                continue
            given = [inputs[each] for each in pathway.reads]
            heat = _try_grad_cam(pathway, given, pathway.reads.index(name), prediction.predicted)
            if heat is not None:
                note = (
                    "{}×{} cells".format(*heat.shape[1:]) if heat.any() else "no region stands out"
                )
                yield panel(f"Grad-CAM: {stream}", note, _overlay(images, heat), fps)


def _try_grad_cam(
    pathway: Pathway, inputs: Sequence[Tensor], which: int, label: int
) -> Tensor | None:
    try:
        return grad_cam(pathway.requires_grad_(False), inputs, which, label)
    except RuntimeError as error:  # a frozen body need not be differentiable
        log.warning("no Grad-CAM map on %s: %s", pathway.reads[which], error)
        return None


def _overlay(images: list[Pixels], heat: Tensor) -> list[Pixels]:
    size = len(images), *images[0].shape[:2]
    levels = functional.interpolate(255 * heat[None, None], size, mode="trilinear")[0, 0].byte()
    overlaid = []
    for image, level in zip(images, levels.numpy(), strict=True):
        colours = cv2.applyColorMap(level, cv2.COLORMAP_INFERNO)[..., ::-1]
        grey = image.mean(-1, keepdims=True)
        overlaid.append((_OPACITY * colours + (1 - _OPACITY) * grey).astype(np.uint8))
    return overlaid
