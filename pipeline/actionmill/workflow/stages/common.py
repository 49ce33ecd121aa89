"""What the training and the scoring stage share."""

from actionmill.datasets.clips import Clip
from actionmill.datasets.index import Index
from actionmill.errors import InputError
from actionmill.models.model_settings import Model
from actionmill.models.registry import find_network
from actionmill.storage.source_code import source_key


def check_code(model: Model, planned: str) -> None:
    path = find_network(model.network)
    if source_key(path) != planned:
        raise InputError(
            f"{path}, or a file that it imports, changed after this job was planned. Run the "
            "command again."
        )


def require_clips(index: Index, split: int, *subsets: str) -> list[Clip]:
    clips = index.select(split, subsets)
    if not clips:
        raise InputError(
            f"Split {split} has no readable {subsets[0]} clip. Add videos: a class needs two "
            "sources to be tested, and three to be validated as well."
        )
    return clips
