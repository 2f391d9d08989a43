"""The error rates that were measured for a model, and the threshold that they support."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from tdsv.backends.intervals import rate_interval
from tdsv.core.trials import CLASSES, GENUINE
from tdsv.errors import TdsvError

THRESHOLDS = 2000
ENOUGH_SPEAKERS = 8  # in dev, for the threshold to need no margin
MAX_MISS = 0.5


@dataclass(frozen=True)
class ErrorRates:
    """How often final errs at each of many thresholds: on genuine trials by rejecting, and on others by accepting."""

    thresholds: np.ndarray
    errors: dict[str, np.ndarray]  # as shares, by class
    trials: dict[str, int]

    @classmethod
    def of(cls, final: np.ndarray, kinds: np.ndarray) -> "ErrorRates":
        thresholds = np.linspace(final.min(), final.max() + 0.01, THRESHOLDS, dtype=np.float32)
        errors, trials = {}, {}
        for kind, name in enumerate(CLASSES):
            if len(scores := np.sort(final[kinds == kind])):
                rejected = np.searchsorted(scores, thresholds) / len(scores)
                errors[name], trials[name] = (rejected if kind == GENUINE else 1 - rejected).astype("f4"), len(scores)
        return cls(thresholds, errors, trials)

    def at(self, threshold: float) -> dict[str, float]:
        return {name: float(np.interp(threshold, self.thresholds, shares)) for name, shares in self.errors.items()}


@dataclass(frozen=True)
class Measurements:
    source: str  # in words, such as "dev"
    speakers: int
    margin: float  # is added to the threshold that the costs give
    rates: dict[str, ErrorRates]  # by calibration

    def upper_bound(self, rate: float, trials: int) -> float:
        """An estimate of how high a false-accept rate may be among other speakers: a one-sided 95% limit.

        Most false accepts come from a few pairs of similar voices, so three speakers count as one.
        """
        return rate_interval(rate, trials, self.speakers / 3, confidence=0.9)[1]

    def threshold_for(self, percent: float) -> float:
        """The lowest threshold at which every class of impostor has an upper bound within `percent`."""
        fault, found = f"setting decision.false_accept_percent: {self.source} cannot support {percent:g}", []
        impostures = [(one, name) for one in self.rates.values() for name in one.errors if name != "genuine"]
        trials, name = min(((rates.trials[name], name) for rates, name in impostures), default=(1, "impostor"))
        if (least := 100 * self.upper_bound(0, trials)) > percent:
            raise TdsvError(
                f"{fault}: with {self.speakers} speakers and {trials:,} {name} trials, even no error at all leaves "
                f"room for {np.ceil(100 * least) / 100:g}%; ask for that or more, or add speakers"
            )
        for rates, name in impostures:
            found.append((self._lowest_within(percent, rates, name), name))
        threshold, name = max(found)
        if (miss := max(rates.at(threshold)["genuine"] for rates in self.rates.values())) > MAX_MISS:
            raise TdsvError(
                f"{fault}: holding {name} trials to that would reject {miss:.0%} of genuine ones; ask for more"
            )
        return threshold

    def _lowest_within(self, percent: float, rates: ErrorRates, name: str) -> float:
        def within(share: np.floating) -> bool:
            return 100 * self.upper_bound(float(share), rates.trials[name]) <= percent

        return float(rates.thresholds[bisect_left(rates.errors[name], True, key=within)])


def small_dev_margin(speakers: int) -> float:
    """A few speakers seldom hold two similar voices, so a calibration on them is too sure that a voice matches.

    With this margin, two, three or four speakers let in no more impostors than eight do. It is 3 for two speakers.
    """
    return max(0, ENOUGH_SPEAKERS - speakers) / (2 * max(speakers - 1, 1))
