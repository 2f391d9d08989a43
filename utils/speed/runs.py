"""Whole runs beside one another: what a second job, the default settings and a smaller corpus change."""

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
        "| Run | Hours | Trials | Wall, s | CPU, s | Peak, MB | Disk, GB | Again, s | Beside the task's first |\n"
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
    disk = sum(file.stat().st_size for file in exp.root.rglob("*")) / 1e9
    shutil.copy(exp.root / "timings.tsv", bench.folder / f"{exp.root.name}.tsv")
    shutil.rmtree(exp.root)
    return Cost(frames / FRAMES_PER_HOUR, trials, wall, cpu, peak, disk, again)


def digits(bench: Bench, data: Path, smaller: Path, components: int) -> Iterator[Run]:
    size = "--set", f"ubm.components={components}"
    yield from _beside_paper(bench, data, smaller, "digits", *size)
    one, two = cost_of(bench, data, "digits", *size), cost_of(bench, data, "digits", *size, "--nj", "2")
    yield Run("digits, two jobs", two, f"{one.wall / two.wall:.2f} times as fast")


def passphrases(bench: Bench, data: Path, smaller: Path) -> Iterator[Run]:
    return _beside_paper(bench, data, smaller, "passphrase")


def _beside_paper(bench: Bench, data: Path, smaller: Path, task: str, *size: str) -> Iterator[Run]:
    paper = cost_of(bench, data, task, *size)
    yield Run(f"{task}, paper.yaml", paper)
    small = cost_of(bench, smaller, task, *size)
    time_share, memory_share = small.cpu / paper.cpu, small.megabytes / paper.megabytes
    yield Run(f"{task}, fewer speakers", small, f"{time_share:.2f} of the CPU time, {memory_share:.2f} of the memory")
    default = cost_of(bench, data, task, "--config", "conf/default.yaml")
    yield Run(f"{task}, default.yaml", default, f"{default.cpu / paper.cpu:.2f} of the CPU time")
