"""Footage of one source must not reach two subsets unnoticed. These run the index stage."""

import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import ffmpeg
import numpy as np
import pytest

from actionmill.config.settings import FrameSettings, IndexSettings
from actionmill.datasets.clips import Clip
from actionmill.datasets.duplicates.fingerprints import Fingerprints, find_seen_copies
from actionmill.datasets.duplicates.sources import Links
from actionmill.datasets.index import Index, index_files
from actionmill.datasets.labels.reading import read_labelled_clips
from actionmill.datasets.manifest import Manifest, build_manifest, manifest_path
from actionmill.datasets.scan import scan
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError
from actionmill.storage.files import DigestMemo
from actionmill.storage.shards.layout import ShardSet
from actionmill.workflow.jobs import Context, FramesJob, IndexJob
from actionmill.workflow.stages import frames as frames_stage
from actionmill.workflow.stages import index as index_stage
from media import encode, encode_quickly
from projects import Project

RAW, INDEX = Path("data/raw/mine"), Path("data/index/mine.csv")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(scene, take=0):
    """A figure that crosses the backdrop of a scene."""
    rng = np.random.default_rng(scene)
    blobs = rng.uniform(0, 60, (20, 26, 1)) + rng.uniform(30, 190, (2, 1, 3)).repeat(10, axis=0)
    frames = np.repeat(cv2.resize(blobs.astype(np.uint8), (160, 120))[None], 8, axis=0)
    path = np.linspace(*np.random.default_rng([scene, take]).uniform(10, 110, (2, 2)), 8)
    for frame, centre in zip(frames, path.astype(int), strict=True):
        cv2.circle(frame, centre.tolist(), 6, (255, 255, 255), cv2.FILLED)
    return frames


def add(name, frames):
    encode_quickly(RAW / name, frames)
    return name


def run_index(header=None, rows=()):
    if header:
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (RAW / "labels.csv").write_text("\n".join(lines))
    manifest = build_manifest("mine", None)
    manifest.write(manifest_path("mine"))
    # Readers keep shards open, so each run gets its own.
    shards = ShardSet(Path(f"frames{len(list(Path().glob('frames*')))}").absolute(), 1)
    frames_stage.run(
        FramesJob(
            shard=shards.path(0),
            dataset="mine",
            clips=manifest.cached_clips,
            caps=FrameSettings(),
            digests=DigestMemo({}),
        ),
        Context(),
    )
    index_stage.run(
        IndexJob(
            dataset="mine",
            frames=shards,
            settings=IndexSettings(),
            protocol=manifest.protocol,
            path=INDEX,
        ),
        Context(),
    )
    return Index.read(INDEX)


def index_of(clips, links=None, own="by-source", **options):
    manifest = Manifest(own, 4, clips)
    return build_index(
        manifest, {}, IndexSettings(), link_near_duplicates=lambda _: links or Links(), **options
    )


def subsets_of(index):
    return {clip.name: clip.subsets[0] for clip in index.clips}


def divided(index, key):
    """The values of `key` that are in more than one subset."""
    subsets = defaultdict(set)
    for clip in index.clips:
        subsets[key(clip)].add(clip.subsets)
    return [value for value, found in subsets.items() if len(found) > 1]


def leak(index):
    trained = {clip.group for clip in index.select(1, ["train", "val"])}
    return sum(clip.group in trained for clip in index.select(1, ["test"]))


def whole(name, group=None, subset="train"):
    return Clip(name, (name[0],), group or name, (subset,), sha256=name)


def segments(file, labels):
    return [
        Clip(file, (label,), file, ("train",), 10 * n, 10 * n + 5, sha256=file)
        for n, label in enumerate(labels)
    ]


def one_scene(clips):
    return Links(inferred=[(one, other) for one in range(len(clips)) for other in range(one)])


@pytest.mark.parametrize("group_of_copy", ["", "copy{}"], ids=["empty", "another"])
def test_copies_follow_originals_that_have_a_group(group_of_copy):
    rows = []
    for n in range(12):
        frames, label = film(n), "ab"[n % 2]
        rows.append((add(f"{n}-original.avi", frames), label, f"g{n}"))
        larger = frames.repeat(2, axis=1).repeat(2, axis=2)
        rows.append((add(f"{n}-copy.avi", larger), label, group_of_copy.format(n)))
    index = run_index("video,label,group", rows)
    assert index.select(1, ["test"])
    assert not divided(index, lambda clip: clip.video.partition("-")[0])


def test_likeness_does_not_join_named_groups_even_through_an_unnamed_clip():
    clips = [whole(f"{c}{n}", f"g{n}") for c in "ab" for n in range(10)] + [whole("a-loose")]
    index = index_of(clips, one_scene(clips))
    assert len({clip.group for clip in index.clips}) == 10
    assert len(index.select(1, ["test"])) >= 4
    assert not index.notes


def test_a_copy_in_another_group_counts_as_a_leak_but_official_groups_keep_their_names():
    clips = [whole("a0", "ann"), whole("a1", "bo", "test"), whole("b0", "cy")]
    assert leak(index_of(clips, Links([(0, 1)]), "given")) == 1
    official = index_of(clips, Links([(0, 1)]), "official")
    assert [clip.group for clip in official.clips] == ["ann", "bo", "cy"]


def test_groups_named_later_outrank_the_stored_subsets():
    loose = [whole(f"{c}{n}") for c in "ab" for n in range(20)]
    grouped = [clip._replace(group=f"g{row % 8}") for row, clip in enumerate(loose)]
    before = index_of(loose)
    after = index_of(grouped, earlier=before)
    assert not divided(after, lambda clip: clip.group)
    assert {clip.label for clip in after.select(1, ["test"])} == {"a", "b"}
    moved = subsets_of(after).items() - subsets_of(before).items()
    assert after.notes[0].startswith(f"{len(moved)} clip(s) moved")
    name, subset = min(moved)
    assert f"{name} ({subsets_of(before)[name]} to {subset})" in after.notes[0]
    again = index_of(grouped, earlier=after)
    assert (again.clips, again.notes) == (after.clips, [])


def test_a_new_copy_follows_its_original_whatever_else_it_resembles():
    clips = [whole(f"{c}{n}") for c in "ab" for n in range(20)]
    before = index_of(clips)
    tested, trained = (
        before.clips.index(before.select(1, [each])[0]) for each in ("test", "train")
    )
    links = Links([(tested, 40)], [(trained, 40)])
    after = index_of([*clips, whole("a-copy")], links, earlier=before)
    assert subsets_of(after) == subsets_of(before) | {"a-copy": "test"}


def test_clips_of_one_recording_stay_together_under_different_labels():
    for scene in range(12):
        for take, label in enumerate("ab"):
            add(f"{label}/{scene}.avi", film(scene, take))
    index = run_index()
    assert index.select(1, ["test"])
    assert not divided(index, lambda clip: Path(clip.video).stem)


@pytest.mark.parametrize("scenes", [1, 4])
def test_leak_across_classes_is_counted_in_a_given_split(scenes):
    for n in range(4):
        add(f"train/{'ab'[n % 2]}/{n}.avi", film(n % scenes, n))
        add(f"test/{'ba'[n % 2]}/{n}.avi", film(n % scenes, 4 + n))
    assert leak(run_index()) == 4


def test_a_studio_that_all_classes_share_leaves_the_sources_within_each():
    clips = [whole(f"{c}{n}") for c in "ab" for n in range(20)]
    within = [(row, row + 1) for row in range(0, 40, 2)]
    across = [(row, 20 + other) for row in range(20) for other in range(20)]
    index = index_of(clips, Links(inferred=within + across))
    assert len(index.select(1, ["test"])) == 8
    assert not divided(index, lambda clip: (clip.label, int(clip.video[1:]) // 2))
    assert "show one scene" in index.notes[0]


def test_a_segment_of_a_rare_class_stays_with_its_file():
    clips = [clip for n in range(10) for clip in segments(f"{n}.mp4", "cabab" if n < 2 else "abab")]
    rare = tuple(row for row, clip in enumerate(clips) if clip.label == "c")
    assert not divided(index_of(clips, Links(inferred=[rare])), lambda clip: clip.video)


def test_a_segment_without_a_group_joins_the_named_one_of_its_file():
    clips = segments("0.mp4", "aba") + segments("1.mp4", "ab")
    clips[1] = clips[1]._replace(group="ann")
    assert [clip.group for clip in index_of(clips).clips] == ["ann"] * 3 + ["1.mp4"] * 2


@pytest.mark.parametrize("protocol", ["by-source", "group-kfold"])
def test_recordings_of_a_fixed_camera_stay_whole(protocol):
    clips = [clip for n in range(10) for clip in segments(f"{n}.mp4", "abab")]
    index = index_of(clips, one_scene(clips), protocol=protocol)
    assert not divided(index, lambda clip: clip.video)
    assert all(clip.group == clip.video for clip in index.clips)
    assert (len(index.select(1, ["test"])), len(index.select(1, ["val"]))) == (8, 4)


@pytest.mark.parametrize("own", ["by-source", "given"])
def test_real_recordings_of_one_room_stay_whole(real_data, own):
    clips = [
        clip._replace(sha256=clip.video) for clip in read_labelled_clips(scan(real_data / "room"))
    ]
    if own == "by-source":
        clips = [clip._replace(subsets=("train",)) for clip in clips]
    index = index_of(clips, one_scene(clips), own)
    assert not divided(index, lambda clip: clip.video)
    assert all(clip.group == clip.video for clip in index.clips)
    assert 0.15 < len(index.select(1, ["test"])) / len(clips) < 0.3
    assert index.select(1, ["val"])


@pytest.mark.parametrize("protocol", ["by-source", "group-kfold"])
@pytest.mark.parametrize("files", [["ab" * 10], ["a" * 10, "b" * 10]])
def test_too_few_recordings_are_divided_and_the_leak_is_reported(files, protocol):
    clips = [clip for n, labels in enumerate(files) for clip in segments(f"{n}.mp4", labels)]
    index = index_of(clips, protocol=protocol)
    assert leak(index) == len(index.select(1, ["test"])) == 4
    assert "too few recordings" in index.notes[0]


def test_two_recordings_keep_the_tested_one_whole():
    clips = segments("0.mp4", "ab" * 10) + segments("1.mp4", "ab" * 10)
    index = index_of(clips)
    assert (leak(index), len(index.select(1, ["test"]))) == (0, 20)
    assert index.select(1, ["val"])
    assert "Segments of 1 recording(s)" in index.notes[0]
    assert index_of(clips, earlier=index).clips == index.clips


def test_copies_of_seen_clips_are_named_and_other_takes_are_not():
    seen = [add(f"a/{take}.avi", film(0, take)) for take in range(3)]
    encode(RAW / "b/resized.mp4", film(0, 0), s="320x240", crf=24)
    encode(RAW / "b/encoded.mkv", film(0, 1), crf=24)
    tested = ["b/resized.mp4", add("b/take.avi", film(0, 9)), "b/encoded.mkv"]
    run_index()
    tested, empty = Fingerprints.from_index(INDEX, tested), Fingerprints.concatenate([])
    parts = [empty, *(Fingerprints.from_index(INDEX, [name]) for name in seen)]
    Fingerprints.concatenate(parts).write(Path("joined"))
    Fingerprints.from_index(INDEX, seen).write(Path("whole"))
    assert Path("joined").read_bytes() == Path("whole").read_bytes()
    assert Path("whole").stat().st_size < 3200 * len(seen)
    copies = find_seen_copies(tested, Fingerprints.read(Path("joined")))
    assert copies == ["b/resized.mp4", "b/encoded.mkv"]
    empty.write(Path("empty"))
    assert find_seen_copies(tested, Fingerprints.read(Path("empty"))) == []
    assert find_seen_copies(empty, tested) == []


def test_views_of_an_empty_room_are_not_copies_but_a_lone_motionless_clip_can_be():
    rows, empty = [], film(0)[:1].repeat(8, axis=0)
    for n in range(10):
        rows.append((add(f"{n}-empty.avi", empty - np.uint8(2 * n)), "a", f"g{n}"))
        rows.append((add(f"{n}-walk.avi", film(0, n)), "b", f"g{n}"))
    still = film(1)[:1].repeat(8, axis=0)
    rows.append((add("still.avi", still), "a", "g0"))
    rows.append((add("copy.avi", still.repeat(2, axis=1).repeat(2, axis=2)), "a", "g0"))
    index = run_index("video,label,group", rows)
    assert len({clip.group for clip in index.select(1, ["test"])}) == 2
    tested = Fingerprints.from_index(INDEX, [*(row[0] for row in rows[:4]), "copy.avi"])
    seen = Fingerprints.from_index(INDEX, [row[0] for row in rows[4:-1]])
    assert find_seen_copies(tested, seen) == ["copy.avi"]


def test_an_index_without_fingerprints_opens_and_keeps_its_subsets():
    for n in range(6):
        add(f"{'ab'[n % 2]}/{n}.avi", film(n))
    before = run_index()
    index_files(INDEX).fingerprints.unlink()
    assert Index.read(INDEX) == before
    with pytest.raises(InputError, match="missing or damaged"):
        Fingerprints.from_index(INDEX, [])
    for n in range(6, 20):
        add(f"{'ab'[n % 2]}/{n}.avi", film(n))
    assert subsets_of(run_index()).items() >= subsets_of(before).items()


def test_fine_tuning_refuses_copies_of_an_ancestors_training_clips():
    project = Project.create(Path("project").absolute())
    raw = project.root / "data/raw"
    for dataset, first in {"first": 0, "second": 10, "third": 20}.items():
        for n, subset in enumerate(["train"] * 4 + ["test"] * 2):
            encode_quickly(raw / dataset / f"{subset}/{'ab'[n % 2]}/{n}.avi", film(first + n))
    project.set("models.own.train.epochs", 1)
    project.set("models.child", {"base": "own", "init_from": "models/first_own"})
    project.set("models.grandchild", {"base": "own", "init_from": "models/second_child"})
    for copy, original, options in [
        ("a/remuxed.mkv", "a/0.avi", {"c": "copy"}),
        ("b/resized.mp4", "b/1.avi", {"s": "320x240", "crf": 24}),
    ]:
        source = ffmpeg.input(str(raw / "first/train" / original))
        source.output(str(raw / "third/test" / copy), **options).run(quiet=True)
    project.build("reports/first_own.json")
    assert project.build("reports/second_child.json")["splits"][0]["n_test"] == 2
    for name in "child", "grandchild":
        with pytest.raises(InputError, match=r"trained on 2 of this run's test clips.*remuxed"):
            project.build(f"reports/third_{name}.json")


def test_a_project_of_release_0_3_keeps_its_split_and_its_model_can_be_fine_tuned(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("samples") / "release-0.3.0.zip")
    before = Index.read(Path("data/index/old.csv"))
    shutil.move("models/old_mini", "parent")
    project = Project(tmp_path)
    project.set("models.tuned", {"base": "mini", "init_from": "parent", "train": {"epochs": 1}})
    assert project.build("reports/old_tuned.json")["splits"][0]["n_test"] == 2
    assert Index.read(Path("data/index/old.csv")).clips == before.clips


def test_an_unlabelled_video_is_left_out_for_the_true_reason():
    rows = [(add(f"{label}/{n}.avi", film(n)), label) for n, label in enumerate("abb")]
    add("top.avi", film(3))
    assert [row.reason for row in run_index().left_out] == ["its path fits no class folder"]
    reasons = {row.video: row.reason for row in run_index("video,label", rows[:2]).left_out}
    assert reasons["b/2.avi"] == "no table or list gives it a label"
