"""Restore the peaks of a recording that was too loud for its converter. Clipping spreads false energy over all bands.

The method is iterative shrinkage of the short-time spectrum. Speech is sparse there and the distortion is not, so
weak bins are faded out, the unclipped samples are put back, and both steps repeat with an ever lower threshold.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

AT_LIMIT = 0.999  # of the highest or the lowest sample
MIN_CLIPPED_SHARE = 0.002  # fewer clipped samples do no harm
HOP_SECONDS = 0.024  # a window is two hops
THRESHOLDS = np.geomspace(0.5, 0.01, 32)  # of the magnitude that white noise at the limit would have
MOMENTUM = 0.9
BLOCK_SECONDS = 30  # restored at a time, which bounds the memory


def clipped(samples: np.ndarray) -> np.ndarray:
    """1 for each sample at the recording's upper limit, -1 at its lower one, and 0 between. Any level is a limit."""
    top, bottom = samples.max(initial=0), samples.min(initial=0)
    if not -np.inf < bottom < 0 < top < np.inf:
        return np.zeros(len(samples), np.int8)
    return (samples >= AT_LIMIT * top).astype(np.int8) - (samples <= AT_LIMIT * bottom)


def declipped(samples: np.ndarray, rate: int) -> np.ndarray:
    """Only clipped samples change, and only outward, so the result may pass full scale. samples: float32."""
    sides = clipped(samples)
    if np.count_nonzero(sides) <= MIN_CLIPPED_SHARE * len(samples):
        return samples
    limit, size, restored = np.abs(samples).max(), round(BLOCK_SECONDS * rate), samples.copy()
    for start in range(0, len(samples), size):
        block = slice(start, start + size)
        estimate = limit * _restored(samples[block] / limit, sides[block], round(HOP_SECONDS * rate))
        np.copyto(restored[block], estimate, where=sides[block] != 0)
    return restored


def _restored(samples: np.ndarray, sides: np.ndarray, hop: int) -> np.ndarray:
    padding = hop, hop + -len(samples) % hop
    signal, sides = np.pad(samples, padding), np.pad(sides, padding)
    lower, upper = np.where(sides < 0, -np.inf, signal), np.where(sides > 0, np.inf, signal)
    window, previous = np.sin(np.pi * np.arange(2 * hop, dtype=np.float32) / (2 * hop)), signal
    for threshold in THRESHOLDS.tolist():
        ahead, previous = signal + MOMENTUM * (signal - previous), signal
        spectra = np.fft.rfft(sliding_window_view(ahead, 2 * hop)[::hop] * window)
        spectra *= np.maximum(0, 1 - 2 * hop * threshold**2 / (spectra.real**2 + spectra.imag**2 + 1e-20))
        frames = np.fft.irfft(spectra) * window
        overlapped = np.pad(frames[:, :hop].ravel(), (0, hop)) + np.pad(frames[:, hop:].ravel(), (hop, 0))
        signal = overlapped.clip(lower, upper)
    return signal[hop : hop + len(samples)]
