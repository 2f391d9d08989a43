"""Time warping against brute force, and the pass-phrase systems on sampled speech."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sampled import Arrays, seeded
from tdsv.backends.fusion import GenuineRatio
from tdsv.core.utterance import MAIN, Enrolment, TrainingData, Utterance
from tdsv.errors import TdsvError
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.envelope import cosines, envelopes, lifter, root_cepstra
from tdsv.kernels.warping import best_path, two_way_scores
from tdsv.models.repeats import discriminants, repeat_covariance, unit
from tdsv.models.ubm import Ubm
from tdsv.systems import warp
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.spectrum import LongTermSpectrum

lengths, seeds, penalties = st.integers(1, 5), st.integers(0, 1000), st.sampled_from([0.0, 0.05, 0.7])
SOUNDS = np.pad(3 * np.random.default_rng(0).normal(size=(6, 6)), ((0, 0), (0, 6)))


def slow_path(similarity, penalty):
    rows, columns = similarity.shape
    paths = [path for path in itertools.product(range(columns), repeat=rows) if set(np.diff(path)) <= {0, 1, 2}]
    totals = [similarity[range(rows), path].sum() - penalty * np.sum(np.diff(path) != 1) for path in paths]
    return list(paths[np.argmax(totals)]), max(totals) / rows


@seeded(30)
@given(lengths, lengths, seeds, penalties)
def test_the_path_is_the_best_of_all(rows, columns, seed, penalty):
    similarity = np.random.default_rng(seed).normal(size=(rows, columns)).astype("f4")
    (path, score), (slow, slow_score) = best_path(similarity, penalty), slow_path(similarity, penalty)
    assert path.tolist() == slow
    assert score == pytest.approx(slow_score, abs=1e-5)


@seeded(30)
@given(st.lists(lengths, min_size=1, max_size=3), lengths, seeds, penalties, st.integers(0, 3))
def test_two_way_scores_match_one_model_at_a_time(sizes, frames, seed, penalty, spare):
    rng, bounds = np.random.default_rng(seed), np.cumsum([0, *sizes])
    similarity, models, test = (
        rng.standard_normal(shape, "f4") for shape in [(sum(sizes), frames), (sum(sizes), 3), (frames, 3)]
    )
    scores = two_way_scores(similarity, bounds, models, test, penalty, spare)
    for m, (start, end) in enumerate(itertools.pairwise(bounds)):
        own, model = similarity[start:end], models[start:end]
        there, forward = slow_path(own, penalty)
        size = min(frames, max(np.ptp(there) + 1, len(model), frames - spare))
        windows = [np.arange(first, first + size) for first in range(frames - size + 1)]
        kept = min(windows, key=lambda window: abs(window.mean() - (there[0] + there[-1]) / 2))
        back, backward = slow_path(own.T[kept], penalty)
        products = (model * test[there]).sum(axis=1).mean() + (test[kept] * model[back]).sum(axis=1).mean()
        assert_allclose(scores[:, m], [(forward + backward) / 2, products / 2], atol=1e-5)


def test_repeats_give_the_covariance_of_what_differs():
    rng, deviations = np.random.default_rng(0), np.array([0.5, 1, 2])
    guide, shared = unit(rng.standard_normal((90, 20), "f4")), 10 * rng.normal(size=(90, 3))
    frames = [np.roll(shared, 30 * i, axis=0) + deviations * rng.normal(size=(90, 3)) for i in range(60)]
    guides = [np.roll(guide, 30 * i, axis=0) for i in range(60)]
    covariance = repeat_covariance(guides, frames, ~np.eye(60, dtype=bool), 0.05)
    assert_allclose(covariance / np.outer(deviations, deviations), np.eye(3), atol=0.1)


def test_discriminants_rank_axes_by_their_ratio():
    ratios, axes = discriminants(np.diag([4.0, 3, 18]), np.diag([4.0, 1, 9]))
    assert_allclose(ratios, [3, 2, 1], rtol=1e-4)
    assert_allclose(np.abs(axes), [[0, 0, 1 / 2], [1, 0, 0], [0, 1 / 3, 0]], atol=1e-4)


def spoken(rows, speaker=""):
    arrays = Arrays(cepstra=rows, speech=rows, voiced=np.ones(len(rows), bool))
    return Utterance(str(rows.sum()), arrays, speaker=speaker)


def say(rng, speaker, sounds, frames=(8, 14)):
    """The first six features hold the sound, and the others what this speaker makes of it."""
    accent = np.pad(np.random.default_rng(speaker).normal(size=(6, 6)) + speaker % 2, ((0, 0), (6, 0)))
    rows = np.repeat((SOUNDS + accent)[list(sounds)], rng.integers(*frames, len(sounds)), axis=0)
    rows += 0.3 * rng.normal(size=rows.shape)
    return spoken(rows.astype("f4"), str(speaker))


def trained(system, speakers=8, takes=10):
    rng, ubm = np.random.default_rng(1), Ubm(components=4)
    utterances = [say(rng, speaker, rng.permutation(6)) for speaker in range(speakers) for _ in range(takes)]
    ubm.train(TrainingData(utterances))
    system.train(TrainingData(utterances, ubms={MAIN: ubm}))
    return system


def scored(system, models, tests):
    enrolled = [Enrolled(matrix) for matrix in system.enroll([Enrolment("", takes, takes) for takes in models])]
    return system.score(system.stack(enrolled), [Probe(matrix) for matrix in system.extract(tests)])


@pytest.fixture(scope="module")
def system():
    return trained(warp.Warp())


def test_warping_tells_the_order_and_the_voice(system):
    rng, phrase = np.random.default_rng(2), [0, 1, 2, 3, 4, 5]
    tests = [say(rng, 20, phrase), say(rng, 20, [3, 4, 5, 0, 1, 2]), say(rng, 20, phrase[:3]), say(rng, 21, phrase)]
    text, voice = scored(system, [[say(rng, 20, phrase) for _ in range(3)]], tests)[:, 0]
    assert text[0] > max(text[1], text[2]) + 0.1
    assert voice[0] > voice[3] + 0.2


def test_a_little_other_speech_is_spared_and_much_is_not(system):
    rng, phrase, lenient = np.random.default_rng(2), [0, 1, 2, 3], trained(warp.Warp(spare_frames=30, max_stretch=1.5))
    tests = [say(rng, 20, sounds) for sounds in (phrase, [4, 5, *phrase], [*phrase, 4, 5], phrase[:2], phrase * 6)]
    takes = [say(rng, 20, phrase) for _ in range(3)]
    text, strict = (scored(own, [takes], tests)[0, 0] for own in (lenient, system))
    assert (text[0] - text[1:3] < (strict[0] - strict[1:3]) / 2).all()
    assert text[3] < text[0] - 0.15 and text[4] < text[0] / 2


def test_a_score_depends_on_its_own_trial_alone(system, monkeypatch):
    rng = np.random.default_rng(3)
    takes = [say(rng, i, rng.permutation(6)[: i + 1]) for i in range(5)] + [say(rng, 0, [0], (1, 2))]
    monkeypatch.setattr(warp, "BLOCK_ROWS", 30)
    together = scored(system, [[take] for take in takes], takes)
    alone = [[scored(system, [[model]], [test])[:, 0, 0] for test in takes] for model in takes]
    assert_allclose(together.transpose(1, 2, 0), alone, atol=1e-5)
    assert_allclose(together.diagonal(axis1=1, axis2=2), 1, atol=0.01)


def test_training_aligns_only_the_start_of_long_utterances():
    rng = np.random.default_rng(1)
    utterances = [say(rng, speaker, rng.permutation(6)) for speaker in range(8) for _ in range(10)]
    (ubm := Ubm(components=4)).train(TrainingData(utterances))
    long = [say(rng, 8, range(6), (1000, 1001)) for _ in range(2)]
    warp.Warp().train(TrainingData(utterances, ubms={MAIN: ubm}))  # loads the kernels
    tracemalloc.start()
    warp.Warp().train(TrainingData([*utterances, *long], ubms={MAIN: ubm}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # bytes; the long ones' similarities alone would take 144 MB, or 16 MB once thinned


def test_long_speech_is_thinned(system):
    (matrix,) = system.extract([say(np.random.default_rng(4), 0, range(6), (5000, 5001))])
    assert warp.LONGEST / 2 < len(matrix) * system.step <= warp.LONGEST


@pytest.mark.parametrize(("speakers", "takes"), [(1, 5), (5, 1)])
def test_a_train_set_without_repeats_is_refused(speakers, takes):
    with pytest.raises(TdsvError, match="two speakers, and two utterances"):
        trained(warp.Warp(), speakers, takes)


def test_the_long_term_spectrum_follows_the_speaker_and_not_the_level():
    rng, spectrum = np.random.default_rng(5), trained(LongTermSpectrum(floor=1e-3))
    own, other = say(rng, 20, range(6)), say(rng, 21, range(6))
    louder = spoken(own.cepstra() + 5 * np.eye(12, dtype="f4")[0])
    scores = scored(spectrum, [[own]], [louder, other])[0, 0]
    assert scores[0] == pytest.approx(1, abs=1e-4)
    assert scores[1] < 0.5


def mfcc(powers):
    raw = np.log(powers) @ cosines(16, 16).T * lifter(16)
    raw[:, 0] = np.log(powers.sum(axis=1))
    return raw.astype("f4")


def test_root_cepstra_are_those_of_the_relative_powers_under_any_channel():
    rng, voiced = np.random.default_rng(6), np.arange(20) > 4
    powers, channel = rng.lognormal(size=(20, 16)), rng.lognormal(size=16)
    assert_allclose(envelopes(mfcc(powers), 16), powers / powers.sum(axis=1).max(), rtol=1e-4)
    expected = (powers / powers[voiced].mean(axis=0)) ** 0.25 @ cosines(16, 16).T
    assert_allclose(root_cepstra(mfcc(powers * channel), voiced, 16, 4), expected, atol=1e-4)
    front = Cepstra("mfcc", cepstra=16, bands=16, deltas=0, normalise="mean", root=4)
    assert_allclose(front.process(mfcc(powers), voiced), expected - expected[voiced].mean(axis=0), atol=1e-4)


def test_a_root_needs_mfcc():
    with pytest.raises(TdsvError, match="set kind to mfcc"):
        Cepstra("plp", root=4)


@pytest.mark.parametrize(("beside", "ratio"), [("playback", 0.7 / 0.3), ("sly", 0.6 / 0.4)])
def test_voice_and_text_ratios_sum_over_the_other_question(beside, ratio):
    classes = np.log([[0.5, 0.2, 0.1, 0.2]])
    assert_allclose(GenuineRatio(beside=(beside,)).apply(classes, np.array([""])), np.log(ratio))
