"""How each public dataset is laid out. Any other folder under data/raw is a user's dataset."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from actionmill.config.settings import LabelSettings
from actionmill.datasets.clips import Clip
from actionmill.datasets.labels.reading import read_labelled_clips
from actionmill.datasets.public.hmdb51_ucf101 import read_hmdb51, read_ucf101
from actionmill.datasets.public.kinetics import read_kinetics400
from actionmill.datasets.public.ucf11_ucf50 import read_ucf11, read_ucf50
from actionmill.datasets.scan import Listing, check_frame_rate_given
from actionmill.errors import InputError, suggest


def _find_project_root() -> Path:
    """`dvc exp run --temp` and `--queue` run in a copy under .dvc/tmp, which has no videos."""
    root = os.environ.get("DVC_ROOT")
    in_copy = root and Path.cwd().is_relative_to(Path(root, ".dvc/tmp").resolve())
    return Path(root) if root and in_copy else Path()


REAL_PROJECT = _find_project_root()
RAW = REAL_PROJECT / "data/raw"
MANIFESTS = Path("data/manifest")
MAX_CLIPS, MAX_CLASSES = 2_000_000, 10_000
_NAME = re.compile(r"\w[\w .+-]*")


@dataclass(frozen=True)
class Layout:
    read_clips: Callable[[Listing], list[Clip]] = read_labelled_clips
    contents: str = "one folder of videos per class, or videos beside their label files"
    size: int | None = None  # clips in the whole dataset
    has_official_split: bool = False
    tolerated_missing: float = 0  # the share of listed clips that a whole run may lack
    can_fetch: bool = False

    def read_within_limits(self, listing: Listing) -> list[Clip]:
        """Returns the dataset's clips. Refuses too many clips or classes."""
        if self.read_clips is not read_labelled_clips and listing.settings != LabelSettings():
            raise InputError(
                f"params.yaml: labels.{listing.root.name} would change a public dataset. Link its "
                "folder under another name, and use that."
            )
        if self.read_clips is not read_labelled_clips and listing.label_file:
            raise InputError(
                f"{listing.root.name} is a public dataset with its own labels. For other labels, "
                "give it another --name."
            )
        clips = self.read_clips(listing)
        classes = len({label for clip in clips for label in clip.labels or ()})
        for count, limit, what in (
            (len(clips), MAX_CLIPS, "clips"),
            (classes, MAX_CLASSES, "classes"),
        ):
            if count > limit:
                raise InputError(
                    f"{listing.root} has {count:,} {what}, and the limit is {limit:,}. "
                    f"It should hold {self.contents}."
                )
        return clips


_KNOWN = {
    "demo": Layout(can_fetch=True),
    "hmdb51": Layout(
        read_hmdb51,
        "its 51 class folders and testTrainMulti_7030_splits/",
        size=6766,
        has_official_split=True,
        can_fetch=True,
    ),
    "ucf101": Layout(
        read_ucf101,
        "UCF-101/ and ucfTrainTestlist/",
        size=13320,
        has_official_split=True,
        can_fetch=True,
    ),
    "ucf11": Layout(read_ucf11, "UCF11_updated_mpg/", size=1600, can_fetch=True),
    "ucf50": Layout(read_ucf50, "UCF50/", size=6681, can_fetch=True),
    "kinetics400": Layout(
        read_kinetics400,
        "its videos, train.csv and val.csv",
        size=246_534 + 19_906,
        has_official_split=True,
        tolerated_missing=0.03,  # the public copy lacks 2.4%, and some of its files are empty
        can_fetch=True,
    ),
}


def list_datasets() -> set[str]:
    """Returns the names of the public datasets, and of those with videos or a manifest here."""
    folders = [path for root in (RAW, MANIFESTS) for path in root.glob("[!.]*")]
    return {*_KNOWN, *(path.name for path in folders if not path.is_file())}


def require_layout(dataset: str) -> Layout:
    """Returns a dataset's layout. Refuses a name that is unknown or not allowed."""
    names = list_datasets()
    if dataset not in names:
        check_links([RAW.parent, RAW])
        raise InputError(
            f"There is no dataset '{dataset}': no folder {RAW / dataset}. {suggest(dataset, names)}"
        )
    if not is_valid_name(dataset):
        raise InputError(
            f"{RAW / dataset}: a dataset's name holds only letters, digits, spaces and _ . + -. "
            "Rename the folder."
        )
    return get_layout(dataset)


def require_videos(listing: Listing) -> None:
    if not listing.videos:
        check_frame_rate_given(listing)
        contents = get_layout(listing.root.absolute().name).contents
        raise InputError(f"There are no videos in {listing.root}. It should hold {contents}.")


def is_valid_name(dataset: str) -> bool:
    return bool(_NAME.fullmatch(dataset))


def check_links(paths: Iterable[Path]) -> None:
    """Refuses a broken link, behind which the videos may have changed since the last run."""
    for path in paths:
        if path.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (it never raises)
            raise InputError(
                f"{path} is a link to {path.readlink()}, which is not there. Reconnect its drive "
                "or correct the link. To go on from the shards alone, remove the link."
            )


def check_outside_datasets(output: Path, *near: Path) -> None:
    """Refuses to write a video where a run would take it for training data.

    Links are followed from the projects around the working directory and around `near`.
    """
    real = Path(os.path.realpath(output))
    starts = [real, Path.cwd() / output.name, *(path.absolute() for path in near)]
    for raw in {folder / RAW for start in starts for folder in start.parents}:
        # A link may stand for data/raw, a dataset, a class, or a class within a subset.
        folders = [raw, *(path for depth in (1, 2, 3) for path in raw.glob("*/" * depth))]
        if any(real.is_relative_to(os.path.realpath(folder)) for folder in folders):
            raise InputError(
                f"{output} would lie among the videos of {raw} and become training data. "
                "Name a place outside them with --output."
            )


def get_layout(folder_name: str) -> Layout:
    """Returns the layout of the public dataset with that name, or else that of a user's dataset."""
    return _KNOWN.get(folder_name, Layout())
