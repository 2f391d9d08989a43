#!/usr/bin/env python3
"""Time each step beside Kaldi's programs: the same audio and model sizes, one thread each, in CPU seconds.

Start-up is included. Each row checks that both sides did the same work, and the run fails if they did not.
The `-encoder` parts run beside sherpa-onnx, and need --encoder and `pip install sherpa-onnx`.
The `-runs` and `-defaults` parts time whole runs, of conf/paper.yaml and conf/default.yaml, and again with a tenth
of the speakers (12 at least). `variants` (--from and --calibrate), `sparse` and `sheet` have two sizes of their own.
Prints Markdown tables. Source path.sh first, and leave the machine otherwise idle: it takes about twenty minutes.
"""

import argparse
import compileall
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path

from tdsv.errors import plain_errors

PARTS: tuple[str, ...] = "plp", "mfcc", "system", "ubm512", "vectors", "hilam", "digit-runs", "phrase-runs"
PARTS += "digit-encoder", "phrase-encoder", "digit-defaults", "phrase-defaults", "variants", "sparse", "sheet"
MIN_SPEAKERS, FOUR_HOURS_OF_SPEAKERS = 12, 39

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("kaldi_bin", type=Path, help="the folder of Kaldi's programs")
parser.add_argument("out", type=Path, help="a scratch folder")
parser.add_argument("--speakers", type=int, default=60, help="of the generated corpora; 300 is RSR2015's size")
parser.add_argument("--components", type=int, default=128, help="of the digit UBM, in `system` and `digit-runs`")
parser.add_argument(
    "--data", type=Path, help="a digit corpus of whole WAV files (8 kHz for Kaldi), in place of a generated one"
)
parser.add_argument("--phrases", type=Path, metavar="DATA", help="the same for pass-phrases")
parser.add_argument(
    "--repeats",
    type=int,
    default=3,
    help="of both sides of the short rows (features, posteriors, vectors, encoder); the best counts",
)
parser.add_argument("--encoder", type=Path, metavar="FILE", help="an ONNX encoder, for the rows that need one")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
arguments = parser.parse_args()
with plain_errors():
    from speed import digits, growth, runs, scoring
    from speed.bench import Bench, Result

    bench = Bench(arguments.kaldi_bin.resolve(), Path(__file__).resolve().parents[1], arguments.out.resolve())
    bench.folder.mkdir(parents=True, exist_ok=True)
    repeated = replace(bench, repeats=arguments.repeats)

    tenth = max(arguments.speakers // 10, MIN_SPEAKERS)

    def corpus(task: str, speakers: int | None = None, tests: int = 0) -> Path:
        """With so many `tests` in each of two sessions, it is smaller than RSR2015's shape."""
        if not speakers and (given := arguments.data if task == "digits" else arguments.phrases):
            return given.resolve()
        speakers = speakers or arguments.speakers
        folder = bench.folder / (f"{task}-{speakers}" + f"-{tests}" * bool(tests))
        shape = ["--task", task, "--speakers", str(speakers)]
        shape += ["--sessions", "2", "--tests", str(tests)] if tests else ["--shape", "rsr2015"]
        subprocess.run([bench.recipe / "local/synthetic.py", folder, *shape], check=True, stdout=subprocess.DEVNULL)
        return folder

    def defaults(task: str) -> Iterator[runs.Run]:
        return runs.defaults(bench, corpus(task), corpus(task, tenth), task, arguments.encoder)

    def beside_sherpa(task: str) -> Iterator[Result]:
        if arguments.encoder:
            from speed.encoder import compare

            yield from compare(repeated, corpus(task), task, arguments.encoder.resolve())

    comparisons: dict[str, Callable[[], Iterator[Result | runs.Run | growth.Growth]]] = {
        "plp": lambda: chain(
            digits.features(repeated, corpus("digits"), "plp"),
            digits.first_stage(repeated, corpus("digits", FOUR_HOURS_OF_SPEAKERS)),
        ),
        "mfcc": lambda: digits.features(repeated, corpus("digits"), "mfcc"),
        "system": lambda: digits.system(bench, repeated, corpus("digits"), arguments.components, whole=True),
        "ubm512": lambda: digits.system(bench, repeated, corpus("digits"), 512, whole=False),
        "vectors": lambda: scoring.vectors(repeated),
        "hilam": lambda: scoring.hilam(bench, corpus("passphrase")),
        "digit-runs": lambda: runs.digits(bench, corpus("digits"), corpus("digits", tenth), arguments.components),
        "phrase-runs": lambda: runs.passphrases(bench, corpus("passphrase"), corpus("passphrase", tenth)),
        "digit-encoder": lambda: beside_sherpa("digits"),
        "phrase-encoder": lambda: beside_sherpa("passphrase"),
        "digit-defaults": lambda: defaults("digits"),
        "phrase-defaults": lambda: defaults("passphrase"),
        "variants": lambda: growth.variants(bench, partial(corpus, "digits", tests=10)),
        "sparse": lambda: growth.sparse_list(bench, partial(corpus, "passphrase", tests=20)),
        "sheet": lambda: growth.sheet(bench),
    }
    compileall.compile_dir(bench.recipe / "steps/tdsv", quiet=1)  # as pip does, even under PYTHONDONTWRITEBYTECODE
    for task, config in product(("digits", "passphrase"), ("conf/paper.yaml", "conf/default.yaml")):
        bench.run("compiling", corpus(task, MIN_SPEAKERS), "--task", task, "--config", config)  # so that no row pays
    heading = ""
    for part in arguments.only:
        for row in comparisons[part]():
            if heading != row.HEADING:
                print(f"\n{(heading := row.HEADING)}")
            print(row, flush=True)
