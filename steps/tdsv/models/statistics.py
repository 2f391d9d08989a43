"""Baum-Welch statistics (digit paper, equations 1 and 2), from a UBM, a tied mixture or an alignment.

Statistics are sparse, because a word visits few components. They are a matrix with a row for each visited pair of
word and component, in sorted order. A row holds the word, the component, the count N and the first-order sums F.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import spread
from tdsv.kernels.gaussians import powers, sum_by_cell
from tdsv.models.aligner import BLOCK, SILENCE
from tdsv.models.gmm import Gmm, Moments
from tdsv.models.tied_mixture import TiedMixture
from tdsv.models.word_hmm import VARIANCE_PRIOR
from tdsv.parts import learned, setting

WORD, COMPONENT, COUNT, VALUES = 0, 1, 2, slice(3, None)


class Assignments(NamedTuple):
    """Frame frame[i], counted among all frames, lies in cell[i] = word * components + component with weight[i]."""

    cell: np.ndarray
    frame: np.ndarray
    weight: np.ndarray


@dataclass
class Collector(ABC):
    """A statistics extractor. It assigns frames to the components of `gmm`, and sums them."""

    least_posterior: float = setting(0.025, 0, 1)
    store: bool = field(default=True, kw_only=True)  # if not, the statistics are collected wherever they are read
    frontend: str = learned()
    gmm: Gmm = learned()

    @abstractmethod
    def train(self, training: TrainingData) -> None: ...

    @abstractmethod
    def assign(self, utterance: Utterance) -> Assignments: ...

    def collect(self, utterance: Utterance) -> np.ndarray:
        """N_c = sum of p(c | o_t), equation (1), and F_c = sum of p(c | o_t) o_t, equation (2), for each word."""
        return sum_by_cell(*self.assign(utterance), utterance.frames(self.frontend), len(self.gmm.weights))


@dataclass
class UbmStatistics(Collector):
    """The UBM's posteriors, which a `temperature` above 1 softens. The word is always 0."""

    ubm: str = MAIN
    temperature: float = setting(1.0, 0.1, 100)

    def train(self, training: TrainingData) -> None:
        ubm = training.ubms[self.ubm]
        self.gmm, self.frontend = ubm.gmm(), ubm.frontend

    def assign(self, utterance: Utterance) -> Assignments:
        speech = utterance.speech(self.frontend)
        component, frame, weight, _ = self.gmm.posteriors(speech, self.least_posterior, temperature=self.temperature)
        return Assignments(component, utterance.voiced().nonzero()[0][frame], weight)


@dataclass
class TiedStatistics(Collector):
    """The tied-mixture model's posteriors, under the weights of each frame's word."""

    alignment: str = "tied"
    model: TiedMixture = learned()

    def train(self, training: TrainingData) -> None:
        self.model = training.alignments[self.alignment]
        self.gmm, self.frontend = self.model.gmm, self.model.frontend

    def assign(self, utterance: Utterance) -> Assignments:
        alignment = utterance.alignment(self.alignment)
        spoken = np.flatnonzero(alignment != SILENCE)
        frames, words = utterance.frames(self.frontend)[spoken], alignment[spoken] - 1
        component, frame, weight, _ = self.model.word_posteriors(frames, words, self.least_posterior)
        return Assignments(words[frame] * self.gmm.size + component, spoken[frame], weight)


@dataclass
class SenoneStatistics(Collector):
    """Hard assignments from an alignment, ours or a recogniser's, to the senones that train visits.

    Each senone has its own small mixture, trained here, so any front end can use any alignment.
    """

    alignment: str = "forced"
    frontend: str = MAIN
    gaussians: int = setting(1, 1, 256)
    iterations: int = setting(3, 1, 100)  # at each size of mixture
    most_utterances: int = setting(2000, 1)
    senones: np.ndarray = learned()
    words: np.ndarray = learned()  # of each senone

    def train(self, training: TrainingData) -> None:
        utterances = spread(training.utterances, self.most_utterances)
        visited = np.unique(np.concatenate([utterance.alignment(self.alignment) for utterance in utterances]))
        self.senones = visited[visited != SILENCE].astype(np.int64)
        self.words = (self.senones - 1) // training.alignments[self.alignment].states
        workload = training.workload(utterances, BLOCK)
        self.gmm = Gmm.flat(utterances[0].frames(self.frontend).shape[1], len(self.senones))
        self.gmm = self.gmm.m_step(workload.sum(self._e_step_block), VARIANCE_PRIOR)
        while self.gmm.size < self.gaussians:
            self.gmm = self.gmm.split(self.gaussians)
            for _ in range(self.iterations):
                self.gmm = self.gmm.m_step(workload.sum(self._e_step_block), VARIANCE_PRIOR)

    def assign(self, utterance: Utterance) -> Assignments:
        known, states = self._aligned(utterance)
        if self.gmm.size == 1:
            return Assignments(self.words[states] * self.gmm.states + states, known, np.ones(len(known), np.float32))
        rows = powers(utterance.frames(self.frontend)[known])
        component, frame, weight, _ = self.gmm.aligned_posteriors(rows, states, self.least_posterior)
        return Assignments(self.words[states[frame]] * len(self.gmm.weights) + component, known[frame], weight)

    def _aligned(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """The frames that lie in a known senone, and its index."""
        alignment = utterance.alignment(self.alignment)
        states = np.searchsorted(self.senones, alignment).clip(max=len(self.senones) - 1)
        known = np.flatnonzero(self.senones[states] == alignment)
        return known, states[known]

    def _e_step_block(self, utterances: Sequence[Utterance]) -> Moments:
        def aligned(utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
            known, states = self._aligned(utterance)
            return utterance.frames(self.frontend)[known], states

        return self.gmm.e_step_aligned(map(aligned, utterances))
