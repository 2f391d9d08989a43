"""Filterbank powers. Frames lie along the contiguous axis, so each SIMD lane takes one frame.

Against numpy and scipy's FFT, this saves about half of stage 1.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, Lanes, larger, load, repeated, store
from tdsv.kernels.products import transpose

Complex = tuple[Lanes, Lanes]
PREEMPHASIS = np.float32(0.97)
MIN_POWER = np.finfo(np.float32).eps


def peak(samples: np.ndarray) -> float:
    """The largest magnitude, or NaN."""
    return _peak(samples.view(np.int32))


@kernel
def _peak(bits: np.ndarray) -> float:
    """Without their sign, floats sort as their bits do, and integers vectorise."""
    largest = np.int32(0)
    for t in range(len(bits)):
        largest = max(largest, np.int32(bits[t] & 0x7FFFFFFF))
    return float(np.int32(largest).view(np.float32))


@kernel
def _deal(samples: np.ndarray, gain: np.float32, hops: np.ndarray, phases: np.ndarray) -> None:
    """Set phases[p, t] to sample t * shift + p. Overlapping frames then share one transposition."""
    flat = hops.flat
    for i in range(min(len(samples), hops.size)):
        flat[i] = samples[i] * gain
    transpose(hops, len(hops), len(phases), phases)


@kernel
def _window(phases: np.ndarray, window: np.ndarray, tile: np.ndarray) -> Lanes:
    """Remove each frame's mean, pre-emphasise and taper it into tile: (size, LANES). Returns the energies."""
    total = energy = repeated(0)
    for hop, first in enumerate(range(0, len(window), len(phases))):
        for p in range(min(len(phases), len(window) - first)):
            sample = load(phases, p, hop)
            store(tile, first + p, 0, sample)
            total += sample
    mean = total * repeated(1 / len(window))
    before = load(tile, 0, 0) - mean
    for i in range(len(window)):
        centred = load(tile, i, 0) - mean
        store(tile, i, 0, repeated(window[i]) * (centred - repeated(PREEMPHASIS) * before))
        before, energy = centred, energy + centred * centred
    for i in range(len(window), len(tile)):
        store(tile, i, 0, repeated(0))
    return energy


@kernel
def _point(tile: np.ndarray, k: int) -> Complex:
    """The transform takes even samples as real parts, and odd ones as imaginary parts."""
    return load(tile, 2 * k, 0), load(tile, 2 * k + 1, 0)


@kernel
def _put(tile: np.ndarray, k: int, value: Complex) -> None:
    store(tile, 2 * k, 0, value[0])
    store(tile, 2 * k + 1, 0, value[1])


@kernel
def _plus_turned(a: Complex, root: np.complex64, b: Complex) -> Complex:
    """a + root * b"""
    cosine, sine = repeated(root.real), repeated(root.imag)
    return a[0] + cosine * b[0] - sine * b[1], a[1] + cosine * b[1] + sine * b[0]


@kernel
def _butterfly(a: Complex, root: np.complex64, b: Complex) -> tuple[Complex, Complex]:
    """a + root * b, and a - root * b"""
    total, two = _plus_turned(a, root, b), repeated(2)
    return total, (two * a[0] - total[0], two * a[1] - total[1])


@kernel
def _fft(tile: np.ndarray, roots: np.ndarray, order: np.ndarray) -> None:
    """Transform the tile's points in place. Point k ends as point order[k].

    Stores limit the speed, so each pass does two levels. An odd level goes first, where it needs no twiddle factor.
    """
    blocks, size = 1, len(roots)
    if size & 0x2AAAAAAA:
        blocks, size = 2, size // 2
        for row in range(2 * size):
            early, late = load(tile, row, 0), load(tile, row + 2 * size, 0)
            store(tile, row, 0, early + late)
            store(tile, row + 2 * size, 0, early - late)
    while size > 1:
        size //= 4
        for block in range(blocks):
            outer, even, odd = roots[order[block]], roots[order[2 * block]], roots[order[2 * block + 1]]
            for k in range(4 * block * size, (4 * block + 1) * size):
                a, c = _butterfly(_point(tile, k), outer, _point(tile, k + 2 * size))
                b, d = _butterfly(_point(tile, k + size), outer, _point(tile, k + 3 * size))
                a, b = _butterfly(a, even, b)
                _put(tile, k, a)
                _put(tile, k + size, b)
                c, d = _butterfly(c, odd, d)
                _put(tile, k + 2 * size, c)
                _put(tile, k + 3 * size, d)
        blocks *= 4


@kernel
def _lower_bands(filters: np.ndarray, bands: np.ndarray) -> None:
    """Write the first of the two neighbouring bands that each bin lies in."""
    band = 0
    for k in range(len(filters)):
        for ahead in range(band + 2, min(band + 4, filters.shape[1])):
            if filters[k, ahead]:
                band = ahead - 1
        bands[k] = band


@kernel
def _bin_power(tile: np.ndarray, k: int, roots: np.ndarray, order: np.ndarray) -> Lanes:
    """Four times the power of a bin of the real signal's spectrum, which comes from two mirrored points."""
    (a, b), (c, d) = _point(tile, order[k]), _point(tile, order[-k])
    x, y = _plus_turned((a + c, b - d), roots[k], (b + d, c - a))
    return x * x + y * y


def band_powers(
    samples: np.ndarray,
    gain: np.float32,
    frames: int,
    shift: int,
    window: np.ndarray,
    roots: np.ndarray,
    order: np.ndarray,
    filters: np.ndarray,
    ordered: bool = False,
) -> np.ndarray:
    """Each frame's energy (row 0) and its power in each band, floored: (1 + bands, frames).

    For an FFT of 2 * bins samples, roots[k] = exp(-i pi k / bins), order is the bit reversal of range(bins),
    and filters is (bins, bands).
    """
    bins, bands = filters.shape
    result, lower_bands = np.empty((1 + bands, frames), np.float32), np.empty(bins, np.int64)
    hops = np.zeros((LANES + len(window) // shift, shift), np.float32)
    phases = np.empty(hops.shape[::-1], np.float32)
    tile, sums = np.empty((2 * bins, LANES), np.float32), np.empty((1 + bands, LANES), np.float32)
    compute = _band_powers.ordered if ordered else _band_powers
    compute(samples, gain, window, roots, order, filters, lower_bands, hops, phases, tile, sums, result)
    return result


@kernel
def _band_powers(
    samples: np.ndarray,
    gain: np.float32,
    window: np.ndarray,
    roots: np.ndarray,
    order: np.ndarray,
    filters: np.ndarray,
    lower_bands: np.ndarray,
    hops: np.ndarray,
    phases: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    result: np.ndarray,
) -> None:
    (bins, bands), frames, shift = filters.shape, result.shape[1], len(phases)
    _lower_bands(filters, lower_bands)
    for first in range(0, frames, LANES):
        _deal(samples[first * shift :], gain, hops, phases)
        store(sums, 0, 0, _window(phases, window, tile))
        _fft(tile, roots, order)
        band, lower, upper = 0, repeated(0), repeated(0)
        for k in range(bins + 1):
            while band < (lower_bands[k] if k < bins else bands):
                store(sums, 1 + band, 0, lower)
                band, lower, upper = band + 1, upper, repeated(0)
            if k < bins:
                power = repeated(0.25) * _bin_power(tile, k, roots, order)
                lower += repeated(filters[k, np.uint64(band)]) * power
                upper += repeated(filters[k, np.uint64(band + 1)]) * power
        for row in range(1 + bands):
            if first + LANES <= frames:
                store(result, row, first, larger(repeated(MIN_POWER), load(sums, row, 0)))
            else:
                for lane in range(frames - first):
                    result[row, np.uint64(first + lane)] = max(sums[row, lane], MIN_POWER)
