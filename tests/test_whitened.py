"""Whitened statistics, the weighted cosine, and the copies that enlarge train."""

from dataclasses import dataclass

import numpy as np
import pytest

from tdsv.backends.base import Pairs
from tdsv.backends.cosine import WeightedCosine
from tdsv.core.utterance import TrainingData, Utterance
from tdsv.data.augmentation import Augmentation, with_copies
from tdsv.data.sets import DataSet
from tdsv.frontend.cepstra import Cepstra
from tdsv.kernels.gaussians import transform_rows
from tdsv.models.statistics import COUNT, VALUES
from tdsv.models.whitened import WhitenedStatistics
from tdsv.models.word_hmm import WordHmm

MIXING = 0.5 * np.random.default_rng(0).standard_normal((3, 4, 4)) + 2 * np.eye(4)
MEANS = 5 * np.random.default_rng(1).standard_normal((3, 4))


@dataclass(eq=False)
class Given:
    arrays: dict

    def fetch(self, kind, name, utterance):
        return self.arrays[kind]


def sampled(seed, offset=0.0, length=20):
    """Three states, each with its own mean and full covariance."""
    states = np.repeat(np.arange(3), length)
    noise = np.random.default_rng(seed).standard_normal((len(states), 4))
    frames = MEANS[states] + np.einsum("ti,tij->tj", noise, MIXING[states]) + offset
    return Utterance(str(seed), Given({"frames": frames.astype(np.float32), "alignment": states + 1}))


def trained(**options):
    collector = WhitenedStatistics(shrinkage=1e-3, **options)
    collector.train(TrainingData([sampled(seed) for seed in range(400)], 1, alignments={"forced": WordHmm(states=3)}))
    return collector


def test_each_components_frames_come_out_white():
    collector = trained(remove_offset=False)
    single = np.stack([collector.collect(sampled(1000 + seed, length=1))[:, VALUES] for seed in range(2000)], axis=1)
    for frames in single:
        np.testing.assert_allclose(frames.mean(axis=0), 0, atol=0.12)
        np.testing.assert_allclose(np.cov(frames.T), np.eye(4), atol=0.2)


def test_the_offset_common_to_all_components_is_removed():
    rows = trained().collect(sampled(0, offset=3.0))
    kept = trained(remove_offset=False).collect(sampled(0, offset=3.0))
    np.testing.assert_allclose(rows[:, VALUES], kept[:, VALUES] - kept[:, VALUES].mean(axis=0), atol=1e-3)
    assert rows[:, COUNT].tolist() == [20, 20, 20]


def test_transform_rows_against_einsum():
    rng = np.random.default_rng(0)
    rows, matrices = rng.standard_normal((9, 5), np.float32), rng.standard_normal((3, 5, 7), np.float32)
    chosen = rng.integers(3, size=9)
    expected = np.einsum("ni,nij->nj", rows, matrices[chosen])
    np.testing.assert_allclose(transform_rows(rows, matrices, chosen), expected, atol=1e-5)


def test_the_weighted_cosine_learns_each_components_correlation():
    rng, correlations = np.random.default_rng(0), np.array([0.9, 0.5, 0.0])[:, None]
    models = rng.standard_normal((300, 1, 3, 8))
    tests = correlations * models + np.sqrt(1 - correlations**2) * rng.standard_normal((300, 4, 3, 8))
    same, backend = np.ones((1, 4), bool), WeightedCosine()
    backend.train(
        1, lambda _: (Pairs(*sides, same, ~same, None, None) for sides in zip(models, tests, strict=True)), None
    )
    np.testing.assert_allclose(backend.weights, [0.9, 0.5, 0.05], atol=0.03)
    np.testing.assert_allclose((backend.test_side(tests[0]) ** 2).sum(axis=(1, 2)), 1, atol=1e-5)


@pytest.mark.parametrize("front", [Cepstra(kind="mfcc"), Cepstra(scale="linear", bands=64, cepstra=18)])
@pytest.mark.parametrize("warp", [0.9, 1.1])
def test_warped_cepstra_are_those_of_moved_formants(front, warp):
    def vowel(scale):
        hertz = np.fft.rfftfreq(16000, 1 / 8000)
        envelope = sum(1 / (1 + ((hertz / scale - formant) / 90) ** 2) for formant in (600, 1400, 2400))
        noise = np.fft.rfft(np.random.default_rng(0).standard_normal(16000))
        return front.raw(np.fft.irfft(noise * envelope).astype(np.float32), 8000)

    plain, moved = vowel(1), vowel(warp).mean(axis=0)[1:]
    warped = front.warped(plain, 8000, warp)
    np.testing.assert_allclose(warped[:, 0], plain[:, 0])
    assert np.linalg.norm(warped.mean(axis=0)[1:] - moved) < 0.3 * np.linalg.norm(plain.mean(axis=0)[1:] - moved)


def test_copies_are_new_speakers_with_their_own_models_and_tests():
    keys = "a", "b", "bad"
    enroll = {"m": ("a",), "broken": ("bad",)}
    train = DataSet(dict.fromkeys(keys), dict.fromkeys(keys, "s"), {"s": "f"}, {}, {}, {}, enroll, ["b"], {})
    data, copies = with_copies(train, {"a": 1, "b": 2}, [0.9])
    assert data.enroll == {"m": ("a",), "m~warp0.9": ("a~warp0.9",)}
    assert [(copies[key].warp, copies[key].part, data.speakers[key]) for key in data.tests] == [
        (1, 0, "s"),
        (1, 1, "s"),
        (0.9, 0, "s~warp0.9"),
        (0.9, 1, "s~warp0.9"),
    ]
    assert data.gender_of("m~warp0.9") == "f"


def test_parts_share_the_speech_equally_and_cover_all_frames():
    voiced = np.array([0, 0, 1, 1, 0, 1, 1, 1, 1, 0], bool)
    parts = [Augmentation("u", part=part, parts=3).cut(lambda *_: voiced, "voiced", "") for part in range(3)]
    assert [part.sum() for part in parts] == [2, 2, 2] and sum(map(len, parts)) == len(voiced)


def test_the_parts_of_a_long_utterance_share_one_reading_of_it():
    reads = []

    def read(kind, name, key):
        reads.append(kind)
        return np.ones(60_000, bool) if kind == "voiced" else np.zeros((60_000, 14), "f4")

    parts = [Augmentation("u", part=part, parts=200).cut(read, "cepstra", "") for part in range(200)]
    assert {part.shape for part in parts} == {(300, 14)} and sorted(reads) == ["cepstra", "voiced"]
