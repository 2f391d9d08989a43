"""The digit paper's JFA systems: a choice of statistics, of factors, and of back end."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from tdsv.backends.base import Backend, Pairs
from tdsv.backends.jdb import Jdb
from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import batches, grouped
from tdsv.kernels.vectors import unit_vector
from tdsv.models.gmm import Gmm
from tdsv.models.jfa import Jfa, JfaSums
from tdsv.models.statistics import COMPONENT, VALUES, WORD
from tdsv.models.subspace import Subspace
from tdsv.parts import learned, setting
from tdsv.systems.base import Enrolled, LabelledTrials, Probe, System

log = logging.getLogger(__name__)

BLOCK = 600  # utterances, in whole speakers
EXTRACTED_AT_ONCE = 128
UTTERANCES_PER_RANK, CLASSES_PER_RANK = 8, 2  # each dimension of U, and of V, needs so much data
SPEAKERS_PER_RANK = 2.5  # of a channel rank that grows


@dataclass(frozen=True)
class _Stack:
    """Models that are ready to score: by word, the positions of those that enrolled it, and each back end's side."""

    count: int
    by_word: dict[int, tuple[np.ndarray, list[np.ndarray]]]


@dataclass
class JfaSystem(System):
    """`also` names further back ends on the same factors, each scoring as a variant.

    `ood_statistics` trains the model on the out-of-domain set, without segmentation (equation 7).
    """

    statistics: str = "ubm"
    factors: Literal["z", "y"] = "z"
    local: bool = False
    ood_statistics: str | None = None
    relevance: float = setting(2.0, 1e-3)
    channel_rank: int = setting(100, 1, 1000)
    max_channel_rank: int = setting(0, 0, 1000)  # to which the rank grows, where train has speakers enough
    speaker_rank: int = setting(300, 1, 1000)
    iterations: int = setting(5, 1, 1000)
    backend: Backend = field(default_factory=Jdb)
    also: dict[str, Backend] = field(default_factory=dict)
    jfa: Jfa = learned()
    centres: np.ndarray = learned()  # (words, components, dimension); zero for global vectors

    @property
    def variants(self) -> tuple[str, ...]:
        return ("", *self.also)

    @property
    def learns_from_trials(self) -> bool:
        extended = type(self).train_backend is not JfaSystem.train_backend
        return extended or self.local or any(type(one).train is not Backend.train for one in self._backends)

    @property
    def _backends(self) -> list[Backend]:
        return [self.backend, *self.also.values()]

    def train(self, training: TrainingData) -> None:
        collector = training.statistics[self.statistics]
        if self.ood_statistics:
            ubm = training.ubms[training.statistics[self.ood_statistics].ubm]
            jfa = self._fit(training, training.ood, self.ood_statistics, ubm.ood or ubm.gmm(), local=False)
            self.jfa = replace(jfa, gmm=collector.gmm, local=self.local)
        else:
            self.jfa = self._fit(training, training.utterances, self.statistics, collector.gmm, self.local)
        shape = (1, self.jfa.speaker.rank) if self.jfa.speaker else self.jfa.gmm.means.shape
        self.centres = np.zeros((training.vocabulary_size if self.local else 1, *shape), np.float32)

    def extract(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        return self._extract([[utterance] for utterance in utterances])

    def enroll(self, enrolments: Sequence[Enrolment]) -> list[np.ndarray]:
        groups = list(dict.fromkeys(tuple(enrolment.speaker_takes) for enrolment in enrolments))
        factors = dict(zip(groups, self._extract(groups), strict=True))  # a speaker's pass-phrases share theirs
        return [factors[tuple(enrolment.speaker_takes)] for enrolment in enrolments]

    def train_backend(self, train: Sequence[LabelledTrials], dev: Sequence[LabelledTrials]) -> None:
        if self.local:
            self.centres = self._word_means([item for group in train for item in group.vectors])
        for backend in self._backends:
            backend.train(len(self.centres), partial(self._pairs, train), partial(self._pairs, dev))

    def stack(self, models: Sequence[Enrolled]) -> _Stack:
        folds, by_word = np.array([model.fold for model in models]), {}
        for word in range(len(self.centres)):
            model_rows, vectors = self._vectors(models, word)
            if len(model_rows):
                sides = [backend.model_side(vectors, word, folds[model_rows]) for backend in self._backends]
                by_word[word] = model_rows, [side.reshape(len(model_rows), -1) for side in sides]
        return _Stack(len(models), by_word)

    def score(self, models: _Stack, tests: Sequence[Probe]) -> np.ndarray:
        """Equation 10, divided by the test's number of words. A word that the enrolment lacks adds nothing."""
        scores = np.zeros((len(self._backends), models.count, len(tests)), np.float32)
        for word, (model_rows, sides) in models.by_word.items():
            test_rows, vectors = self._vectors(tests, word)
            for total, backend, side in zip(scores, self._backends, sides, strict=True):
                if len(test_rows):
                    total[np.ix_(model_rows, test_rows)] += (
                        side @ backend.test_side(vectors).reshape(len(test_rows), -1).T
                    )
        return scores / np.array([len(set(test.words)) if self.local else 1 for test in tests], "f4")

    def _fit(self, training: TrainingData, utterances: Sequence[Utterance], name: str, gmm: Gmm, local: bool) -> Jfa:
        speakers = list(grouped(utterances, lambda utterance: utterance.speaker).values())
        wanted = max(self.channel_rank, min(self.max_channel_rank, int(len(speakers) / SPEAKERS_PER_RANK)))
        rank = _supported_rank("channel", wanted, (len(utterances) - len(speakers)) // UTTERANCES_PER_RANK)
        channel, speaker = Subspace.random(gmm.means.shape, rank, seed=0), None
        if self.factors == "y":
            classes = len(speakers) * (training.vocabulary_size if local else 1)
            rank = _supported_rank("speaker", self.speaker_rank, classes // CLASSES_PER_RANK)
            speaker = Subspace.random(gmm.means.shape, rank, seed=1)
        jfa = Jfa(gmm, channel, speaker, self.relevance, local)
        workload = training.workload(speakers, max(1, BLOCK * len(speakers) // len(utterances)))
        for _ in range(self.iterations):
            jfa = jfa.m_step(workload.sum(partial(_e_step_block, jfa, name)))
        return jfa

    def _extract(self, groups: Sequence[Sequence[Utterance]]) -> list[np.ndarray]:
        runs = batches(groups, EXTRACTED_AT_ONCE)
        return [factors for run in runs for factors in self.jfa.extract(_statistics(run, self.statistics))]

    def _word_means(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        sums, counts = np.zeros(self.centres.shape), np.zeros(len(self.centres))
        for matrix in matrices:
            words = matrix[:, WORD].astype(int)
            sums[words, matrix[:, COMPONENT].astype(int)] += matrix[:, VALUES]
            counts[words] += 1
        return (sums / counts.clip(1)[:, None, None]).astype(np.float32)

    def _vectors(self, items: Sequence[Enrolled | Probe], word: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the items that hold the word, and their vectors, centred and length-normalised (III-C)."""
        vectors, rows = np.empty((len(items), *self.centres.shape[1:]), np.float32), list[int]()
        for number, item in enumerate(items):
            if unit_vector(item.matrix, word, self.centres[word], vectors[len(rows)]):
                rows.append(number)
        return np.array(rows, int), vectors[: len(rows)]

    def _pairs(self, groups: Sequence[LabelledTrials], word: int) -> Iterator[Pairs]:
        for group in groups:
            (model_rows, models), (test_rows, tests) = (
                self._vectors(group.models, word),
                self._vectors(group.tests, word),
            )
            if len(model_rows) and len(test_rows):
                both, folds = np.ix_(model_rows, test_rows), np.array([group.models[row].fold for row in model_rows])
                yield Pairs(
                    models, tests, group.targets[both], group.nontargets[both], folds, group.test_folds[test_rows]
                )


def _supported_rank(name: str, rank: int, max_rank: int) -> int:
    if max_rank < rank:
        log.info(f"the {name} rank shrinks from {rank} to {max(max_rank, 1)}, which is what the data supports")
    return max(1, min(rank, max_rank))


def _statistics(groups: Sequence[Sequence[Utterance]], name: str) -> list[list[np.ndarray]]:
    return [[utterance.statistics(name) for utterance in group] for group in groups]


def _e_step_block(jfa: Jfa, name: str, speakers: Sequence[Sequence[Utterance]]) -> JfaSums:
    return jfa.e_step(_statistics(speakers, name))
