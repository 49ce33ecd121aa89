import os
from pathlib import Path

import pytest
from hypothesis import settings
from ruamel.yaml import YAML

pytest.register_assert_rewrite("projects")
from projects import ENVIRONMENT, SLURM, Project  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Each parallel worker keeps to one core: torch's threads crawl when they share theirs.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])


@pytest.fixture(scope="session")
def real_data():
    """The folder of real videos and official lists; docs/development.md gives its layout."""
    folder = os.environ.get("ACTIONMILL_TEST_DATA")
    if not folder:
        pytest.skip("set ACTIONMILL_TEST_DATA to a folder of real videos")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def built_project(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("built") / "project")
    project.first_work = project.snakemake()
    return project


@pytest.fixture
def project(built_project, tmp_path):
    """A copy of a project in which Snakemake has built two experiments."""
    return built_project.copy_to(tmp_path / "a project")


@pytest.fixture
def cluster(project, monkeypatch):
    """The same, with a profile that submits to the SLURM of tests/slurm.sh."""
    path = os.pathsep.join([str(SLURM / "bin"), ENVIRONMENT["PATH"]])
    monkeypatch.setitem(ENVIRONMENT, "PATH", path)
    file, yaml = project.root / "profiles/slurm/config.yaml", YAML()
    quick = {"slurm-status-command": "squeue", "slurm-init-seconds-before-status-checks": 2}
    yaml.dump({**yaml.load(file), **quick, "retries": 1}, file)
    return project
