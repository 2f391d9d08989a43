#!/usr/bin/env python3
"""Stage 10: one offline page about the run, and its pictures.

Reads   results.tsv, confusion.tsv, timings.tsv, scores/, screen/, ali/
Writes  report.html, report/*.png
"""

from functools import partial

from tdsv.experiment.step import step
from tdsv.report import stored
from tdsv.report.page import write_report

with step(__doc__, "report") as exp:
    write_report(
        exp.root,
        [stored.scored_set(exp, name) for name in exp.sets.evaluated],
        exp.settings,
        exp.threshold,
        [stored.overview(exp, name) for name in exp.sets.with_audio],
        options=exp.run["options"],
        vocabulary=exp.corpus["vocabulary"],
        draw_alignment=partial(stored.draw_alignment, exp),
        no_model=stored.why_no_model(exp),
    )
