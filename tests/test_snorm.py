"""Symmetric score normalisation (digit paper, IV-C)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tdsv.backends.snorm import ScoreNorm

MODELS, WORDS = 4, 6


def moments_by_string(norm, cohort_scores, cohort_strings, strings):
    """Means and deviations, each (models, strings), from trials in a shuffled order."""
    order = np.random.default_rng(0).permutation(MODELS * len(strings))
    moments = norm.model_moments(cohort_scores, cohort_strings, strings, *np.divmod(order, len(strings)))
    return moments[:, np.argsort(order)].reshape(2, MODELS, -1)


def test_type_one_is_the_mean_of_z_norm_and_t_norm():
    rng, norm = np.random.default_rng(1), ScoreNorm(kind="I")
    against_tests, against_models = rng.normal(2, 3, (MODELS, 60)), rng.normal(-1, 2, (20, 5))
    raw, model, test = rng.normal(size=12), rng.integers(MODELS, size=12), rng.integers(5, size=12)
    expected = [
        np.mean([(score - cohort.mean()) / cohort.std() for cohort in (against_tests[m], against_models[:, t])])
        for score, m, t in zip(raw, model, test, strict=True)
    ]
    strings = [(0,), (1,)] * 30, [(0,)] * 5
    scores = norm.normalised(raw, norm.test_moments(against_models), against_tests, *strings, model, test)
    assert_allclose(scores, expected, atol=1e-6)


def test_type_two_takes_the_cohort_tests_that_say_the_same_string():
    scores = np.random.default_rng(2).normal(np.tile([0, 5, -3], 30), np.tile([1, 2, 3], 30), (MODELS, 90))
    means, deviations = moments_by_string(ScoreNorm(), scores, [(0, 1), (1, 0), (2, 2)] * 30, [(2, 2), (1, 0)])
    assert_allclose(means.T, [scores[:, 2::3].mean(axis=1), scores[:, 1::3].mean(axis=1)])
    assert_allclose(deviations.T, [scores[:, 2::3].std(axis=1), scores[:, 1::3].std(axis=1)])


def test_type_two_puts_together_a_string_that_the_cohort_lacks():
    rng = np.random.default_rng(3)
    effects, noise = rng.normal(0, 2, (MODELS, WORDS)), np.linspace(0.2, 0.5, MODELS)[:, None]
    cohort = [tuple(rng.permutation(WORDS)[:4].tolist()) for _ in range(1500)]
    strings = [(0, 0, 1, 1), (5, 4, 5, 2), cohort[0]]  # the last occurs, but too seldom

    def true_means(strings):
        return effects[:, strings].mean(axis=2)

    means, deviations = moments_by_string(ScoreNorm(), rng.normal(true_means(cohort), noise), cohort, strings)
    assert_allclose(means, true_means(strings), atol=0.1)
    assert_allclose(deviations / noise, 1, atol=0.06)


def test_a_word_that_the_cohort_never_says_gets_the_average():
    scores = np.random.default_rng(4).normal(7, 0.1, (MODELS, 20))
    assert_allclose(moments_by_string(ScoreNorm(), scores, [(0, 1), (1, 2)] * 10, [(9, 8, 9)])[0], 7, atol=0.1)


def test_a_string_s_moments_do_not_depend_on_the_other_tests():
    rng = np.random.default_rng(5)
    scores, cohort = rng.normal(size=(MODELS, 50)), [tuple(rng.integers(4, size=rng.integers(2, 6))) for _ in range(50)]
    alone = moments_by_string(ScoreNorm(), scores, cohort, [(1, 2, 3)])
    assert_allclose(moments_by_string(ScoreNorm(), scores, cohort, [(1, 2, 3), (9,) * 9])[..., :1], alone)


def test_without_strings_type_two_is_type_one():
    scores = np.random.default_rng(6).normal(size=(MODELS, 9))
    assert_allclose(moments_by_string(ScoreNorm(), scores, [()] * 9, [()])[..., 0], [scores.mean(1), scores.std(1)])


def test_a_constant_cohort_gives_a_finite_score():
    norm, first = ScoreNorm(), np.zeros(1, int)
    moments = norm.test_moments(np.ones((5, 1)))
    assert norm.normalised(np.ones(1), moments, np.ones((1, 5)), [()] * 5, [()], first, first) == pytest.approx(0)
