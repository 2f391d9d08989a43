"""Whole runs beside one another: what a second job, a smaller corpus and the encoder change."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from speed.bench import Bench
from tdsv.experiment.sets import view
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import stamp_file
from tdsv.io.records import read_json

FRAMES_PER_HOUR = 360_000


@dataclass(frozen=True)
class Cost:
    hours: float
    trials: int
    wall: float
    cpu: float
    megabytes: float  # at the peak of any one process
    disk: float  # GB
    again: float  # CPU seconds, to find that it is finished


@dataclass(frozen=True)
class Run:
    HEADING = (
        "| Run | Hours | Trials | Wall, s | CPU, s | Peak, MB | Disk, GB | Again, s | Beside the like run |\n"
        "|---|--:|--:|--:|--:|--:|--:|--:|---|"
    )

    name: str
    cost: Cost
    ratios: str = ""

    def __str__(self) -> str:
        cost = self.cost
        sizes = f"{cost.hours:.1f} | {cost.trials:,} | {cost.wall:.0f} | {cost.cpu:.0f} | {cost.megabytes:,.0f}"
        return f"| {self.name} | {sizes} | {cost.disk:.1f} | {cost.again:.1f} | {self.ratios} |"


@cache
def cost_of(bench: Bench, data: Path, task: str, *options: str) -> Cost:
    began = time.monotonic()
    exp, cpu = bench.run(f"run-{began}", data, "--task", task, *options)
    wall, again = time.monotonic() - began, bench.again(exp)
    frames = sum(total for name in exp.sets.with_audio for total, _ in view(exp, name).screening["frames"].values())
    trials = sum(len(exp.trials(name)) for name in ("dev", "eval"))
    peak = max(read_json(stamp_file(exp.root, number, "done"))["timing"]["memory"] for number in range(len(STAGES)))
    statuses = (file.stat() for file in exp.root.rglob("*"))
    disk = sum({status.st_ino: status.st_size for status in statuses}.values()) / 1e9  # hard links count once
    shutil.copy(exp.root / "timings.tsv", bench.folder / f"{exp.root.name}.tsv")
    shutil.rmtree(exp.root)
    return Cost(frames / FRAMES_PER_HOUR, trials, wall, cpu, peak, disk, again)


def digits(bench: Bench, data: Path, smaller: Path, components: int) -> Iterator[Run]:
    size = "--set", f"ubm.components={components}"
    yield from _two_sizes(bench, data, smaller, "digits", "paper", *size)
    one = cost_of(bench, data, "digits", "--config", "conf/paper.yaml", *size)
    two = cost_of(bench, data, "digits", "--config", "conf/paper.yaml", *size, "--nj", "2")
    yield Run("digits, paper.yaml, two jobs", two, f"{one.wall / two.wall:.2f} times as fast")


def passphrases(bench: Bench, data: Path, smaller: Path) -> Iterator[Run]:
    return _two_sizes(bench, data, smaller, "passphrase", "paper")


def defaults(bench: Bench, data: Path, smaller: Path, task: str, encoder: Path | None) -> Iterator[Run]:
    """In two jobs. The encoder runs on the smaller corpus alone, since it takes most of the time."""
    yield from _two_sizes(bench, data, smaller, task, "default", "--nj", "2")
    if encoder:
        options = "--config", "conf/default.yaml", "--nj", "2"
        without = cost_of(bench, smaller, task, *options)
        cost = cost_of(bench, smaller, task, *options, "--encoder", str(encoder.resolve()))
        yield Run(f"{task}, default.yaml, fewer speakers, encoder", cost, _shares(cost, without))


def _two_sizes(bench: Bench, data: Path, smaller: Path, task: str, config: str, *more: str) -> Iterator[Run]:
    options = "--config", f"conf/{config}.yaml", *more
    yield Run(f"{task}, {config}.yaml", full := cost_of(bench, data, task, *options))
    small = cost_of(bench, smaller, task, *options)
    yield Run(f"{task}, {config}.yaml, fewer speakers", small, _shares(small, full))


def _shares(cost: Cost, other: Cost) -> str:
    return f"{cost.cpu / other.cpu:.2f} of the CPU time, {cost.megabytes / other.megabytes:.2f} of the memory"
