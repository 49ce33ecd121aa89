"""Label format: a table kept elsewhere, to which `data/raw/<name>.labels` links.

`actionmill train --labels FILE` makes that link, so that the videos' own folder stays untouched.
"""

from collections.abc import Iterator
from pathlib import Path

from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.text_files import parse_label_file
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError


def link_beside(dataset_folder: Path) -> Path:
    return Path(f"{dataset_folder}.labels")


def find_files(listing: Listing) -> list[str]:
    link = link_beside(listing.root)
    if link.is_symlink() and not link.exists():
        raise InputError(f"{link} is a link to {link.readlink()}, which is not there. Correct it.")
    return [str(link.resolve())] if link.is_file() else []


def read_rows(listing: Listing, files: list[str]) -> Iterator[Row]:
    table, root = Path(files[0]), listing.root.resolve()
    inside = table.is_relative_to(root)
    return parse_label_file(listing, table.relative_to(root).as_posix() if inside else files[0])
