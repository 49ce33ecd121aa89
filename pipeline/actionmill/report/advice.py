"""The parts of a page that say what to do next: labels, more data, thresholds and shortcuts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from actionmill.evaluation.scores import Labels, Probabilities
from actionmill.report.drawing import COLOURS, INK, as_svg, new_axes, shorten_label
from actionmill.report.media import Panel
from actionmill.report.tables import Cell, Table
from actionmill.training.learning_curve import LearningCurve

RECALLS = (80, 90, 95)

_WEAKEST_SHOWN, _CURVES_SHOWN = 3, 6
_CLEAR_GAIN = 2  # points, from doubling the sources
_CLOSE_SHARE = 0.75  # of the model's lead over always guessing the most common class


class Suspect(NamedTuple):
    row: int  # in the label table
    clip: str
    label: str
    suggested: str
    probability: float
    panel: Panel | None


class HeldOut(NamedTuple):
    """Predictions for clips that the classifier was not fitted on."""

    probabilities: Probabilities
    labels: Labels
    origin: str  # which clips these are, as part of a sentence


@dataclass
class Advice:
    suspects: list[Suspect] = field(default_factory=list)
    label_table: list[list[Any]] = field(default_factory=list)  # below its header
    curve: LearningCurve | None = None
    held_out: HeldOut | None = None
    shortcuts: dict[str, float] = field(default_factory=dict)  # top-1, by what was looked at


def weakest(curve: LearningCurve) -> list[int]:
    last = curve.by_class[-1]
    return [label for label in np.argsort(last)[:_WEAKEST_SHOWN].tolist() if last[label] < 100]


def describe_curve(curve: LearningCurve) -> str:
    gain = curve.overall[-1] - curve.overall[-2]
    step = (
        f"From {curve.sources[-2]:.0f} to {curve.sources[-1]:.0f} sources, accuracy went from "
        f"{curve.overall[-2]:.0f}% to {curve.overall[-1]:.0f}%"
    )
    if gain >= _CLEAR_GAIN:
        return f"{step}, so clips from new sources should raise it further."
    return f"{step}, so more of the same would add little; check the labels and the mistakes first."


@as_svg
def curve_figure(curve: LearningCurve, classes: Sequence[str]) -> Axes:
    axes = new_axes(4.6, 2.9, xlabel="Sources trained on", ylabel="Accuracy (%)", ylim=(0, 104))
    lines = axes.plot(curve.sources, curve.overall, "o-", color=INK, linewidth=2)
    for label, colour in zip(weakest(curve), COLOURS, strict=False):
        lines += axes.plot(curve.sources, curve.by_class[:, label], ".-", color=colour, linewidth=1)
    axes.set_xlim(left=0)
    axes.legend(lines, ["all classes", *(shorten_label(classes[n], 22) for n in weakest(curve))])
    return axes


def precision_and_recall(held_out: HeldOut, label: int) -> tuple[Any, Any, Any]:
    """Falling thresholds, and the precision and the recall at each in percent."""
    scores = held_out.probabilities[:, label]
    order = np.argsort(-scores, kind="stable")
    found = np.cumsum(held_out.labels[order] == label)
    last = np.flatnonzero(np.diff(scores[order], append=-1))  # equal scores pass together
    return scores[order][last], 100 * found[last] / (last + 1), 100 * found[last] / found[-1]


def thresholds_table(held_out: HeldOut, classes: Sequence[str]) -> Table:
    rows = []
    for label in np.unique(held_out.labels).tolist():
        thresholds, precision, recall = precision_and_recall(held_out, label)
        row: dict[str, Cell] = {"Class": classes[label]}
        for wanted in RECALLS:
            at = int(np.searchsorted(recall, wanted - 1e-9))
            row[f"Threshold to find {wanted}%"] = _rounded_down(float(thresholds[at]))
            row[f"Precision at {wanted}%"] = float(precision[at])
        rows.append(row)
    caption = (
        f"From {held_out.origin}. Precision is the percent of the clips over the threshold that "
        "really are of that class."
    )
    return Table("thresholds", "Thresholds", caption, rows)


@as_svg
def precision_figure(held_out: HeldOut, classes: Sequence[str]) -> Axes:
    axes = new_axes(
        4.6,
        3.4,
        xlabel="Recall: found (%)",
        ylabel="Precision: right (%)",
        xlim=(0, 102),
        ylim=(0, 104),
    )
    curves = {n: precision_and_recall(held_out, n) for n in np.unique(held_out.labels).tolist()}
    shown = sorted(curves, key=lambda n: np.diff(curves[n][2], prepend=0) @ curves[n][1])[
        :_CURVES_SHOWN
    ]
    lines = [
        axes.plot(curves[n][2], curves[n][1], color=colour, linewidth=1.2)[0]
        for n, colour in zip(shown, cycle(COLOURS))
    ]
    axes.legend(
        lines,
        [shorten_label(classes[n], 22) for n in shown],
        loc="upper center",
        bbox_to_anchor=(0.5, -0.22),
        ncols=3,
    )
    return axes


def shortcut_warning(shortcuts: Mapping[str, float], report: Mapping[str, Any]) -> str | None:
    baseline = report["majority_baseline"]
    enough = baseline + max(_CLOSE_SHARE * (report["top1"] - baseline), 10)
    close = [f"{name} scores {top1:.0f}%" for name, top1 in shortcuts.items() if top1 >= enough]
    if not close:
        return None
    return (
        f"The dataset may be giving its labels away: {' and '.join(close)}, and the model "
        f"{report['top1']:.0f}%. Look for a watermark, a background or a camera that goes with "
        "a class."
    )


def shortcuts_table(shortcuts: Mapping[str, float], report: Mapping[str, Any]) -> Table:
    scores = {
        "the most common class, always": report["majority_baseline"],
        **shortcuts,
        "the model": report["top1"],
    }
    rows: list[dict[str, Cell]] = [
        {"Guessing from": n, "Accuracy (%)": s} for n, s in scores.items()
    ]
    caption = "On the same split. A file's properties are its size, length, frame rate and shape."
    return Table("shortcuts", "Shortcuts", caption, rows)


def _rounded_down(probability: float) -> str:
    """To two digits, so that the recall is still reached."""
    unit = 10 ** (np.floor(np.log10(max(probability, 1e-30))) - 1)
    return f"{np.floor(probability / unit + 1e-6) * unit:.2g}"
