"""Training curves, the reliability diagram, and the figures that compare experiments."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from actionmill.evaluation.metrics import Calibration
from actionmill.report.drawing import BLUE, COLOURS, GREY, INK, as_svg, new_axes, shorten_label
from actionmill.report.tables import format_setting

Row = Mapping[str, Any]

_FEW_EPOCHS = 12
_NOTABLE_LEAK = 0.01  # of the test clips
_WIDE_COST_RATIO = 10


@as_svg
def curves(history: pd.DataFrame, columns: Mapping[str, str], unit: str) -> Axes:
    """Plots a line per split for each of `columns` (column: legend) that `history` has."""
    axes, lines = new_axes(xlabel="Epoch", ylabel=unit), {}
    for (column, name), colour in zip(columns.items(), cycle(COLOURS)):
        if column in history:
            for _, rows in history.dropna(subset=column).groupby("split"):
                marker = "." if len(rows) <= _FEW_EPOCHS else ""
                (lines[name],) = axes.plot(
                    rows["epoch"], rows[column], color=colour, marker=marker, linewidth=1.3
                )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.legend(lines.values(), lines.keys())
    return axes


@as_svg
def reliability(bins: Calibration) -> Axes:
    axes = new_axes(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 104), ylim=(-6, 108))
    axes.plot([0, 100], [0, 100], color=GREY, linestyle="--", linewidth=1)
    axes.plot(bins.confidence, bins.accuracy, color=BLUE, linewidth=1)
    axes.scatter(bins.confidence, bins.accuracy, 8 + 130 * bins.clips / bins.clips.max(), BLUE)
    return axes


@as_svg
def ranking(rows: Sequence[Row]) -> Axes:
    """Each experiment's top-1 with its interval, and the paper's claim where it is comparable."""
    axes = new_axes(5.8, max(2, 1 + 0.3 * len(rows)), xlabel="Top-1 (%) with its 95% interval")
    for place, (row, colour) in enumerate(zip(rows, _colours(rows), strict=True)):
        if row["top1_interval"]:
            axes.plot(row["top1_interval"], [place] * 2, color=colour, linewidth=2, alpha=0.5)
        axes.plot(row["top1"], place, "o", color=colour)
        if (leaked := row["n_test_with_sibling_in_training"] / row["n_test"]) >= _NOTABLE_LEAK:
            above: Any = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            axes.annotate(f"{leaked:.0%} leaked", (row["top1"], place), size=7, **above)
    baselines = [row["majority_baseline"] for row in rows]
    axes.plot(
        baselines, range(len(rows)), "|", color=GREY, markersize=10, label="Majority baseline"
    )
    if claims := [(row["published"], n) for n, row in enumerate(rows) if row["published"]]:
        axes.plot(
            *zip(*claims, strict=True), "D", color=INK, fillstyle="none", label="Paper's claim"
        )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    is_of_one_dataset = len({row["dataset"] for row in rows}) == 1
    names = [
        ", ".join(
            [
                f"{row['dataset']}_" * (not is_of_one_dataset) + row["model"],
                *map(format_setting, row["swept"].values()),
            ]
        )
        for row in rows
    ]
    axes.set_yticks(
        range(len(rows)), [f"{shorten_label(name)}  ({n})" for n, name in enumerate(names, 1)]
    )
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return axes


@as_svg
def cost(rows: Sequence[Row]) -> Axes:
    """Top-1 against operations. The numbers and colours are those of `ranking`."""
    axes = new_axes(4.2, 2.6, xlabel="Billions of multiply-adds per sample", ylabel="Top-1 (%)")
    for number, (row, colour) in enumerate(zip(rows, _colours(rows), strict=True), 1):
        place = row["gmacs"], row["top1"]
        if row["top1_interval"]:
            axes.plot([row["gmacs"]] * 2, row["top1_interval"], color=colour, alpha=0.4)
        axes.plot(*place, "o", color=colour, markersize=13, markeredgecolor="white")
        axes.text(*place, str(number), color="white", size=7, ha="center", va="center_baseline")
    costs = [row["gmacs"] for row in rows]
    axes.margins(0.1)
    if 0 < _WIDE_COST_RATIO * min(costs) < max(costs):
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.set_xlim(0, 1.15 * max(costs) or 1)
        axes.locator_params("x", nbins=5)
    return axes


@as_svg
def sweep(rows: Sequence[Row]) -> Axes:
    """Top-1 against each swept setting, with a line for each combination of the others."""
    keys = list(rows[0]["swept"])
    panels = Figure((4.2 * len(keys), 3), layout="constrained").subplots(
        1, len(keys), sharey=True, squeeze=False
    )[0]
    for key, axes in zip(keys, panels, strict=True):
        places = list(dict.fromkeys(format_setting(row["swept"][key]) for row in rows))
        lines: dict[str, list[Row]] = {}
        for row in rows:
            others = [f"{k} {format_setting(v)}" for k, v in row["swept"].items() if k != key]
            lines.setdefault(", ".join([f"{row['dataset']}_{row['model']}", *others]), []).append(
                row
            )
        drawn = []
        for own, colour in zip(lines.values(), cycle(COLOURS)):
            across = [places.index(format_setting(row["swept"][key])) for row in own]
            scores, spreads = [row["top1"] for row in own], [row["top1_sd"] or 0 for row in own]
            drawn.append(
                axes.errorbar(across, scores, spreads, marker="o", color=colour, capsize=3)
            )
            for place, row in zip(across, own, strict=True):
                if row["chosen"]:
                    axes.plot(place, row["top1"], "o", color=INK, fillstyle="none", markersize=13)
        axes.set_xticks(range(len(places)), [shorten_label(each, 14) for each in places])
        axes.set(xlabel=key, ylabel="Top-1 (%)")
        axes.margins(0.12)
        if 1 < len(lines) <= len(COLOURS):
            axes.legend(drawn, [shorten_label(each, 44) for each in lines], fontsize=7)
    return panels[0]


def _colours(rows: Sequence[Row]) -> list[str]:
    """One for each dataset and protocol: scores of different colours are on different clips."""
    tests = [(row["dataset"], row["protocol"]) for row in rows]
    colour_of = dict(zip(dict.fromkeys(tests), cycle(COLOURS)))
    return [colour_of[test] for test in tests]
