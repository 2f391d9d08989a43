"""Augmented train: more speakers and shorter utterances, made from cepstra as they are read, and noisy copies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tdsv.core.utterance import MAIN, Kind
from tdsv.data.sets import DataSet

ENOUGH_SPEAKERS = 80  # a train set with so many gains too little from warped ones to pay for them
Reader = Callable[[Kind, str, str], np.ndarray]


@dataclass(frozen=True)
class Augmentation:
    """One of the equal `parts` of an utterance's speech, with its frequency axis stretched by `warp`."""

    original: str
    warp: float = 1.0
    part: int = 0
    parts: int = 1
    noisy: bool = False  # it is made from the noisy copy of the original

    def cut(self, read: Reader, kind: Kind, name: str) -> np.ndarray:
        """Its share of the rows of `read(kind, name, original)`."""
        if self.parts == 1:
            return read(kind, name, self.original)
        return _parts(read, kind, name, self.original, self.parts)[self.part]


@lru_cache(maxsize=16)
def _parts(read: Reader, kind: Kind, name: str, key: str, count: int) -> list[np.ndarray]:
    """Cached, since reading the whole once for each part would cost the square of its length in time and memory."""
    whole, voiced = read(kind, name, key), read("voiced", MAIN, key)
    if kind == "cepstra" and whole.ndim == 1:  # a front end's one vector for the recording
        return [whole] * count
    speech = np.flatnonzero(voiced)
    return np.split(whole, speech[np.arange(1, count) * len(speech) // count] * len(whole) // len(voiced))


def with_copies(
    train: DataSet, parts: Mapping[str, int], warps: Sequence[float], noisy_parts: Mapping[str, int] = {}
) -> tuple[DataSet, dict[str, Augmentation]]:
    """Train with each usable utterance cut into so many `parts`, and each speaker again under each warp.

    The noisy copies in `noisy_parts` are further utterances of their speakers, and the warped speakers are made of
    them where there is one.
    """
    warps = [1.0, *(warps if len(set(train.speakers.values())) < ENOUGH_SPEAKERS else ())]
    names = {(key, warp): _names(key, warp, count) for warp in warps for key, count in parts.items()}
    copies = {
        name: Augmentation(key, warp, part, len(own), noisy=warp != 1 and key in noisy_parts)
        for (key, warp), own in names.items()
        for part, name in enumerate(own)
    }
    for key, count in noisy_parts.items():
        copies |= {
            f"{name}~noisy": Augmentation(key, 1, i, count, True) for i, name in enumerate(_names(key, 1, count))
        }

    def copied(keys: Sequence[str], warp: float) -> list[str]:
        return [name for key in keys for name in names.get((key, warp), ())]

    models = {model: takes for model, takes in train.enroll.items() if set(takes) <= parts.keys()}
    data = replace(
        train,
        speakers={name: _warped(train.speakers[copy.original], copy.warp) for name, copy in copies.items()},
        genders={_warped(speaker, warp): gender for speaker, gender in train.genders.items() for warp in warps},
        sessions={name: train.sessions.get(copy.original, copy.original) for name, copy in copies.items()},
        words={name: train.words.get(copy.original, ()) for name, copy in copies.items()},
        enroll={_warped(model, warp): tuple(copied(takes, warp)) for warp in warps for model, takes in models.items()},
        tests=[name for warp in warps for name in copied(train.tests, warp)],
    )
    return data, copies


def _warped(name: str, warp: float) -> str:
    return name if warp == 1 else f"{name}~warp{warp:g}"


def _names(key: str, warp: float, parts: int) -> list[str]:
    return [_warped(key, warp) + f"~part{part}" * (parts > 1) for part in range(parts)]
