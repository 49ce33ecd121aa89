from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionmill.config.settings import IndexSettings
from actionmill.datasets.clips import Clip
from actionmill.datasets.duplicates.sources import Links
from actionmill.datasets.manifest import Manifest
from actionmill.datasets.splits.protocols import build_index


def index_of(clips, protocol=None, *, alike=(), earlier=None, **settings):
    """`alike` holds pairs of names whose frames show one scene."""

    def link_near_duplicates(usable):
        rows = {clip.name: row for row, clip in enumerate(usable)}
        return Links(inferred=[(rows[a], rows[b]) for a, b in alike if a in rows and b in rows])

    manifest, shares = Manifest("by-source", 4, sorted(clips)), IndexSettings(**settings)
    return build_index(
        manifest,
        {},
        shares,
        protocol=protocol,
        link_near_duplicates=link_near_duplicates,
        earlier=earlier,
    )


def clip(name, group=None, **more):
    return Clip(name, (name[0],), group or name, ("train",), **{"sha256": name, **more})


def subsets_of(index):
    return {each.name: each.subsets[0] for each in index.clips}


GROUPED = [clip(f"{c}{g}-{n}", f"{c}{g}") for c in "ab" for g in range(25) for n in range(4)]
LOOSE = [clip(f"{c}{n}") for c in "ab" for n in range(20)]


@pytest.mark.parametrize("protocol", ["by-source", "group-kfold"])
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9), st.integers(0, 200)), min_size=1),
    st.floats(0.05, 0.9),
    st.booleans(),
)
def test_no_source_or_copy_lands_in_two_subsets(protocol, rows, share, groups_span_classes):
    clips = [
        clip(f"{label}{n}", f"{label * (not groups_span_classes)}/{group}", sha256=f"{content}")
        for n, (label, group, content) in enumerate(rows)
    ]
    index = index_of(clips, protocol, test_fraction=share, val_fraction=share)
    for mark in "group", "sha256":
        placed = {(getattr(each, mark), each.subsets) for each in index.clips}
        assert len(placed) == len(dict(placed))
    if protocol == "by-source":
        assert {each.label for each in index.select(1, ["train"])} == set(index.classes)


@pytest.mark.parametrize("protocol", ["kfold", "group-kfold"])
def test_each_clip_is_tested_in_one_fold(protocol):
    index = index_of(GROUPED, protocol)
    assert {each.subsets.count("test") for each in index.clips} == {1}
    for fold in range(1, 6):
        assert Counter(each.label for each in index.select(fold, ["test"])) == {"a": 20, "b": 20}
        assert index.select(fold, ["val"])


def test_the_papers_random_split_is_70_10_20_and_leaks():
    index = index_of(GROUPED, "random")
    assert Counter(subsets_of(index).values()) == {"train": 140, "val": 20, "test": 40}
    trained = {each.group for each in index.select(1, ["train"])}
    assert sum(each.group in trained for each in index.select(1, ["test"])) > 35


@given(st.lists(st.sets(st.sampled_from(GROUPED + LOOSE), min_size=1), min_size=2, max_size=4))
def test_clips_keep_their_subset_whatever_comes_and_goes(rounds):
    index, known = None, {}
    for clips in rounds:
        index = index_of(clips, earlier=index)
        for name, subset in subsets_of(index).items():
            assert known.setdefault(name, subset) == subset


def test_growing_dataset_keeps_its_shares_and_a_renamed_clip_its_subset():
    small = index_of(LOOSE[:5] + LOOSE[20:25])
    renamed = [each._replace(video=f"{each.video}x", group=f"{each.video}x") for each in LOOSE]
    grown = subsets_of(index_of(renamed, earlier=small))
    assert all(grown[f"{name}x"] == subset for name, subset in subsets_of(small).items())
    assert Counter(grown.values()) == {"train": 28, "val": 4, "test": 8}


def test_new_clip_follows_its_near_duplicate_or_is_left_out_as_a_bridge():
    before = index_of(LOOSE)
    tested, trained = (before.select(1, [subset])[0].name for subset in ("test", "train"))
    alike = [("a-follower", tested), ("a-bridge", tested), ("a-bridge", trained)]
    after = index_of([*LOOSE, clip("a-follower"), clip("a-bridge")], alike=alike, earlier=before)
    assert subsets_of(after) == subsets_of(before) | {"a-follower": "test"}
    assert [(row.video, row.status) for row in after.left_out] == [("a-bridge", "unassigned")]
    assert "1 new clip(s) resemble clips in two subsets" in after.notes[0]


def test_other_shares_give_a_new_split():
    resplit = index_of(LOOSE, earlier=index_of(LOOSE), test_fraction=0.5)
    assert len(resplit.select(1, ["test"])) == 20


def test_one_scene_still_splits_and_says_so():
    index = index_of(LOOSE, alike=[("a0", f"a{n}") for n in range(1, 20)])
    assert Counter(each.label for each in index.select(1, ["test"])) == {"a": 4, "b": 4}
    assert "clips of a show one scene" in index.notes[0]


def test_two_scenes_give_one_to_testing_and_still_validate():
    index = index_of(LOOSE, alike=[(f"{c}{n % 2}", f"{c}{n}") for c in "ab" for n in range(20)])
    assert len({each.group for each in index.select(1, ["test"])}) == 2
    assert len(index.select(1, ["test"])) == 20
    assert index.select(1, ["val"])


def test_segments_of_one_recording_split_but_overlapping_ones_stay_together():
    starts = [10 * n + shift for n in range(10) for shift in (0, 2)]
    clips = [
        Clip(
            "all.mp4", ("ab"[start // 10 % 2],), "all.mp4", ("train",), start, start + 5, sha256="x"
        )
        for start in starts
    ]
    index = index_of(clips)
    assert len({(each.start // 10, each.subsets) for each in index.clips}) == 10
    assert len(index.select(1, ["test"])) == 4


def test_same_bytes_under_two_labels_are_reported():
    index = index_of([*LOOSE, clip("b-copy", sha256="a3")])
    assert "same bytes under two labels: a3 and b-copy" in index.notes[0]


def test_the_source_that_is_most_of_a_class_is_trained_on():
    clips = [clip(f"{c}{n}", f"{c}/{n < 16}") for c in "abcdefgh" for n in range(20)]
    assert Counter(subsets_of(index_of(clips)).values()) == {"train": 128, "test": 32}


def test_the_users_own_validation_clips_stay_as_they_are():
    clips = [each._replace(subsets=("val",)) if each.name == "a0" else each for each in LOOSE]
    grown = index_of([*clips, clip("a-new")], alike=[("a-new", "a0")], earlier=index_of(clips))
    assert [each.name for each in grown.select(1, ["val"])] == ["a0"]
