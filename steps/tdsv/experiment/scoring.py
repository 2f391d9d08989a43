"""Stage 7: train the back ends, and score the trials."""

from functools import partial

import numpy as np

from tdsv.core.trial_blocks import trial_blocks
from tdsv.core.trials import GENUINE, SLY
from tdsv.core.workload import batches, grouped, spread
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import ScoreBlock, Side, dev_folds, enrolled, probes, score_rectangles
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.systems.base import LabelledTrials, System

PANEL_SPEAKERS, PANEL_MODELS, PANEL_TESTS, MAX_PANELS = 10, 30, 600, 10
MAX_PAIRED_TESTS = 10_000


def score_trials(exp: Experiment) -> None:
    exp.workload(list(exp.settings.systems)).map(partial(_train_backend, exp))
    covers, rectangles = {}, []
    for name in exp.trial_sets:
        part = trial_view(exp, name)
        covers[name] = list(trial_blocks(part.trials.model, part.trials.test, part.usable, part.model_genders))
    for system in exp.settings.systems:
        for name, cover in covers.items():
            trials = exp.trials(name)
            for tile in cover:
                models, tests = tuple(trials.models[i] for i in tile.models), tuple(trials.tests[i] for i in tile.tests)
                rectangles.append(ScoreBlock(system, Side(name, models), Side(name, tests), partial(_pick, tile.cells)))
    results = score_rectangles(exp, rectangles)[::-1]
    for names in exp.settings.system_scores.values():
        for name, cover in covers.items():
            scores = np.zeros((len(names), len(exp.trials(name))), np.float32)
            for tile in cover:
                scores[:, tile.trials] = results.pop()
            for score, values in zip(names, scores, strict=True):
                trial_view(exp, name).write(paths.raw_scores(name, score), values)


def _pick(cells: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return scores.reshape(len(scores), -1)[:, cells]


def _train_backend(exp: Experiment, name: str) -> None:
    system = exp.system(name, paths.EXTRACTOR, 5)
    if type(system).train_backend is not System.train_backend:
        system.train_backend(_train_panels(exp, name, system), _dev_panels(exp, name, system))
    exp.save(paths.SCORER.format(name), system)


def _train_panels(exp: Experiment, name: str, system: System) -> list[LabelledTrials]:
    """A panel a speaker, whose targets pair each model with the tests of other sessions, if there are any."""
    train, panels = view(exp, "train"), []
    data, tests = train.data, grouped(spread(train.tests, MAX_PAIRED_TESTS), train.data.speakers.__getitem__)
    for speaker, models in grouped(train.models, data.speaker_of).items():
        keys = tuple(tests.get(speaker, ()))
        sessions = [{data.sessions.get(take, take) for take in data.enroll[model]} for model in models]
        apart = np.array([[data.sessions.get(key, key) not in own for key in keys] for own in sessions], bool)
        sides = enrolled(exp, name, Side("train", tuple(models))), probes(exp, name, system, Side("train", keys))
        panels.append(LabelledTrials(*sides, apart | ~apart.any(), np.zeros_like(apart), np.zeros(len(keys), int)))
    if not any(panel.targets.any() for panel in panels):
        raise TdsvError(
            f"train: no speaker has both an enrolment and another usable utterance, which {name} learns from"
        )
    return panels


def _dev_panels(exp: Experiment, name: str, system: System) -> list[LabelledTrials]:
    """Dev's right-text trials among a few speakers of one gender at a time."""
    dev, trials, panels = view(exp, "dev"), exp.trials("dev"), []
    data = dev.data
    genders = grouped(sorted({data.speaker_of(model) for model in dev.models}), lambda one: data.genders.get(one, ""))
    groups = [set(group) for speakers in genders.values() for group in batches(speakers, PANEL_SPEAKERS)]
    usable, listed = set(dev.models), set(trials.models)
    for group in spread(groups, MAX_PANELS):
        models = spread([key for key in sorted(usable & listed) if data.speaker_of(key) in group], PANEL_MODELS)
        tests = spread([key for key in dev.tests if data.speakers[key] in group], PANEL_TESTS)
        row, column = _places(trials.models, models)[trials.model], _places(trials.tests, tests)[trials.test]
        inside, kinds = (row >= 0) & (column >= 0), np.full((len(models), len(tests)), -1)
        kinds[row[inside], column[inside]] = trials.kind[inside]
        sides = enrolled(exp, name, Side("dev", tuple(models))), probes(exp, name, system, Side("dev", tuple(tests)))
        folds = np.array([dev_folds(exp)[data.speakers[key]] for key in tests], int)
        panels.append(LabelledTrials(*sides, kinds == GENUINE, kinds == SLY, folds))
    return panels


def _places(names: list[str], chosen: list[str]) -> np.ndarray:
    """Each name's place among the chosen, or -1."""
    places = {name: place for place, name in enumerate(chosen)}
    return np.array([places.get(name, -1) for name in names], np.int32)
