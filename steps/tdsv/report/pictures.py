"""The pictures of a set's scores."""

from collections.abc import Mapping, Sequence

import numpy as np

from tdsv.backends.metrics import Detection, class_sample
from tdsv.core.trials import CLASSES
from tdsv.report.classes import four_classes, paper_histograms
from tdsv.report.curves import calibration, det_by_gender, det_by_system
from tdsv.report.scored_set import ScoredSet
from tdsv.report.summary import GENDERS

MAX_PLOTTED = 300_000  # trials a class: 30 false accepts at the lowest rate that the DET curves show


def detection_pictures(scored: ScoredSet, systems: Sequence[str], threshold: float) -> dict[str, bytes]:
    """PNGs, by file name."""
    contrasts = list(_sample(scored).contrasts())
    by_versus: dict[str, dict[str, Detection]] = {}
    by_gender: dict[str, dict[str, Detection]] = {}
    for system in systems:
        scores = scored.scores[system]
        for contrast in contrasts:
            if contrast.gender == "all":
                by_versus.setdefault(contrast.versus, {})[system] = contrast.detection(scores)
            if system == "final":
                by_gender.setdefault(GENDERS[contrast.gender], {})[contrast.versus] = contrast.detection(scores)
    if not by_gender:
        return {}
    return {
        "det": det_by_system(by_versus),
        "det-final": det_by_gender(by_gender, threshold),
        "calibration": calibration(by_gender[GENDERS["all"]], threshold),
    }


def class_pictures(scored: ScoredSet, dual: Sequence[str]) -> dict[str, bytes]:
    """PNGs, by file name. `dual` names the scores to plot where there are no `voice` and `text`."""
    pictures, sample = {}, _sample(scored)
    axes = ("voice", "text") if {"voice", "text"} <= set(scored.scores) else dual
    if pairs := _pairs(sample, axes):
        pictures["classes"] = four_classes(pairs, *axes)
    if pairs := _pairs(sample, ("s-ti", "s-td")):
        pictures["histograms"] = paper_histograms(pairs)
    return pictures


def _sample(scored: ScoredSet) -> ScoredSet:
    kept = np.zeros(len(scored.trials), bool)
    kept[class_sample(scored.trials.kind, MAX_PLOTTED)] = True
    return scored.only(kept, scored.name)


def _pairs(scored: ScoredSet, systems: Sequence[str]) -> Mapping[str, np.ndarray]:
    """By class, two systems' scores of the usable trials: (trials, 2). Empty if the run lacks either."""
    if len(systems) != 2 or not set(systems) <= set(scored.scores):
        return {}
    both = np.column_stack([scored.scores[system] for system in systems])
    classes = {name: both[scored.usable & (scored.trials.kind == kind)] for kind, name in enumerate(CLASSES)}
    return {name: pairs for name, pairs in classes.items() if len(pairs)}
