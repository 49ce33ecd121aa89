import os
from collections import Counter
from pathlib import Path

import pytest

from actionmill.config.settings import IndexSettings
from actionmill.datasets.index import Index
from actionmill.datasets.manifest import Manifest, build_manifest, find_deleted_videos
from actionmill.datasets.public.hmdb51_ucf101 import read_hmdb51, read_ucf101
from actionmill.datasets.scan import Listing, scan
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(dataset, files):
    """Creates files; one given without content holds its own name."""
    for name, content in (files if isinstance(files, dict) else {f: f for f in files}).items():
        path = Path("data/raw", dataset, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else os.fsencode(content))


def index_of(dataset, rejected=None):
    return build_index(build_manifest(dataset, None), rejected or {}, IndexSettings())


def whole_index(real_data, lists, read):
    listing = scan(real_data / "splits" / lists)
    clips = [clip._replace(sha256=clip.video) for clip in read(listing)]
    return build_index(Manifest("official", 4, clips), {}, IndexSettings())


def assert_sources_stay_apart(index, split):
    subsets = {(clip.group, clip.subsets[split]) for clip in index.clips if clip.subsets[split]}
    assert len(subsets) == len({group for group, _ in subsets})


def test_official_hmdb51(real_data):
    index = whole_index(real_data, "testTrainMulti_7030_splits", read_hmdb51)
    assert (len(index.clips), len(index.classes)) == (6766, 51)
    assert sum(not any(clip.subsets) for clip in index.clips) == 395
    for split in range(3):
        subsets = Counter(clip.subsets[split] for clip in index.clips)
        assert (subsets["train"] + subsets["val"], subsets["test"], subsets[""]) == (
            3570,
            1530,
            1666,
        )
        assert 0.1 < subsets["val"] / 3570 < 0.16
        assert_sources_stay_apart(index, split)


def test_official_ucf101(real_data):
    index = whole_index(real_data, "ucfTrainTestlist", read_ucf101)
    assert (len(index.clips), len(index.classes)) == (13320, 101)
    assert [len(index.select(split, ["test"])) for split in (1, 2, 3)] == [3783, 3734, 3696]
    assert len({clip.group for clip in index.clips}) == 2525
    for split in range(3):
        assert_sources_stay_apart(index, split)


UCF_TRAIN = (
    "Pushups/v_PushUps_g08_c01.avi 1\r\nRun/v_Run_g08_c01.avi 2\r\nRun/v_Run_g09_c01.avi 2\r\n"
)


@pytest.mark.parametrize(
    "retype",
    [
        str,
        lambda text: "\ufeff" + text.replace("\r\n", "\n\n"),
        lambda text: text.replace(" ", "\t").replace("/", "\\"),
        lambda text: text.replace(" ", ";") + ";\n",
    ],
)
def test_partial_ucf101_accounts_for_every_clip(retype):
    put(
        "ucf101",
        {"l/trainlist01.txt": retype(UCF_TRAIN), "l/testlist01.txt": "Run/v_Run_g01_c01.avi"},
    )
    put(
        "ucf101",
        ["flat/v_PushUps_g08_c01.avi", "flat/v_Run_g01_c01.MP4", "v_Run_g08_c01.avi", "x.avi"],
    )
    index = index_of("ucf101", {"v_Run_g08_c01.avi": "cut"})
    assert [(clip.label, clip.subsets[0]) for clip in index.clips] == [
        ("Pushups", "train"),
        ("Run", "test"),
    ]
    assert [(row.video, row.status) for row in index.left_out] == [
        ("Run/v_Run_g09_c01.avi", "missing"),
        ("v_Run_g08_c01.avi", "rejected"),
        ("x.avi", "unassigned"),
    ]


def test_hmdb51_flags_and_sources():
    names = ["#a_(b)_run_f_1.avi", "-film_run_run_f_1.avi", "-film_run_run_u_2.avi"]
    put("hmdb51", {"run_test_split2.txt": "".join(f"{n} {f} \n" for f, n in enumerate(names))})
    put("hmdb51", [f"run/{name}" for name in names])
    assert [(clip.group, clip.subsets) for clip in build_manifest("hmdb51", None).clips] == [
        ("run/#a_(b)", ("", "", "")),
        ("run/-film_run", ("", "train", "")),
        ("run/-film_run", ("", "test", "")),
    ]


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({}, "no official split lists. Unpack them to data/raw/ucf101/ucfTrainTestlist"),
        ({"trainlist01.txt": "\n<html>"}, r"trainlist01.txt, line 2: expected Class/file.avi"),
        ({"trainlist01.txt": ""}, "trainlist01.txt is empty"),
        (
            {"trainlist01.txt": "A/a.avi 1", "testlist01.txt": "A/a.avi"},
            "a.avi in both train and test",
        ),
    ],
)
def test_bad_lists(lists, message):
    put("ucf101", {"A/a.avi": "x", **lists})
    with pytest.raises(InputError, match=message):
        build_manifest("ucf101", None)


def test_class_folders_with_awkward_names():
    videos = ["a b/#1_a(b)_[c]!.avi", "a b/it's a&b;c.AVI", "a b/deep/v1.2{x}.avi", "=SUM(1)/x.mp4"]
    videos += ["=SUM(1)/x.avi", "'走る/x.mp4", "'走る/caf\udce9,\n.mov"]
    put("mine", [f"wrapper/{name}" for name in videos])
    put("mine", ["wrapper/a b/.x.avi", "__MACOSX/a/x.avi", "wrapper/notes.txt", "loose.mp4"])
    Path("data/raw/mine/wrapper/a b/loop").symlink_to("..")
    index = index_of("mine")
    assert sorted(clip.video for clip in index.clips) == sorted(
        f"wrapper/{name}" for name in videos
    )
    assert index.classes == ["'走る", "=SUM(1)", "a b"]
    assert [row.video for row in index.left_out] == ["loose.mp4"]

    index.write(Path("index.csv"))
    assert Index.read(Path("index.csv")).clips == [clip._replace(size=0) for clip in index.clips]
    assert b",=SUM" not in Path("index.csv").read_bytes()


def test_folders_named_for_subsets_are_no_classes():
    put(
        "mine",
        [f"{subset}/{label}/x.mp4" for subset in ("Train", "valid", "test") for label in "ab"],
    )
    index = index_of("mine")
    assert (index.protocol, index.classes) == ("given", ["a", "b"])
    assert [clip.subsets[0] for clip in index.clips if clip.label == "a"] == [
        "train",
        "test",
        "val",
    ]


def test_spellings_of_one_class_folder_are_one_class():
    put("mine", ["train/Café/x.mp4", "test/cafe\u0301/x.mp4", "train/b/x.mp4"])
    assert len(index_of("mine").classes) == 2


def test_train_can_be_a_class():
    put("mine", ["train/x.mp4", "bus/x.mp4"])
    assert index_of("mine").classes == ["bus", "train"]


def test_default_shares_are_70_10_20_by_source():
    put(
        "mine",
        [f"{c}/v_{c}_g{g:02}_c{n:02}.avi" for c in "ab" for g in range(10) for n in range(4)],
    )
    index = index_of("mine")
    assert Counter(clip.subsets[0] for clip in index.clips) == {"train": 56, "val": 8, "test": 16}
    assert_sources_stay_apart(index, 0)


def test_replacement_that_keeps_size_and_time_is_seen():
    put("mine", {"a/x.mp4": "one"})
    path, before = Path("data/raw/mine/a/x.mp4"), build_manifest("mine", None)
    stat = path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert build_manifest("mine", before).clips[0].sha256 != before.clips[0].sha256


def test_unchanged_videos_are_not_hashed_again(monkeypatch):
    put("mine", ["a/x.mp4"])
    before = build_manifest("mine", None)
    monkeypatch.delattr("actionmill.storage.files.file_digest")
    assert build_manifest("mine", before) == before


def test_only_videos_that_are_really_gone_count_as_vanished():
    put("mine", ["a/moved.mp4", "a/replaced.mp4", "b/deleted.mp4", "b/unplugged.mp4"])
    before, root = build_manifest("mine", None), Path("data/raw/mine")
    (root / "a/moved.mp4").rename(root / "b/moved.mp4")
    (root / "a/replaced.mp4").write_text("new")
    (root / "b/deleted.mp4").unlink()
    (root / "b/unplugged.mp4").unlink()
    (root / "b/unplugged.mp4").symlink_to("nowhere")
    assert find_deleted_videos(before, build_manifest("mine", before)) == [
        "b/deleted.mp4",
        "b/unplugged.mp4",
    ]


def test_listing_follows_links(tmp_path):
    put("elsewhere", ["x.mp4"])
    Path("mine").mkdir()
    Path("mine/a").symlink_to(tmp_path / "data/raw/elsewhere")
    assert scan(Path("mine")) == Listing(Path("mine"), ["a/x.mp4"], [])


def test_shards_grow_in_step_with_the_clips():
    put("mine", [f"{number % 2}/{number}.mp4" for number in range(5 * 256)])
    assert build_manifest("mine", None).shards == 5
