"""What a back end for JFA vectors is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

FOLDS = 3  # of dev's speakers; fold FOLDS stands for a speaker who is not in dev


@dataclass(frozen=True)
class Pairs:
    """Enrolment and test vectors of one word, each (n, components, dimension), and how they pair up."""

    models: np.ndarray
    tests: np.ndarray
    targets: np.ndarray  # (models, tests) booleans, as is nontargets
    nontargets: np.ndarray
    model_folds: np.ndarray
    test_folds: np.ndarray


PairsOfWord = Callable[[int], Iterable[Pairs]]


@dataclass
class Backend(ABC):
    """Scores a word as the inner product of a model side and a test side, so that trials are a matrix product."""

    def train(self, words: int, train: PairsOfWord, dev: PairsOfWord) -> None:  # noqa: B027
        """Learn from each word's pairs. Global vectors are all of word 0."""

    @abstractmethod
    def model_side(self, vectors: np.ndarray, word: int, folds: np.ndarray) -> np.ndarray:
        """From (models, components, dimension) to (models, components, width).

        `folds` says which part of dev each model's speaker is in. A back end that learns on dev must score a model
        with what it learned from the other parts, or dev's scores would flatter it.
        """

    @abstractmethod
    def test_side(self, vectors: np.ndarray) -> np.ndarray:
        """From (tests, components, dimension) to (tests, components, width)."""
