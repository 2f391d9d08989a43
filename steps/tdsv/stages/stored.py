"""Utterances and enrolments whose arrays are read from an experiment's archives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from tdsv.errors import TdsvError
from tdsv.runner.stamps import read_json
from tdsv.stages import paths
from tdsv.stages.experiment import Experiment
from tdsv.stages.protocols import ONE_PHRASE
from tdsv.utterance import MAIN, Enrolment, Kind, Utterance
from tdsv.workload import grouped

KEPT_BYTES = 600_000_000


class _Memory(dict[tuple[object, ...], np.ndarray]):
    """Keeps what fits, for the sets that training passes over many times. Evicting would defeat such passes."""

    size = 0

    def offer(self, key: tuple[object, ...], array: np.ndarray) -> None:
        if self.size + array.nbytes < KEPT_BYTES:
            self[key], self.size = array, self.size + array.nbytes


_memory = _Memory()


@dataclass(frozen=True)
class Stored:
    """Supplies the utterances of one set."""

    exp: Experiment
    name: str
    remember: bool = False

    def fetch(self, kind: Kind, name: str, utterance: Utterance) -> np.ndarray:
        key = self, kind, name, utterance.key
        if (array := _memory.get(key)) is None:
            array = self._read(kind, name, utterance.key)
            if self.remember:
                _memory.offer(key, array)
        return array

    def cepstra_and_voicing(self, key: str, frontend: str = MAIN) -> tuple[np.ndarray, np.ndarray]:
        raw, voiced = self._read("cepstra", frontend, key), self._read("voiced", MAIN, key)
        if len(raw) != len(voiced) or voiced.ndim != 1:
            self._mismatch(paths.cepstra(self.name, frontend), key, len(raw), len(voiced), stage=1)
        return raw, voiced

    def _read(self, kind: Kind, name: str, key: str) -> np.ndarray:
        exp = self.exp
        if kind == "cepstra":
            return exp.archive(paths.cepstra(self.name, name), 1, exp.settings.frontends[name].cepstra)[key]
        if kind == "voiced":
            return exp.archive(paths.voicing(self.name), 1)[key] > 0.5
        if kind in ("frames", "speech"):
            raw, voiced = self.cepstra_and_voicing(key, name)
            frames = exp.settings.frontends[name].process(raw, voiced)
            return frames if kind == "frames" else frames[voiced]
        if kind == "alignment":
            alignment, frames = exp.archive(paths.alignments(self.name, name), 3)[key], self._read("voiced", MAIN, key)
            if alignment.shape != frames.shape:
                self._mismatch(paths.alignments(self.name, name), key, len(alignment), len(frames), stage=3)
            return alignment.astype(np.int64)
        if kind == "statistics":
            return exp.archive(paths.statistics(self.name, name), 4)[key]
        return exp.archive(paths.factors(self.name, name), 6)[key]

    def _mismatch(self, scp: str, key: str, frames: int, voiced: int, stage: int) -> None:
        raise TdsvError(
            f"{self.exp.root / scp}: {key} has {frames} frames, but {paths.voicing(self.name)} has {voiced}; "
            f"make both with the same window and shift, or run from --stage {stage}"
        )


class View:
    """The usable part of one set. Only train and the out-of-domain set show who speaks."""

    def __init__(self, exp: Experiment, name: str) -> None:
        self.exp, self.name, self.data = exp, name, exp.data(name)
        self.screening = read_json(exp.needed(paths.screening(name), 2)) or {}

    @cached_property
    def unusable(self) -> dict[str, str]:
        """The reason, by utterance."""
        reasons, too_short = dict(self.screening["unusable"]), self.exp.settings.too_short
        for key in self.data.sources:
            if key not in reasons and (
                reason := too_short(self.screening["frames"][key][1], len(self.data.words.get(key, ())))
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
            return [key for key in self.data.sources if key not in self.unusable]
        return sorted({*self.tests, *(take for model in self.models for take in self.data.enroll[model])})

    def utterances(self, keys: Sequence[str], remember: bool = False) -> list[Utterance]:
        supplier, data, utterances = Stored(self.exp, self.name, remember), self.data, []
        numbers = {word: number for number, word in enumerate(self.exp.corpus["vocabulary"])}
        for key in keys:
            words = () if self.name == "ood" else tuple(numbers[word] for word in data.words.get(key, ()))
            speaker = data.speakers[key] if self.name in ("train", "ood") else ""
            session = data.sessions.get(key, key) if speaker else ""
            utterances.append(Utterance(key, supplier, words, speaker, data.genders.get(speaker, ""), session))
        return utterances

    def enrolments(self) -> list[Enrolment]:
        settings, data = self.exp.settings, self.data
        pooled = settings.pools_phrases and self.name != ONE_PHRASE
        enrolments = []
        for models in grouped(self.models, data.speaker_of if pooled else str).values():
            keys = list(dict.fromkeys(take for model in models for take in data.enroll[model]))
            takes = dict(zip(keys, self.utterances(keys), strict=True))
            for model in models:
                own = [takes[key] for key in data.enroll[model]]
                enrolments.append(Enrolment(model, own, list(takes.values()), data.gender_of(model)))
        return enrolments


view = cache(View)
