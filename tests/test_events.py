"""`auto-events` and clips with several labels, on squares that appear in an empty scene."""

import json
import shutil
import socket
import threading
import time
from contextlib import chdir
from itertools import islice
from unittest import mock

import numpy as np
import pytest
from typer.testing import CliRunner

import actionmill
from actionmill.cli.app import app
from actionmill.datasets.clips import Clip
from actionmill.datasets.recordings import has_time_between_segments
from actionmill.errors import InputError
from actionmill.inference import watch
from actionmill.models.encoders import windows
from actionmill.models.encoders.base import Encoder
from actionmill.video.live import LiveSource
from media import encode_quickly
from test_auto import TINY, save_tiny_encoder

REPORT, MODEL = "reports/yard_auto-events.json", "models/yard_auto-events"
FPS, SECONDS = 25, 32
BLUE = "<b>blue</b>"


def scene(events, seconds=SECONDS):
    frames = np.full((round(seconds * FPS), 32, 32, 3), 140, np.uint8)
    for label, start, end in events:
        half, colour = (np.s_[:16], (255, 0, 0)) if label == "red" else (np.s_[16:], (0, 0, 60))
        frames[start * FPS : end * FPS, half] = colour
    return frames


def events_of(number):
    """The last two overlap."""
    return [
        ("red", 2 + number, 6 + number),
        (BLUE, 12, 15 + number % 2),
        ("red", 21, 29),
        (BLUE, 25, 29),
    ]


@pytest.fixture(scope="module")
def built(built_project, tmp_path_factory):
    project = built_project.copy_to(tmp_path_factory.mktemp("events") / "project")
    folder, rows = project.root / "data/raw/yard", ["video,label,start,end", "quiet.avi,None,,"]
    for number in range(4):
        encode_quickly(folder / f"day{number}.avi", scene(events_of(number)))
        rows += [
            f"day{number}.avi,{label},{start},{end}" for label, start, end in events_of(number)
        ]
    encode_quickly(folder / "quiet.avi", scene([], 10))
    encode_quickly(folder / "unlabelled.avi", scene([("red", 1, 5)], 10))
    (folder / "labels.csv").write_text("\n".join(rows))
    save_tiny_encoder(project.root / "tiny")
    project.set("models.auto-events.inputs.features", {"vjepa2": None, "tiny": TINY["tiny"]})
    project.set("models.auto.inputs.features", TINY)
    project.set("index.folds", 3)
    project.build(REPORT.replace("json", "html"))
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy_to(tmp_path / "project")


@pytest.fixture(scope="module")
def model(built):
    return actionmill.load(built.root / MODEL)


def command(project, *arguments):
    with chdir(project.root), mock.patch("actionmill.runtime.devices.configure_process"):
        return CliRunner().invoke(app, list(map(str, arguments)))


def assert_near(found, expected):
    found = sorted((each.label, each.start, each.end) for each in found)
    assert [each[0] for each in found] == [each[0] for each in sorted(expected)]
    np.testing.assert_allclose([e[1:] for e in found], [e[1:] for e in sorted(expected)], atol=1.5)


def test_recordings_are_cross_validated_and_overlapping_events_are_found(built):
    report = built.report("yard_auto-events")
    scores = report["events"]
    assert report["classes"] == [BLUE, "red"]
    assert min(scores["map"], scores["frame_accuracy"]) > 85
    assert scores["recall"] == {BLUE: 100, "red": 100}
    assert scores["false_alarms_per_hour"] == {BLUE: 0, "red": 0}
    assert scores["hours"] == pytest.approx((4 * SECONDS + 10) / 3600)
    assert 1 < scores["delay_seconds"]["red"] < 5
    assert report["left_out"] == {"unlabelled.avi": "the table has no row for it"}
    for each in report["recordings"]:
        card = json.loads((built.root / MODEL / f"split{each['split']}/model.json").read_text())
        assert each["video"] not in card["trained_on"]
    page = (built.root / REPORT).with_suffix(".html").read_text()
    assert page.count('class="timeline"') == 5
    assert BLUE not in page


def test_timeline_of_a_test_recording_is_what_was_scored(built):
    tested = built.report("yard_auto-events")["recordings"][0]
    model = actionmill.load(built.root / MODEL, tested["split"])
    found = sorted(model.timeline(built.root / "data/raw/yard" / tested["video"]))
    assert [list(each[:3]) for each in found] == [each[:3] for each in tested["found"]] != []
    assert [e[3] for e in found] == pytest.approx([e[3] for e in tested["found"]], abs=1e-3)


def test_new_labels_encode_nothing_and_a_wrong_one_is_played_on_the_page(project):
    project.edit("data/raw/yard/labels.csv", "quiet.avi,None,,", "quiet.avi,red,2,6")
    assert "features" not in project.work_to_build(REPORT.replace("json", "html"))
    missed = {"kind": "missed", "video": "quiet.avi", "start": 2, "end": 6, "label": "red"}
    assert missed | {"probability": None} in project.report("yard_auto-events")["mistakes"]
    assert "<video" in (project.root / REPORT).with_suffix(".html").read_text()


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (["day0.avi,red,2,6,train", "day0.avi,red,21,29,test"], "day0.avi has rows in both"),
        (["day0.avi,red,2,6,", "day0.avi,red,21,29,"], "Label a second recording"),
        (["day0.avi,red,50,150,train", "day1.avi,red,3,7,test"], "but day0.avi is 32.0 s long"),
    ],
)
def test_tables_that_cannot_be_scored_honestly_are_refused(project, rows, said):
    table = project.root / "data/raw/yard/labels.csv"
    table.write_text("\n".join(["video,label,start,end,split", *rows]))
    with pytest.raises(InputError, match=said):
        project.build(REPORT)


def test_printed_events_of_one_class_are_a_label_table(project):
    videos = project.root / "data/raw/yard"
    (videos / "unlabelled.avi").rename(project.root / "unlabelled.avi")
    printed = command(project, "predict", MODEL, videos, "--csv", "--threshold", f"{BLUE}=1")
    assert f"In {videos}/day0.avi: 2 × red (0:00:12.0)" in printed.stderr
    (project.root / "unlabelled.avi").rename(videos / "unlabelled.avi")
    (videos / "labels.csv").write_text(printed.stdout)
    report = project.build(REPORT)
    assert (report["classes"], report["videos"]["tested"]) == (["red"], 5)
    assert report["events"]["found"] == {"red": 8}


def test_subtitles_elan_and_probabilities(built, tmp_path):
    video, table = built.root / "data/raw/yard/day0.avi", tmp_path / "p.csv"
    subtitles = command(built, "predict", MODEL, video, "--vtt", "--probabilities", table).stdout
    assert subtitles.startswith("WEBVTT\n\n00:00:0")
    assert (subtitles.count(" --> "), subtitles.count("&lt;b&gt;blue")) == (4, 2)
    rows = table.read_text().splitlines()
    assert (rows[0], len(rows)) == (f"video,start,end,{BLUE},red", 1 + SECONDS)
    elan = [
        row.split("\t")
        for row in command(built, "predict", MODEL, video, "--elan").stdout.splitlines()
    ]
    assert [row[0] for row in elan] == ["Tier", "red", BLUE, "red", BLUE]
    entry = json.loads(command(built, "predict", MODEL, video, "--json").stdout)[0]
    assert entry["totals"]["red"] == {"count": 2, "seconds": pytest.approx(12, abs=3)}
    assert (
        "Did you mean 'red'"
        in command(built, "predict", MODEL, video, "--threshold", "rde=.5").stderr
    )


def test_a_stream_reports_each_event_soon_after_its_end_and_skips_a_still_scene(model):
    stream, ended, events = model.stream(fps=FPS), [], [("red", 5, 9), (BLUE, 40, 44)]
    with mock.patch.object(
        Encoder, "encode_segment", autospec=True, side_effect=Encoder.encode_segment
    ) as encode:
        for number, frame in enumerate(scene(events, 60)):
            for change in stream.push(frame):
                if change.kind == "end":
                    assert number / FPS - change.end < 3
                    ended.append(change)
    assert stream.close() == []
    assert_near(ended, events)
    assert encode.call_count < 15
    with pytest.raises(InputError, match="uint8 RGB"):
        stream.push(np.zeros((32, 32)))


def test_a_model_of_clips_streams_its_timeline(built):
    model, video = (
        actionmill.load(built.root / "models/my_set_own"),
        built.root / "data/raw/yard/day0.avi",
    )
    stream = model.stream(fps=FPS, window=4)
    changes = [
        c for frame in actionmill.read_video(video) for c in stream.push(frame)
    ] + stream.close()
    expected = [each[:3] for each in model.timeline(video, window=4) if each.label != "unknown"]
    assert [each[1:4] for each in changes if each.kind == "end"] == expected != []


@pytest.fixture
def camera(tmp_path):
    """A loopback server that sends a short stream and hangs up, twice."""
    content = encode_quickly(
        tmp_path / "feed.ts", scene([("red", 3, 7)], 12), FPS, "mpegts"
    ).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for _ in range(2):
                with server.accept()[0] as client:
                    client.sendall(content)

        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"


def test_watch_reconnects_after_a_dropped_stream(model, camera, monkeypatch):
    monkeypatch.setattr(watch, "_SECONDS_BETWEEN_TRIES", 0.2)
    said = []
    first, second = islice(watch.watch(model, camera, None, said.append), 1, 4, 2)
    assert_near([first], [("red", 3, 7)])
    assert second.start > first.start
    assert second.end - second.start == pytest.approx(first.end - first.start)
    assert said == [f"Watching {camera}.", f"{camera} has stopped. Trying to reconnect.", said[0]]


def test_watch_skips_windows_when_it_falls_behind(model, camera, monkeypatch):
    clock, skipped, said, encode = [1.0], [], [], windows.WindowEncoder.encode

    def slowly(self, window, *, skip):
        skipped.append(skip)
        time.sleep(0.1 * (len(skipped) == 1))  # meanwhile the frames arrive
        clock[0] += 0 if skip else 4
        return encode(self, window, skip=skip)

    monkeypatch.setattr(windows.WindowEncoder, "encode", slowly)
    monkeypatch.setattr(watch, "time", mock.Mock(monotonic=lambda: clock[0]))
    monkeypatch.setattr(LiveSource, "may_return", False)
    list(watch.watch(model, camera, None, said.append))
    assert 0.5 < np.mean(skipped) < 0.9
    assert sum("windows are skipped" in each for each in said) == 1


def test_watch_on_a_file_and_on_what_is_not_there(built, model):
    video = built.root / "data/raw/yard/day1.avi"
    lines = list(map(json.loads, command(built, "watch", MODEL, video).stdout.splitlines()))
    ended = [(each["start"], each["end"], each["label"]) for each in lines if each["kind"] == "end"]
    assert ended == [each[:3] for each in model.timeline(video)] != []
    assert (
        "typo.mp4 cannot be read: No such file" in command(built, "watch", MODEL, "typo.mp4").stderr
    )
    assert str(LiveSource("rtsp://me:p@ss@camera/1?token=x")) == "rtsp://camera/1"


@pytest.mark.parametrize(
    ("spans", "expected"),
    [([(0, 2), (5, 7)], True), ([(0, 9), (2, 4), (5, 7), (9, None)], False), ([(3, 5)], False)],
)
def test_time_between_segments_means_events(spans, expected):
    clips = [Clip("a.mp4", ("fall",), "", (), *span) for span in spans]
    assert has_time_between_segments(clips) is expected


def test_clips_with_several_labels(project):
    folder, rows = project.root / "data/raw/both", ["video,group,label"]
    for number in range(18):
        labels = [["red"], [BLUE], ["red", BLUE]][number % 3]
        frames = scene([(label, 0, 1) for label in labels], 0.4)
        frames[:, :, :2] = 30 * (number // 3)  # marks the day, so that no clip passes for a copy
        name = encode_quickly(folder / f"{number}.avi", frames).name + f",day{number // 3}"
        # One row with a semicolon, or a row for each label.
        rows += (
            [f"{name},{'; '.join(labels)}"] if number % 2 else [f"{name},{each}" for each in labels]
        )
    (folder / "labels.csv").write_text("\n".join(rows))
    report = project.build("reports/both_auto.html")
    assert report["labels"]["count"] == {BLUE: 12, "red": 12}
    for figure in "average_precision", "f1":  # guessing gives 67 and at most 80
        assert min(report["labels"][figure].values()) > 85
    model = actionmill.load(project.root / "models/both_auto")
    assert [sorted(model.predict(folder / f"{n}.avi").labels) for n in (0, 2)] == [
        ["red"],
        [BLUE, "red"],
    ]
    with pytest.raises(InputError, match=r"several labels .* use the model auto"):
        project.build("reports/both_mini.json")


def test_one_command_picks_auto_events_and_the_overview_lists_it(project):
    shutil.rmtree(project.root / "reports")
    output = project.run("actionmill", "train", "data/raw/yard")
    assert "so this trains auto-events" in output
    assert "red: 8 of 8 found, with 0.0 false alarms an hour." in output
    project.run("snakemake", "reports/index.html")
    assert "auto-events on yard: mAP" in (project.root / "reports/index.html").read_text()
