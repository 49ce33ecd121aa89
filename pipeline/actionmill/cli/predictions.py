"""What `actionmill predict` and `actionmill embed` print and write."""

import csv
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from actionmill.datasets.layouts import check_outside_datasets
from actionmill.errors import InputError, printable
from actionmill.inference.model import TrainedModel, load
from actionmill.inference.timeline import Segment
from actionmill.models.card import ALL_CLIPS
from actionmill.runtime.devices import configure_process
from actionmill.runtime.progress import track
from actionmill.storage.files import as_text, replacing, write_csv
from actionmill.storage.mp4 import check_writable
from actionmill.video.decode import UnreadableVideo

T = TypeVar("T")
Row = dict[str, Any]


class Timeline(NamedTuple):
    window: float | None
    threshold: float | None


def announced(folder: Path, split: int | None) -> TrainedModel:
    model = load(folder, split)
    configure_process(model.hardware)
    calibration = (
        "calibrated on held-out clips"
        if model.calibrated
        else "not calibrated, as the run held no clips out"
    )
    which = "trained on all clips" if model.split == ALL_CLIPS else f"of split {model.split}"
    print(
        f"Using the weights {which}, {model.folder}.",
        f"Probabilities are {calibration}.",
        file=sys.stderr,
    )
    return model


def predict(
    model: TrainedModel,
    videos: Sequence[Path],
    *,
    style: Literal["text", "json", "csv"],
    top: int,
    timeline: Timeline | None,
    render_to: Path | None,
) -> None:
    rendered = _render_targets(videos, render_to) if render_to else {}
    if rendered:  # all go to one folder
        check_outside_datasets(rendered[videos[0]], model.folder, videos[0])

    def rows_of(video: Path) -> list[Row]:
        if timeline:
            segments = list(model.timeline(video, **timeline._asdict()))
            rows = [segment._asdict() for segment in segments]
        else:
            prediction = model.predict(video)
            segments = [Segment(0, math.inf, prediction.label, prediction.probability)]
            rows = [{"label": label, "probability": p} for label, p in prediction.top(top)]
            if prediction.is_unknown:  # the nearest classes follow
                rows.insert(0, {"label": prediction.label, "probability": prediction.probability})
        if rendered:
            from actionmill.inference.render import render

            render(video, segments, rendered[video])
            print(f"Wrote {printable(str(rendered[video]))}", file=sys.stderr)
        return rows

    batch = _Batch(videos)
    if style == "json":
        _print_json(batch.results(rows_of), model.split, "timeline" if timeline else "top")
    else:
        (_print_csv if style == "csv" else _print_text)(batch.results(rows_of))
    batch.check()


def embed(model: TrainedModel, videos: Sequence[Path], output: Path) -> None:
    batch = _Batch(videos)
    results = track(batch.results(model.embed), "embedding", len(videos))
    if vectors := {str(video): vector for video, vector in results}:
        features = np.stack(list(vectors.values()))
        if output.suffix.lower() == ".csv":
            header = ["video", *(f"f{column}" for column in range(features.shape[1]))]
            write_csv(output, header, ([video, *vector] for video, vector in vectors.items()))
        else:
            with replacing(output) as partial, partial.open("wb") as file:
                np.savez(file, videos=list(vectors), features=features)
        count, width = features.shape
        print(printable(f"Wrote {count} vector(s) of {width} numbers to {output}"))
    batch.check()


class _Batch:
    """An unreadable video is reported, and the others go on."""

    def __init__(self, videos: Sequence[Path]) -> None:
        self._videos, self._failures = list(dict.fromkeys(videos)), 0

    def results(self, work: Callable[[Path], T]) -> Iterator[tuple[Path, T]]:
        for video in self._videos:
            try:
                yield video, work(video)
            except UnreadableVideo as error:
                self._failures += 1
                print(printable(str(error)), file=sys.stderr)

    def check(self) -> None:
        if self._failures:
            raise InputError(f"{self._failures} of {len(self._videos)} video(s) could not be read.")


def _render_targets(videos: Sequence[Path], output: Path) -> dict[Path, Path]:
    names_a_file = bool(output.suffix) and not output.is_dir()
    if names_a_file and len(videos) > 1:
        raise InputError(
            f"--output is the file {output}, but there are several videos. Name a folder."
        )
    targets: dict[Path, Path] = {}
    taken: set[Path] = set()
    for video in dict.fromkeys(videos):
        target, number = output if names_a_file else output / f"{video.stem}.labelled.mp4", 1
        while target in taken:  # a/x.mp4, b/x.mp4 and a/x.avi are three videos
            number += 1
            target = output / f"{video.stem}.labelled-{number}.mp4"
        check_writable(target)
        taken.add(targets.setdefault(video, target))
    return targets


def _print_text(results: Iterable[tuple[Path, list[Row]]]) -> None:
    for video, rows in results:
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
            cells = {"video": str(video), **row, "probability": round(row["probability"], 6)}
            writer.writerow(
                as_text(printable(c)) if isinstance(c, str) else c for c in cells.values()
            )


def _print_json(results: Iterable[tuple[Path, list[Row]]], split: int, key: str) -> None:
    entries = [
        {"video": str(video), "split": split, **(rows[0] if key == "top" else {}), key: rows}
        for video, rows in results
    ]
    print(json.dumps(entries, indent=2))


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
