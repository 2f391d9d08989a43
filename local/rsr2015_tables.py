#!/usr/bin/env python3
"""Run every table of both papers on RSR2015, and print the published figures beside ours.

Digits run at 128 and 512 components with each type of s-norm, on the trials that pass the paper's quality filter.
Without --ood-data, the rows of the system that the paper trains on NIST data stay empty, and the fusion has five
systems in place of six. Other options, such as --nj and --cmd, go to run.sh.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tdsv.errors import plain_errors
from tdsv.io.results import read_tsv

RECIPE = Path(__file__).resolve().parents[1]
NORMS = "none", "I", "II"


def run(exp: Path, options: list[str]) -> list[dict[str, str]]:
    """The results of one run. Runs that share an exp directory redo only the stages in which they differ."""
    command = [str(RECIPE / "run.sh"), "--corpus", "rsr2015", "--config", "conf/paper.yaml", "--exp", str(exp)]
    if status := subprocess.call([*command, *options], stdout=sys.stderr):
        sys.exit(status)
    return read_tsv(exp / "results.tsv")


def ours(results: list[dict[str, str]], row: dict[str, str], gender: str) -> str:
    wanted = {key: row[key] for key in ("system", "set", "versus")} | {"gender": gender}
    found = [result[row["measure"]] for result in results if wanted.items() <= result.items()]
    return f"{float(found[0]):.{2 if row['measure'] == 'eer' else 3}f}" if found else "-"


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--corpus-dir", required=True, metavar="DIR")
parser.add_argument("--ood-data", metavar="DIR")
parser.add_argument("--exp", type=Path, default=RECIPE / "exp" / "rsr2015-tables", metavar="DIR")
arguments, passed_on = parser.parse_known_args()
with plain_errors():
    common = ["--corpus-dir", arguments.corpus_dir, *passed_on]
    digit_options = [
        "--set",
        "results.quality_filter=true",
        *(["--ood-data", arguments.ood_data] if arguments.ood_data else []),
    ]
    runs = {}
    for size in 128, 512:
        for norm in NORMS:
            settings = ["--set", f"ubm.components={size}", "--set", f"score_norm.kind={norm}"]
            runs[f"{size}-{norm}"] = run(arguments.exp / f"digits-{size}", [*digit_options, *settings, *common])
    runs["hilam"] = run(arguments.exp / "passphrase", ["--task", "passphrase", *common])

    print("paper\ttable\trun\tsystem\tset\tversus\tmeasure\tpublished m/f\tours m/f")
    for row in read_tsv(RECIPE / "conf" / "published.tsv"):
        figures = "/".join(ours(runs[row["run"]], row, gender) for gender in "mf")
        print(*list(row.values())[:7], f"{row['m']}/{row['f']}", figures, sep="\t")
    for paper, name in ("Digits", "digits-512"), ("Pass-phrases", "passphrase"):
        data = json.loads((arguments.exp / name / "run.json").read_text("utf-8"))["options"]["data"]
        print(f"# {paper}: {Path(data, 'protocol').read_text('utf-8').strip()}")
