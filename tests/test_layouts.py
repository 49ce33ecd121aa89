import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from actionmill.config.settings import IndexSettings
from actionmill.datasets.layouts import require_layout
from actionmill.datasets.manifest import BY_SOURCE, Manifest
from actionmill.datasets.scan import Listing, scan
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError

HEADER = "label,youtube_id,time_start,time_end,split,is_cc\n"
TRAIN_ROWS = HEADER + '"air drumming",-aaaaaaaaaa,0,10,train,0\nzumba,bbbbbbbbb_b,5,15,train,0\n'
VAL_ROWS = HEADER + "zumba,ccccccccccc,0,10,val,0\n"


def clips_of(dataset, videos):
    return require_layout(dataset).read_clips(Listing(Path(), videos, []))


def kinetics_clips(folder, videos, tables):
    for name, text in tables.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return require_layout("kinetics400").read_clips(Listing(folder, videos, list(tables)))


def test_all_of_ucf11_is_split_by_group(real_data):
    paths = (real_data / "splits/ucf11-listing/listfile.txt").read_text().split()
    clips = clips_of("ucf11", [f"videos/UCF11_updated_mpg/{path}" for path in paths])
    assert [clip.group for clip in clips] == [path.rpartition("/")[0] for path in paths]
    manifest = Manifest(BY_SOURCE, 4, [clip._replace(sha256=clip.video) for clip in clips])
    index = build_index(manifest, {}, IndexSettings())
    assert (len(index.clips), len(index.classes)) == (require_layout("ucf11").size, 11)
    assert len({(clip.group, clip.subsets) for clip in index.clips}) == 11 * 25
    assert 0.17 < len(index.select(1, ["test"])) / 1600 < 0.23


@pytest.mark.parametrize(("dataset", "classes", "groups"), [("ucf11", 2, 2), ("ucf50", 6, 7)])
def test_real_samples(real_data, dataset, classes, groups):
    clips = require_layout(dataset).read_clips(scan(real_data / "samples" / dataset))
    assert len({clip.label for clip in clips}) == classes
    assert len({clip.group for clip in clips}) == groups
    assert {clip.subsets for clip in clips} == {("train",)}


@pytest.mark.parametrize(
    ("dataset", "path", "label", "group"),
    [
        ("ucf11", "a/walking/v_walk_dog_01/v_walk_dog_01_02.mpg", "walking", "v_walk_dog_01"),
        ("ucf11", "a/walking/v_walk_dog_01_02.avi", "walking", "v_walk_dog_01"),
        ("ucf11", "a/loose.mpg", "", ""),
        ("ucf50", "UCF50/Billiards/v_Billards_g03_c01.avi", "Billiards", "g03"),
        ("ucf50", "UCF50/loose.avi", "", ""),
    ],
)
def test_class_is_the_folder_and_not_the_name(dataset, path, label, group):
    [clip] = clips_of(dataset, [path])
    assert (clip.label, clip.group) == (label, label and f"{label}/{group}")


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace("\n", "\n;;;;;\n\n"),
        lambda text: text.replace("label,youtube_id", "Label,YouTube ID").replace(",", "\t"),
        lambda text: text.replace(",-", ",'-").replace(",", ", "),
    ],
)
def test_kinetics_accounts_for_every_row_and_file(tmp_path, resave):
    better, corrupted = (f"{top}/-aaaaaaaaaa_000000_000010.mp4" for top in ("replacement", "train"))
    tables = {"train.csv": resave(TRAIN_ROWS), "val.csv": VAL_ROWS, "test.csv": "youtube_id\nx"}
    clips = kinetics_clips(tmp_path, [better, corrupted, "val/zumba/ccccccccccc.mkv"], tables)
    assert [(clip.video, clip.label, *clip.subsets) for clip in clips] == [
        (better, "air drumming", "train"),
        ("train/bbbbbbbbb_b.mp4", "zumba", "train"),
        ("val/zumba/ccccccccccc.mkv", "zumba", "test"),
        (corrupted, "", ""),
    ]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, r"no train.csv. Save it as .*annotations/train.csv, from https://"),
        ({"train.csv": ""}, "no header with the columns label and youtube_id"),
        ({"train.csv": f"{TRAIN_ROWS}é".encode("latin-1")}, "Save it as CSV UTF-8"),
        ({"train.csv": TRAIN_ROWS.replace("-aaaaaaaaaa", "#NAME?")}, "line 2: .*spreadsheets"),
        ({"train.csv": TRAIN_ROWS + "zumba\n"}, "line 4: expected a label and a YouTube id"),
        ({"train.csv": VAL_ROWS}, "val.csv, line 2: ccccccccccc is already listed"),
    ],
)
def test_bad_kinetics_tables(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        kinetics_clips(tmp_path, [], {"val.csv": VAL_ROWS, **tables})


def test_official_kinetics_tables(real_data, tmp_path):
    tables = {path.name: path.read_bytes() for path in real_data.glob("splits/kinetics400/*.csv")}
    video = "0wR5jVB-WPk_000417_000427.mp4"
    clips = kinetics_clips(tmp_path, [video], {"train.csv": TRAIN_ROWS, **tables})
    assert Counter(clip.subsets for clip in clips) == {("train",): 2, ("test",): 19906}
    assert len({clip.label for clip in clips}) == 400
    assert [clip.label for clip in clips if clip.video == video] == ["abseiling"]


def test_planning_does_not_import_the_download_libraries():
    code = "import sys, actionmill.datasets.layouts; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rarfile", "requests"} & set(modules)
