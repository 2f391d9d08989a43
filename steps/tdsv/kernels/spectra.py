"""Filterbank powers. Frames lie along the contiguous axis, so each SIMD lane takes one frame."""

import numpy as np

from tdsv.kernels import kernel

LANES = 64  # frames transformed together: enough to hide each loop's start, few enough to stay in cache
PREEMPHASIS = np.float32(0.97)
LEAST_POWER = np.finfo(np.float32).eps


@kernel
def peak(samples: np.ndarray) -> float:
    """The largest magnitude, or NaN. Without their sign, floats sort as their bits do, and integers vectorise."""
    bits, largest = samples.view(np.int32), np.int32(0)
    for t in range(len(bits)):
        largest = max(largest, np.int32(bits[t] & 0x7FFFFFFF))
    return float(np.int32(largest).view(np.float32))


@kernel
def _deal(samples: np.ndarray, gain: np.float32, phases: np.ndarray) -> None:
    """Set phases[p, t] to sample t * shift + p. Overlapping frames then share one transposition."""
    shift, columns = phases.shape
    for t in range(columns):
        hop = samples[t * shift : (t + 1) * shift]
        for p in range(len(hop)):
            phases[p, t] = hop[p] * gain


@kernel
def _window(phases: np.ndarray, window: np.ndarray, tile: np.ndarray, energy: np.ndarray) -> None:
    """Remove each frame's mean, add up its energy, pre-emphasise and taper it.

    tile: (size, LANES). The transform takes even rows as real parts and odd ones as imaginary parts.
    """
    shift, columns = phases.shape
    flat, starts = phases.reshape(-1), np.empty(len(window), np.uint64)  # unsigned indices need no test for wrapping
    for hop, first in enumerate(range(0, len(window), shift)):
        for p in range(min(shift, len(window) - first)):
            starts[first + p] = p * columns + hop
    mean = np.zeros(LANES, np.float32)
    for now in starts:
        for t in range(LANES):
            mean[t] += flat[now + np.uint64(t)]
    for t in range(LANES):
        mean[t] /= np.float32(len(window))
    for i in range(len(window)):
        now, before, taper = starts[i], starts[max(i - 1, 0)], window[i]
        for t in range(LANES):
            centred = flat[now + np.uint64(t)] - mean[t]
            energy[t] += centred * centred
            tile[i, t] = taper * (centred - PREEMPHASIS * (flat[before + np.uint64(t)] - mean[t]))
    for i in range(len(window), len(tile)):
        for t in range(LANES):
            tile[i, t] = 0


@kernel
def _load(point: np.ndarray, t: int) -> np.complex64:
    return np.complex64(complex(point[t], point[LANES + t]))


@kernel
def _store(point: np.ndarray, t: int, value: np.complex64) -> None:
    point[t], point[LANES + t] = value.real, value.imag


@kernel
def _fft(points: np.ndarray, roots: np.ndarray, order: np.ndarray) -> None:
    """Transform (points, 2 * LANES), real parts and then imaginary ones, in place. Point k ends in row order[k].

    Stores limit the speed, so each pass does two levels. An odd level goes first, where it needs no twiddle factor.
    """
    blocks, size = 1, len(points)
    if size & 0x2AAAAAAA:
        blocks, size = 2, size // 2
        for row in range(size):
            a, b = points[row], points[row + size]
            for t in range(2 * LANES):
                a[t], b[t] = a[t] + b[t], a[t] - b[t]
    while size > 1:
        size //= 4
        for block in range(blocks):
            outer, even, odd = roots[order[block]], roots[order[2 * block]], roots[order[2 * block + 1]]
            for row in range(4 * block * size, (4 * block + 1) * size):
                a, b, c, d = points[row], points[row + size], points[row + 2 * size], points[row + 3 * size]
                for t in range(LANES):
                    w, x, y, z = _load(a, t), _load(b, t), outer * _load(c, t), outer * _load(d, t)
                    w, x, y, z = w + y, even * (x + z), w - y, odd * (x - z)
                    _store(a, t, w + x)
                    _store(b, t, w - x)
                    _store(c, t, y + z)
                    _store(d, t, y - z)
        blocks *= 4


@kernel
def _add_powers(
    points: np.ndarray, roots: np.ndarray, order: np.ndarray, filters: np.ndarray, sums: np.ndarray
) -> None:
    """Each bin of the real signal's spectrum comes from two mirrored points, and lies in two neighbouring bands."""
    band = 0
    for k in range(len(points)):
        for ahead in range(band + 2, min(band + 4, len(sums))):
            if filters[k, ahead]:
                band = ahead - 1
        point, mirror, root = points[order[k]], points[order[-k]], roots[k]
        lower, upper = sums[band], sums[band + 1]
        falling, rising = np.float32(0.25) * filters[k, band], np.float32(0.25) * filters[k, band + 1]
        for t in range(LANES):
            a, b, c, d = point[t], point[LANES + t], mirror[t], mirror[LANES + t]
            x = a + c + root.real * (b + d) - root.imag * (c - a)
            y = b - d + root.real * (c - a) + root.imag * (b + d)
            lower[t] += falling * (x * x + y * y)
            upper[t] += rising * (x * x + y * y)


@kernel
def band_powers(
    samples: np.ndarray,
    gain: np.float32,
    frames: int,
    shift: int,
    window: np.ndarray,
    roots: np.ndarray,
    order: np.ndarray,
    filters: np.ndarray,
) -> np.ndarray:
    """Each frame's energy (row 0) and its power in each band, floored: (1 + bands, frames).

    For an FFT of 2 * bins samples, roots[k] = exp(-i pi k / bins), order is the bit reversal of range(bins),
    and filters is (bins, bands).
    """
    bins, bands = filters.shape
    result = np.empty((1 + bands, frames), np.float32)
    phases = np.zeros((shift, LANES + len(window) // shift), np.float32)
    points = np.empty((bins, 2 * LANES), np.float32)
    for first in range(0, frames, LANES):
        sums = np.zeros((1 + bands, LANES), np.float32)
        _deal(samples[first * shift :], gain, phases)
        _window(phases, window, points.reshape(-1, LANES), sums[0])
        _fft(points, roots, order)
        _add_powers(points, roots, order, filters, sums[1:])
        for row in range(1 + bands):
            target = result[row, first : first + LANES]
            for t in range(len(target)):
                target[t] = max(sums[row, t], LEAST_POWER)
    return result
