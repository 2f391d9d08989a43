"""Work that is spread through a queue wrapper, round after round."""

import os
import shlex
import subprocess
import sys
import tracemalloc
from functools import partial
from operator import call

import numpy as np
import pytest

from tdsv.core.workload import Workload
from tdsv.errors import TdsvError
from tdsv.parallel.jobs import Jobs
from wrappers import ROOT, has_ended

RUN = shlex.quote(str(ROOT / "utils/run.py"))
AT_ONCE = f"{RUN} --max-jobs-run 8"
IN_TURN = {
    "our own": f"{RUN} --max-jobs-run 1",
    "a job a call of ours": shlex.join(["bash", "-ec", f'for k in 1 2; do {RUN} JOB=$k:$k "$@"; done']),
    "ours, around a queue": shlex.join(["bash", "-c", f'{AT_ONCE} "$1" "$2" flock "${{2%/*}}" "${{@:3}}"', "bash"]),
    "a stranger's": shlex.join(["bash", "-ec", 'shift; for k in 1 2; do "${@//JOB/$k}"; done']),
}


@pytest.fixture(autouse=True)
def library(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "steps"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


def process_ids(jobs, blocks):
    return Workload([os.getpid] * blocks, jobs).map(call)


def test_only_the_cores_of_local_jobs_serve_threads(tmp_path):
    cores = min(2, len(os.sched_getaffinity(0)))
    cases = (1, AT_ONCE), (2, AT_ONCE), (2, IN_TURN["our own"]), (2, IN_TURN["a stranger's"])
    assert [Jobs(nj, cmd, tmp_path, "step").threads for nj, cmd in cases] == [1, cores, 1, 1]


def test_local_jobs_stay_for_the_rounds_that_they_are_enough_for(tmp_path):
    with Jobs(4, AT_ONCE, tmp_path, "step") as jobs:
        three, two, again, four = (process_ids(jobs, blocks) for blocks in (3, 2, 3, 8))
    assert (two, again) == (three[:2], three) and len({*three, *four}) == 7
    assert all(map(has_ended, three + four))
    assert {path.name for path in tmp_path.iterdir()} == {
        f"step.{team}.{job + 1}.log" for team, size in ((1, 3), (2, 4)) for job in range(size)
    }


@pytest.mark.parametrize("wrapper", IN_TURN)
def test_jobs_that_take_turns_leave_after_each_round(tmp_path, wrapper):
    with Jobs(2, IN_TURN[wrapper], tmp_path, "step") as jobs:
        assert len({*process_ids(jobs, 2), *process_ids(jobs, 2)}) == 4


@pytest.mark.parametrize("failure", [partial(os._exit, 3), sys.exit])
def test_a_job_that_fails_in_a_later_round_ends_the_others(tmp_path, failure):
    refusal = pytest.raises(TdsvError, match=r"a job of step failed; see .*step\.1\.\*\.log")
    with refusal, Jobs(2, AT_ONCE, tmp_path, "step") as jobs:
        team = process_ids(jobs, 2)
        Workload([os.getpid, failure], jobs).map(call)
    assert all(map(has_ended, team))


def test_a_sum_holds_few_of_its_jobs_results_at_once(tmp_path):
    size = 2_000_000
    with Jobs(8, AT_ONCE, tmp_path, "step") as jobs:
        tracemalloc.start()
        total = Workload([size] * 8, jobs).sum(np.ones)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (total == 8).all() and peak < 5 * total.nbytes


def test_jobs_run_what_a_script_defines(tmp_path):
    script = f"""
from dataclasses import dataclass
from pathlib import Path
from tdsv.parallel.jobs import Jobs

@dataclass
class Total:
    value: int

def total(blocks):
    return Total(sum(blocks))

with Jobs(2, {AT_ONCE!r}, Path(), "step") as jobs:
    assert list(jobs(lambda blocks: total(blocks), range(4))) == [Total(2), Total(4)]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


FAILING_STEP = """
from pathlib import Path
from beside import divide
from tdsv.parallel.jobs import Jobs

with Jobs(2, {cmd!r}, Path("log"), "step") as jobs:
    list(jobs(sum, [1, 2]))
    list(jobs(lambda blocks: divide(*blocks), [1, 0]))
"""


@pytest.mark.parametrize("cmd", [AT_ONCE, IN_TURN["our own"]])
def test_the_top_of_a_failed_jobs_log_reruns_it_alone(tmp_path, cmd):
    folder = tmp_path / "é 'JOB'"
    folder.mkdir()
    (folder / "step.py").write_text(FAILING_STEP.format(cmd=cmd))
    (folder / "beside.py").write_text("def divide(block):\n    return 1 / block\n")
    assert subprocess.run([sys.executable, "step.py"], cwd=folder, capture_output=True).returncode
    log = max(folder.glob("log/step.*.2.log"))
    python, *job = shlex.split(log.read_text().partition("\n")[0].removeprefix("# "))
    bare = partial(subprocess.run, cwd="/", env={}, capture_output=True, text=True, timeout=60)
    assert bare([python, *job]).stderr.endswith("ZeroDivisionError: division by zero\n")
    assert "block is 0" in bare([python, "-m", "pdb", *job], input="continue\np f'block is {block}'\n").stdout
    (folder / "beside.py").write_text("def divide(block):\n    print('mended', block)\n")
    mended = bare([python, *job])
    assert (mended.returncode, mended.stdout) == (0, "mended 0\n")


def test_a_step_clears_only_its_own_leftovers(tmp_path):
    for name in "step", "step", "other":
        with pytest.raises(TdsvError), Jobs(2, AT_ONCE, tmp_path, name) as jobs:
            Workload([1, 1], jobs).map(os._exit)
    [own], [other] = tmp_path.glob("jobs.step.*"), tmp_path.glob("jobs.other.*")
    (own / "notes").touch()
    Jobs(1, AT_ONCE, tmp_path, "step")
    assert os.listdir(own) == ["notes"] and (other / "1.in").exists()
