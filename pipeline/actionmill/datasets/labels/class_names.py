"""Gives numbered classes their names, and merges, renames or leaves out classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from actionmill.datasets.labels.label_file import TEXT_SUFFIXES, LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.video_paths import looks_like_a_video
from actionmill.datasets.scan import Listing, fold_name
from actionmill.datasets.tables import read_text
from actionmill.errors import InputError, suggest

_MAP_NAME = re.compile(
    r"label.?(map|names|list|ind)|class|categor|id2|2id|mapping|labels$|^actions$"
)
_CODE = r"c?\d+"  # Charades has c000
_BETWEEN = r"""["']?(?:\s*[:,;=\t]\s*|[.)]?\s+(?:-\s+)?)["']?"""
_NUMBER_FIRST = re.compile(rf"""["']?(?P<code>{_CODE}){_BETWEEN}(?P<name>.*?\S)["']?[\s,;]*""")
_NAME_FIRST = re.compile(rf"""["']?(?P<name>.*?\S){_BETWEEN}(?P<code>\d+)["']?[\s,;]*""")

ClassMap = dict[str, str] | list[str]  # names by their own numbers, or in order


def read_class_map(file: LabelFile) -> ClassMap | None:
    """Returns the class names that a file lists; None if it is no such list."""
    if not _MAP_NAME.search(file.stem.lower()) or file.suffix not in (
        *TEXT_SUFFIXES,
        ".json",
        ".names",
        ".pbtxt",
    ):
        return None
    if any(map(looks_like_a_video, file.tokens)) or file.own_video:
        return None
    found = (
        _from_json(file.read_json()) if file.suffix == ".json" else _from_text(read_text(file.path))
    )
    names = list(found.values()) if isinstance(found, dict) else found
    if not names or len(set(names)) < len(names):
        return None
    is_of_videos = any(file.is_a_video(each) for each in file.tokens if not each.isdecimal())
    is_a_table = isinstance(found, list) and file.suffix in (".csv", ".tsv") and "," in names[0]
    return None if (is_of_videos and not all(map(file.is_a_video, names))) or is_a_table else found


def name_classes(rows: list[Row], maps: dict[str, ClassMap]) -> list[Row]:
    """Replaces class numbers by the names in the label maps, which are given by file name."""
    rows = _join_synonyms(rows)
    codes = {label for row in rows for label in row.labels if label}
    if not maps or not codes or not all(re.fullmatch(_CODE, code) for code in codes):
        return rows
    numbered = {file: _numbered(each, codes) for file, each in maps.items()}
    fitting = {f: each for f, each in numbered.items() if all(_key(c) in each for c in codes)}
    if not fitting:
        file, names = next(iter(numbered.items()))
        row = next(row for row in rows if any(c and _key(c) not in names for c in row.labels))
        raise InputError(
            f"{row.where}: {file} names classes {next(iter(names))} to {next(reversed(names))}, "
            f"and not {row.label}. Correct one of the two."
        )
    (file, names), *others = fitting.items()
    for other, differing in others:
        if any(fold_name(differing[_key(code)]) != fold_name(names[_key(code)]) for code in codes):
            raise InputError(f"{file} and {other} name the classes differently. Keep one of them.")
    return [row._replace(label=";".join(names[_key(c)] for c in row.labels if c)) for row in rows]


def name_after_folders(rows: list[Row]) -> list[Row]:
    """Replaces class numbers by the videos' folder names, if those match them one to one."""
    pairs = {(row.label, PurePosixPath(row.video).parent.name) for row in rows if row.label}
    names = dict(pairs)
    if not all(map(str.isdecimal, names)) or not len(pairs) == len(names) == len(
        set(names.values()) - {""}
    ):
        return rows
    return [row._replace(label=names.get(row.label, "")) for row in rows]


def map_classes(rows: Sequence[Row], listing: Listing) -> list[Row]:
    """Applies `classes` and `leave_out` of the dataset's settings."""
    settings, where = listing.settings, f"params.yaml: labels.{listing.root.absolute().name}"
    present = {label for row in rows for label in row.labels}
    renamed: dict[str, str] = {}
    for new, old in ((new, old) for new, names in settings.classes.items() for old in names):
        if renamed.setdefault(fold_name(old), new) != new:
            raise InputError(f"{where}.classes lists '{old}' twice. Keep one.")
    known = set(map(fold_name, present))
    for name in *(old for names in settings.classes.values() for old in names), *settings.leave_out:
        if fold_name(name) not in known and not (
            name in settings.leave_out and name in settings.classes
        ):
            raise InputError(f"{where}: there is no class '{name}'. {suggest(name, present)}")
    left_out, kept = set(map(fold_name, settings.leave_out)), []
    for row in rows:
        labels = (
            renamed.get(fold_name(each), each)
            for each in row.labels
            if fold_name(each) not in left_out
        )
        if label := ";".join(each for each in labels if fold_name(each) not in left_out):
            kept.append(row._replace(label=label))
    return kept


def _join_synonyms(rows: list[Row]) -> list[Row]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for row in (row for row in rows if row.synonyms):
        spellings[row.synonyms][row.label] += 1
    commonest = {key: each.most_common(1)[0][0] for key, each in spellings.items()}
    return [row._replace(label=commonest[row.synonyms]) if row.synonyms else row for row in rows]


def _key(code: str) -> str:
    return str(int(code)) if code.isdecimal() else code


def _numbered(names: ClassMap, codes: set[str]) -> dict[str, str]:
    """A plain list counts from 0, unless the labels run from 1 to its very length."""
    if isinstance(names, dict):
        return {_key(code): name for code, name in names.items()}
    keys = set(map(_key, codes))
    first = int("0" not in keys and str(len(names)) in keys)
    return {str(number): name for number, name in enumerate(names, first)}


def _from_text(text: str) -> ClassMap:
    if items := re.findall(r"\{[^{}]*\}", text):  # TensorFlow's label_map.pbtxt
        pairs = [
            (re.search(r"id: *(\d+)", e), re.search(r"name: *(['\"])(.*)\1", e)) for e in items
        ]
        return {code[1]: name[2] for code, name in pairs if code and name}
    lines = [line.strip() for line in text.split("\n") if line.strip(" \t,;")]
    for pattern in _NUMBER_FIRST, _NAME_FIRST:
        found = [pattern.fullmatch(line[:300]) for line in lines]
        # A header or a title may stand above, but then the numbered lines are most.
        above = next((number for number, each in enumerate(found) if each), len(found))
        names = {each["code"]: each["name"] for each in found if each}
        is_each_own = (
            len(set(names.values())) == len(found) - above
        )  # "pose 1" and "pose 2" are not
        if len(names) > max(1, above) and len(names) == len(found) - above:
            if is_each_own:
                return names
            if pattern is _NUMBER_FIRST:
                return []
    return lines


def _from_json(content: object) -> ClassMap:
    if isinstance(content, dict):
        content = content.get("id2label", content)
    if isinstance(content, list) and all(isinstance(each, str) for each in content):
        return content
    pairs = [(str(k), str(v)) for k, v in content.items()] if isinstance(content, dict) else []
    for each in pairs, [(value, key) for key, value in pairs]:
        if all(code.isdecimal() for code, _ in each) and len(dict(each)) == len(each):
            return dict(each)
    return []
