"""Starts a network from a model that was trained here."""

import logging
from collections.abc import Sequence
from pathlib import Path

from actionmill.datasets.clips import Clip, Span, find_overlapping
from actionmill.datasets.duplicates.fingerprints import Fingerprints, find_seen_copies
from actionmill.errors import InputError
from actionmill.models.card import ModelCard
from actionmill.models.network import Network
from actionmill.models.saved import load_weights
from actionmill.storage.files import read_json
from actionmill.storage.paths import RunFolder

log = logging.getLogger(__name__)

_FIRST_FORMAT_WITH_FINGERPRINTS = 3


def check_unseen(parent: RunFolder, tested: Sequence[Clip], index: Path) -> None:
    """Refuses test clips whose footage the parent or an ancestor saw, in whatever encoding."""
    known = {clip.name for clip in find_overlapping(tested, ModelCard.read(parent).seen)}
    fingerprints = Fingerprints.from_index(index, (clip.name for clip in tested))
    known.update(find_seen_copies(fingerprints, _seen_by(parent)))
    if known:
        raise InputError(
            f"{parent.path} was trained on {len(known)} of this run's test clips, or on copies of "
            f"them, such as {min(known)}, so the score would mean nothing. Remove them from the "
            "dataset, or set init_from to a model that has not seen them."
        )


def seen_fingerprints(parent: RunFolder | None, clips: Sequence[Clip], index: Path) -> Fingerprints:
    """What a model stores for `check_unseen`: its ancestors' fingerprints, then its own clips'."""
    own = Fingerprints.from_index(index, (clip.name for clip in clips))
    return Fingerprints.concatenate([_seen_by(parent), own]) if parent else own


def _seen_by(run: RunFolder) -> Fingerprints:
    if read_json(run.card)["format"] < _FIRST_FORMAT_WITH_FINGERPRINTS:
        return Fingerprints.concatenate([])
    return Fingerprints.read(run.fingerprints)


def start_from(parent: RunFolder, network: Network, classes: Sequence[str]) -> list[Span]:
    """Loads the parent's weights, but for new classes not its classifiers. Gives what it saw."""
    card, weights, own = ModelCard.read(parent), load_weights(parent), network.state_dict()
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
