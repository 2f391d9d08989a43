#!/usr/bin/env python3
"""Stage 7: train the back ends, and score the trials.

Reads   jfa/<system>.npz, factors/, feats/
Writes  raw_scores/<score>/<set>.scp  by model: a float vector, in the order of that model's lines in trials
        raw_scores/<system>.npz       the system with its back ends
"""

from functools import cache, partial

import numpy as np

from tdsv.core.trial_blocks import TrialBlock, trial_blocks
from tdsv.experiment import paths
from tdsv.experiment.backend_trials import dev_trials, train_trials
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import ScoreBlock, Side, score_blocks
from tdsv.experiment.step import step
from tdsv.experiment.trial_view import TrialView, trial_view


def train_backend(exp: Experiment, name: str) -> None:
    system = exp.system(name, paths.EXTRACTOR, stage=5)
    if system.learns_from_trials:
        system.train_backend(train_trials(exp, name, system), dev_trials(exp, name, system))
    exp.save(paths.SCORER.format(name), system)


@cache
def cover(part: TrialView, by_tests: bool) -> list[TrialBlock]:
    """A system scores many models against many tests at once, so each trial list is cut into such blocks."""
    return list(trial_blocks(part.trials.model, part.trials.test, part.usable, part.model_genders, by_tests))


def listed(cells: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """From all scores of a block (variants, models, tests) to those of its trials."""
    return scores.reshape(len(scores), -1)[:, cells]


with step(__doc__, "raw_scores") as exp:
    untrained = [name for name in exp.settings.systems if exp.wants(paths.SCORER.format(name))]
    exp.workload(untrained).map(partial(train_backend, exp))

    wanted = [
        (system, trial_view(exp, name))
        for system, variants in exp.settings.system_scores.items()
        for name in exp.sets.with_trials
        if any(exp.wants(paths.raw_scores(name, score)) for score in variants)
    ]
    covers = {(system, part): cover(part, by_tests=not exp.settings.systems[system].store) for system, part in wanted}
    blocks = [
        ScoreBlock(
            system,
            Side(part.name, tuple(part.trials.models[i] for i in block.models)),
            Side(part.name, tuple(part.trials.tests[i] for i in block.tests)),
            partial(listed, block.cells),
        )
        for system, part in wanted
        for block in covers[system, part]
    ]
    results = score_blocks(exp, blocks)[::-1]
    for system, part in wanted:
        variants = exp.settings.system_scores[system]
        scores = np.zeros((len(variants), len(part.trials)), np.float32)
        for block in covers[system, part]:
            scores[:, block.trials] = results.pop()
        for score, values in zip(variants, scores, strict=True):
            part.write(paths.raw_scores(part.name, score), values)
