"""The prompt check as a system, on frames drawn from known word models."""

import numpy as np
import pytest

from sampled import utterance_of
from tdsv.core.utterance import Enrolment, TrainingData
from tdsv.models.word_hmm import WordHmm
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.prompt import PromptCheck

WORDS, STATES = 4, 2
MEANS = 5 * np.vstack([np.zeros(WORDS * STATES), np.eye(WORDS * STATES)])  # silence, then each word's states
PROMPT = 0, 1, 2, 3


def saying(words, seed, prompt=None, means=MEANS):
    rng = np.random.default_rng(seed)
    chain = np.array([0, *(state for word in words for state in (1 + 2 * word, 2 + 2 * word, 0))])
    states = np.repeat(chain, rng.integers(14, 20, len(chain)))
    return utterance_of(rng.normal(means[states]), states > 0, states, words=tuple(prompt or words))


@pytest.fixture(scope="module")
def check():
    utterances = [saying(np.random.default_rng(seed).integers(WORDS, size=4).tolist(), seed) for seed in range(60)]
    hmm, system = WordHmm(states=STATES, gaussians=1), PromptCheck(dimension=8)
    hmm.train(TrainingData(utterances, WORDS))
    system.train(TrainingData(utterances, WORDS, alignments={"forced": hmm}))
    return system


def scores(check, tests, means=MEANS):
    takes = [saying(PROMPT[::-1], seed, means=means) for seed in range(3)]
    models = check.stack([Enrolled(matrix) for matrix in check.enroll([Enrolment("model", takes, takes)])])
    return check.score(models, [Probe(matrix, PROMPT) for matrix in check.extract(tests)])[0, 0]


def test_the_prompt_itself_scores_above_zero(check):
    assert scores(check, [saying(PROMPT, seed) for seed in range(100, 110)]).min() > 1


@pytest.mark.parametrize(
    "said",
    [(0, 1, 1, 3), (0, 2, 1, 3), (0, 1, 3), (0, 1, 2, 0, 3), (3, 0, 0, 1), PROMPT * 2],
    ids=["replaced", "swapped", "omitted", "inserted", "unrelated", "said twice"],
)
def test_any_other_string_scores_below_zero(check, said):
    assert scores(check, [saying(said, seed, PROMPT) for seed in range(100, 105)]).max() < 0


def test_a_speaker_s_own_accent_counts_for_them(check):
    accent = MEANS.copy()
    accent[1:3] = 0.55 * MEANS[1:3] + 0.45 * MEANS[3:5]  # word 0 sounds much like word 1
    tests = [saying(PROMPT, seed, means=accent) for seed in range(100, 110)]
    assert (scores(check, tests, accent) > scores(check, tests) + 0.1).all()
