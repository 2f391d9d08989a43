#!/usr/bin/env python3
"""Stage 7: train the back ends, and score the trials.

Reads   jfa/<system>.npz, factors/, feats/
Writes  raw_scores/<score>/<set>.scp  by model: a float vector, in the order of that model's lines in trials
        raw_scores/<system>.npz       the system with its back ends
"""

from tdsv.experiment.step import step

with step(__doc__, "raw_scores") as exp:
    from tdsv.experiment.scoring import score_trials

    score_trials(exp)
