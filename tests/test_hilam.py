"""GMM-UBM and HiLAM (imposture paper, equations 1 to 3) against a direct computation."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sampled import all_paths, draw, loglikes_of, posteriors_of, random_gmm, ubm_of, utterance_of
from tdsv.core.utterance import MAIN, Enrolment, TrainingData
from tdsv.models.adaptation import shifted
from tdsv.models.hilam import adapt_phrase
from tdsv.systems import adapted
from tdsv.systems.adapted import GmmUbm, Hilam
from tdsv.systems.base import Enrolled, Probe

SIZE, DIMENSION, STATES = 8, 4, 3
UBM = random_gmm(np.random.default_rng(0), SIZE, DIMENSION, spread=1.5)


def map_adapted(prior, frames, relevance):
    posteriors = posteriors_of(prior, frames)
    return replace(
        prior, means=(posteriors @ frames + relevance * prior.means) / (posteriors.sum(1)[:, None] + relevance)
    )


def enrolment(rng):
    takes = [utterance_of(draw(rng, UBM, 30) + rng.normal(0, 0.5, DIMENSION)) for _ in range(4)]
    return Enrolment("model", takes[:2], takes)


def enrolled(system, enrolments):
    system.train(TrainingData([], ubms={MAIN: ubm_of(UBM)}))
    return [Enrolled(matrix) for matrix in system.enroll(enrolments)]


def scores_of(system, models, tests):
    return system.score(system.stack(models), [Probe(frames) for frames in tests])


def speaker_of(enrolment):
    return map_adapted(UBM, np.vstack([take.speech() for take in enrolment.speaker_takes]), 2.0)


def ratio(gmm, frames):
    return loglikes_of(gmm, frames) - loglikes_of(UBM, frames)


@pytest.fixture(params=["one batch", "many batches"])
def trials(request, monkeypatch):
    if request.param == "many batches":
        monkeypatch.setattr(adapted, "BATCH_MIXTURES", 2)
        monkeypatch.setattr(adapted, "BATCH_FRAMES", 15)
    rng = np.random.default_rng(1)
    return [enrolment(rng) for _ in range(5)], [draw(rng, UBM, frames) for frames in (STATES, 9, 5, 8)]


def test_gmm_ubm_scores_the_mean_log_likelihood_ratio(trials):
    (enrolments, tests), system = trials, GmmUbm(top=SIZE, relevance=2.0)
    expected = [[ratio(speaker_of(item), frames).mean() for frames in tests] for item in enrolments]
    assert_allclose(scores_of(system, enrolled(system, enrolments), tests)[0], expected, atol=1e-4)


def test_hilam_s_three_scores(trials):
    def best(states, frames):
        ratios = [ratio(state, frames) for state in states]
        return max(np.choose(path, ratios).mean() for path in all_paths(len(frames), [False] * STATES))

    (enrolments, tests), system = trials, Hilam(top=SIZE, relevance=2.0, states=STATES)
    models = enrolled(system, enrolments)
    hmms = [[shifted(UBM, shifts) for shifts in np.split(model.matrix, 1 + STATES)[1:]] for model in models]
    scores = dict(zip(system.variants, scores_of(system, models, tests), strict=True))
    assert_allclose(scores["ti"], [[ratio(speaker_of(e), x).mean() for x in tests] for e in enrolments], atol=1e-4)
    assert_allclose(scores["td"], [[best(hmm, frames) for frames in tests] for hmm in hmms], atol=1e-4)
    assert_allclose(scores["sn"], scores["td"] - scores["ti"], atol=1e-6)


def test_scoring_the_best_few_components_changes_little():
    rng = np.random.default_rng(2)
    enrolments, tests = [enrolment(rng) for _ in range(5)], [draw(rng, UBM, 600) for _ in range(3)]
    pruned, whole = (scores_of(each, enrolled(each, enrolments), tests) for each in (GmmUbm(top=5), GmmUbm(top=SIZE)))
    assert_allclose(pruned, whole, atol=0.02)


def test_the_phrase_starts_as_an_equal_split_adapted_from_the_speaker_s_gmm():
    item = enrolment(np.random.default_rng(3))
    (model,) = enrolled(Hilam(states=STATES, iterations=1, relevance=2.0, phrase_relevance=3.0), [item])
    thirds = zip(*(np.split(take.speech(), STATES) for take in item.takes), strict=True)
    for shifts, runs in zip(np.split(model.matrix, 1 + STATES)[1:], thirds, strict=True):
        assert_allclose(
            shifted(UBM, shifts).means, map_adapted(speaker_of(item), np.vstack(runs), 3.0).means, atol=1e-4
        )


def test_viterbi_training_recovers_states_of_unequal_lengths():
    rng, means = np.random.default_rng(4), 4 * np.eye(STATES, DIMENSION)
    takes = [rng.normal(np.repeat(means, [150, 100, 50], axis=0)).astype("f4") for _ in range(3)]
    states = adapt_phrase(UBM.flat(DIMENSION), takes, STATES, relevance=0.1, passes=10)
    assert_allclose(np.vstack([state.means for state in states]), means, atol=0.25)


def test_only_the_text_dependent_scores_notice_a_reversed_phrase():
    rng, system = np.random.default_rng(5), Hilam(states=STATES)
    *takes, test = (rng.normal(np.repeat(2 * np.eye(STATES, DIMENSION), 40, axis=0)).astype("f4") for _ in range(4))
    takes = [utterance_of(take) for take in takes]
    ti, _, sn = scores_of(system, enrolled(system, [Enrolment("", takes, takes)]), [test, test[::-1].copy()])[:, 0]
    assert ti[0] == pytest.approx(ti[1], abs=1e-4)
    assert sn[0] > 0 > sn[1]
