"""Simulated handsets, and the writing of the audio that a preparer makes."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import soundfile
from tqdm import tqdm

RATE = 8000
RESPONSE_LENGTH = 1024
DITHER = 1e-4  # so that pauses are not digital silence
Job = TypeVar("Job")


def seeded(seed: int, *names: str) -> np.random.Generator:
    """A generator of its own for each named thing, so that nothing depends on the order of the work."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


@dataclass(frozen=True)
class Handset:
    """A microphone in a noisy room."""

    response: np.ndarray  # (RESPONSE_LENGTH,)
    noise_filter: np.ndarray  # (RESPONSE_LENGTH,)
    snr: float  # dB
    level: float  # of the peak

    @classmethod
    def draw(
        cls, rng: np.random.Generator, ripple: float = 3, snr: tuple[float, float] = (15, 30), rate: int = RATE
    ) -> Self:
        """`ripple` is the standard deviation of the microphone's gain over frequency, in dB."""
        hertz = np.fft.rfftfreq(RESPONSE_LENGTH, 1 / rate) + 1
        low, high = rng.uniform(60, 300), rng.uniform(3200, 4200) * (rate / RATE)
        band = -10 * np.log10((1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 12))
        microphone = _minimum_phase(band + _curve(rng, ripple))
        seconds = np.arange(RESPONSE_LENGTH) / rate
        room = rng.standard_normal(RESPONSE_LENGTH) * 1000 ** (-seconds / rng.uniform(0.08, 0.3)) * (seconds > 0.003)
        room *= rng.uniform(0.05, 0.3) / np.linalg.norm(room)
        room[0] = 1
        colour = band + _curve(rng, 3) - rng.uniform(0, 12) * np.log10(hertz + 100)
        response = np.convolve(microphone, room)[:RESPONSE_LENGTH]
        return cls(response, _minimum_phase(colour), rng.uniform(*snr), rng.uniform(0.1, 0.8))

    def record(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        speech = _filtered(samples, self.response)
        noise = _filtered(rng.standard_normal(len(samples), np.float32), self.noise_filter)
        mixed = speech + noise * (speech.std() / noise.std() * 10 ** (-self.snr / 20))
        return mixed * (self.level / max(np.abs(mixed).max(), 1e-12))


def joined(words: Sequence[np.ndarray], rng: np.random.Generator, rate: int) -> np.ndarray:
    """One utterance of these words, with short pauses between them and longer ones at its ends."""
    pieces = [np.pad(word, rng.integers(rate // 20, size=2)) for word in words]
    samples = np.pad(np.concatenate(pieces), rng.integers(rate // 8, rate // 3, size=2))
    return 0.5 * samples / np.abs(samples).max() + rng.normal(0, DITHER, len(samples))


def write_wav(path: Path, samples: np.ndarray, rate: int = RATE) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Through Python's own file, so that a full disk is an OSError.
    content = BytesIO()
    soundfile.write(content, (samples.clip(-1, 1) * 32767).round().astype(np.int16), rate, format="WAV")
    path.write_bytes(content.getbuffer())


def for_each(work: Callable[[Job], None], jobs: Sequence[Job], threads: int) -> None:
    """Threads, not processes: the work releases the GIL, and none outlives a killed preparer."""
    pool = ThreadPoolExecutor(threads)
    try:
        for _ in tqdm(pool.map(work, jobs), "audio", len(jobs), leave=False, disable=None, delay=1):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


def _curve(rng: np.random.Generator, deviation: float) -> np.ndarray:
    """A smooth random gain in dB at each frequency."""
    knots = rng.normal(0, deviation, 12)
    return np.interp(np.linspace(0, 1, RESPONSE_LENGTH // 2 + 1), np.linspace(0, 1, len(knots)) ** 1.5, knots)


def _minimum_phase(decibels: np.ndarray) -> np.ndarray:
    """The impulse response with these gains, by folding the cepstrum."""
    cepstrum = np.fft.irfft(decibels * np.log(10) / 20)
    cepstrum[1 : RESPONSE_LENGTH // 2] *= 2
    cepstrum[RESPONSE_LENGTH // 2 + 1 :] = 0
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))


def _filtered(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    size = -(-(len(samples) + len(response)) // 4096) * 4096  # a length that transforms quickly
    speech, gains = (np.fft.rfft(signal.astype(np.float32), size) for signal in (samples, response))
    return np.fft.irfft(speech * gains)[: len(samples)]
