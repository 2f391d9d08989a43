"""Gaussian mixtures and the UBM."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import draw, loglikes_of, posteriors_of, random_cases, random_gmm, utterance_of, weighted_log_densities
from tdsv.core.utterance import TrainingData
from tdsv.errors import TdsvError
from tdsv.models.gmm import CHUNK, Gmm
from tdsv.models.ubm import BLOCK, MIN_FRAMES, Ubm

TRUE = Gmm(  # two pairs, which growth by doubling can find
    np.array([0.2, 0.3, 0.25, 0.25]),
    np.array([[-8.0, -2], [-6, 3], [6, -3], [8, 2]]),
    np.array([[1, 0.5], [0.6, 1.2], [0.8, 0.8], [1.4, 0.7]]),
)


def utterances_from(gmm, count, frames=50, **labels):
    rng = np.random.default_rng(count)
    return [utterance_of(draw(rng, gmm, frames), **labels) for _ in range(count)]


def trained(background, **settings):
    ubm = Ubm(**settings)
    ubm.train(background)
    return ubm


@random_cases(5)
def test_the_e_step_sums_posteriors_over_all_tiles(rng):
    gmm = random_gmm(rng, 6, 3)
    frames = draw(rng, gmm, 2 * CHUNK + 7)
    moments, posteriors = gmm.e_step([frames[:9], frames[9:]]), posteriors_of(gmm, frames)
    assert_allclose(gmm.loglikes(frames)[0], loglikes_of(gmm, frames), atol=1e-4)
    assert_allclose(moments.counts, posteriors.sum(axis=1), rtol=1e-5)
    assert_allclose(moments.first, posteriors @ frames, atol=1e-2)
    assert_allclose(moments.second, posteriors @ frames**2, rtol=1e-5)
    assert moments.loglike_per_frame == pytest.approx(loglikes_of(gmm, frames).mean(), abs=1e-4)


@random_cases(5)
def test_the_aligned_e_step_gives_each_frame_to_its_own_state(rng):
    gmm, frames, states = random_gmm(rng, 2, 3, states=4), rng.standard_normal((50, 3), "f4"), rng.integers(3, size=50)
    densities = weighted_log_densities(gmm, frames).reshape(4, 2, 50)
    loglikes = np.logaddexp.reduce(densities, axis=1)
    posteriors = (np.exp(densities - loglikes[:, None]) * np.eye(4)[:, None, states]).reshape(8, 50)
    moments = gmm.e_step_aligned([(frames, states)])
    assert_allclose(gmm.loglikes(frames), loglikes, atol=1e-4)
    assert_allclose(moments.sums, posteriors @ np.hstack([np.ones((50, 1)), frames, frames**2]), atol=1e-4)
    assert moments.loglike == pytest.approx(loglikes[states, np.arange(50)].sum(), rel=1e-5)


@random_cases(5)
def test_em_never_lowers_the_likelihood(rng):
    frames, gmm, loglikes = draw(rng, TRUE, 2000), random_gmm(rng, 6, 2), []
    for _ in range(20):
        loglikes.append(loglikes_of(gmm, frames).mean())
        gmm = gmm.m_step(gmm.e_step([frames]))
    assert np.diff(loglikes).min() > -1e-6
    assert loglikes[-1] > loglikes[0] + 1


def test_a_component_that_nothing_visits_keeps_its_parameters_and_a_constant_column_is_floored():
    gmm = Gmm(np.array([0.5, 0.5]), np.array([[0.0, 0], [100, 0]]), np.ones((2, 2)))
    frames = np.column_stack([np.linspace(-1, 1, 100), np.zeros(100)]).astype("f4")
    updated = gmm.m_step(gmm.e_step([frames]))
    assert_array_equal([updated.means[1], updated.variances[1]], [[100, 0], [1, 1]])
    assert updated.variances[0, 0] == pytest.approx(frames[:, 0].var(), rel=1e-5)
    assert np.isfinite(updated.loglikes(frames)).all()


def test_map_moves_the_means_alone_by_counts_against_relevance():
    frames = draw(np.random.default_rng(0), TRUE, 30) + 0.5
    posteriors, adapted = posteriors_of(TRUE, frames), TRUE.adapt_means(TRUE.e_step([frames]), 4.0)
    counts = posteriors.sum(axis=1, keepdims=True)
    share = counts / (counts + 4)
    assert_allclose(adapted.means, share * (posteriors @ frames) / counts + (1 - share) * TRUE.means, atol=1e-5)
    assert_array_equal(adapted.variances, TRUE.variances)
    assert_array_equal(adapted.weights, TRUE.weights)


@pytest.mark.parametrize(("wanted", "size"), [(4, 4), (6, 6), (100, 6)])
def test_splitting_keeps_each_state_s_weight_and_mean(wanted, size):
    gmm = random_gmm(np.random.default_rng(0), 3, 2, states=2)
    split = gmm.split(wanted)
    before, after = ((g.weights[:, None] * g.means).reshape(2, -1, 2).sum(axis=1) for g in (gmm, split))
    assert split.size == size
    assert_allclose(split.weights.reshape(2, -1).sum(axis=1), 1)
    assert_allclose(after, before)


def test_the_ubm_recovers_a_known_mixture():
    gmm = trained(TrainingData(utterances_from(TRUE, 300)), components=4, iterations=60).gmm()
    order = np.argsort(gmm.means[:, 0])
    assert_allclose(gmm.weights[order], TRUE.weights, atol=0.02)
    assert_allclose(gmm.means[order], TRUE.means, atol=0.1)
    assert_allclose(gmm.variances[order], TRUE.variances, rtol=0.1)


def test_the_ubm_does_not_depend_on_the_number_of_jobs():
    def three_jobs(function, blocks):
        return [function(blocks[job::3]) for job in range(3)]

    background = TrainingData(utterances_from(TRUE, 4 * BLOCK, frames=5))
    one, three = (trained(each, components=4).gmm() for each in (background, replace(background, map_jobs=three_jobs)))
    assert_allclose(one.means, three.means, atol=1e-6)


def test_the_ubm_shrinks_to_what_the_frames_support():
    assert trained(TrainingData(utterances_from(TRUE, 3, MIN_FRAMES)), components=128).gmm().size == 3


def test_each_gender_has_its_own_ubm():
    high = replace(TRUE, means=TRUE.means + 10)
    utterances = utterances_from(TRUE, 100, gender="m") + utterances_from(high, 100, gender="f")
    ubm = trained(TrainingData(utterances), components=1, by_gender=True)
    assert_allclose(ubm.gmm("m").means[0], TRUE.weights @ TRUE.means, atol=0.2)
    assert_allclose(ubm.gmm("f").means[0], TRUE.weights @ high.means, atol=0.2)


def test_an_out_of_domain_ubm_adapts_to_train_component_by_component():
    train = utterances_from(replace(TRUE, means=TRUE.means + 1), 200)
    ubm = trained(TrainingData(train, ood=utterances_from(TRUE, 300)), components=4, iterations=60)
    assert_allclose(ubm.gmm().means - ubm.ood.means, 1, atol=0.12)
    assert_array_equal(ubm.gmm().variances, ubm.ood.variances)
    assert_array_equal(ubm.gmm().weights, ubm.ood.weights)


@pytest.mark.parametrize("columns", [12, 60])
def test_frames_of_another_width_are_refused(columns):
    with pytest.raises(TdsvError, match=f"{columns} columns do not fit a mixture of dimension 16"):
        Gmm.flat(16).posteriors(np.zeros((40, columns), np.float32), 0.01)
