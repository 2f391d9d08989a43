#!/usr/bin/env python3
"""./run.sh --model MODEL --score DIR: enrol and score a data directory in parallel jobs. Trains nothing.

Reads   the model and the data directory that run.json names
Writes  scores/<score>/eval.scp, scores/eval.txt, unusable.tsv, and results.tsv if the trials have labels
"""

from tdsv.experiment.step import step

with step(__doc__, "scores") as exp:
    from tdsv.experiment.batch import score_with_model

    score_with_model(exp)
