"""The two aligners find known segmentations, and statistics are the digit paper's equations 1 and 2."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import draw, loglikes_of, posteriors_of, random_gmm, ubm_of, utterance_of
from tdsv.core.utterance import MAIN, TrainingData
from tdsv.models import statistics
from tdsv.models.aligner import equal_split
from tdsv.models.statistics import SenoneStatistics, TiedStatistics, UbmStatistics
from tdsv.models.tied_mixture import TiedMixture
from tdsv.models.word_hmm import WordHmm

WORDS, STATES, DIMENSION = 3, 2, 6
MEANS = 6 * np.vstack([np.zeros(DIMENSION), np.eye(DIMENSION)])  # silence, then each word's states
CODEBOOK = random_gmm(np.random.default_rng(0), 6, DIMENSION, spread=3)
WORD_WEIGHTS = 0.01 + np.kron(np.eye(WORDS), [0.6, 0.34])


def hmm_utterance(rng):
    """Words may repeat, and silence comes at random between them and at the ends."""
    words = tuple(rng.integers(WORDS, size=4).tolist())
    chain = np.array([0, *(state for word in words for state in (1 + 2 * word, 2 + 2 * word, 0))])
    states = np.repeat(chain, rng.integers(3, 9, len(chain)) * ((chain > 0) | (rng.random(len(chain)) < 0.5)))
    return utterance_of(rng.normal(MEANS[states]), states > 0, states, words=words)


def tied_utterance(rng):
    words = tuple(rng.permutation(WORDS).tolist())
    runs = [draw(rng, replace(CODEBOOK, weights=WORD_WEIGHTS[word]), rng.integers(10, 50)) for word in words]
    states = np.pad(np.repeat(np.add(words, 1), [len(run) for run in runs]), 4)
    return utterance_of(np.pad(np.vstack(runs), ((4, 4), (0, 0))), states > 0, states, words=words)


def trained(part, make, **parts):
    rng = np.random.default_rng(1)
    part.train(TrainingData([make(rng) for _ in range(80)], WORDS, ubms={MAIN: ubm_of(CODEBOOK)}, **parts))
    return part


def accuracy(aligner, make):
    rng = np.random.default_rng(2)
    return np.concatenate([aligner.align(item) == item.alignment("") for item in (make(rng) for _ in range(30))]).mean()


def rows_of(posteriors, frames, words):
    """Equations 1 and 2, for each word and component that is visited."""
    rows = [
        [word, component, shares[words == word].sum(), *(shares[words == word] @ frames[words == word])]
        for word in np.unique(words)
        for component, shares in enumerate(posteriors)
    ]
    return visited(np.array(rows))


def visited(rows):
    return rows[rows[:, statistics.COUNT] > 1e-3]


@pytest.fixture(scope="module")
def tied():
    return trained(TiedMixture(), tied_utterance)


def test_equal_split():
    assert equal_split(7, 3).tolist() == [0, 0, 0, 1, 1, 2, 2]


def test_word_hmms_recover_their_states_from_a_flat_start():
    hmm = trained(WordHmm(states=STATES, gaussians=1), hmm_utterance)
    assert_allclose(hmm.gmm.means, MEANS, atol=0.2)
    assert_allclose(hmm.gmm.variances, 1, atol=0.25)
    assert accuracy(hmm, hmm_utterance) > 0.995


def test_word_hmms_grow_to_a_size_that_is_no_power_of_two():
    hmm = trained(WordHmm(states=STATES, gaussians=3, iterations=2), hmm_utterance)
    assert hmm.gmm.size == 3
    assert accuracy(hmm, hmm_utterance) > 0.995


def test_the_tied_mixture_recovers_each_word_s_weights_and_boundaries(tied):
    assert_allclose(tied.gains * CODEBOOK.weights, WORD_WEIGHTS, atol=0.03)
    assert accuracy(tied, tied_utterance) > 0.99


def test_viterbi_training_of_the_tied_mixture_never_lowers_the_likelihood():
    def loglike(model, item):
        by_word = [loglikes_of(replace(CODEBOOK, weights=g * CODEBOOK.weights), item.speech()) for g in model.gains]
        return np.choose(model.align(item)[item.voiced()] - 1, by_word).sum()

    rng, totals = np.random.default_rng(3), []
    background = TrainingData([tied_utterance(rng) for _ in range(20)], WORDS, ubms={MAIN: ubm_of(CODEBOOK)})
    for passes in range(1, 5):
        model = TiedMixture(most_iterations=passes)
        model.train(background)
        totals.append(sum(loglike(model, item) for item in background.utterances))
    assert np.diff(totals).min() > -0.05  # the prior on the weights costs a little
    assert totals[-1] > totals[0] + 10


@pytest.mark.parametrize("run", [20_000, 16])
def test_ubm_statistics(monkeypatch, run):
    monkeypatch.setattr("tdsv.models.gmm.CHUNK", run)
    item = tied_utterance(np.random.default_rng(4))
    collected = trained(UbmStatistics(least_posterior=0.0), tied_utterance).collect(item)
    expected = rows_of(posteriors_of(CODEBOOK, item.speech()), item.speech(), np.zeros(len(item.speech())))
    assert_allclose(visited(collected), expected, atol=1e-3)


def test_pruning_loses_no_frame():
    item = utterance_of(np.random.default_rng(5).standard_normal((100, DIMENSION)))
    collected = trained(UbmStatistics(least_posterior=0.3), tied_utterance).collect(item)
    assert_allclose(collected[:, statistics.COUNT :].sum(axis=0), [100, *item.speech().sum(axis=0)], atol=1e-3)


def test_tied_statistics_use_the_weights_of_each_frame_s_word(tied):
    item = tied_utterance(np.random.default_rng(6))
    frames, words = item.speech(), item.alignment("")[item.voiced()] - 1
    by_word = [posteriors_of(replace(CODEBOOK, weights=gains * CODEBOOK.weights), frames) for gains in tied.gains]
    collector = trained(TiedStatistics(least_posterior=0.0), tied_utterance, alignments={"tied": tied})
    assert_allclose(visited(collector.collect(item)), rows_of(np.choose(words, by_word), frames, words), atol=1e-3)


def test_senone_statistics_are_hard_and_leave_out_silence_and_unknown_senones():
    collector = trained(SenoneStatistics(), hmm_utterance, alignments={"forced": WordHmm(states=STATES)})
    assert_array_equal(collector.senones, np.arange(1, 7))
    assert_allclose(collector.gmm.means, MEANS[1:], atol=0.2)

    item = hmm_utterance(np.random.default_rng(7))
    item.alignment("")[-3:] = 99
    known = np.isin(item.alignment(""), collector.senones)
    senone = item.alignment("")[known] - 1
    expected = rows_of(np.eye(6)[:, senone], item.frames()[known], senone // STATES)
    assert_allclose(collector.collect(item), expected, atol=1e-3)
