"""Stage 8: s-norm against cohorts of train's models and tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdsv.backends.snorm import ScoreNorm, symmetric
from tdsv.core.trial_blocks import MAX_MODELS, MAX_TESTS, renumbered
from tdsv.core.workload import batches, spread
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import ScoreBlock, Side, score_rectangles
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view

MIN_COHORT = 2


@dataclass(frozen=True)
class _Group:
    """A set's usable trials of one claimed gender. `models` and `tests` number the names that occur in them."""

    set: str
    gender: str
    rows: np.ndarray
    models: np.ndarray
    tests: np.ndarray


def normalise_scores(exp: Experiment) -> None:
    settings = exp.settings
    systems = [name for name in settings.systems if settings.is_normalised(name)]
    if not systems:
        print("  nothing to normalise: the scores are copied")
    groups = [group for name in exp.trial_sets for group in _groups(exp, name)] if systems else []
    plans = {(system, i): _rectangles(exp, system, group) for system in systems for i, group in enumerate(groups)}
    wanted = [rectangle for by_test, by_model in plans.values() for row in (by_test, *by_model) for rectangle in row]
    results = dict(zip(wanted, score_rectangles(exp, wanted), strict=True))
    for system, names in settings.system_scores.items():
        for name in exp.trial_sets:
            part = trial_view(exp, name)
            for variant, score in enumerate(names):
                values = part.read(paths.raw_scores(name, score), 7)
                for i, group in enumerate(groups):
                    if group.set == name and system in systems:
                        by_test, by_model = plans[system, i]
                        test_moments = np.hstack([results[rectangle][variant] for rectangle in by_test])
                        cohort_scores = np.block(
                            [[results[rectangle][variant] for rectangle in row] for row in by_model]
                        )
                        _normalise(exp, group, values, test_moments, cohort_scores)
                part.write(paths.scores(name, score), values)


def cohort(exp: Experiment, gender: str) -> tuple[Side, Side]:
    """Train's models and tests of the gender. All of train stands in for a gender that it lacks."""
    train, norm = view(exp, "train"), exp.settings.score_norm
    for wanted in gender if norm.by_gender else "", "":
        models = [key for key in train.models if wanted in ("", train.data.gender_of(key))]
        tests = [key for key in train.tests if wanted in ("", train.data.genders.get(train.data.speakers[key]))]
        if min(len(models), len(tests)) >= MIN_COHORT:
            return Side("train", tuple(spread(models, norm.most_models)), gender), Side(
                "train", tuple(spread(tests, norm.most_tests))
            )
    raise TdsvError("train: has too few speakers and utterances for a cohort; add some, or --set score_norm.kind=none")


def _groups(exp: Experiment, name: str) -> Iterator[_Group]:
    part = trial_view(exp, name)
    for gender in np.unique(part.model_genders).tolist():
        rows = np.flatnonzero(part.usable & (part.model_genders == gender)[part.trials.model]).astype(np.int32)
        if len(rows):
            sides = (renumbered(side[rows])[0] for side in (part.trials.model, part.trials.test))
            yield _Group(name, gender, rows, *sides)


def _rectangles(exp: Experiment, system: str, group: _Group) -> tuple[list[ScoreBlock], list[list[ScoreBlock]]]:
    """t-norm's: the cohort's models by the group's tests. z-norm's: the group's models by the cohort's tests."""
    trials, (cohort_models, cohort_tests) = exp.trials(group.set), cohort(exp, group.gender)
    moments = partial(_test_moments, exp.settings.score_norm)
    by_test = [
        ScoreBlock(system, cohort_models, Side(group.set, tuple(tests)), moments)
        for tests in batches([trials.tests[i] for i in group.tests], MAX_TESTS)
    ]
    by_model = [
        [
            ScoreBlock(system, Side(group.set, tuple(models)), Side("train", tuple(tests)))
            for tests in batches(cohort_tests.keys, MAX_TESTS)
        ]
        for models in batches([trials.models[i] for i in group.models], MAX_MODELS)
    ]
    return by_test, by_model


def _test_moments(norm: ScoreNorm, scores: np.ndarray) -> np.ndarray:
    return np.stack([norm.test_moments(variant) for variant in scores])


def _normalise(
    exp: Experiment, group: _Group, values: np.ndarray, test_moments: np.ndarray, cohort_scores: np.ndarray
) -> None:
    trials, train = exp.trials(group.set), view(exp, "train")
    cohort_strings = [test.words for test in train.utterances(cohort(exp, group.gender)[1].keys)]
    strings = [test.words for test in view(exp, group.set).utterances([trials.tests[i] for i in group.tests])]
    model, test = (renumbered(side[group.rows])[1] for side in (trials.model, trials.test))
    model_moments = exp.settings.score_norm.model_moments(cohort_scores, cohort_strings, strings, model, test)
    values[group.rows] = symmetric(values[group.rows], model_moments, test_moments[:, test])
