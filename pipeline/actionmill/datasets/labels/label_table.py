"""Label format: a table with a header, and a row for each video or segment."""

from collections.abc import Iterator
from functools import partial

from actionmill.datasets.labels.columns import HEADINGS, find_columns
from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.subsets import subset_named
from actionmill.datasets.labels.time_columns import (
    DURATION,
    END,
    FRAMES,
    START,
    TimeColumn,
    role_of,
)
from actionmill.datasets.labels.video_paths import looks_like_a_video
from actionmill.datasets.tables import SEPARATORS, HeaderTest, Table, find_header, plain_heading
from actionmill.errors import InputError

NAME = "a table"


def claims(file: LabelFile) -> bool:
    return _header_test(file) is not None and (
        file.is_meant_as_labels
        or bool(file.own_video)
        or any(map(file.may_be_a_video, file.tokens))
    )


def read_rows(file: LabelFile) -> Iterator[Row]:
    for table in file.tables(_header_test(file) or any):
        yield from rows_of(file, table)


def rows_of(file: LabelFile, table: Table) -> Iterator[Row]:
    """Without a label column, the rows only say which subset or group each video is in."""
    columns = find_columns(file, table)
    places, times = columns.places, columns.times
    if "video" not in places and not file.own_video:
        if "label" in places and not table.sheet:
            raise InputError(
                f"{table.where} has no column that names the videos. Add one, headed video, or "
                "name the file after its video."
            )
        return
    sheet_subset = subset_named(table.sheet)
    if "label" not in places and not (
        {"split", "group"} & places.keys() or file.subset or sheet_subset
    ):
        return
    timed_by = " and ".join(f"'{each.heading}'" for each in times.values())
    for place, cells in table.rows:
        where = f"{table.where}, {place}"
        row = dict.fromkeys(HEADINGS, "") | {role: cells[at] for role, at in places.items()}
        if not row["label" if "label" in places else "video"]:
            continue  # a row of totals or units, or a video that is yet to be labelled
        if '{"' in row["label"] or "\n" in row["label"]:
            raise InputError(
                f"{where}: the label is '{row['label'][:40]}', which is no class name. Close any "
                "open quotation mark; from an annotation tool, export JSON."
            )
        video = file.find_video(row["video"] if "video" in places else file.own_video or "", where)
        start, end = _segment(file, times, cells, where, video)
        subset = row["split"] or sheet_subset
        made = file.row(where, video, row["label"], start, end, subset=subset, group=row["group"])
        yield made._replace(timed_by=timed_by)


def _segment(
    file: LabelFile, times: dict[str, TimeColumn], cells: list[str], where: str, video: str
) -> tuple[float | None, float | None]:
    start, end = (
        times[role].seconds(cells, where, video, file.clock) if role in times else None
        for role in (START, END)
    )
    if DURATION in times and (length := times[DURATION].amount(cells, where)) is not None:
        if start is None:
            raise InputError(f"{where} has a duration, but no start. Fill it in.")
        unit = times[DURATION].unit
        if times[START].unit != 1 and times[DURATION].heading.isalpha() and unit == 1:
            raise InputError(
                f"{where}: '{times[DURATION].heading}' has no unit. Add one to its heading, as in "
                "`duration (frames)` or `duration (s)`."
            )
        end = start + (length / file.clock.fps(video) if unit == FRAMES else length * unit)
    return start, end


def _header_test(file: LabelFile) -> HeaderTest | None:
    """A line with two known headings is surely the header. Failing that, one is enough."""
    for least, separators in (2, SEPARATORS), (1, SEPARATORS[:-1]):
        test = partial(_is_header, file, least)
        found = find_header(file.head, test) if file.is_table else None
        # Spaces also part the words of a sentence, which is no header.
        if found and found[1] in separators and (found[1] != " " or found[0] == 0):
            return test
    return None


def _is_header(file: LabelFile, least: int, headings: list[str]) -> bool:
    chosen = {plain_heading(each): role for role, each in file.settings.columns if each}
    known = {each: role for role, spellings in HEADINGS.items() for each in spellings} | chosen
    roles = {known.get(heading) or role_of(heading) for heading in headings} - {None}
    is_data = any(
        looks_like_a_video(each.replace(" ", ".")) or each.isdecimal() for each in headings
    )
    is_enough = len(roles) >= least and (least > 1 or bool(roles & {"video", "label"}))
    return is_enough and sum(map(bool, headings)) > 1 and not is_data
