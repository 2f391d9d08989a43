"""What a system is. The step scripts and the verifier both call these methods, so a score is computed in one place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tdsv.backends.base import FOLDS
from tdsv.core.utterance import Enrolment, TrainingData, Utterance


@dataclass(frozen=True)
class Enrolled:
    """A matrix from `enroll`. `fold` is its speaker's, if that is a speaker of dev."""

    matrix: np.ndarray
    gender: str = ""
    fold: int = FOLDS


@dataclass(frozen=True)
class Probe:
    """A matrix from `extract`, and the words that the test was asked for."""

    matrix: np.ndarray
    words: tuple[int, ...] = ()


@dataclass(frozen=True)
class LabelledTrials:
    """Labelled trials to train a back end on. `targets` and `nontargets` are (models, tests) booleans."""

    models: Sequence[Enrolled]
    tests: Sequence[Probe]
    targets: np.ndarray
    nontargets: np.ndarray
    test_folds: np.ndarray

    @property
    def vectors(self) -> list[np.ndarray]:
        return [*(model.matrix for model in self.models), *(test.matrix for test in self.tests)]


@dataclass
class System(ABC):
    """A dataclass whose fields are its settings, and whose `learned()` fields are stored with the model."""

    normalise: bool = True
    store: bool = field(default=True, kw_only=True)  # the tests' factors; if not, scoring extracts them
    is_evidence: ClassVar[bool] = True  # false where its values only inform a fusion, and get no error rates

    @property
    def variants(self) -> tuple[str, ...]:
        """A suffix for each score that it gives: system `s` with variant `td` scores as `s-td`."""
        return ("",)

    @property
    def min_frames(self) -> int:
        """Voiced frames below which an utterance cannot be scored."""
        return 1

    @property
    def learns_from_trials(self) -> bool:
        """Whether `train_backend` has any use for the trials, which take time to gather."""
        return type(self).train_backend is not System.train_backend

    def train(self, training: TrainingData) -> None:  # noqa: B027
        """Stage 5: learn what `extract` and `enroll` need."""

    @abstractmethod
    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Stage 6: a matrix for each test."""

    @abstractmethod
    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        """Stage 6: a matrix for each model."""

    def train_backend(self, train: Sequence[LabelledTrials], dev: Sequence[LabelledTrials]) -> None:  # noqa: B027
        """Stage 7: learn what `score` needs."""

    def stack(self, models: Sequence[Enrolled]) -> Any:
        """Arrange models of one gender for `score`, once for all their tests."""
        return models

    @abstractmethod
    def score(self, models: Any, tests: Sequence[Probe]) -> np.ndarray:
        """Stage 7: (variants, models, tests), for models from `stack`."""
