"""From band powers to cepstra and the SNR. Frames lie along the contiguous axis, a frame a SIMD lane.

Against numpy, this saves about a third of stage 1 with PLP.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.products import transpose
from tdsv.kernels.scalars import exp, log


def compressed(powers: np.ndarray, exponent: float) -> np.ndarray:
    """Powers raised to the exponent, or their logarithms if that is 0."""
    result = np.empty(powers.shape, np.float32)
    _compress(powers.ravel(), exponent, result.ravel())
    return result


@kernel
def _compress(source: np.ndarray, exponent: float, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = log(source[i])
    if exponent:
        for i in range(len(target)):
            target[i] = exp(np.float32(exponent) * target[i])


def wiener_powers(powers: np.ndarray, weights: np.ndarray, heard: np.ndarray, quiet: np.ndarray) -> tuple[float, float]:
    """What a Wiener filter keeps of the heard frames, and its residual. The quiet frames' mean is the noise.

    powers: (bands, frames); weights: (bands,); heard and quiet: bool (frames,).
    """
    _wiener_powers(powers, weights, heard.astype(np.float32), quiet.astype(np.float32), sums := np.zeros(2))
    return sums.item(0), sums.item(1)


@kernel
def _wiener_powers(
    powers: np.ndarray, weights: np.ndarray, counted: np.ndarray, noisy: np.ndarray, sums: np.ndarray
) -> None:
    count = np.float32(0)
    for t in range(len(noisy)):
        count += noisy[t]
    for band in range(len(powers)):
        power = powers[band]
        noise = kept = lost = np.float32(0)
        for t in range(len(power)):
            noise += noisy[t] * power[t]
        noise /= count
        for t in range(len(power)):
            removed = min(power[t], noise)
            rest, share = power[t] - removed, counted[t] / power[t]  # the gain is rest / power
            kept += share * rest * rest
            lost += share * removed * removed
        sums[0] += weights[band] * kept
        sums[1] += weights[band] * lost


def by_frame(cepstra: np.ndarray, lifter: np.ndarray, energy: np.ndarray, level: float) -> np.ndarray:
    """From (cepstra, frames), which it overwrites, to liftered (frames, cepstra) with log(energy) + level first."""
    _by_frame(cepstra, lifter, energy, level, raw := np.empty(cepstra.shape[::-1], np.float32))
    return raw


@kernel
def _by_frame(cepstra: np.ndarray, lifter: np.ndarray, energy: np.ndarray, level: float, raw: np.ndarray) -> None:
    size, frames = cepstra.shape
    for t in range(frames):
        cepstra[0, t] = log(energy[t]) + np.float32(level)
    for i in range(1, size):
        row, weight = cepstra[i], lifter[i]
        for t in range(frames):
            row[t] *= weight
    transpose(cepstra, size, frames, raw)


@kernel
def _subtract_product(total: np.ndarray, scale: np.float32, a: np.ndarray, b: np.ndarray) -> None:
    for t in range(len(total)):
        total[t] -= scale * a[t] * b[t]


def all_pole_cepstra(lags: np.ndarray) -> np.ndarray:
    """Cepstra of the all-pole models with these autocorrelations: (1 + order, frames) both. Row 0 means nothing."""
    _all_pole_cepstra(lags, -lags, lags[0].copy(), cepstra := np.zeros(lags.shape, np.float32))
    return cepstra


@kernel
def _all_pole_cepstra(lags: np.ndarray, poles: np.ndarray, error: np.ndarray, cepstra: np.ndarray) -> None:
    """Row i of `poles` becomes the coefficient of z^-i in the inverse filter."""
    size, frames = lags.shape
    one = np.float32(1)
    for i in range(1, size):  # Levinson and Durbin's recursion
        reflection = poles[i]
        for j in range(1, i):
            _subtract_product(reflection, one, poles[j], lags[i - j])
        for t in range(frames):
            reflection[t] /= error[t]
            error[t] *= max(one - reflection[t] * reflection[t], np.float32(1e-5))
        for j in range(1, (i + 1) // 2):
            early, late = poles[j], poles[i - j]
            for t in range(frames):
                early[t], late[t] = early[t] + reflection[t] * late[t], late[t] + reflection[t] * early[t]
        if i % 2 == 0:
            middle = poles[i // 2]
            for t in range(frames):
                middle[t] *= one + reflection[t]
    for i in range(1, size):
        for t in range(frames):
            cepstra[i, t] = -poles[i, t]
        for j in range(1, i):
            _subtract_product(cepstra[i], np.float32(j / i), cepstra[j], poles[i - j])
