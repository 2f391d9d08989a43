"""Filterbank powers and linear prediction. Frames lie along the contiguous axis, so each SIMD lane takes one frame."""

import numpy as np

from tdsv.kernels import kernel

LANES = 64  # frames transformed together: enough to hide each loop's start, few enough to stay in cache
PREEMPHASIS = np.float32(0.97)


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

    tile: (2, size / 2, lanes) takes even samples as real parts and odd ones as imaginary parts.
    """
    shift, lanes = len(phases), tile.shape[2]
    mean = np.zeros(lanes, np.float32)
    for i in range(len(window)):
        now = phases[i % shift, i // shift :]
        for t in range(lanes):
            mean[t] += now[t]
    for t in range(lanes):
        mean[t] /= np.float32(len(window))
    before = phases[0, 0:]
    for i in range(len(window)):
        now, taper, row = phases[i % shift, i // shift :], window[i], tile[i % 2, i // 2]
        for t in range(lanes):
            centred = now[t] - mean[t]
            energy[t] += centred * centred
            row[t] = taper * (centred - PREEMPHASIS * (before[t] - mean[t]))
        before = now
    for i in range(len(window), 2 * tile.shape[1]):
        for t in range(lanes):
            tile[i % 2, i // 2, t] = 0


@kernel
def _fft(real: np.ndarray, imag: np.ndarray, roots: np.ndarray, order: np.ndarray) -> None:
    """Transform flattened (points, lanes) arrays in place. Point k ends in row order[k].

    In this form of the FFT a block of rows shares one twiddle factor, so every inner loop is long and contiguous.
    """
    blocks, half = 1, len(real) // 2
    while blocks < len(order):
        for block in range(blocks):
            root = roots[order[block]]
            low, high = 2 * block * half, (2 * block + 1) * half
            a, b, c, d = real[low:], imag[low:], real[high:], imag[high:]
            for t in range(half):
                x, y = a[t], b[t]
                u, v = root.real * c[t] - root.imag * d[t], root.real * d[t] + root.imag * c[t]
                a[t], b[t], c[t], d[t] = x + u, y + v, x - u, y - v
        blocks, half = 2 * blocks, half // 2


@kernel
def _power(tile: np.ndarray, row: int, mirror: int, root: np.complex64, power: np.ndarray) -> None:
    """One bin of the real signal's power spectrum, from two mirrored points of the half-size complex transform."""
    a, b, c, d = tile[0, row], tile[1, row], tile[0, mirror], tile[1, mirror]
    for t in range(len(power)):
        u, v = b[t] + d[t], c[t] - a[t]
        x = a[t] + c[t] + root.real * u - root.imag * v
        y = b[t] - d[t] + root.real * v + root.imag * u
        power[t] = np.float32(0.25) * (x * x + y * y)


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
    """Each frame's energy (row 0) and its power in each band: (1 + bands, frames).

    For an FFT of 2 * bins samples, roots[k] = exp(-i pi k / bins), order is the bit reversal of range(bins),
    and filters is (bins, bands).
    """
    bins, bands = filters.shape
    result = np.empty((1 + bands, frames), np.float32)
    phases = np.zeros((shift, LANES + len(window) // shift), np.float32)
    tile = np.empty((2, bins, LANES), np.float32)
    power = np.empty(LANES, np.float32)
    for first in range(0, frames, LANES):
        sums = np.zeros((1 + bands, LANES), np.float32)
        _deal(samples[first * shift :], gain, phases)
        _window(phases, window, tile, sums[0])
        _fft(tile[0].reshape(-1), tile[1].reshape(-1), roots, order)
        for k in range(bins):
            _power(tile, order[k], order[-k], roots[k], power)
            for band in range(bands):
                weight = filters[k, band]
                if weight:
                    for t in range(len(power)):
                        sums[1 + band, t] += weight * power[t]
        for row in range(1 + bands):
            target = result[row, first : first + LANES]
            for t in range(len(target)):
                target[t] = sums[row, t]
    return result


@kernel
def _subtract_product(total: np.ndarray, scale: np.float32, a: np.ndarray, b: np.ndarray) -> None:
    for t in range(len(total)):
        total[t] -= scale * a[t] * b[t]


@kernel
def all_pole_cepstra(lags: np.ndarray) -> np.ndarray:
    """Cepstra of the all-pole models with these autocorrelations: (1 + order, frames) both. Row 0 means nothing."""
    size, frames = lags.shape
    one = np.float32(1)
    poles = -lags  # row i becomes the coefficient of z^-i in the inverse filter
    error = lags[0].copy()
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
    cepstra = -poles
    for i in range(2, size):
        for j in range(1, i):
            _subtract_product(cepstra[i], np.float32(j / i), cepstra[j], poles[i - j])
    return cepstra
