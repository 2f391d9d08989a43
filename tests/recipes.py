"""Helpers for the tests that run the whole recipe. conftest.py holds their fixtures."""

import csv
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tdsv.io.archives import Archive
from wrappers import default_signals

PARTS = "run.sh", "path.sh", "cmd.sh", "conf", "local", "steps", "utils"
TASKS = "digits", "passphrase"
ALL_STAGES = list(range(11))
FULL = bool(os.environ.get("TDSV_TEST_FULL"))
takes_minutes = pytest.mark.skipif(not FULL, reason="takes minutes: set TDSV_TEST_FULL=1")


def sets(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


SMALL = sets("ubm.components=16", "results.resamples=20")
PAPER = ["--config", "conf/paper.yaml", *SMALL]
# The least that still gives every stage of the digit task some work.
LEAN = [
    *PAPER,
    *sets(*(f"systems.{name}=null" for name in ("gmm-ubm", "z-global", "z-local", "y-local"))),
    *sets("alignments.tied=null", "statistics.tied=null", "statistics.ubm=null", "systems.z-forced.channel_rank=4"),
    *sets("fusions.fusion-2=null", "fusions.paper-fusion.inputs=[z-forced]"),
]


@dataclass(frozen=True)
class Recipe:
    """A recipe directory. Calling it runs its run.sh, and checks that this succeeded."""

    root: Path

    @classmethod
    def copied(cls, source, target):
        """File times are kept, so that Python's cached bytecode holds."""
        target.mkdir(parents=True)
        for name in PARTS:
            (shutil.copytree if (source / name).is_dir() else shutil.copy2)(source / name, target / name)
        return cls(target)

    @property
    def environment(self):
        """For run.sh, which must find the library by itself."""
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "tdsv_cmd")}
        return inherited | {"TDSV_PYTHON": sys.executable}

    @contextmanager
    def started(self, *arguments, program="run.sh", cwd=None, prefix=(), **variables):
        """In a process group of its own, with its errors among its output."""
        with subprocess.Popen(
            [*prefix, self.root / program, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            process_group=0,
            preexec_fn=default_signals,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def outcome(self, *arguments, **options):
        with self.started(*arguments, **options) as process:
            output = process.communicate(timeout=1200)[0]
        assert "Traceback" not in output, output
        return process.returncode, output

    def __call__(self, *arguments, **options):
        status, output = self.outcome(*arguments, **options)
        assert status == 0, output
        return output

    def refuses(self, *arguments, **options):
        status, output = self.outcome(*arguments, **options)
        assert status != 0 and "error: " in output, output
        return output

    def script(self, program, *arguments):
        """Run one of its scripts alone."""
        return self(*arguments, program=program, prefix=["bash", "-c", '. ./path.sh && exec "$@"', "bash"])

    def shell(self, commands, **variables):
        return self(prefix=["bash", "-ec", f". ./path.sh\n{commands}"], **variables)


@dataclass(frozen=True)
class Run:
    """An exp directory, and the options that made it, --exp aside."""

    exp: Path
    data: Path
    options: tuple

    @property
    def command(self):
        return [*self.options, "--exp", self.exp]

    def clone(self):
        """As if the same run had been made under another name of the same length, to be changed at will."""
        twin = self.exp.with_name(os.urandom(len(self.exp.name) // 2).hex())
        shutil.copytree(self.exp, twin)
        for path in (*twin.rglob("*.scp"), *twin.glob("stamps/*"), twin / "run.json"):
            before = path.stat()
            path.write_bytes(path.read_bytes().replace(self.exp.name.encode(), twin.name.encode()))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return Run(twin, self.data, self.options)


def stages_run(output):
    """The stages that a run worked on."""
    lines = (line for line in output.splitlines() if line.startswith("stage ") and "already done" not in line)
    return [int(line.split()[1].rstrip(":")) for line in lines]


def times(folder):
    """When each file of an exp directory was written. The stamps, which a run may confirm, are left out."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "stamps")
    return {path: path.stat().st_mtime_ns for path in files}


def rewritten(folder, before):
    """The archives and trained parts that are new since `times` was taken."""
    changed = (path for path, time in times(folder).items() if before.get(path) != time)
    return {str(path.relative_to(folder)) for path in changed if path.suffix in (".scp", ".npz", ".dubm")}


def table(path):
    """A Kaldi table: the rest of each line, by its first word."""
    return dict(line.split(maxsplit=1) for line in path.read_text("utf-8").splitlines())


def edit(path, change):
    """Replace each line by what `change` makes of its words: other words, or nothing."""
    changed = (change(line.split(" ")) for line in path.read_text("utf-8").splitlines())
    path.write_text("".join(f"{' '.join(words)}\n" for words in changed if words), "utf-8")


def copy_tables(data, target):
    """Data directories to edit, which share the audio."""
    return shutil.copytree(data, target, ignore=shutil.ignore_patterns("wav", ".*"))


def with_hook(data, target, name="eval", every=False):
    """Tables in which one recording, or each, first runs the shell commands in $HOOK, in the job that reads it."""
    copy_tables(data, target)
    hooked = list(table(target / name / "wav.scp").items())[0 if every else -1 :]
    lines = {key: [key, 'eval "${HOOK:-}"; cat', shlex.quote(path), "|"] for key, path in hooked}
    edit(target / name / "wav.scp", lambda words: lines.get(words[0], words))
    return target


def sleeping(folder):
    """A hook that waits for ever, and whose process `wrappers.sleeper_pid(folder, 1)` finds."""
    return f"cd {shlex.quote(str(folder))}; sleep 600 & echo $! > new; mv new pid.1; wait"


def results(exp):
    with open(exp / "results.tsv", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def final_scores(exp, name="eval"):
    lines = map(str.split, (exp / f"scores/{name}.txt").read_text("utf-8").splitlines())
    return {(model, test): float(score) for model, test, score in lines}


def all_scores(exp, name="eval"):
    """By system, model and test."""
    tests = {}
    for model, test in final_scores(exp, name):
        tests.setdefault(model, []).append(test)
    return {
        (scp.parent.name, model, test): score
        for scp in exp.glob(f"scores/*/{name}.scp")
        for model, scores in Archive(scp).items()
        for test, score in zip(tests[model], scores, strict=True)
    }


def assert_close(scores, reference, tolerance=1e-3):
    """Each of `scores` is the reference's."""
    assert scores
    worst = max(scores, key=lambda key: np.nan_to_num(np.abs(scores[key] - reference[key]).max(), nan=np.inf))
    assert np.abs(scores[worst] - reference[worst]).max() <= tolerance, (worst, scores[worst], reference[worst])


def assert_same_scores(exp, reference, tolerance=1e-3):
    for name in "dev", "eval":
        ours, theirs = all_scores(exp, name), all_scores(reference, name)
        assert ours.keys() == theirs.keys()
        assert_close(ours, theirs, tolerance)
