"""Video action recognition, from labelled videos to a report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actionmill.errors import InputError
    from actionmill.use.dataset import ShardDataset
    from actionmill.use.model import Prediction, TrainedModel, load
    from actionmill.use.timeline import Stretch
    from actionmill.video.decode import read_video
    from actionmill.video.flow import optical_flow

__all__ = [
    "InputError",
    "Prediction",
    "ShardDataset",
    "Stretch",
    "TrainedModel",
    "load",
    "optical_flow",
    "read_video",
]

# Imported on first use, so that planning and `--help` do not wait for the video libraries.
_HOMES = {
    "InputError": "errors",
    "Prediction": "use.model",
    "ShardDataset": "use.dataset",
    "Stretch": "use.timeline",
    "TrainedModel": "use.model",
    "load": "use.model",
    "optical_flow": "video.flow",
    "read_video": "video.decode",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'actionmill' has no attribute {name!r}")
    return getattr(import_module(f"actionmill.{_HOMES[name]}"), name)
