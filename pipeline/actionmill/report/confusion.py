"""Confusion matrices that stay legible: with names and counts if small, as a map if large."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from actionmill.report.drawing import BLUE, INK, ORANGE, as_svg, new_axes, shorten_label
from actionmill.report.predictions import Predictions

MAX_NAMED_CLASSES = 20
_CELL_INCHES = 0.27
_LETTER_INCHES = 0.07
_MAP_INCHES = 5.4
_SMALLEST_DOT_POINTS = 1.8


def named_classes(predictions: Predictions) -> list[int]:
    """All classes if they fit, else those of the most confused pairs."""
    every = range(len(predictions.classes))
    if len(every) <= MAX_NAMED_CLASSES:
        return list(every)
    worst = list(dict.fromkeys(chain(*predictions.confused_pairs(), every)))[:MAX_NAMED_CLASSES]
    return [number for number in clustered_classes(predictions) if number in worst]


def clustered_classes(predictions: Predictions) -> list[int]:
    """An order in which classes that are confused with each other are neighbours."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import

    shares = _shares(predictions)
    distances = 2 - (shares + shares.T)[np.triu_indices(len(shares), 1)]
    return leaves_list(linkage(distances, "average")).tolist()


@as_svg
def named_matrix(predictions: Predictions, chosen: Sequence[int]) -> Axes:
    cells = np.ix_(chosen, chosen)
    counts, shares = predictions.confusion[cells], _shares(predictions)[cells]
    names = [shorten_label(predictions.classes[number], 24) for number in chosen]
    grid, margin = max(2.6, _CELL_INCHES * len(names)), _LETTER_INCHES * max(map(len, names))
    axes = new_axes(
        grid + margin + 0.5, grid + 0.75 * margin + 0.5, xlabel="Predicted", ylabel="True class"
    )
    colours, edges = _colours(shares), np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, colours, edgecolors="white", linewidth=1)
    for row, column in np.argwhere(counts).tolist():
        ink = "white" if colours[row, column, 3] > 0.7 else INK
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=8)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    axes.invert_yaxis()
    return axes


@as_svg
def matrix_map(predictions: Predictions, order: Sequence[int]) -> Axes:
    """Draws the whole matrix without margins, so that a page can find the cell at the pointer."""
    shares, count = _shares(predictions)[np.ix_(order, order)], len(order)
    axes = Figure((_MAP_INCHES, _MAP_INCHES)).add_axes((0, 0, 1, 1))
    rows, columns = np.nonzero(shares)
    width = max(72 * _MAP_INCHES / count, _SMALLEST_DOT_POINTS)
    axes.scatter(columns, rows, width**2, _colours(shares)[rows, columns], marker="s", linewidths=0)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.set_axis_off()
    return axes


def map_cells(predictions: Predictions, order: Sequence[int]) -> dict[str, object]:
    """What a page needs to name the cells of `matrix_map`."""
    counts = predictions.confusion[np.ix_(order, order)]
    return {
        "names": [predictions.classes[number] for number in order],
        "totals": counts.sum(1).tolist(),
        "cells": np.column_stack([*counts.nonzero(), counts[counts > 0]]).tolist(),
    }


def _shares(predictions: Predictions) -> NDArray[np.float64]:
    return predictions.confusion / predictions.confusion.sum(1, keepdims=True).clip(1)


def _colours(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Correct predictions in blue, mistakes in orange. The square root keeps rare ones visible."""
    colours = np.where(np.eye(len(shares))[..., None], to_rgba(BLUE), to_rgba(ORANGE))
    colours[..., 3] = 0.1 + 0.9 * np.sqrt(shares)
    colours[shares == 0] = to_rgba("#f3f5f8")
    return colours
