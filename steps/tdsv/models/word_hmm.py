"""Whole-word HMMs from a flat start. Their states serve as the digit paper's senones (II-C)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tdsv.core.trial_blocks import renumbered
from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import spread
from tdsv.kernels.frames import standardised
from tdsv.kernels.viterbi import best_path
from tdsv.models.aligner import BLOCK, SILENCE, Aligner, attempt, equal_split
from tdsv.models.garbage import Garbage
from tdsv.models.gmm import ALL, Gmm, Moments
from tdsv.parts import learned, setting

log = logging.getLogger(__name__)

VARIANCE_PRIOR = 10.0  # frames
NEARLY_ALL = 0.95  # of the voiced frames; so few others leave the normalisation as it is


class Path(NamedTuple):
    states: np.ndarray  # (frames,)
    loglikes: np.ndarray  # (frames,)
    starts: np.ndarray  # (words,): each word's first frame
    durations: np.ndarray  # (words, states), in frames

    def by_word(self, values: np.ndarray) -> list[np.ndarray]:
        """Each word's part of values that have a row a frame."""
        ends = self.starts + self.durations.sum(axis=1)
        return [values[start:end] for start, end in zip(self.starts, ends, strict=True)]


@dataclass
class WordHmm(Aligner):
    """Left-to-right words, with optional silence between them and at both ends."""

    states: int = setting(8, 1, 100)
    gaussians: int = setting(4, 1, 256)
    iterations: int = setting(4, 1, 100)  # at each size of mixture
    silence_bonus: float = setting(10.0, 0)  # on unvoiced frames, lest words swallow pauses and breaths
    frontend: str = MAIN
    garbage: Garbage | None = None  # without it, every sound is taken for silence or for part of a word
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
        """With a garbage model, the words are found twice: other sounds distort the first pass's normalisation."""
        if not self.garbage:
            return self._forced(utterance)
        alignment = self._spotted(utterance)
        if attempt(utterance, alignment).sum() < NEARLY_ALL * utterance.voiced().sum():
            return self._spotted(utterance, alignment)
        return alignment

    def frames(self, utterance: Utterance, alignment: np.ndarray | None = None) -> np.ndarray:
        """The features. With a garbage model they are normalised anew, by the frames that are not other sounds."""
        frames = utterance.frames(self.frontend)
        if not self.garbage:
            return frames
        return standardised(frames, utterance.voiced() if alignment is None else attempt(utterance, alignment))

    def loglikes(self, frames: np.ndarray, voiced: np.ndarray, states: np.ndarray | slice = ALL) -> np.ndarray:
        """(states, frames), where silence is the first of the states."""
        loglikes = self.gmm.loglikes(frames, states)
        loglikes[SILENCE, ~voiced] += self.silence_bonus
        return loglikes

    def with_gaps(self, loglikes: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """(states + 1, frames): the first row now scores the gaps between words, and the last those at the ends."""
        inner, outer = self.garbage.gaps(loglikes, scale) if self.garbage else loglikes[[SILENCE, SILENCE]]
        return np.vstack([inner, loglikes[1:], outer])

    def path(self, loglikes: np.ndarray, words: Sequence[int]) -> Path:
        """The best path through the words, for `loglikes` from `with_gaps`."""
        chain = self.chain(words)
        rows = chain.copy()
        rows[0] = rows[-1] = len(loglikes) - 1
        places = best_path(loglikes, rows, chain == SILENCE)
        durations = np.bincount(places, minlength=len(chain))[1:].reshape(len(words), self.states + 1)[:, :-1]
        starts = np.searchsorted(places, np.arange(1, len(chain), self.states + 1))
        return Path(chain[places], loglikes[rows[places], np.arange(len(places))], starts, durations)

    def chain(self, words: Sequence[int]) -> np.ndarray:
        """The states of the words in turn, with silence around each."""
        chain = [SILENCE]
        for word in words:
            chain += *range(1 + word * self.states, 1 + (word + 1) * self.states), SILENCE
        return np.array(chain)

    def _forced(self, utterance: Utterance) -> np.ndarray:
        """The alignment in which all that is not silence belongs to a word."""
        chain = self.chain(utterance.words)
        states, rows = renumbered(chain)  # the other words' states would be wasted work
        loglikes = self.loglikes(self.frames(utterance), utterance.voiced(), states)
        return chain[best_path(loglikes, rows.astype(np.int64), chain == SILENCE)]

    def _spotted(self, utterance: Utterance, earlier: np.ndarray | None = None) -> np.ndarray:
        loglikes = self.loglikes(self.frames(utterance, earlier), utterance.voiced())
        return self.path(self.with_gaps(loglikes), utterance.words).states

    def _flat_start(self, utterance: Utterance) -> np.ndarray:
        voiced, chain = utterance.voiced(), self.chain(utterance.words)
        spoken = chain[chain != SILENCE]
        states = np.full(len(voiced), SILENCE)
        states[voiced] = spoken[equal_split(voiced.sum(), len(spoken))]
        return states

    def _e_step_block(self, flat_start: bool, utterances: Sequence[Utterance]) -> Moments:
        align = self._flat_start if flat_start else self._forced
        return self.gmm.e_step_aligned((self.frames(item), align(item)) for item in utterances)
