"""Fusion and calibration, on Gaussian scores whose true likelihood ratios are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sampled import gaussian_log_density, random_cases
from tdsv.backends.fusion import Alias, GaussianClasses, GenuineRatio, LogisticClasses, LogisticFusion, fuse, reject
from tdsv.backends.logistic import balanced, fit, log_softmax
from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, SLY

MEANS = np.array([[2.0, 20], [1.5, 0], [0, 12], [-0.5, -2]])  # by class; the second score is on another scale
COVARIANCE = np.array([[1.0, 3], [3, 100]])
POINTS = np.array([[0.0, 0], [1, 10], [2, 5], [-1, 20]])


def drawn(counts=(20_000, 40_000, 60_000, 30_000), means=MEANS):
    kinds = np.repeat(np.arange(4), counts)
    scores = means[kinds] + np.random.default_rng(0).multivariate_normal([0, 0], COVARIANCE, len(kinds))
    return scores, kinds


def applied(fusion, scores, kinds, points=POINTS):
    fusion.train(scores, kinds, np.full(len(kinds), ""))
    return fusion.apply(points, np.full(len(points), ""))


def true_loglikes(points):
    return np.column_stack([gaussian_log_density(points, mean, COVARIANCE) for mean in MEANS])


@random_cases(10)
def test_newton_s_method_ends_where_the_loss_is_flat(rng):
    classes = rng.integers(2, 5)
    design, labels = rng.normal(size=(60, classes - 1, 3)), rng.integers(classes, size=60)
    weights, penalty, prior = balanced(labels), np.diag(rng.uniform(0, 0.1, 3)), rng.normal(0, 3, 3)

    def loss(w):
        logits = np.pad(design @ w, ((0, 0), (1, 0)))
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(60), labels]
        return weights @ losses + (w - prior) @ penalty @ (w - prior) / 2

    best = fit(design, labels, weights, penalty, prior)
    assert_allclose([(loss(best + step) - loss(best - step)) / 2e-5 for step in 1e-5 * np.eye(3)], 0, atol=1e-5)


@pytest.mark.parametrize(("name", "kind"), [("sly", SLY), ("playback", PLAYBACK)])
def test_logistic_fusion_finds_the_true_ratio_whatever_the_class_sizes(name, kind):
    true = true_loglikes(POINTS)
    assert_allclose(
        applied(LogisticFusion(against=(name,), shrinkage=0, ridge=1e-9), *drawn()),
        true[:, 0] - true[:, kind],
        atol=0.12,
    )


def test_impostures_weigh_the_same_however_many_trials_they_have():
    scores, kinds = drawn((500, 500, 500, 500))
    more = np.concatenate([np.arange(len(kinds)), *[np.flatnonzero(kinds == NAIVE)] * 9])
    fusion = LogisticFusion(against=("playback", "sly", "naive"))
    assert_allclose(applied(fusion, scores[more], kinds[more]), applied(fusion, scores, kinds), atol=1e-4)


def test_the_ratio_is_zero_where_scores_tell_nothing():
    fusion = LogisticFusion(against=("playback", "sly", "naive"))
    assert_allclose(applied(fusion, *drawn(means=0 * MEANS)), 0, atol=0.08)


def test_strong_shrinkage_gives_equal_weights_in_units_of_each_score_s_deviation():
    fusion = LogisticFusion(shrinkage=1e4)
    applied(fusion, *drawn())
    assert fusion.weights[0] / fusion.weights[1] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("fusion", [LogisticFusion(), LogisticClasses(), GaussianClasses()], ids=type)
@pytest.mark.parametrize("count", [1, 50])
def test_separable_scores_and_a_constant_one_give_finite_right_answers(fusion, count):
    scores, kinds = drawn((count,) * 4, 30 * MEANS)
    scores = np.column_stack([scores, np.ones(len(scores))])
    found = applied(fusion, scores, kinds, scores)
    assert np.isfinite(found).all()
    if fusion.gives_classes:
        assert (found.argmax(axis=1) == kinds).all()
    else:
        assert 100 > found[kinds == GENUINE].min() > 0 > found[kinds == SLY].max() > -100


def test_logistic_classes_find_the_true_posteriors():
    assert_allclose(applied(LogisticClasses(), *drawn()), log_softmax(true_loglikes(POINTS)), atol=0.12)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_gaussian_back_end_fits_each_class_and_gender(columns):
    scores, kinds = drawn((200, 300, 400, 500))
    genders = np.array(["m", "f"] * 700)
    scores = (scores * (1 + kinds[:, None]) + 3 * (genders == "f")[:, None])[:, :columns]
    fusion, points = GaussianClasses(), POINTS[:, :columns]
    fusion.train(scores, kinds, genders)
    for gender, members in {"m": genders == "m", "f": genders == "f", "": True}.items():
        classes = [scores[members & (kinds == kind)] for kind in range(4)]
        expected = [gaussian_log_density(points, x.mean(0), np.atleast_2d(np.cov(x.T, bias=True))) for x in classes]
        assert_allclose(fusion.apply(points, np.full(len(points), gender)).T, expected, rtol=1e-3)


def test_a_gender_with_too_few_trials_takes_the_pooled_gaussians():
    (scores, kinds), fusion = drawn((50, 50, 50, 50)), GaussianClasses()
    fusion.train(scores, kinds, np.array(["f"] * 3 + ["m"] * 197))
    assert_allclose(fusion.apply(POINTS, np.full(4, "f")), applied(GaussianClasses(), scores, kinds))


def test_fusions_feed_later_ones_and_genuine_is_set_against_a_mixture():
    fusions = {"ratio": GenuineRatio(("classes",), playback=2, sly=1, naive=1), "final": Alias(("ratio",))}
    fused = fuse(fusions, {"classes": np.log([[0.5, 0.1, 0.2, 0.4]]) - 1000}, np.array([""]))
    assert fused["final"] == pytest.approx(np.log(0.5 / (0.1 / 2 + 0.2 / 4 + 0.4 / 4)))


def test_unusable_trials_score_minus_twenty():
    scores, classes, unusable = np.array([np.nan, 3]), np.full((2, 4), 3.0), np.array([True, False])
    reject(scores, unusable)
    reject(classes, unusable)
    assert scores.tolist() == [-20, 3]
    assert_allclose(GenuineRatio().apply(classes, np.full(2, "")), [-20, 0], atol=1e-9)
