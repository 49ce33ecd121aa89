"""Decides what each column of a label table holds."""

import re
from dataclasses import dataclass
from itertools import pairwise

from actionmill.datasets.labels.label_file import LABEL_HEADINGS, LabelFile
from actionmill.datasets.labels.time_columns import (
    DURATION,
    END,
    FRAMES,
    START,
    TimeColumn,
    mentions_time,
    parse_time,
    role_of,
    unit_of,
)
from actionmill.datasets.scan import fold_name
from actionmill.datasets.tables import Table, plain_heading, words_of
from actionmill.errors import InputError, suggest

HEADINGS = {  # the surest first
    "video": (
        *("video", "path", "file", "filename", "file name", "video path", "file path", "filepath"),
        *("video file", "video name", "clip", "clip name", "name", "video id", "clip id", "id"),
        *("recording", "media file", "movie", "url", "video url"),
    ),
    "label": LABEL_HEADINGS,
    "split": ("split", "subset", "set", "side", "partition"),
    "group": ("group", "group id"),
}
_FILE_PROPERTIES = {
    *("duration", "length", "fps", "rate", "frames", "width", "height", "resolution", "size"),
    *("bytes", "codec", "format", "bitrate", "date", "license", "licence", "url", "md5", "sha256"),
}
_RANGE = re.compile(
    r"(?!\d{4}-)[\[(]?[\d:.]+ ?(?:-|\u2013|to|, |;) ?[\d:.]+[\])]?|"
)  # as 0:05-0:12
_ROWS_SAMPLED = 5000


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]  # of those in HEADINGS that the table has
    times: dict[str, TimeColumn]


def find_columns(file: LabelFile, table: Table) -> Columns:
    """Refuses a table in which labels or times would be passed over."""
    cells = [
        [row[at] for _, row in table.rows[:_ROWS_SAMPLED]] for at in range(len(table.headings))
    ]
    free = {at: each for at, each in enumerate(table.headings) if not file.ignores(each)}
    chosen = file.settings.columns.model_dump(exclude_none=True)
    places = {role: _chosen_place(file, table, role, heading) for role, heading in chosen.items()}
    for role in "label", "split", "group":
        if role not in places and (headed := _headed(table, free, role)):
            places[role] = headed[0]
    free = {at: heading for at, heading in free.items() if at not in places.values()}
    times = _time_columns(table, free, cells)
    for role in places.keys() & {START, END}:
        heading = table.headings[at := places.pop(role)]
        times[role] = TimeColumn(at, heading, unit_of(heading))
    free = {at: heading for at, heading in free.items() if not role_of(heading)}
    if "video" not in places and (at_video := _video_place(file, table, free, cells)) is not None:
        places["video"] = at_video
    free = {at: heading for at, heading in free.items() if at != places.get("video")}
    if "label" not in places and (at_label := _label_place(file, table, free, cells)) is not None:
        places["label"] = at_label
    if (
        "probability" in map(plain_heading, free.values())
        and not file.is_meant_as_labels
        and "labelled_by" not in table.headings
    ):
        raise InputError(
            f"{table.where} has a column of probabilities, so it may hold a model's guesses. Move "
            "it away or, if it holds your labels, choose it with --labels."
        )
    if not (START in times and len(times) > 1):
        _refuse_unread_times(file, table, free, cells)
    return Columns(places, times)


def _chosen_place(file: LabelFile, table: Table, role: str, heading: str) -> int:
    folded = list(map(fold_name, table.headings))
    if fold_name(heading) not in folded:
        raise InputError(
            f"{table.where} has no column '{heading}', which {file.setting(f'columns.{role}')} "
            f"names. {suggest(heading, table.headings)}"
        )
    return folded.index(fold_name(heading))


def _headed(table: Table, free: dict[int, str], role: str) -> list[int]:
    plain = {at: plain_heading(heading) for at, heading in free.items()}
    found = [at for spelling in HEADINGS[role] for at in plain if plain[at] == spelling]
    if len(found) > 1 and plain[found[0]] == plain[found[1]]:
        raise InputError(f"{table.where} has two columns for {role}. Remove one.")
    return found


def _time_columns(
    table: Table, free: dict[int, str], cells: list[list[str]]
) -> dict[str, TimeColumn]:
    """EPIC-Kitchens and ELAN give each time in several units. Frame numbers are the least sure."""
    times = {}
    for role in START, END, DURATION:
        found = [
            TimeColumn(at, each, unit_of(each))
            for at, each in free.items()
            if role_of(each) == role
        ]
        found.sort(
            key=lambda each: (not any(cells[each.place]), each.unit == FRAMES, each.unit != 1)
        )
        alike = [each for each in found if each.unit == found[0].unit and any(cells[each.place])]
        firsts = [parse_time(cells[each.place][-1]) for each in alike]
        if role != DURATION and len({round(each, 2) for each in firsts if each is not None}) > 1:
            raise InputError(
                f"{table.where} has two columns for {role}: '{alike[0].heading}' and "
                f"'{alike[1].heading}'. Remove one."
            )
        if found:
            times[role] = found[0]
    if START not in times and END in times and "offset" in words_of(times[END].heading):
        times[START] = times.pop(END)  # it is an end only beside an onset
    if START not in times or END in times:
        times.pop(DURATION, None)  # alone, it is the whole video's
    return times


def _video_place(
    file: LabelFile, table: Table, free: dict[int, str], cells: list[list[str]]
) -> int | None:
    """The column that names the most videos, whatever its heading."""
    headed = _headed(table, free, "video")
    counts = {at: sum(map(file.may_be_a_video, set(cells[at]))) for at in [*headed, *free]}
    for at in counts.keys() - set(headed):
        counts[at] *= not all(cell.isdecimal() for cell in cells[at] if cell) or not headed
    best = max(counts, key=counts.__getitem__, default=None)
    if best is not None and counts[best]:
        return best
    return headed[0] if headed and not file.own_video else None


def _label_place(
    file: LabelFile, table: Table, free: dict[int, str], cells: list[list[str]]
) -> int | None:
    """For a table without a known label heading."""
    others = [at for at, each in free.items() if _FILE_PROPERTIES.isdisjoint(words_of(each))]
    others = [
        at for at in others if any(cells[at]) and plain_heading(free[at]) not in HEADINGS["video"]
    ]
    if len(others) == 1 and (file.is_meant_as_labels or file.subset or file.own_video):
        return others[0]
    if likely := [free[at] for at in others if 1 < len(set(cells[at])) < len(cells[at])]:
        raise InputError(
            f"{table.where} names videos, but has no column headed label. If "
            f"{' or '.join(map(repr, likely[:5]))} holds the labels, rename it, or set "
            f"{file.setting('columns.label')}. If the file holds none, list it under "
            f"{file.setting('ignore')}, or choose the labels with --labels."
        )
    return None


def _refuse_unread_times(
    file: LabelFile, table: Table, free: dict[int, str], cells: list[list[str]]
) -> None:
    numbers = {}
    for at, heading in free.items():
        parsed = [parse_time(cell) for cell in cells[at] if cell]
        is_place = re.fullmatch(r"[xy] ?(\d|min|max)?", plain_heading(heading))
        if (
            parsed
            and None not in parsed
            and not is_place
            and _FILE_PROPERTIES.isdisjoint(words_of(heading))
        ):
            numbers[at] = [each or 0 for each in parsed]
    suspects = [at for at in numbers if mentions_time(free[at]) or ":" in "".join(cells[at])]
    suspects += [at for at in free if any(cells[at]) and all(map(_RANGE.fullmatch, cells[at]))]
    for first, second in pairwise(numbers):  # a start and an end, in whatever language
        pairs = list(zip(numbers[first], numbers[second], strict=False))
        is_an_id = "id" in words_of(free[first])
        if second == first + 1 and not is_an_id and all(a < b for a, b in pairs) and len(pairs) > 2:
            suspects.append(first)
    if suspects:
        raise InputError(
            f"{table.where}: the column '{free[suspects[0]]}' looks like a time, but it is not "
            "clear what it marks. Head a segment's columns start and end, or list this one under "
            f"{file.setting('ignore')}."
        )
