"""From systems' scores to calibrated log-likelihood ratios and the four classes. All of it is trained on dev."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from tdsv.backends.logistic import balanced, fit, fit_binary, log_softmax, log_sum_exp
from tdsv.core.trials import CLASSES, GENUINE, NAIVE, PLAYBACK, SLY
from tdsv.parts import learned, setting

UNUSABLE = -20.0  # the score of a trial whose audio cannot be judged
GENERAL, LONE = "general", "one-phrase"  # calibrations: the second serves speakers with one pass-phrase


@dataclass
class Fusion(ABC):
    """scores: (trials, columns) holds the inputs side by side; genders: (trials,) are the claimed speakers'."""

    inputs: tuple[str, ...] = ()
    gives_classes: ClassVar[bool] = False

    @property
    def needs(self) -> tuple[int, ...]:
        """The classes of which dev must hold trials."""
        return ()

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:  # noqa: B027
        """Learn from dev's trials and their classes."""

    def train_on_noise(self, scores: np.ndarray, kinds: np.ndarray) -> None:  # noqa: B027
        """After `train`: learn from the genuine and sly trials of dev's noisy copies, if the run makes any."""

    def adapted_to(self, scores: np.ndarray) -> Self:
        """Itself, or a copy to use on data with these scores, for `--calibrate`."""
        return self

    @abstractmethod
    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        """(trials,) log-likelihood ratios, or (trials, 4) log-likelihoods."""

    def columns(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([scores[name] for name in self.inputs])


@dataclass
class LogisticFusion(Fusion):
    """A weighted sum, trained to tell genuine trials from the classes in `against`, each weighing the same.

    With few dev speakers, free weights are often worse than the best input, so they are drawn toward equal ones.
    """

    against: tuple[Literal["playback", "sly", "naive"], ...] = ("sly",)
    shrinkage: float = setting(5e-4, 0)
    ridge: float = setting(1e-3, 1e-9)  # keeps ratios finite when dev is separable
    weights: np.ndarray = learned()
    offset: float = learned()

    @property
    def needs(self) -> tuple[int, ...]:
        return GENUINE, *map(CLASSES.index, self.against)

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        used = np.isin(kinds, self.needs)
        scores, kinds, count = scores[used].astype(float), kinds[used], scores.shape[1]
        shares = balanced(kinds) * np.where(kinds == GENUINE, len(self.needs) - 1, 1)
        units = _within_class_deviations(scores, kinds) * count
        penalty = (self.shrinkage * (np.eye(count) - 1 / count) + self.ridge * np.eye(count)) / count
        fitted = fit_binary(scores / units, kinds == GENUINE, shares / shares.sum(), penalty, np.zeros(count))
        self.weights, self.offset = fitted[:-1] / units, float(fitted[-1])

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        return scores @ self.weights + self.offset


@dataclass
class ClassFusion(Fusion):
    gives_classes: ClassVar[bool] = True

    @property
    def needs(self) -> tuple[int, ...]:
        return GENUINE, PLAYBACK, SLY, NAIVE


@dataclass
class GaussianClasses(ClassFusion):
    """The imposture paper's heteroscedastic back end (3.2): a Gaussian for each class, by gender."""

    means: dict[str, np.ndarray] = learned()  # (4, columns), under "" for genders that dev lacks
    covariances: dict[str, np.ndarray] = learned()

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        self.means, self.covariances = {}, {}
        floor = np.diag(1e-6 * scores.var(axis=0) + 1e-12)
        for gender in sorted({"", *np.unique(genders).tolist()}):
            classes = [scores[(kinds == kind) & ((genders == gender) | (gender == ""))] for kind in self.needs]
            if gender == "" or min(map(len, classes)) > 2 * scores.shape[1]:
                self.means[gender] = np.stack([members.mean(axis=0, dtype=float) for members in classes])
                self.covariances[gender] = np.stack([np.cov(members.T, bias=True) + floor for members in classes])

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        loglikes = np.empty((len(scores), len(CLASSES)))
        for gender in self.means:
            rows = genders == gender if gender else ~np.isin(genders, [known for known in self.means if known])
            chosen = scores[rows]
            for kind, (mean, covariance) in enumerate(zip(self.means[gender], self.covariances[gender], strict=True)):
                whitened = (chosen - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
                distances = np.einsum("ij,ij->i", whitened, whitened)
                loglikes[rows, kind] = -0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariance)[1])
        return loglikes


@dataclass
class LogisticClasses(ClassFusion):
    """Multiclass logistic regression, with the classes weighing the same."""

    ridge: float = setting(3e-4, 1e-9)
    weights: np.ndarray = learned()  # (columns + 1, 4), the last row being the offsets

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        units = np.append(_within_class_deviations(scores, kinds), 1)
        features, others = np.column_stack([scores, np.ones(len(scores))]) / units, len(CLASSES) - 1
        design = np.einsum("jk,nf->njkf", np.eye(others), features).reshape(len(scores), others, -1)
        # The penalty is on each class's distance from the classes' mean, so that none is special.
        penalty = self.ridge * np.kron(
            np.eye(others) - 1 / len(CLASSES), np.diag(np.append(np.ones(len(units) - 1), 0))
        )
        fitted = fit(design, kinds, balanced(kinds), penalty, np.zeros(design.shape[2]))
        self.weights = np.column_stack([np.zeros(len(units)), (fitted.reshape(others, -1) / units).T])

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        return log_softmax(scores @ self.weights[:-1] + self.weights[-1])


@dataclass
class IndependentClasses(Fusion):
    """The four classes from a ratio of the voice and one of the text, so that neither can make up for the other."""

    gives_classes: ClassVar[bool] = True

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        voice, text = scores.T
        return log_softmax(np.column_stack([voice + text, voice, text, np.zeros_like(text)]))


@dataclass
class GenuineRatio(Fusion):
    """Genuine against a weighted mixture of the three impostures, from the four classes' log-likelihoods.

    Classes in `beside` join genuine: with playback the ratio is of the voice alone, and with sly of the text alone.
    """

    playback: float = setting(1.0, 1e-9)
    sly: float = setting(1.0, 1e-9)
    naive: float = setting(1.0, 1e-9)
    beside: tuple[Literal["playback", "sly"], ...] = ()

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        weights, wanted = (
            np.array([1, self.playback, self.sly, self.naive]),
            np.isin(CLASSES, ["genuine", *self.beside]),
        )
        above, below = (
            log_sum_exp(scores[:, side] + np.log(weights[side] / weights[side].sum())) for side in (wanted, ~wanted)
        )
        return above - below


@dataclass
class Alias(Fusion):
    """Another name for one score."""

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        return scores[:, 0]


Calibrations = dict[str, dict[str, Fusion]]


def fuse(fusions: Mapping[str, Fusion], scores: Mapping[str, np.ndarray], genders: np.ndarray) -> dict[str, np.ndarray]:
    """The scores, with each fusion's added in turn."""
    scores = dict(scores)
    for name, fusion in fusions.items():
        scores[name] = fusion.apply(fusion.columns(scores), genders).astype(np.float32)
    return scores


def calibrate(
    calibrations: Calibrations, scores: Mapping[str, np.ndarray], genders: np.ndarray, lone: np.ndarray
) -> dict[str, np.ndarray]:
    """As `fuse`, with the calibration that suits each trial. `lone` marks those of speakers with one pass-phrase."""
    fused = fuse(calibrations[GENERAL], scores, genders)
    if LONE in calibrations and lone.any():
        own = fuse(calibrations[LONE], {name: values[lone] for name, values in scores.items()}, genders[lone])
        for name in calibrations[LONE]:
            fused[name][lone] = own[name]
    return fused


def reject(scores: np.ndarray, unusable: np.ndarray) -> None:
    """Give unusable trials their fixed score, in place. For classes, genuine is that much below the rest."""
    scores[unusable] = UNUSABLE if scores.ndim == 1 else (UNUSABLE, 0, 0, 0)


def _within_class_deviations(scores: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean([scores[kinds == kind].var(axis=0) for kind in np.unique(kinds)], axis=0)) + 1e-9
