"""The prompt check's search, against aligning every near miss on its own."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.kernels.near_misses import NO_WORD, near_misses
from tdsv.models.word_hmm import WordHmm

WORDS = 3


def one_edit_away(prompt):
    places, words = range(len(prompt)), range(WORDS)
    replaced = {(*prompt[:i], word, *prompt[i + 1 :]) for i in places for word in words}
    swapped = {(*prompt[:i], prompt[i + 1], prompt[i], *prompt[i + 2 :]) for i in places[:-1]}
    dropped = {(*prompt[:i], *prompt[i + 1 :]) for i in places}
    inserted = {(*prompt[:i], word, *prompt[i:]) for i in range(len(prompt) + 1) for word in words}
    return (replaced | swapped | dropped | inserted) - {prompt}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(0, WORDS - 1), min_size=1, max_size=4),
    st.integers(1, 3),
    st.integers(0, 6),
    st.integers(0, 99),
)
def test_every_near_miss_has_its_best_path_score(prompt, states, spare_frames, seed):
    prompt, hmm, frames = tuple(prompt), WordHmm(states=states), len(prompt) * states + spare_frames
    loglikes = np.random.default_rng(seed).standard_normal((2 + WORDS * states, frames), np.float32)
    loglikes[-1] = np.maximum(loglikes[0], loglikes[-1])  # the gaps at the ends
    found = {
        (*prompt[:i], *(word for word in new if word != NO_WORD), *prompt[j:]): score
        for score, i, j, *new in near_misses(np.ascontiguousarray(loglikes.T), np.array(prompt), states)
    }
    assert found.keys() == one_edit_away(prompt)
    for words, score in found.items():
        fits = len(words) * states <= frames
        expected = hmm.path(loglikes, words).loglikes.sum() if fits else -np.inf
        np.testing.assert_allclose(score, expected, atol=1e-4)
