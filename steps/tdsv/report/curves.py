"""DET curves, and how well a score is calibrated."""

from collections.abc import Mapping, Sequence
from itertools import cycle, product
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdsv.backends.metrics import Detection
from tdsv.report.canvas import COLOURS, GREY, INK, drawable, panels, picture
from tdsv.report.classes import draw_histograms

PERCENTS = 0.01, 0.1, 1, 5, 20, 50
PALETTE = "#0072b2", "#e69f00", "#009e73", "#c8427f", "#56b4e9", "#d55e00", "#8064c9", "#8c8c3a"
Curves = Mapping[str, Mapping[str, Detection]]  # by panel, and then by line
_inverse_normal = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def det_points(detection: Detection) -> np.ndarray:
    """(2, points): the false-accept and miss rates as normal deviates, thinned to what the eye can tell apart."""
    miss, false_accept = detection.curve
    rates = np.clip([false_accept, miss], 1e-7, 1 - 1e-7)
    cells = np.round(100 * np.log(rates / (1 - rates)))
    return _inverse_normal(rates[:, np.append(True, np.diff(cells).any(axis=0))])


@picture
def det_by_system(curves: Curves) -> Figure:
    """A panel an imposture, and a line a system."""
    names = list(next(iter(curves.values())))
    labels = list(map(drawable, names))
    height = max(5.6 - 0.75 * len(curves), 0.18 * len(names) + 0.5)
    figure, row = panels(len(curves), height, margin=min(0.8 + 0.065 * max(map(len, labels)), 4), widest=4.1)
    strokes = zip(names, cycle(product(("-", "--", ":"), PALETTE)), strict=False)
    looks: dict[str, Any] = {name: {"ls": dashes, "c": colour, "lw": 1.1} for name, (dashes, colour) in strokes}
    looks["final"] = {"c": INK, "lw": 2.8, "zorder": 1.9}  # beneath, since another system often has the same curve
    for axes, (versus, systems) in zip(row, curves.items(), strict=True):
        _det_axes(axes, f"genuine against {versus}")
        lines = [axes.plot(*det_points(systems[name]), **looks[name])[0] for name in names]
    figure.legend(lines, labels, loc="center right", fontsize=8)
    return figure


@picture
def det_by_gender(curves: Curves, threshold: float) -> Figure:
    """A panel a gender, and a line an imposture, with a dot at the threshold."""
    figure, row = panels(len(curves), 3.6, widest=3.0)
    for axes, (title, impostures) in zip(row, curves.items(), strict=True):
        _det_axes(axes, title)
        for versus, detection in impostures.items():
            axes.plot(*det_points(detection), c=COLOURS[versus], label=versus)
            rates = np.clip(detection.rates(np.float32(threshold)), PERCENTS[0] / 100, PERCENTS[-1] / 100)
            axes.plot(*_inverse_normal(rates[::-1]), "o", c=COLOURS[versus], mec="white", clip_on=False)
        axes.legend(loc="lower left", fontsize=8, frameon=True, edgecolor="white")
    return figure


def costs(impostures: Sequence[Detection], log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each prior, the cost at Bayes' threshold and at the best one, where deciding by the prior alone costs 1.

    The impostures share their targets, and weigh the same.
    """
    thresholds = np.concatenate([-log_odds, np.unique(impostures[0].targets), [np.inf]])
    miss, false_accept = np.mean([detection.rates(thresholds) for detection in impostures], axis=0)
    actual, least = np.empty((2, len(log_odds)))
    for i, odds in enumerate(np.exp(log_odds)):
        cost = (odds * miss + false_accept) / min(odds, 1)
        actual[i], least[i] = cost[i], cost.min()
    return actual, least


@picture
def calibration(impostures: Mapping[str, Detection], threshold: float) -> Figure:
    figure, (left, right) = panels(2, 3.5)
    detections, reach = list(impostures.values()), max(7, abs(threshold) + 1)
    log_odds = np.linspace(-reach, reach, 113)
    actual, least = costs(detections, log_odds)
    left.fill_between(log_odds, least, actual, color="#d55e00", alpha=0.15, lw=0)
    left.plot(log_odds, actual, c="#d55e00", label="actual")
    left.plot(log_odds, least, c=INK, label="minimum")
    left.axvline(-threshold, c=GREY, ls="--", lw=1, label="the settings")
    left.set(title="cost of final", xlabel="prior log odds of genuine, costs included", ylabel="normalised cost")
    left.set(xlim=(-reach, reach), ylim=(0, 1.2))
    left.legend(loc="upper center", bbox_to_anchor=(0.58, 1))
    classes = {"genuine": detections[0].targets} | {name: item.nontargets for name, item in impostures.items()}
    draw_histograms(right, classes, COLOURS)
    right.axvline(threshold, ymax=0.88, c=GREY, ls="--", lw=1, label="threshold")
    right.set(title="scores of final", xlabel="log-likelihood ratio", ylabel="density")
    right.set_ylim(0, 1.2 * right.dataLim.ymax)
    right.legend(loc="upper right", ncols=5, fontsize=8, columnspacing=0.8, handlelength=1, handletextpad=0.4)
    return figure


def _det_axes(axes: Axes, title: str) -> None:
    ticks, labels = _inverse_normal(np.array(PERCENTS) / 100), [f"{percent:g}" for percent in PERCENTS]
    limits = ticks[0], ticks[-1]
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(title=title, xlabel="false accepts (%)", ylabel="misses (%)", xlim=limits, ylim=limits)
    axes.grid()
    axes.plot(limits, limits, c="#c5ccd3", lw=0.7)
