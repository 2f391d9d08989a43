"""Baum-Welch statistics (digit paper, equations 1 and 2), in three ways.

Statistics are sparse, because a word visits few components: a matrix with a row for each visited pair of word and
component, in order, holding the word, the component, the count N and the first-order sums F.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.kernels.gaussians import powers, prune, sum_by_cell
from tdsv.models.aligner import BLOCK, SILENCE
from tdsv.models.gmm import Gmm, Moments
from tdsv.models.tied_mixture import TiedMixture
from tdsv.models.word_hmm import VARIANCE_PRIOR
from tdsv.parts import learned, setting
from tdsv.utterance import MAIN, Background, Utterance
from tdsv.workload import spread, sum_over

WORD, COMPONENT, COUNT, VALUES = 0, 1, 2, slice(3, None)
LONGEST_RUN = 20_000  # frames whose posteriors are held at once


@dataclass
class Collector(ABC):
    """Assigns frames to the components of `gmm`, and sums them."""

    least_posterior: float = setting(0.025, 0, 1)
    gmm: Gmm = learned()

    @abstractmethod
    def train(self, background: Background) -> None: ...

    @abstractmethod
    def collect(self, utterance: Utterance) -> np.ndarray: ...

    def _sum(self, cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A cell is word * components + component."""
        components, dimension = self.gmm.means.shape
        visited, sums = sum_by_cell(cell, frame, weight, rows)
        statistics = np.empty((len(visited), 3 + dimension), np.float32)
        statistics[:, WORD], statistics[:, COMPONENT] = np.divmod(visited, components)
        statistics[:, COUNT:] = sums[:, : 1 + dimension]
        return statistics

    def _prune(self, posteriors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return prune(posteriors, self.least_posterior, len(posteriors))


@dataclass
class UbmStatistics(Collector):
    """The UBM's posteriors. The word is always 0."""

    ubm: str = MAIN
    frontend: str = learned()

    def train(self, background: Background) -> None:
        ubm = background.ubms[self.ubm]
        self.gmm, self.frontend = ubm.gmm(), ubm.frontend

    def collect(self, utterance: Utterance) -> np.ndarray:
        rows = powers(utterance.speech(self.frontend))
        runs = []
        for start in range(0, len(rows), LONGEST_RUN):
            component, frame, weight = self._prune(self.gmm.posteriors(rows[start : start + LONGEST_RUN])[0])
            runs.append((component, frame + start, weight))
        component, frame, weight = map(np.concatenate, zip(*runs, strict=True))
        return self._sum(component, frame, weight, rows)


@dataclass
class TiedStatistics(Collector):
    """The tied-mixture model's posteriors, under the weights of each frame's word."""

    alignment: str = "tied"
    model: TiedMixture = learned()

    def train(self, background: Background) -> None:
        self.model = background.alignments[self.alignment]
        self.gmm = self.model.gmm

    def collect(self, utterance: Utterance) -> np.ndarray:
        alignment = utterance.alignment(self.alignment)
        spoken = alignment != SILENCE
        rows, words = powers(utterance.frames(self.model.frontend)[spoken]), alignment[spoken] - 1
        component, frame, weight = self._prune(self.model.word_posteriors(self.gmm.posteriors(rows)[0], words))
        return self._sum(words[frame] * self.gmm.size + component, frame, weight, rows)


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

    def train(self, background: Background) -> None:
        utterances = spread(background.utterances, self.most_utterances)
        visited = np.unique(np.concatenate([utterance.alignment(self.alignment) for utterance in utterances]))
        self.senones = visited[visited != SILENCE].astype(np.int64)
        self.words = (self.senones - 1) // background.alignments[self.alignment].states
        workload = background.workload(utterances, BLOCK)
        self.gmm = Gmm.flat(utterances[0].frames(self.frontend).shape[1], len(self.senones))
        self.gmm = self.gmm.maximise(workload.sum(self._expect_block), VARIANCE_PRIOR)
        while self.gmm.size < self.gaussians:
            self.gmm = self.gmm.split(self.gaussians)
            for _ in range(self.iterations):
                self.gmm = self.gmm.maximise(workload.sum(self._expect_block), VARIANCE_PRIOR)

    def collect(self, utterance: Utterance) -> np.ndarray:
        frames, states = self._aligned(utterance)
        rows = powers(frames)
        gaussian, frame, weight = self._prune(self.gmm.aligned_posteriors(rows, states)[0])
        state = states[frame]
        return self._sum((self.words[state] * self.gmm.states + state) * self.gmm.size + gaussian, frame, weight, rows)

    def _aligned(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """The frames that lie in a known senone, and its index."""
        alignment = utterance.alignment(self.alignment)
        states = np.searchsorted(self.senones, alignment).clip(max=len(self.senones) - 1)
        known = self.senones[states] == alignment
        return utterance.frames(self.frontend)[known], states[known]

    def _expect_block(self, utterances: Sequence[Utterance]) -> Moments:
        return sum_over(lambda utterance: self.gmm.expect_aligned(*self._aligned(utterance)), utterances)
