"""The Joint Density Backend (digit paper, equations 8 and 9) and component fusion (equation 11)."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sampled import gaussian_log_density
from tdsv.backends.base import FOLDS, Pairs
from tdsv.backends.cosine import Cosine
from tdsv.backends.jdb import FusedJdb, Jdb
from tdsv.backends.metrics import Detection
from tdsv.errors import TdsvError

SPEAKERS = 90


def drawn_pairs(seed, components, dimension, useless=()):
    """A model a speaker, and one to five noisier tests. In `useless` components, tests owe nothing to the speaker."""
    rng = np.random.default_rng(seed)
    voices = rng.standard_normal((SPEAKERS, components, dimension))
    speaker = np.repeat(np.arange(SPEAKERS), rng.integers(1, 6, SPEAKERS))
    test_voices = voices[speaker]
    test_voices[:, useless] = rng.standard_normal(test_voices[:, useless].shape)
    mixing = np.eye(dimension) + 0.3 * np.tri(dimension)
    models, tests = rng.normal(voices + 1, 0.4) @ mixing, rng.normal(0.7 * test_voices - 2, 0.6) @ mixing
    targets, folds = np.arange(SPEAKERS)[:, None] == speaker, np.arange(SPEAKERS) % FOLDS
    return Pairs(models.astype("f4"), tests.astype("f4"), targets, ~targets, folds, folds[speaker])


def trained(backend, train, dev=None):
    """`train` and `dev` hold one Pairs a word."""
    backend.train(len(train), lambda word: [train[word]], lambda word: [dev[word]] if dev else [])
    return backend


def component_scores(backend, pairs, word=0, fold=FOLDS):
    models = backend.model_side(pairs.models, word, np.full(len(pairs.models), fold))
    return np.einsum("mck,tck->mtc", models, backend.test_side(pairs.tests))


def same_speaker(pairs):
    model, test = np.nonzero(pairs.targets)
    return np.dstack([pairs.models[model], pairs.tests[test]]).astype(float)


def eer(backend, pairs):
    scores = component_scores(backend, pairs).sum(axis=2)
    return Detection.of(scores[pairs.targets], scores[pairs.nontargets]).eer


@pytest.mark.parametrize("components", [1, 3], ids=["full", "diagonal"])
def test_jdb_is_the_difference_of_two_gaussian_log_densities(components):
    train, trials = [drawn_pairs(seed, components, 4) for seed in (0, 1)], drawn_pairs(2, components, 4)
    scores, phi = component_scores(trained(Jdb(shrinkage=1e-7), train), trials), np.vstack([*map(same_speaker, train)])
    every_pair = np.concatenate(np.broadcast_arrays(trials.models[:, None], trials.tests[None]), axis=3)
    block = np.ones((4, 4)) if components == 1 else np.eye(4)
    for c in range(components):
        numerator, denominator = (
            gaussian_log_density(every_pair[:, :, c], phi[:, c].mean(axis=0), np.cov(phi[:, c].T, bias=True) * kept)
            for kept in (np.kron(np.ones((2, 2)), block), np.kron(np.eye(2), block))
        )
        assert_allclose(scores[..., c], numerator - denominator, atol=2e-3, rtol=1e-3)


def test_shrinkage_tames_a_component_that_train_never_visits():
    train, trials = drawn_pairs(0, 4, 4), drawn_pairs(1, 4, 4)
    train.models[:, 0] = train.tests[:, 0] = 0
    scores = component_scores(trained(Jdb(), [train]), trials)
    assert np.abs(scores[..., 0]).mean() < 50 * np.abs(scores[..., 1:]).mean()


def test_full_blocks_work_with_fewer_speakers_than_dimensions():
    assert eer(trained(Jdb(), [drawn_pairs(0, 1, 120)]), drawn_pairs(1, 1, 120)) < 5


def test_jdb_without_a_same_speaker_pair_is_refused():
    pairs = drawn_pairs(0, 2, 2)
    with pytest.raises(TdsvError, match="no speaker has an enrolment and a test"):
        trained(Jdb(), [replace(pairs, targets=np.zeros_like(pairs.targets))])


def test_cosine_is_the_inner_product():
    pairs = drawn_pairs(0, 2, 3)
    assert_allclose(component_scores(Cosine(), pairs), np.einsum("mcd,tcd->mtc", pairs.models, pairs.tests))


def test_component_fusion_learns_each_word_s_useless_component():
    train, dev = [drawn_pairs(0, 3, 4)] * 2, [drawn_pairs(1, 3, 4, useless=[0]), drawn_pairs(2, 3, 4, useless=[2])]
    fused, trials = trained(FusedJdb(), train, dev), drawn_pairs(3, 3, 4, useless=[0])
    weights = fused.weights[:, FOLDS, :-1]
    assert weights[0, 0] < 0.3 * weights[0, 1:].min()
    assert weights[1, 2] < 0.3 * weights[1, :2].min()
    assert eer(fused, trials) < eer(trained(Jdb(), train), trials) - 2


@pytest.mark.parametrize(("word", "fold"), [(0, FOLDS), (1, 0)])
def test_a_fused_score_is_equation_11(word, fold):
    train, dev = [drawn_pairs(0, 3, 4)] * 2, [drawn_pairs(1, 3, 4, useless=[0]), drawn_pairs(2, 3, 4)]
    fused, ratios = trained(FusedJdb(), train, dev), component_scores(trained(Jdb(), train), dev[0])
    *weights, bias = fused.weights[word, fold]
    assert_allclose(component_scores(fused, dev[0], word, fold).sum(axis=2), ratios @ weights + bias, atol=1e-3)


def test_dev_s_models_get_weights_that_never_saw_their_fold():
    train, dev = [drawn_pairs(0, 3, 4)], drawn_pairs(1, 3, 4)
    changed = replace(dev, models=dev.models.copy(), tests=dev.tests.copy())
    changed.models[dev.model_folds == 1, 0] *= -1
    changed.tests[dev.test_folds == 1, 1] *= -1
    before, after = (trained(FusedJdb(), train, [pairs]) for pairs in (dev, changed))
    moved = [
        np.abs(component_scores(before, dev, fold=fold) - component_scores(after, dev, fold=fold)).max() > 1e-3
        for fold in range(FOLDS + 1)
    ]
    assert moved == [fold != 1 for fold in range(FOLDS + 1)]


def test_a_word_that_dev_lacks_keeps_equal_weights():
    pairs = drawn_pairs(0, 3, 4)
    assert_allclose(*(component_scores(trained(backend, [pairs]), pairs) for backend in (FusedJdb(), Jdb())))
