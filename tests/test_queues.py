"""The local wrapper, the parsers, and the cluster wrapper against a stand-in for Slurm's programs."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.errors import TdsvError
from tdsv.parallel.local import max_at_once
from tdsv.parallel.queue_config import submit_command
from tdsv.parallel.request import OPERATOR, parse_request
from tdsv.parallel.schedulers import GridEngine, Slurm
from wrappers import AWKWARD, ROOT, SLEEPER, eventually, finished, has_ended, outcome, output, sleeper_pid, started

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def test_options_come_before_and_after_the_range():
    line = "--mem 4G -tc 3 -pe smp 2 N=2:5 -V --max-jobs-run=10 -q a.q l.N echo --mem N"
    request = parse_request(line.split())
    assert request.options == {"mem": "4G", "max_jobs_run": "3"}
    assert request.flags == ["-pe", "smp", "2", "-V", "-q", "a.q"]
    assert (request.tasks, str(request.log(4)), request.command(4)) == (range(2, 6), "l.4", "echo --mem 4")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("JOB=0:2 l.JOB true", "not a range"),
        ("JOB=3:2 l.JOB true", "not a range"),
        ("JOB=1: l.JOB true", "not a range"),
        ("JOB=1:2 log true", "put JOB in its name"),
        ("JOB=1:2 l.JOB", "expected"),
        ("--max-jobs-run 0 log true", "1 or more"),
        ("--num-threads two log true", "whole number"),
        ("--max-job-run 2 log true", "did you mean --max-jobs-run"),
    ],
)
def test_bad_arguments_are_refused(line, message):
    with pytest.raises(TdsvError, match=message):
        parse_request(line.split())


@seeded
@given(st.lists(st.sampled_from(["--mem", "-tc", "-pe", "-V", "--", "JOB=1:2", "JOB", "3"]) | st.text(), max_size=7))
def test_any_arguments_give_a_request_or_our_error(arguments):
    with suppress(TdsvError):
        request = parse_request(arguments)
        assert [request.log_pattern, *request.words] == arguments[-1 - len(request.words) :]


@seeded
@given(st.lists(st.text("aé '\"$()`\\;|<>*#~\n").filter(lambda word: not OPERATOR.fullmatch(word)), min_size=1))
def test_words_reach_the_program_unchanged(words):
    command = parse_request(["log", "printf", "%s\\0", *words]).command(1)
    assert subprocess.check_output(["bash", "-c", command], text=True).split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("name", "options", "flags"),
    [
        ("slurm", {"mem": "4G", "num_threads": "2"}, ["--mem=4G", "--cpus-per-task=2"]),
        ("slurm", {"mem": "0", "gpu": "1", "max_jobs_run": "2"}, ["--gres=gpu:1"]),
        ("sge", {"mem": "4G", "num_threads": "2"}, ["-l", "mem_free=4G", "-pe", "smp", "2"]),
        ("sge", {"num_threads": "1"}, []),
    ],
)
def test_shipped_configs(name, options, flags):
    path = ROOT / f"conf/{name}.conf"
    assert submit_command(path, options) == submit_command(path, {}) + flags


def test_config_defaults_exact_values_and_comments(tmp_path):
    path = tmp_path / "queue.conf"
    path.write_text("command qsub -l arch=*64*\r\noption gpu=0 -q 'a b' # no\noption gpu=* -l g=$0\n\ndefault gpu=0")
    assert submit_command(path, {}) == ["qsub", "-l", "arch=*64*", "-q", "a b"]
    assert submit_command(path, {"gpu": "2 $(x)"})[3:] == ["-l", "g=2 $(x)"]


def test_the_shell_expands_a_config_but_not_an_options_value(tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "ann")
    monkeypatch.setenv("HOME", "/a b")
    path = tmp_path / "queue.conf"
    path.write_text("""command qsub -M $USER@x '$USER' "$HOME" ~/* # it's\r\noption mem=* -l ${USER}=$0""")
    expected = ["qsub", "-M", "ann@x", "$USER", "/a b", "/a b/*", "-l", "ann=$USER $(x)"]
    assert submit_command(path, {"mem": "$USER $(x)"}) == expected


@pytest.mark.parametrize(
    ("flags", "variables", "chosen"),
    [
        ("--mem=4G", {}, []),
        ("-M a,b", {"SBATCH_CLUSTERS": "c"}, ["--clusters=a,b"]),
        ("--clusters=a -Mb", {}, ["--clusters=b"]),
        ("--clusters a --cluster-constraint=x", {}, ["--clusters=a"]),
        ("", {"SBATCH_CLUSTERS": "c"}, ["--clusters=c"]),
        ("", {"SBATCH_CLUSTERS": "c", "SLURM_CLUSTERS": "d"}, ["--clusters=d"]),
    ],
)
def test_jobs_are_sought_on_the_cluster_that_got_them(monkeypatch, flags, variables, chosen):
    monkeypatch.setattr(os, "environ", variables)
    slurm = Slurm(["sbatch", *flags.split()])
    for command in slurm.list_command("x"), slurm.cancel_command("x"):
        assert [word for word in command if word.startswith("--clusters")] == chosen


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("option mem=* -m $0", "no `command` line"),
        ("command qsub\noptoin mem=*", "conf:2: expected"),
        ("command 'qsub", "conf:1: .*quot"),
        ("command qsub -l $USER|b", "conf:1: bash cannot expand"),
        ("command qsub\noption memo=*", "did you mean --memo"),
        ("command qsub\noption mem=0", "--mem cannot be 4G"),
    ],
)
def test_bad_configs_are_refused(tmp_path, text, message):
    (tmp_path / "conf").write_text(text)
    with pytest.raises(TdsvError, match=message):
        submit_command(tmp_path / "conf", {"mem": "4G"})


def test_listings():
    slurm = Slurm([]).read_listing("x", "1 COMPLETED\n2 RUNNING\n\nCLUSTER: b\n3 OUT_OF_MEMORY\n4,6-10:4%2 PENDING\n")
    assert slurm == ({2, 4, 6, 10}, {3: "OUT_OF_MEMORY"})
    job = "<job_list><JB_name>{}</JB_name><state>{}</state><tasks>{}</tasks></job_list>".format
    listing = f"<job_info>{job('x', 'r', 1)}{job('x', 'Eqw', 2)}{job('y', 'r', 3)}</job_info>"
    assert GridEngine([]).read_listing("x", listing) == ({1, 2}, {2: "Eqw (error)"})


def test_operators_act_and_text_stays_text(tmp_path):
    log = tmp_path / AWKWARD / "a.JOB.log"
    command = ["seq", "JOB", "|", "wc", "-l", ">", "n.JOB", "&&", "printf", "%s\\n", AWKWARD, "$(x)", "2>&1"]
    assert finished("run", tmp_path, "--mem", "1G", "--site", "x", "JOB=2:3", log, *command) == (0, "")
    assert [int((tmp_path / f"n.{task}").read_text()) for task in (2, 3)] == [2, 3]
    log = log.with_name("a.3.log")
    assert output(log) == [AWKWARD, "$(x)"]
    lines = log.read_text().splitlines()
    assert lines[0].startswith("# seq 3 | wc -l > n.3") and lines[-1].startswith("# Ended (code 0)")


def test_jobs_at_once_are_limited(tmp_path):
    command = ["mkdir", "busy", "&&", "sleep", "0.05", "&&", "rmdir", "busy"]
    assert finished("run", tmp_path, "--max-jobs-run", "1", "JOB=1:4", "l.JOB", *command) == (0, "")
    assert max_at_once({}) == len(os.sched_getaffinity(0))
    assert max_at_once({"num_threads": "9999"}) == 1


def test_first_failure_ends_the_rest(tmp_path):
    job = f"if [ JOB = 2 ]; then until [ -e pid.1 ]; do sleep 0.02; done; echo broken; exit 3; fi; {SLEEPER[2]}"
    status, errors = finished("run", tmp_path, "--max-jobs-run", "2", "JOB=1:3", "l.JOB", "bash", "-c", job)
    assert status == 1 and "job 2 failed with status 3" in errors and "\n  broken\n" in errors
    assert eventually(lambda: has_ended(sleeper_pid(tmp_path, 1)))
    assert not (tmp_path / "l.3").exists()


def test_killed_job(tmp_path):
    status, errors = finished("run", tmp_path, "log", "bash", "-c", "kill -9 $$")
    assert status == 1 and "lack of memory" in errors


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signals_end_descendants(tmp_path, send, number):
    with started("run", tmp_path, "JOB=1", "log", *SLEEPER) as wrapper:
        pid = sleeper_pid(tmp_path, 1)
        send(wrapper.pid, number)
        assert outcome(wrapper)[0] == (-9 if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: has_ended(pid))


def test_death_of_the_parent_ends_jobs(tmp_path):
    with started("run", tmp_path, "JOB=1", "log", *SLEEPER, parent=["bash", "-c", '"$@"; true', "-"]) as parent:
        pid = sleeper_pid(tmp_path, 1)
        parent.kill()
        assert eventually(lambda: has_ended(pid))


def stand_ins(folder, **programs):
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def with_stand_in(folder, *, sbatch="cat >job", squeue="true", grace="0"):
    path = stand_ins(folder, sbatch=sbatch, squeue=squeue, scancel="touch cancelled")
    return finished("slurm", folder, "--grace", grace, "log", "echo", "done", PATH=path)


def test_submission_waits_for_the_scheduler(tmp_path):
    sbatch = "mkdir tried && { echo Unable to contact slurm controller >&2; exit 1; }; SLURM_ARRAY_TASK_ID=1 bash"
    assert with_stand_in(tmp_path, sbatch=sbatch, grace="60") == (0, "")


TIMED_OUT = "echo sbatch: error: Batch job submission failed: Socket timed out on send/recv operation >&2; exit 1"


@pytest.mark.parametrize(
    ("then", "squeue"),
    [
        ("SLURM_ARRAY_TASK_ID=1 bash job", "true"),
        ("true", "mkdir asked || SLURM_ARRAY_TASK_ID=1 bash job; echo 1 PENDING"),
    ],
    ids=["already ended", "still queued"],
)
def test_a_submission_whose_answer_was_lost_is_not_repeated(tmp_path, then, squeue):
    sbatch = f"echo once >>submitted; cat >job; {then}; {TIMED_OUT}"
    assert with_stand_in(tmp_path, sbatch=sbatch, squeue=squeue, grace="60") == (0, "")
    assert (tmp_path / "submitted").read_text() == "once\n"


def test_a_submission_that_arrives_after_its_repeat_does_not_run(tmp_path):
    both = "export SLURM_ARRAY_TASK_ID=1; bash; mv log first.log; bash late"
    sbatch = f"if mkdir tried; then cat >late; {TIMED_OUT}; fi; {both}"
    assert with_stand_in(tmp_path, sbatch=sbatch, grace="60") == (0, "")
    assert output(tmp_path / "first.log") == ["done"] and not (tmp_path / "log").exists()


def test_submitting_gives_up_after_the_grace(tmp_path):
    status, errors = with_stand_in(tmp_path, sbatch=TIMED_OUT)
    assert status == 1 and "Socket timed out" in errors and (tmp_path / "cancelled").exists()


def test_a_lost_answer_of_grid_engine_is_retried(tmp_path):
    lost = "echo Unable to run job: failed receiving gdi request response for mid=1 >&2; exit 1"
    qsub = f"if mkdir tried; then {lost}; fi; SGE_TASK_ID=1 bash"
    path = stand_ins(tmp_path, qsub=qsub, qstat="echo '<job_info/>'", qdel="true")
    assert finished("sge", tmp_path, "log", "true", PATH=path) == (0, "")


def test_unreachable_scheduler_is_no_failure(tmp_path):
    squeue = "mkdir asked || SLURM_ARRAY_TASK_ID=1 bash job; exit 1"
    status, errors = with_stand_in(tmp_path, squeue=squeue)
    assert status == 0 and errors.count("does not answer") == 1
    assert output(tmp_path / "log") == ["done"] and not (tmp_path / "cancelled").exists()


def test_status_may_come_late(tmp_path):
    assert with_stand_in(tmp_path, squeue="mkdir asked || SLURM_ARRAY_TASK_ID=1 bash job", grace="60") == (0, "")


def test_lost_job_fails_despite_an_earlier_success(tmp_path):
    assert with_stand_in(tmp_path, sbatch="SLURM_ARRAY_TASK_ID=1 bash") == (0, "")
    status, errors = with_stand_in(tmp_path)
    assert status == 1 and "left the queue without a status" in errors and "wrote no log" in errors


def test_refused_submission(tmp_path):
    status, errors = with_stand_in(tmp_path, sbatch="echo invalid partition >&2; exit 1")
    assert status == 1 and "invalid partition" in errors
