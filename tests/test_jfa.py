"""JFA against dense linear algebra on the whole model (digit paper, equations 4 to 7, and III-C)."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import Arrays, random_gmm
from tdsv.backends.cosine import Cosine
from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import sum_over
from tdsv.errors import TdsvError
from tdsv.models.jfa import Jfa
from tdsv.models.statistics import COMPONENT, COUNT, VALUES, WORD, UbmStatistics
from tdsv.models.subspace import Subspace
from tdsv.systems.base import Enrolled, LabelledTrials, Probe
from tdsv.systems.jfa import JfaSystem

WORDS, COMPONENTS, DIMENSION, RANK = 3, 4, 3, 2
SIZE = COMPONENTS * DIMENSION
every_model = pytest.mark.parametrize(("factors", "local"), list(product("zy", [False, True])))


def true_model(factors, local):
    rng = np.random.default_rng(0)
    channel, speaker = (Subspace(0.5 * rng.standard_normal((COMPONENTS, DIMENSION, RANK), "f4")) for _ in range(2))
    return Jfa(random_gmm(rng, COMPONENTS, DIMENSION), channel, speaker if factors == "y" else None, 2.0, local)


def speaker_loadings(jfa):
    """V, or D, in standard deviations: (components, dimension, factors)."""
    return jfa.speaker.loadings if jfa.speaker else np.eye(SIZE).reshape(COMPONENTS, DIMENSION, -1) / jfa.relevance**0.5


def drawn_group(rng, jfa, utterances):
    """One speaker's statistics. Each utterance says two words, and visits three components in each."""
    loadings, group = speaker_loadings(jfa), []
    voice = rng.standard_normal((WORDS, loadings.shape[2]))
    for _ in range(utterances):
        x, rows = rng.standard_normal(RANK), []
        for word in np.sort(rng.permutation(WORDS)[:2]):
            for c in np.sort(rng.permutation(COMPONENTS)[:3]):
                count = rng.uniform(0.5, 8)
                offset = rng.normal(loadings[c] @ voice[word * jfa.local] + jfa.channel.loadings[c] @ x, count**-0.5)
                rows.append([word, c, count, *(count * (jfa.gmm.means[c] + offset * jfa.gmm.variances[c] ** 0.5))])
        group.append(np.array(rows, np.float32))
    return group


def exact(jfa, group):
    """The posterior mean of the speaker factors (words, factors), and the log marginal likelihood but for a constant.

    All hidden variables form one vector: each word's speaker factors, then each utterance's x.
    """
    loadings = speaker_loadings(jfa)
    shared = WORDS * loadings.shape[2]
    precision, target = np.eye(shared + RANK * len(group)), 0
    for number, statistics in enumerate(group):
        for word, c, count, *sums in statistics.astype(float):
            c, own_word, own_channel = int(c), np.eye(WORDS)[int(word) * jfa.local], np.eye(len(group))[number]
            blocks = own_word[:, None] * loadings[c, :, None], own_channel[:, None] * jfa.channel.loadings[c, :, None]
            design = np.hstack([block.reshape(DIMENSION, -1) for block in blocks])
            precision += count * design.T @ design
            target += design.T @ ((sums - count * jfa.gmm.means[c]) / jfa.gmm.variances[c] ** 0.5)
    mean = np.linalg.solve(precision, target)
    return mean[:shared].reshape(WORDS, -1), (target @ mean - np.linalg.slogdet(precision)[1]) / 2


def dense(jfa, rows):
    vectors = np.zeros((WORDS, 1, RANK) if jfa.speaker else (WORDS, COMPONENTS, DIMENSION))
    vectors[rows[:, WORD].astype(int), rows[:, COMPONENT].astype(int)] = rows[:, VALUES]
    return vectors.reshape(WORDS, -1)


def untrained(jfa):
    channel, speaker = (Subspace.random(jfa.gmm.means.shape, RANK, seed) for seed in (0, 1))
    return replace(jfa, channel=channel, speaker=speaker if jfa.speaker else None)


def covariance(subspace):
    """What data determines: loadings are known only up to a rotation."""
    matrix = subspace.loadings.reshape(SIZE, -1)
    return matrix @ matrix.T


def distance(found, true):
    return np.linalg.norm(covariance(found) - covariance(true)) / np.linalg.norm(covariance(true))


@every_model
@pytest.mark.parametrize("sizes", [(1, 1, 1), (3,), (1, 6, 2)])
def test_factors_are_the_joint_posterior_means(factors, local, sizes):
    jfa, rng = true_model(factors, local), np.random.default_rng(1)
    groups = [drawn_group(rng, jfa, size) for size in sizes]
    for group, rows in zip(groups, jfa.extract(groups), strict=True):
        assert_allclose(dense(jfa, rows), exact(jfa, group)[0], atol=2e-3)
        assert rows[:, COUNT].sum() == pytest.approx(np.vstack(group)[:, COUNT].sum())


@every_model
def test_factors_do_not_depend_on_the_rest_of_the_batch(factors, local):
    jfa, rng = true_model(factors, local), np.random.default_rng(2)
    groups = [drawn_group(rng, jfa, size) for size in (1, 4, 1, 9, 2)]
    groups[3] = [rows * np.float32([1, 1, 100, 300, 300, 300]) for rows in groups[3]]  # a neighbour that dwarfs them
    for group, together in zip(groups, jfa.extract(groups), strict=True):
        assert_allclose(jfa.extract([group])[0], together, rtol=1e-3, atol=2e-4)


@every_model
def test_em_never_lowers_the_marginal_likelihood(factors, local):
    true, rng = true_model(factors, local), np.random.default_rng(3)
    groups, jfa, loglikes = [drawn_group(rng, true, 4) for _ in range(20)], untrained(true), []
    for _ in range(8):
        loglikes.append(np.mean([exact(jfa, group)[1] for group in groups]))
        jfa = jfa.m_step(jfa.e_step(groups))
    assert np.diff(loglikes).min() > -1e-3
    assert loglikes[-1] > np.mean([exact(true, group)[1] for group in groups]) - 0.5


@every_model
def test_training_recovers_the_subspaces(factors, local):
    true, rng = true_model(factors, local), np.random.default_rng(4)
    groups, jfa = [drawn_group(rng, true, 6) for _ in range(300)], untrained(true)
    for _ in range(10):
        jfa = jfa.m_step(sum_over(jfa.e_step, [groups[:100], groups[100:]]))
    assert distance(jfa.channel, true.channel) < 0.15
    assert factors == "z" or distance(jfa.speaker, true.speaker) < 0.2


@pytest.mark.parametrize(
    "spoil", [lambda rows: rows[:, :-1], lambda rows: rows + np.float32([0, COMPONENTS, 0, 0, 0, 0])]
)
def test_statistics_of_another_model_are_refused(spoil):
    jfa = true_model("z", local=False)
    with pytest.raises(TdsvError, match="do not fit"):
        jfa.extract([[spoil(rows) for rows in drawn_group(np.random.default_rng(0), jfa, 2)]])


def test_a_component_that_nothing_visits_gets_no_loadings():
    true, rng = true_model("y", local=True), np.random.default_rng(5)
    groups = [[rows[rows[:, COMPONENT] != 2] for rows in drawn_group(rng, true, 3)] for _ in range(10)]
    jfa = true.m_step(true.e_step(groups))
    assert_array_equal([jfa.channel.loadings[2], jfa.speaker.loadings[2]], 0)


@every_model
def test_a_score_is_the_mean_over_the_test_s_words_of_centred_unit_vectors(factors, local):
    true, rng = true_model(factors, local), np.random.default_rng(6)
    utterances = [
        Utterance("", Arrays(statistics=rows), tuple(np.unique(rows[:, WORD]).astype(int)), str(speaker))
        for speaker in range(6)
        for rows in drawn_group(rng, true, 4)
    ]
    collector = UbmStatistics()
    collector.gmm = true.gmm
    system = JfaSystem(factors=factors, local=local, channel_rank=RANK, speaker_rank=RANK, backend=Cosine())
    system.train(TrainingData(utterances, WORDS, statistics={"ubm": collector}))
    enrolments = [Enrolment("", takes, takes) for takes in (utterances[:3], utterances[4:5])]  # one lacks a word
    models = [Enrolled(matrix) for matrix in system.enroll(enrolments)]
    tests = [Probe(matrix, item.words) for matrix, item in zip(system.extract(utterances), utterances, strict=True)]
    pairs = np.ones((len(models), len(tests)), bool)
    system.train_backend([LabelledTrials(models, tests, pairs, ~pairs, np.zeros(len(tests), int))], [])

    matrices = [item.matrix for item in (*models, *tests)]
    held = np.array([np.isin(np.arange(WORDS), matrix[:, WORD]) for matrix in matrices])[..., None]
    vectors = np.array([dense(true, matrix) for matrix in matrices])
    vectors -= vectors.sum(axis=0) / held.sum(axis=0) if local else 0
    vectors *= held / np.linalg.norm(vectors, axis=2, keepdims=True).clip(1e-9)
    expected = np.einsum("mwk,twk->mt", vectors[:2], vectors[2:]) / held[2:].sum(axis=(1, 2))
    assert_allclose(system.score(system.stack(models), tests)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("speakers", "max_rank", "rank"), [(4, 5, 2), (10, 5, 4), (20, 5, 5), (20, 0, 2)])
def test_the_channel_rank_grows_with_the_speakers_up_to_its_limit(speakers, max_rank, rank):
    true, rng, collector = true_model("z", False), np.random.default_rng(7), UbmStatistics()
    utterances = [
        Utterance("", Arrays(statistics=rows), speaker=str(speaker))
        for speaker in range(speakers)
        for rows in drawn_group(rng, true, 6)
    ]
    collector.gmm, system = true.gmm, JfaSystem(channel_rank=2, max_channel_rank=max_rank, iterations=1)
    system.train(TrainingData(utterances, WORDS, statistics={"ubm": collector}))
    assert system.jfa.channel.rank == rank
