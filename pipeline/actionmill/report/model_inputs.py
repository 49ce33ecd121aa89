"""Panels of a clip's model inputs and Grad-CAM maps. Only this part of a report needs torch."""

import logging
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from actionmill.evaluation.gradcam import grad_cam
from actionmill.evaluation.scorer import ONE_VIEW
from actionmill.inputs.crops import Box
from actionmill.inputs.kinds import Inputs
from actionmill.models.network import Network, Pathway
from actionmill.report.heat_maps import HeatMap, heat_panel
from actionmill.report.media import Panel, panel, resize_for_page
from actionmill.report.predictions import ClipPrediction
from actionmill.video.packets import PackedVideo

log = logging.getLogger(__name__)

_LONGEST_LOOP_SECONDS = 4
_SLOWEST_FPS = 4


def input_panels(
    network: Network, declared: Inputs, video: PackedVideo, prediction: ClipPrediction
) -> Iterator[Panel]:
    """Each input's central view, followed by the map of each pathway that reads it."""
    kinds, threads = declared.declared(), torch.get_num_threads()
    cached = {name: kind.as_cached(video, threads) for name, kind in kinds.items()}
    inputs = {
        name: kind.view_batch(*kind.views(cached[name], ONE_VIEW), 1)
        for name, kind in kinds.items()
    }
    for name, kind in kinds.items():
        images, note = kind.preview(inputs[name][0])
        images = list(map(resize_for_page, images))
        fps = max(_SLOWEST_FPS, len(images) / _LONGEST_LOOP_SECONDS)
        yield panel(f"What it was given: {name.replace('_', ' ')}", note, images, fps)
        side = min(video.width, video.height)
        centre = Box((video.width - side) // 2, (video.height - side) // 2, side, side)
        box = Box(0, 0, video.width, video.height) if kind.sees_whole_frame else centre
        for stream, pathway in network.pathways.items():
            if name not in pathway.reads:
                continue
            given, title = [inputs[each] for each in pathway.reads], f"Where it looked: {stream}"
            heat = _try_grad_cam(pathway, given, pathway.reads.index(name), prediction.predicted)
            if heat is None:
                yield Panel(
                    title, "No map: this stream has no layer that keeps places apart.", "", 1
                )
            else:
                by_frame = kind.heat_by_frame(heat, inputs[name][0]).numpy()
                yield heat_panel(
                    title, video, HeatMap(by_frame, kind.central_moments(video, cached[name]), box)
                )


def _try_grad_cam(
    pathway: Pathway, inputs: Sequence[Tensor], which: int, label: int
) -> Tensor | None:
    try:
        return grad_cam(pathway.requires_grad_(False), inputs, which, label)
    except RuntimeError as error:  # a frozen body need not be differentiable
        log.warning("no Grad-CAM map on %s: %s", pathway.reads[which], error)
        return None
