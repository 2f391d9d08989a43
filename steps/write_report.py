#!/usr/bin/env python3
"""Stage 10: one offline page about the run, and its pictures.

Reads   results.tsv, confusion.tsv, timings.tsv, scores/, screen/, ali/
Writes  report.html, report/*.png
"""

from tdsv.experiment.step import step

with step(__doc__, "report") as exp:
    from tdsv.report.page import write_report

    write_report(exp)
