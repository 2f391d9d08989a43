#!/usr/bin/env python3
"""Time each step beside Kaldi's programs: the same audio and model sizes, one thread each, in CPU seconds.

Start-up is included. Each row checks that both sides did the same work, and the run fails if they did not.
Prints a Markdown table. Source path.sh first, and leave the machine otherwise idle: it takes about ten minutes.
"""

import argparse
import subprocess
from pathlib import Path

from tdsv.errors import plain_errors

PARTS = "plp", "mfcc", "system", "ubm512", "vectors", "hilam"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("kaldi_bin", type=Path, help="the folder of Kaldi's programs")
parser.add_argument("out", type=Path, help="a scratch folder")
parser.add_argument("--speakers", default="45", help="of the generated corpora, which have RSR2015's shape")
parser.add_argument("--data", type=Path, help="a digit corpus of whole 8 kHz WAV files, in place of the generated one")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
arguments = parser.parse_args()
with plain_errors():
    from tdsv.benchmark import digits, scoring
    from tdsv.benchmark.bench import Bench

    bench = Bench(arguments.kaldi_bin.resolve(), Path(__file__).resolve().parents[1], arguments.out.resolve())
    bench.folder.mkdir(parents=True, exist_ok=True)

    def corpus(task: str) -> Path:
        if task == "digits" and arguments.data:
            return arguments.data.resolve()
        folder = bench.folder / f"{task}-{arguments.speakers}"
        shape = ["--task", task, "--shape", "rsr2015", "--speakers", arguments.speakers]
        subprocess.run([bench.recipe / "local/synthetic.py", folder, *shape], check=True, stdout=subprocess.DEVNULL)
        return folder

    comparisons = {
        "plp": lambda: digits.features(bench, corpus("digits"), "plp"),
        "mfcc": lambda: digits.features(bench, corpus("digits"), "mfcc"),
        "system": lambda: digits.system(bench, corpus("digits"), 128, whole=True),
        "ubm512": lambda: digits.system(bench, corpus("digits"), 512, whole=False),
        "vectors": lambda: scoring.vectors(bench),
        "hilam": lambda: scoring.hilam(bench, corpus("passphrase")),
    }
    print("| Work | Kaldi, s | tdsv, s | Times faster | Check |\n|---|--:|--:|--:|---|")
    for part in arguments.only:
        for result in comparisons[part]():
            print(result, flush=True)
