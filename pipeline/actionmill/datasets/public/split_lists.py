"""The official split lists: their file names, and where they are published."""

import re
from pathlib import Path
from typing import NamedTuple

from actionmill.datasets.scan import Listing
from actionmill.errors import InputError

HMDB51_HOME = (
    "https://huggingface.co/datasets/Serrelab/hmdb51/resolve/"
    "1f1e6df3fccdfe34a230e60c00a799b82905b35f"
)
UCF_HOME = "https://www.crcv.ucf.edu/data"
KINETICS_HOME = "https://s3.amazonaws.com/kinetics/400"

Found = list[tuple[Path, tuple[str, ...]]]  # each file, with the groups of the name's pattern


class SplitLists(NamedTuple):
    name_pattern: str
    place: str  # where they usually lie, under the dataset's folder
    url: str

    def find(self, listing: Listing) -> Found:
        pattern = re.compile(f"(?:.*/)?{self.name_pattern}", re.IGNORECASE)
        return [
            (listing.root / path, found.groups())
            for path in listing.others
            if (found := pattern.fullmatch(path))
        ]

    def require(self, listing: Listing) -> Found:
        if found := self.find(listing):
            return found
        lack = (
            f"no {Path(self.place).name}. Save it as"
            if Path(self.place).suffix
            else "no official split lists. Unpack them to"
        )
        raise InputError(
            f"{listing.root} has videos but {lack} {listing.root / self.place}, from {self.url}"
        )


HMDB51_LISTS = SplitLists(
    r"([^/]+)_test_split([123])\.txt",
    "testTrainMulti_7030_splits",
    f"{HMDB51_HOME}/test_train_splits.rar",
)
UCF101_LISTS = SplitLists(
    r"(train|test)list0([123])\.txt",
    "ucfTrainTestlist",
    f"{UCF_HOME}/UCF101/UCF101TrainTestSplits-RecognitionTask.zip",
)
# Other copies call them kinetics-400_train.csv or validate.csv.
KINETICS_LISTS = {
    subset: SplitLists(
        rf"(?:[^/]*[_-])?{subset}(?:idate|idation)?\.csv",
        f"annotations/{subset}.csv",
        f"{KINETICS_HOME}/annotations/{subset}.csv",
    )
    for subset in ("train", "val")
}
