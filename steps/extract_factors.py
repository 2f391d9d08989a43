#!/usr/bin/env python3
"""Stage 6: extract each test's factors, and enrol each model.

Reads   jfa/<system>.npz, stats/, feats/
Writes  factors/<system>/<set>.scp         by test: for JFA, rows of word, component, count and factors
        factors/<system>/<set>-models.scp  by model: the same, from all its takes
"""

from tdsv.experiment.step import step

with step(__doc__, "factors") as exp:
    from tdsv.experiment.training import extract_factors

    extract_factors(exp)
