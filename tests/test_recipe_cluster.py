"""The recipe on a real scheduler: tests/with_slurm.sh tests/run.sh tests/test_recipe_cluster.py, or with_sge.sh."""

import os
import signal
import subprocess

import pytest

from recipes import TASKS, assert_same_scores, sleeping, stages_run, with_hook
from wrappers import eventually, has_ended, sleeper_pid

QUEUE = os.environ.get("TDSV_TEST_QUEUE")

pytestmark = pytest.mark.skipif(not QUEUE, reason="needs a scheduler: run under tests/with_slurm.sh or with_sge.sh")


def jobs_of(recipe):
    """The queue's jobs that run in this recipe directory. Other tests share the queue."""
    listing = ["squeue", "--noheader", "--format=%Z"] if QUEUE == "slurm" else ["qstat", "-j", "*"]
    lines = subprocess.run(listing, capture_output=True, encoding="utf-8").stdout.splitlines()
    return [line for line in lines if line.endswith(str(recipe.root))]


@pytest.mark.parametrize("task", TASKS)
def test_a_run_fails_is_interrupted_and_resumes_to_the_local_scores(own_recipe, lean_run, tmp_path, task):
    reference, exp = lean_run(task), tmp_path / "é JOB"
    command = ["--data", with_hook(reference.data, tmp_path / "data"), *reference.options[2:], "--exp", exp]
    command += ["--nj", 2, "--cmd", f"utils/{QUEUE}.py --mem 2G --grace 1"]
    with own_recipe.started(*command, HOOK=sleeping(tmp_path)) as process:
        child = sleeper_pid(tmp_path, 1)
        assert jobs_of(own_recipe)
        os.killpg(process.pid, signal.SIGINT if task == "digits" else signal.SIGKILL)
        process.wait()
    assert eventually(lambda: has_ended(child) and not jobs_of(own_recipe))
    if task == "passphrase":
        assert "lack of memory" in own_recipe.refuses(*command, HOOK="kill -9 $PPID")
    assert stages_run(own_recipe(*command)) == list(range(1, 11))
    assert_same_scores(exp, reference.exp)
    assert list(exp.glob("raw_scores/log/score.*.2.log")) and (exp / "model").is_dir()
