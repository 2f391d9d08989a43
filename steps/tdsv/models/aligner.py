"""What the aligners share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.parts import setting

SILENCE = 0
BLOCK = 1000  # utterances: a pass over fewer takes less time than starting a job


@dataclass
class Aligner(ABC):
    """Gives each frame a state: 0 is silence, and word w owns the `states` that follow w * states."""

    states: int = setting(1, 1, 100)
    most_utterances: int = setting(1000, 1)  # to train on: a small vocabulary gains nothing from more

    @abstractmethod
    def train(self, training: TrainingData) -> None: ...

    @abstractmethod
    def align(self, utterance: Utterance) -> np.ndarray:
        """(frames,) states on the best path through the utterance's words."""


def equal_split(frames: int, parts: int) -> np.ndarray:
    """Each frame's part, when all parts are equally long."""
    return np.arange(frames) * parts // frames
