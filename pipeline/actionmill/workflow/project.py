"""Making a project, and changing what it records."""

import copy
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from actionmill.config.params import read_params
from actionmill.config.validation import read_yaml
from actionmill.datasets.layouts import RAW, get_layout
from actionmill.datasets.manifest import (
    build_manifest,
    find_deleted_videos,
    load_manifest,
    manifest_path,
)
from actionmill.datasets.scan import VIDEO_SUFFIXES, scan
from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.runtime.versions import requirements
from actionmill.storage.files import replacing, write_text
from actionmill.workflow.jobs import SHARD_STAGES
from actionmill.workflow.plan.experiment import split_experiment
from actionmill.workflow.plan.study import experiments_of

_COPIED = [
    "Snakefile",
    "dvc.yaml",
    "params.yaml",
    *(f"profiles/{name}/config.yaml" for name in ("default", "slurm")),
]
_GIT_IGNORED = [
    *("/logs/*", "/reports/**/*.html"),
    *(f"/data/{name}/*" for name in ("raw", "manifest", "index", *SHARD_STAGES)),
    *("/models/*_*/", "/models/replaced/"),
]


def current_catalog() -> Catalog:
    """The settings of the project in the current folder, or a new project's if there is none."""
    own = Path("params.yaml")
    return Catalog(own if own.exists() else template() / own)


def template() -> Path:
    """Where the project files are: inside the installed package, or around it in a checkout."""
    packaged = Path(__file__).parents[1] / "template"
    return packaged if packaged.is_dir() else Path(__file__).parents[3]


def rules_file() -> str:
    return str(template() / "workflow" / "rules" / "all.smk")


def is_project(folder: Path) -> bool:
    snakefile = folder / "Snakefile"
    return snakefile.is_file() and b"actionmill" in snakefile.read_bytes()


def init(folder: Path) -> None:
    if taken := [name for name in _COPIED if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already. Choose another folder.")
    if shutil.which("git") is None:
        raise InputError("DVC needs git, which is not installed. Install it and try again.")
    for name in _COPIED:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template() / name, folder / name)
    if not (folder / "requirements.txt").exists():
        write_text(folder / "requirements.txt", requirements())
    (folder / RAW).mkdir(parents=True, exist_ok=True)
    _prepend(folder / ".gitignore", _gitignore_lines(folder))
    _prepend(folder / ".dvcignore", ["*.partial"])
    with _editing(folder / "params.yaml") as params:
        params["experiments"]["main"] = []
        params["experiments"]["studies"].clear()
        del params["datasets"][:]
    if not (folder / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    if not (folder / ".dvc").exists():
        _run("dvc", "init", "--quiet", folder=folder)
        shutil.copyfile(template() / ".dvc/config", folder / ".dvc/config")


def _gitignore_lines(folder: Path) -> Iterator[str]:
    """Patterns for what actionmill writes, except for the user's files that they would match."""
    yield from ("/.snakemake/", "/.work/", "/dvc_plots/")
    for pattern in _GIT_IGNORED:
        own = [path for path in sorted(folder.glob(pattern[1:])) if not _is_dataset(path, folder)]
        # Naming the folder itself also covers a link to another disk.
        yield pattern if own else pattern.removesuffix("/*")
        for path in own:
            yield "!/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path.relative_to(folder).as_posix())


def _is_dataset(path: Path, project: Path) -> bool:
    if path.parent != project / RAW:
        return False
    if path.is_file():
        return path.suffix.lower() in VIDEO_SUFFIXES
    listing = scan(path)
    return bool(listing.videos) or not listing.others or get_layout(path.name).can_fetch


def _prepend(path: Path, lines: Iterable[str]) -> None:
    """Later lines of an ignore file win, so the user's own keep their effect."""
    existing = path.read_bytes() if path.exists() else b""
    with replacing(path) as partial:
        partial.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)) + existing)


def record(names: list[str]) -> None:
    """Lists experiments and studies in params.yaml and has DVC version them, built if stale."""
    catalog = Catalog()
    studies = [name for name in names if "_" not in name]
    compared = [
        n for study in studies for row in experiments_of(study, catalog).values() for n in row
    ]
    with_page = {*(name for name in names if "_" in name), *catalog.params.experiments.main}
    lists = {
        name: "main" if name in with_page else "compared"
        for name in [*names, *compared]
        if name not in studies
    }
    datasets = list(dict.fromkeys(split_experiment(name, catalog)[0] for name in lists))
    if "compared" in lists.values():
        _add_stage_without_pages()
    with _editing(Path("params.yaml")) as params:
        listed = params.setdefault("experiments", {})
        for name, kind in (lists | dict.fromkeys(studies, "studies")).items():
            for other in {"demo", "compared"} - {kind}:
                if name in listed.get(other, []):
                    listed[other].remove(name)
            if name not in listed.setdefault(kind, []):
                listed[kind].append(name)
        params.setdefault("datasets", []).extend(
            d for d in datasets if d not in catalog.params.datasets
        )
    # `dvc repro` would start Snakemake once for each stage.
    targets = [
        f"reports/{name}.{'html' if kind == 'main' else 'json'}" for name, kind in lists.items()
    ]
    targets += [*(f"data_{each}" for each in datasets), *["studies"] * bool(studies)]
    _run("snakemake", "--profile", catalog.params.runtime.profile, "--", *targets, folder=Path())
    for stage, dataset in product(SHARD_STAGES, datasets):
        Path("data", stage, dataset).mkdir(parents=True, exist_ok=True)
    stages = [f"{kind}@{dataset}" for dataset in datasets for kind in ("data", "shards")]
    stages += [*(f"{kind}@{name}" for name, kind in lists.items()), *["studies"] * bool(studies)]
    _run("dvc", "commit", "--force", *stages, folder=Path())


def _add_stage_without_pages() -> None:
    """Only when it is needed, because DVC refuses a stage whose list params.yaml lacks."""
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    if "compared" not in stages:
        stage = copy.deepcopy(stages["main"]["do"])
        stage["cmd"] = stage["cmd"].replace(".html", ".json")
        stage["outs"] = [
            each for each in stage["outs"] if not re.search(r"\.html|page\.stamp", str(each))
        ]
        with _editing(Path("dvc.yaml")) as pipeline:
            pipeline["stages"]["compared"] = {"foreach": "${experiments.compared}", "do": stage}


def set_label_settings(project: Path, dataset: str, settings: dict[str, object]) -> None:
    """Writes what the command line gave into params.yaml, where Snakemake and DVC find it."""
    with _editing(project / "params.yaml") as params:
        params["labels"] = params.get("labels") or {}
        params["labels"].setdefault(dataset, {}).update(settings)


def forget(dataset: str) -> list[str]:
    """Drops the videos that are gone from a dataset's manifest, and returns them."""
    stored = load_manifest(dataset)
    current = build_manifest(dataset, stored, read_params().labels_of(dataset))
    if current is None:
        raise InputError(f"There are no videos in {RAW / dataset}, so its manifest stays as it is.")
    current.write(manifest_path(dataset))
    return find_deleted_videos(stored, current) if stored else []


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    """A YAML file's content, written back with its comments."""
    yaml = YAML()
    yaml.width = 1000
    content = yaml.load(path)
    yield content
    with replacing(path) as partial:
        yaml.dump(content, partial)


def _run(program: str, *arguments: str, folder: Path) -> None:
    # Its stages call snakemake by name, also when this environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-m", program, *arguments]
    if subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}).returncode:
        raise InputError(f"{program} failed, for the reason above.")
