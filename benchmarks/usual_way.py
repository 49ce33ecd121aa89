"""The peer's parts: OpenCV for frames and flow, and tensors made from them in float32."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import joblib
import numpy as np
import torch

from actionmill.inputs.flow import FlowInput
from actionmill.inputs.pixels import FLOW_UNIT, MEAN, STD


def read_frames(video: Path) -> tuple[list[np.ndarray], float]:
    """All frames in BGR, and their rate."""
    capture, frames = cv2.VideoCapture(str(video)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames, capture.get(cv2.CAP_PROP_FPS)


def spread(count: int, of: int) -> list[int]:
    return ((np.arange(count) + 0.5) * of / count).astype(int).tolist()


def scaled(image: np.ndarray, short_side: int) -> np.ndarray:
    scale = short_side / min(image.shape[:2])
    return cv2.resize(image, None, fx=scale, fy=scale)


def crops_of(tensor: torch.Tensor, count: int) -> list[torch.Tensor]:
    """Squares along the width of (..., H, W)."""
    side, room = tensor.shape[-2], tensor.shape[-1] - tensor.shape[-2]
    starts = np.linspace(0, room, count).astype(int) if count > 1 else [room // 2]
    return [tensor[..., start : start + side] for start in starts]


def colour_tensor(frames: list[np.ndarray], short_side: int) -> torch.Tensor:
    """(3, T, H, W)."""
    rgb = np.stack([cv2.cvtColor(scaled(each, short_side), cv2.COLOR_BGR2RGB) for each in frames])
    normalised = (torch.from_numpy(rgb) / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    return normalised.permute(3, 0, 1, 2)


def tvl1_fields(frames: list[np.ndarray], fps: float, settings: FlowInput) -> list[np.ndarray]:
    """A pair on each core, which is faster than OpenCV's own threads."""
    chosen = frames[:: max(1, round(settings.step * fps))]
    greys = [scaled(cv2.cvtColor(each, cv2.COLOR_BGR2GRAY), settings.short_side) for each in chosen]
    cv2.setNumThreads(0)
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        return list(pool.map(_tvl1, greys, greys[1:]))


def _tvl1(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.optflow.DualTVL1OpticalFlow_create().calc(first, second, None).clip(-20, 20)


def flow_tensor(fields: list[np.ndarray], size: tuple[int, int]) -> torch.Tensor:
    """(2 × fields, H, W), the vectors scaled with the frame."""
    segment = np.float32(size) / fields[0].shape[1::-1]
    resized = np.stack([cv2.resize(field, size) * segment for field in fields], dtype=np.float32)
    return torch.from_numpy(resized).permute(0, 3, 1, 2).flatten(0, 1) / FLOW_UNIT


def without_mean(stack: torch.Tensor) -> torch.Tensor:
    return stack - stack.mean((-2, -1), keepdim=True)


def flow_views(fields: list[np.ndarray], settings: FlowInput, clips: int) -> torch.Tensor:
    """(clips, 2 × fields, 1, H, W)."""
    size = scaled(fields[0], settings.size).shape[1::-1]
    starts = spread(clips, len(fields) - settings.frames + 1)
    stacks = [flow_tensor(fields[start : start + settings.frames], size) for start in starts]
    return without_mean(crops_of(torch.stack(stacks), 1)[0])[:, :, None]
