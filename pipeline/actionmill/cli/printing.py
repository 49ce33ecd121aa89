"""The forms in which `actionmill predict` prints its results."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from actionmill.errors import printable
from actionmill.inference.timeline import Segment
from actionmill.inference.timeline_formats import elan_table, totals, webvtt
from actionmill.storage.files import as_text

Row = dict[str, Any]
Style = Literal["text", "json", "csv", "vtt", "elan"]

# So that the table, as labels, says that the recording was looked at and has no events.
_QUIET_RECORDING = {"start": "", "end": "", "label": "none", "probability": ""}


def print_predictions(results: Iterable[tuple[Path, list[Row]]], style: Style, split: int) -> None:
    if style == "json":
        entries = [{"video": str(v), "split": split, **rows[0], "top": rows} for v, rows in results]
        print(json.dumps(entries, indent=2))
    elif style == "csv":
        _print_csv(results)
    else:
        for video, rows in results:
            _print_text(video, rows)


def print_timelines(
    results: Iterable[tuple[Path, list[Segment]]], style: Style, split: int
) -> None:
    def rows(segments: list[Segment]) -> list[Row]:
        return [segment._asdict() for segment in segments]

    if style == "json":
        entries = [
            {"video": str(video), "split": split, "timeline": rows(each), "totals": totals(each)}
            for video, each in results
        ]
        print(json.dumps(entries, indent=2))
    elif style == "csv":
        _print_csv((video, rows(each) or [_QUIET_RECORDING]) for video, each in _summed(results))
    else:
        for video, segments in _summed(results):
            if style == "text":
                _print_text(video, rows(segments))
            else:
                print(*(webvtt if style == "vtt" else elan_table)(segments), sep="\n")


def _summed(results: Iterable[tuple[Path, list[Segment]]]) -> Iterator[tuple[Path, list[Segment]]]:
    """Prints each video's totals after its rows, apart from the data on standard output."""
    for video, segments in results:
        yield video, segments
        sums = [
            f"{each['count']} × {label} ({_clock(each['seconds'])})"
            for label, each in totals(segments).items()
        ]
        sys.stdout.flush()
        print(printable(f"In {video}: {', '.join(sums) or 'no events'}."), file=sys.stderr)


def _print_text(video: Path, rows: list[Row]) -> None:
    print(printable(str(video)))
    for row in rows:
        span = f"{_clock(row['start'])} - {_clock(row['end'])}  " if "start" in row else ""
        print(f"  {span}{row['probability']:6.1%}  {printable(row['label'])}", flush=True)


def _print_csv(results: Iterable[tuple[Path, list[Row]]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, (video, rows) in enumerate(results):
        if not number:
            writer.writerow(["video", *rows[0]])
        for row in rows:
            cells = str(video), *row.values()
            writer.writerow(
                as_text(printable(c)) if isinstance(c, str) else round(c, 6) for c in cells
            )


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
