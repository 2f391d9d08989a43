"""Does the recording say its prompt? The prompt's best path, against those of the likeliest near misses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import Accumulator, grouped, spread, sum_over
from tdsv.kernels.gaussians import sum_by_cell
from tdsv.kernels.near_misses import NO_WORD, near_misses
from tdsv.models.aligner import BLOCK, SILENCE, attempt
from tdsv.models.prosody import Prosody
from tdsv.models.word_hmm import Path, WordHmm
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

CONTEXT = np.arange(-6, 7, 2)  # the frames that are spliced
SPLICED_CEPSTRA = 20
MAX_UTTERANCES = 2000
DOUBTFUL_MARGIN = -4  # the best of some fifty rivals often beats even a true prompt by a little
LONGEST_WORD = 80  # frames; were there no limit, a long replay would thin every margin down to nothing
TOTAL = attrgetter("total")
Words = tuple[int, ...]


class _Reading(NamedTuple):
    """The audio read as these words: the score of their best path, with all costs, and its states."""

    total: float
    words: Words
    states: np.ndarray


@dataclass
class _Scatter(Accumulator):
    states: np.ndarray  # (states, 1 + dimension): counts and sums
    words: np.ndarray  # (dimension, dimension): second-order sums, without silence
    durations: np.ndarray  # from Prosody.moments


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
    omission_bonus: float = setting(200.0, -1e4)  # a word that was never said can be squeezed in at little cost
    max_norm: float | None = setting(None, 0.1)  # of a projected frame, in multiples of the usual one
    max_insertions: int = setting(1, 1, 20)
    prosody: Prosody | None = None
    hmm: WordHmm = learned()
    projection: np.ndarray = learned()
    means: np.ndarray = learned()  # (states, dimension)

    def train(self, training: TrainingData) -> None:
        from scipy.linalg import eigh

        self.hmm = training.alignments[self.alignment]
        workload = training.workload(spread(training.utterances, MAX_UTTERANCES), 2 * BLOCK)
        scatter = workload.sum(partial(self._scatter_block, training.vocabulary_size))
        if self.prosody:
            self.prosody.fit(scatter.durations)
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
            sums = sum_over(self._take_sums, enrolment.takes)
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
        prompt, (frames, speech) = utterance.words, self._frames_and_speech(utterance)
        projected = self._projected(self._spliced(frames))
        unadapted = self.means @ projected.T - 0.5 * np.vecdot(self.means, self.means)[:, None]
        # Two models' log-likelihoods are added, so the garbage model's costs are doubled.
        loglikes = self.hmm.with_gaps(self.hmm.loglikes(frames, utterance.voiced()) + unadapted, scale=2)
        own_path = self.hmm.path(loglikes, prompt)
        own_cost = self._prosody_cost(utterance, prompt, own_path)

        def reading(words: Words) -> _Reading:
            path, more = own_path if words is prompt else self.hmm.path(loglikes, words), len(words) - len(prompt)
            total = path.loglikes.sum(dtype=float) - more * (self.insertion_cost if more > 0 else self.omission_bonus)
            if more:  # prosody tells whether a word is there, but only blurs which word it is
                total += own_cost - self._prosody_cost(utterance, words, path)
            return _Reading(total, words, path.states)

        def summary(one: _Reading) -> np.ndarray:
            """The model's adapted means will take the place of the unadapted ones."""
            rest = one.total - unadapted[one.states, np.arange(len(frames))].sum(dtype=float)
            return np.append(self._sums(projected, one.states), rest)

        own = reading(prompt)
        rivals = self._rivals(own, lambda words: [*map(reading, self._near_misses(loglikes, words))])
        rows = np.array([*map(summary, [own, *rivals])])
        margins = np.resize(rows[0] - rows[1:], (self.rivals, rows.shape[1]))
        return (margins / min(speech.sum() / len(prompt), LONGEST_WORD)).astype(np.float32)

    def _rivals(self, own: _Reading, around: Callable[[Words], list[_Reading]]) -> list[_Reading]:
        """The best near misses. While one more word explains the audio better, as in a replay, another is tried."""
        rivals, longest = around(own.words), own
        for _ in range(1, self.max_insertions):
            best = max([longest, *(one for one in rivals if len(one.words) > len(longest.words))], key=TOTAL)
            if best is longest:
                break
            longest = best
            rivals += [one for one in around(best.words) if len(one.words) > len(best.words)]
        return nlargest(self.rivals, rivals, TOTAL)

    def _near_misses(self, loglikes: np.ndarray, words: Words) -> list[Words]:
        """The likeliest strings that are one edit away: some with a word less, some as long, some with a word more."""
        edits = near_misses(np.ascontiguousarray(loglikes.T), np.array(words), self.hmm.states)
        scores = {
            (*words[:i], *(word for word in new if word != NO_WORD), *words[j:]): score
            for score, i, j, *new in edits
            if score > -np.inf
        }
        return [
            one for kind in grouped(scores, len).values() for one in nlargest(self.rivals, kind, scores.__getitem__)
        ]

    def _prosody_cost(self, utterance: Utterance, words: Words, path: Path) -> float:
        if not (self.prosody and words):
            return 0.0
        peaks = np.array([energy.max() for energy in path.by_word(utterance.cepstra()[:, 0])])
        return self.prosody.cost(words, path.durations, peaks)

    def _frames_and_speech(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """The aligner's features, and which frames are the attempt's speech."""
        if not self.hmm.garbage:
            return self.hmm.frames(utterance), utterance.voiced()
        alignment = utterance.alignment(self.alignment)
        return self.hmm.frames(utterance, alignment), attempt(utterance, alignment)

    def _aligned(self, utterance: Utterance) -> tuple[np.ndarray, Path]:
        """The spliced frames, and the path through them. A supplied alignment may have other states than ours."""
        frames = self._frames_and_speech(utterance)[0]
        loglikes = self.hmm.with_gaps(self.hmm.loglikes(frames, utterance.voiced()))
        return self._spliced(frames), self.hmm.path(loglikes, utterance.words)

    def _spliced(self, frames: np.ndarray) -> np.ndarray:
        around = np.arange(len(frames))[:, None] + CONTEXT
        return frames[:, :SPLICED_CEPSTRA].take(around, axis=0, mode="clip").reshape(len(frames), -1)

    def _projected(self, spliced: np.ndarray) -> np.ndarray:
        """A frame that is unlike any speech lies far out, where the least shift of a mean would weigh much."""
        projected = spliced @ self.projection
        if self.max_norm:
            usual = self.means.shape[1] + np.vecdot(self.means, self.means).mean()
            projected /= np.maximum(1, np.sqrt(np.vecdot(projected, projected) / usual) / self.max_norm)[:, None]
        return projected

    def _sums(self, frames: np.ndarray, states: np.ndarray) -> np.ndarray:
        """(states, 1 + dimension): counts and sums."""
        sums = np.zeros((self.hmm.gmm.states, 1 + frames.shape[1]))
        visited = sum_by_cell(states, np.arange(len(states)), np.ones(len(states), np.float32), frames, len(sums))
        sums[visited[:, 1].astype(int)] = visited[:, 2:]
        return sums

    def _take_sums(self, take: Utterance) -> np.ndarray:
        frames, path = self._aligned(take)
        return self._sums(self._projected(frames), path.states)

    def _scatter_block(self, vocabulary_size: int, utterances: Sequence[Utterance]) -> _Scatter:
        def scatter(utterance: Utterance) -> _Scatter:
            frames, path = self._aligned(utterance)
            spoken = frames[path.states != SILENCE]
            durations = Prosody.moments(utterance.words, path.durations, vocabulary_size)
            return _Scatter(self._sums(frames, path.states), spoken.T @ spoken, durations)

        return sum_over(scatter, utterances)
