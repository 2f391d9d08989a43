"""The trials that the recipe makes for itself."""

from dataclasses import replace
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sampled import seeded
from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, SLY, Trials
from tdsv.data import protocols
from tdsv.data.protocols import shaped_like, with_one_phrase, with_wrong_prompts, wrong_prompt
from tdsv.data.sets import DataSet

DIGITS = tuple("0123456789")
SESSION = ["0123456789", "9876543210", "5647382910", "40927", "13579", "86420", "31415"]


def data_set(speakers, sessions, texts, aligned=True):
    """Keys are the speaker, the session and the text's number, as in `a03`."""
    said = {f"{who}{when}{n}": tuple(text) for who, when in product(speakers, sessions) for n, text in enumerate(texts)}
    by_key = [{key: key[:length] for key in said} for length in (1, 2)]
    return DataSet(dict.fromkeys(said), by_key[0], {}, by_key[1], said, said if aligned else {}, {}, [], {})


def digit_dev():
    dev = data_set("xyz", "012", SESSION)
    enroll = {f"{who}{when}": tuple(f"{who}{when}{n}" for n in range(3)) for who, when in product("xyz", "01")}
    return replace(dev, enroll=enroll, tests=[key for key in dev.sources if key[1] == "2" and key[2] > "2"])


def all_trials(dev):
    kinds = [GENUINE if model[0] == test[0] else SLY for model, test in product(dev.enroll, dev.tests)]
    return Trials([*dev.enroll], dev.tests, *np.divmod(np.arange(len(kinds)), len(dev.tests)), np.int8(kinds))


def listed(trials):
    columns = zip(trials.model, trials.test, trials.kind, strict=True)
    return {(trials.models[model], trials.tests[test]): kind for model, test, kind in columns}


def test_train_enrols_as_dev_does_from_long_strings_of_one_session_and_tests_on_short_ones():
    train = shaped_like(digit_dev(), data_set("ab", "0123", SESSION), "digits")
    assert [*train.enroll.values()] == [tuple(f"{who}{when}{n}" for n in range(3)) for who, when in product("ab", "01")]
    assert train.tests == [key for key in train.sources if key[2] > "2"]


def test_short_strings_are_gathered_until_they_hold_as_many_words_as_dev_s_enrolments():
    train = shaped_like(digit_dev(), data_set("a", "01234567", SESSION[3:]), "digits")
    assert [len(takes) for takes in train.enroll.values()] == [6, 6]
    assert len(train.tests) == 32 - 12


def test_a_speaker_with_little_speech_enrols_with_half_of_it():
    train = shaped_like(digit_dev(), data_set("a", "0", SESSION[3:5]), "digits")
    assert ([*train.enroll.values()], train.tests) == ([("a00",)], ["a01"])


def test_train_s_own_enrolments_are_kept():
    own = {"mine": ("a03", "a14")}
    train = shaped_like(digit_dev(), replace(data_set("a", "01", SESSION), enroll=own), "digits")
    assert train.enroll == own
    assert not set(train.tests) & set(own["mine"])


def test_a_pass_phrase_model_is_takes_of_one_text():
    dev = data_set("x", "0123", ["open"], aligned=False)
    dev = replace(dev, enroll={"x": ("x00", "x10", "x20")}, tests=["x30"])
    train = shaped_like(dev, data_set("ab", "0123", ["sesame", "please"], aligned=False), "passphrase")
    assert [*train.enroll.values()] == [("a00", "a10", "a20"), ("b00", "b10", "b20")]
    assert len(train.tests) == 16 - 6


@seeded(200)
@given(st.text("012", min_size=1, max_size=6), st.integers(0, 2**32))
def test_a_wrong_prompt_always_differs(said, seed):
    prompt = wrong_prompt(tuple(said), DIGITS[:3], np.random.default_rng(seed))
    assert prompt != tuple(said)
    assert len(prompt) - len(said) in (0, 1)
    assert set(prompt) <= set("012")


def test_wrong_prompts_turn_genuine_into_playback_and_sly_into_naive():
    dev = digit_dev()
    made, trials = with_wrong_prompts(dev, all_trials(dev), DIGITS)
    assert listed(trials) == {pair: {GENUINE: PLAYBACK, SLY: NAIVE}[k] for pair, k in listed(all_trials(dev)).items()}
    assert {key for key in dev.text if made.words[key] != dev.text[key]} == set(dev.tests)


def test_no_prompts_are_made_if_dev_has_playbacks_enough_or_there_is_one_word(monkeypatch):
    monkeypatch.setattr("tdsv.data.protocols.ENOUGH_WRONG", 30)
    dev = digit_dev()
    trials = all_trials(dev)
    assert with_wrong_prompts(dev, replace(trials, kind=np.resize([PLAYBACK, NAIVE], len(trials))), DIGITS) is None
    assert with_wrong_prompts(dev, replace(trials, kind=np.full_like(trials.kind, PLAYBACK)), DIGITS) is not None
    assert with_wrong_prompts(dev, trials, ["0"]) is None


def test_lone_models_keep_all_their_trials(monkeypatch):
    monkeypatch.setattr(protocols, "MAX_LONE_MODELS", 2)
    dev = digit_dev()
    made, trials = with_one_phrase(dev, all_trials(dev))
    assert len(made.enroll) == 2
    assert listed(trials) == {pair: kind for pair, kind in listed(all_trials(dev)).items() if pair[0] in made.enroll}
