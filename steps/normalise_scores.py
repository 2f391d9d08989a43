#!/usr/bin/env python3
"""Stage 8: s-norm, against cohorts of train's models and tests.

Reads   raw_scores/, factors/
Writes  scores/<score>/<set>.scp  laid out as the raw scores are
"""

from tdsv.experiment.step import step

with step(__doc__, "norm") as exp:
    from tdsv.experiment.normalisation import normalise_scores

    normalise_scores(exp)
