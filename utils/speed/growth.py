"""Features that have no counterpart in Kaldi, each at two sizes ten times apart. None may grow faster than its job."""

import csv
import shutil
import wave
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speed.bench import Bench
from tdsv.core.workload import spread
from tdsv.data.datadir import read_data_dir
from tdsv.experiment.directory import Experiment

SPEAKERS = 12, 120
TESTS_A_SPEAKER, TRIALS_A_TEST = 10, 4  # of the sparse lists; the speakers are the whole corpus's
SHEET_ROWS, ROWS_A_SPEAKER, PHRASES = (10_000, 100_000), 100, 10


@dataclass(frozen=True)
class Growth:
    HEADING = "| Work | Sizes | Small, CPU s | Large, CPU s | Times as long | Note |\n|---|---|--:|--:|--:|---|"

    work: str
    sizes: Sequence[int]
    unit: str
    seconds: Sequence[float]
    note: str = ""

    def __str__(self) -> str:
        (small, large), sizes = self.seconds, " and ".join(f"{size:,}" for size in self.sizes)
        return f"| {self.work} | {sizes} {self.unit} | {small:.1f} | {large:.1f} | {large / small:.1f} | {self.note} |"


def variants(bench: Bench, corpus: Callable[[int], Path]) -> Iterator[Growth]:
    """`corpus` gives a digit corpus of so many speakers."""
    options = "--task", "digits", "--config", "conf/default.yaml"
    exps, whole = zip(*(bench.run(f"origin-{count}", corpus(count), *options) for count in SPEAKERS), strict=True)
    yield Growth("A default digit run", SPEAKERS, "speakers", whole)
    changed = "--set", "score_norm.kind=I"
    seconds = [_in_new_exp(bench, "--from", exp.root, *changed) for exp in exps]
    shares = " and ".join(f"{part / total:.2f}" for part, total in zip(seconds, whole, strict=True))
    yield Growth("`--from`, with another s-norm", SPEAKERS, "speakers", seconds, f"{shares} of the run")
    sheets = [_sheet_of(corpus(count), bench.folder / f"calibration-{count}.csv") for count in SPEAKERS]
    seconds = [_in_new_exp(bench, "--model", exps[0].root / "model", "--calibrate", sheet) for sheet in sheets]
    yield Growth("`--calibrate`", SPEAKERS, "speakers", seconds)
    for exp in exps:
        shutil.rmtree(exp.root)


def sparse_list(bench: Bench, corpus: Callable[[int], Path]) -> Iterator[Growth]:
    """Stage 7, with a few random models for each test of eval. Train and dev are the smaller corpus's both times."""
    root, exp, sizes, seconds = bench.folder / "sparse-data", bench.folder / "sparse", [], []
    for count in SPEAKERS:
        shutil.rmtree(root, ignore_errors=True)
        for name in "train", "dev", "eval":
            shutil.copytree(corpus(count if name == "eval" else SPEAKERS[0]) / name, root / name)
        rng = np.random.default_rng(0)
        models, tests = (sorted(set(side)) for side in zip(*_pairs(root / "eval/trials"), strict=True))
        tests = spread(tests, TESTS_A_SPEAKER * count)
        lines = [f"{models[i]} {test}\n" for test in tests for i in rng.choice(len(models), TRIALS_A_TEST, False)]
        (root / "eval/trials").write_text("".join(lines))
        bench.recipe_run("--data", root, "--task", "passphrase", "--exp", exp, "--stop-stage", 6)
        sizes.append(len(lines))
        seconds.append(bench.steps(Experiment(exp), "score.py"))
    shutil.rmtree(exp)
    yield Growth("Scoring a sparse pass-phrase list (stage 7)", sizes, "trials", seconds, "dev's are scored too")


def sheet(bench: Bench) -> Iterator[Growth]:
    """Stage 0 opens each recording, so they are real files, but a quarter of a second long."""
    folder, rng, rows = bench.folder / "sheet", np.random.default_rng(0), []
    for number in range(max(SHEET_ROWS)):
        speaker, take = divmod(number, ROWS_A_SPEAKER)
        (file := folder / f"{speaker}/{take}.wav").parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(file), "wb") as audio:
            audio.setparams((1, 2, 8000, 0, "NONE", ""))
            audio.writeframes(rng.bytes(4000))
        rows.append((file, f"s{speaker}", f"phrase {take % PHRASES}", take // PHRASES))
    sheets = [_write_sheet(folder / f"{count}.csv", rows[:count]) for count in SHEET_ROWS]
    seconds = [_in_new_exp(bench, "--data", one, "--task", "passphrase", "--stop-stage", 0) for one in sheets]
    shutil.rmtree(folder)
    yield Growth("A sheet, split and checked (stage 0)", SHEET_ROWS, "rows", seconds)


def _in_new_exp(bench: Bench, *options: object) -> float:
    shutil.rmtree(exp := bench.folder / "timed", ignore_errors=True)
    seconds = bench.recipe_run(*options, "--exp", exp)
    shutil.rmtree(exp)
    return seconds


def _pairs(trials: Path) -> Iterator[list[str]]:
    return (line.split()[:2] for line in trials.read_text().splitlines())


def _sheet_of(corpus: Path, path: Path) -> Path:
    sets = [read_data_dir(corpus / name, "train", "digits", 8000).sets["train"] for name in ("train", "dev", "eval")]
    rows = [
        (source.location, data.speakers[key], " ".join(data.text[key]), data.sessions[key])
        for data in sets
        for key, source in data.sources.items()
    ]
    return _write_sheet(path, rows)


def _write_sheet(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([("path", "speaker", "text", "session"), *rows])
    return path
