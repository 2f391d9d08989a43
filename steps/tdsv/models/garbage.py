"""A garbage model: what lets an alignment pass over sounds that are not its text."""

from dataclasses import dataclass

import numpy as np

from tdsv.kernels.viterbi import free_path
from tdsv.models.aligner import SILENCE
from tdsv.parts import setting


@dataclass(frozen=True)
class Garbage:
    """Any sound at all, told as a run of the words' own states in any order, at a cost for each change of state.

    It needs no examples of other sounds. A word beats it only by passing through all its states in their order,
    which it does for free. Costs are log-likelihoods.
    """

    jump_cost: float = setting(60.0, 0)
    frame_cost: float = setting(0.5, 0)
    inner_cost: float = setting(3.0, 0)  # more for a frame between two words, which keeps an attempt together

    def gaps(self, loglikes: np.ndarray, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's score as silence or garbage: between the words, and before or after them all.

        loglikes is (states, frames). `scale` multiplies the costs, for log-likelihoods that add up several models.
        """
        garbage = free_path(np.ascontiguousarray(loglikes.T), scale * self.jump_cost) - scale * self.frame_cost
        return np.maximum(loglikes[SILENCE], garbage - scale * self.inner_cost), np.maximum(loglikes[SILENCE], garbage)
