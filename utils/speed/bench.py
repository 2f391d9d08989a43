"""What the comparisons share: a scratch folder, and CPU seconds of whole processes, start-up included."""

import os
import resource
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment


@dataclass(frozen=True)
class Result:
    HEADING = "| Work | Kaldi, s | tdsv, s | Times faster | Check |\n|---|--:|--:|--:|---|"

    work: str
    kaldi: float
    ours: float
    check: str = ""

    def __str__(self) -> str:
        return f"| {self.work} | {self.kaldi:.2f} | {self.ours:.2f} | {self.kaldi / self.ours:.1f} | {self.check} |"


@dataclass(frozen=True)
class Bench:
    """Commands run in `folder`, so Kaldi's archives go by plain names. The best of `repeats` times counts."""

    kaldi_bin: Path
    recipe: Path
    folder: Path
    repeats: int = 1

    def shell(self, *commands: str) -> float:
        """Kaldi's side."""
        return sum(self._best(["bash", "-o", "pipefail", "-c", command]) for command in commands)

    def steps(self, exp: Experiment, *scripts: str) -> float:
        """Our side: step scripts, each alone and in one job."""
        return sum(self._best([str(self.recipe / "steps" / script), str(exp.root), "--nj", "1"]) for script in scripts)

    def task(self, name: str, *arguments: object) -> float:
        """Our side, where the recipe spreads the work over several steps: a function of `tasks`, alone."""
        return self._best([sys.executable, "-P", str(Path(__file__).with_name("tasks.py")), name, *map(str, arguments)])

    def run(self, name: str, data: Path, *options: str) -> tuple[Experiment, float]:
        """run.sh from stage 0, with the papers' settings and in one job unless the options differ."""
        common = ["--config", "conf/paper.yaml", "--stage", "0", "--nj", "1", "--data", str(data), "--exp", name]
        seconds = self._seconds([str(self.recipe / "run.sh"), *common, *options])
        return Experiment(self.folder / name), seconds

    def stage(self, exp: Experiment, number: int) -> float:
        """run.sh, for one stage of a run that has come so far."""
        only = "--stage", str(number), "--stop-stage", str(number)
        return self._best([str(self.recipe / "run.sh"), "--exp", str(exp.root), *only])

    def again(self, exp: Experiment) -> float:
        """run.sh, with nothing left to do."""
        return self._seconds([str(self.recipe / "run.sh"), "--exp", str(exp.root)])

    def recipe_run(self, *options: object) -> float:
        """run.sh in one job, with just these options."""
        return self._seconds([str(self.recipe / "run.sh"), "--nj", "1", *map(str, options)])

    def _best(self, command: list[str]) -> float:
        return min(self._seconds(command) for _ in range(self.repeats))

    def _seconds(self, command: list[str]) -> float:
        environment = os.environ | {"PATH": f"{os.environ['PATH']}{os.pathsep}{self.kaldi_bin}"}
        with open(self.folder / "log", "ab") as log:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            status = subprocess.call(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if status:
            raise TdsvError(f"{shlex.join(command)} failed; see {self.folder / 'log'}")
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def require(condition: bool, check: str) -> str:
    """The words for the table, if both sides did the same work."""
    if not condition:
        raise TdsvError(f"the two sides did not do the same work: {check}")
    return check
