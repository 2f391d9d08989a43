"""The parts of the page that come from a sample of one set's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.backends.metrics import Detection
from tdsv.core.trials import CLASSES, GENUINE, NONTARGET
from tdsv.report.classes import four_classes, paper_histograms
from tdsv.report.curves import calibration, det_by_gender, det_by_system
from tdsv.report.tables import GENDERS

Pictures = dict[str, tuple[bytes, str, str]]  # by file name: a PNG, its title and its caption


@dataclass(frozen=True)
class Sample:
    """Some labelled trials of the set `name`. Every array has an entry a trial."""

    name: str
    kinds: np.ndarray
    genders: np.ndarray
    usable: np.ndarray
    scores: Mapping[str, np.ndarray]  # by system
    caveat: str = ""  # how it was sampled, if it is not the whole set

    def detections(self, system: str, gender: str = "all") -> dict[str, Detection]:
        """By imposture, as in results.tsv."""
        members = (self.genders == gender) if gender != "all" else np.ones(len(self.kinds), bool)
        impostures = {name: self.kinds == kind for kind, name in enumerate(CLASSES) if kind != GENUINE}
        if (self.kinds == NONTARGET).any():
            impostures = {"all": self.kinds != GENUINE}
        targets = self.scores[system][members & (self.kinds == GENUINE)]
        others = {name: self.scores[system][members & chosen] for name, chosen in impostures.items()}
        return {name: Detection.of(targets, scores) for name, scores in others.items() if len(scores) and len(targets)}

    def pairs(self, systems: Sequence[str]) -> dict[str, np.ndarray]:
        """By class, two systems' scores of the usable trials: (trials, 2). Empty if the run lacks either."""
        if len(systems) != 2 or not self.scores.keys() >= set(systems):
            return {}
        both = np.column_stack([self.scores[system] for system in systems])
        classes = {name: both[self.usable & (self.kinds == kind)] for kind, name in enumerate(CLASSES)}
        return {name: pairs for name, pairs in classes.items() if len(pairs)}


def detection_pictures(sample: Sample, threshold: float) -> Pictures:
    if not (final := sample.detections("final")):
        return {}
    by_versus: dict[str, dict[str, Detection]] = {versus: {} for versus in final}
    for system in sample.scores:
        for versus, detection in sample.detections(system).items():
            by_versus[versus][system] = detection
    by_gender = {title: curves for gender, title in GENDERS.items() if (curves := sample.detections("final", gender))}
    return {
        "det": (
            det_by_system(by_versus),
            f"Each score, on {sample.name}",
            f"A curve crosses the diagonal at its EER; one with no errors is off the scale.{sample.caveat}",
        ),
        "det-final": (
            det_by_gender(by_gender, threshold),
            f"Final by imposture{' and gender' * (len(by_gender) > 1)}, on {sample.name}",
            f"Dots mark the threshold, on the edge where a rate is off the scale.{sample.caveat}",
        ),
        "calibration": (
            calibration(final, threshold),
            f"Calibration of final, on {sample.name}",
            "The shaded gap is what trusting the score as a log-likelihood ratio costs, over the best threshold in "
            f"hindsight. Ignoring the audio costs 1. The impostures weigh the same.{sample.caveat}",
        ),
    }


def class_pictures(sample: Sample, dual: Sequence[str]) -> Pictures:
    """`dual` names the scores to plot where there are no `voice` and `text`."""
    pictures: Pictures = {}
    axes = ("voice", "text") if sample.scores.keys() >= {"voice", "text"} else dual
    if pairs := sample.pairs(axes):
        caption = "A dot a trial; large classes are thinned."
        pictures["classes"] = four_classes(pairs, *axes), f"The classes of trial, on {sample.name}", caption
    if pairs := sample.pairs(("s-ti", "s-td")):
        caption = "s-ti comes from the speaker's GMM, and s-td from the phrase's HMM, which knows the order of sounds."
        pictures["histograms"] = paper_histograms(pairs), f"Scores by class, on {sample.name}", caption
    return pictures
