"""From log densities (components, frames) to log-likelihoods and posteriors, sixteen frames at a time.

Against numpy, this saves about a sixth of stage 2.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, Lanes, below, larger, load, lowest_bit, reaching, repeated, store
from tdsv.kernels.scalars import exp, log

NEGLIGIBLE = np.exp(-30)  # of a frame's best density


@kernel
def _relative(densities: np.ndarray, start: int, strip: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """Fill strip (components, LANES) with the densities of the frames from `start`, over the best of their mixture.

    peaks and totals are (mixtures, LANES): a mixture's log-likelihood is peak + log(total).
    """
    (components, frames), size = densities.shape, len(strip) // len(peaks)
    if start + LANES <= frames:
        for c in range(components):
            store(strip, c, 0, load(densities, c, start))
    else:
        for lane in range(LANES):
            frame = min(start + lane, frames - 1)
            for c in range(components):
                strip[c, lane] = densities[c, frame]
    for m in range(len(peaks)):
        peak = repeated(-np.inf)
        for c in range(m * size, (m + 1) * size):
            peak = larger(peak, load(strip, c, 0))
        for c in range(m * size, (m + 1) * size):
            store(strip, c, 0, load(strip, c, 0) - peak)
        store(peaks, m, 0, peak)
    flat = strip.flat
    for i in range(strip.size):
        flat[i] = exp(flat[i])
    for m in range(len(peaks)):
        total = repeated(0)
        for c in range(m * size, (m + 1) * size):
            total += load(strip, c, 0)
        store(totals, m, 0, total)


def log_sums(densities: np.ndarray, mixtures: int) -> np.ndarray:
    """Log-likelihoods (mixtures, frames), where each mixture owns an equal run of the components."""
    components, frames = densities.shape
    strip, loglikes = np.empty((components, LANES), np.float32), np.empty((mixtures, frames), np.float32)
    peaks, totals = np.empty((mixtures, LANES), np.float32), np.empty((mixtures, LANES), np.float32)
    _log_sums(densities, strip, peaks, totals, loglikes)
    return loglikes


@kernel
def _log_sums(
    densities: np.ndarray, strip: np.ndarray, peaks: np.ndarray, totals: np.ndarray, loglikes: np.ndarray
) -> None:
    (mixtures, frames), sums, flat_totals = loglikes.shape, peaks.flat, totals.flat
    for start in range(0, frames, LANES):
        _relative(densities, start, strip, peaks, totals)
        for i in range(peaks.size):
            sums[i] += log(flat_totals[i])
        for lane in range(min(LANES, frames - start)):
            for m in range(mixtures):
                loglikes[m, np.uint64(start + lane)] = peaks[m, lane]


@kernel
def _ranked(strip: np.ndarray, rank: int) -> Lanes:
    """Each lane's value of that rank, where the first is 1."""
    value = repeated(1)
    for _ in range(rank - 1):
        limit, value = value, repeated(0)
        for c in range(len(strip)):
            value = larger(value, below(load(strip, c, 0), limit))
    return value


def best_components(densities: np.ndarray, floor: float, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The component, frame and weight of each posterior that is kept, and the frames' total log-likelihood.

    A frame keeps its best, and up to `most` in all that reach `floor`. Its weights are scaled to sum to one.
    """
    indices, weight = np.empty((2, densities.size), np.int64), np.empty(densities.size, np.float32)
    strip, loglike = np.empty((len(densities) + 3, LANES), np.float32), np.zeros(1)
    count = int(_best_components(densities, floor, most, strip, indices, weight, loglike))
    component, frame = indices[:, :count].copy()
    return component, frame, weight[:count].copy(), loglike.item()


@kernel
def _best_components(
    densities: np.ndarray,
    floor: float,
    most: int,
    rows: np.ndarray,
    indices: np.ndarray,
    weight: np.ndarray,
    loglike: np.ndarray,
) -> int:
    (components, frames), component, frame, count = densities.shape, indices[0], indices[1], 0
    peaks, totals, kept, strip = rows[:1], rows[1:2], rows[2], rows[3:]
    for start in range(0, frames, LANES):
        _relative(densities, start, strip, peaks, totals)
        cut = larger(load(totals, 0, 0) * repeated(floor), repeated(NEGLIGIBLE))
        if most < components:
            cut = larger(cut, _ranked(strip, most))
        first, width = count, min(LANES, frames - start)
        for lane in range(width):
            kept[lane] = 0
            loglike[0] += peaks[0, lane] + log(totals[0, lane])
        for c in range(components):
            row = load(strip, c, 0)
            lanes = (reaching(row, cut) | reaching(row, repeated(1))) & ((1 << width) - 1)
            while lanes:
                lane = lowest_bit(lanes)
                component[count], frame[count], weight[count] = c, start + lane, strip[c, lane]
                kept[lane] += strip[c, lane]
                count, lanes = count + 1, lanes & (lanes - 1)
        for i in range(first, count):
            weight[i] /= kept[frame[i] - start]
    return count
