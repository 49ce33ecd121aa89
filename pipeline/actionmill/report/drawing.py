"""The style that all figures share, and their rendering as SVG. Names are never read as TeX."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actionmill.report.tables import single_line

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


def as_svg(draw: Callable[Arguments, Axes]) -> Callable[Arguments, Drawing]:
    """Makes a function that draws on `new_axes` use the shared style and return SVG."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawing:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), io.StringIO() as svg:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw text
            figure = draw(*args, **kwargs).figure
            assert isinstance(figure, Figure)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return Drawing(svg.getvalue(), figure.get_figwidth())

    return render


def new_axes(width: float = 3.6, height: float = 2.7, **settings: Any) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot(**settings)


def shorten_label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """Cuts a long name in the middle, because variants and classes often differ at their ends."""
    name, half = single_line(name), longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"
