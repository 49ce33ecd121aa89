"""`actionmill train`: finds or makes a project, links the videos into it, and runs Snakemake."""

import os
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from actionmill.config.params import read_params
from actionmill.config.settings import LabelSettings, Runtime
from actionmill.datasets.labels.formats import link_beside
from actionmill.datasets.labels.reading import check_label_file_exists, chosen_labels
from actionmill.datasets.layouts import RAW, get_layout, is_valid_name, require_videos
from actionmill.datasets.scan import Listing, scan, undecodable
from actionmill.errors import InputError, printable
from actionmill.report.text import describe
from actionmill.storage.files import read_json
from actionmill.workflow import project as projects
from actionmill.workflow.plan.tickets import FRONT_VARIABLE

if TYPE_CHECKING:
    from actionmill.inference.model import TrainedModel

PathLike = str | os.PathLike[str]

_DEFAULT_PROJECT = "actionmill-runs"


def train(
    videos: PathLike,
    model: str | None = None,
    *,
    labels: PathLike | None = None,
    name: str | None = None,
    project: PathLike | None = None,
    label_pattern: str | None = None,
    fps: float | None = None,
) -> "TrainedModel":
    """Trains and scores a model on a folder of videos, as `actionmill train` does, and loads it.

    The folder holds a folder for each class, or label files; `labels` chooses one, which may lie
    elsewhere. `label_pattern` takes the labels from file names, and `fps` reads folders of frames.
    The model is `auto` or, if the table has segments with time between them, `auto-events`.
    """
    from actionmill.inference.model import load

    table, folder = (Path(path) if path else None for path in (labels, project))
    return load(
        build_report(
            Path(videos),
            model,
            labels=table,
            name=name,
            project=folder,
            label_pattern=label_pattern,
            fps=fps,
        )
    )


def build_report(
    videos: Path,
    model: str | None,
    *,
    labels: Path | None,
    name: str | None,
    project: Path | None,
    label_pattern: str | None,
    fps: float | None,
) -> Path:
    """Builds what is stale, prints the score and the paths, and returns the model's folder."""
    given = given_settings(label_pattern, fps)
    _check_sources(videos, labels)
    project = _find_project(videos.resolve(), project)
    dataset = _link_videos(videos, project, name)
    link_beside(project / RAW / dataset).unlink(missing_ok=True)
    if labels:
        link_beside(project / RAW / dataset).symlink_to(labels.resolve())
    if given:
        projects.set_label_settings(project, dataset, given)
    params = read_params(project / "params.yaml")
    listing = chosen_labels(scan(project / RAW / dataset, params.labels_of(dataset)))
    require_videos(listing)
    if skipped := undecodable(listing):
        print(
            printable(f"Skipped {len(skipped):,} file(s) that hold no video, such as {skipped[0]}.")
        )
    experiment = f"{dataset}_{model or _choose_model(listing)}"
    page = Path("reports", f"{experiment}.html")
    profile = params.runtime.profile
    options = [] if profile == Runtime().profile else ["--profile", profile]
    command = [sys.executable, "-m", "snakemake", *options, "--", str(page), "reports/index.html"]
    if subprocess.run(command, cwd=project, env=os.environ | {FRONT_VARIABLE: "1"}).returncode:
        raise InputError("Training stopped, for the reason above. Finished work is kept.")
    for line in describe(read_json(project / page.with_suffix(".json"))).splitlines():
        print(printable(line))
    print(printable(f"Model: {project / 'models' / experiment}"))
    print(printable(f"Report: {project / page}"))
    return project / "models" / experiment


def given_settings(label_pattern: str | None, fps: float | None) -> dict[str, object]:
    """Those of a dataset's label settings that the command line gives."""
    if fps is not None and not 0 < fps <= 100_000:
        raise InputError(f"--fps is {fps:g}. Give the frames per second, such as 25.")
    given: dict[str, object] = {"pattern": label_pattern, "fps": fps}
    return {key: value for key, value in given.items() if value}


def _choose_model(listing: Listing) -> str:
    from actionmill.datasets.recordings import default_model  # it imports SciPy

    model = default_model(get_layout(listing.root.name).read_within_limits(listing))
    if model != "auto":
        print(
            f"The labels mark segments with time between them, so this trains {model}, which finds "
            "such events in whole recordings. To classify the segments alone, give --model auto.",
            flush=True,
        )
    return model


def _check_sources(videos: Path, labels: Path | None) -> None:
    if not videos.is_dir():
        contents = get_layout("").contents
        raise InputError(f"There is no folder {videos}. Give one that holds {contents}.")
    require_videos(scan(videos, LabelSettings(fps=1)))  # the project may know the real frame rate
    check_label_file_exists(labels)


def _find_project(videos: Path, chosen: Path | None) -> Path:
    """The project here, or else one in a folder of its own, which is made on the first call."""
    if chosen is None and projects.is_project(Path()):
        chosen = Path()
    elif chosen is None:
        is_among_videos = Path.cwd().is_relative_to(videos)
        chosen = (videos.parent if is_among_videos else Path()) / _DEFAULT_PROJECT
    if chosen.resolve().is_relative_to(videos):
        raise InputError(
            f"The project {chosen.resolve()} would lie among the videos. Give the videos' own "
            "folder, or name another place with --project."
        )
    if not projects.is_project(chosen):
        projects.init(chosen)
    return chosen


def _link_videos(videos: Path, project: Path, name: str | None) -> str:
    """Returns the dataset's name. Without `name` it is the folder's, numbered if that is taken."""
    if name is not None and not is_valid_name(name):
        raise InputError(f"--name '{name}' may hold only letters, digits, spaces and _ . + -.")
    own = re.sub(r"[^\w .+-]", "-", Path(os.path.abspath(videos)).name)  # noqa: PTH100 (no links)
    own = own.lstrip(" .+-") or "videos"
    (project / RAW).mkdir(parents=True, exist_ok=True)
    for number in count(1):
        dataset = name or (own if number == 1 else f"{own}-{number}")
        link = project / RAW / dataset
        if link.exists() and link.samefile(videos):
            break
        # A public dataset's name brings its layout and its download, so it has to be asked for.
        if not os.path.lexists(link) and (name or not get_layout(dataset).can_fetch):
            link.symlink_to(videos.resolve(), target_is_directory=True)
            break
        if name:
            raise InputError(
                f"{link} stands for other videos. Choose another --name or, if they have moved, "
                "remove that link."
            )
    return dataset
