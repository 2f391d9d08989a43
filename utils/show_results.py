#!/usr/bin/env python3
"""Print an experiment's results.tsv as a table, if its last stage is done, and say where its report and model are."""

import argparse
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import Stamp, read_json
from tdsv.io.results import read_tsv
from tdsv.report.summary import closing_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path)
exp = parser.parse_args().exp
with plain_errors():
    run = read_json(exp / "stamps" / "plan.json")
    if run and run["stop_stage"] == len(STAGES) - 1 and Stamp(run, len(STAGES) - 1).timing:
        print(f"\n{closing_table(read_tsv(exp / 'results.tsv'))}\n")
        for label, name in ("Results", "results.tsv"), ("Report", "report.html"), ("Model", "model"):
            print(f"{label + ':':9}{exp / name if (exp / name).exists() else 'none; see report/log/export_model.log'}")
