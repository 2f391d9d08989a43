"""What the aligners share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.frontend.vad import spread
from tdsv.parts import setting

SILENCE = 0
WORD_MARGIN = 8  # frames; a word in noise or echo is aligned shorter than it sounds
BLOCK = 1000  # utterances: a pass over fewer takes less time than starting a job


@dataclass
class Aligner(ABC):
    """Gives each frame a state: 0 is silence or another sound, and word w owns the `states` that follow w * states."""

    states: int = setting(1, 1, 100)
    most_utterances: int = setting(1000, 1)  # to train on: a small vocabulary gains nothing from more

    @abstractmethod
    def train(self, training: TrainingData) -> None: ...

    @abstractmethod
    def align(self, utterance: Utterance) -> np.ndarray:
        """(frames,) states on the best path through the utterance's words."""


def attempt(utterance: Utterance, alignment: np.ndarray) -> np.ndarray:
    """Which voiced frames lie in or close to a word, and so are no other sound: bool (frames,).

    Should the words miss every voiced frame, their own frames are taken, so that the result is never empty.
    """
    speech = utterance.voiced() & spread(alignment != SILENCE, WORD_MARGIN, WORD_MARGIN)
    return speech if speech.any() else alignment != SILENCE


def equal_split(frames: int, parts: int) -> np.ndarray:
    """Each frame's part, when all parts are equally long."""
    return np.arange(frames) * parts // frames
