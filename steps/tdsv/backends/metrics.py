"""Error rates and costs. A trial is accepted when its score reaches the threshold, so tied scores move together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdsv.backends.logistic import balanced, fit, log_softmax

DCF08, DCF10 = 9.9, 999.0  # what a false accept costs, in misses
BOOTSTRAP_BINS, RESAMPLED_AT_ONCE = 200, 40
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
        return _eer(*self.curve)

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
        return float((_mean_softplus(-self.targets) + _mean_softplus(self.nontargets)) / np.log(4))


def speaker_bootstrap(
    scores: np.ndarray, is_target: np.ndarray, claimed: np.ndarray, actual: np.ndarray, resamples: int
) -> np.ndarray:
    """95% intervals [[EER low, high], [minDCF08 low, high]], from drawing the speakers again with replacement.

    `claimed` and `actual` number each trial's two speakers. A trial counts once for each pair of their draws.
    Trials are first binned by score and pair of speakers, so that a resample does not visit them all.
    """
    from scipy.sparse import csr_array

    edges = np.unique(np.quantile(scores[is_target], np.linspace(0, 1, BOOTSTRAP_BINS) ** 2, method="lower"))
    edges = np.unique(np.concatenate([edges, np.nextafter(edges, edges.dtype.type(np.inf))]))
    speakers, bins = int(max(claimed.max(), actual.max())) + 1, len(edges) + 1
    column = np.searchsorted(edges, scores, side="right") + bins * is_target
    cells, counts = np.unique((claimed.astype(np.int64) * speakers + actual) * 2 * bins + column, return_counts=True)
    pairs, row = np.unique(cells // (2 * bins), return_inverse=True)
    histogram = csr_array((counts.astype(float), (cells % (2 * bins), row)), shape=(2 * bins, len(pairs)))
    one, other = np.divmod(pairs, speakers)
    present, rng = np.union1d(one, other), np.random.default_rng(0)
    figures: list[tuple[float, float]] = []
    for start in range(0, resamples, RESAMPLED_AT_ONCE):
        draws = np.zeros((speakers, min(RESAMPLED_AT_ONCE, resamples - start)))
        draws[present] = rng.multinomial(len(present), np.full(len(present), 1 / len(present)), draws.shape[1]).T
        below = (histogram @ (draws[one] * np.where((one == other)[:, None], 1, draws[other]))).reshape(2, bins, -1)
        below = np.pad(below.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))[..., below.any(axis=1).all(axis=0)]
        rejected, missed = below / below[:, -1:]
        figures += zip(map(_eer, missed.T, 1 - rejected.T), (missed + DCF08 * (1 - rejected)).min(axis=0), strict=True)
    return np.quantile(figures, [0.025, 0.975], axis=0).T if figures else np.array([[0.0, 100.0], [0.0, 1.0]])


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


def class_sample(kinds: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most `most` trials of each class, drawn with a fixed seed."""
    members = [np.flatnonzero(kinds == kind) for kind in np.flatnonzero(np.bincount(kinds[kinds >= 0]))]
    rng = np.random.default_rng(0)
    chosen = [rows if len(rows) <= most else rng.choice(rows, most, replace=False) for rows in members]
    return np.sort(np.concatenate([np.empty(0, int), *chosen]))


def _eer(miss: np.ndarray, false_accept: np.ndarray) -> float:
    return float(100 * np.interp(0, miss - false_accept, miss))


def _mean_softplus(values: np.ndarray) -> float:
    return float((np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))).mean(dtype=float))
