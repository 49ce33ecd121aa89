"""Starts a network from a model that was trained here."""

import logging
from collections.abc import Sequence

from actionmill.datasets.clips import Clip, Seen, overlapping
from actionmill.errors import InputError
from actionmill.models.network import Network
from actionmill.models.saved import ModelCard, load_weights
from actionmill.runs import RunFolder

log = logging.getLogger(__name__)


def start_from(
    parent: RunFolder, network: Network, classes: Sequence[str], tested: Sequence[Clip]
) -> list[Seen]:
    """Loads the parent's weights, but for new classes not its classifiers. Gives what it saw."""
    card, weights, own = ModelCard.read(parent), load_weights(parent), network.state_dict()
    if known := overlapping(tested, card.seen):
        raise InputError(
            f"{parent.path} was trained on {len(known)} of this run's test clips, such as "
            f"{known[0].name}, so the score would mean nothing. Remove them from the dataset, or "
            "set init_from to a model that has not seen them."
        )
    if card.classes != classes:
        weights |= {name: value for name, value in own.items() if "classifier." in name}
    shapes = ({name: value.shape for name, value in each.items()} for each in (own, weights))
    if differing := sorted(next(shapes).items() ^ next(shapes).items()):
        raise InputError(
            f"{parent.path} is another network than this one: they differ in {differing[0][0]}. "
            "Give the new model that one's name as its `base`, and the same options."
        )
    network.load_state_dict(weights)
    log.info("starting from the weights of %s", parent.path)
    return card.seen
