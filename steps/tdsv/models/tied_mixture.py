"""The tied-mixture model (digit paper, II-B): each word is one state, which is the UBM with its own weights."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import spread
from tdsv.kernels.gaussians import add_by_cell
from tdsv.kernels.viterbi import best_path
from tdsv.models.aligner import BLOCK, Aligner, equal_split
from tdsv.models.gmm import Gmm, Posteriors, chunked_powers, chunks, pruned
from tdsv.parts import learned, setting

log = logging.getLogger(__name__)

WEIGHT_PRIOR = 1.0  # frames' worth of the UBM's weights, so that no component is ruled out
MIN_POSTERIOR = 1e-8  # under the UBM; no word's weights raise a smaller one enough to move a boundary


@dataclass
class TiedMixture(Aligner):
    """Starts from an equal split, and repeats Viterbi training until no frame moves."""

    states: int = setting(1, 1, 1)
    ubm: str = MAIN
    most_iterations: int = setting(30, 1, 1000)
    frontend: str = learned()
    gmm: Gmm = learned()
    gains: np.ndarray = learned()  # (words, components): a word's weights divided by the UBM's

    def train(self, training: TrainingData) -> None:
        ubm = training.ubms[self.ubm]
        self.gmm, self.frontend = ubm.gmm(), ubm.frontend
        self.gains = np.ones((training.vocabulary_size, self.gmm.size), np.float32)
        utterances = spread(training.utterances, self.most_utterances)
        # The UBM's posteriors are most of the work, and the same in every pass.
        cached = [
            own for block in training.workload(utterances, BLOCK).map(self._ubm_posteriors_block) for own in block
        ]
        segmentations: list[np.ndarray] = []
        one_hot = np.eye(len(self.gains), dtype=np.float32)
        for iteration in range(self.most_iterations):
            previous, segmentations, sums = segmentations, [], np.zeros(self.gains.shape[::-1])
            for utterance, posteriors in zip(utterances, cached, strict=True):
                ratios = self._ratios(posteriors)
                segmentations.append((_segment if iteration else _flat_start)(ratios, utterance.words))
                shares = one_hot[segmentations[-1]] / ratios
                add_by_cell(posteriors.component, posteriors.frame, posteriors.weight, shares, sums)
            counts = self.gains * sums.T + WEIGHT_PRIOR * self.gmm.weights
            self.gains = (counts / counts.sum(axis=1, keepdims=True) / self.gmm.weights).astype(np.float32, order="C")
            if previous and all(map(np.array_equal, previous, segmentations)):
                log.info(f"tied mixture: nothing moved in pass {iteration + 1}")
                return
        log.info(f"tied mixture: stopped after {self.most_iterations} passes, with frames still moving")

    def align(self, utterance: Utterance) -> np.ndarray:
        voiced = utterance.voiced()
        alignment = np.zeros(len(voiced), np.int32)
        alignment[voiced] = 1 + _segment(self._ratios(self._ubm_posteriors(utterance)), utterance.words)
        return alignment

    def word_posteriors(self, frames: np.ndarray, words: np.ndarray, floor: float) -> Posteriors:
        """The components' posteriors, under the weights of each frame's word."""
        log_gains, pairs = np.log(self.gains.T), zip(chunked_powers(frames), chunks(words), strict=True)
        return pruned((self.gmm.densities(rows) + log_gains.take(own, axis=1) for rows, own in pairs), floor)

    def _ubm_posteriors(self, utterance: Utterance) -> Posteriors:
        """The indices are 32-bit, since training keeps the posteriors of all its utterances in memory."""
        component, frame, weight, loglike = self.gmm.posteriors(utterance.speech(self.frontend), MIN_POSTERIOR)
        return Posteriors(component.astype(np.int32), frame.astype(np.int32), weight, loglike)

    def _ubm_posteriors_block(self, utterances: Sequence[Utterance]) -> list[Posteriors]:
        return [self._ubm_posteriors(utterance) for utterance in utterances]

    def _ratios(self, posteriors: Posteriors) -> np.ndarray:
        """(frames, words): each word's likelihood divided by the UBM's."""
        ratios = np.zeros((posteriors.frame.max() + 1, len(self.gains)), np.float32)
        add_by_cell(posteriors.frame, posteriors.component, posteriors.weight, self.gains.T.copy(), ratios)
        return ratios


def _flat_start(ratios: np.ndarray, words: Sequence[int]) -> np.ndarray:
    return np.array(words)[equal_split(len(ratios), len(words))]


def _segment(ratios: np.ndarray, words: Sequence[int]) -> np.ndarray:
    chain = np.array(words)
    return chain[best_path(np.log(ratios.T, order="C"), chain, np.zeros(len(chain), bool))]
