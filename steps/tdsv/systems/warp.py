"""A pass-phrase as a template, which a test is warped onto in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdsv.core.utterance import MAIN, Enrolment, TrainingData, Utterance
from tdsv.core.workload import batches, grouped, spread
from tdsv.errors import TdsvError
from tdsv.kernels.gaussians import powers
from tdsv.kernels.posteriors import log_sums
from tdsv.kernels.warping import best_path, two_way_scores
from tdsv.models.repeats import discriminants, repeat_covariance, unit
from tdsv.models.ubm import Ubm
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

MAX_SPEAKERS, MAX_UTTERANCES, MAX_FRAMES = 60, 1500, 400  # that training samples; the frames are an utterance's
LONGEST = 3000  # frames; longer speech is thinned, since warping takes the square of its length
CONTEXT_CEPSTRA = 12
TEMPERATURE = 3.0  # softens the UBM's posteriors, so that they follow the sound and not the speaker
MIN_LOG_POSTERIOR = -30  # which keeps denormals out of the matrix products
BLOCK_ROWS = 2000  # of templates, so that their similarities to a test stay in cache


class _TemplateBlock(NamedTuple):
    """Templates one under another: the m-th has rows bounds[m] to bounds[m + 1]."""

    text: np.ndarray
    voice: np.ndarray
    bounds: np.ndarray


@dataclass
class Warp(System):
    """Two scores: `text` is how well the frames match in order, and `voice` compares the frames that were paired.

    A matrix has a row for every `step` frames: a unit vector on the text axes, then one on the voice axes. The text
    axes are those along which a speaker repeats a sound best; the voice axes, those along which others repeat it worst.
    """

    normalise: bool = False
    frontend: str = MAIN
    ubm: str = MAIN
    context: int = setting(5, 0, 50)  # frames before and after, whose first cepstra join a frame's
    text_dimension: int = setting(40, 1)
    voice_dimension: int = setting(64, 1)
    typical_share: float = setting(0.7, 0, 1)  # of what train's speakers make of a sound, taken out of the voice
    step: int = setting(3, 1, 20)
    penalty: float = setting(0.05, 0)  # for a step off the diagonal
    spare_frames: int = setting(0, 0, 1000)  # of a test's speech, before or after the phrase, that need not match
    max_stretch: float | None = setting(None, 1, 100)  # of the template; frames beyond that and the spare ones score 0
    background: Ubm = learned()
    text_axes: np.ndarray = learned()  # (features, text_dimension)
    voice_axes: np.ndarray = learned()  # (features, voice_dimension)
    typical: np.ndarray = learned()  # (components, voice_dimension)

    @property
    def variants(self) -> tuple[str, ...]:
        return "text", "voice"

    def train(self, training: TrainingData) -> None:
        self.background = training.ubms[self.ubm]
        groups = spread(list(grouped(training.utterances, lambda item: item.speaker).values()), MAX_SPEAKERS)
        sample = [item for group in groups for item in spread(group, MAX_UTTERANCES // len(groups))]
        coarse = [self._speech(item, self.background.frontend)[:MAX_FRAMES] for item in sample]
        guides, frames = [*map(unit, coarse)], [self._features(item)[:MAX_FRAMES] for item in sample]
        own, others = (repeat_covariance(guides, frames, pairs, self.penalty) for pairs in _pairings(sample))
        rows, posteriors = np.vstack(frames), self._posteriors(np.vstack(coarse))
        self.text_axes = discriminants(rows.T @ rows / len(rows), own)[1][:, : self.text_dimension].astype("f4")
        ratios, axes = discriminants(others, own)
        speaker_shares = 1 - 1 / ratios.clip(1.01)
        self.voice_axes = (axes * np.sqrt(speaker_shares))[:, : self.voice_dimension].astype("f4")
        self.typical = posteriors @ rows @ self.voice_axes / (posteriors.sum(axis=1, keepdims=True) + 1)

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [self._pooled(*self._project(utterance)) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        return [self._template(enrolment.takes) for enrolment in enrolments]

    def stack(self, models: Sequence[Enrolled]) -> list[_TemplateBlock]:
        matrices = [model.matrix for model in models]
        runs = batches(matrices, max(1, BLOCK_ROWS * len(matrices) // sum(map(len, matrices))))
        return [_TemplateBlock(*self._halves(np.vstack(run)), np.cumsum([0, *map(len, run)])) for run in runs]

    def score(self, models: list[_TemplateBlock], tests: Sequence[Probe]) -> np.ndarray:
        halves = [self._halves(test.matrix) for test in tests]
        scores = [[self._score_block(block, text, voice) for text, voice in halves] for block in models]
        return np.concatenate(scores, axis=2).transpose(1, 2, 0)

    def _score_block(self, block: _TemplateBlock, text: np.ndarray, voice: np.ndarray) -> np.ndarray:
        spare = self.spare_frames // self.step
        scores = two_way_scores(block.text @ text.T, block.bounds, block.voice, voice, self.penalty, spare)
        if self.max_stretch:
            scores *= np.minimum((self.max_stretch * (block.bounds[1:] - block.bounds[:-1]) + spare) / len(text), 1)
        return scores

    def _template(self, takes: Sequence[Utterance]) -> np.ndarray:
        """The mean of the takes, each warped onto the one of median length."""
        texts, voices = zip(*map(self._project, takes), strict=True)
        middle = unit(sorted(texts, key=len)[len(texts) // 2])
        paths = [best_path(middle @ unit(text).T, self.penalty)[0] for text in texts]
        return self._pooled(
            *(np.mean([take[path] for take, path in zip(half, paths, strict=True)], axis=0) for half in (texts, voices))
        )

    def _project(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        features = self._features(utterance)
        typical = self._posteriors(self._speech(utterance, self.background.frontend)).T @ self.typical
        return features @ self.text_axes, features @ self.voice_axes - self.typical_share * typical

    def _features(self, utterance: Utterance) -> np.ndarray:
        speech = self._speech(utterance, self.frontend)
        places, first = np.arange(len(speech)), speech[:, :CONTEXT_CEPSTRA]
        shifts = (-self.context, self.context) if self.context else ()
        return np.hstack([speech, *(first.take(places + shift, axis=0, mode="clip") for shift in shifts)])

    def _speech(self, utterance: Utterance, frontend: str) -> np.ndarray:
        speech = utterance.speech(frontend)
        return np.ascontiguousarray(speech[:: 1 + len(speech) // LONGEST])

    def _posteriors(self, coarse: np.ndarray) -> np.ndarray:
        """(components, frames)"""
        densities = self.background.gmm().densities(powers(coarse) / np.float32(TEMPERATURE))
        return np.exp((densities - log_sums(densities, 1)).clip(MIN_LOG_POSTERIOR))

    def _pooled(self, *halves: np.ndarray) -> np.ndarray:
        return np.hstack([unit(np.add.reduceat(half, np.arange(0, len(half), self.step))) for half in halves])

    def _halves(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        text, voice = np.hsplit(matrix, [self.text_axes.shape[1]])
        return text.copy(), voice.copy()


def _pairings(utterances: Sequence[Utterance]) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are one speaker's, from different sessions if that speaker has several, and which are not."""
    speakers = np.array([item.speaker for item in utterances])
    sessions = np.array([item.session or item.key for item in utterances])
    others = speakers[:, None] != speakers
    own = ~others & ~np.eye(len(speakers), dtype=bool)
    apart = own & (sessions[:, None] != sessions)
    if not (own.any() and others.any()):
        raise TdsvError("train: time warping needs two speakers, and two utterances of one of them; add some")
    return np.where(apart.any(axis=1, keepdims=True), apart, own), others
