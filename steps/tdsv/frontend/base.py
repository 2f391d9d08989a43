"""What a front end is. Stage 1 and the verifier both give it samples, so one class serves the two."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Subclass this, as a frozen dataclass whose fields are its settings, to bring your own features."""

    @abstractmethod
    def compute(self, samples: np.ndarray, rate: int) -> np.ndarray:
        """One vector for the recording, or a matrix of evenly spaced frames. samples: float32 in [-1, 1]."""

    def raw(self, samples: np.ndarray, rate: int, frames_like: Any = None) -> np.ndarray:
        """What stage 1 stores. Audio that is too short or not finite gives nothing, and screening rejects it."""
        if len(samples) < rate // 10 or not np.isfinite(samples).all():
            return np.empty(0, np.float32)
        return np.asarray(self.compute(samples, rate), np.float32)

    def process(self, raw: np.ndarray, voiced: np.ndarray) -> np.ndarray:
        """What models of frames see: the nearest row of `raw` for each frame of the main front end."""
        rows = np.atleast_2d(raw)
        return rows[np.arange(len(voiced)) * len(rows) // max(len(voiced), 1)]

    def warped(self, raw: np.ndarray, rate: int, warp: float) -> np.ndarray:
        """`raw` after vocal tract length perturbation, for front ends that can apply it to stored features."""
        return raw
