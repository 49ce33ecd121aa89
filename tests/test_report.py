import numpy as np
import pytest
from scipy import stats

import invented
from actionmill.datasets.clips import Clip
from actionmill.datasets.index import Index, LeftOut
from actionmill.evaluation.fusion import FittedFusion
from actionmill.evaluation.scores import Scores
from actionmill.models.catalog import Paper
from actionmill.report.comparison import Experiment, compare
from actionmill.report.predictions import Predictions
from actionmill.report.summary import SplitResult, summarise
from actionmill.storage.files import read_csv, write_csv

PAPER = Paper({"hmdb51": 78.6}, ())


def hmdb_index(count=6766, left_out=()):
    """Each clip is a test clip in one of the three splits, and its own source."""
    subsets = [("test", "train", "train"), ("train", "test", "train"), ("train", "train", "test")]
    clips = [
        Clip(f"{n}", ("ab"[n % 2],), f"{n}", subsets[n % 3], sha256=f"{n}") for n in range(count)
    ]
    return Index("official", clips, list(left_out))


def result(index, split, right):
    test = index.select(split, ["test"])
    labels = np.array(["ab".index(clip.label) for clip in test])
    fused = np.eye(2)[labels if right else 1 - labels]
    trained_on = {clip.name: clip.sha256 for clip in index.select(split, ["train"])}
    card = {"split": split, "trained_on": trained_on, "validated_on": {}, "training": {}}
    card["stream_weights"] = {}
    scores = Scores([clip.name for clip in test], labels, {"only": fused[:, None, None]})
    return SplitResult(card, scores, fused, FittedFusion("average"))


def report(index, paper=PAPER, splits=(1, 2, 3)):
    return summarise("hmdb51", index, [result(index, split, split > 1) for split in splits], paper)


def test_whole_run_is_set_against_the_papers_claim():
    whole = report(hmdb_index())
    assert whole["top1"] == pytest.approx(200 / 3)
    assert (whole["published"], whole["partial"], whole["notes"]) == (78.6, False, [])


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ({"index": hmdb_index(6765, [LeftOut("x", "missing", "")])}, "1 are missing"),
        ({"index": hmdb_index(60)}, "60 of 6,766 videos"),
        ({"index": hmdb_index(5)}, "Split 3 has no test clip of: b"),
        ({"splits": [1]}, "of 3 splits, only 1 ran"),
        ({"paper": Paper(PAPER.claims, ("train.epochs is 2, not 200",))}, "epochs is 2"),
    ],
)
def test_any_other_run_says_why_it_is_not(arguments, note):
    other = report(**{"index": hmdb_index(), **arguments})
    assert other["published"] is None
    assert note in " ".join(other["notes"])
    assert 2 * other["videos"]["listed"] == sum(other["videos"].values())


def test_copy_of_a_training_clip_among_the_test_clips_is_reported():
    index = hmdb_index(60)
    index.clips[0] = index.clips[0]._replace(sha256=index.clips[1].sha256)
    leaks = [split["n_test_with_sibling_in_training"] for split in report(index)["splits"]]
    assert leaks == [1, 1, 0]


def test_intervals_and_paired_tests_include_the_variance_between_seeds(tmp_path):
    def experiment(name, skills):
        seeds = [
            invented.experiment(tmp_path, "abcd", name=name + "x" * seed, per_class=60, skill=skill)
            for seed, skill in enumerate(skills)
        ]
        return Experiment(name, seeds)

    steady, erratic = experiment("steady", [1, 1, 1]), experiment("erratic", [1.2, 3, 6])
    low, high = erratic.interval
    student = stats.ttest_1samp(erratic.by_seed, 0).confidence_interval()
    assert low <= max(0, student.low) < min(erratic.by_seed) < max(erratic.by_seed) <= high
    assert high - low > 2 * np.ptp(steady.interval)
    (lucky,) = compare([(steady, erratic)])
    assert lucky["p_sources"] == pytest.approx(
        stats.ttest_rel(steady.by_seed, erratic.by_seed).pvalue
    )
    assert lucky["within_noise"]
    assert not compare([(steady, experiment("better", [6, 6, 6]))])[0]["within_noise"]


@pytest.mark.parametrize(
    "classes", [["NA", "007", "=1", "7", "'7", "\udcfe", "\udcff"], ["007", "1", "1.0"]]
)
def test_class_names_that_look_like_values_survive(tmp_path, classes):
    classes = sorted(classes)
    files = invented.experiment(tmp_path, classes, skill=1)
    predictions = Predictions.read(files.predictions, classes)
    rows = predictions.class_table().rows
    assert sorted((row["Class"], row["Clips"]) for row in rows) == [(c, 12) for c in classes]
    examples = predictions.select_examples()
    assert {each.clip.startswith(f"{classes[each.label]}/") for each in examples} == {True}
    clips = Experiment("twice", [files, files]).clips
    assert (len(clips), clips["source"].nunique()) == (12 * len(classes), 4 * len(classes))


def test_examples_are_the_most_confident_mistakes_or_the_closest_calls(tmp_path):
    def examples(*rows):
        header = ["split", "video", "label", "predicted", "probability", "group"]
        write_csv(tmp_path / "p.csv", header, [[1, *row] for row in rows])
        return [each.clip for each in Predictions.read(tmp_path / "p.csv", "ab").select_examples()]

    right = [("u", "a", "a", 0.7, "1"), ("v", "a", "a", 0.6, "2"), ("w", "b", "b", 0.9, "3")]
    wrong = [("x", "a", "b", 0.8, "4"), ("y", "a", "b", 0.9, "4"), ("z", "b", "a", 0.6, "5")]
    assert examples(*right) == ["v", "u"]
    assert examples(*right, *wrong) == ["y", "z"]
    assert examples(right[2]) == []


def test_training_curves_hold_every_epoch_of_every_split(tmp_path):
    rows = read_csv(invented.experiment(tmp_path, "ab", splits=2).curves)
    assert [(row["split"], row["epoch"]) for row in rows] == [
        (split, str(epoch)) for split in "12" for epoch in range(1, 201)
    ]
    assert float(rows[2]["loss"]) == 5 / 3**0.5
