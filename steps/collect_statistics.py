#!/usr/bin/env python3
"""Stage 4: Baum-Welch statistics, from the UBM, the tied-mixture model or a forced alignment.

Reads   feats/, screen/, ubm/, ali/
Writes  stats/<name>/<set>.scp  by utterance: a row a visited component: word, component, count, first-order sums
        stats/<name>/model.npz
"""

from tdsv.experiment.step import step

with step(__doc__, "stats") as exp:
    from tdsv.experiment.training import collect_statistics

    collect_statistics(exp)
