"""A study's results as a LaTeX table for a paper: a row for each model, and datasets as columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from actionmill.report.study import METRICS
from actionmill.report.tables import escape_latex, format_setting, latex_row, tabular

Row = Mapping[str, Any]

_SIZES = {"parameters": ("Parameters (M)", 1e6), "gmacs": ("GMAC", 1)}


def paper_table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    datasets = list(dict.fromkeys(row["dataset"] for row in rows))
    metrics, sizes = [c for c in columns if c in METRICS], [c for c in columns if c in _SIZES]
    by_model: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in rows:
        key = row["model"], *map(format_setting, row["swept"].values())
        by_model.setdefault(key, {})[row["dataset"]] = row
    names = ["Model", *rows[0]["swept"]]
    titles, head = [METRICS[each] for each in metrics] * len(datasets), []
    if len(metrics) == 1:
        titles = datasets
    elif metrics:
        spans = [
            rf"\multicolumn{{{len(metrics)}}}{{c}}{{{escape_latex(each)}}}" for each in datasets
        ]
        firsts = range(len(names) + 1, len(names) + len(titles) + 1, len(metrics))
        rules = "".join(rf"\cmidrule(lr){{{first}-{first + len(metrics) - 1}}}" for first in firsts)
        head = [latex_row([""] * len(names) + spans), rules]
    head.append(
        latex_row(map(escape_latex, [*names, *titles, *(_SIZES[each][0] for each in sizes)]))
    )
    body = [
        [
            *map(escape_latex, key),
            *(_score(own.get(each), metric, rows) for each in datasets for metric in metrics),
            *(_size(next(iter(own.values())), each) for each in sizes),
        ]
        for key, own in by_model.items()
    ]
    comment = (
        f"{', '.join(METRICS[each] for each in metrics)} in percent, as the mean and the standard "
        "deviation over seeds. The best under each protocol is in bold."
        + " A dagger marks the setting that validation chose."
        * any(row["chosen"] for row in rows)
    )
    return tabular(comment, "l" * len(names) + "r" * (len(titles) + len(sizes)), head, body)


def _score(row: Row | None, metric: str, rows: Sequence[Row]) -> str:
    if row is None or row[metric] is None:
        return "--"
    rivals = [r for r in rows if (r["dataset"], r["protocol"]) == (row["dataset"], row["protocol"])]
    text = f"{row[metric]:.1f}"
    if len(rivals) > 1 and text == f"{max(each[metric] for each in rivals):.1f}":
        text = rf"\textbf{{{text}}}"
    if (spread := row[f"{metric}_sd"]) is not None:
        text += rf" $\pm$ {spread:.1f}"
    return text + r"$^\dagger$" * row["chosen"]


def _size(row: Row, key: str) -> str:
    return np.format_float_positional(row[key] / _SIZES[key][1], 3, fractional=False, trim="-")
