"""More speakers and shorter utterances for train, made from its own cepstra as they are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdsv.data.sets import DataSet

ENOUGH_SPEAKERS = 80  # a train set with so many gains too little from warped ones to pay for them


@dataclass(frozen=True)
class Augmentation:
    """One of the equal `parts` of an utterance's speech, with its frequency axis stretched by `warp`."""

    original: str
    warp: float = 1.0
    part: int = 0
    parts: int = 1

    def frames(self, voiced: np.ndarray) -> slice:
        """Its share of the original's frames."""
        if self.parts == 1:
            return slice(None)
        speech = np.flatnonzero(voiced)
        cuts = [0, *speech[np.arange(1, self.parts) * len(speech) // self.parts], len(voiced)]
        return slice(cuts[self.part], cuts[self.part + 1])


def with_copies(
    train: DataSet, parts: Mapping[str, int], warps: Sequence[float]
) -> tuple[DataSet, dict[str, Augmentation]]:
    """Train with each usable utterance cut into so many `parts`, and each speaker again under each warp."""
    warps = [1.0, *(warps if len(set(train.speakers.values())) < ENOUGH_SPEAKERS else ())]
    names = {(key, warp): _names(key, warp, count) for warp in warps for key, count in parts.items()}
    copies = {
        name: Augmentation(key, warp, part, len(own))
        for (key, warp), own in names.items()
        for part, name in enumerate(own)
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
