"""Whole-word HMMs from a flat start. Their states serve as the digit paper's senones (II-C)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdsv.core.trial_blocks import renumbered
from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import spread
from tdsv.kernels.viterbi import best_path
from tdsv.models.aligner import BLOCK, SILENCE, Aligner, equal_split
from tdsv.models.gmm import ALL, Gmm, Moments
from tdsv.parts import learned, setting

log = logging.getLogger(__name__)

VARIANCE_PRIOR = 10.0  # frames


@dataclass
class WordHmm(Aligner):
    """Left-to-right words, with optional silence between them and at both ends."""

    states: int = setting(8, 1, 100)
    gaussians: int = setting(4, 1, 256)
    iterations: int = setting(4, 1, 100)  # at each size of mixture
    silence_bonus: float = setting(10.0, 0)  # on unvoiced frames, lest words swallow pauses and breaths
    frontend: str = MAIN
    gmm: Gmm = learned()

    def train(self, training: TrainingData) -> None:
        utterances = spread(training.utterances, self.most_utterances)
        workload = training.workload(utterances, BLOCK)
        dimension = utterances[0].frames(self.frontend).shape[1]
        self.gmm = Gmm.flat(dimension, 1 + training.vocabulary_size * self.states)
        self.gmm = self.gmm.m_step(workload.sum(partial(self._e_step_block, True)), VARIANCE_PRIOR)
        while True:
            for _ in range(self.iterations):
                moments = workload.sum(partial(self._e_step_block, False))
                self.gmm = self.gmm.m_step(moments, VARIANCE_PRIOR)
            log.info(f"word HMMs, {self.gmm.size} Gaussians a state: log-likelihood {moments.loglike_per_frame:.3f}")
            if self.gmm.size == self.gaussians:
                return
            self.gmm = self.gmm.split(self.gaussians)

    def align(self, utterance: Utterance) -> np.ndarray:
        chain = self.chain(utterance.words)
        states, rows = renumbered(chain)  # the other words' states would be wasted work
        return chain[best_path(self.loglikes(utterance, states), rows.astype(np.int64), chain == SILENCE)]

    def loglikes(self, utterance: Utterance, states: np.ndarray | slice = ALL) -> np.ndarray:
        """(states, frames), where silence is the first of the states."""
        loglikes = self.gmm.loglikes(utterance.frames(self.frontend), states)
        loglikes[SILENCE, ~utterance.voiced()] += self.silence_bonus
        return loglikes

    def path(self, loglikes: np.ndarray, words: Sequence[int]) -> np.ndarray:
        chain = self.chain(words)
        return chain[best_path(loglikes, chain, chain == SILENCE)]

    def chain(self, words: Sequence[int]) -> np.ndarray:
        """The states of the words in turn, with silence around each."""
        runs = ((*range(1 + word * self.states, 1 + (word + 1) * self.states), SILENCE) for word in words)
        return np.array([SILENCE, *(state for run in runs for state in run)])

    def _flat_start(self, utterance: Utterance) -> np.ndarray:
        voiced, chain = utterance.voiced(), self.chain(utterance.words)
        spoken = chain[chain != SILENCE]
        states = np.full(len(voiced), SILENCE)
        states[voiced] = spoken[equal_split(voiced.sum(), len(spoken))]
        return states

    def _e_step_block(self, flat_start: bool, utterances: Sequence[Utterance]) -> Moments:
        align = self._flat_start if flat_start else self.align
        return self.gmm.e_step_aligned((item.frames(self.frontend), align(item)) for item in utterances)
