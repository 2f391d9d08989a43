#!/usr/bin/env python3
"""Stage 10: one offline page about the run, and its pictures.

Reads   results.tsv, confusion.tsv, timings.tsv, scores/, screen/, ali/; model/ and a little of eval's audio
Writes  report.html, report/*.png
"""

from functools import partial

from tdsv.experiment.step import step
from tdsv.report import stored
from tdsv.report.conditions import condition_rates
from tdsv.report.page import write_report

with step(__doc__, "report") as exp:
    sets, no_model = [stored.scored_set(exp, name) for name in exp.sets.evaluated], stored.why_no_model(exp)
    with_conditions = no_model is None and exp.settings.protocol.noisy_dev
    write_report(
        exp.root,
        sets,
        exp.settings,
        exp.threshold,
        [stored.overview(exp, name) for name in exp.sets.with_audio],
        options=exp.run["options"],
        vocabulary=exp.corpus["vocabulary"],
        draw_alignment=partial(stored.draw_alignment, exp),
        no_model=no_model,
        conditions=list(condition_rates(exp.root / "model", sets[-1], exp.map_jobs)) if with_conditions else (),
    )
