"""Finding an attempt among other sounds, on frames drawn from known word models."""

from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sampled import Arrays, random_cases
from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.kernels.frames import standardised
from tdsv.kernels.viterbi import free_path
from tdsv.models.garbage import Garbage
from tdsv.models.gender import GenderModel
from tdsv.models.prosody import Prosody
from tdsv.models.word_hmm import WordHmm
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.prompt import PromptCheck

WORDS, STATES, PROMPT = 6, 4, (0, 1, 2, 3, 4)
MEANS = np.vstack([np.zeros(16), 1.5 * np.random.default_rng(0).standard_normal((WORDS * STATES, 16))])
SOUNDS = {  # each frame's mean
    "tone": np.full((40, 16), 6.0),
    "long tone": np.tile(MEANS[23], (300, 1)),
    "held vowel": MEANS[[6] * 50],
    "other speech": MEANS[np.repeat([3, 17, 10, 22, 8, 1, 15, 20, 5, 12], 9)],
}
AT_ENDS = pytest.mark.parametrize("at", [0, 5], ids=["before", "after"])


def recording(said, seed, words=PROMPT, quiet=(), hmm=None, **labels):
    """`said` holds words and the names of sounds, with pauses around them. Gives the true states too."""
    rng, pause = np.random.default_rng(seed), np.zeros(12, int)
    states, means, levels = [pause], [MEANS[pause]], [pause]
    for at, item in enumerate(said):
        own = np.zeros(len(SOUNDS[item]), int) if item in SOUNDS else 1 + STATES * item + np.arange(STATES)
        own = own if item in SOUNDS else np.repeat(own, rng.integers(7, 12, STATES))
        states += own, pause
        means += SOUNDS.get(item, MEANS[own]), MEANS[pause]
        levels += np.full(len(own), 4 if at in quiet else 8), pause
    energy, frames = np.concatenate(levels), rng.normal(np.vstack(means)).astype(np.float32)
    voiced = energy > 0
    frames = (frames - frames[voiced].mean(axis=0)) / frames[voiced].std(axis=0)
    arrays = Arrays(cepstra=energy[:, None], voiced=voiced, frames=frames, speech=frames[voiced])
    utterance = Utterance(str(seed), arrays, tuple(words), **labels)
    if hmm:
        arrays.arrays["alignment"] = hmm.align(utterance)
    return utterance, np.concatenate(states)


def strings(count, hmm=None):
    texts = [np.random.default_rng(seed).permutation(WORDS)[:5].tolist() for seed in range(count)]
    return [recording(words, seed, words, hmm=hmm)[0] for seed, words in enumerate(texts)]


def inserted(at, item):
    return *PROMPT[:at], item, *PROMPT[at:]


@pytest.fixture(scope="module")
def hmm():
    aligner = WordHmm(states=STATES, gaussians=1, garbage=Garbage())
    aligner.train(TrainingData(strings(60), WORDS))
    return aligner


@pytest.fixture(scope="module")
def score(hmm):
    check = PromptCheck(
        dimension=16, insertion_cost=160, omission_bonus=-40, max_insertions=4, max_norm=1.4, prosody=Prosody()
    )
    check.train(TrainingData(strings(60, hmm), WORDS, alignments={"forced": hmm}))
    models = check.stack([Enrolled(check.enroll([Enrolment("", strings(3, hmm), [])])[0])])

    def scores(said, **how):
        tests = [recording(said, seed, hmm=hmm, **how)[0] for seed in range(100, 104)]
        return check.score(models, [Probe(matrix, PROMPT) for matrix in check.extract(tests)])[0, 0]

    return scores


@random_cases(20)
def test_the_free_path_against_every_sequence_of_states(rng):
    loglikes, cost = rng.standard_normal((5, 3), np.float32), rng.uniform(0, 2)

    def total(path):
        return loglikes[range(len(path)), path].sum() - cost * sum(a != b for a, b in pairwise(path))

    best = [max(map(total, product(range(3), repeat=frames))) for frames in range(1, 6)]
    assert_allclose(free_path(loglikes, cost).cumsum(), best, atol=1e-5)


@random_cases(10)
def test_frames_are_standardised_by_the_chosen_ones(rng):
    frames, chosen = rng.normal(3, 2, (30, 4)).astype(np.float32), rng.permutation(30) < rng.integers(3, 30)
    expected = (frames - frames[chosen].mean(axis=0)) / frames[chosen].std(axis=0)
    assert_allclose(standardised(frames, chosen), expected, atol=1e-3)


@pytest.mark.parametrize("at", [0, 2, 5], ids=["before", "between", "after"])
@pytest.mark.parametrize("sound", ["tone", "held vowel", "other speech"])
def test_other_sounds_are_aligned_as_no_word(hmm, sound, at):
    utterance, states = recording(inserted(at, sound), 100)
    alignment = hmm.align(utterance)
    assert_array_equal(alignment[states == 0], 0)
    assert (alignment == states)[states > 0].mean() > 0.9


@AT_ENDS
@pytest.mark.parametrize("sound", SOUNDS)
def test_the_prompt_passes_beside_another_sound(score, sound, at):
    assert score(inserted(at, sound)).min() > 0.5


@AT_ENDS
def test_an_extra_word_fails_unless_it_is_in_the_background(score, at):
    assert score(inserted(at, 5)).max() < 0 < score(inserted(at, 5), quiet=[at]).min()


@pytest.mark.parametrize("instead", [(), (5,), *zip(SOUNDS)], ids=str)
def test_a_word_that_was_never_said_fails_whatever_is_in_its_place(score, instead):
    assert score((*PROMPT[:4], *instead)).max() < 0


def test_a_replay_that_holds_the_prompt_fails_by_more_than_one_extra_word(score):
    assert score((5, 3, 1, *PROMPT, 2, 5, 0)).max() < score(inserted(0, 5)).min() - 1


def test_the_gender_check_hears_only_the_attempt(hmm):
    def speaker(gender, seed, said=PROMPT):
        utterance = recording(said, seed, hmm=hmm, speaker=f"{gender}{seed % 2}", gender=gender)[0]
        utterance.frames()[:, 0] += (1 if gender == "m" else -1) * utterance.frames()[:, 1]
        return utterance

    model = GenderModel.train([speaker(gender, seed) for gender in "mf" for seed in range(12)], "forced")
    for gender, sign in ("m", 1), ("f", -1):
        alone, with_tone = (model.log_ratio([speaker(gender, 99, said)]) for said in (PROMPT, inserted(5, "tone")))
        assert sign * alone > 0 and with_tone == pytest.approx(alone, rel=0.3)
