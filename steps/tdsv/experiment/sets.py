"""Utterances and enrolments whose arrays are read from an experiment's archives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median
from typing import Any

import numpy as np

from tdsv.core.utterance import MAIN, Enrolment, Kind, Utterance, speaker_enrolments
from tdsv.core.workload import grouped
from tdsv.data.augmentation import Augmentation, with_copies
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.frontend.cepstra import Cepstra
from tdsv.io.records import read_json

KEPT_BYTES = 600_000_000


class _Memory(dict[tuple[object, ...], np.ndarray]):
    """Keeps what fits, for the sets that training passes over many times. Evicting would defeat such passes."""

    size = 0
    kinds: frozenset[object] = frozenset()

    def offer(self, key: tuple[object, ...], array: np.ndarray) -> None:
        """A new kind of array shows that another part has begun to train, so it may take the room of the last."""
        if key[:-1] not in self.kinds:
            self.kinds |= {key[:-1]}
            if self.size > KEPT_BYTES / 3:
                self.clear()
                self.size = 0
        if self.size + array.nbytes < KEPT_BYTES:
            self[key], self.size = array, self.size + array.nbytes


_memory = _Memory()


_latest: dict[tuple[object, ...], np.ndarray] = {}  # of the utterance in hand, which several parts ask for in turn


@dataclass(frozen=True)
class Stored:
    """Supplies the utterances of one set. With `copies`, those of train include the copies that `View` lists."""

    exp: Experiment
    name: str
    remember: bool = False
    copies: bool = False

    def fetch(self, kind: Kind, name: str, utterance: Utterance) -> np.ndarray:
        key = self, kind, name, utterance.key
        if (array := _memory.get(key)) is None:
            if kind in ("statistics", "factors"):
                # What these are computed from is not needed again, and would crowd them out of the memory.
                once = replace(utterance, supplier=replace(self, remember=False)) if self.remember else utterance
                array = _reader(self.exp, self.name, kind, name)(once)
            else:
                array = self._array(kind, name, utterance.key)
            if self.remember:
                _memory.offer(key, array)
        return array

    def cepstra_and_voicing(self, key: str, frontend: str = MAIN) -> tuple[np.ndarray, np.ndarray]:
        raw, voiced = self._array("cepstra", frontend, key), self._array("voiced", MAIN, key)
        if isinstance(self.exp.settings.frontends[frontend], Cepstra) and raw.shape[:1] != voiced.shape:
            self._mismatch(paths.features(self.name, frontend), key, len(raw), len(voiced), stage=1)
        return raw, voiced

    def _array(self, kind: Kind, name: str, key: str) -> np.ndarray:
        if (array := _latest.get((key, self, kind, name))) is None:
            array = self._read(kind, name, key)
            if _latest and next(iter(_latest))[0] != key:
                _latest.clear()
            _latest[key, self, kind, name] = array
        return array

    def _read(self, kind: Kind, name: str, key: str) -> np.ndarray:
        exp = self.exp
        if kind == "frames":
            return exp.settings.frontends[name].process(*self.cepstra_and_voicing(key, name))
        if kind == "speech":
            return self._array("frames", name, key).compress(self._array("voiced", MAIN, key), axis=0)
        if not self.copies:
            return self._by_frame(kind, name, key)
        copy = view(exp, self.name).copies[key]
        source = Stored(exp, paths.NOISY_TRAIN) if copy.noisy and kind != "alignment" else self
        part = copy.cut(source._by_frame, kind, name)
        if kind == "cepstra" and copy.warp != 1:
            return exp.settings.frontends[name].warped(part, exp.settings.audio.rate, copy.warp)
        return part

    def _by_frame(self, kind: Kind, name: str, key: str) -> np.ndarray:
        exp = self.exp
        if kind == "cepstra":
            columns = getattr(exp.settings.frontends[name], "cepstra", None)
            return exp.archive(paths.features(self.name, name), 1, columns)[key]
        voiced = exp.archive(paths.voicing(self.name), 1)[key] > 0.5
        if kind == "voiced":
            return voiced
        alignment = exp.archive(paths.alignments(self.name, name), 3)[key]
        if alignment.shape != voiced.shape:
            self._mismatch(paths.alignments(self.name, name), key, len(alignment), len(voiced), stage=3)
        return alignment.astype(np.int64)

    def _mismatch(self, scp: str, key: str, frames: int, voiced: int, stage: int) -> None:
        raise TdsvError(
            f"{self.exp.root / scp}: {key} has {frames} frames, but {paths.voicing(self.name)} has {voiced}; "
            f"make both with the same window and shift, or run from --stage {stage}"
        )


@cache
def _reader(exp: Experiment, set_name: str, kind: Kind, name: str) -> Callable[[Utterance], np.ndarray]:
    """Of an utterance's statistics or factors. Those that are not stored, nor supplied by the user, are computed."""
    if kind == "statistics":
        scp, stage, collector = paths.statistics(set_name, name), 4, exp.settings.statistics.get(name)
        if collector and not is_stored(exp, collector, scp):
            return exp.load({name: collector}, paths.COLLECTOR, 4)[name].collect
    else:
        scp, stage, system = paths.factors(set_name, name), 6, exp.settings.systems.get(name)
        if system and not is_stored(exp, system, scp):
            trained = exp.load({name: system}, paths.EXTRACTOR, 5)[name]
            return lambda utterance: trained.extract([utterance])[0]
    archive = exp.archive(scp, stage)
    return lambda utterance: archive[utterance.key]


def is_stored(exp: Experiment, part: Any, scp: str) -> bool:
    return part.store or (exp.root / scp).exists()


class View:
    """The usable part of one set. Only train and the out-of-domain set show who speaks.

    Train also holds the copies that the settings ask for, unless it is wanted `as_recorded`.
    """

    def __init__(self, exp: Experiment, name: str, as_recorded: bool = False) -> None:
        self.exp, self.name, self.data = exp, name, exp.data(name)
        self.screening = read_json(exp.needed(paths.screening(name), 2))
        self.copies: dict[str, Augmentation] = {}
        protocol = exp.settings.protocol
        if name == "train" and not as_recorded and (protocol.warps or protocol.crop or protocol.noisy_train):
            length = view(exp, "dev").typical_test_frames() if protocol.crop else math.inf
            frames = {key: self.screening["frames"][key][1] for key in self.data.sources if key not in self.unusable}
            parts = {key: max(1, round(voiced / length)) for key, voiced in frames.items()}
            noisy = view(exp, paths.NOISY_TRAIN).usable_keys() if paths.NOISY_TRAIN in exp.sets.with_audio else []
            noisy_parts = {key: parts[key] for key in noisy if key in parts}
            self.data, self.copies = with_copies(self.data, parts, protocol.warps, noisy_parts)

    def usable_keys(self) -> list[str]:
        return [key for key in self.data.sources if key not in self.unusable]

    def typical_test_frames(self) -> float:
        return median([self.screening["frames"][key][1] for key in self.tests] or [math.inf])

    @cached_property
    def unusable(self) -> dict[str, str]:
        """The reason, by utterance."""
        reasons, misfit = dict(self.screening["unusable"]), self.exp.settings.misfit
        for key in self.data.sources:
            if key not in reasons and (
                reason := misfit(self.screening["frames"][key][1], len(self.data.words.get(key, ())))
            ):
                reasons[key] = reason
        return reasons

    @cached_property
    def models(self) -> list[str]:
        """Those whose takes are all usable."""
        return [model for model, takes in self.data.enroll.items() if not self.unusable.keys() & set(takes)]

    @cached_property
    def tests(self) -> list[str]:
        return [key for key in self.data.tests if key not in self.unusable]

    @cached_property
    def in_use(self) -> list[str]:
        """All of train, and elsewhere the takes and tests."""
        if self.name in ("train", "ood"):
            return list(self.copies) or self.usable_keys()
        return sorted({*self.tests, *(take for model in self.models for take in self.data.enroll[model])})

    def utterances(self, keys: Sequence[str], remember: bool = False) -> list[Utterance]:
        supplier, data, utterances = Stored(self.exp, self.name, remember, bool(self.copies)), self.data, []
        numbers = {word: number for number, word in enumerate(self.exp.corpus["vocabulary"])}
        for key in keys:
            words = () if self.name == "ood" else tuple(numbers[word] for word in data.words.get(key, ()))
            speaker = data.speakers[key] if self.name in ("train", "ood") else ""
            session = data.sessions.get(key, key) if speaker else ""
            utterances.append(Utterance(key, supplier, words, speaker, data.genders.get(speaker, ""), session))
        return utterances

    def enrolments(self) -> list[Enrolment]:
        data, enrolments = self.data, []
        pooled = self.exp.settings.pools_phrases and self.name not in (paths.ONE_PHRASE, paths.SCRAMBLED)
        for models in grouped(self.models, data.pool_of).values():
            keys = list(dict.fromkeys(take for model in models for take in data.enroll[model]))
            takes = dict(zip(keys, self.utterances(keys), strict=True))
            own = {model: [takes[key] for key in data.enroll[model]] for model in models}
            enrolments += speaker_enrolments(own, data.gender_of(models[0]), pooled)
        return enrolments


view = cache(View)
