#!/usr/bin/env python3
"""Stage 8: s-norm, against cohorts of train's models and tests.

Reads   raw_scores/, factors/
Writes  scores/<score>/<set>.scp  laid out as the raw scores are; those that stay raw point into the same ark
"""

import numpy as np

from tdsv.experiment import paths
from tdsv.experiment.cohorts import CohortTrials, note_fallbacks
from tdsv.experiment.score_blocks import score_blocks
from tdsv.experiment.step import step
from tdsv.experiment.trial_view import trial_view

with step(__doc__, "norm") as exp:
    settings = exp.settings
    wanted = [
        (system, name)
        for system, variants in settings.system_scores.items()
        for name in exp.sets.with_trials
        if any(exp.wants(paths.scores(name, score)) for score in variants)
    ]
    # For each claimed gender: the cohort's models against the set's tests, and the set's models against its tests.
    cohorts = {key: CohortTrials.by_gender(exp, *key) for key in wanted if settings.is_normalised(key[0])}
    blocks = [block for own in cohorts.values() for cohort in own for block in cohort.blocks]
    results = dict(zip(blocks, score_blocks(exp, blocks), strict=True))
    if cohorts:
        note_fallbacks(exp)
    elif wanted:
        print("  nothing to normalise: the scores stay raw")

    for system, name in wanted:
        part = trial_view(exp, name)
        for variant, score in enumerate(settings.system_scores[system]):
            values = part.read(paths.raw_scores(name, score), stage=7)
            for cohort in cohorts.get((system, name), ()):
                test_moments = np.hstack([results[block][variant] for block in cohort.t_norm])
                cohort_scores = np.block([[results[block][variant] for block in row] for row in cohort.z_norm])
                values[cohort.rows] = settings.score_norm.normalised(
                    values[cohort.rows], test_moments, cohort_scores, *cohort.strings(), *cohort.sides()
                )
            part.write(paths.scores(name, score), values, source=paths.raw_scores(name, score))
