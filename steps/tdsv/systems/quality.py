"""What a trial's two sides have in common besides a voice. These measures tell a fusion when to doubt the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import ClassVar

import numpy as np

from tdsv.core.utterance import Enrolment, Utterance
from tdsv.core.workload import spread
from tdsv.frontend.envelope import envelopes
from tdsv.frontend.vad import audible
from tdsv.kernels.warping import best_path
from tdsv.models.repeats import unit
from tdsv.systems.base import Enrolled, Probe, System

BANDS = 20
NOISE_SHARE = 0.15  # the quietest frames, whose mean spectrum is taken for the background's
MASKING_DB, BACKGROUND_DB = 8.0, 3.0  # the SNR, and the difference of backgrounds, at which each measure falls to 1/e
MAX_TAKES, MAX_FRAMES, WARPING_PENALTY = 4, 1000, 0.05  # for the takes' likeness


@dataclass
class Quality(System):
    """Each measure rises with what an impostor gains from the recording conditions.

    `masking` is high where noise, or a lack of bandwidth, hides the same bands of speech on both sides. `background` is
    how alike the two sides' pauses sound. `likeness`, for pass-phrases, is how closely the takes repeat one another:
    where that is closer than in dev, as in a quiet room, other people's recordings come closer too.
    """

    normalise: bool = False
    likeness: bool = False
    is_evidence: ClassVar[bool] = False

    @property
    def variants(self) -> tuple[str, ...]:
        return "masking", "background", *["likeness"] * self.likeness

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [_spectra(utterance) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        """Rows of speech's spectrum, the background's, and the likeness."""
        likenesses = (_likeness(item.takes) if self.likeness else 0.0 for item in enrolments)
        return [
            np.vstack([np.mean(self.extract(item.takes), axis=0), np.full(BANDS, likeness)])
            for item, likeness in zip(enrolments, likenesses, strict=True)
        ]

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return np.stack([model.matrix for model in models])

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        sides = models, np.stack([test.matrix for test in tests])
        one, other = (np.exp((side[:, 1] - side[:, 0]).clip(-40, 0) / MASKING_DB) for side in sides)
        masking = np.sqrt(np.minimum(one[:, None], other).mean(axis=2))
        one, other = (side[:, 1] - side[:, 1].mean(axis=1, keepdims=True) for side in sides)
        squares = np.vecdot(one, one)[:, None] + np.vecdot(other, other) - 2 * one @ other.T
        background = np.exp(-np.sqrt(squares.clip(0) / BANDS) / BACKGROUND_DB)
        return np.stack([masking, background, np.broadcast_to(models[:, 2, :1], masking.shape)][: len(self.variants)])


@dataclass
class Length(System):
    """The log of the frames of speech on a trial's shorter side. Long phrases raise impostors' cosines too."""

    normalise: bool = False
    is_evidence: ClassVar[bool] = False

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [np.log1p([[utterance.voiced().sum()]]) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        return [np.mean(self.extract(enrolment.takes), axis=0) for enrolment in enrolments]

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return np.vstack([model.matrix for model in models])

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        return np.minimum(models, np.hstack([test.matrix for test in tests]))[None]


def _spectra(utterance: Utterance) -> np.ndarray:
    """Of speech and of the background, in dB: (2, BANDS)."""
    raw = utterance.cepstra()
    sounding = audible(raw)
    powers, energy = envelopes(raw[sounding], BANDS), raw[sounding, 0]
    parts = utterance.voiced()[sounding], energy <= np.quantile(energy, NOISE_SHARE)
    return 10 * np.log10(np.stack([powers[part].mean(axis=0) for part in parts]) + 1e-12)


def _likeness(takes: Sequence[Utterance]) -> float:
    """The mean cosine of the frames that DTW pairs. A single take has none, and gets 0."""
    frames = [unit(take.speech()[:MAX_FRAMES]) for take in spread(takes, MAX_TAKES)]
    return float(np.mean([best_path(one @ other.T, WARPING_PENALTY)[1] for one, other in permutations(frames, 2)] or 0))
