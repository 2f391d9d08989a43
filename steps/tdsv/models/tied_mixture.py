"""The tied-mixture model (digit paper, II-B): a state a word, differing from the UBM in its weights alone."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdsv.kernels.gaussians import powers
from tdsv.kernels.viterbi import best_path
from tdsv.models.aligner import BLOCK, Aligner, equal_split
from tdsv.models.gmm import Gmm
from tdsv.parts import learned, setting
from tdsv.utterance import MAIN, Background, Utterance
from tdsv.workload import Accumulator, spread, sum_over

log = logging.getLogger(__name__)

WEIGHT_PRIOR = 1.0  # frames' worth of the UBM's weights, so that no component is ruled out


@dataclass
class _Occupancy(Accumulator):
    counts: np.ndarray  # (words, components)
    checksum: int  # of the segmentations, to see when nothing moves


@dataclass
class TiedMixture(Aligner):
    """Starts from an equal split, and repeats Viterbi training until no frame moves."""

    states: int = setting(1, 1, 1)
    ubm: str = MAIN
    most_iterations: int = setting(30, 1, 1000)
    frontend: str = learned()
    gmm: Gmm = learned()
    gains: np.ndarray = learned()  # (words, components): a word's weights over the UBM's

    def train(self, background: Background) -> None:
        ubm = background.ubms[self.ubm]
        self.gmm, self.frontend = ubm.gmm(), ubm.frontend
        self.gains = np.ones((background.vocabulary_size, self.gmm.size), np.float32)
        workload = background.workload(spread(background.utterances, self.most_utterances), BLOCK)
        checksum = None
        for iteration in range(self.most_iterations):
            occupancy = workload.sum(partial(self._expect_block, iteration == 0))
            counts = occupancy.counts + WEIGHT_PRIOR * self.gmm.weights
            self.gains = (counts / counts.sum(axis=1, keepdims=True) / self.gmm.weights).astype(np.float32)
            if occupancy.checksum == checksum:
                log.info(f"tied mixture: nothing moved in pass {iteration + 1}")
                return
            checksum = occupancy.checksum
        log.info(f"tied mixture: stopped after {self.most_iterations} passes, with frames still moving")

    def align(self, utterance: Utterance) -> np.ndarray:
        voiced = utterance.voiced()
        alignment = np.zeros(len(voiced), np.int32)
        alignment[voiced] = 1 + self._segment(self._posteriors(utterance), utterance.words)
        return alignment

    def word_posteriors(self, posteriors: np.ndarray, words: np.ndarray) -> np.ndarray:
        """The UBM's posteriors (components, frames), reweighted for each frame's word."""
        weighted = posteriors * self.gains.T[:, words]
        return weighted / weighted.sum(axis=0)

    def _posteriors(self, utterance: Utterance) -> np.ndarray:
        return self.gmm.posteriors(powers(utterance.speech(self.frontend)))[0]

    def _segment(self, posteriors: np.ndarray, words: Sequence[int]) -> np.ndarray:
        chain = np.array(words)
        return chain[best_path(np.log(self.gains @ posteriors), chain, np.zeros(len(chain), bool))]

    def _expect_block(self, flat_start: bool, utterances: Sequence[Utterance]) -> _Occupancy:
        def expect(utterance: Utterance) -> _Occupancy:
            posteriors = self._posteriors(utterance)
            frames = np.arange(posteriors.shape[1])
            if flat_start:
                words = np.array(utterance.words)[equal_split(len(frames), len(utterance.words))]
            else:
                words = self._segment(posteriors, utterance.words)
            shares = np.zeros((len(self.gains), len(frames)), np.float32)
            shares[words, frames] = 1 / (self.gains @ posteriors)[words, frames]
            return _Occupancy(self.gains * (shares @ posteriors.T).astype(np.float64), zlib.crc32(words.tobytes()))

        return sum_over(expect, utterances)
