"""Voice activity detection from raw cepstra. Plain numpy, so that the step starts at once."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tdsv.parts import MAIN, setting

FRAMES_PER_SECOND = 100
DECIBEL = math.log(10) / 10  # in units of log energy
KALDI_SILENCE = math.log(2**-23)  # the log energy that Kaldi gives a frame of zeros
SILENCE_DEPTH = 100 * DECIBEL  # no microphone is this far below the loudest frame
NOISE_RIPPLE = 3 * DECIBEL  # how far steady noise stays above its own floor
OVERLAP = 2  # frames beside digital silence whose windows reach into it
FLOOR_FRAMES = 20 * FRAMES_PER_SECOND  # a call's noise changes, so its floor is found anew about this often


def audible(raw: np.ndarray) -> np.ndarray:
    """Which frames are clear of digital silence, such as padding or a gated line: (frames,)."""
    energy = raw[:, 0].copy()
    if not len(energy):
        return np.zeros(0, bool)
    loudest, quietest = energy.item(energy.argmax()), energy.item(energy.argmin())  # quicker to call than max and min
    if not math.isfinite(loudest) or quietest == loudest < 0:
        return np.zeros(len(raw), bool)
    if quietest > loudest - SILENCE_DEPTH:
        return np.ones(len(raw), bool)
    return ~spread(energy <= loudest - SILENCE_DEPTH, OVERLAP, OVERLAP)


def spread(marks: np.ndarray, before: int, after: int) -> np.ndarray:
    """Extend each mark over so many frames before and after it: bool (frames,)."""
    return np.correlate(marks, np.ones(before + 1 + after), "full")[before : before + len(marks)] > 0


def quantile(values: np.ndarray, fraction: float) -> float:
    """Many times quicker than np.quantile on short arrays."""
    return float(np.sort(values)[int(fraction * len(values))]) if len(values) else math.inf


@dataclass(frozen=True)
class Vad(ABC):
    """Subclass this, as a frozen dataclass whose fields are its settings, to bring your own detector."""

    frontend = MAIN  # whose cepstra it is given; a subclass may make this a setting

    @abstractmethod
    def voiced(self, raw: np.ndarray) -> np.ndarray:
        """Which frames hold speech: bool (frames,), from raw (frames, cepstra) with the log energy in column 0."""


@dataclass(frozen=True)
class EnergyVad(Vad):
    """Speech is energy that stays above the recording's own noise floor for longer than a click does."""

    threshold: float = setting(0.2, 0, 1)  # the fraction of the way from the floor to the peak, in dB
    range_db: float = setting(40.0, 1, 100)  # nothing further below the peak is speech
    contrast_db: float = setting(9.0, 0, 100)  # a peak any closer to the floor is steady noise
    shortest_ms: float = setting(60.0, 10, 1000)  # a click spans three frames
    margin_ms: float = setting(20.0, 0, 1000)  # kept either side, for weak consonants

    def voiced(self, raw: np.ndarray) -> np.ndarray:
        shortest, margin = (round(ms * FRAMES_PER_SECOND / 1000) for ms in (self.shortest_ms, self.margin_ms))
        sounding, starts = audible(raw), len(raw) - shortest + 1
        if starts < 1:
            return np.zeros(len(raw), bool)
        energy = np.where(sounding, raw[:, 0], -np.inf)
        held, span = energy, 1  # the level that is kept up for so many frames, from each frame on
        while lag := min(span, shortest - span):
            held, span = np.minimum(held[:-lag], held[lag:]), span + lag
        peak = quantile(held[held > -np.inf], 0.995)

        onsets = np.zeros(len(raw), bool)
        size = math.ceil(len(raw) / math.ceil(len(raw) / FLOOR_FRAMES))
        for first in range(0, starts, size):
            block = slice(first, first + size)
            onsets[:starts][block] = held[block] > self._level(energy[block], sounding[block], peak)
        return spread(onsets, margin, shortest - 1 + margin) & sounding

    def _level(self, energy: np.ndarray, sounding: np.ndarray, peak: float) -> float:
        """The log energy above which this part of a recording is speech."""
        floor, lowest = quantile(energy[sounding], 0.05), peak - self.range_db * DECIBEL
        if peak - floor >= self.contrast_db * DECIBEL:
            return max(floor + max(self.threshold * (peak - floor), NOISE_RIPPLE), lowest)
        # Level sound in several pieces is what a noise gate let through, and has no floor to rise above.
        pieces = sounding[0] + np.count_nonzero(sounding[1:] > sounding[:-1])
        return lowest if pieces > 1 else math.inf
