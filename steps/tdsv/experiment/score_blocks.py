"""Scores of stored models against stored tests, a block at a time, in jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from tdsv.backends.base import FOLDS
from tdsv.core.workload import grouped
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import is_stored, view
from tdsv.systems.base import Enrolled, Probe, System


@dataclass(frozen=True)
class Side:
    """Models or tests of one set. A cohort's models are scored under the claimed speaker's `gender`."""

    set: str
    keys: tuple[str, ...]
    gender: str = ""


@dataclass(frozen=True)
class ScoreBlock:
    """`keep` reduces the (variants, models, tests) scores to what is wanted of them."""

    system: str
    models: Side
    tests: Side
    keep: Callable[[np.ndarray], np.ndarray] = np.asarray


def score_blocks(exp: Experiment, blocks: Sequence[ScoreBlock]) -> list[np.ndarray]:
    """Where tests must be extracted first, the blocks that share them go to one job."""
    systems = exp.settings.systems
    groups = list(grouped(blocks, lambda one: one if systems[one.system].store else (one.system, one.tests)).values())
    results = exp.workload(groups).map(partial(_score, exp))
    scores = dict(zip(chain(*groups), chain(*results), strict=True))
    return [scores[block] for block in blocks]


def enrolled(exp: Experiment, system: str, side: Side) -> list[Enrolled]:
    data, archive = view(exp, side.set).data, exp.archive(paths.models(side.set, system), 6)
    folds = dev_folds(exp) if side.set.startswith("dev") else {}
    return [
        Enrolled(archive[key], side.gender or data.gender_of(key), folds.get(data.speaker_of(key), FOLDS))
        for key in side.keys
    ]


def probes(exp: Experiment, name: str, system: System, side: Side) -> list[Probe]:
    tests = view(exp, side.set).utterances(side.keys)
    stored = is_stored(exp, system, paths.factors(side.set, name))
    matrices = [test.factors(name) for test in tests] if stored else system.extract(tests)
    return [Probe(np.asarray(matrix, np.float32), test.words) for matrix, test in zip(matrices, tests, strict=True)]


@lru_cache(1)
def dev_folds(exp: Experiment) -> dict[str, int]:
    """Speakers take turns, a gender at a time, so that each fold holds both."""
    dev = exp.data("dev")
    speakers = sorted(set(dev.speakers.values()), key=lambda speaker: (dev.genders.get(speaker, ""), speaker))
    return {speaker: number % FOLDS for number, speaker in enumerate(speakers)}


_stacked: dict[tuple[Experiment, str, Side], Any] = {}  # the latest: neighbouring blocks share their models


def _score(exp: Experiment, blocks: Sequence[ScoreBlock]) -> list[np.ndarray]:
    """Of blocks with the same system and tests."""
    name, results = blocks[0].system, []
    system = exp.system(name, paths.SCORER, 7)
    tests = probes(exp, name, system, blocks[0].tests)
    for block in blocks:
        if (key := (exp, name, block.models)) not in _stacked:
            _stacked.clear()
            _stacked[key] = system.stack(enrolled(exp, name, block.models))
        results.append(block.keep(np.asarray(system.score(_stacked[key], tests), np.float32)))
    return results
