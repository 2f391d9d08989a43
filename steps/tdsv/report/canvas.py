"""What the pictures share. Layouts are fixed, since finding one would draw each picture twice."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

P = ParamSpec("P")
INK, GREY = "#1c2733", "#66727f"
COLOURS = {"genuine": "#009e73", "playback": "#e69f00", "sly": "#c8427f", "naive": "#0072b2", "all": "#c8427f"}
WIDTH, DOTS_PER_INCH = 10.0, 130
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # `$x$` in a user's word is no formula
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), GREY),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 8),
    **{"font.size": 9, "axes.titlesize": 10, "axes.titley": 1.0, "axes.axisbelow": True, "grid.color": "#e6eaee"},
}


def picture(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    """Makes a function that draws a figure give a PNG in our style, whatever the user's matplotlibrc says."""

    @wraps(draw)
    def as_png(*arguments: P.args, **options: P.kwargs) -> bytes:
        with matplotlib.rc_context():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(STYLE)
            stream = io.BytesIO()
            draw(*arguments, **options).savefig(stream, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
        return stream.getvalue()

    return as_png


def panels(count: int, height: float, margin: float = 0.15, widest: float = WIDTH) -> tuple[Figure, list[Axes]]:
    """A row of axes, with a margin on the right. Sizes are in inches."""
    left, below, above = 0.7, 0.55, 0.35
    step = min((WIDTH - margin) / count, widest + left)
    figure = Figure((count * step + margin, height))
    width = figure.get_figwidth()
    boxes = [
        ((i * step + left) / width, below / height, (step - left) / width, 1 - (below + above) / height)
        for i in range(count)
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def drawable(text: str, otherwise: str | None = None) -> str:
    """The text if the font has its letters; else `otherwise`, or the letters' code points."""
    font = get_font(findfont(FontProperties()))
    if all(font.get_char_index(ord(letter)) for letter in text):
        return text
    return otherwise or ascii(text)[1:-1]
