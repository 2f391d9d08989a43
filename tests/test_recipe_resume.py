"""What a run redoes, keeps and refuses, given what its exp directory holds."""

import os
import shutil
import sys

import numpy as np
import pytest

from recipes import (
    all_scores,
    assert_same_scores,
    copy_tables,
    edit,
    final_scores,
    sets,
    stages_run,
    table,
)
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.dubm import read_dubm


@pytest.fixture
def run(lean_run):
    return lean_run("digits").clone()


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name != "plan.json"}


def test_a_finished_run_repeated_does_nothing(recipe, run):
    before = times(run.exp)
    for command in run.command, ["--exp", run.exp], [*run.command, "--nj", 3]:
        output = recipe(*command)
        assert not stages_run(output) and output.count("already done") == 11 and "z-forced" in output
    assert times(run.exp) == before


def test_a_back_end_setting_keeps_all_before_the_scores(recipe, run):
    features, before = times(run.exp / "feats"), all_scores(run.exp)
    assert stages_run(recipe(*run.command, *sets("systems.z-forced.backend=cosine"))) == [7, 8, 9, 10]
    assert times(run.exp / "feats") == features
    for (system, *trial), score in all_scores(run.exp).items():
        assert system != "z-forced" or score == pytest.approx(before["z-forced-cosine", *trial], abs=1e-4)


@pytest.mark.parametrize(
    ("setting", "stage"), [("vad.margin_ms=0", 1), ("ubm.components=4", 2), ("fusions.paper-fusion.ridge=1", 9)]
)
def test_a_setting_redoes_its_stage_and_withdraws_the_later_ones(recipe, run, setting, stage):
    assert stages_run(recipe(*run.command, *sets(setting), "--stop-stage", stage)) == [stage]
    assert (run.exp / "timings.tsv").read_text().splitlines()[-1].startswith(f"{stage}\t")


def test_a_setting_of_a_stage_without_outputs_reaches_the_later_ones(recipe, lean_run):
    run = lean_run("passphrase").clone()
    assert stages_run(recipe(*run.command, *sets("protocol.pool_phrases=false"), "--stop-stage", 6)) == [3, 4, 5, 6]


def test_changed_tables_and_audio_are_noticed(recipe, corpus, tmp_path):
    data, audio = copy_tables(corpus("digits"), tmp_path / "data"), tmp_path / "take.wav"
    (key, first), (_, second), *_ = table(data / "eval/wav.scp").items()
    shutil.copy(first, audio)
    edit(data / "eval/wav.scp", lambda words: [key, str(audio)] if words[0] == key else words)
    command, before = ["--data", data, "--exp", tmp_path / "exp", "--stop-stage", 0], times(data)
    assert [stages_run(recipe(*command)) for _ in range(2)] == [[0], []]
    assert times(data) == before
    shutil.copy(second, audio)
    assert f"other data ({audio}); run from --stage 0" in recipe.refuses("--exp", tmp_path / "exp", "--stage", 1)
    assert stages_run(recipe(*command)) == [0]
    (data / "train/utt2session").unlink()
    assert stages_run(recipe(*command)) == [0]


def test_changed_scripts_and_library_are_noticed(own_recipe, run):
    def append(name):
        with open(own_recipe.root / name, "a") as stream:
            stream.write("# changed\n")

    append("steps/fuse_scores.py")
    assert "other scripts; run from --stage 9" in own_recipe.refuses("--exp", run.exp, "--stage", 10)
    script = own_recipe.root / "run.sh"
    script.write_text(script.read_text().replace("steps/fuse_scores.py", '"python3 steps/fuse_scores.py"'))
    for _ in range(2):
        assert stages_run(own_recipe(*run.command, "--stop-stage", 9)) == [9]
        append("steps/fuse_scores.py")
    append("steps/tdsv/backends/metrics.py")
    assert stages_run(own_recipe(*run.command, "--stop-stage", 0)) == [0]


def test_a_changed_module_of_the_users_is_noticed(own_recipe, run):
    module = own_recipe.root / "local/mine.py"
    module.write_text("from tdsv.backends.cosine import Cosine\nclass Mine(Cosine): ...\n")
    command = [*run.command, *sets("systems.z-forced.backend=mine:Mine"), "--stop-stage", 7]
    assert [stages_run(own_recipe(*command)) for _ in range(2)] == [[7], []]
    module.write_text(module.read_text() + "# changed\n")
    assert stages_run(own_recipe(*command)) == [7]


def test_stage_recomputes_without_the_options(recipe, run, lean_run):
    assert stages_run(recipe("--exp", run.exp, "--stage", 8, "--stop-stage", 9)) == [8, 9]
    assert_same_scores(run.exp, lean_run("digits").exp, 0)


def test_stage_refuses_what_it_cannot_build_on(recipe, run, tmp_path):
    def refusal(*options):
        return recipe.refuses("--exp", run.exp, "--stage", 7, *options)

    before = times(run.exp)
    assert "other settings (ubm); run from --stage 2" in refusal(*sets("ubm.components=4"))
    assert "run from --stage 0" in refusal("--data", copy_tables(run.data, tmp_path / "other"))
    assert times(run.exp) == before
    (run.exp / "stamps/5.done").unlink()
    assert "unfinished" in (output := refusal()) and "run from --stage 5" in output
    next(run.exp.glob("ali/forced/dev*.ark")).unlink()
    assert "lacks its output ali/forced/dev" in (output := refusal()) and "run from --stage 3" in output
    os.utime(run.exp / "feats/dev/vad.scp")
    assert "run from --stage 2" in refusal()
    (run.exp / "stamps/0.done").write_text("{")
    assert "0.done: is damaged" in refusal()
    assert "has not run; run from --stage 0" in recipe.refuses(*run.options, "--exp", tmp_path / "new", "--stage", 3)


def test_a_missing_output_is_made_again(recipe, run):
    (run.exp / "scores/eval.txt").unlink()
    assert stages_run(recipe(*run.command, "--stop-stage", 9)) == [9]
    assert final_scores(run.exp)


def test_supplied_outputs_last_until_stage_is_given(recipe, run, tmp_path):
    exp, ubm = tmp_path / "exp", tmp_path / "exp/ubm/final.dubm"
    for name in "train", "dev", "eval":
        (exp / "feats" / name).mkdir(parents=True)
        for scp in "feats.scp", "vad.scp":
            shutil.copy(run.exp / "feats" / name / scp, exp / "feats" / name)
    (exp / "ubm/log").mkdir(parents=True)
    (exp / "ubm/log/theirs.log").touch()
    shutil.copy(run.exp / "ubm/final.dubm", ubm)
    supplied, command = times(exp), [*run.options, "--exp", exp, "--stop-stage", 2]
    assert "keeping your ubm/final.dubm" in recipe(*command)
    assert stages_run(recipe(*command, *sets("ubm.components=4"))) == [2]
    assert supplied.items() <= times(exp).items() and not any(exp.rglob("*.ark"))
    os.utime(next(run.exp.glob("feats/dev/feats*.ark")))  # which the supplied scp points to
    assert "run from --stage 2" in recipe.refuses("--exp", exp, "--stage", 3)
    recipe("--exp", exp, "--stage", 2, "--stop-stage", 2)
    assert len(read_dubm(ubm)[0]) == 4


def test_a_file_replaced_in_a_finished_stage_feeds_the_later_ones(recipe, run, tmp_path):
    scp, before = run.exp / "scores/z-forced/eval.scp", final_scores(run.exp)
    write_scp(scp, write_archive(tmp_path / "mine.ark", [(key, -scores) for key, scores in Archive(scp).items()]))
    (run.exp / "scores/z-forced/eval.ark").unlink()
    assert stages_run(recipe(*run.command, "--stop-stage", 9)) == [9]
    assert np.corrcoef(list(before.values()), list(final_scores(run.exp).values()))[0, 1] == pytest.approx(-1)


def test_supplied_fusion_scores_outlast_the_stage_that_shares_their_folder(recipe, run):
    for path in run.exp.glob("stamps/9.*"):
        path.unlink()
    supplied = times(run.exp / "scores/final")
    assert stages_run(recipe(*run.command, *sets("score_norm.kind=none"), "--stop-stage", 9)) == [8, 9]
    assert times(run.exp / "scores/final") == supplied


def test_supplied_alignments_are_not_mixed_with_ours(recipe, run):
    for path in *run.exp.glob("stamps/3.*"), run.exp / "ali/forced/eval.scp":
        path.unlink()
    assert "supply ali/forced/eval.scp too" in recipe.refuses(*run.command)


def test_a_step_runs_alone(recipe, run, lean_run):
    shutil.rmtree(run.exp / "scores/final")
    recipe.script("steps/fuse_scores.py", run.exp)
    assert_same_scores(run.exp, lean_run("digits").exp, 0)


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_a_moved_or_copied_exp_is_refused_until_stage_0(recipe, run, tmp_path, relocate):
    exp = relocate(run.exp, tmp_path / "elsewhere")
    for options in run.options, ["--stage", 7]:
        assert "run from --stage 0" in recipe.refuses(*options, "--exp", exp)
    status, output = recipe.outcome(exp, program="steps/score.py", PYTHONPATH="steps", prefix=[sys.executable])
    assert status and "run from --stage 0" in output
    recipe("--exp", exp, "--stage", 0, "--stop-stage", 0)
    assert "run from --stage 1" in recipe.refuses("--exp", exp, "--stage", 7)


def test_files_that_no_run_made_are_not_replaced(recipe, corpus, tmp_path):
    (tmp_path / "model").mkdir()
    command = ["--data", corpus("digits"), "--exp", tmp_path]
    assert "run from --stage 0" in recipe.refuses(*command, "--stage", 5)
    assert "no run made it" in recipe.refuses(*command)
    assert stages_run(recipe(*command, "--stage", 0, "--stop-stage", 0)) == [0]
