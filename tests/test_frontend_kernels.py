"""The front end's kernels beside their slow, obvious twins."""

import numpy as np
import pytest

from tdsv.frontend.filterbank import Filterbank
from tdsv.kernels.bands import compressed, wiener_powers
from tdsv.kernels.spectra import peak


@pytest.mark.parametrize(("length", "bands"), [(80, 3), (200, 23), (200, 64), (400, 40), (1600, 200)])
def test_band_powers_are_those_of_numpy_fft(length, bands):
    samples = np.random.default_rng(0).normal(size=length + 80 * 70).astype(np.float32)
    bank = Filterbank(8000, length, bands, True, 20, 3700, 3)
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), length)[::80]
    frames = frames - frames.mean(axis=1, keepdims=True)
    tapered = (frames - 0.97 * np.c_[frames[:, :1], frames[:, :-1]]) * np.hanning(length) ** 0.85
    spectra = np.abs(np.fft.rfft(tapered, 2 * bank.bins)[:, :-1]) ** 2
    expected = np.c_[(frames**2).sum(axis=1), spectra @ bank.filters].T
    np.testing.assert_allclose(bank.powers(samples, 1.0, len(frames)), expected, rtol=1e-3, atol=1e-5)


def test_compression_is_a_logarithm_or_a_power():
    powers = np.geomspace(1e-7, 1e17, 3000).astype(np.float32).reshape(3, -1)
    np.testing.assert_allclose(compressed(powers, 0.0), np.log(powers.astype(float)), rtol=2e-7, atol=2e-7)
    np.testing.assert_allclose(compressed(powers, 0.3), powers.astype(float) ** 0.3, rtol=3e-6)


@pytest.mark.parametrize("extreme", [-7.5, 7.5, -np.inf, np.nan])
def test_peak_is_the_largest_magnitude(extreme):
    samples = np.linspace(-1, 1, 100, dtype=np.float32)
    samples[40] = extreme
    np.testing.assert_equal(peak(samples), abs(extreme))


def test_wiener_powers_follow_the_gain():
    rng = np.random.default_rng(0)
    powers, weights = rng.lognormal(size=(5, 90)).astype(np.float32), rng.uniform(size=5).astype(np.float32)
    sounding = np.arange(90) >= 10
    quiet = sounding & (np.arange(90) < 20)
    gain = np.maximum(1 - powers[:, quiet].mean(axis=1, keepdims=True) / powers, 0)
    expected = [weights @ (share**2 * powers)[:, sounding].sum(axis=1) for share in (gain, 1 - gain)]
    np.testing.assert_allclose(wiener_powers(powers, weights, sounding, quiet), expected, rtol=1e-5)
