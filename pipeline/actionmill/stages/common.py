"""What the training and the scoring stage share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from actionmill.datasets.clips import Clip
from actionmill.datasets.index import Index
from actionmill.errors import InputError
from actionmill.network_files import find_network, source_key
from actionmill.settings import Model


def check_code(model: Model, planned: str) -> None:
    path = find_network(model.network)
    if source_key(path) != planned:
        raise InputError(f"{path} changed after this job was planned. Run the command again.")


def clips_on(index: Index, split: int, *sides: str) -> list[Clip]:
    clips = index.on(split, sides)
    if not clips:
        raise InputError(
            f"Split {split} has no readable {sides[0]} clip. Add videos: a class needs two sources "
            "to be tested, and three to be validated as well."
        )
    return clips


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
        raise InputError(
            "Out of memory. In params.yaml, lower the model's train.batch_size or its inputs' "
            "size, or set runtime.recompute to true."
        ) from None
