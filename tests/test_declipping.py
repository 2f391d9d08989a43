"""Clipped peaks are restored, and nothing else is touched."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import random_cases
from tdsv.frontend import declipping
from tdsv.frontend.declipping import declipped
from tdsv.io.audio import conform

RATE = 8000


def vowel(rng, rate=RATE):
    """A second of a voice with two formants, on a gliding pitch. It swells and fades, and its peak is 1."""
    time = np.arange(rate) / rate
    pitch, formants = rng.uniform(110, 220), rng.uniform([400, 1000], [800, 2000])
    harmonics = np.arange(pitch, 3000, pitch)[:, None]
    gains = (1 / (formants**2 - harmonics**2 + 150j * harmonics)).prod(axis=1)
    sound = (gains @ np.exp(2j * np.pi * harmonics * (time + 0.05 * time**2))).real * np.hanning(rate)
    return (sound / np.abs(sound).max()).astype(np.float32)


def distortion_db(estimate, truth):
    """Whatever the estimate's level."""
    error = estimate * (truth @ truth) / (estimate @ truth) - truth
    return 10 * np.log10(error @ error / (truth @ truth))


@random_cases(8)
def test_most_of_the_distortion_goes_and_only_clipped_samples_change(rng):
    truth = vowel(rng)
    low, high = rng.uniform([-0.6, 0.45], [-0.45, 0.6]).astype(np.float32)
    cut = truth.clip(low, high)
    restored, whole = declipped(cut, RATE), (0.99 * low < truth) & (truth < 0.99 * high)
    assert restored.dtype == np.float32
    assert distortion_db(restored, truth) < distortion_db(cut, truth) - 6
    assert_array_equal(restored[whole], truth[whole])


@pytest.mark.parametrize("gain", [1e-25, 0.01, 1e25])
def test_the_level_does_not_matter(gain):
    cut = vowel(np.random.default_rng(0)).clip(-0.3, 0.3)
    assert_allclose(declipped(cut * np.float32(gain), RATE) / gain, declipped(cut, RATE), atol=1e-3)


def test_a_long_recording_is_restored_block_by_block(monkeypatch):
    monkeypatch.setattr(declipping, "BLOCK_SECONDS", 0.37)
    truth = vowel(np.random.default_rng(1))
    cut = truth.clip(-0.3, 0.3)
    assert distortion_db(declipped(cut, RATE), truth) < distortion_db(cut, truth) - 8


@pytest.mark.parametrize(
    "samples",
    [vowel(np.random.default_rng(2)), [], [0] * 99, [0.5] * 99, [-1, np.nan, 1], [-1, np.inf, 1]],
    ids=["unclipped", "empty", "silent", "constant", "nan", "infinite"],
)
def test_other_audio_is_returned_as_it_is(samples):
    samples = np.asarray(samples, np.float32)
    assert declipped(samples, RATE) is samples


def test_audio_is_restored_before_resampling_hides_its_flat_peaks():
    truth = vowel(np.random.default_rng(3), 2 * RATE)
    cut = (2 * 32767 * truth).clip(-32768, 32767).astype(np.int16)
    plain, restored = (conform(cut, 2 * RATE, RATE, declip=declip) for declip in (False, True))
    wanted = conform(truth, 2 * RATE, RATE)
    assert distortion_db(restored, wanted) < distortion_db(plain, wanted) - 6
    assert np.abs(restored).max() <= 1
