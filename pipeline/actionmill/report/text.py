"""A report in a few lines, for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any

_MOST_CLASSES = 12


def describe(report: Mapping[str, Any]) -> str:
    lines = _of_events if "events" in report else _of_labels if "labels" in report else _of_clips
    first, *others = lines(report)
    videos = ", ".join(f"{count:,} {status}" for status, count in report["videos"].items() if count)
    others += [f"Videos: {videos}.", *(shorten(note, 200) for note in report["notes"])]
    return "\n  ".join([f"{report['model']} on {report['dataset']}: {first}", *others])


def _with_interval(interval: Sequence[float] | None) -> str:
    return " (95% interval {:.1f} to {:.1f})".format(*interval) if interval else ""


def _of_clips(report: Mapping[str, Any]) -> Iterator[str]:
    tested = " + ".join(f"{split['n_test']:,}" for split in report["splits"]) + " test clips"
    if report["cross_validated"]:
        tested = f"{sum(s['n_test'] for s in report['splits']):,} clips, cross-validated"
    claim = f"; the paper claims {report['published']}%" if report["published"] else ""
    yield f"top-1 {report['top1']:.1f}% of {tested}{_with_interval(report['top1_interval'])}{claim}"
    yield (
        f"Always answering the most common class gives {report['majority_baseline']:.1f}%. "
        f"Mean class accuracy is {report['mean_class_accuracy']:.1f}%."
    )


def _of_labels(report: Mapping[str, Any]) -> Iterator[str]:
    scores, how = report["labels"], ", cross-validated" * report["cross_validated"]
    yield (
        f"mAP {scores['map']:.1f}% and macro F1 {scores['macro_f1']:.1f}% on "
        f"{report['videos']['tested']:,} clips{how}"
    )
    yield f"All of a clip's labels are right in {scores['exact_match']:.1f}%."


def _of_events(report: Mapping[str, Any]) -> Iterator[str]:
    scores, how = report["events"], ", cross-validated" * report["cross_validated"]
    tested = (
        f"{report['videos']['tested']:,} recording(s) of {60 * scores['hours']:,.0f} minutes{how}"
    )
    if scores["map"] is None:
        yield f"tested on {tested}"
    else:
        yield f"mAP {scores['map']:.1f}%{_with_interval(scores['map_interval'])} on {tested}"
        yield f"Frame accuracy is {scores['frame_accuracy'] or 0:.1f}% of the labelled time."
    for label in report["classes"][:_MOST_CLASSES]:
        yield (
            f"{label}: {scores['found'][label]} of {scores['count'][label]} found, with "
            f"{scores['false_alarms_per_hour'][label]:.1f} false alarms an hour."
        )
