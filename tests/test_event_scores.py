"""Event scores, against a literal reading of ActivityNet's definition and by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionmill.datasets.recordings import Event
from actionmill.evaluation import events
from actionmill.inference.timeline import Moment, Segmenter


def overlap(first, second):
    cells = [set(range(int(each.start), int(each.end))) for each in (first, second)]
    return len(cells[0] & cells[1]) / len(cells[0] | cells[1])


def activitynet_map(truth, found):
    """One ranked list for each class and threshold, and the area under its precision envelope."""
    areas = []
    for label in {event.label for each in truth for event in each}:
        ranked = [(video, e) for video, each in enumerate(found) for e in each if e.label == label]
        ranked.sort(key=lambda pair: -pair[1].probability)
        for least in 0.1, 0.2, 0.3, 0.4, 0.5:
            left = [[event for event in each if event.label == label] for each in truth]
            total, hits, curve = sum(map(len, left)), 0, []
            for rank, (video, guess) in enumerate(ranked, 1):
                best = max(left[video], key=lambda true: overlap(true, guess), default=None)
                if best and overlap(best, guess) >= least:
                    left[video].remove(best)
                    hits += 1
                curve.append((hits / total, hits / rank))
            recalls = [0, *(recall for recall, _ in curve)]
            areas.append(
                sum(
                    (recalls[n + 1] - recalls[n]) * max(precision for _, precision in curve[n:])
                    for n in range(len(curve))
                )
            )
    return 100 * np.mean(areas)


@given(st.integers(0, 10**6))
def test_map_is_activitynets(seed):
    rng = np.random.default_rng(seed)

    def timeline(most):
        starts = rng.integers(30, size=rng.integers(most))
        return [
            Event(s, s + rng.integers(1, 12), "ab"[rng.integers(2)], rng.random()) for s in starts
        ]

    truth, found = [[Event(0, 5, "a")], timeline(6), timeline(6)], [timeline(9) for _ in range(3)]
    assert events.mean_average_precision(truth, found) == pytest.approx(
        activitynet_map(truth, found)
    )


def test_found_missed_and_false_alarms():
    truth = [[Event(10, 14, "fall"), Event(30, 34, "fall")], []]
    # Two pieces of the first fall, a long guess that only touches the second, and a stray one.
    found = [
        [Event(9, 11, "fall"), Event(12, 14, "fall"), Event(20, 90, "fall")],
        [Event(10, 14, "fall")],
    ]
    outcome = events.compare(truth, found)
    assert outcome.detected == [(0, truth[0][0], found[0][0])]
    assert (outcome.missed, outcome.false_alarms) == ([(0, truth[0][1])], [(1, found[1][0])])
    assert (outcome.recall, outcome.precision) == (50, 75)


def test_frame_accuracy_counts_labelled_time_once():
    truth = [[Event(0.5, 2, "walk"), Event(1, 3, "wave")]]
    assert events.frame_accuracy(truth, [["walk", "wave", "", "walk"]]) == pytest.approx(
        100 * 1.5 / 2.5
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.integers(1, 3))
def test_a_stream_gives_the_events_that_were_scored(probabilities, shortest):
    segmenter, table = Segmenter(["a"], np.array([0.4]), [shortest]), np.array(probabilities)
    changes = [c for t, p in enumerate(table) for c in segmenter.push(Moment(t, t + 1, p[None]))]
    changes += segmenter.finish()
    scored = events.spans_above(table, 0.4, shortest, "a")
    assert [change.kind for change in changes] == ["start", "end"] * len(scored)
    assert [each[1:4] for each in changes[1::2]] == [each[:3] for each in scored]
    assert [each[4] for each in changes[1::2]] == pytest.approx([each[3] for each in scored])
