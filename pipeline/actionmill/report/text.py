"""A report in a few lines, for the terminal."""

from collections.abc import Mapping
from textwrap import shorten
from typing import Any


def describe(report: Mapping[str, Any]) -> str:
    tested = " + ".join(f"{split['n_test']:,}" for split in report["splits"])
    tested += " test clips"
    if report["cross_validated"]:
        tested = f"{sum(s['n_test'] for s in report['splits']):,} clips, cross-validated"
    if interval := report["top1_interval"]:
        tested += " (95% interval {:.1f} to {:.1f})".format(*interval)
    claim = f"; the paper claims {report['published']}%" if report["published"] else ""
    videos = ", ".join(f"{count:,} {status}" for status, count in report["videos"].items() if count)
    return "\n".join(
        [
            f"{report['model']} on {report['dataset']}: top-1 {report['top1']:.1f}% "
            f"of {tested}{claim}",
            f"  Always answering the most common class gives {report['majority_baseline']:.1f}%. "
            f"Mean class accuracy is {report['mean_class_accuracy']:.1f}%.",
            f"  Videos: {videos}.",
            *(f"  {shorten(note, 200)}" for note in report["notes"]),
        ]
    )
