"""Random splits and folds that are stratified by class and keep each source whole."""

from collections import Counter
from collections.abc import Collection, Sequence

from actionmill.datasets.clips import TRAIN, Clip
from actionmill.storage.files import digest

Source = list[int]  # the rows of the clips that stay together


def hold_out(
    clips: Sequence[Clip],
    sources: Sequence[Source],
    subsets: Sequence[str],
    subset: str,
    share: float,
    doubtful: Collection[int] = (),
) -> list[str]:
    """Returns `subsets`, one per clip, with about `share` of each class moved to `subset`.

    Only whole training sources move. A class with two sources or more gives at least one, and every
    class keeps one. A source that is most of a class, or starts with a `doubtful` row, moves only
    if no other can.
    """
    result = list(subsets)
    held, left = (
        Counter(clip.stratum for clip, each in zip(clips, subsets, strict=True) if each == wanted)
        for wanted in (subset, TRAIN)
    )
    wanted = {label: share * count for label, count in (held + left).items()}
    full: set[str] = set()

    def penalty(source: Source) -> tuple[bool, bool]:
        sizes = Counter(clips[row].stratum for row in source)
        is_most = any(2 * size > held[label] + left[label] for label, size in sizes.items())
        return is_most, source[0] in doubtful

    def rarity(source: Source) -> tuple[tuple[bool, bool], float]:
        return penalty(source), min(wanted.get(clips[row].stratum, 0) for row in source)

    # Each class gets its first source before any is filled, and the rarest goes first: a source
    # that spans classes would overfill the common ones if it were added last.
    shuffled = _shuffled(clips, sources, subset) if share else []
    passes = (True, sorted(shuffled, key=rarity)), (False, sorted(shuffled, key=penalty))
    for first_pass, candidates in passes:
        for source in candidates:
            rows = [row for row in source if result[row] == TRAIN]
            sizes = Counter(clips[row].stratum for row in rows)
            if full.issuperset(sizes) or any(size == left[label] for label, size in sizes.items()):
                continue
            if all(held[label] for label in sizes):
                if first_pass:
                    continue
                if sum(held[label] + size / 2 - wanted[label] for label, size in sizes.items()) > 0:
                    full.update(sizes)
                    continue
            held.update(sizes)
            left.subtract(sizes)
            for row in rows:
                result[row] = subset
    return result


def assign_folds(clips: Sequence[Clip], sources: Sequence[Source], count: int) -> list[int]:
    """Returns each clip's fold, from 0. A source joins the fold with least of its classes."""
    folds, filled = [0] * len(clips), [Counter[str]() for _ in range(count)]
    totals = [0] * count
    for source in sorted(_shuffled(clips, sources, "fold"), key=len, reverse=True):
        labels = Counter(clips[row].stratum for row in source)
        loads = [sum(each[label] for label in labels) for each in filled]
        _, _, fold = min(zip(loads, totals, range(count), strict=True))
        filled[fold].update(labels)
        totals[fold] += len(source)
        for row in source:
            folds[row] = fold
    return folds


def _shuffled(clips: Sequence[Clip], sources: Sequence[Source], salt: str) -> list[Source]:
    # By a hash of the name, so that one more video leaves the order of the others alone.
    def key(source: Source) -> tuple[str, str]:
        first = clips[source[0]]
        by_group = len(source) > 1 and first.has_named_group
        return digest(salt, first.group if by_group else first.name), first.name

    return sorted(sources, key=key)
