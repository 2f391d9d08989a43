"""Voice activity, SNR and the reasons for refusing a recording."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.quality import speech_seconds, unusable
from tdsv.frontend.snr import MIN_SNR_DB
from tdsv.frontend.vad import EnergyVad

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_kinds = pytest.mark.parametrize("kind", ["plp", "mfcc"])
RATE = 8000
TIME = np.arange(3 * RATE) / RATE
GATE = np.sin(2 * np.pi * 2 * TIME) > 0
FORMANTS = [(730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410)]


def noise(length=3 * RATE, seed=0):
    return np.random.default_rng(seed).normal(size=length)


def vowels(pitch=120, pause=0.2):
    """Four vowels of unit power and 0.4 s, with pauses around them."""
    parts, delay = [], np.exp(-2j * np.pi * np.fft.rfftfreq(3200))
    for formants in FORMANTS:
        spectrum = np.fft.rfft(np.arange(3200) % (RATE // pitch) == 0) * (1 - delay) / (1 - 0.9 * delay)
        for hertz in formants:
            spectrum /= 1 - 1.92 * np.cos(2 * np.pi * hertz / RATE) * delay + 0.96**2 * delay**2
        vowel = np.fft.irfft(spectrum)
        parts.append(np.pad(vowel / vowel.std(), int(pause * RATE / 2)))
    return np.concatenate(parts)


def noisy(samples, snr_db=25):
    return samples + noise(len(samples), seed=1) * 10 ** (-snr_db / 20)


def detect(samples, kind="plp"):
    raw = Cepstra(kind=kind).raw(0.05 * samples, RATE)
    return raw, EnergyVad().voiced(raw)


@pytest.mark.parametrize("snr_db", [12, 25, 60, np.inf])
def test_vad_finds_the_vowels(snr_db):
    voiced = detect(noisy(vowels(), snr_db))[1]
    place = np.arange(len(voiced)) % 60  # frames 10 to 47 lie wholly in a vowel
    assert voiced[(place >= 10) & (place <= 47)].all()
    assert not voiced[(place < 5) | (place > 52)].any()


def test_speech_seconds():
    assert speech_seconds(np.arange(300) % 2 > 0) == 1.5


def test_vad_ignores_level_and_padding():
    samples = noisy(vowels())
    voiced = detect(samples)[1]
    assert np.array_equal(detect(samples * 1e-7)[1], voiced)
    assert np.array_equal(detect(np.pad(samples, 5 * RATE))[1], np.pad(voiced, 500))


def test_vad_ignores_clicks():
    samples = noisy(vowels(pause=1))
    clicked = samples.copy()
    clicked[:3000:1000] = clicked[-3000::1000] = 200
    assert np.array_equal(detect(clicked)[1], detect(samples)[1])


def test_vad_keeps_speech_that_has_no_pause():
    samples = vowels(pause=0)
    assert detect(samples * (1.1 + np.sin(2 * np.pi * 4 * TIME[: len(samples)])))[1].mean() > 0.8


def test_vad_follows_the_noise_of_a_long_call():
    frames = np.arange(180_000)
    speech = frames % 3000 > 2900
    energy = np.where(speech, 22, np.linspace(12, 18, len(frames))) + 0.1 * noise(len(frames))
    voiced = EnergyVad(margin_ms=0).voiced(energy[:, None])
    assert np.array_equal(voiced, speech)


@pytest.mark.parametrize("samples", [noise(), np.pad(noise(), RATE), np.sin(2000 * TIME), 0 * TIME])
def test_steady_sound_is_not_voiced(samples):
    assert not detect(samples)[1].any()


def test_vad_starts_without_numba():
    code = "import sys, tdsv.frontend.vad, tdsv.frontend.quality; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1] / "steps").returncode == 0


def test_snr_follows_the_noise():
    snrs = [Cepstra().analyse(noisy(vowels(), snr_db), RATE)[1] for snr_db in (10, 20, 30)]
    # The residual holds less than all the noise, so this measure reads a little high.
    assert snrs == pytest.approx([12, 22, 32], abs=3)


def test_snr_ignores_level_and_padding():
    samples = noisy(vowels())
    raw, snr_db = Cepstra().analyse(samples, RATE)
    assert np.array_equal(raw, Cepstra().raw(samples, RATE))
    assert Cepstra().analyse(np.pad(samples, RATE) * 1e-6, RATE)[1] == pytest.approx(snr_db, abs=0.1)


@pytest.mark.parametrize("samples", [TIME[:0], 0 * TIME, np.nan * TIME])
def test_snr_without_sound_is_the_least(samples):
    assert Cepstra().analyse(samples, RATE)[1] == MIN_SNR_DB


@both_kinds
@settings(derandomize=True, deadline=None, max_examples=25)
@given(pitch=st.integers(80, 300), snr_db=st.integers(12, 80))
def test_vowels_are_usable(kind, pitch, snr_db):
    assert unusable(*detect(noisy(vowels(pitch), snr_db), kind), 0.5) is None


@both_kinds
def test_a_word_whose_only_loud_part_is_a_hiss_is_usable(kind):
    hiss, spoken = noise()[:3200], vowels(pause=0)
    word = noisy(np.pad(np.r_[spoken, 10 * spoken.std() / hiss.std() * hiss], 4000), 60)
    assert unusable(*detect(word, kind), 0.5, other_sounds=True) is None


@both_kinds
@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (TIME[:100], "shorter than one frame"),
        (0 * TIME, "digital silence"),
        (np.r_[vowels(), np.nan], "not finite"),
        (noise(), "no speech"),
        (noisy(vowels())[:3000], "too little speech"),
        (noise() * GATE, "never changes"),
        (noisy(np.convolve(noise(), np.ones(4), "same") * GATE), "never changes"),
        (noise() * (1.1 + np.sin(2 * np.pi * 3 * TIME)), "never changes"),
        (noisy(np.sin(2 * np.pi * 1000 * TIME) * GATE), "never changes"),
        (noisy(np.sin(2 * np.pi * (1000 + 150 * (2 * TIME // 1)) * TIME) * GATE, 40), "narrow peak"),
    ],
)
def test_unusable_audio_gets_its_reason(kind, samples, reason):
    assert reason in unusable(*detect(samples, kind), 0.5)
    assert reason in unusable(*detect(samples, kind), 0.5, other_sounds=True)


@pytest.mark.parametrize("sound", [np.sin(2 * np.pi * 700 * TIME), noise()], ids=["tone", "noise"])
def test_speech_beside_a_much_louder_sound_is_usable_where_other_sounds_are_expected(sound):
    recording = detect(noisy(np.r_[np.pad(vowels(pause=0), 2000), 12 * sound], 40), "mfcc")
    assert "not speech" in unusable(*recording, 0.5)
    assert unusable(*recording, 0.5, other_sounds=True) is None


def test_kaldis_nan_in_digital_silence_is_harmless():
    raw, voiced = detect(np.pad(noisy(vowels()), RATE))
    expected = Cepstra().process(raw, voiced)
    raw[raw[:, 0] < -15, 1:] = np.nan
    assert unusable(raw, voiced, 0.5) is None
    assert np.array_equal(Cepstra().process(raw, voiced), expected)
