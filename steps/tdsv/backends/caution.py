"""A final score that gives less credit to the voice where the recording conditions favour an impostor."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from tdsv.backends.fusion import GenuineRatio
from tdsv.backends.logistic import balanced
from tdsv.core.trials import CLASSES, GENUINE, NAIVE, SLY
from tdsv.parts import learned, setting

USUAL = 0.6  # the quantile of each measure in dev, up to which a trial is taken to be like dev's
USUAL_ONCE_ADAPTED = 0.95  # the same in --calibrate's data, which shows the very conditions of use
RIDGE = 1e-3


@dataclass
class CautiousRatio(GenuineRatio):
    """The inputs are the four classes, and then measures of the conditions, such as the system `quality` gives.

    Each measure's excess over its usual value in dev makes the two classes of impostor likelier. Its weight is learned
    on dev's noisy copies, where impostors share the victim's conditions. Doubt leaves a ratio its tanh, which is
    under 1 and so weak evidence. It thus never counts against a trial, and doubted trials stay in order.
    """

    impostor_weight: float = setting(2.0, 1e-3)  # in that training, against 1 for the genuine trials
    # A least weight for each measure, in gaps between dev's genuine and sly trials. It is for conditions better than
    # dev's, which no copy of dev can show.
    min_weights: tuple[float, ...] = ()
    margin: float = setting(0.0, 0)  # doubt for every trial, where users will be unlike dev; --calibrate ends it
    usual: np.ndarray = learned()  # (measures,)
    weights: np.ndarray = learned()

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        self.usual = _usual(scores)
        voice = scores[:, GENUINE] - scores[:, SLY]
        gap = max(voice[kinds == GENUINE].mean() - voice[kinds == SLY].mean(), 0)
        self.weights = gap * np.array([*self.min_weights, *np.zeros(len(self.usual))])[: len(self.usual)]

    def train_on_noise(self, scores: np.ndarray, kinds: np.ndarray) -> None:
        from scipy.optimize import minimize

        # The voice's ratio against the threshold that the default costs give it, when the text is right.
        margins = scores[:, GENUINE] - scores[:, SLY] - np.log(9.9 / 3)
        units = scores[:, len(CLASSES) :].std(axis=0) + 1e-6
        excess, signs = self._excess(scores).astype(float) / units, np.where(kinds == GENUINE, -1, 1)
        shares = 2 * balanced(kinds) * np.where(kinds == GENUINE, 1, self.impostor_weight)

        def loss(weights: np.ndarray) -> float:
            return shares @ np.logaddexp(0, signs * (margins - excess @ weights)) + RIDGE * weights @ weights

        least = self.weights * units
        self.weights = minimize(loss, least + 1, bounds=[(bound, None) for bound in least]).x / units

    def adapted_to(self, scores: np.ndarray) -> Self:
        adapted = copy(self)
        adapted.usual, adapted.margin = _usual(scores, USUAL_ONCE_ADAPTED), 0.0
        return adapted

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        classes = scores[:, : len(CLASSES)]
        doubt = np.outer(self._excess(scores) @ self.weights + self.margin, np.isin(range(len(CLASSES)), (SLY, NAIVE)))
        plain, doubted = super().apply(classes, genders), super().apply(classes + doubt, genders)
        return np.maximum(doubted, np.minimum(plain, np.tanh(plain)))

    def _excess(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, len(CLASSES) :] - self.usual).clip(0)


def _usual(scores: np.ndarray, quantile: float = USUAL) -> np.ndarray:
    """A measure is 0 where it cannot be taken. If that is so throughout, it never counts."""
    taken = (column[column > 0] for column in scores[:, len(CLASSES) :].T)
    return np.array([np.quantile(values, quantile) if len(values) else np.inf for values in taken])
