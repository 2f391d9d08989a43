"""Systems that score frames against mean-adapted mixtures: the GMM-UBM baseline, and HiLAM."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import MAIN, Enrolment, TrainingData, Utterance
from tdsv.core.workload import batches
from tdsv.kernels.viterbi import best_scores
from tdsv.models.adaptation import GaussianSelection, shifts_of, stack_shifts
from tdsv.models.hilam import adapt_phrase, adapt_speaker
from tdsv.models.ubm import Ubm
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

# A batch of frames by mixtures is about 2 MB: large enough for efficient products, small enough for the cache.
BATCH_MIXTURES, BATCH_FRAMES = 192, 2800


@dataclass
class AdaptedSystem(System):
    """A model holds the mean shifts of one or more mixtures, stacked. Each frame is scored on `top` components."""

    store: bool = False
    ubm: str = MAIN
    relevance: float = setting(2.0, 1e-3)
    top: int = setting(5, 1)
    background: Ubm = learned()

    def train(self, training: TrainingData) -> None:
        self.background = training.ubms[self.ubm]

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [utterance.speech(self.background.frontend) for utterance in utterances]

    def stack(self, models: Sequence[Enrolled]) -> tuple[str, list[np.ndarray]]:
        shape = self.background.gmm(models[0].gender).means.shape
        shifts = [model.matrix.reshape(-1, *shape) for model in models]
        runs = batches(shifts, max(1, BATCH_MIXTURES // len(shifts[0])))
        return models[0].gender, [stack_shifts(np.stack(run, axis=1).reshape(-1, *shape)) for run in runs]

    def score(self, models: tuple[str, list[np.ndarray]], tests: Sequence[Probe]) -> np.ndarray:
        gender, stacks = models
        frames, columns = [test.matrix for test in tests], []
        for run in batches(frames, max(1, BATCH_FRAMES * len(frames) // sum(map(len, frames)))):
            selection = GaussianSelection.of(self.background.gmm(gender), run, self.top)
            columns.append(
                np.concatenate([self._scores(selection, selection.log_ratios(stack)) for stack in stacks], 2)
            )
        return np.concatenate(columns, axis=1).transpose(0, 2, 1)

    @abstractmethod
    def _scores(self, selection: GaussianSelection, log_ratios: np.ndarray) -> np.ndarray:
        """Scores (variants, utterances, models), from log-likelihood ratios (frames, mixtures).

        The columns hold every model's first mixture, then every model's second, and so on.
        """


@dataclass
class GmmUbm(AdaptedSystem):
    """The digit paper's baseline (V-B): the average log-likelihood ratio of a MAP-adapted mixture."""

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        ubms = [self.background.gmm(enrolment.gender) for enrolment in enrolments]
        return [
            shifts_of(adapt_speaker(ubm, self.extract(enrolment.speaker_takes), self.relevance), ubm)
            for ubm, enrolment in zip(ubms, enrolments, strict=True)
        ]

    def _scores(self, selection: GaussianSelection, log_ratios: np.ndarray) -> np.ndarray:
        return selection.means(log_ratios)[None]


@dataclass
class Hilam(AdaptedSystem):
    """The imposture paper's three scores, per frame: S_ti (equation 1), S_td (2) and S_sn (3)."""

    states: int = setting(5, 1, 100)
    phrase_relevance: float = setting(2.0, 1e-3)
    iterations: int = setting(5, 1, 100)

    @property
    def variants(self) -> tuple[str, ...]:
        return "ti", "td", "sn"

    @property
    def min_frames(self) -> int:
        return self.states

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        speakers, models = {}, []
        for enrolment in enrolments:
            ubm, all_takes = self.background.gmm(enrolment.gender), tuple(enrolment.speaker_takes)
            if all_takes not in speakers:
                speakers[all_takes] = adapt_speaker(ubm, self.extract(all_takes), self.relevance)
            speaker, takes = speakers[all_takes], self.extract(enrolment.takes)
            states = adapt_phrase(speaker, takes, self.states, self.phrase_relevance, self.iterations)
            models.append(np.vstack([shifts_of(gmm, ubm) for gmm in (speaker, *states)]))
        return models

    def _scores(self, selection: GaussianSelection, log_ratios: np.ndarray) -> np.ndarray:
        layers = log_ratios.reshape(len(log_ratios), 1 + self.states, -1)
        s_ti = selection.means(layers[:, 0])
        s_td = best_scores(layers, 1, selection.utterance_bounds) / selection.lengths[:, None].astype(np.float32)
        return np.stack([s_ti, s_td, s_td - s_ti])
