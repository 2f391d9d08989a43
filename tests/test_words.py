import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.data.words import DIGIT_NAMES, parse_words, vocabulary_of

NUMERALS = tuple("0123456789")


@pytest.mark.parametrize("vocabulary", [NUMERALS, DIGIT_NAMES, (*NUMERALS, "oh")])
@pytest.mark.parametrize(
    "typed", ["4 0 9", "409", "4-0-9", "FOUR zero nine", "four-Zero-9", " 40\t9 ", "4, 0, 9", "4 \u2013 09", "\uff1409"]
)
def test_spellings_of_a_digit_string_agree(typed, vocabulary):
    assert parse_words(typed, vocabulary) == ("4", "0", "9")


def test_oh_is_its_own_word():
    assert parse_words("four OH 0", (*NUMERALS, "oh")) == parse_words("four oh 0", NUMERALS) == ("4", "oh", "0")
    assert parse_words("409 zero", ("4", "9", "oh")) == ("4", "oh", "9", "0")


def test_unknown_words_are_kept():
    assert parse_words("Nineteen x1 4.5 someone", NUMERALS) == ("nineteen", "x1", "4.5", "someone")


def test_other_vocabularies_are_only_folded():
    assert parse_words("ZWO\u0308LF Straße 10 one", ("zwölf", "10")) == ("zwölf", "strasse", "10", "one")


def test_vocabulary_follows_train():
    assert vocabulary_of(["409", "ONE oh", "4-1"]) == ("0", "1", "4", "9", "oh")
    assert vocabulary_of(["Open one", "10"]) == ("10", "one", "open")
    assert vocabulary_of([]) == ()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.lists(st.sampled_from([*NUMERALS, *DIGIT_NAMES, "oh", "-", " "])).map("".join)))
def test_train_holds_only_words_of_its_vocabulary(texts):
    vocabulary = vocabulary_of(texts)
    assert {word for text in texts for word in parse_words(text, vocabulary)} == set(vocabulary)
