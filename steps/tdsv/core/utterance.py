"""What systems are given: utterances, enrolments, and the training set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from tdsv.core.workload import MapJobs, Workload, batches, in_process
from tdsv.parts import MAIN

T = TypeVar("T")
Kind = Literal["cepstra", "voiced", "frames", "speech", "alignment", "statistics", "factors"]


class Supplier(Protocol):
    """Where an utterance's arrays come from: the recipe reads archives, and the verifier computes them."""

    def fetch(self, kind: Kind, name: str, utterance: "Utterance") -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Utterance:
    """One recording. `words` index the vocabulary: a test's prompt, or else the text. Tests have no speaker."""

    key: str
    supplier: Supplier
    words: tuple[int, ...] = ()
    speaker: str = ""
    gender: str = ""
    session: str = ""

    def features(self, frontend: str) -> np.ndarray:
        """What a front end computed: a vector, or a matrix with a row a frame."""
        return self.supplier.fetch("cepstra", frontend, self)

    def cepstra(self, frontend: str = MAIN) -> np.ndarray:
        """The features of a cepstral front end: (frames, cepstra), with the log energy in column 0."""
        return self.features(frontend)

    def voiced(self) -> np.ndarray:
        """(frames,) booleans."""
        return self.supplier.fetch("voiced", MAIN, self)

    def frames(self, frontend: str = MAIN) -> np.ndarray:
        """(frames, dimension), with deltas and normalised."""
        return self.supplier.fetch("frames", frontend, self)

    def speech(self, frontend: str = MAIN) -> np.ndarray:
        """The voiced rows of `frames`."""
        return self.supplier.fetch("speech", frontend, self)

    def alignment(self, name: str) -> np.ndarray:
        """(frames,) states, 0 for silence."""
        return self.supplier.fetch("alignment", name, self)

    def statistics(self, name: str) -> np.ndarray:
        """A row a visited component: word, component, count, first-order sums."""
        return self.supplier.fetch("statistics", name, self)

    def factors(self, system: str) -> np.ndarray:
        """What the system's `extract` returned."""
        return self.supplier.fetch("factors", system, self)


@dataclass(frozen=True, eq=False)
class Enrolment:
    """The takes of one model. `speaker_takes` adds those of the speaker's other pass-phrases."""

    key: str
    takes: Sequence[Utterance]
    speaker_takes: Sequence[Utterance]
    gender: str = ""

    @property
    def lone(self) -> bool:
        """Whether no other pass-phrase helps it."""
        return len(self.takes) == len(self.speaker_takes)


def speaker_enrolments(models: Mapping[str, Sequence[Utterance]], gender: str, pooled: bool) -> list[Enrolment]:
    """Of one speaker, from each model's takes. `pooled` lets the models learn from one another's takes too."""
    everything = list(dict.fromkeys(take for takes in models.values() for take in takes))
    return [Enrolment(name, takes, everything if pooled else takes, gender) for name, takes in models.items()]


@dataclass(frozen=True)
class TrainingData:
    """The usable training utterances, and the parts that earlier stages trained, by name."""

    utterances: Sequence[Utterance]
    vocabulary_size: int = 0
    ood: Sequence[Utterance] = ()
    ubms: Mapping[str, Any] = field(default_factory=dict)
    alignments: Mapping[str, Any] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    map_jobs: MapJobs = field(default=in_process)

    def workload(self, items: Sequence[T], block_size: int) -> Workload[list[T]]:
        return Workload(batches(items, block_size), self.map_jobs)
