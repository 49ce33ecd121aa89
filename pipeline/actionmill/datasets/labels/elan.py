"""Label format: an ELAN annotation file (.eaf)."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.errors import InputError

NAME = "ELAN"


def claims(file: LabelFile) -> bool:
    return file.suffix == ".eaf"


def read_rows(file: LabelFile) -> Iterator[Row]:
    """All independent tiers are read, unless the settings choose one."""
    root = file.read_xml()
    video, origin = _video_and_origin(file, root)
    slots = {each.get("TIME_SLOT_ID"): each.get("TIME_VALUE") for each in root.iter("TIME_SLOT")}
    annotations = {each.get("ANNOTATION_ID"): each for each in root.findall("TIER/ANNOTATION/*")}
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iter("TIER")}
    if file.settings.columns.label:
        chosen = [str(file.label_field(tiers))]
    else:
        chosen = [name for name, tier in tiers.items() if not tier.get("PARENT_REF")]
    for name in (name for name in chosen if not file.ignores(name)):
        own = tiers[name].findall("ANNOTATION/*")
        values = [each.findtext("ANNOTATION_VALUE", "").strip() for each in own]
        # A tier whose annotations are all empty is named after its behaviour.
        for annotation, label in zip(
            own, values if any(values) else [name] * len(own), strict=True
        ):
            where = f"{file.path}, annotation {annotation.get('ANNOTATION_ID')}"
            for _ in tiers:  # a dependent annotation has the times of its parent
                annotation = annotations.get(annotation.get("ANNOTATION_REF"), annotation)
            start, end = (slots[annotation.get(f"TIME_SLOT_REF{n}")] for n in (1, 2))
            if start is None or end is None:
                raise InputError(f"{where} has no time of its own. Align it in ELAN.")
            if label:
                yield file.row(
                    where, video, label, *((origin + int(t)) / 1000 for t in (start, end))
                )


def _video_and_origin(file: LabelFile, root: Element) -> tuple[str, int]:
    """The first linked video, and its time in milliseconds when ELAN's clock is at 0."""
    linked = [
        (written, int(media.get("TIME_ORIGIN", 0)))
        for media in root.iter("MEDIA_DESCRIPTOR")
        for url in (media.get("RELATIVE_MEDIA_URL", ""), media.get("MEDIA_URL", ""))
        for written in (unquote(url), PurePosixPath(unquote(url)).name)
    ]
    linked.append((file.own_video or "", 0))
    found = [each for each in linked if file.is_a_video(each[0])]
    written, origin = [*found, *(each for each in linked if file.may_be_a_video(each[0])), ("", 0)][
        0
    ]
    return file.find_video(written, str(file.path)), origin
