"""An exported model: the training run's parts, applied to audio with no exp directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tdsv.backends.base import FOLDS
from tdsv.backends.fusion import calibrate
from tdsv.config.settings import Settings
from tdsv.core.trial_blocks import MAX_TESTS
from tdsv.core.utterance import MAIN, Enrolment, Kind, Utterance, speaker_enrolments
from tdsv.core.workload import batches, grouped
from tdsv.errors import Reason
from tdsv.frontend.quality import unusable
from tdsv.inference.model_files import Cohort, ModelFiles
from tdsv.systems.base import Enrolled, Probe


@dataclass(frozen=True)
class Voiceprint:
    """One enrolment under every system. `cohort_scores` are z-norm's: (variants, cohort tests)."""

    gender: str
    lone: bool  # the speaker has no other pass-phrase
    matrices: dict[str, np.ndarray]
    cohort_scores: dict[str, np.ndarray]
    fold: int = FOLDS


@dataclass(eq=False)
class _Computed:
    """Supplies one utterance from its cepstra, computing each array once."""

    settings: Settings
    known: dict[tuple[Kind, str], np.ndarray] = field(default_factory=dict)

    def fetch(self, kind: Kind, name: str, utterance: Utterance) -> np.ndarray:
        if (kind, name) not in self.known:
            self.known[kind, name] = self._compute(kind, name, utterance)
        return self.known[kind, name]

    def _compute(self, kind: Kind, name: str, utterance: Utterance) -> np.ndarray:
        if kind == "voiced":
            raw = utterance.cepstra(self.settings.vad.frontend)
            return np.asarray(self.settings.vad.voiced(raw) if len(raw) else [], bool)
        if kind == "frames":
            return self.settings.frontends[name].process(utterance.cepstra(name), utterance.voiced())
        if kind == "speech":
            return utterance.frames(name)[utterance.voiced()]
        if kind == "alignment":
            return self.settings.alignments[name].align(utterance).astype(np.int64)
        if kind == "statistics":
            return self.settings.statistics[name].collect(utterance)
        return self.settings.systems[name].extract([utterance])[0]


class Model:
    """Read-only once loaded, so several threads can share one."""

    def __init__(self, path: Path) -> None:
        self.files = files = ModelFiles(path)
        self.settings, self.vocabulary = files.settings, files.vocabulary
        self.calibrations, self.extras = files.read_parts()
        self._stacks: dict[tuple[str, str], Any] = {}

    @property
    def threshold(self) -> float:
        return self.settings.decision.threshold_given(self.extras.measured)

    def cepstra(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        frontends, rate = self.settings.frontends, self.settings.audio.rate
        return {name: frontend.raw(samples, rate, frontends[MAIN]) for name, frontend in frontends.items()}

    def utterance(self, key: str, cepstra: Mapping[str, np.ndarray], words: Sequence[str] = ()) -> Utterance:
        supplier = _Computed(self.settings, {("cepstra", name): raw for name, raw in cepstra.items()})
        return Utterance(key, supplier, tuple(map(self.vocabulary.index, words)))

    def with_voicing(self, utterance: Utterance, voiced: np.ndarray) -> Utterance:
        """The same recording, as if the VAD had kept these frames."""
        known: dict[tuple[Kind, str], np.ndarray] = {("voiced", MAIN): voiced}
        known |= {("cepstra", name): utterance.features(name) for name in self.settings.frontends}
        return Utterance(utterance.key, _Computed(self.settings, known), utterance.words)

    def fault(self, utterance: Utterance) -> Reason | None:
        """Why the utterance can be neither enrolled nor scored, if so."""
        voiced, speech = utterance.voiced(), self.settings.speech
        reason = unusable(utterance.cepstra(), voiced, speech.least_seconds, speech.wideband, speech.other_sounds)
        return reason or self.settings.misfit(int(voiced.sum()), len(utterance.words))

    def likelier_gender(self, takes: Sequence[Utterance]) -> str:
        if self.extras.gender_model:
            return "m" if self.extras.gender_model.log_ratio(takes) > 0 else "f"
        return self.extras.genders[0] if self.extras.genders else ""

    def enrolments(self, models: Mapping[str, Sequence[Utterance]], gender: str = "") -> list[Enrolment]:
        """Of one speaker, from each model's takes. Without a gender, each gets the likelier one."""
        enrolments = speaker_enrolments(models, gender, self.settings.pools_phrases)
        return [replace(item, gender=gender or self.likelier_gender(item.speaker_takes)) for item in enrolments]

    def enroll(self, enrolments: Sequence[Enrolment], folds: Sequence[int] = ()) -> list[Voiceprint]:
        """`folds` are for speakers of dev, whom the training run scores without what it learned from them."""
        prints = [
            Voiceprint(item.gender, item.lone, {}, {}, fold)
            for item, fold in zip(enrolments, folds or [FOLDS] * len(enrolments), strict=True)
        ]
        for name, system in self.settings.systems.items():
            for voiceprint, matrix in zip(prints, system.enroll(enrolments), strict=True):
                voiceprint.matrices[name] = np.asarray(matrix, np.float32)
            if self.settings.is_normalised(name):
                for gender, members in grouped(prints, lambda voiceprint: voiceprint.gender).items():
                    scores = self._cohort_scores(name, gender, self.stack(name, members))
                    for number, voiceprint in enumerate(members):
                        voiceprint.cohort_scores[name] = scores[:, number].copy()
        return prints

    def stack(self, name: str, prints: Sequence[Voiceprint]) -> Any:
        return self.settings.systems[name].stack(
            [Enrolled(item.matrices[name], item.gender, item.fold) for item in prints]
        )

    def score(
        self, prints: Sequence[Voiceprint], tests: Sequence[Utterance], model: np.ndarray, test: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Every system's and fusion's scores of the trials (prints[model[i]], tests[test[i]]), all of one gender."""
        scores: dict[str, np.ndarray] = {}
        gender, norm = prints[0].gender, self.settings.score_norm
        for name, system in self.settings.systems.items():
            probes = [
                Probe(np.asarray(matrix, "f4"), item.words)
                for matrix, item in zip(system.extract(tests), tests, strict=True)
            ]
            raw = system.score(self.stack(name, prints), probes)[:, model, test]
            if self.settings.is_normalised(name):
                strings, cohort_strings = [item.words for item in tests], self._cohort(gender).strings
                against_cohort = system.score(self._cohort_stack(name, gender), probes)
                for variant, values in enumerate(raw):
                    own = np.stack([item.cohort_scores[name][variant] for item in prints])
                    moments = norm.test_moments(against_cohort[variant])
                    values[:] = norm.normalised(values, moments, own, cohort_strings, strings, model, test)
            scores |= dict(zip(self.settings.system_scores[name], raw.astype(np.float32), strict=True))
        lone = np.array([item.lone for item in prints])[model]
        return calibrate(self.calibrations, scores, np.full(len(model), gender), lone)

    def _cohort(self, gender: str) -> Cohort:
        return self.extras.cohorts[self.extras.cohort_of[gender]]

    def _cohort_stack(self, name: str, gender: str) -> Any:
        if (name, gender) not in self._stacks:
            models = [Enrolled(matrix, gender) for matrix in self._cohort(gender).models[name]]
            self._stacks[name, gender] = self.settings.systems[name].stack(models)
        return self._stacks[name, gender]

    def _cohort_scores(self, name: str, gender: str, stacked: Any) -> np.ndarray:
        matrices = self.files.read_cohort_tests(self.extras.cohort_of[gender], name)
        probes = [Probe(*pair) for pair in zip(matrices, self._cohort(gender).strings, strict=True)]
        runs = [self.settings.systems[name].score(stacked, run) for run in batches(probes, MAX_TESTS)]
        return np.concatenate(runs, axis=2).astype(np.float32)
