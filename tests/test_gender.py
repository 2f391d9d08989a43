"""The gender model, on frames drawn from known voices."""

import numpy as np
import pytest

from sampled import utterance_of
from tdsv.models.gender import GenderModel

MAN, WOMAN = 0.6, -0.6  # the mean of every coordinate of a voice's frames


def recordings(voice, count, seed, **labels):
    rng = np.random.default_rng(seed)
    return [utterance_of(rng.normal(voice + rng.normal(0, 0.03), 1, (200, 4)), **labels) for _ in range(count)]


def speakers(voice, gender):
    return [
        item for n in range(5) for item in recordings(voice, 6, [n, ord(gender)], speaker=f"{gender}{n}", gender=gender)
    ]


@pytest.fixture(scope="module")
def model():
    return GenderModel.train([*speakers(MAN, "m"), *speakers(WOMAN, "f")])


def test_the_ratio_rises_from_women_to_men_and_is_near_zero_between(model):
    woman, low, middle, high, man = (model.log_ratio(recordings(voice, 10, 1)) for voice in np.linspace(WOMAN, MAN, 5))
    assert woman < low < -model.deviation < middle < model.deviation < high < man


def test_the_other_gender_contradicts_an_enrolment_and_the_same_does_not(model):
    for own, other in (MAN, WOMAN), (WOMAN, MAN):
        enrolled = model.log_ratio(recordings(own, 3, 2))
        assert all(model.contradicts(test, enrolled) for test in recordings(other, 20, 3))
        assert not any(model.contradicts(test, enrolled) for test in recordings(own / 3, 20, 3))


def test_a_voice_between_the_genders_is_not_locked_out(model):
    enrolled, tests = model.log_ratio(recordings(0, 3, 4)), recordings(0, 40, 5)
    assert sum(model.log_ratio([test]) * enrolled < 0 for test in tests) >= 10
    assert sum(model.contradicts(test, enrolled) for test in tests) <= 1


def test_one_gender_alone_gives_no_model():
    assert GenderModel.train(speakers(MAN, "m")) is None
