"""Recognises train, validation and test in the names that people give to folders and files."""

import re
from collections.abc import Iterable

from actionmill.datasets.clips import TEST, TRAIN, VAL
from actionmill.datasets.tables import words_of

EVAL = "eval"  # the test set, unless there is another one
_SUBSETS = {
    **dict.fromkeys(["train", "training", "trainval"], TRAIN),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing", "holdout"], TEST),
    **dict.fromkeys(["eval", "evaluation"], EVAL),
}
_FILLER = "(?:set|data|dataset|list|split|videos?|vids|clips|samples|files|folder)"


def subset_named(name: str) -> str:
    """The subset that `Training`, `test_set` or `ValData` stands for; else an empty string."""
    return _SUBSETS.get(re.sub(_FILLER, "", "".join(words_of(name)).replace("dataset", "")), "")


def subset_within(name: str) -> str:
    """The one subset that a longer name, such as `mine_trainlist01`, mentions."""
    found = {subset_named(word) for word in words_of(re.sub(r"\d+", " ", name))} - {""}
    return found.pop() if len(found) == 1 else ""


def meaning_of_eval(subsets: Iterable[str]) -> str:
    return VAL if TEST in subsets else TEST
