"""A report in a few lines, for the terminal."""

from collections.abc import Mapping
from textwrap import shorten
from typing import Any


def describe(report: Mapping[str, Any]) -> str:
    tested = " + ".join(f"{split['n_test']:,}" for split in report["splits"])
    claim = f"; the paper claims {report['published']}%" if report["published"] else ""
    videos = ", ".join(f"{count:,} {status}" for status, count in report["videos"].items() if count)
    return "\n".join(
        [
            f"{report['model']} on {report['dataset']}: top-1 {report['top1']:.1f}% "
            f"of {tested} test clips{claim}",
            f"  Always answering the most common class gives {report['majority_baseline']:.1f}%. "
            f"Mean class accuracy is {report['mean_class_accuracy']:.1f}%.",
            f"  Videos: {videos}.",
            *(f"  {shorten(note, 200)}" for note in report["notes"]),
        ]
    )
