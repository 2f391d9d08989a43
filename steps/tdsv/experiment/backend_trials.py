"""The trials of train and dev that back ends learn from."""

import numpy as np

from tdsv.core.trials import GENUINE, SLY
from tdsv.core.workload import batches, grouped, spread
from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import Side, dev_folds, enrolled, probes
from tdsv.experiment.sets import view
from tdsv.systems.base import LabelledTrials, System

GROUP_SPEAKERS, GROUP_MODELS, GROUP_TESTS, MAX_GROUPS = 10, 30, 600, 10  # of dev
MAX_PAIRED_TESTS = 10_000  # of train


def train_trials(exp: Experiment, name: str, system: System) -> list[LabelledTrials]:
    """Target trials, a speaker at a time: each model with the tests of other sessions, if there are any."""
    train, labelled = view(exp, "train"), []
    data, tests = train.data, grouped(spread(train.tests, MAX_PAIRED_TESTS), train.data.speakers.__getitem__)
    for speaker, models in grouped(train.models, data.speaker_of).items():
        keys = tuple(tests.get(speaker, ()))
        sessions = [{data.sessions.get(take, take) for take in data.enroll[model]} for model in models]
        apart = np.array([[data.sessions.get(key, key) not in own for key in keys] for own in sessions], bool)
        sides = enrolled(exp, name, Side("train", tuple(models))), probes(exp, name, system, Side("train", keys))
        labelled.append(LabelledTrials(*sides, apart | ~apart.any(), np.zeros_like(apart), np.zeros(len(keys), int)))
    if not any(own.targets.any() for own in labelled):
        raise TdsvError(
            f"train: no speaker has both an enrolment and another usable utterance, which {name} learns from"
        )
    return labelled


def dev_trials(exp: Experiment, name: str, system: System) -> list[LabelledTrials]:
    """Dev's right-text trials among a few speakers of one gender at a time."""
    dev, trials, labelled = view(exp, "dev"), exp.trials("dev"), []
    data = dev.data
    genders = grouped(sorted({data.speaker_of(model) for model in dev.models}), lambda one: data.genders.get(one, ""))
    groups = [set(group) for speakers in genders.values() for group in batches(speakers, GROUP_SPEAKERS)]
    usable, listed = set(dev.models), set(trials.models)
    for group in spread(groups, MAX_GROUPS):
        models = spread([key for key in sorted(usable & listed) if data.speaker_of(key) in group], GROUP_MODELS)
        tests = spread([key for key in dev.tests if data.speakers[key] in group], GROUP_TESTS)
        row, column = _places(trials.models, models)[trials.model], _places(trials.tests, tests)[trials.test]
        inside, kinds = (row >= 0) & (column >= 0), np.full((len(models), len(tests)), -1)
        kinds[row[inside], column[inside]] = trials.kind[inside]
        sides = enrolled(exp, name, Side("dev", tuple(models))), probes(exp, name, system, Side("dev", tuple(tests)))
        folds = np.array([dev_folds(exp)[data.speakers[key]] for key in tests], int)
        labelled.append(LabelledTrials(*sides, kinds == GENUINE, kinds == SLY, folds))
    return labelled


def _places(names: list[str], chosen: list[str]) -> np.ndarray:
    """Each name's place among the chosen, or -1."""
    places = {name: place for place, name in enumerate(chosen)}
    return np.array([places.get(name, -1) for name in names], np.int32)
