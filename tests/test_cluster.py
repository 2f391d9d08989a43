"""The cluster wrappers on a real scheduler: tests/with_slurm.sh pytest tests/test_cluster.py, or with_sge.sh."""

import os
import re
import signal
import subprocess

import pytest

from wrappers import AWKWARD, SLEEPER, eventually, finished, has_ended, outcome, output, sleeper_pid, started

QUEUE = os.environ.get("TDSV_TEST_QUEUE")
GRACE = "1"

pytestmark = pytest.mark.skipif(not QUEUE, reason="needs a scheduler: run under tests/with_slurm.sh or with_sge.sh")


@pytest.fixture
def label():
    """A name for logs that finds this test's jobs in a queue that other tests share."""
    return os.urandom(4).hex()


def queued(label):
    """The ids of the arrays in the queue."""
    if QUEUE == "slurm":
        return re.findall(rf"(\d+) tdsv-{label}", subprocess.check_output(["squeue", "-o", "%F %j"], text=True))
    listing = subprocess.check_output(["qstat", "-xml"], text=True)
    return re.findall(rf"number>(\d+)<.*\n.*\n.*<JB_name>tdsv-{label}", listing)


def cancel(label, task=None):
    array = eventually(lambda: queued(label))[0]
    program, separator = ("scancel", "_") if QUEUE == "slurm" else ("qdel", ".")
    subprocess.run([program, f"{array}{separator}{task}" if task else array], check=True)


def test_array_runs_in_our_folder_and_environment(tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    path = f"{folder.name.replace(':', '')}:{os.environ['PATH']}"
    options = ["--mem", "10M", "--num-threads", "2", "JOB=2:4", folder / "log/a.JOB.log"]
    command = ["echo", "JOB", "|", "cat", ";", "pwd", ";", "printenv", "PATH", "OMP_NUM_THREADS", "OTHER"]
    assert finished(QUEUE, folder, *options, *command, PATH=path, OMP_NUM_THREADS="3", OTHER="é, b") == (0, "")
    logs = {log.name: output(log) for log in (folder / "log").iterdir()}
    assert logs == {f"a.{task}.log": [str(task), str(folder), path, "3", "é, b"] for task in (2, 3, 4)}


def test_jobs_at_once_are_limited(tmp_path):
    command = ["mkdir", "busy", "&&", "sleep", "0.5", "&&", "rmdir", "busy"]
    assert finished(QUEUE, tmp_path, "--grace", "0", "--max-jobs-run", "1", "JOB=1:2", "l.JOB", *command) == (0, "")


def test_failure_cancels_the_rest(tmp_path, label):
    job = "[ JOB = 2 ] || sleep 600; echo broken; exit 99"  # to Grid Engine, 99 means "run me again"
    status, errors = finished(QUEUE, tmp_path, "JOB=1:3", f"{label}.JOB", "bash", "-c", job)
    assert status == 1 and "job 2 failed with status 99" in errors and "\n  broken\n" in errors
    assert not queued(label)


def test_array_cancelled_while_pending(tmp_path, label):
    (tmp_path / "held.conf").write_text("command sbatch --hold" if QUEUE == "slurm" else "command qsub -h")
    with started(QUEUE, tmp_path, "--config", "held.conf", "--grace", GRACE, "JOB=1:3", f"{label}.JOB", "true") as run:
        cancel(label)
        status, errors = outcome(run)
    assert status == 1 and "cancelled" in errors.lower() and "wrote no log" in errors


def test_job_cancelled_while_pending(tmp_path, label):
    options = ["--max-jobs-run", "1", "--grace", GRACE, "JOB=1:3", f"{label}.JOB"]
    with started(QUEUE, tmp_path, *options, *SLEEPER) as wrapper:
        sleeper_pid(tmp_path, 1)
        cancel(label, 3)
        status, errors = outcome(wrapper)
    assert status == 1 and "job 3 " in errors
    assert not queued(label)


def test_job_cancelled_while_running(tmp_path, label):
    with started(QUEUE, tmp_path, "--grace", "600", "JOB=1:2", f"{label}.JOB", *SLEEPER) as wrapper:
        pids = [sleeper_pid(tmp_path, task) for task in (1, 2)]
        cancel(label, 2)
        status, errors = outcome(wrapper)
    assert status == 1 and "job 2 " in errors
    assert not queued(label) and eventually(lambda: all(map(has_ended, pids)))


@pytest.mark.parametrize(("victim", "cause"), [("$$", "lack of memory"), ("0", "in state FAILED|without a status")])
def test_killed_job(tmp_path, victim, cause):
    """Only the command is killed, or the script that would have written its status too."""
    status, errors = finished(QUEUE, tmp_path, "--grace", GRACE, "log", "bash", "-c", f"echo last; kill -9 {victim}")
    assert status == 1 and re.search(cause, errors) and "\n  last" in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_wrapper_leaves_the_queue_empty(tmp_path, label, number):
    with started(QUEUE, tmp_path, "--max-jobs-run", "1", "JOB=1:3", f"{label}.JOB", *SLEEPER) as wrapper:
        pid = sleeper_pid(tmp_path, 1)
        assert queued(label)
        os.killpg(wrapper.pid, number)
        assert outcome(wrapper)[0] == (-9 if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: not queued(label) and has_ended(pid))


@pytest.mark.skipif(QUEUE != "slurm", reason="the variables are Slurm's")
def test_the_users_filters_hide_no_job(tmp_path, label):
    job = "[ JOB = 2 ] || sleep 600; sleep 2; exit 3"
    filters = {"SQUEUE_PARTITION": "other", "SCANCEL_STATE": "PENDING"}
    status, errors = finished(QUEUE, tmp_path, "--grace", "0", "JOB=1:2", f"{label}.JOB", "bash", "-c", job, **filters)
    assert status == 1 and "job 2 failed with status 3" in errors
    assert not queued(label)
