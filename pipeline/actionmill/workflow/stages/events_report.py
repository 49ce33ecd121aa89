"""Scores `auto-events` on each split's test recordings, and writes the report."""

from collections.abc import Iterator, Mapping, Sequence

from actionmill.datasets.recordings import classes_of
from actionmill.errors import InputError
from actionmill.evaluation.events import temporal_iou
from actionmill.models.auto_events import EventDetector
from actionmill.models.card import ModelCard
from actionmill.report.events import Tested, calibration_by_second, event_scores, mistakes
from actionmill.storage.files import write_csv
from actionmill.workflow.jobs import Context, EventsReportJob
from actionmill.workflow.stages.fit_events import with_features
from actionmill.workflow.stages.publish import publish

FORMAT = 1
_FEW_EVENTS = 10


def run(job: EventsReportJob, context: Context) -> None:
    tested, left_out, trained_on = list[Tested](), dict(job.left_out), set[str]()
    for folder, recordings in job.tested.items():
        detector, card = EventDetector.read(folder), ModelCard.read(folder)
        readable, rejected = with_features(recordings, job.shards)
        left_out |= rejected | card.training["unreadable"]
        trained_on |= card.trained_on.keys()
        for each, own in readable.items():
            probabilities = detector.probabilities(own.features)
            tested.append(
                Tested(each, own.seconds, card.split, card.classes, detector, probabilities)
            )
    if not tested:
        video, reason = min(rejected.items())
        raise InputError(f"No test recording can be read. {video}: {reason}. Replace it.")
    used = trained_on | {each.recording.video for each in tested}
    runs = [*filter(None, [job.final]), *job.tested]
    shipped, classes, scores = EventDetector.read(runs[0]), tested[0].classes, event_scores(tested)
    scores["threshold"] = dict(zip(classes, shipped.thresholds.astype(float).round(3), strict=True))
    scores["shortest_seconds"] = dict(zip(classes, shipped.shortest.tolist(), strict=True))
    report = {
        "format": FORMAT,
        "dataset": job.dataset,
        "model": job.model_name,
        "events": scores,
        "protocol": job.protocol,
        "cross_validated": bool(job.final),
        "classes": classes,
        "videos": {"used": len(used), "tested": len(tested), "left out": len(left_out)},
        "left_out": left_out,
        "notes": list(_notes(tested, scores["count"], left_out)),
        "recordings": [
            {
                "video": each.recording.video,
                "split": each.split,
                "seconds": round(each.seconds, 3),
                "truth": [event[:3] for event in each.recording.events],
                "found": each.found,
            }
            for each in tested
        ],
        "mistakes": mistakes(tested),
        "settings": job.model.for_report(),
    }
    header = ["split", "video", "start", "end", "label", "predicted", "probability"]
    write_csv(job.files.predictions, header, _predictions(tested))
    headline = {name: scores[name] for name in ("map", "frame_accuracy")}
    publish(report, job.files, runs, headline, calibration_by_second(tested))


def _predictions(tested: Sequence[Tested]) -> Iterator[list[object]]:
    """Each found event, with the true label that it overlaps most."""
    for each in tested:
        true = each.recording.events
        for event, overlaps in zip(each.found, temporal_iou(each.found, true), strict=True):
            label = true[overlaps.argmax()].label if overlaps.any() else "background"
            where = [each.split, each.recording.video, event.start, event.end]
            yield [*where, label, event.label, f"{event.probability:.4f}"]


def _notes(
    tested: Sequence[Tested], counts: Mapping[str, int], left_out: Mapping[str, str]
) -> Iterator[str]:
    if left_out:
        video, reason = min(left_out.items())
        yield (
            f"{len(left_out)} video(s) are left out, such as {video}: {reason}. For a recording "
            "without events, add a row with the label `none`."
        )
    if not classes_of(each.recording for each in tested):
        yield "The test recordings have no events, so they show only the false alarms."
    elif few := [f"{label} ({count})" for label, count in counts.items() if count < _FEW_EVENTS]:
        yield f"Few test events, so their figures are rough: {', '.join(few)}."
