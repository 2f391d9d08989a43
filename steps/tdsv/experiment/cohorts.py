"""s-norm's cohorts, which are models and tests of train, and the blocks of scores against them."""

import logging
from collections import Counter
from functools import cache, partial

import numpy as np

from tdsv.backends.snorm import ScoreNorm, Words
from tdsv.config.settings import Settings
from tdsv.core.trial_blocks import MAX_MODELS, MAX_TESTS, renumbered
from tdsv.core.workload import batches, spread
from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import ScoreBlock, Side, enrolled, probes
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.inference.model_files import Cohort, CohortTests

log = logging.getLogger(__name__)
MIN_COHORT = 2


@cache
def cohort(exp: Experiment, gender: str) -> tuple[Side, Side]:
    """Train's models and tests of the gender. All of train stands in for a gender that it lacks."""
    train, norm = view(exp, "train"), exp.settings.score_norm
    for wanted in gender if norm.by_gender else "", "":
        models = [key for key in train.models if wanted in ("", train.data.gender_of(key))]
        tests = [key for key in train.tests if wanted in ("", train.data.genders.get(train.data.speakers[key]))]
        if _shared_prompts(exp):
            # Where each speaker says the same strings in turn, even steps would skip some strings altogether.
            tests.sort(key=train.data.words.__getitem__)
        if min(len(models), len(tests)) >= MIN_COHORT:
            models, tests = spread(models, norm.most_models), spread(tests, norm.most_tests)
            return Side("train", tuple(models), gender), Side("train", tuple(tests))
    raise TdsvError("train: has too few speakers and utterances for a cohort; add some, or --set score_norm.kind=none")


def note_fallbacks(exp: Experiment) -> None:
    """Say when Type II has too few cohort tests of a prompt, in a corpus whose train says dev's prompts."""
    norm, words, prompts = exp.settings.score_norm, view(exp, "train").data.words, _shared_prompts(exp)
    for gender in np.unique(trial_view(exp, "dev").model_genders).tolist() if norm.kind == "II" and prompts else ():
        counts = Counter(words[key] for key in cohort(exp, gender)[1].keys)
        if lacking := sum(counts[prompt] < norm.least_same_string for prompt in prompts):
            log.warning(
                f"Type II{f', gender {gender}' * bool(gender)}: {lacking} of {len(prompts)} prompts have under "
                f"{norm.least_same_string} cohort tests, so their means are put together from their words"
            )


@cache
def _shared_prompts(exp: Experiment) -> set[tuple[str, ...]]:
    """Dev's prompts, if train's tests say most of them, as in RSR2015."""
    prompts, said = (
        {data.words[key] for key in data.tests if key in data.words} for data in map(exp.data, ("dev", "train"))
    )
    return prompts if 2 * len(prompts & said) > len(prompts) else set()


class CohortTrials:
    """The usable trials of one set and claimed gender, and the blocks that normalise one system's scores of them."""

    @classmethod
    def by_gender(cls, exp: Experiment, system: str, name: str) -> list["CohortTrials"]:
        part = trial_view(exp, name)
        genders = np.unique(part.model_genders[renumbered(part.trials.model[part.usable])[0]]).tolist()
        return [cls(exp, system, name, gender) for gender in genders]

    def __init__(self, exp: Experiment, system: str, name: str, gender: str) -> None:
        self.exp, self.name, self.gender, trials = exp, name, gender, exp.trials(name)
        self.rows = _rows(exp, name, gender)
        models = [trials.models[i] for i in renumbered(trials.model[self.rows])[0]]
        self.tests = [trials.tests[i] for i in renumbered(trials.test[self.rows])[0]]
        cohort_models, cohort_tests = cohort(exp, gender)
        moments = partial(_test_moments, exp.settings.score_norm)
        self.t_norm = [
            ScoreBlock(system, cohort_models, Side(name, tuple(tests)), moments)
            for tests in batches(self.tests, MAX_TESTS)
        ]
        columns = [Side("train", tuple(tests)) for tests in batches(cohort_tests.keys, MAX_TESTS)]
        self.z_norm = [
            [ScoreBlock(system, Side(name, tuple(some)), tests) for tests in columns]
            for some in batches(models, MAX_MODELS)
        ]
        self.blocks = [*self.t_norm, *(block for row in self.z_norm for block in row)]

    def strings(self) -> tuple[list[Words], list[Words]]:
        """Of the cohort's tests, and of the set's."""
        theirs = view(self.exp, "train").utterances(cohort(self.exp, self.gender)[1].keys)
        return [test.words for test in theirs], [
            test.words for test in view(self.exp, self.name).utterances(self.tests)
        ]

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's model and test, numbered as in the blocks."""
        trials = self.exp.trials(self.name)
        return renumbered(trials.model[self.rows])[1], renumbered(trials.test[self.rows])[1]


@cache
def _rows(exp: Experiment, name: str, gender: str) -> np.ndarray:
    part = trial_view(exp, name)
    return np.flatnonzero(part.usable & (part.model_genders == gender)[part.trials.model]).astype(np.int32)


def _test_moments(norm: ScoreNorm, scores: np.ndarray) -> np.ndarray:
    return np.stack([norm.test_moments(variant) for variant in scores])


def exported_cohorts(exp: Experiment, settings: Settings) -> tuple[dict[str, Cohort], dict[str, str], CohortTests]:
    """Genders with the same cohort share one copy. A model by gender is never asked for the cohort of all."""
    systems = {name: system for name, system in settings.systems.items() if settings.is_normalised(name)}
    names: dict[object, str] = {}
    cohorts, cohort_of, sayers = {}, {}, {}
    for gender in ("m", "f", *([] if exp.data("train").genders else [""])) if systems else ():
        models, tests = cohort(exp, gender)
        cohort_of[gender] = label = names.setdefault((models.keys, tests.keys), gender)
        if label == gender:
            matrices = {name: [model.matrix for model in enrolled(exp, name, models)] for name in systems}
            cohorts[label] = Cohort(matrices, [test.words for test in view(exp, "train").utterances(tests.keys)])
            sayers[label] = tests
    one_at_a_time = (
        (label, name, [test.matrix for test in probes(exp, name, system, tests)])
        for label, tests in sayers.items()
        for name, system in systems.items()
    )
    return cohorts, cohort_of, one_at_a_time
