"""From typed text to words, so that punctuation, invisible marks and the spelling of digits make no difference."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

Words = tuple[str, ...]
DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
OH = "oh"  # sounds nothing like "zero", so it is a word of its own
# Within a word these are part of its spelling: apostrophe, hyphens, middle dot, Hebrew's geresh and Tibetan's tsheg.
JOINERS = "'-\u058a\u05be\u00b7\u05f3\u05f4\u0f0b"
SPOKEN_SIGNS = frozenset("#*%&@")  # words when they stand alone, as on a keypad
_LOOK_ALIKES = str.maketrans("\u2018\u2019\u02bc`\u00b4\u2010\u2011\u2212", "'''''---")
# Invisible, though Unicode files them under letters and marks: variation selectors, fillers and the like.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_SPELLINGS = {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)} | {word: word for word in [*"0123456789", OH]}
_DIGIT = re.compile("|".join(_SPELLINGS))
_DIGIT_STRING = re.compile(rf"(?!\d+\.\d+$)(?:(?:{_DIGIT.pattern})\W*)+")  # but not a number such as 4.5


def parse_words(text: str, vocabulary: Sequence[str]) -> Words:
    """The case-folded, normalised words of a text, known to the vocabulary or not.

    Where the vocabulary holds nothing but English digits, `4 0 9`, `409`, `4-0-9` and `FOUR zero nine.` all give
    ("4", "0", "9"). If "oh" is its only way to say zero, the numeral 0 gives "oh".
    """
    return word_parser(vocabulary)(text)


def word_parser(vocabulary: Sequence[str]) -> Callable[[str], Words]:
    """`parse_words` for many texts."""
    known = set(vocabulary)
    digits = known <= _SPELLINGS.keys()
    zero = OH if OH in known and known.isdisjoint(("0", "zero")) else "0"
    # A model of an early version may have words with their punctuation, which are found with or without it.
    stored = {words: word for word in sorted(known, key=lambda word: (-len(word), word)) if (words := _split(word))}

    @cache
    def parse_token(token: str) -> Words:
        words = _split(token)
        if digits:
            spelt = (word.replace("0", zero) if _DIGIT_STRING.fullmatch(word) else word for word in words)
            return tuple(digit for word in spelt for digit in _digits(word))
        if _fold(token) in known:
            return (_fold(token),)
        return (stored[words],) if words in stored else words

    return lambda text: tuple(word for token in text.split() for word in parse_token(token))


def vocabulary_of(texts: Iterable[str]) -> Words:
    """The sorted words of the training texts, but for rare ones. Numerals if they are English digits, however typed."""
    words: Counter[str] = Counter()
    digits: Counter[str] = Counter()
    for token, count in Counter(token for text in texts for token in text.split()).items():
        for word in _split(token):
            words[word] += count
            for digit in _digits(word):
                digits[digit] += count
    return _common(digits) if _SPELLINGS.keys() >= set(_common(digits)) else _common(words)


def one_spelling(texts: Mapping[str, Words]) -> dict[str, Words]:
    """Pass-phrases, of which those that differ only in spaces, hyphens or apostrophes are given one spelling."""
    spellings: dict[str, Words] = {}
    ignored = str.maketrans("", "", JOINERS)
    return {key: spellings.setdefault("".join(words).translate(ignored), words) for key, words in texts.items()}


def _common(counts: Counter[str]) -> Words:
    """A word is rare if it comes once or twice where the usual word comes ten times, or under a hundredth as often."""
    usual, left = 0, counts.total() / 2
    for _, usual in counts.most_common():
        if (left := left - usual) <= 0:
            break
    least = max(3, usual / 100) if usual >= 10 else 1
    return tuple(sorted(word for word, count in counts.items() if count >= least))


def _split(token: str) -> Words:
    """The words of a text without spaces. Punctuation parts them, unless it is a joiner or lies within a number."""
    visible = "".join(char for char in _BLANKS.sub("", token) if unicodedata.category(char) not in ("Cf", "Cc"))
    text = _fold(visible.translate(_LOOK_ALIKES)).translate(_LOOK_ALIKES)
    if text in SPOKEN_SIGNS:
        return (text,)

    def parts_words(at: int, char: str) -> bool:
        in_number = text[at - 1 : at].isdecimal() and text[at + 1 : at + 2].isdecimal()
        return unicodedata.category(char).startswith("P") and char not in JOINERS and not in_number

    pieces = "".join(" " if parts_words(at, char) else char for at, char in enumerate(text)).split()
    return tuple(word for piece in pieces if (word := piece.strip(JOINERS)))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _digits(word: str) -> list[str]:
    """The digits that a word spells, or else the word."""
    return [_SPELLINGS[digit] for digit in _DIGIT.findall(word)] if _DIGIT_STRING.fullmatch(word) else [word]
