"""Runs that are killed, interrupted, starved or split into jobs end in the scores of an unbroken one."""

import os
import random
import signal
import time

import pytest

from recipes import FULL, LEAN, PAPER, TASKS, assert_same_scores, copy_tables, sets, sleeping, stages_run, with_hook
from tdsv.io.dubm import read_dubm
from wrappers import eventually, has_ended, sleeper_pid

KILLS = int(os.environ.get("TDSV_TEST_KILLS", 4))


def stamped(exp):
    return {int(path.stem) for path in exp.glob("stamps/*.done")}


def stage_seconds(exp):
    return [float(line.split("\t")[2]) for line in (exp / "timings.tsv").read_text().splitlines()[1:]]


@pytest.mark.parametrize("seed", range(KILLS // 2))
def test_killed_runs_resume(recipe, lean_run, tmp_path, seed):
    """Each run is killed twice: once with its process group, and once run.sh alone."""
    rng, reference, exp = random.Random(seed), lean_run(TASKS[seed % 2]), tmp_path / "exp"
    command = [*reference.options, "--exp", exp, "--nj", 1 + (seed % 4 in (0, 3))]
    for stage, kill in zip(sorted(rng.sample(range(11), 2)), rng.sample([os.killpg, os.kill], 2), strict=True):
        with recipe.started(*command) as process:
            assert any(line.startswith(f"stage {stage}:") for line in process.stdout)
            time.sleep(rng.random() * stage_seconds(reference.exp)[stage])
            kill(process.pid, signal.SIGKILL)
    done = stamped(exp)
    assert not done & set(stages_run(recipe(*command)))
    assert_same_scores(exp, reference.exp)
    assert (exp / "model").is_dir() and not [*exp.rglob(".*.tmp"), *exp.rglob("jobs.*")]


def test_a_full_disk_leaves_nothing_that_passes_as_finished(recipe, lean_run):
    run, full = lean_run("digits").clone(), ["bash", "-c", 'ulimit -f 64; exec "$@"', "bash"]
    output = recipe.refuses("--exp", run.exp, "--stage", 6, prefix=full, PYTHONDONTWRITEBYTECODE="1")
    assert "File too large" in output and stamped(run.exp) == set(range(6))
    assert "run from --stage 6" in recipe.refuses("--exp", run.exp, "--stage", 7)
    assert stages_run(recipe(*run.command, "--stop-stage", 9)) == [6]  # whose outputs come out as they were
    assert_same_scores(run.exp, lean_run("digits").exp, 0)


@pytest.fixture
def hooked(corpus, tmp_path):
    """A command that runs $HOOK during stage 1."""
    data = with_hook(corpus("passphrase"), tmp_path / "data")
    return ["--data", data, "--task", "passphrase", *PAPER, "--exp", tmp_path / "exp", "--stop-stage", 1]


def test_a_killed_job_fails_its_stage(recipe, hooked, tmp_path):
    output = recipe.refuses(*hooked, "--nj", 2, HOOK="kill -9 $PPID")
    assert "lack of memory" in output and "make_features.1.1.log" in output
    assert stamped(tmp_path / "exp") == {0}


@pytest.mark.parametrize(
    ("send", "number", "jobs"),
    [(os.killpg, signal.SIGINT, 2), (os.kill, signal.SIGTERM, 1), (os.kill, signal.SIGKILL, 2)],
    ids=["ctrl-c", "sigterm", "sigkill"],
)
def test_a_signal_ends_every_child(recipe, hooked, tmp_path, send, number, jobs):
    with recipe.started(*hooked, "--nj", jobs, HOOK=sleeping(tmp_path)) as process:
        child = sleeper_pid(tmp_path, 1)
        send(process.pid, number)
        assert "Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: has_ended(child)) and stamped(tmp_path / "exp") == {0}


def test_a_second_run_is_refused_until_the_first_dies(own_recipe, hooked, tmp_path):
    """The first is busy in a swapped shell step, whose children must not keep the lock."""
    (own_recipe.root / "steps/check_data.py").write_text('#!/usr/bin/env bash\neval "${HOOK:-}"\n')
    with own_recipe.started(*hooked, HOOK=sleeping(tmp_path)) as process:
        sleeper_pid(tmp_path, 1)
        assert "another run is using it" in own_recipe.refuses(*hooked)
        process.kill()
    assert stages_run(own_recipe(*hooked, "--stop-stage", 0)) == [0]


def test_seven_jobs_give_the_scores_of_one(recipe, lean_run, tmp_path):
    """There are more jobs than speakers, and the exp directory's name holds what wrappers and shells replace."""
    reference, exp = lean_run("passphrase"), tmp_path / "é JOB JOBX '$(touch x)'"
    recipe(*reference.options, "--exp", exp, "--nj", 7, "--stop-stage", 9)
    assert_same_scores(exp, reference.exp)
    assert 1 < len(list(exp.glob("feats/log/make_features.*.log"))) < 7
    assert list(exp.glob("factors/log/extract_factors.1.2.log")) and not (recipe.root / "x").exists()


def with_larger_train(data, target, copies):
    """Each speaker of train several times over, since EM splits only what is worth a job."""
    copy_tables(data, target)
    for path in (target / "train").iterdir():
        lines = [line.split(" ", 1) for line in path.read_text("utf-8").splitlines()]
        path.unlink()
        if path.name in ("wav.scp", "text", "spk2gender", "utt2spk"):
            mark = "{}-" if path.name == "utt2spk" else ""
            renamed = (f"{n}-{key} {mark.format(n)}{value}\n" for n in range(copies) for key, value in lines)
            path.write_text("".join(renamed), "utf-8")
    return target


def test_em_in_seven_jobs_is_em_in_one(recipe, corpus, tmp_path):
    data = with_larger_train(corpus("digits"), tmp_path / "data", 16 if FULL else 3)
    options = [*PAPER, "--stop-stage", 9] if FULL else [*LEAN, *sets("ubm.iterations=2"), "--stop-stage", 2]
    for jobs in 1, 7:
        recipe("--data", data, *options, "--exp", tmp_path / str(jobs), "--nj", jobs)
    for folder in ["ubm", "ali", "stats", "jfa"] if FULL else ["ubm"]:
        assert list(tmp_path.glob(f"7/{folder}/log/*.1.2.log")) and not list(tmp_path.glob(f"1/{folder}/log/*.1.log"))
    for one, seven in zip(*(read_dubm(tmp_path / f"{jobs}/ubm/final.dubm") for jobs in (1, 7)), strict=True):
        assert seven == pytest.approx(one, abs=1e-5)
    if FULL:
        assert_same_scores(tmp_path / "7", tmp_path / "1")
