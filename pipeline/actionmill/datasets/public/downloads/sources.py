"""The files of each public dataset, with their addresses, sizes and checksums."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from actionmill.datasets.public.split_lists import (
    HMDB51_HOME,
    HMDB51_LISTS,
    KINETICS_HOME,
    KINETICS_LISTS,
    UCF101_LISTS,
    UCF_HOME,
    SplitLists,
)
from actionmill.errors import InputError

GB = 10**9
_TARBALL_URL = re.compile(r"https?://\S+/\w[\w.-]*\.(?:tar\.gz|tgz|tar)")


class RemoteFile(NamedTuple):
    url: str
    sha256: str | None = None
    folder: str = ""  # Kinetics has a part_0.tar.gz in both train and val

    @property
    def name(self) -> str:
        """Its path on a mirror, and under the dataset's folder if the user supplies it."""
        return str(PurePosixPath(self.folder, self.url.rpartition("/")[2]))


class Part(NamedTuple):
    """One file to fetch, from the first of its sources that works."""

    sources: tuple[RemoteFile, ...]
    size_bytes: float = 0  # roughly; for a list of tarballs, of them all
    folder: str = ""  # keeps it apart from the dataset's other parts


class Contents(NamedTuple):
    videos: tuple[Part, ...]
    lists: tuple[tuple[SplitLists, Part], ...] = ()
    tarball_lists: tuple[Part, ...] = ()


def _lists(lists: SplitLists, sha256: str | None = None) -> tuple[SplitLists, Part]:
    return lists, Part((RemoteFile(lists.url, sha256),))


_HMDB51_RAR = RemoteFile(
    f"{HMDB51_HOME}/hmdb51_org.rar",
    "9e714a0d8b76104d76e932764a7ca636f929fff66279cda3f2e326fa912a328e",
)
_HMDB51_LISTS_SHA256 = "229c94f845720d01eb3946d39f39292ea962d50a18136484aa47c1eba251d2b7"
_UCF101_ZIP = RemoteFile(
    "https://storage.googleapis.com/thumos14_files/UCF101_videos.zip",
    "dabf56f573cd19c79e096563529fec8126a2a34e18e10c72eb621dd687532b0d",
)
_UCF101_RAR = RemoteFile(
    f"{UCF_HOME}/UCF101/UCF101.rar",
    "ca8dfadb4c891cb11316f94d52b6b0ac2a11994e67a0cae227180cd160bd8e55",
)
_UCF101_LISTS_SHA256 = "5c0d1a53b8ed364a2ac830a73f405e51bece7d98ce1254fd19ed4a36b224bd27"
_KINETICS_REPLACEMENTS = RemoteFile(f"{KINETICS_HOME}/replacement_for_corrupted_k400.tgz")

CONTENTS = {
    "hmdb51": Contents(
        videos=(Part((_HMDB51_RAR,), 2.1 * GB),),
        lists=(_lists(HMDB51_LISTS, _HMDB51_LISTS_SHA256),),
    ),
    "ucf101": Contents(
        videos=(Part((_UCF101_ZIP, _UCF101_RAR), 7 * GB),),
        lists=(_lists(UCF101_LISTS, _UCF101_LISTS_SHA256),),
    ),
    "ucf11": Contents(
        videos=(Part((RemoteFile(f"{UCF_HOME}/UCF11_updated_mpg.rar"),), 1.05 * GB),)
    ),
    "ucf50": Contents(videos=(Part((RemoteFile(f"{UCF_HOME}/UCF50.rar"),), 3.25 * GB),)),
    # The sizes share out, by number of clips, the 436 GB reported for all subsets with test.
    "kinetics400": Contents(
        videos=(Part((_KINETICS_REPLACEMENTS,), 2 * GB, "replacement"),),
        lists=tuple(map(_lists, KINETICS_LISTS.values())),
        tarball_lists=tuple(
            Part((RemoteFile(f"{KINETICS_HOME}/{subset}/k400_{subset}_path.txt"),), size, subset)
            for subset, size in {"train": 350 * GB, "val": 29 * GB}.items()
        ),
    ),
}


def read_tarball_list(tarball_list: Part, file: Path) -> list[Part]:
    urls = dict.fromkeys(file.read_text(encoding="utf-8-sig", errors="replace").split())
    if not urls or not all(map(_TARBALL_URL.fullmatch, urls)):
        raise InputError(f"{file} is not a list of tarballs' addresses. Delete it and run again.")
    sources = [RemoteFile(url, folder=tarball_list.folder) for url in urls]
    return [
        Part((source,), tarball_list.size_bytes / len(sources), source.name.partition(".")[0])
        for source in sources
    ]
