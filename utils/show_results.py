#!/usr/bin/env python3
"""Print an experiment's results.tsv as a table, if its last stage is done, and say where its report and model are."""

import argparse
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.experiment import paths
from tdsv.experiment.stages import LAST
from tdsv.io.records import read_json
from tdsv.io.results import read_tsv
from tdsv.report.summary import closing_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exp", type=Path)
exp = parser.parse_args().exp
with plain_errors():
    run = read_json(exp / paths.PLAN)
    if run.get("stop_stage") == LAST and (exp / f"stamps/{LAST}.done").exists():
        print(f"\n{closing_table(read_tsv(exp / 'results.tsv'))}\n")
        model = exp / "model" if (exp / "model/model.json").exists() else "none; see report/log/export_model.log"
        print(f"Results: {exp / 'results.tsv'}\nReport:  {exp / 'report.html'}\nModel:   {model}")
        if read_json(exp / "model/model.json").get("speech") == "generated":
            print("This model learned from GENERATED speech, so it enrols no real voice. Train with --data for that.")
        elif not (run["options"].get("encoder") or read_json(exp / paths.CORPUS)["synthetic"]):
            print("With --encoder campplus (a 28 MB download), errors against other speakers typically fall by half.")
