import os
import re
import shutil
import time
from threading import Thread

import joblib
import pytest
import timm
import torch
from safetensors.torch import save_file

from actionmill.storage.files import read_csv
from hosting import Host, rar_of
from projects import ENVIRONMENT, REPORTS, coloured_video

RETRAIN = {"train": 1, "score": 1, "report": 1}
OWN = REPORTS[1]
ENORMOUS_FRAMES = "from actionmill.workflow.plan import cost; cost._BYTES_PER_PIXEL = 1e12"


def test_first_run(built_project):
    data = {"manifest": 1, "frames": 4, "tiles": 4, "index": 1}
    assert built_project.first_work == data | dict.fromkeys(RETRAIN, 2)
    report = built_project.report()
    assert (report["top1"], report["top5"], report["published"]) == (100, None, None)
    assert report["videos"] == {
        "listed": 10,
        "used": 10,
        "unassigned": 0,
        "missing": 0,
        "rejected": 0,
    }
    assert [(split["n_train"], split["n_test"]) for split in report["splits"]] == [(8, 2)]
    assert built_project.report("my_set_mini")["reduced"]
    index = read_csv(built_project.root / "data/index/my_set.csv")
    assert list(index[0]) == ["video", "start", "end", "label", "group", "split1"]
    assert not list(built_project.root.rglob("hacked"))


def test_nothing_to_do_whatever_the_file_times_and_comments(project):
    shutil.rmtree(project.root / ".snakemake")
    project.edit("own.py", "# colour alone", "")
    project.edit("params.yaml", "1e-2", "0.010")
    project.set("runtime.workers", 1)
    for age, path in enumerate(sorted(project.root.rglob("*"), reverse=True)):
        os.utime(path, (1e9 + age, 1e9 + age))
    assert project.pending() == {}


@pytest.mark.parametrize(
    ("key", "value", "jobs"),
    [
        ("models.mini.train.lr", 0.02, RETRAIN),
        ("models.hdca.options.alpha", 0, RETRAIN),
        ("models.own.test.clips", 1, {"score": 1, "report": 1}),
        ("models.mini.inputs.super_image.frames", 9, {"tiles": 4, **RETRAIN}),
        ("index.test_fraction", 0.4, {"index": 1, **dict.fromkeys(RETRAIN, 2)}),
        ("frames.max_fps", 9, {"frames": 4, "tiles": 4, "index": 1, **dict.fromkeys(RETRAIN, 2)}),
    ],
)
def test_a_setting_redoes_only_what_uses_it(project, key, value, jobs):
    project.set(key, value)
    assert project.pending() == jobs


def test_edit_to_a_models_code_retrains_it_alone_and_keeps_the_old_one(project):
    before = project.weights()
    project.edit("own.py", "nn.Tanh()", "nn.ReLU()")
    assert project.work_to_build() == RETRAIN
    assert project.weights() != before
    project.edit("own.py", "nn.ReLU()", "nn.Tanh()")
    assert "took the same run from models/replaced" in project.run("snakemake", OWN)
    assert project.weights() == before


def test_equal_runs_are_shared(project):
    project.set("models.twin", {"base": "own", "test": {"clips": 1}})
    project.run("snakemake", "reports/my_set_twin.json")
    assert "epoch" not in (project.root / "logs/train/my_set_twin/split1.log").read_text()
    assert project.weights("my_set_twin") == project.weights()


def test_one_more_video_rebuilds_one_shard_per_stage(project):
    coloured_video(project.root / "data/raw/my_set/green/new.avi", 1, 9)
    data = {"manifest": 1, "frames": 1, "tiles": 1, "index": 1}
    assert project.work_to_build(REPORTS[0]) == data | RETRAIN
    assert project.report("my_set_mini")["videos"]["used"] == 11
    assert project.pending() == RETRAIN


def test_old_outputs_do_not_pass_as_current_even_if_dated_in_the_future(project, built_project):
    project.set("models.own.train.epochs", 3)
    project.build(OWN)
    for folder in ("models", "reports"):
        shutil.rmtree(project.root / folder)
        shutil.copytree(built_project.root / folder, project.root / folder)
        for path in (project.root / folder).rglob("*"):
            os.utime(path, (time.time() + 9999,) * 2)
    assert project.snakemake() == RETRAIN
    assert project.report()["splits"][0]["training"]["epochs"] == 3


def test_edited_report_is_rebuilt(project):
    project.edit(OWN, '"top1": 100', '"top1": 99')
    assert project.snakemake() == {"report": 1}
    assert project.report()["top1"] == 100


def test_deleted_shards_are_rebuilt_only_when_needed(project):
    shutil.rmtree(project.root / "data/tiles")
    for shard in project.root.glob("data/frames/*/*/*.h5"):
        shard.unlink()
    assert project.pending() == {}
    project.set("models.own.test.clips", 1)
    assert project.snakemake() == {"frames": 4, "score": 1, "report": 1}


def test_damaged_shard_is_rebuilt_and_retrains_nothing(project):
    shard = next(project.root.glob("data/frames/*/*/0001.h5"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-100])
    assert project.snakemake() == {"frames": 1, "report": 2}
    assert shard.read_bytes() == whole


def test_forced_training_is_scored_in_the_same_call(project):
    assert project.snakemake(OWN, "--forcerun", "train") == RETRAIN
    assert project.snakemake(OWN, "--force") == {"report": 1}


def test_failed_retraining_keeps_the_model_but_not_its_report(project):
    before = project.weights()
    project.set("models.own.train.lr", 1e38)
    assert "Lower the model's train.lr" in project.run("snakemake", OWN, fails=True)
    assert "diverged" in (project.root / "logs/train/my_set_own/split1.log").read_text()
    assert project.weights() == before
    assert not (project.root / OWN).exists()
    project.set("models.own.train.lr", 0.1)
    assert project.snakemake() == {"report": 1}


def test_cores_that_do_not_exist_are_not_used(project):
    project.set("frames.max_fps", 10)
    output = project.run("snakemake", "--cores", "999", OWN, "--printshellcmds")
    running = peak = 0
    for started in re.findall(r"^Execute (\d+) jobs|^Finished job", output, re.MULTILINE):
        running += int(started or -1)
        peak = max(peak, running)
    assert 1 <= peak <= joblib.cpu_count()
    threads, workers = re.search(r"(\d+) thread\(s\), (\d+) loader", output).groups()
    assert int(threads) + int(workers) == joblib.cpu_count()


def test_vanished_videos_need_confirming(project):
    (project.root / "data/raw/my_set/green/-dash.avi").unlink()
    assert "actionmill forget 'my_set'" in project.run("snakemake", OWN, fails=True)
    assert (project.root / OWN).exists()
    assert "Dropped 1 video" in project.run("actionmill", "forget", "my_set")
    assert project.pending()["frames"] == 1


def test_unplugged_drive_stops_the_run_but_absent_videos_do_not(project):
    shutil.rmtree(project.root / "data/raw/my_set")
    (project.root / "data/raw/my_set").symlink_to("nowhere")
    assert "data/raw/my_set is a link to nowhere" in project.run("snakemake", OWN, fails=True)
    assert (project.root / OWN).exists()
    (project.root / "data/raw/my_set").unlink()
    assert project.pending() == {}
    project.set("frames.max_fps", 10)
    assert "no videos in data/raw/my_set" in project.run("snakemake", OWN, fails=True)


def test_unreadable_videos_are_listed_and_too_many_stop_the_run(project):
    (project.root / "data/raw/my_set/green/empty.mp4").touch()
    (project.root / "data/raw/my_set/green/page.mp4").write_text("<html>")
    output = project.run("snakemake", OWN, fails=True)
    assert "index.max_unreadable" in output
    assert "green/empty.mp4: the file is empty" in output
    project.set("index.max_unreadable", 0.5)
    project.build(OWN)
    report = project.report()
    assert (report["videos"]["listed"], report["videos"]["rejected"]) == (12, 2)
    assert list(report["unreadable"]) == ["green/empty.mp4", "green/page.mp4"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reports/my_set_mimi.json"], "no model 'mimi'. Did you mean 'mini'?"),
        (["reports/my_set_hdca_x.json"], "no model 'hdca_x'. Did you mean 'hdca'?"),
        (["reports/hmdb_hdca.json"], "Did you mean 'hmdb51'?"),
        (["reports/kinetics400_hdca.json"], "set downloads.kinetics400 to true"),
        (["reports/my_set_own+kfld.json"], "no protocol and no seed. Did you mean 'kfold'?"),
        (["reports/studies/leek.json"], "no study 'leek'"),
        ([OWN, "--config", "lr=1"], "params.yaml alone"),
    ],
)
def test_mistakes_stop_the_run_before_any_job(project, arguments, message):
    output = project.run("snakemake", *arguments, fails=True)
    assert message in output
    assert output.splitlines()[-1].startswith("Error: ")


def test_official_lists_give_the_mean_over_splits_of_a_partial_dataset(project):
    root = project.root / "data/raw/hmdb51"
    for channel, label in enumerate(["red", "green", "blue"]):
        names = [f"film{number}_{label}_f_0.avi" for number in range(6)]
        for seed, name in enumerate(names[:5]):
            coloured_video(root / label / name, channel, 9 * seed)
        for split, flags in enumerate(["111201", "022112", "111112"], 1):
            lines = [f"{name} {flag} \n" for name, flag in zip(names, flags, strict=True)]
            (root / f"{label}_test_split{split}.txt").write_text("".join(lines))
    project.build("reports/hmdb51_own.json")
    report = project.report("hmdb51_own")
    counts = [(split["split"], split["n_train"], split["n_test"]) for split in report["splits"]]
    assert counts == [(1, 9, 3), (2, 6, 6)]
    assert (report["top1"], report["protocol"], report["partial"]) == (100, "official", True)
    assert (report["videos"]["used"], report["videos"]["missing"]) == (15, 3)


def test_long_run_prints_its_cost_first(project):
    project.set("models.hdca.train.epochs", 100_000)
    output = project.run("snakemake", "--dry-run", "reports/my_set_hdca.json")
    assert re.search(r"Estimated cost of my_set_hdca: .* days on \d+ CPU cores", output)


def test_two_stream_models_get_their_own_flow_and_follow_their_weights_file(project):
    def save_weights():
        save_file(timm.create_model("test_resnet").state_dict(), project.root / "w.safetensors")

    torch.manual_seed(0)
    save_weights()
    backbone = {"name": "test_resnet", "weights": "w.safetensors", "pretrained": True}
    shared = {
        "inputs": {
            "stills": {"size": 32},
            "flow": {"size": 32, "frames": 2, "method": "farneback"},
        },
        "options": {"rgb": backbone, "flow": dict(backbone)},
        "train": {"epochs": 2},
    }
    project.set("models.twostream", shared)
    project.set("models.dualstream", shared)
    targets = ["reports/my_set_twostream.json", "reports/my_set_dualstream.json"]
    assert project.work_to_build(*targets) == {"flow": 8, "tiles": 8, **dict.fromkeys(RETRAIN, 2)}
    two, dual = (project.report(f"my_set_{name}stream")["splits"][0] for name in ("two", "dual"))
    assert (two["n_train"], two["n_val"], two["pathways"]["rgb"]) == (8, 0, 100)
    assert sum(dual["stream_weights"].values()) == pytest.approx(1)

    project.set("models.twostream.inputs.flow.method", "tvl1")
    assert project.pending(*targets) == {"flow": 4, **RETRAIN}
    save_weights()
    assert project.pending(targets[1]) == RETRAIN


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("resnet81", "reports/my_set_twostream.json", "timm has no model 'resnet81'"),
        ("resnet81", "reports/demo_twostream.json", "timm has no model 'resnet81'"),
        ("test_resnet", "data_my_set", "could not be downloaded"),
    ],
)
def test_backbone_is_checked_before_any_job(project, monkeypatch, tmp_path, name, target, message):
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_OFFLINE", "1")
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_CACHE", str(tmp_path / "hub"))
    project.set("models.twostream.options", {"rgb": {"name": name}, "flow": {"name": name}})
    project.set("experiments.main", ["my_set_twostream"])
    shutil.rmtree(project.root / "logs")
    assert message in project.run("snakemake", target, fails=True)
    assert not list(project.root.glob("logs/*/*"))


@pytest.mark.parametrize("target", ["reports/ucf50_hdca.json", "data_ucf50"])
def test_disk_and_cost_are_checked_after_a_download(project, tmp_path, target):
    video = coloured_video(tmp_path / "x.avi", 0, 0).read_bytes()
    names = [f"UCF50/{c}/v_{c}_g0{group}_c01.avi" for c in ("Red", "Green") for group in range(5)]
    project.edit("Snakefile", "from actionmill", f"{ENORMOUS_FRAMES}\nfrom actionmill")
    project.set("models.hdca.train.epochs", 100_000)
    project.set("experiments.main", ["ucf50_hdca"])
    project.set("datasets", ["ucf50"])
    with Host() as host:
        host.files = {"ucf50/UCF50.rar": rar_of(dict.fromkeys(names, video))}
        Thread(target=host.serve_forever, daemon=True).start()
        project.set("downloads.mirror", host.url)
        output = project.run("timeout", "40", "snakemake", target, fails=True)
        host.shutdown()
    assert "The shards need about" in output
    assert "Estimated cost of ucf50_hdca" in output
    assert not (project.root / "data/frames/ucf50").exists()
    assert len(list(project.root.glob("data/raw/ucf50/**/*.avi"))) == 10


def test_one_command_downloads_a_dataset_and_builds_a_study_on_it(project, tmp_path):
    videos = {
        f"UCF50/{label}/v_{label}_g0{group}_c0{clip}.avi": coloured_video(
            tmp_path / "x.avi", channel, 9 * (3 * group + clip)
        ).read_bytes()
        for channel, label in enumerate(["Red", "Green"])
        for group in range(5)
        for clip in range(3)
    }
    project.set("models.twin", {"base": "own"})
    project.set("studies.leak", ["ucf50_own", "ucf50_twin"])
    with Host() as host:
        host.files = {"ucf50/UCF50.rar": rar_of(videos)}
        Thread(target=host.serve_forever, daemon=True).start()
        project.set("downloads.mirror", host.url)
        output = project.run("snakemake", "--cores", "32", "reports/studies/leak.json")
        host.shutdown()
    assert output.count("took the same run") == 2  # the twin's model and its scores
    rows = project.report("studies/leak")["rows"]
    assert [(row["protocol"], row["n_test_with_sibling_in_training"]) for row in rows] == [
        ("by-source", 0),
        ("by-source", 0),
    ]
    assert (
        "| ucf50 | twin | by-source | 100.0 |"
        in (project.root / "reports/studies/leak.md").read_text()
    )
    assert project.pending("reports/studies/leak.json") == {}
    assert project.pending("data/index/ucf50/random.csv") == {"index": 1}
    leaking = project.build("reports/ucf50_own+random.json")
    assert "Split 1: 6 of 6 test clips have a same-source clip" in " ".join(leaking["notes"])
