"""Does the recording say its prompt? The prompt's best path, against those of the likeliest near misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import Accumulator, spread, sum_over
from tdsv.kernels.gaussians import sum_by_cell
from tdsv.kernels.near_misses import NO_WORD, near_misses
from tdsv.models.aligner import BLOCK, SILENCE
from tdsv.models.word_hmm import WordHmm
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

CONTEXT = np.arange(-6, 7, 2)  # the frames that are spliced
SPLICED_CEPSTRA = 20
MAX_UTTERANCES = 2000
DOUBTFUL_MARGIN = -4  # the best of some fifty rivals often beats even a true prompt by a little
LONGEST_WORD = 80  # frames; were there no limit, a long replay would thin every margin down to nothing


@dataclass
class _Scatter(Accumulator):
    states: np.ndarray  # (states, 1 + dimension): counts and sums
    words: np.ndarray  # (dimension, dimension): second-order sums, without silence


@dataclass
class PromptCheck(System):
    """Beside its mixture in the aligner, each state gets one unit Gaussian in an LDA space of spliced frames.

    Those means adapt to the claimed speaker. Paths are found once a test, with the unadapted means, so that a
    trial is one inner product a rival. The score is the margin over the best rival, per frame of an average word.
    """

    normalise: bool = False
    alignment: str = "forced"
    dimension: int = setting(48, 1, 140)
    relevance: float = setting(12.0, 1e-3)
    rivals: int = setting(3, 1, 100)
    insertion_cost: float = setting(300.0, 0)  # breaths and noise are easily taken for one more word
    omission_bonus: float = setting(200.0, 0)  # a word that was never said can be squeezed in at little cost
    hmm: WordHmm = learned()
    projection: np.ndarray = learned()
    means: np.ndarray = learned()  # (states, dimension)

    def train(self, training: TrainingData) -> None:
        from scipy.linalg import eigh

        self.hmm = training.alignments[self.alignment]
        scatter = training.workload(spread(training.utterances, MAX_UTTERANCES), 2 * BLOCK).sum(self._scatter_block)
        counts, sums = scatter.states[:, :1], scatter.states[:, 1:]
        means = sums / counts.clip(1)
        within = (scatter.words - sums[1:].T @ means[1:]) / counts[1:].sum()
        directions = eigh(np.cov(means.T), within + 1e-3 * np.diag(within).mean() * np.eye(len(within)))[1]
        self.projection = np.ascontiguousarray(directions[:, -self.dimension :], np.float32)
        self.means = means.astype(np.float32) @ self.projection

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [self._evidence(utterance) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        """One row: the coefficients of each state's log density on [1, x], and a 1 for the mixtures' score."""
        models = []
        for enrolment in enrolments:
            sums = sum_over(
                lambda take: self._sums(self._spliced(take) @ self.projection, self.hmm.align(take)), enrolment.takes
            )
            means = (sums[:, 1:] + self.relevance * self.means) / (sums[:, :1] + self.relevance)
            means[SILENCE] = self.means[SILENCE]  # which belongs to the room, and not to the speaker
            models.append(np.append(np.column_stack([-0.5 * np.vecdot(means, means), means]), 1).astype("f4")[None])
        return models

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return np.vstack([model.matrix for model in models])

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        margins = (models @ np.vstack([test.matrix for test in tests]).T).reshape(len(models), len(tests), -1)
        # Compressed either side of the doubtful margin: an unrelated string is no more wrong than one wrong word.
        return np.arcsinh((margins.min(axis=2) - DOUBTFUL_MARGIN) / 2)[None]

    def _evidence(self, utterance: Utterance) -> np.ndarray:
        """A row a rival, whose product with a model is the prompt's margin over that rival."""
        prompt, mixtures = utterance.words, self.hmm.loglikes(utterance)
        frames = self._spliced(utterance) @ self.projection
        loglikes = mixtures + self.means @ frames.T - 0.5 * np.vecdot(self.means, self.means)[:, None]

        def handicap(more_words: int) -> float:
            return -self.insertion_cost if more_words > 0 else self.omission_bonus if more_words < 0 else 0

        def summary(words: Sequence[int]) -> np.ndarray:
            path = self.hmm.path(loglikes, words)
            total = mixtures[path, np.arange(len(path))].sum(dtype=float) + handicap(len(words) - len(prompt))
            return np.append(self._sums(frames, path), total)

        edits = near_misses(np.ascontiguousarray(loglikes.T), np.array(prompt), self.hmm.states)
        strings = {
            (*prompt[:i], *(word for word in new if word != NO_WORD), *prompt[j:]): score
            for score, i, j, *new in edits
            if score > -np.inf
        }
        rivals = nlargest(self.rivals, strings, lambda words: strings[words] + handicap(len(words) - len(prompt)))
        own = summary(prompt)
        margins = np.resize([own - summary(words) for words in rivals], (self.rivals, len(own)))
        return (margins / min(utterance.voiced().sum() / len(prompt), LONGEST_WORD)).astype(np.float32)

    def _spliced(self, utterance: Utterance) -> np.ndarray:
        frames = utterance.frames(self.hmm.frontend)[:, :SPLICED_CEPSTRA]
        return frames.take(np.arange(len(frames))[:, None] + CONTEXT, axis=0, mode="clip").reshape(len(frames), -1)

    def _sums(self, frames: np.ndarray, path: np.ndarray) -> np.ndarray:
        """(states, 1 + dimension): counts and sums."""
        sums = np.zeros((self.hmm.gmm.states, 1 + frames.shape[1]))
        visited, counts, values = sum_by_cell(path, np.arange(len(path)), np.ones(len(path), np.float32), frames)
        sums[visited, 0], sums[visited, 1:] = counts, values
        return sums

    def _scatter_block(self, utterances: Sequence[Utterance]) -> _Scatter:
        def scatter(utterance: Utterance) -> _Scatter:
            frames, path = self._spliced(utterance), self.hmm.align(utterance)
            spoken = frames[path != SILENCE]
            return _Scatter(self._sums(frames, path), spoken.T @ spoken)

        return sum_over(scatter, utterances)
