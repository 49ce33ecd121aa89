"""The look that all figures share, and their form as SVG. Users' names stay text in it."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actionmill.report.tables import printable

BLUE, ORANGE, GREY, INK = "#1f5fa8", "#d1541c", "#8a93a0", "#1c2430"
COLOURS = [BLUE, ORANGE, "#1b8a6b", "#8e5ab5", "#b08900", "#5b6675"]

_LONGEST_LABEL = 34
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "actionmill",  # the same figure gives the same bytes
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 9,
    # Laid out in the widest of these, so that no viewer's choice overflows.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "legend.fontsize": 8,
}

Arguments = ParamSpec("Arguments")


class Drawing(NamedTuple):
    svg: str
    inches: float  # its width


def drawn(draw: Callable[Arguments, Axes]) -> Callable[Arguments, Drawing]:
    """Runs a function that draws on `new_axes` in the shared style, and gives its figure."""

    @wraps(draw)
    def as_svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawing:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), io.StringIO() as svg:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw text
            figure = draw(*args, **kwargs).figure
            assert isinstance(figure, Figure)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return Drawing(svg.getvalue(), figure.get_figwidth())

    return as_svg


def new_axes(width: float = 3.6, height: float = 2.7, **settings: Any) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot(**settings)


def label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """Shortened in the middle, because variants and classes often differ at their ends."""
    name, half = printable(name), longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"
