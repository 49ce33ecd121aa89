"""A file that may hold labels, with what every reader needs to make rows of it."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from actionmill.datasets.labels.clock import Clock
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.subsets import subset_named, subset_within
from actionmill.datasets.labels.video_paths import VideoFinder, looks_like_a_video
from actionmill.datasets.scan import fold_name
from actionmill.datasets.tables import (
    WORKBOOKS,
    HeaderTest,
    Table,
    check_size,
    find_header,
    plain_heading,
    read_sheets,
    read_tables,
    read_text,
)
from actionmill.errors import InputError, suggest

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".list", ".lst", ".tab", "")
LABEL_HEADINGS = (
    *("label", "class", "action", "category", "activity", "class name", "labels", "tag"),
    *("label name", "action name", "action label", "class label", "behavior", "behaviour"),
    *("annotation", "choice", "event", "event label", "classes", "actions", "tags", "target"),
    *("label id", "class id", "action id"),
)

_HEAD_BYTES = 2**16
_POINT_EVENT_SECONDS = 1


class LabelFile:
    def __init__(self, name: str, finder: VideoFinder, clock: Clock) -> None:
        """`name` is a path under the dataset's folder, or an absolute one."""
        self.name, self.clock, self._finder = name, clock, finder
        self.path, self.settings = clock.listing.root / name, clock.listing.settings
        self.stem, self.suffix = self.path.stem, self.path.suffix.lower()
        # The paths in a file outside the dataset count from the dataset's folder.
        self._folder = "" if name.startswith("/") else name.rpartition("/")[0]

    @cached_property
    def head(self) -> str:
        """The beginning of its text, by which its format is recognised."""
        if self.suffix in WORKBOOKS:
            sheets = read_sheets(self.path).values()
            return "\n".join("\t".join(cells) for grid in sheets for cells in grid[:1000])
        with self.path.open("rb") as file:
            content = file.read(_HEAD_BYTES)
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), "replace"))

    @cached_property
    def tokens(self) -> list[str]:
        """The words in `head`. A cell that names a video stays whole."""
        cells = (cell.strip() for cell in re.split(r"""[\n\t,;|"'<>{}]|: """, self.head))
        return [
            token for cell in cells for token in ([cell] if self.is_a_video(cell) else cell.split())
        ]

    @property
    def is_table(self) -> bool:
        return self.suffix in (*TEXT_SUFFIXES, *WORKBOOKS)

    @property
    def is_meant_as_labels(self) -> bool:
        """Whether the user chose it, or its name says so."""
        chosen = self.clock.listing.label_file
        is_named = re.search(r"label|annotation|ground.?truth", self.stem, re.IGNORECASE)
        return bool(is_named or (chosen and chosen.resolve() == self.path.resolve()))

    @cached_property
    def subset(self) -> str:
        """The one in its name, as in train.csv. A video's own name may hold the word too."""
        return "" if self.own_video else subset_within(self.stem)

    @cached_property
    def own_video(self) -> str | None:
        """The video that the file is named after, as rec1.csv or rec1_labels.csv is."""
        for stem in self.stem, re.sub(r"(?i)[ ._-]*(labels?|annotations?|events)$", "", self.stem):
            if self.is_a_video(stem):
                return stem
        return None

    def is_a_video(self, written: str) -> bool:
        """Whether that names one of the dataset's videos."""
        return bool(self._finder.matches(written, self._folder))

    def may_be_a_video(self, written: str) -> bool:
        return looks_like_a_video(written) or self.is_a_video(written)

    def has_header(self, is_header: HeaderTest) -> bool:
        return self.is_table and find_header(self.head, is_header) is not None

    def tables(self, is_header: HeaderTest) -> Iterator[Table]:
        return read_tables(self.path, is_header)

    def read_json(self) -> Any:
        text = read_text(self.path)
        try:
            if self.suffix == ".jsonl":
                return [json.loads(line) for line in text.split("\n") if line.strip()]
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path} is not valid JSON: {error}. Export it again.") from None

    def read_xml(self) -> Element:
        check_size(self.path)
        try:
            return ElementTree.fromstring(self.path.read_bytes())
        except DefusedXmlException:
            raise InputError(f"{self.path} declares XML entities. Remove them.") from None
        except ParseError as error:
            raise InputError(f"{self.path} is not valid XML: {error}. Export it again.") from None

    def setting(self, key: str) -> str:
        """Where in params.yaml one of this dataset's settings goes."""
        return f"labels.{self.clock.listing.root.absolute().name}.{key} in params.yaml"

    def ignores(self, name: str) -> bool:
        """Whether the settings leave a column or a tier out."""
        return fold_name(name) in map(fold_name, self.settings.ignore)

    def label_field(self, names: Collection[str]) -> str | None:
        """Which of an annotation tool's attributes holds the labels."""
        if chosen := self.settings.columns.label:
            if names and chosen not in names:
                raise InputError(
                    f"{self.path} has no '{chosen}', which {self.setting('columns.label')} names. "
                    f"{suggest(chosen, names)}"
                )
            return chosen
        names = [name for name in names if not self.ignores(name)]
        likely = [name for name in names if plain_heading(name) in LABEL_HEADINGS] or names
        if len(likely) > 1:
            raise InputError(
                f"{self.path} has labels under {' and '.join(sorted(likely))}. Choose one as "
                f"{self.setting('columns.label')}."
            )
        return likely[0] if likely else None

    def find_video(self, written: str, where: str) -> str:
        if not written:
            raise InputError(f"{where} names no video. Fill it in, or remove the row.")
        return self._finder.find(written, self._folder, where)

    def row(
        self,
        where: str,
        video: str,
        label: object,
        start: float | None = None,
        end: float | None = None,
        *,
        subset: str = "",
        group: str = "",
    ) -> Row:
        """A checked row. `video` comes from `find_video`; the rest is as the file has it."""
        if subset and not subset_named(subset):
            raise InputError(f"{where}: the split is '{subset}'. Write train, val or test.")
        if not all(0 <= (time or 0) < 1e12 for time in (start, end)):
            raise InputError(f"{where}: a time is negative or no number. Correct it.")
        if end is not None and end <= (start or 0):
            raise InputError(f"{where}: the end, {end:g} s, is not after the start. Correct it.")
        return Row(
            where,
            video,
            " ".join(unicodedata.normalize("NFC", str(label)).strip("\0").split()),
            subset_named(subset) or self.subset,
            fold_name(group),
            round(float(start), 6) if start else None if end is None else 0.0,
            None if end is None else round(float(end), 6),
        )

    def point_event(self, where: str, video: str, label: str, seconds: float) -> Row:
        """A moment becomes a short segment around it."""
        half = _POINT_EVENT_SECONDS / 2
        return self.row(where, video, label, max(0, seconds - half), seconds + half)
