"""What callers hand to the verifier. A service passes on whatever it was sent, so nothing is taken on trust."""

import math
import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tdsv.config.settings import AudioSettings
from tdsv.data.words import parse_words
from tdsv.errors import TdsvError
from tdsv.frontend.declipping import clipped
from tdsv.io.audio import AudioFile, conform, decode_file

Audio = AudioFile | np.ndarray
LONGEST_SECONDS, MAX_WORDS, MAX_RATE = 120, 100, 768_000
BYTES = bytes | bytearray | memoryview


class Sound(NamedTuple):
    samples: np.ndarray  # one channel, at the model's rate
    clipping: float  # the share of the samples that were at the recording's limits, before resampling rounded them off


def require(value: Any, kind: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TdsvError(f"{name} must be {wanted}, not {type(value).__name__}")


def require_number(value: Any, name: str, low: float = -math.inf, high: float = math.inf, whole: bool = False) -> None:
    """Python counts True and False as numbers, but nobody who passes them means one."""
    wanted = "a whole number" if whole else "a finite number"
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise TdsvError(f"{name} must be {wanted}, not {type(value).__name__}")
    number: Any = value
    if not (low <= number <= high and abs(number) < 2**63):
        raise TdsvError(f"{name} must be {wanted}" + f" from {low:g} to {high:g}" * math.isfinite(high))


def as_list(values: Any, name: str) -> list[Any]:
    is_array = isinstance(values, np.ndarray) and values.ndim > 0
    if not (is_array or isinstance(values, Sequence)) or isinstance(values, str | BYTES):
        raise TdsvError(f"{name} must be a list, not {type(values).__name__}")
    return list(values)


def as_path(value: Any, name: str) -> Path:
    require(os.fspath(value) if isinstance(value, os.PathLike) else value, str, name, "a path")
    if "\0" in os.fspath(value):
        raise TdsvError(f"{name} holds a null character, as no path can")
    return Path(value)


def as_words(text: Any, vocabulary: Sequence[str], name: str) -> tuple[str, ...]:
    require(text, str, name, "a string")
    words = parse_words(text, vocabulary)
    if not 1 <= len(words) <= MAX_WORDS:
        raise TdsvError(f"{name}: has {len(words)} words, where 1 to {MAX_WORDS} are needed")
    if unknown := [word for word in words if word not in vocabulary]:
        raise TdsvError(f"{name}: the model has no word {unknown[0]!r}; it knows {' '.join(vocabulary)}")
    return words


def as_sound(audio: Any, rate: Any, settings: AudioSettings, name: str) -> Sound:
    """`rate` is that of an array. A file says its own."""
    if rate is not None:
        require_number(rate, "the rate", 1, MAX_RATE)
    if isinstance(audio, str | os.PathLike):
        name = str(as_path(audio, name))
    elif not hasattr(audio, "read"):
        require(audio, np.ndarray | BYTES, name, "a path, bytes, a binary file or a numpy array")
    if isinstance(audio, np.ndarray) and rate is None:
        raise TdsvError(f"{name}: is an array, so its rate must be given")
    try:
        if not isinstance(audio, np.ndarray):
            audio, rate = decode_file(audio, settings.rate, settings.channel, LONGEST_SECONDS, name)
        samples = conform(audio, rate, settings.rate, settings.channel, name, LONGEST_SECONDS, settings.declip)
    except TdsvError as error:
        raise TdsvError(str(error), "bad-audio") from None
    except OSError as error:
        raise TdsvError(f"{name}: cannot be read: {error}", "bad-audio") from None
    return Sound(samples, float(np.mean(clipped(np.ravel(audio)) != 0)))
