"""A source-filter synthesiser: glottal pulses through four formants, beside a band of frication."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tdsv.corpora.recording import RATE
from tdsv.kernels import kernel

STEP = 40  # samples between updates of the filters
FORMANTS = 4
HISS_CENTRE, VOICING, HISS, SECONDS = range(FORMANTS, FORMANTS + 4)
# Four formants and the centre of frication in Hz, the strengths of voicing and frication, and the length in seconds.
PHONES = {
    "i": (290, 2250, 2900, 3400, 3000, 0.9, 0, 0.13),
    "I": (410, 1950, 2550, 3350, 3000, 1, 0, 0.11),
    "e": (460, 2000, 2600, 3350, 3000, 1, 0, 0.14),
    "E": (560, 1780, 2480, 3300, 3000, 1, 0, 0.11),
    "a": (740, 1220, 2500, 3300, 3000, 1, 0, 0.15),
    "A": (620, 1250, 2420, 3300, 3000, 0.9, 0, 0.10),
    "O": (560, 860, 2450, 3250, 3000, 1, 0, 0.17),
    "o": (460, 920, 2380, 3250, 3000, 1, 0, 0.15),
    "u": (320, 980, 2250, 3250, 3000, 0.9, 0, 0.20),
    "w": (310, 650, 2200, 3200, 3000, 0.6, 0, 0.09),
    "r": (400, 1180, 1600, 3100, 3000, 0.7, 0, 0.08),
    "l": (360, 1100, 2750, 3400, 3000, 0.6, 0, 0.07),
    "m": (270, 1000, 2200, 3200, 3000, 0.4, 0, 0.08),
    "n": (280, 1550, 2600, 3300, 3000, 0.4, 0, 0.08),
    "v": (280, 1100, 2250, 3250, 1500, 0.3, 0.06, 0.07),
    "z": (270, 1600, 2600, 3350, 3300, 0.3, 0.2, 0.09),
    "s": (320, 1600, 2650, 3350, 3400, 0, 0.35, 0.11),
    "f": (340, 1100, 2200, 3250, 1500, 0, 0.12, 0.10),
    "T": (330, 1400, 2600, 3300, 2500, 0, 0.12, 0.09),
    "t": (350, 1750, 2650, 3350, 3000, 0, 0.35, 0.04),
    "k": (320, 1950, 2300, 3250, 1900, 0, 0.35, 0.04),
    "p": (340, 900, 2200, 3250, 900, 0, 0.25, 0.03),
    "_": (400, 1500, 2500, 3300, 2500, 0, 0, 0.04),  # the closure before a burst
    " ": (500, 1500, 2500, 3300, 2500, 0, 0, 0.04),  # between words
}
TARGETS, ROWS = np.array(list(PHONES.values())), {phone: row for row, phone in enumerate(PHONES)}
DIGIT_PHONES = ("zIro", "wAn", "tu", "Tri", "fOr", "faiv", "sIks", "sEvAn", "eit", "nain")
BANDWIDTHS = np.array([70.0, 100, 150, 220])
# The resonators run in parallel, since in cascade a short tract's top formants pile up near 4 kHz and drown the rest.
# Their signs alternate, so that neighbours do not cancel between their peaks. The last is frication.
STRENGTHS = np.array([0.8, -0.8, 0.8, -0.7, 0.2])
# Standard deviations of the logarithms of TARGETS' columns. They set how hard the corpus is.
SPEAKER_SPREAD = np.array([0.055, 0.045, 0.04, 0.04, 0.06, 0.15, 0.2, 0.12])
TAKE_SPREAD = np.array([0.04, 0.03, 0.02, 0.02, 0.04, 0.15, 0.2, 0.15])
SESSION_DRIFT = 0.18  # as a share of the spread between speakers


@dataclass(frozen=True)
class Voice:
    targets: np.ndarray  # as TARGETS
    bandwidths: np.ndarray  # (FORMANTS,)
    pitch: float  # Hz
    tilt: float  # Hz above which the glottal source falls off
    breath: float

    @classmethod
    def draw(cls, rng: np.random.Generator, gender: str) -> Self:
        shortness, pitch, breath = (1.12, 205, 0.05) if gender == "f" else (0.97, 118, 0.03)
        targets = TARGETS.copy()
        targets[:, :VOICING] *= shortness
        return cls(targets, BANDWIDTHS, pitch, 700, breath).varied(rng, 1)

    def varied(self, rng: np.random.Generator, amount: float = SESSION_DRIFT) -> Self:
        """Another speaker at an amount of 1, and by default the same one on another day."""
        habits = SPEAKER_SPREAD * (rng.standard_normal(TARGETS.shape) + 0.7 * rng.standard_normal(TARGETS.shape[1]))
        habits[:, :VOICING] += rng.normal(0, 0.03)  # the length of the vocal tract
        return replace(
            self,
            targets=self.targets * np.exp(amount * habits),
            bandwidths=self.bandwidths * rng.lognormal(0, 0.25 * amount, FORMANTS),
            pitch=self.pitch * rng.lognormal(0, 0.13 * amount),
            tilt=self.tilt * rng.lognormal(0, 0.35 * amount),
            breath=self.breath * rng.lognormal(0, 0.4 * amount),
        )

    def say(self, words: Sequence[str], rng: np.random.Generator) -> np.ndarray:
        """One take of digits, or of words spelt in PHONES: (samples,) at RATE."""
        spelt = " ".join(DIGIT_PHONES[int(word)] if word.isdigit() else word for word in words)
        phones = "".join(f"_{phone}" if phone in "ptk" else phone for phone in f" {spelt} ")
        rows = np.array([ROWS[phone] for phone in phones])
        targets = self.targets[rows] * np.exp(TAKE_SPREAD * rng.standard_normal((len(rows), len(TAKE_SPREAD))))
        seconds, gaps = targets[:, SECONDS] * rng.lognormal(0, 0.07), rows == ROWS[" "]
        seconds[gaps] *= rng.exponential(1, gaps.sum())
        seconds[[0, -1]] = rng.uniform(0.2, 0.35, 2)
        steps = np.round(seconds * RATE / STEP).astype(int)
        accents = rng.normal(0, 0.06, gaps.sum() + 1)[gaps.cumsum()] + np.linspace(0.08, -0.08, len(rows))
        pitch = self.pitch * np.exp(accents + rng.normal(0, 0.04))
        tracks = np.column_stack([targets[:, :SECONDS], pitch]).repeat(steps, axis=0)
        noise = rng.standard_normal(len(tracks) * STEP, np.float32)
        samples = np.empty_like(noise)
        tilt, filters = self.tilt * rng.lognormal(0, 0.1), np.zeros((HISS_CENTRE + 1, 5))
        _render(tracks, self.bandwidths, tilt, self.breath, noise, tracks[0].copy(), filters, samples)
        return samples


def made_up_words(rng: np.random.Generator, count: int) -> tuple[str, ...]:
    """Words of two syllables that the synthesiser can say."""
    syllables = [consonant + vowel for consonant in "wrlmnvzsftkp" for vowel in "aeiou"]
    return tuple(syllables[one] + syllables[other] for one, other in rng.integers(len(syllables), size=(count, 2)))


@kernel
def _render(
    tracks: np.ndarray,
    bandwidths: np.ndarray,
    tilt: float,
    breath: float,
    noise: np.ndarray,
    now: np.ndarray,
    filters: np.ndarray,
    samples: np.ndarray,
) -> None:
    """tracks: (steps, TARGETS' columns, with the pitch last). Each glides to its target, which co-articulates.

    `now` is where the glides stand. A row of `filters` is a resonator's gain, two feedbacks, and last two outputs.
    """
    phase = glottis = spill = 0.0
    leak = np.exp(-2 * np.pi * tilt / RATE)
    for step in range(len(tracks)):
        for column in range(len(now)):
            now[column] += (0.45 if VOICING <= column <= HISS else 0.17) * (tracks[step, column] - now[column])
        for index in range(len(filters)):
            radius = np.exp(-np.pi * (bandwidths[index] if index < FORMANTS else 700.0) / RATE)
            angle = 2 * np.pi * min(now[index], 0.48 * RATE) / RATE
            filters[index, 1], filters[index, 2] = 2 * radius * np.cos(angle), -radius * radius
            filters[index, 0] = STRENGTHS[index] * np.sin(angle)
        advance = now[-1] * (1 + 0.01 * noise[step]) / RATE
        for time in range(step * STEP, (step + 1) * STEP):
            phase += advance
            pulse, spill = spill, 0.0
            if phase >= 1:  # between two samples, which share it
                phase -= 1
                pulse, spill = phase / advance, 1 - phase / advance
            glottis = leak * glottis + (1 - leak) * (pulse - advance)
            voiced, signal = now[VOICING] * (glottis + 0.1 * breath * noise[time]), 0.0
            for index in range(len(filters)):
                source = voiced if index < FORMANTS else now[HISS] * noise[time]
                gain, first, second = filters[index, 0], filters[index, 1], filters[index, 2]
                output = gain * source + first * filters[index, 3] + second * filters[index, 4]
                filters[index, 4], filters[index, 3] = filters[index, 3], output
                signal += output
            samples[time] = signal
