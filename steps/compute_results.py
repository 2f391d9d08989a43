#!/usr/bin/env python3
"""Stage 10: error rates and costs, with intervals.

Reads   scores/<score>/{dev,eval}.scp
Writes  results.tsv    a row for each score, set, gender and kind of imposture
        confusion.tsv  counts of true class by likeliest class
"""

from tdsv.experiment.step import step

with step(__doc__, "report") as exp:
    from tdsv.experiment.results import compute_results

    compute_results(exp)
