"""Video action recognition, from labelled videos to a report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actionmill.errors import InputError
    from actionmill.inference.model import TrainedModel, load
    from actionmill.inference.prediction import Prediction
    from actionmill.inference.timeline import Change, Segment
    from actionmill.video.decode import read_video
    from actionmill.video.flow.methods import optical_flow
    from actionmill.workflow.one_command import train
    from actionmill.workflow.shard_dataset import ShardDataset

__all__ = [
    "Change",
    "InputError",
    "Prediction",
    "Segment",
    "ShardDataset",
    "TrainedModel",
    "load",
    "optical_flow",
    "read_video",
    "train",
]

# Imported on first use, so that planning and `--help` do not wait for the video libraries.
_HOMES = {
    "Change": "inference.timeline",
    "InputError": "errors",
    "Prediction": "inference.prediction",
    "ShardDataset": "workflow.shard_dataset",
    "Segment": "inference.timeline",
    "TrainedModel": "inference.model",
    "load": "inference.model",
    "optical_flow": "video.flow.methods",
    "read_video": "video.decode",
    "train": "workflow.one_command",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'actionmill' has no attribute {name!r}")
    return getattr(import_module(f"actionmill.{_HOMES[name]}"), name)
