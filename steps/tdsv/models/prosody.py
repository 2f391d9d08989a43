"""How unlike real words the words of a path are in length and loudness, of which an HMM's likelihood knows nothing.

A word that was never said is squeezed into a few frames. One that is heard in a cough or a tone spends nearly all
its time in one state. One that is heard in the background is quieter than the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.frontend.vad import DECIBEL
from tdsv.parts import learned, setting

VARIANCE_FLOOR = 0.02  # of a state's log duration
MAX_HELD, HELD_COST = 30, 3.0  # frames in one state, and the cost of each further one, which a long tone would win
USUAL_QUIET = 3 * DECIBEL  # a word's peak may lie this far below the median word's at no cost


@dataclass
class Prosody:
    """The weights turn three sums of squares into log-likelihoods."""

    state_weight: float = setting(4.0, 0)  # each state's log duration, in standard deviations
    word_weight: float = setting(160.0, 0)  # each word's log duration, against the pace of the other words
    level_weight: float = setting(85.0, 0)  # each word's log energy below that of the other words
    means: np.ndarray = learned()  # (words, states), of log durations
    variances: np.ndarray = learned()

    @staticmethod
    def moments(words: Sequence[int], durations: np.ndarray, vocabulary_size: int) -> np.ndarray:
        """(vocabulary, states, 3): counts, and first and second order sums of the log durations (words, states)."""
        sums = np.zeros((vocabulary_size, durations.shape[1], 3))
        np.add.at(sums, list(words), np.log(durations)[..., None] ** np.arange(3))
        return sums

    def fit(self, moments: np.ndarray) -> None:
        counts = moments[..., 0].clip(1)
        self.means = moments[..., 1] / counts
        self.variances = moments[..., 2] / counts - self.means**2 + VARIANCE_FLOOR

    def cost(self, words: Sequence[int], durations: np.ndarray, peaks: np.ndarray) -> float:
        """durations: (words, states) in frames; peaks: (words,), each word's highest log energy."""
        means, variances = self.means[list(words)], self.variances[list(words)]
        states = ((np.log(durations) - means) ** 2 / variances - 1).sum()
        pace = np.log(durations.sum(axis=1) / np.exp(means + variances / 2).sum(axis=1))
        uneven, quiet = pace - _median(pace), np.maximum(_median(peaks) - peaks - USUAL_QUIET, 0)
        held = np.maximum(durations - MAX_HELD, 0).sum()
        return (
            HELD_COST * held
            + self.state_weight * states
            + self.word_weight * uneven @ uneven
            + self.level_weight * quiet @ quiet
        )


def _median(values: np.ndarray) -> float:
    """Many times quicker than np.median on a few values."""
    ordered = sorted(values.tolist())
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
