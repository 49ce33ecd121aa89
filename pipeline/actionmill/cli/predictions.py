"""What `actionmill predict` and `actionmill embed` print and write."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from actionmill.cli.printing import Row, Style, print_predictions, print_timelines
from actionmill.errors import InputError, printable
from actionmill.inference.model import TrainedModel, load
from actionmill.inference.timeline import Moment, Segment
from actionmill.inference.timeline_formats import one_at_a_time
from actionmill.inference.watch import watch as watch_source
from actionmill.inference.workers import attempt
from actionmill.models.card import ALL_CLIPS
from actionmill.runtime.progress import track
from actionmill.storage.files import replacing, write_csv
from actionmill.video.container import UnreadableVideo

S = TypeVar("S")
T = TypeVar("T")


class Timeline(NamedTuple):
    window: float | None
    probabilities: Path | None  # a CSV file for every class's probability over time


def announced(folder: Path, split: int | None) -> TrainedModel:
    model = load(folder, split)
    if model.hardware:
        from actionmill.runtime.devices import configure_process

        configure_process(model.hardware)
    calibration = (
        "calibrated on held-out clips"
        if model.calibrated
        else "not calibrated, as the run held no clips out"
    )
    if model.finds_events:
        calibration = "raised for rare classes, and each class has its own threshold"
    which = "trained on all clips" if model.split == ALL_CLIPS else f"of split {model.split}"
    print(
        f"Using the weights {which}, {model.folder}.",
        f"Probabilities are {calibration}.",
        file=sys.stderr,
    )
    return model


def parse_thresholds(given: Sequence[str], classes: Sequence[str]) -> dict[str, float]:
    """From `--threshold 0.4` for all classes, and `--threshold fall=0.2` for one."""
    thresholds: dict[str, float] = {}
    for text in sorted(given, key=lambda text: "=" in text):
        label, _, number = text.rpartition("=")
        try:
            thresholds |= dict.fromkeys([label] if label else classes, float(number))
        except ValueError:
            raise InputError(f"--threshold is '{text}'. Write 0.4, or CLASS=0.4.") from None
    return thresholds


def predict(
    model: TrainedModel,
    videos: Sequence[Path],
    *,
    style: Style,
    top: int,
    fps: float | None,
    thresholds: Sequence[str],
    timeline: Timeline | None,
    render_to: Path | None,
) -> None:
    rendered = _render_targets(videos, render_to) if render_to else {}
    if rendered:  # all go to one folder
        from actionmill.datasets.layouts import check_outside_datasets

        check_outside_datasets(rendered[videos[0]], model.folder, videos[0])
    over_time: list[list[object]] = []
    threshold = parse_thresholds(thresholds, model.classes)

    def segments_of(video: Path, wanted: Timeline) -> list[Segment]:
        def noted(moment: Moment) -> Moment:
            if wanted.probabilities:
                row = np.r_[moment.start, moment.end, moment.probabilities].round(4).tolist()
                over_time.append([str(video), *row])
            return moment

        moments = map(noted, model.moments(video, window=wanted.window, fps=fps))
        return sorted(model.segments(moments, threshold=threshold))

    def rows_of(video: Path) -> list[Row]:
        if timeline:
            segments = segments_of(video, timeline)
            rows = [segment._asdict() for segment in segments]
            segments = list(one_at_a_time(segments)) if model.has_several_labels else segments
        else:
            prediction = model.predict(video, fps=fps, threshold=threshold)
            segments = [Segment(0, math.inf, prediction.label, prediction.probability)]
            best = prediction.top(max(top, len(prediction.labels)))
            rows = [{"label": label, "probability": p} for label, p in best]
            if prediction.label != best[0][0]:  # it is unknown, or a threshold has decided
                rows = [row for row in rows if row["label"] != prediction.label]
                rows.insert(0, {"label": prediction.label, "probability": prediction.probability})
        if rendered:
            from actionmill.inference.render import render

            render(video, segments, rendered[video])
            print(f"Wrote {printable(str(rendered[video]))}", file=sys.stderr)
        return rows

    batch = Batch(model, videos)
    found = batch.results(rows_of, in_turn=bool(timeline or rendered))
    if timeline:
        results = ((video, [Segment(**row) for row in rows]) for video, rows in found)
        print_timelines(results, style, model.split)
    else:
        print_predictions(found, style, model.split)
    if timeline and timeline.probabilities:
        write_csv(timeline.probabilities, ["video", "start", "end", *model.classes], over_time)
    batch.check()


def watch(model: TrainedModel, source: str, thresholds: Sequence[str]) -> None:
    def say(text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    for change in watch_source(model, source, parse_thresholds(thresholds, model.classes), say):
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        line = change._asdict() | {"probability": round(change.probability, 4), "reported": now}
        print(json.dumps(line), flush=True)


def embed(model: TrainedModel, videos: Sequence[Path], output: Path, fps: float | None) -> None:
    batch = Batch(model, videos)
    results = track(
        batch.results(lambda video: model.embed(video, fps=fps)), "embedding", len(videos)
    )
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


class Batch(Generic[S]):
    """An unreadable video is reported, and the others go on."""

    def __init__(self, model: TrainedModel, videos: Sequence[S]) -> None:
        self._model = model
        self._videos, self._failures = list(dict.fromkeys(videos)), 0

    def results(self, work: Callable[[S], T], *, in_turn: bool = False) -> Iterator[tuple[S, T]]:
        """Long work goes `in_turn`, so that it shows its progress and can be interrupted."""
        outcomes = (
            (attempt(work, video) for video in self._videos)
            if in_turn
            else self._model.map(work, self._videos)
        )
        for video, result in zip(self._videos, outcomes, strict=True):
            if isinstance(result, UnreadableVideo):
                self._failures += 1
                print(printable(str(result)), file=sys.stderr)
            else:
                yield video, result

    def check(self) -> None:
        if self._failures:
            raise InputError(f"{self._failures} of {len(self._videos)} video(s) could not be read.")


def _render_targets(videos: Sequence[Path], output: Path) -> dict[Path, Path]:
    from actionmill.storage.mp4 import check_writable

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
