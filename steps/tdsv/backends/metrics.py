"""Error rates and costs. A trial is accepted when its score reaches the threshold, so tied scores move together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdsv.backends.logistic import balanced, fit, log_softmax

DCF08, DCF10 = 9.9, 999.0  # what a false accept costs, in misses
COSTS = {"dcf08": DCF08, "dcf10": DCF10}
MAX_REFITTED = 50_000  # trials a class, for Cllr_min


@dataclass(frozen=True)
class Detection:
    """Target and nontarget scores, each sorted."""

    targets: np.ndarray
    nontargets: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, nontargets: np.ndarray) -> "Detection":
        return cls(np.sort(targets), np.sort(nontargets))

    def rates(self, thresholds: np.ndarray | np.floating) -> tuple[np.ndarray, np.ndarray]:
        """Miss and false-accept rates."""
        misses, rejections = (np.searchsorted(scores, thresholds) for scores in (self.targets, self.nontargets))
        return misses / len(self.targets), 1 - rejections / len(self.nontargets)

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The rates at each corner of the DET curve: at each target score, and just above it."""
        corners = np.unique(self.targets)
        beyond = np.array([-np.inf, np.inf], corners.dtype)
        return self.rates(np.sort(np.concatenate([corners, np.nextafter(corners, beyond[1]), beyond])))

    @property
    def eer(self) -> float:
        """In percent."""
        return equal_error_rate(*self.curve)

    def min_dcf(self, cost: float) -> float:
        miss, false_accept = self.curve
        return float((miss + cost * false_accept).min())

    def actual_dcf(self, cost: float) -> float:
        """The cost of taking the scores for log-likelihood ratios."""
        miss, false_accept = self.rates(self.targets.dtype.type(np.log(cost)))
        return float(miss + cost * false_accept)

    @property
    def cllr(self) -> float:
        """In bits."""
        return float(surprisal(self.targets).mean(dtype=float) + surprisal(-self.nontargets).mean(dtype=float)) / 2

    def figures(self, threshold: float) -> dict[str, float]:
        """Every metric, under its name in results.tsv. The EER and the two rates at the threshold are in percent."""
        miss, false_accept = self.rates(self.targets.dtype.type(threshold))
        return {
            "eer": self.eer,
            **{f"min{name}": self.min_dcf(cost) for name, cost in COSTS.items()},
            **{f"act{name}": self.actual_dcf(cost) for name, cost in COSTS.items()},
            "cllr": self.cllr,
            "miss": 100 * float(miss),
            "false_accept": 100 * float(false_accept),
        }


def equal_error_rate(miss: np.ndarray, false_accept: np.ndarray) -> float:
    """In percent, from the two rates at rising thresholds."""
    return float(100 * np.interp(0, miss - false_accept, miss))


def surprisal(log_odds: np.ndarray) -> np.ndarray:
    """The cost in bits, -log2(p), of having given these log odds to what was true."""
    return (np.maximum(-log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))) / np.float32(np.log(2))


def multiclass_cllr(loglikes: np.ndarray, kinds: np.ndarray) -> float:
    """The imposture paper's equation 4, in bits, with the classes weighing the same. loglikes: (trials, classes)."""
    losses = [-log_softmax(loglikes[kinds == kind])[:, kind].mean(dtype=float) for kind in range(loglikes.shape[1])]
    return float(np.mean(losses) / np.log(2))


def multiclass_cllr_min(loglikes: np.ndarray, kinds: np.ndarray) -> float:
    """Cllr after refitting one scale, and an offset a class, on these very trials."""
    others, sample = loglikes.shape[1] - 1, class_sample(kinds, MAX_REFITTED)
    ratios = (loglikes[sample, 1:] - loglikes[sample, :1]).astype(float)
    design = np.dstack([ratios, np.broadcast_to(np.eye(others), (len(sample), others, others))])
    scale, *offsets = fit(
        design, kinds[sample], balanced(kinds[sample]), 1e-9 * np.eye(others + 1), np.zeros(others + 1)
    )
    refitted = np.float32(scale) * loglikes + np.array([0, *offsets], np.float32)
    return min(multiclass_cllr(refitted, kinds), multiclass_cllr(loglikes, kinds))


def confusion(loglikes: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Counts of trials by true class (rows) and likeliest class (columns)."""
    classes = loglikes.shape[1]
    return np.bincount(kinds * classes + loglikes.argmax(axis=1), minlength=classes**2).reshape(classes, classes)


def class_sample(kinds: np.ndarray, max_trials: int) -> np.ndarray:
    """The positions of at most `max_trials` trials of each class, drawn with a fixed seed."""
    members = [np.flatnonzero(kinds == kind) for kind in np.flatnonzero(np.bincount(kinds[kinds >= 0]))]
    rng = np.random.default_rng(0)
    chosen = [rows if len(rows) <= max_trials else rng.choice(rows, max_trials, replace=False) for rows in members]
    return np.sort(np.concatenate([np.empty(0, int), *chosen]))
