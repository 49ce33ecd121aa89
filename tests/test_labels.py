"""Datasets that are labelled by a table or by lists."""

from pathlib import Path

import pytest

from actionmill.datasets import layouts, tables
from actionmill.datasets.manifest import build_manifest
from actionmill.errors import InputError

VIDEOS = ["a/x.mp4", "b/x.mp4", "a/x.avi", "long one.MOV", "走る.mp4"]
CLEAN = """video,label,split,group,start,end
a/x.mp4,jump,train,ann,,
b/x.mp4,jump,test,bo,,
a/x.avi,sit down,train,,,
long one.MOV,sit down,val,,0,75.5
long one.MOV,jump,val,,75.5,3700
走る.mp4,jump,train,ann,,
"""


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put({name: name for name in VIDEOS})


def put(files):
    for name, content in files.items():
        path = Path("data/raw/mine", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def clips_with(files):
    put(files)
    return {
        clip.name: (clip.label, clip.subsets[0], clip.group)
        for clip in build_manifest("mine", None).clips
    }


def test_clean_table():
    assert clips_with({"labels.csv": CLEAN}) == {
        "a/x.mp4": ("jump", "train", "ann"),
        "b/x.mp4": ("jump", "test", "bo"),
        "a/x.avi": ("sit down", "train", "a/x.avi"),
        "long one.MOV#t=0.0,75.5": ("sit down", "val", "long one.MOV"),
        "long one.MOV#t=75.5,3700.0": ("jump", "val", "long one.MOV"),
        "走る.mp4": ("jump", "train", "ann"),
    }


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace("75.5", "75,5"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "My videos, by label,,\n,,,\n" + text.replace("\n", ",\n,,,,,\n\n"),
        lambda text: "\n".join('"' + row.replace(",", '","') + '"' for row in text.splitlines()),
        lambda text: text.replace("video,label", "File Name,Class").replace("end", "End (s)"),
        lambda text: text.replace("jump,test", "JUMP,Test").replace("a/x.mp4", "A\\X.MP4"),
        lambda text: text.replace("b/x.mp4", "C:\\Users\\me\\b\\x.mp4").replace("る.mp4", "る"),
        lambda text: text.replace("a/x.avi", "./a/x.avi").replace("b/x", "mine/b/x"),
        lambda text: (
            text.replace("75.5", "1:15.5").replace("3700", "01:01:40").replace(",0,", ",,")
        ),
        lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.splitlines()),
        lambda text: text + text + "Total,,,,77,3775",
        lambda text: text.replace("75.5", "7.55E+01"),
    ],
)
def test_table_as_people_save_it_gives_the_same_clips(retype):
    assert clips_with({"labels.csv": retype(CLEAN)}) == clips_with({"labels.csv": CLEAN})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "no header with the columns video and label"),
        ("a/x.mp4,1,2", "more than a video and one label"),
        (CLEAN.encode("cp932"), "not in UTF-8"),
        (CLEAN.replace("test", "tset"), "line 3: the split is 'tset'"),
        (CLEAN.replace("3700", "70"), "line 6: the end, 70 s, is not after the start"),
        (CLEAN.replace("3700", "soon"), "line 6: end is 'soon'"),
        (CLEAN.replace("3700", '"3,700"'), "end is '3,700'"),
        (CLEAN.replace("a/x.mp4", "x.mp4"), "could be a/x.mp4 or b/x.mp4"),
        (CLEAN.replace("b/x.mp4", "a/x.mp4"), "line 3: a/x.mp4 is already listed"),
        (CLEAN.replace("b/x.mp4", ""), "line 3 names no video"),
        ("video,label\na/x.mp4,run,fast", "line 2: it has more cells than the header"),
        ('video,label\na/x.mp4,"run\nb/x.mp4,sit\n', "never closed"),
        ("video,label,Label\n", "two columns for label"),
    ],
)
def test_table_that_is_wrong_or_ambiguous(table, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        clips_with({"labels.csv": table})


def test_missing_video_is_not_taken_for_its_namesake_and_unlisted_ones_have_no_label():
    put({"labels.csv": "c/x.avi,jump\na/x.mp4,sit\n"})
    clips = {clip.video: clip for clip in build_manifest("mine", None).clips}
    assert (clips["c/x.avi"].sha256, clips["a/x.avi"].label) == ("", "")
    assert clips["a/x.mp4"].is_cached


def test_mmaction_lists_with_a_label_map():
    clips = clips_with(
        {
            "ann/mine_train_list_videos.txt": "a/x.mp4 0\nlong one.MOV 1\n",
            "ann/mine_val_list_videos.txt": "b/x.mp4 1\n",
            "ann/label_map.txt": "jump\nsit down\n",
        }
    )
    assert [clips[name][:2] for name in ("a/x.mp4", "long one.MOV", "b/x.mp4")] == [
        ("jump", "train"),
        ("sit down", "train"),
        ("sit down", "val"),
    ]


def test_slowfast_lists_take_their_class_names_from_the_folders():
    tested = "/data/b/x.mp4 7\n"
    clips = clips_with({"train.csv": "/data/a/x.mp4 3\n", "val.csv": tested, "test.csv": tested})
    assert (clips["a/x.mp4"][:2], clips["b/x.mp4"][:2]) == (("a", "train"), ("b", "test"))


def test_notes_beside_class_folders_are_no_lists():
    assert (
        clips_with({"training notes.txt": "mind the light", "labels.txt": "a\nb"})["b/x.mp4"][0]
        == "b"
    )


def test_limits(monkeypatch):
    monkeypatch.setattr(layouts, "MAX_CLIPS", 5)
    with pytest.raises(InputError, match="6 clips, and the limit is 5"):
        clips_with({"labels.csv": CLEAN})
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 100)
    with pytest.raises(InputError, match="over the limit"):
        clips_with({})
