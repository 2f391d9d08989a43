"""From log densities (components, frames) to log-likelihoods and posteriors, sixteen frames at a time.

Against numpy, this saves about a sixth of stage 2.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdsv.errors import TdsvError
from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, Lanes, below, larger, load, lowest_bit, reaching, repeated, store
from tdsv.kernels.products import BLOCK, multiply, transpose
from tdsv.kernels.scalars import exp, log

NEGLIGIBLE = np.exp(-30)  # of a frame's best density
UNFELT = 1e-6  # of the least posterior that is kept: smaller ones are left out of the frame's total
TILE = 2 * LANES  # frames in one product
WORD = 64  # bits
Kept = tuple[np.ndarray, np.ndarray, np.ndarray, float]


@kernel
def _copy_strip(densities: np.ndarray, start: int, strip: np.ndarray) -> None:
    """Fill strip (components, LANES) with the densities of the frames from `start`. The last frame is repeated."""
    components, frames = densities.shape
    if start + LANES <= frames:
        for c in range(components):
            store(strip, c, 0, load(densities, c, start))
    else:
        for lane in range(LANES):
            frame = min(start + lane, frames - 1)
            for c in range(components):
                strip[c, lane] = densities[c, frame]


@kernel
def _exponentiate(strip: np.ndarray) -> None:
    flat = strip.flat
    for i in range(strip.size):
        flat[i] = exp(flat[i])


@kernel
def _relative(densities: np.ndarray, start: int, strip: np.ndarray, peaks: np.ndarray, totals: np.ndarray) -> None:
    """Fill strip (components, LANES) with the densities of the frames from `start`, over the best of their mixture.

    peaks and totals are (mixtures, LANES): a mixture's log-likelihood is peak + log(total).
    """
    size = len(strip) // len(peaks)
    _copy_strip(densities, start, strip)
    for m in range(len(peaks)):
        peak = repeated(-np.inf)
        for c in range(m * size, (m + 1) * size):
            peak = larger(peak, load(strip, c, 0))
        for c in range(m * size, (m + 1) * size):
            store(strip, c, 0, load(strip, c, 0) - peak)
        store(peaks, m, 0, peak)
    _exponentiate(strip)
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


@kernel
def _keep_best(
    densities: np.ndarray,
    column: int,
    frames: tuple[int, int],
    floor: float,
    most: int,
    scratch: tuple[np.ndarray, np.ndarray],
    kept: tuple[np.ndarray, ...],
    count: int,
) -> int:
    """Add the posteriors of a range of frames, whose densities are the lanes at `column`, to the `count` so far."""
    (start, end), (rows, owners), (component, frame, weight, loglike) = frames, scratch, kept
    peak = odd_peak = load(densities, len(densities) - 1, column)
    for c in range(0, len(densities) - 1, 2):  # two chains, since each comparison waits for the last
        peak, odd_peak = larger(peak, load(densities, c, column)), larger(odd_peak, load(densities, c + 1, column))
    peak = larger(peak, odd_peak)
    # Most components are far from all these frames, and need no exponential.
    near, limit = 0, peak + repeated(log(np.float32(max(NEGLIGIBLE, floor * UNFELT))))
    for first in range(0, len(densities), WORD):
        found = 0  # a bit for each near component, which is quicker than appending to a list here
        for bit in range(min(WORD, len(densities) - first)):
            found |= (reaching(load(densities, first + bit, column), limit) != 0) << bit
        while found:
            owners[near] = c = first + lowest_bit(found)
            store(rows, 3 + near, 0, load(densities, c, column) - peak)
            near, found = near + 1, found & (found - 1)
    strip, total, sums = rows[3 : 3 + near], repeated(0), rows[2]
    _exponentiate(strip)
    for i in range(near):
        total += load(strip, i, 0)
    cut = larger(total * repeated(floor), repeated(NEGLIGIBLE))
    if most < near:
        cut = larger(cut, _ranked(strip, most))
    store(rows, 0, 0, peak)
    store(rows, 1, 0, total)
    for lane in range(end - start):
        sums[lane] = 0
        loglike[0] += rows[0, lane] + log(rows[1, lane])
    first = count
    for i in range(near):
        row = load(strip, i, 0)
        lanes = (reaching(row, cut) | reaching(row, repeated(1))) & ((1 << (end - start)) - 1)
        while lanes:
            lane = lowest_bit(lanes)
            component[count], frame[count], weight[count] = owners[i], start + lane, strip[i, lane]
            sums[lane] += strip[i, lane]
            count, lanes = count + 1, lanes & (lanes - 1)
    for i in range(first, count):
        weight[i] /= sums[frame[i] - start]
    return count


def _kept(keep: Callable[..., float], components: int, frames: int, *arguments: Any) -> Kept:
    """Call a kernel with these arguments and then `_keep_best`'s arrays, and return what it kept."""
    indices, weight = np.empty((2, components * frames), np.int64), np.empty(components * frames, np.float32)
    scratch, loglike = (np.empty((components + 3, LANES), np.float32), np.empty(components, np.int64)), np.zeros(1)
    count = int(keep(*arguments, *scratch, indices, weight, loglike))
    return indices[0, :count].copy(), indices[1, :count].copy(), weight[:count].copy(), loglike.item()


def best_components(densities: np.ndarray, floor: float, most: int) -> Kept:
    """The component, frame and weight of each posterior that is kept, and the frames' total log-likelihood.

    A frame keeps its best, and up to `most` in all that reach `floor`. Its weights are scaled to sum to one.
    """
    strip = np.empty((len(densities), LANES), np.float32)
    return _kept(_best_components, *densities.shape, densities, floor, most, strip)


@kernel
def _best_components(
    densities: np.ndarray,
    floor: float,
    most: int,
    strip: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    indices: np.ndarray,
    weight: np.ndarray,
    loglike: np.ndarray,
) -> int:
    frames, kept, count = densities.shape[1], (indices[0], indices[1], weight, loglike), 0
    for start in range(0, frames, LANES):
        _copy_strip(densities, start, strip)
        count = _keep_best(strip, 0, (start, min(start + LANES, frames)), floor, most, (rows, owners), kept, count)
    return count


def best_gaussians(coefficients: np.ndarray, frames: np.ndarray, floor: float, most: int) -> Kept:
    """`best_components` of coefficients @ powers(frames).T, a tile of frames at a time, which stays in cache."""
    components, terms = coefficients.shape
    if terms != 1 + 2 * frames.shape[1]:
        raise TdsvError(f"features of {frames.shape[1]} columns do not fit a mixture of dimension {terms // 2}")
    tiles = np.zeros((terms, TILE), np.float32), np.empty((components + BLOCK, TILE), np.float32)
    frames = np.ascontiguousarray(frames, np.float32)
    return _kept(_best_gaussians, components, len(frames), coefficients, frames, floor, most, *tiles)


@kernel
def _best_gaussians(
    coefficients: np.ndarray,
    frames: np.ndarray,
    floor: float,
    most: int,
    powers: np.ndarray,
    product: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    indices: np.ndarray,
    weight: np.ndarray,
    loglike: np.ndarray,
) -> int:
    dimension, densities = frames.shape[1], product[: len(coefficients)]
    kept, count = (indices[0], indices[1], weight, loglike), 0
    powers[0].fill(1)
    for first in range(0, len(frames), TILE):
        end = min(first + TILE, len(frames))
        transpose(frames[first:], end - first, dimension, powers[1:])
        for d in range(1, 1 + dimension):
            for column in 0, LANES:
                store(powers, dimension + d, column, load(powers, d, column) * load(powers, d, column))
        multiply(coefficients, powers, product, end - first)
        for start in range(first, end, LANES):
            span = start, min(start + LANES, end)
            count = _keep_best(densities, start - first, span, floor, most, (rows, owners), kept, count)
    return count
