import re
import subprocess
import sys
import zipfile

import numpy as np

from actionmill.models.catalog import Catalog
from actionmill.workflow.project import template
from projects import ENVIRONMENT, Project


def test_new_project_runs_the_demo(tmp_path):
    Project(tmp_path).run("actionmill", "init", "new")
    project = Project(tmp_path / "new")
    listed = Catalog(project.root / "params.yaml").params.listed
    assert listed == ("demo_hdca-tiny", "demo_twostream-tiny")
    assert project.work_of("dvc", "repro", "demo")["fetch"] == 1
    assert len(list(project.root.glob("logs/tensorboard/*/split1/events.*"))) == 2
    assert min(project.report(name)["top1"] for name in listed) >= 90
    weights = project.report("demo_twostream-tiny")["splits"][0]["stream_weights"]
    assert weights["flow"] > weights["rgb"]  # no single frame gives the class away
    assert project.snakemake("all") == {}
    printed = project.run("snakemake", "demo")
    for name in (*listed, "index"):
        assert f"Report: reports/{name}.html" in printed
    assert "demo_hdca-tiny" in project.run("dvc", "metrics", "show")
    assert project.work_of("actionmill", "record", listed[0]) == {}
    for recorded in ("data/frames/demo", "models/demo_hdca-tiny"):
        assert recorded in (project.root / "dvc.lock").read_text()


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "exists already" in Project(tmp_path).run("actionmill", "init", ".", fails=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_planning_and_the_data_stages_import_no_torch(project):
    stages = ", ".join(
        f"actionmill.workflow.stages.{name}" for name in ("frames", "derived", "index", "report")
    )
    script = (
        f"import sys, actionmill.cli.app, {stages}\n"
        "from actionmill.workflow.plan.session import Session\n"
        "Session(set, 1).data_targets('my_set')\n"
        "print(bool({'torch', 'matplotlib'} & sys.modules.keys()))"
    )
    assert project.run(sys.executable, "-c", script) == "False\n"


def test_wheel_holds_the_project_files(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=template(), env=ENVIRONMENT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = "from actionmill.workflow.project import *; print(rules_file()); init(Path('p'))"
    rules = Project(tmp_path / "site").run(sys.executable, "-c", script).strip()
    assert rules == str(tmp_path / "site/actionmill/template/workflow/rules/all.smk")
    assert (tmp_path / "site/actionmill/report/templates/page.css").exists()
    assert "hdca-tiny" in Catalog(tmp_path / "site/p/params.yaml").model_names
    assert f"numpy=={np.__version__}\n" in (tmp_path / "site/p/requirements.txt").read_text()
    assert "hardlink" in (tmp_path / "site/p/.dvc/config").read_text()
    for name in "report/templates/page.css", "models/recipes.yaml", "py.typed":
        assert (tmp_path / "site/actionmill" / name).exists()


def test_help_imports_no_torch(tmp_path):
    output = Project(tmp_path).run(sys.executable, "-X", "importtime", "-m", "actionmill", "--help")
    assert "predict" in output
    assert not re.search(r"\| +(torch|numpy)$", output, re.MULTILINE)


def test_a_run_prints_its_results_and_leaves_the_detail_to_the_logs(project):
    command = "snakemake", "reports/my_set_own.json", "--forcerun", "train"
    printed = project.run(*command)
    assert "own on my_set: top-1 100.0%" in printed
    assert len(printed.splitlines()) <= 12
    assert "epoch 15/15" in (project.root / "logs/train/my_set_own/split1.log").read_text()
    assert "rule train:" in max(project.root.glob(".snakemake/log/*")).read_text()
    full = project.run(*command[:-1], "report", "--printshellcmds")
    assert "rule report:" in full
    assert "report/my_set_own: own on my_set" in full


def test_a_terminal_shows_bars_with_the_time_left(project):
    project.set("models.own.train.epochs", 300)
    on_a_terminal = "import pty; pty.spawn(['snakemake', 'reports/my_set_own.json'])"
    shown = project.run("env", "TERM=xterm", "NO_COLOR=1", sys.executable, "-c", on_a_terminal)
    assert re.search(r"train my_set_own split1, training .* \d+% \d:\d\d:\d\d", shown)
    assert "top-1 100.0%" in shown
