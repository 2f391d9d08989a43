"""Cepstra, deltas and normalisation, against slow twins and against Kaldi."""

import os
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.errors import TdsvError
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.envelope import cosines, envelopes, root_cepstra
from tdsv.frontend.vad import EnergyVad

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_kinds = pytest.mark.parametrize("kind", ["plp", "mfcc"])


def sound(rate=8000, seconds=1.5):
    """A swelling chirp in noise, with an offset, on the 16-bit grid."""
    time = np.arange(int(rate * seconds)) / rate
    chirp = np.sin(2 * np.pi * 700 * time * (1 + time)) * np.sin(2 * np.pi * time) ** 4
    return (np.round(8000 * chirp + np.random.default_rng(0).normal(30, 100, len(time))) / 32768).astype(np.float32)


def slow_raw(front, samples, rate):
    length = int(rate * front.window_ms / 1000)
    size = 2 ** int(np.ceil(np.log2(length)))
    warp = (lambda hertz: 1127 * np.log(1 + hertz / 700)) if front.scale == "mel" else (lambda hertz: hertz)
    edges = np.linspace(warp(front.low_hz), warp(rate / 2 + front.high_hz), front.bands + 2)
    place = warp(np.fft.rfftfreq(size, 1 / rate))
    filters = np.array([np.interp(place, edges[band : band + 3], [0, 1, 0]) for band in range(front.bands)])
    square = (700 * (np.exp(edges / 1127) - 1) if front.scale == "mel" else edges)[1:-1] ** 2
    loudness = square**2 * (square + 1.44e6) / (square + 1.6e5) ** 2 / (square + 9.61e6)
    index, rows = np.arange(front.cepstra), []
    for start in range(0, len(samples) - length + 1, rate // 100):
        frame = samples[start : start + length].astype(float) * 32768
        frame -= frame.mean()
        tapered = (frame - 0.97 * np.r_[frame[0], frame[:-1]]) * np.hanning(length) ** 0.85
        powers = filters @ np.abs(np.fft.rfft(tapered, size)) ** 2
        if front.kind == "mfcc":
            cosines = np.cos(np.pi * np.outer(index, np.arange(front.bands) + 0.5) / front.bands)
            row = np.sqrt(2 / front.bands) * cosines @ np.log(powers)
        else:
            lags = np.fft.irfft(np.pad((powers * loudness) ** 0.33333, 1, "edge"))
            predictor = np.linalg.solve(lags[np.abs(index[1:, None] - index[1:])], lags[index[1:]])
            row = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft(np.r_[1, -predictor], 4096))))[index]
        rows.append(np.r_[np.log(frame @ frame), (row * (1 + 11 * np.sin(np.pi * index / 22)))[1:]])
    return np.reshape(rows, (-1, front.cepstra))


def slow_deltas(raw):
    def slope(x):
        return (2 * (x[4:] - x[:-4]) + x[3:-1] - x[1:-3]) / 10

    padded = np.pad(raw.astype(float), ((4, 4), (0, 0)), "edge")
    return np.hstack([raw, slope(padded)[2:-2], slope(slope(padded))])


def kaldi(program, *arguments):
    if "KALDI_BIN" not in os.environ:
        pytest.skip("set KALDI_BIN to the folder of Kaldi's programs")
    subprocess.run([Path(os.environ["KALDI_BIN"], program), *arguments], check=True, capture_output=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.builds(
        Cepstra,
        kind=st.sampled_from(["plp", "mfcc"]),
        cepstra=st.integers(2, 20),
        bands=st.integers(20, 30),
        scale=st.sampled_from(["mel", "linear"]),
        window_ms=st.sampled_from([20.0, 25.0, 32.0, 50.0]),
    ),
    st.sampled_from([8000, 11025, 16000, 44100]),
    st.floats(0, 1.4),
)
def test_raw_equals_its_twin(front, rate, seconds):
    samples = sound(rate, seconds)
    np.testing.assert_allclose(front.raw(samples, rate), slow_raw(front, samples, rate), atol=5e-3)


@both_kinds
@pytest.mark.parametrize(("rate", "window"), [(8000, 25), (8000, 20), (16000, 25), (22050, 25), (44100, 25)])
def test_raw_and_deltas_agree_with_kaldi(kind, rate, window, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", (sound(rate) * 32768).astype(np.int16), rate)
    Path("wav.scp").write_text("a a.wav\n")
    options = [f"--sample-frequency={rate}", f"--frame-length={window}", "--high-freq=-300", "--num-ceps=20"]
    options += ["--dither=0", *(["--lpc-order=19"] if kind == "plp" else [])]
    kaldi(f"compute-{kind}-feats", *options, "scp:wav.scp", "ark:raw")
    kaldi("add-deltas", "ark:raw", "ark:deltas")
    expected = dict(kaldiio.load_ark("deltas"))["a"].copy()
    front = Cepstra(kind=kind, window_ms=window, normalise="none")
    raw = front.raw(sound(rate), rate)
    np.testing.assert_allclose(raw, expected[:, :20], atol=5e-3)
    expected[:, 0] -= expected[:, 0].mean()
    np.testing.assert_allclose(front.process(raw, np.ones(len(raw), bool)), expected, atol=5e-3)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(8, 200), st.integers(0, 2), st.sampled_from(["mean-variance", "mean", "none"]))
def test_process_equals_its_twin(frames, deltas, normalise):
    raw = np.random.default_rng(frames).normal(10, 2, (frames, 20)).astype(np.float32)
    voiced = np.arange(frames) % 3 > 0
    expected = slow_deltas(raw)[:, : 20 * (deltas + 1)]
    centred = slice(0, 1 if normalise == "none" else None)
    expected[:, centred] -= expected[voiced, centred].mean(axis=0)
    if normalise == "mean-variance":
        expected /= expected[voiced].std(axis=0)
    np.testing.assert_allclose(Cepstra(deltas=deltas, normalise=normalise).process(raw, voiced), expected, atol=1e-3)


def test_the_papers_dimensions():
    imposture = Cepstra(kind="mfcc", window_ms=20, static_energy=False, second_deltas=11)
    assert (Cepstra().dimension, imposture.dimension) == (60, 50)
    raw = imposture.raw(sound(), 8000)
    voiced = EnergyVad().voiced(raw)
    assert np.array_equal(imposture.process(raw, voiced), Cepstra().process(raw, voiced)[:, np.r_[1:40, 41:52]])


def features(front, samples):
    raw = front.raw(samples, 8000)
    return front.process(raw, EnergyVad().voiced(raw))


@both_kinds
@pytest.mark.parametrize("gain", [1e-25, 1e-9, 1e-6, 1e-3, 3e4, 1e25])
def test_level_does_not_matter(kind, gain):
    front, samples = Cepstra(kind=kind), np.pad(sound(), 1000)
    np.testing.assert_allclose(features(front, samples * np.float32(gain)), features(front, samples), atol=5e-3)


@both_kinds
def test_zero_padding_leaves_the_features_alone(kind):
    front, samples = Cepstra(kind=kind), sound()[: 200 + 80 * 140]
    padded = features(front, np.pad(samples, 8000))
    np.testing.assert_allclose(padded[100:241], features(front, samples), atol=1e-3)
    assert np.abs(padded).max() == pytest.approx(np.abs(padded[100:241]).max())


@pytest.mark.parametrize("window", [10, 20, 25, 45, 200])
@pytest.mark.parametrize("length", [0, 199, 200, 279, 280, 5000])
def test_frames_like_gives_as_many_frames(window, length):
    front = Cepstra(window_ms=window, bands=12, cepstra=12)
    raw = front.raw(sound()[:length], 8000, frames_like=Cepstra())
    assert raw.shape == (len(Cepstra().raw(sound()[:length], 8000)), 12)
    assert np.isfinite(raw).all()


def test_frames_like_centres_the_frames():
    short, long = Cepstra(), Cepstra(window_ms=45)  # 10 ms more on each side: one shift
    np.testing.assert_allclose(long.raw(sound(), 8000, short)[1:-1], long.raw(sound(), 8000), atol=1e-3)
    np.testing.assert_allclose(short.raw(sound(), 8000, long), short.raw(sound(), 8000)[1:-1], atol=1e-3)


@both_kinds
@pytest.mark.parametrize("samples", [[], [0.1] * 50, [0] * 900, [0.1] * 900 + [np.nan], [np.inf] * 900])
def test_audio_without_sound_gives_zeros(kind, samples):
    result = features(Cepstra(kind=kind), np.array(samples, np.float32))
    assert np.array_equal(result, np.zeros((9 if len(samples) > 200 else 0, 60)))


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_voiced_frames_fall_back_on_all(count):
    front = Cepstra()
    raw = front.raw(sound(), 8000)
    assert np.array_equal(front.process(raw, np.arange(len(raw)) < count), front.process(raw, np.ones(len(raw), bool)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cepstra": 24}, "raise bands"),
        ({"low_hz": 500, "high_hz": 400}, "above low_hz"),
        ({"high_hz": 5000}, "within 0 to 4000 Hz"),
        ({"bands": 200}, "no FFT bin"),
        ({"second_deltas": 20}, "from 0 to 19"),
        ({"second_deltas": 5, "deltas": 1}, "set deltas to 2"),
    ],
)
def test_impossible_settings_are_refused(fields, message):
    with pytest.raises(TdsvError, match=message):
        Cepstra(**fields).raw(sound(), 8000)


@pytest.mark.parametrize("shape", [(10, 13), (11, 20)])
def test_features_that_do_not_fit_are_refused(shape):
    with pytest.raises(TdsvError, match="do not fit"):
        Cepstra().process(np.zeros(shape, np.float32), np.ones(10, bool))


def test_rounded_cepstra_are_close_and_their_energies_keep_their_differences_at_any_level():
    samples = np.random.default_rng(0).normal(0, 0.1, 8000).astype("f4") * np.linspace(0.1, 1, 8000, dtype="f4")
    loud, quiet = (Cepstra(kind="mfcc", rounded=True).raw(samples * np.float32(gain), 8000) for gain in (1, 0.25))
    assert loud.dtype == np.float32 and not (loud * 256 % 1).any()
    np.testing.assert_allclose(loud, Cepstra(kind="mfcc").raw(samples, 8000), atol=1 / 256)
    np.testing.assert_array_equal(np.diff(loud, axis=0), np.diff(quiet, axis=0))


@pytest.mark.parametrize("root", [1, 4])
def test_root_cepstra_match_their_definition(root):
    raw = Cepstra(kind="mfcc").raw(np.pad(sound(), 1000), 8000)
    voiced, powers = EnergyVad().voiced(raw), envelopes(raw.astype(float), 23)
    expected = (powers / powers[voiced].mean(axis=0)) ** (1 / root) @ cosines(20, 23).T
    np.testing.assert_allclose(root_cepstra(raw, voiced, 23, root), expected, rtol=1e-4, atol=1e-4)
