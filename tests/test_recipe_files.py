"""A run removes or replaces only what a run made, and notices when that has been damaged."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from recipes import PAPER, Recipe, all_scores, assert_close, copy_tables, sets, sleeping, stages_run, times, with_hook
from tdsv.experiment.ledger import MARGIN_SECONDS, Ledger
from tdsv.experiment.migration import migrate
from wrappers import sleeper_pid

NOTES = "notes.txt", "sets/why.txt", "feats/dev/xvector.npy", "ubm/log/diary.txt", "scores/final/plot.csv"
NOTES += "report/figure.png", "model/ann.speaker", "model/ann.npz", "stamps/.env", "feats/dev/feats.backup.ark"


@pytest.fixture
def run(lean_run):
    return lean_run("passphrase").clone()


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def test_users_files_outlast_a_whole_recomputation(recipe, run):
    write(run.exp, NOTES)
    assert not stages_run(recipe(*run.command))
    recipe("--exp", run.exp, "--stage", 0)
    assert all((run.exp / name).read_text() == "mine" for name in NOTES) and (run.exp / "model/model.json").exists()


@pytest.mark.parametrize("name", ["run.json", "results.tsv", "timings.tsv", "model/model.json", "sets/corpus.json"])
def test_another_programs_file_under_one_of_our_names_is_refused(recipe, run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"lr": 1}')
    assert name in (output := recipe.refuses(*run.options, "--exp", tmp_path)) and not stages_run(output)
    if name in ("run.json", "results.tsv"):
        assert name in recipe.refuses("--model", run.exp / "model", "--score", run.data / "eval", "--exp", tmp_path)
    assert json.loads((tmp_path / name).read_text()) == {"lr": 1}


def test_data_in_a_folder_that_runs_write_to_is_refused(recipe, corpus, tmp_path):
    data = copy_tables(corpus("digits"), tmp_path / "sets")
    assert "holds the data" in recipe.refuses("--data", data, "--exp", tmp_path, "--stage", 0)
    assert (data / "train/wav.scp").exists()


def test_files_supplied_after_a_kill_are_the_users(recipe, run, tmp_path):
    data, exp = with_hook(run.data, tmp_path / "data"), tmp_path / "exp"
    command = ["--data", data, *run.options[2:], "--exp", exp, "--stop-stage", 1]
    with recipe.started(*command, HOOK=sleeping(tmp_path)) as process:
        sleeper_pid(tmp_path, 1)
        os.killpg(process.pid, signal.SIGKILL)
    write(exp, ["feats/dev/feats.1.ark"])
    shutil.copyfile(run.exp / "feats/dev/feats.scp", exp / "feats/dev/feats.scp")
    for name in "feats.1.ark", "feats.scp":
        os.utime(exp / "feats/dev" / name, (later := time.time() + 2 * MARGIN_SECONDS, later))
    assert "keeping your feats/dev/feats.scp" in recipe(*command)
    assert (exp / "feats/dev/feats.1.ark").read_text() == "mine"


def test_a_linked_folder_is_written_to_only_while_it_is_this_runs_alone(recipe, run, tmp_path):
    disk, borrower, copy = tmp_path / "large disk", tmp_path / "borrower", tmp_path / "copy"
    shutil.move(run.exp / "feats", disk)
    (run.exp / "feats").symlink_to(disk)
    recipe("--exp", run.exp, "--stage", 1, "--stop-stage", 1)
    before = {path: time for path, time in times(disk).items() if path.suffix != ".log"}
    borrower.mkdir()
    (borrower / "feats").symlink_to(disk)
    assert "keeping your feats/train" in recipe(*run.options, "--exp", borrower, "--stop-stage", 1)
    assert "behind the link" in recipe.refuses("--exp", borrower, "--stage", 1)
    shutil.copytree(run.exp, copy, symlinks=True)
    assert "behind the link" in recipe.refuses("--exp", copy, "--stage", 0)
    assert before.items() <= times(disk).items()


def test_an_edited_model_hides_no_change_and_no_loss(recipe, run):
    with open(run.exp / "model/model.json", "a") as stream:
        stream.write("\n")
    (run.exp / "scores/eval.txt").rename(run.exp / "away")
    (run.exp / "scores/eval.txt").write_text((run.exp / "away").read_text() + "\n")
    assert "its stage ran with other data (scores/eval.txt)" in recipe.refuses(*run.command)
    (run.exp / "away").rename(run.exp / "scores/eval.txt")
    (run.exp / "results.tsv").unlink()
    assert "its stage lacks its output results.tsv" in recipe.refuses(*run.command)


def test_a_users_scores_in_an_earlier_versions_scoring_are_not_taken_for_its_own(tmp_path):
    write(tmp_path, names := ["scores/final/eval.scp", "scores/eval.txt", "scores/mine/eval.scp"])
    for second, name in enumerate(names):
        os.utime(tmp_path / name, (second, second))
    run = {"version": 1, "exp": str(tmp_path), "cmd": "", "options": {"model": "", "score": ""}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    migrate(tmp_path)
    assert [Ledger(tmp_path, ".").state(name) for name in names] == ["ours", "ours", "foreign"]


def test_a_passing_fault_leaves_the_old_model_and_no_stamp(recipe, run, tmp_path):
    data = with_hook(run.data, tmp_path / "data", "dev", every=True)
    recipe("--data", data, *run.options[2:], "--exp", run.exp)
    model = (run.exp / "model/model.json").read_text()
    recipe.refuses("--exp", run.exp, "--stage", 10, *sets("decision.false_accept_cost=10"), HOOK="exit 1")
    assert (run.exp / "model/model.json").read_text() == model and not (run.exp / "stamps/10.done").exists()
    assert stages_run(recipe("--exp", run.exp)) == [10]


def test_damaged_outputs_are_made_again_or_named_with_their_stage(recipe, run):
    for name in "results.tsv", "model/parts.npz":
        whole = (run.exp / name).read_bytes()
        os.truncate(run.exp / name, 0)
        assert stages_run(recipe(*run.command)) == [10] and (run.exp / name).read_bytes() == whole
    damaged = [("model/parts.npz", 10), ("scores/eval.txt", 9), ("factors/s/dev-models.scp", 6)]
    for name, stage in *damaged, ("ubm/m/final.dubm", 2), (next(run.exp.glob("feats/dev/feats.*.ark")), 1):
        os.truncate(run.exp / name, (run.exp / name).stat().st_size // 2)
        assert f"{name}: is cut short or damaged; run from --stage {stage}" in recipe.refuses(*run.command)


def test_a_file_system_without_flock_still_keeps_a_second_run_out(own_recipe, corpus, tmp_path):
    no_flock = "import errno, fcntl\ndef flock(*_): raise OSError(errno.ENOSYS, 'no')\nfcntl.flock = flock\n"
    (own_recipe.root / "local/sitecustomize.py").write_text(no_flock)
    command, owner = ["--data", corpus("digits"), "--exp", tmp_path, "--stop-stage", 0], tmp_path / ".lock.owner"
    assert stages_run(own_recipe(*command)) == [0] and not owner.is_symlink()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        owner.symlink_to(f"{os.uname().nodename}:{other.pid}")
        assert f"process {other.pid}" in own_recipe.refuses(*command)
    own_recipe(*command)


def test_an_exp_directory_of_format_1_resumes_and_keeps_its_speaker_files_valid(recipe, corpus, tmp_path):
    archive = subprocess.run(["git", "archive", "1dc5628"], cwd=Path(__file__).parent.parent, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history, which holds the version that wrote format 1")
    (tmp_path / "old.tar").write_bytes(archive.stdout)
    shutil.unpack_archive(tmp_path / "old.tar", tmp_path / "old")
    exp, config = tmp_path / "exp", shutil.copy(tmp_path / "old/conf/paper.yaml", tmp_path)
    Recipe(tmp_path / "old")(
        "--data", corpus("passphrase"), "--task", "passphrase", *PAPER, "--config", config, "--exp", exp
    )
    write(exp, NOTES)
    before, fingerprint = all_scores(exp), json.loads((exp / "model/model.json").read_text())["fingerprint"]
    assert stages_run(output := recipe("--exp", exp, "--stage", 9)) == [9, 10] and "keeping your" not in output
    assert_close(all_scores(exp), before)
    assert json.loads((exp / "model/model.json").read_text())["fingerprint"] == fingerprint
    assert 1 in stages_run(recipe("--exp", exp, "--stop-stage", 9))
    assert_close(all_scores(exp), before)
    assert all((exp / name).read_text() == "mine" for name in NOTES)
