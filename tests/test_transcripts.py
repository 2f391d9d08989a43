"""Train utterances that do not say their text are found, and right ones are kept."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from sampled import random_cases, utterance_of
from tdsv.core.utterance import TrainingData
from tdsv.kernels.viterbi import best_string_score
from tdsv.models.transcripts import mistranscribed
from tdsv.models.word_hmm import WordHmm

WORDS, STATES = 6, 8
MEANS = np.vstack([np.zeros(16), np.random.default_rng(0).standard_normal((WORDS * STATES, 16))])


def saying(seed, length=5):
    rng = np.random.default_rng(seed)
    words = tuple(rng.integers(WORDS, size=length).tolist())
    chain = WordHmm(states=STATES).chain(words)
    states = np.repeat(chain, rng.integers(3, 7, len(chain)))
    return utterance_of(rng.normal(MEANS[states]), states > 0, words=words)


def found(utterances):
    return [utterances.index(item) for item in mistranscribed(TrainingData(utterances, WORDS))]


@random_cases(20)
def test_the_best_string_against_aligning_every_string(rng):
    hmm, cost = WordHmm(states=int(rng.integers(1, 3))), rng.uniform(0, 2)
    loglikes = rng.standard_normal((1 + 2 * hmm.states, 5), np.float32)
    strings = [words for length in range(5 // hmm.states + 1) for words in product(range(2), repeat=length)]
    best = max(hmm.path(hmm.with_gaps(loglikes), words).loglikes.sum() - cost * len(words) for words in strings)
    assert best_string_score(np.ascontiguousarray(loglikes.T), hmm.states, cost) == pytest.approx(best, abs=1e-4)


def test_lines_that_slipped_by_a_row_are_found_and_no_others():
    right = [saying(seed) for seed in range(50)]
    slipped = [replace(item, words=below.words) for item, below in pairwise(right[:14])]
    assert found(right) == []
    assert found(slipped + right[13:]) == list(range(13))


def test_too_little_to_judge_by_loses_nothing():
    too_short = replace(saying(0, 1), words=(0,) * 20)
    assert found([]) == found([too_short]) == found([saying(1)]) == []
