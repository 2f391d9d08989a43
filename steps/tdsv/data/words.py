"""From typed text to words, so that every spelling of a digit string means the same."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
OH = "oh"  # sounds nothing like "zero", so it is a word of its own
_SPELLINGS = {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)} | {word: word for word in [*"0123456789", OH]}
_DIGIT = re.compile("|".join(_SPELLINGS))
_DIGIT_STRING = re.compile(rf"(?:{_DIGIT.pattern}|[-\u2010-\u2015,])+")


def parse_words(text: str, vocabulary: Sequence[str]) -> tuple[str, ...]:
    """The case-folded, normalised words of a text, known to the vocabulary or not.

    Where the vocabulary holds nothing but English digits, `4 0 9`, `409`, `4-0-9` and `FOUR zero nine` all give
    ("4", "0", "9"). If "oh" is its only way to say zero, the numeral 0 gives "oh".
    """
    words = _fold(text).split()
    if not all(word in _SPELLINGS for word in vocabulary):
        return tuple(words)
    if OH in vocabulary and "0" not in vocabulary and "zero" not in vocabulary:
        words = [word.replace("0", OH) if _DIGIT_STRING.fullmatch(word) else word for word in words]
    return tuple(digit for word in words for digit in _digits(word))


def vocabulary_of(texts: Iterable[str]) -> tuple[str, ...]:
    """The sorted words of the training texts; numerals if they are all English digits, however typed."""
    words = {word for text in set(texts) for word in _fold(text).split()}
    if all(_DIGIT_STRING.fullmatch(word) for word in words):
        words = {digit for word in words for digit in _digits(word)}
    return tuple(sorted(words))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _digits(word: str) -> list[str]:
    """The digits that a word spells, or else the word."""
    return [_SPELLINGS[digit] for digit in _DIGIT.findall(word)] if _DIGIT_STRING.fullmatch(word) else [word]
