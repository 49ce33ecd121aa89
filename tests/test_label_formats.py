"""Each tool's and dataset's label files give the same clips as a plain table does."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from actionmill.config.settings import LabelSettings
from actionmill.datasets.manifest import build_manifest
from actionmill.errors import InputError
from actionmill.workflow.dataset_check import findings
from media import drifting_texture, encode_quickly

ROOT = Path("data/raw/mine")
SEGMENTS = {"rec 1.avi#t=0.4,2.0": ("hop",), "rec 1.avi#t=3.2,5.6": ("wave",)}
WHOLE = {"rec 1.avi": ("hop",), "rec2.avi": ("wave",)}


@pytest.fixture(scope="module")
def six_seconds(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "video.avi"
    return encode_quickly(path, drifting_texture(150, (32, 32))).read_bytes()


@pytest.fixture
def read(tmp_path, monkeypatch, six_seconds):
    monkeypatch.chdir(tmp_path)

    def clips_with(files, videos=("rec 1.avi", "rec2.avi"), show="labels", **settings):
        for name, content in (dict.fromkeys(videos, six_seconds) | files).items():
            (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, dict | list) else content
            (ROOT / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        clips = build_manifest("mine", None, LabelSettings(**settings)).clips
        shown = {"labels": lambda c: c.labels, "split": lambda c: (c.label, *c.subsets)}[show]
        return {clip.name: shown(clip) for clip in clips if clip.is_cached}

    return clips_with


def table(header, first, second):
    return f"File,label,{header}\nrec 1.avi,hop,{first}\nrec 1.avi,wave,{second}\n"


def workbook(*rows):
    pd.DataFrame(rows).to_excel(
        file := io.BytesIO(), header=False, index=False, engine="xlsxwriter"
    )
    return file.getvalue()


def studio_task(video, *annotations):
    made = [{"result": results} for results in annotations]
    return {"id": 1, "data": {"video": f"/data/upload/3/0a1b2c3d-{video}"}, "annotations": made}


def timeline(label, start, end):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"type": "timelinelabels", "from_name": "actions", "value": value}


def choice(label):
    return {"type": "choices", "from_name": "kind", "value": {"choices": [label]}}


CVAT = "<annotations><meta><task><source>rec 1.avi</source></task></meta>{}</annotations>"
TRACK = '<track label="{}"><box frame="{}" outside="0"/><box frame="{}" outside="1"/></track>'
TAG = '<image id="{}"><tag label="{}"/></image>'
ELAN = """<ANNOTATION_DOCUMENT><HEADER>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/rec%201.avi" TIME_ORIGIN="200"/></HEADER><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="200"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="1800"/>
<TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="3000"/><TIME_SLOT TIME_SLOT_ID="d" TIME_VALUE="5400"/>
</TIME_ORDER><TIER TIER_ID="legs"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">
<ANNOTATION_VALUE>hop</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="wave"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="2" TIME_SLOT_REF1="c" TIME_SLOT_REF2="d">
<ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
VIA_ATTRIBUTES = {"1": {"aname": "Activity", "options": {"0": "hop", "1": "wave"}}}
BORIS_EVENTS = [
    (0.4, "hop", "START"),
    (2, "hop", "STOP"),
    (3.2, "wave", "START"),
    (5.6, "wave", "STOP"),
]

WITH_SEGMENTS = {
    "elan.csv": table("Begin Time - ss.msec,End Time - ss.msec", "0.4,2", "3.2,5.6"),
    "stamps.csv": table("start_timestamp,stop_timestamp", "0:00:00.4,0:02", "3.2,00:00:05.60"),
    "duration.csv": table("onset,duration", "0.4,1.6", "3.2,2.4"),
    "offset.csv": table("offset,length", "0.4,1.6", "3.2,2.4"),
    "ms.csv": table("startMs,endMs", "400,2000", "3200,5600"),
    "frames.csv": table("start (frame),end (frame)", "10,50", "80,140"),
    "frames-and-seconds.csv": table(
        "start_frame,stop_frame,tstart,tend", "1,2,.4,2", "3,4,3.2,5.6"
    ),
    "timecode.csv": table("In,Out", "00:00:00:10,00:00:02:00", "00:00:03:05,00:00:05:15"),
    "unicode.txt": table("start,end", "0.4,2", "3.2,5.6").replace(",", "\t").encode("utf-16"),
    "book.xlsx": workbook(
        ["Week 1", "", "", ""],
        ["video", "class", "start", "end"],
        ["rec 1", "hop", 0.4, 2],
        ["rec 1", "wave", 3.2, 5.6],
    ),
    "rec 1.csv": "start;end;behaviour\n0,4;2;hop\n3,2;5,6;wave\n",
    "rec 1.txt": "0.400000\t2.000000\thop\n3.200000\t5.600000\twave\n",
    "elan-export.txt": (
        "legs\t\t00:00:00.400\t0.4\t00:00:02.000\t2.0\t00:00:01.600\t1.6\thop\trec 1.eaf\n"
        "arms\t\t00:00:03.200\t3.2\t00:00:05.600\t5.6\t00:00:02.400\t2.4\twave\trec 1.eaf\n"
    ),
    "studio.json": [studio_task("rec_1.avi", [timeline("hop", 11, 50), timeline("wave", 81, 140)])],
    "studio-min.json": [
        {
            "video": "s3://bucket/rec 1.avi",
            "x": [timeline(*each)["value"] for each in [("hop", 11, 50), ("wave", 81, 140)]],
        }
    ],
    "tracks.xml": CVAT.format(TRACK.format("hop", 10, 50) + TRACK.format("wave", 80, 140)),
    "tags.xml": CVAT.format(
        "".join(
            [
                *(TAG.format(n, "hop") for n in range(10, 50)),
                *(TAG.format(n, "wave") for n in range(80, 140)),
            ]
        )
    ),
    "session.eaf": ELAN,
    "via.json": {
        "attribute": VIA_ATTRIBUTES,
        "file": {"7": {"fname": "rec 1.avi"}},
        "view": {"2": {"fid_list": [7]}},
        "metadata": {
            "a": {"vid": "2", "z": [0.4, 2], "xy": [], "av": {"1": "0"}},
            "b": {"vid": "2", "z": [3.2, 5.6], "xy": [], "av": {"1": "1"}},
        },
    },
    "via.csv": (
        f"# Exported using VGG Image Annotator\n# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES)}\n"
        "# CSV_HEADER = metadata_id,file_list,flags,"
        "temporal_coordinates,spatial_coordinates,metadata\n"
        '"a","[""rec 1.avi""]",0,"[0.4,2]","[]","{""1"":""0""}"\n'
        '"b","[""rec 1.avi""]",0,"[3.2,5.6]","[]","{""1"":""1""}"\n'
    ),
    "aggregated.tsv": (
        "Behavior\tBehavior type\tStart (s)\tStop (s)\tMedia file name\n"
        "hop\tSTATE\t0.400\t2.000\tC:/lab/rec 1.avi\nwave\tSTATE\t3.200\t5.600\tC:/lab/rec 1.avi\n"
    ),
    "tabular.csv": "Time,Behavior,Status,Media file path\n"
    + "".join(f"{time},{name},{status},/lab/rec 1.avi\n" for time, name, status in BORIS_EVENTS),
    "project.boris": {
        "behaviors_conf": {"0": {"code": "hop", "type": "State event"}},
        "observations": {
            "one": {
                "file": {"1": ["/lab/rec 1.avi"], "2": []},
                "time offset": 10,
                "events": [[10 + time, "", name, "", ""] for time, name, _ in BORIS_EVENTS],
            }
        },
    },
    "activity_net.json": {
        "database": {
            "rec 1": {
                "subset": "training",
                "annotations": [
                    {"segment": [0.4, 2], "label": "hop"},
                    {"segment": [3.2, 5.6], "label": "wave"},
                ],
            }
        }
    },
    "charades.csv": "id,subject,actions,length\nrec 1,X,hop 0.4 2;wave 3.2 5.6,6\nrec2,Y,,6\n",
    "epic.csv": (
        "narration_id,video_id,start_timestamp,stop_timestamp,verb,verb_class\n"
        "0,rec 1,00:00:00.40,00:00:02.00,hop,0\n1,rec 1,00:00:03.20,00:00:05.60,wave,1\n"
    ),
}


@pytest.mark.parametrize("name", WITH_SEGMENTS)
def test_segments(read, name):
    assert read({name: WITH_SEGMENTS[name]}) == SEGMENTS


NUMBERED = "rec 1.avi 1\nrec2.avi 2\n"


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": "file_name,label,duration\nrec 1.avi,hop,6\nrec2.avi,wave,6\n"},
        {
            "metadata.jsonl": '{"file_name": "rec 1.avi", "label": "hop"}\n'
            '{"file_name": "rec2.avi", "label": "wave"}'
        },
        {"Tabelle1.csv": "id;Datei;class\n1;rec 1;hop\n2;rec2;wave\n"},
        {"labels.csv": "video,gesture\nrec 1.avi,hop\nrec2.avi,wave\n"},
        {"truth.json": {"rec 1.avi": "hop", "rec2.avi": "wave"}},
        {"a.csv": "video,label\nrec 1,hop\n", "b.csv": "video,label\nrec2,wave\nrec 1,hop"},
        {"something-train.csv": "rec 1;hop\nrec2;wave\n"},
        {
            "train.json": [
                {"id": "rec 1", "label": "up", "template": "[hop]"},
                {"id": "rec2", "label": "hi", "template": "wave"},
            ],
            "labels.json": {"hop": "0", "wave": "1"},
        },
        {
            "studio.json": [
                studio_task("rec_1.avi", [choice("hop")]),
                studio_task("rec2.avi", [choice("wave")], [choice("wave")]),
            ]
        },
        {
            "k.csv": "label,youtube_id,time_start,time_end,split\n"
            "hop,rec 1,50,60,train\nwave,rec2,7,17,val"
        },
        {"train.txt": NUMBERED, "label_map.txt": "1: hop\n2: wave\n3: spin\n"},
        {"train.txt": NUMBERED, "classInd.txt": "2 wave\n1 hop\n"},
        {"train.txt": NUMBERED, "classes.csv": "name,id\nhop,1\nwave,2\n"},
        {"train.txt": NUMBERED, "classes.txt": "hop\nwave\n"},
        {"train.txt": NUMBERED, "classes.txt": "spin\nhop\nwave\n"},
        {"train.txt": NUMBERED, "label_map.json": {"hop": 1, "wave": 2}},
    ],
    ids=" ".join,
)
def test_whole_videos(read, files):
    assert read(files) == WHOLE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", table("start,end", "10,50", "80,140"), "'start' and 'end' reach 50 s, but rec 1"),
        ("x.csv", table("time", "1", "4"), "column 'time' looks like a time"),
        ("x.csv", table("Anfang,Ende", "0,1", "2,3\nrec2,hop,4,5"), "'Anfang' looks like a time"),
        ("x.csv", table("start (frame),duration", "1,2", "3,4"), "'duration' has no unit"),
        ("x.csv", "video,a,b\nrec 1,u,p\nrec2,u,q\nrec3.avi,v,q", "no column headed label"),
        ("x.csv", table("when", "0:01-0:02", "3.2 - 5"), "'when' looks like a time"),
        ("x.csv", table("probability", "0.9", "0.1"), "a model's guesses"),
        ("annotations.pkl", b"\x80\x04", "looks like labels"),
        ("x.json", [studio_task("rec2.avi", [choice("a")], [choice("b")])], "disagree"),
        ("x.json", [{"annotations": [{"result": 3}]}], "looks like Label Studio"),
        ("x.eaf", '<!DOCTYPE a [<!ENTITY b SYSTEM "c">]><a>&b;</a>', "declares XML entities"),
        ("x.csv", "Time,Behavior,Status,Media file\n1,hop,START,rec2.avi", "never stops"),
        ("x.xlsx", b"PK", "cannot be read"),
    ],
)
def test_file_that_is_ambiguous_stops_the_run(read, name, content, message):
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        read({name: content})


def test_two_files_that_disagree_need_a_choice(read):
    files = {"old.csv": "video,label\nrec2,sit", "new.csv": "video,label\nrec 1,hop\nrec2,wave"}
    with pytest.raises(InputError, match=r"new.csv and old.csv label rec2.avi differently"):
        read(files)
    assert read({}, ignore="old.csv") == WHOLE
    Path(f"{ROOT}.labels").symlink_to((ROOT / "old.csv").resolve())
    assert read({}) == {"rec2.avi": ("sit",)}


def test_columns_and_classes_from_the_settings(read):
    text = "Datei,Art,Anfang,Ende\nrec 1,Hops,0.4,2\nrec 1,wave,3.2,5.6\nrec2,junk,0,1\n"
    columns = {"video": "Datei", "label": "Art", "start": "Anfang", "end": "Ende"}
    assert (
        read({"x.csv": text}, columns=columns, classes={"hop": "hops"}, leave_out="junk")
        == SEGMENTS
    )
    with pytest.raises(InputError, match=r"no class 'hopps'. Did you mean 'Hops'"):
        read({}, columns=columns, classes={"hop": ["hopps"]})


def test_files_that_hold_no_labels_leave_the_class_folders(read):
    videos = [f"{label}/{label}{n}.avi" for label in ("hop", "wave") for n in range(3)]
    files = {
        "hashes.txt": "".join(f"{hash(video):x}  {video}\n" for video in videos),
        "files.txt": "\n".join(videos),
        "info.csv": "video,duration,fps\n" + "".join(f"{v},6,{25 + len(v)}\n" for v in videos),
        "hop/hop1.txt": "0 0.5 0.5 0.1 0.2\n",
        "README.md": "See hop/hop0.avi.",
        "hop/hop0.json": {"title": "a hop", "formats": [{"id": 1}]},
    }
    assert read(files, videos) == {video: (video.partition("/")[0],) for video in videos}


def test_table_of_more_clips_adds_to_the_class_folders(read):
    videos = ["hop/a.avi", "wave/b.avi", "new/c.avi", "new/unseen.avi"]
    files = {"next.csv": "video,label,probability,labelled_by\nc.avi,hop,0.5,model\n"}
    assert read(files, videos) == {
        "hop/a.avi": ("hop",),
        "wave/b.avi": ("wave",),
        "new/c.avi": ("hop",),
    }


def test_ucf_lists_under_another_name_keep_their_splits(read):
    files = {
        "lists/classInd.txt": "1 Hop\n2 Wave\n",
        "lists/trainlist01.txt": "Hop/a.avi 1\nWave/c.avi 2\n",
        "lists/testlist01.txt": "Hop/b.avi\n",
        "lists/trainlist02.txt": "Hop/b.avi 1\n",
        "lists/testlist02.txt": "Hop/a.avi\nWave/c.avi\n",
    }
    assert read(files, ["Hop/a.avi", "Hop/b.avi", "Wave/c.avi"], "split") == {
        "Hop/a.avi": ("Hop", "train", "test"),
        "Hop/b.avi": ("Hop", "test", "train"),
        "Wave/c.avi": ("Wave", "train", "test"),
    }


@pytest.mark.parametrize(
    ("layout", "names", "subsets"),
    [
        ("{subset}/{label}", ["Training", "Test set"], ["train", "test"]),
        ("all/{subset}/videos/{label}", ["train", "valid", "eval"], ["train", "val", "test"]),
        ("{label}/{subset}", ["trainSet", "eval", "testing"], ["train", "val", "test"]),
        ("{label}/{subset}", ["day1", "test"], ["train", "test"]),
        ("mine_{subset}/{label}", ["train", "test"], ["train", "test"]),
        ("{label}_{subset}", ["train", "test"], ["train", "test"]),
    ],
)
def test_subset_folders(read, layout, names, subsets):
    expected = {
        f"{layout.format(subset=name, label=label)}/x.avi": (label, subset)
        for name, subset in zip(names, subsets, strict=True)
        for label in ("hop", "wave")
    }
    assert read({}, expected, "split") == expected


def test_classes_that_sound_like_subsets(read):
    videos = {"train station/a.avi": ("train station",), "test drive/b.avi": ("test drive",)}
    assert read({}, videos) == videos


def test_labels_in_file_names(read):
    videos = ["hop_ann_01.avi", "sit_down_bo_02.avi"]
    found = read({}, videos[:1], pattern="{label}_{group}_*")
    assert found == {videos[0]: ("hop",)}
    with pytest.raises(InputError, match="could be 'sit' or 'sit_down'"):
        read({}, videos, pattern="{label}_{group}_*")


def test_decoder_decides_what_is_a_video(read, six_seconds, capsys):
    others = {"hop/go.mod": "module x", "hop/Thumbs.db": b"\0" * 999, "hop/a.nfo": "text\n" * 999}
    videos = {"hop/MOV1.MOD": ("hop",), "wave/dvr": ("wave",)}
    assert read(others, videos) == videos
    report = "\n".join(findings(ROOT, "auto-events", None, {}))
    assert "Labels from: class folders. The first rows:\n  hop/MOV1.MOD | hop\n" in report
    assert "neither video nor labels: 3\n  hop/Thumbs.db" in report
