"""A VAD for short attempts. It leaves out sounds that are no speech, and people who talk in the background."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdsv.frontend.envelope import envelopes, lifter
from tdsv.frontend.quality import LOUD_RANGE, SHAPE_BANDS, skew, variety
from tdsv.frontend.vad import DECIBEL, EnergyVad, quantile, spread
from tdsv.parts import MAIN, setting

# Lengths are in frames. A sound that only a short pause sets apart may well be a syllable, so more proof is needed.
LONG_PAUSE, MAX_TONALITY = 28, 4.1  # a word gives about 2.4, and a chime about 6
SHORT_PAUSE, SURE_TONALITY = 8, 4.8
TONALITY_LEAD = 0.6  # over the recording's least tonal speech, since a high voice is tonal throughout
STILLNESS_WEIGHT = 0.46
CEPSTRA, COARSE_CEPSTRA = 14, 6  # the first few give the tilt and the formants, and the rest the finer ripple
MIN_LOUD, MIN_VARIETY = 4, 1.4  # a knock has fewer loud frames, and noise of any colour has a variety of about 1

VOWELS = 20  # the loudest frames, whose level is the speaker's; a click or one stressed syllable has fewer
REACH = 12  # from a loud frame, within which its consonants lie
FAR, MIN_BACKGROUND = 50, 25  # so much quiet talk, this far from any loud frame, is more than a weak word
APART, QUIETER = 40, 6 * DECIBEL  # a loud stretch this far from the rest, and this much weaker, is background too


@dataclass(frozen=True)
class ForegroundVad(EnergyVad):
    """Of what the energy finds, only the speech of whoever is nearest the microphone."""

    frontend: str = MAIN  # the limits above suit MFCC of 23 bands up to 4 kHz
    background_db: float = setting(9.0, 1, 100)  # talk that stays this far below the vowels is someone else's

    def voiced(self, raw: np.ndarray) -> np.ndarray:
        voiced = super().voiced(raw)
        other = _other_sounds(raw, voiced, SHORT_PAUSE, _tonality, SURE_TONALITY)
        other |= _other_sounds(raw, voiced & ~other, LONG_PAUSE, _tonality_or_noise, MAX_TONALITY)
        if other.any():  # a loud one has raised the threshold, so look again without it
            voiced[other], voiced[~other] = False, super().voiced(raw[~other])
        return self._without_background(raw[:, 0], voiced)

    def _without_background(self, energy: np.ndarray, voiced: np.ndarray) -> np.ndarray:
        levels = np.sort(energy[voiced])
        if len(levels) <= VOWELS:
            return voiced
        vowels = levels[-max(VOWELS, len(levels) // 30)]
        loud = voiced & (energy > vowels - self.background_db * DECIBEL)
        if np.count_nonzero(voiced & ~spread(loud, FAR, FAR)) < MIN_BACKGROUND:
            return voiced
        for stretch in sounds(loud, APART):
            loud[stretch] &= energy[stretch].max() > levels[-1] - QUIETER
        return voiced & spread(loud, REACH, REACH)


def sounds(voiced: np.ndarray, pause: int) -> list[slice]:
    """The voiced stretches between pauses of at least so many frames."""
    places = np.flatnonzero(voiced)
    runs = np.split(places, np.flatnonzero(np.diff(places) > pause) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs if len(run)]


def _other_sounds(
    raw: np.ndarray, voiced: np.ndarray, pause: int, measure: Callable[[np.ndarray], float], limit: float
) -> np.ndarray:
    """The frames of each sound whose measure passes the limit, with the pause in which it dies away.

    The sound that is most like speech always stays. If even that is none, screening refuses the recording.
    """
    found = sounds(voiced, pause)
    if len(found) < 2 or raw.shape[1] <= COARSE_CEPSTRA:
        return np.zeros(len(raw), bool)
    values = np.array([measure(raw[sound, :CEPSTRA]) for sound in found])
    lengths = np.diff([0, *(sound.start - pause // 2 for sound in found[1:]), len(raw)])
    return np.repeat(values > max(limit, values.min() + TONALITY_LEAD), lengths)


def _tonality(raw: np.ndarray) -> float:
    """High where a sound's spectral peaks are narrower than formants, and keep stiller than a mouth can."""
    loud, pairs = _loud(raw)
    ripple = (raw / lifter(raw.shape[1]))[loud, COARSE_CEPSTRA:]
    narrowness = math.sqrt(quantile(np.square(ripple).mean(axis=1), 0.5)) + skew(raw[loud])
    powers = envelopes(raw, SHAPE_BANDS)
    shapes = np.sqrt(powers / powers.sum(axis=1, keepdims=True).clip(1e-30))
    movement = quantile(np.square(shapes[pairs + 2] - shapes[pairs]).sum(axis=1), 0.5)
    return narrowness - STILLNESS_WEIGHT * math.log(movement + 1e-9)


def _tonality_or_noise(raw: np.ndarray) -> float:
    """Infinite for a knock or a burst of noise."""
    pairs = _loud(raw)[1]
    return math.inf if len(pairs) < MIN_LOUD or variety(raw[:, 1:], pairs) < MIN_VARIETY else _tonality(raw)


def _loud(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which frames are loud, and the places of those that still are 20 ms later."""
    loud = raw[:, 0] > raw[:, 0].max() - LOUD_RANGE
    return loud, np.flatnonzero(loud[2:] & loud[:-2])
