"""From band powers to cepstra and the SNR. Frames lie along the contiguous axis, a frame a SIMD lane.

Against numpy, this saves about a third of stage 1 with PLP.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, load, repeated, store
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


def all_pole_cepstra(lags: np.ndarray) -> np.ndarray:
    """Cepstra of the all-pole models with these autocorrelations: (1 + order, frames) both. Row 0 means nothing."""
    size, frames = lags.shape
    wide, poles, cepstra = np.empty((3, size, -(-frames // LANES) * LANES), np.float32)
    wide[:, :frames], wide[:, frames:] = lags, lags[:, -1:]
    _all_pole_cepstra(wide, poles, cepstra)
    return cepstra[:, :frames].copy()


@kernel
def _all_pole_cepstra(lags: np.ndarray, poles: np.ndarray, cepstra: np.ndarray) -> None:
    """Row i of `poles` becomes the coefficient of z^-i in the inverse filter, and lags[0] the prediction's error."""
    (size, frames), error, one = lags.shape, lags[0], np.float32(1)
    for i in range(1, size):  # Levinson and Durbin's recursion
        for t in range(0, frames, LANES):
            total = repeated(0) - load(lags, i, t)
            for j in range(1, i):
                total -= load(poles, j, t) * load(lags, i - j, t)
            store(poles, i, t, total)
        reflections = poles[i]
        for t in range(frames):
            reflections[t] /= error[t]
            error[t] *= max(one - reflections[t] * reflections[t], np.float32(1e-5))
        for t in range(0, frames, LANES):
            reflection = load(poles, i, t)
            for j in range(1, i // 2 + 1):
                early, late = load(poles, j, t), load(poles, i - j, t)
                store(poles, j, t, early + reflection * late)
                store(poles, i - j, t, late + reflection * early)
    cepstra[0].fill(0)
    for i in range(1, size):
        for t in range(0, frames, LANES):
            total = repeated(0)
            for j in range(1, i):
                total += repeated(np.float32(j)) * load(cepstra, j, t) * load(poles, i - j, t)
            store(cepstra, i, t, repeated(-1 / i) * total - load(poles, i, t))
