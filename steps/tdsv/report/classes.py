"""The imposture paper's figures: scores by class of trial."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdsv.report.canvas import COLOURS, GREY, drawable, panels, picture

BINS, MAX_DOTS = 36, 700
ByClass = Mapping[str, np.ndarray]  # (trials, 2) for each class that has any


def draw_histograms(axes: Axes, scores: Mapping[str, np.ndarray], colours: Mapping[str, str]) -> None:
    """Densities over shared bins, which leave out each score's outermost thousandths."""
    ends = np.array([np.quantile(values, [0.001, 0.999]) for values in scores.values()], float)
    edges = np.linspace(ends.min() - 1e-3, ends.max() + 1e-3, BINS + 1)
    for name, values in scores.items():
        density = np.histogram(values, edges)[0] / (len(values) * (edges[1] - edges[0]))
        outline = np.repeat(edges, 2), np.pad(np.repeat(density, 2), 1)
        axes.fill(*outline, fc=(colours[name], 0.22), ec=colours[name], lw=1, label=name)
    axes.set_ylim(bottom=0)


@picture
def paper_histograms(scores: ByClass) -> Figure:
    """Figure 3. The columns are S_ti and S_td."""
    figure, row = panels(len(scores), 2.7, widest=3.5)
    for axes, (name, pairs) in zip(row, scores.items(), strict=True):
        draw_histograms(axes, {"s-ti": pairs[:, 0], "s-td": pairs[:, 1]}, {"s-ti": GREY, "s-td": COLOURS[name]})
        axes.set(title=name, xlabel="score", yticks=[])
        axes.set_ylim(0, 1.25 * axes.dataLim.ymax)
        axes.legend(loc="upper center", ncols=2, fontsize=8, columnspacing=1, handlelength=1)
    for axes in row:
        axes.set_xlim(min(item.dataLim.xmin for item in row), max(item.dataLim.xmax for item in row))
    row[0].set_ylabel("density")
    return figure


@picture
def four_classes(scores: ByClass, across: str, up: str) -> Figure:
    """Figure 4. The columns are the scores named `across` and `up`."""
    figure, (axes,) = panels(1, 4.4, widest=4.6)
    rng = np.random.default_rng(0)
    for name, pairs in reversed(list(scores.items())):
        dots = pairs[rng.permutation(len(pairs))[:MAX_DOTS]]
        axes.plot(*dots.T, "o", ms=3, mew=0, alpha=0.6, c=COLOURS[name], label=name)
    axes.set(xlabel=drawable(across), ylabel=drawable(up))
    axes.grid()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, markerscale=2.5, reverse=True, handletextpad=0)
    return figure
