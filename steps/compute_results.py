#!/usr/bin/env python3
"""Stage 10: error rates and costs, with intervals.

Reads   scores/<score>/{dev,eval}.scp
Writes  results.tsv    a row for each score, set, gender and kind of imposture
        confusion.tsv  counts of true class by likeliest class
"""

from tdsv.experiment.step import step
from tdsv.report.evaluation import write_results
from tdsv.report.stored import scored_set

with step(__doc__, "report") as exp:
    sets = [scored_set(exp, name) for name in exp.sets.evaluated]
    write_results(exp.root, sets, exp.settings, exp.threshold, exp.map_jobs)
