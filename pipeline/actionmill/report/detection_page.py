"""The page of a model that gives each class its own answer: events, or several labels a clip."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from matplotlib import colormaps, colors
from matplotlib.axes import Axes

from actionmill.report.drawing import BLUE, ORANGE, as_svg, new_axes, shorten_label
from actionmill.report.html import write_page
from actionmill.report.media import Panel
from actionmill.report.tables import Table

Row = dict[str, Any]

_MOST_EXAMPLES, _MOST_CURVES, _MOST_TIMELINES = 18, 24, 200
_COLUMNS = {
    "count": "In the test set",
    "found": "Found",
    "recall": "Recall %",
    "precision": "Precision %",
    "f1": "F1 %",
    "average_precision": "AP %",
    "false_alarms_per_hour": "False alarms an hour",
    "delay_seconds": "Delay in seconds",
    "threshold": "Threshold",
}


def select_mistakes(report: Mapping[str, Any]) -> list[Row]:
    """Each class's missed events and false alarms in turn, the most confident ones first."""
    groups = defaultdict(list)
    for each in sorted(report["mistakes"], key=lambda each: -abs((each["probability"] or 0) - 0.5)):
        groups[each["label"], each["kind"]].append(each)
    in_turn = chain.from_iterable(zip_longest(*(groups[key] for key in sorted(groups))))
    return [each for each in in_turn if each][:_MOST_EXAMPLES]


def write_detection_page(
    page: Path, report: Mapping[str, Any], examples: Sequence[tuple[Row, Panel | None]]
) -> None:
    scores, classes = report.get("events") or report["labels"], report["classes"]

    def cell(name: str, label: str) -> Any:
        return f"{scores[name][label]:.2f}" if name == "threshold" else scores[name][label]

    rows = [
        {"Class": label} | {title: cell(n, label) for n, title in _COLUMNS.items() if n in scores}
        for label in classes
    ]
    tested = [label for label in classes if scores["count"][label]][:_MOST_CURVES]
    palette = [*range(0, 20, 2), *range(1, 20, 2)]  # the strong shades first
    write_page(
        page,
        "detection",
        report=report,
        scores=scores,
        table=Table("classes", "Classes", "", rows),
        curves={label: _threshold_curve(scores, label) for label in tested if "events" in report},
        recordings=report.get("recordings", [])[:_MOST_TIMELINES],
        lanes=_in_lanes,
        colours={
            label: colors.to_hex(colormaps["tab20"](palette[number % len(palette)]))
            for number, label in enumerate(classes)
        },
        examples=examples,
    )


def _in_lanes(events: Sequence[Sequence[Any]]) -> list[list[Sequence[Any]]]:
    """Rows in which no two events overlap."""
    lanes: list[list[Sequence[Any]]] = [[]]
    for event in events:
        free = next((lane for lane in lanes if not lane or lane[-1][1] <= event[0]), None)
        if free is None:
            lanes.append(free := [])
        free.append(event)
    return lanes


@as_svg
def _threshold_curve(scores: Mapping[str, Any], label: str) -> Axes:
    axes = new_axes(2.7, 2.2, xlabel="False alarms an hour", ylabel="Recall (%)", ylim=(-4, 108))
    axes.set_title(shorten_label(label))
    thresholds, recalls, false_alarms = zip(*scores["threshold_curve"][label], strict=True)
    axes.plot(false_alarms, recalls, color=BLUE, marker=".", linewidth=1.2)
    for threshold, *place in zip(thresholds, false_alarms, recalls, strict=True):
        if threshold in (0.1, 0.5, 0.9):
            axes.annotate(
                threshold, (place[0], place[1]), (3, -9), textcoords="offset points", fontsize=7
            )
    axes.plot(scores["false_alarms_per_hour"][label], scores["recall"][label], "o", color=ORANGE)
    return axes
