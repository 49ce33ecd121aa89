"""Labels in file names, found by a pattern such as `{label}_{group}_*`."""

import re
from collections.abc import Iterator

from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.subsets import subset_named
from actionmill.datasets.scan import Listing, fold_name
from actionmill.errors import InputError

NAME = "file names"

_PART = re.compile(r"(\{\w*\}|\*)")
_FIELDS = ("{label}", "{group}", "{split}")


def read_rows(listing: Listing, pattern: str) -> Iterator[Row]:
    """A video whose name does not fit has no label."""
    shortest, longest = (_compile(pattern, lazy) for lazy in (True, False))
    fitted = False
    for video in listing.videos:
        name = "/".join(video.split("/")[-1 - pattern.count("/") :])
        texts = name.rpartition(".")[0] or name, name
        found = next(filter(None, map(shortest.fullmatch, texts)), None)
        if not found:
            continue
        where, fields, fitted = f"{listing.root}/{video}", found.groupdict(""), True
        other = (longest.fullmatch(found.string) or found)["label"]
        if re.search(r"[^\W\d_]", other.replace(fields["label"], "", 1)):
            raise InputError(
                f"{where}: by the pattern {pattern}, its label could be '{fields['label']}' or "
                f"'{other}'. Write out each part of the name, with {{number}} for digits."
            )
        subset = subset_named(fields.get("split", ""))
        if fields.get("split") and not subset:
            raise InputError(f"{where}: the split is '{fields['split']}', not train, val or test.")
        yield Row(where, video, fields["label"], subset, fold_name(fields.get("group", "")))
    if not fitted:
        raise InputError(
            f"No video's name fits the label pattern {pattern}; one is {listing.videos[0]}. "
            "Correct it."
        )


def _compile(pattern: str, lazy: bool) -> re.Pattern[str]:
    parts = _PART.split(pattern)
    if parts.count("{label}") != 1 or any(parts.count(field) > 1 for field in _FIELDS):
        raise InputError(
            f"The label pattern {pattern} must hold {{label}} once, as {{label}}_{{group}}_* does."
        )

    def expression(part: str) -> str:
        if part == "{label}":
            return f"(?P<label>[^/]+{'?' * lazy})"
        if part in _FIELDS:
            return f"(?P<{part[1:-1]}>[^/]+{'?' * (not lazy)})"
        if part == "{number}":
            return r"\d+"
        return f"[^/]*{'?' * (not lazy)}" if _PART.fullmatch(part) else re.escape(part)

    return re.compile("".join(map(expression, parts)), re.IGNORECASE)
