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


@pytest.mark.parametrize(
    "marks", [".", "“”", "¿?", "。", "،؟", "।", "«»", "…", "'", "\u200e\u200b", "\ufe0f", "\u00ad", "*"]
)
@pytest.mark.parametrize("words", [NUMERALS, ("l'un", "quatre-vingts", "पाँच", "ห้า", "صِفر")])
def test_marks_around_words_change_nothing(marks, words):
    typed = " ".join(f"{marks[0]}{word}{marks[-1]}" for word in words)
    assert parse_words(typed, words) == words and vocabulary_of([typed]) == tuple(sorted(words))


def test_punctuation_parts_words_but_a_keypad_sign_is_one():
    assert parse_words("un,deux — L\u2019un #", ("un", "deux")) == ("un", "deux", "l'un", "#")


def test_words_that_a_model_stores_with_their_marks_are_found():
    assert parse_words("9. 9, 'T t u.s., l\u2019un", ("9", "9.", "'t", "u.s.", "l'un")) == (
        ("9.", "9", "'t", "'t", "u.s.", "l'un")
    )


def test_rare_words_are_not_in_the_vocabulary():
    assert vocabulary_of(["un deux"] * 10 + ["duex"] * 2 + ["trois"] * 3) == ("deux", "trois", "un")
    assert vocabulary_of(["12"] * 1000 + ["zreo"] * 5) == ("1", "2")
    assert vocabulary_of(["un deux"] * 3 + ["trois"]) == ("deux", "trois", "un")


def test_vocabulary_follows_train():
    assert vocabulary_of(["409", "ONE oh", "4-1"]) == ("0", "1", "4", "9", "oh")
    assert vocabulary_of(["Open one", "10"]) == ("10", "one", "open")
    assert vocabulary_of([]) == ()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.lists(st.sampled_from([*NUMERALS, *DIGIT_NAMES, "oh", "-", " "])).map("".join)))
def test_every_word_of_the_vocabulary_is_read_back(texts):
    vocabulary = vocabulary_of(texts)
    assert {word for text in texts for word in parse_words(text, vocabulary)} >= set(vocabulary)
