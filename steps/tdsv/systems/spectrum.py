"""The long-term spectrum: the part of a voice that the other systems remove along with the channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import MAIN, Enrolment, TrainingData, Utterance
from tdsv.core.workload import grouped, spread
from tdsv.frontend.envelope import cosines, envelopes, lifter
from tdsv.models.repeats import unit
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, Probe, System

MAX_SPEAKERS, MAX_UTTERANCES = 300, 6000  # that training samples


@dataclass
class LongTermSpectrum(System):
    """The cosine of two average spectra, whitened by how much one speaker's vary."""

    normalise: bool = False
    frontend: str = MAIN
    floor: float = setting(0.02, 1e-6)  # added to the variance of every cepstrum
    centre: np.ndarray = learned()
    whitener: np.ndarray = learned()

    def train(self, training: TrainingData) -> None:
        groups = spread(list(grouped(training.utterances, lambda item: item.speaker).values()), MAX_SPEAKERS)
        spectra = [self._spectra(spread(group, MAX_UTTERANCES // len(groups))) for group in groups]
        deviations = np.vstack([own - own.mean(axis=0) for own in spectra])
        within = deviations.T @ deviations / len(deviations) + self.floor * np.eye(deviations.shape[1])
        self.centre, self.whitener = np.vstack(spectra).mean(axis=0), np.linalg.inv(np.linalg.cholesky(within)).T

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return [self._vector([utterance]) for utterance in utterances]

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        return [self._vector(enrolment.takes) for enrolment in enrolments]

    def stack(self, models: Sequence[Enrolled]) -> np.ndarray:
        return np.vstack([model.matrix for model in models])

    def score(self, models: np.ndarray, tests: Sequence[Probe]) -> np.ndarray:
        return (models @ np.vstack([test.matrix for test in tests]).T)[None]

    def _vector(self, takes: Sequence[Utterance]) -> np.ndarray:
        return unit((self._spectra(takes).mean(axis=0, keepdims=True) - self.centre) @ self.whitener).astype("f4")

    def _spectra(self, utterances: Sequence[Utterance]) -> np.ndarray:
        return np.array([average_spectra(item.cepstra(self.frontend)[item.voiced()]) for item in utterances])


def average_spectra(raw: np.ndarray) -> np.ndarray:
    """Cepstra of the mean log spectrum, then of the mean power, which heeds loud frames most. Neither has a level."""
    count = raw.shape[1]
    loud = cosines(count, 2 * count) @ np.log(envelopes(raw, 2 * count).mean(axis=0))
    return np.concatenate([(raw.mean(axis=0) / lifter(count))[1:], loud[1:]])
