"""What a run redoes, keeps and refuses, given what its exp directory holds."""

import os
import shutil
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from recipes import (
    PAPER,
    all_scores,
    assert_same_scores,
    copy_tables,
    edit,
    final_scores,
    rewritten,
    sets,
    stages_run,
    table,
    times,
)
from tdsv.config.settings import Settings
from tdsv.experiment.dependencies import describe_parts
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.dubm import read_dubm
from tdsv.systems.base import System


@pytest.fixture
def run(lean_run):
    return lean_run("digits").clone()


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
    assert stages_run(recipe(*run.command, *sets("protocol.pool_phrases=false"), "--stop-stage", 6)) == [5, 6]


def test_changed_tables_and_audio_are_noticed(recipe, corpus, tmp_path):
    data, audio, exp = copy_tables(corpus("digits"), tmp_path / "data"), tmp_path / "take.wav", tmp_path / "exp"
    key, first = next(iter(table(data / "eval/wav.scp").items()))
    shutil.copy(first, audio)
    edit(data / "eval/wav.scp", lambda words: [key, str(audio)] if words[0] == key else words)
    command, before = ["--data", data, *PAPER, "--exp", exp, "--stop-stage", 1], times(data)
    assert [stages_run(recipe(*command)) for _ in range(2)] == [[0, 1], []]
    assert times(data) == before
    status, content, before = audio.stat(), audio.read_bytes(), times(exp)
    audio.write_bytes(content[:-2000] + content[-4000:-2000])
    os.utime(audio, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp -p` and rsync leave it
    assert "other data (sets/eval/audio.json); run from --stage 1" in recipe.refuses("--exp", exp, "--stage", 2)
    assert stages_run(recipe(*command)) == [1]
    assert {name for name in rewritten(exp, before) if name.startswith("feats")} == {
        f"feats/eval/{name}.scp" for name in ("feats", "snr", "vad")
    }
    (data / "train/utt2session").unlink()
    assert stages_run(recipe(*command)) == [0]


def test_a_new_system_is_the_only_one_that_runs(recipe, run):
    before = times(run.exp)
    assert stages_run(recipe(*run.command, *sets("systems.new.type=spectrum"), "--stop-stage", 8)) == [5, 6, 7, 8]
    assert rewritten(run.exp, before) and all("/new" in name for name in rewritten(run.exp, before))
    assert not stages_run(recipe("--exp", run.exp, "--set", "systems.new.type=", "--stop-stage", 8))
    assert not list(run.exp.glob("*/new*"))


def test_other_trials_redo_the_scores_of_their_set_alone(recipe, lean_run, tmp_path):
    run = lean_run("passphrase").clone()
    data = copy_tables(run.data, tmp_path / "data")
    command = ["--data", data, *run.options[2:], "--exp", run.exp, "--stop-stage", 9]
    assert stages_run(recipe(*command)) == [0]
    (data / "eval/trials").touch()
    assert stages_run(recipe(*command)) == [0]
    before, lines = times(run.exp), (data / "eval/trials").read_text().splitlines(keepends=True)
    (data / "eval/trials").write_text("".join(lines[1:]))
    assert stages_run(recipe(*command)) == [0, 7, 8, 9] and len(final_scores(run.exp)) == len(lines) - 1
    assert all(name.startswith("sets/") or name.endswith("/eval.scp") for name in rewritten(run.exp, before))


def test_a_variant_shares_what_is_unchanged_and_outlives_its_origin(recipe, run, lean_run, tmp_path):
    new, before = tmp_path / "variant", {path: path.read_bytes() for path in run.exp.rglob("*") if path.is_file()}
    command = ["--from", run.exp, "--exp", new, *sets("score_norm.kind=I"), "--stop-stage", 9]
    assert [stages_run(recipe(*command)) for _ in range(2)] == [[8, 9], []]
    assert before == {path: path.read_bytes() for path in run.exp.rglob("*") if path.is_file()}
    assert all(ark.stat().st_nlink == 2 for ark in new.glob("[fas]*/*/*.tdsv*.ark"))
    assert final_scores(new) != final_scores(run.exp)
    shutil.rmtree(run.exp)
    assert stages_run(recipe("--exp", new, *sets("score_norm.kind=II"), "--stop-stage", 9)) == [8, 9]
    assert_same_scores(new, lean_run("digits").exp, 0)


def test_settings_in_force_are_shown_and_refused_ones_are_forgotten(recipe, corpus, tmp_path):
    def in_force(*options):
        return recipe("--exp", tmp_path, "--stop-stage", 0, *options).splitlines()[0]

    data = ["--data", corpus("digits")]
    assert in_force(*data, *sets("ubm.components=4", "vad.margin_ms=0")).endswith("components=4 --set vad.margin_ms=0")
    both = "settings: --config conf/default.yaml --set vad.margin_ms=0 --set ubm.components=8"
    assert in_force(*sets("ubm.components=8")) == in_force(*data) == both
    assert "not remembered" in recipe.refuses("--exp", tmp_path, *sets("audio.rate=16000"))
    assert in_force() == both
    assert "vad" not in in_force(*sets("vad.margin_ms="))


def test_changed_scripts_and_library_are_noticed(own_recipe, run):
    def append(name):
        with open(own_recipe.root / name, "a") as stream:
            stream.write("# changed\n")

    append("steps/fuse_scores.py")
    assert "other scripts; run from --stage 9" in own_recipe.refuses("--exp", run.exp, "--stage", 10)
    script = own_recipe.root / "run.sh"
    script.write_text(script.read_text().replace("steps/fuse_scores.py", '"python3 steps/fuse_scores.py"'))
    for _ in range(2):
        append("steps/fuse_scores.py")
        assert stages_run(own_recipe(*run.command, "--stop-stage", 9)) == [9]
    own_recipe(*run.command)
    append("steps/tdsv/report/page.html.jinja")
    assert stages_run(own_recipe(*run.command)) == [10]
    append("steps/tdsv/backends/jdb.py")
    assert stages_run(own_recipe(*run.command, "--stop-stage", 5)) == [5]
    append("steps/tdsv/frontend/snr.py")
    assert stages_run(own_recipe("--exp", run.exp, "--stage", 2, "--stop-stage", 2)) == [2]
    assert 1 in stages_run(own_recipe(*run.command, "--stop-stage", 1))


def test_a_changed_module_of_the_users_is_noticed(own_recipe, run):
    (module := own_recipe.root / "local/mine/__init__.py").parent.mkdir()
    module.write_text("from tdsv.backends.cosine import Cosine\nclass Mine(Cosine): ...\n")
    (own_recipe.root / "local/yours.py").write_text("from mine import Mine\nclass Yours(Mine): ...\n")
    command = [*run.command, *sets("systems.z-forced.backend=yours:Yours"), "--stop-stage", 7]
    assert [stages_run(own_recipe(*command)) for _ in range(2)] == [[7], []]
    module.write_text(module.read_text() + "# changed\n")
    assert stages_run(own_recipe(*command)) == [7]


@dataclass
class UsersSystem(System):
    top: int = 1
    weights: str = ""
    extract = enroll = score = None


def test_a_users_system_depends_on_all_its_settings_and_the_files_that_they_name(tmp_path):
    def described(top):
        system = {"type": f"{__name__}:UsersSystem", "top": top, "weights": str(tmp_path / "weights")}
        settings = Settings("passphrase", {"systems": {"mine": system}, "fusions": {"final": {"inputs": ["mine"]}}})
        return describe_parts(settings, {"data": "", "ood_data": None})["systems.mine"]

    (tmp_path / "weights").write_text("1")
    before = described(2)
    assert described(2) == before != described(3)
    (tmp_path / "weights").write_text("2")
    assert described(2) != before


def test_a_swapped_step_is_redone_after_any_table_or_earlier_script(own_recipe, corpus, tmp_path):
    data, script = copy_tables(corpus("passphrase"), tmp_path / "data"), own_recipe.root / "run.sh"
    text = script.read_text().replace("steps/compute_vad.py", 'steps/compute_vad.py "true 1"')
    script.write_text(text.replace("steps/train_ubm.py", "true"))
    command = ["--data", data, "--task", "passphrase", *PAPER, "--exp", tmp_path / "exp", "--stop-stage", 2]
    own_recipe(*command)
    script.write_text(script.read_text().replace("true 1", "true 2"))
    assert stages_run(own_recipe(*command)) == [1, 2]
    (data / "train/utt2noise").write_text("\n")
    assert stages_run(own_recipe(*command)) == [0, 1, 2]


def test_a_variant_copies_the_archives_that_a_user_may_write_into(recipe, run, tmp_path):
    scp = run.exp / "scores/z-forced/eval.scp"
    write_scp(scp, write_archive(scp.with_name("mine.ark"), list(Archive(scp).items())))
    recipe(*run.command, "--stop-stage", 8)
    recipe("--from", run.exp, "--exp", tmp_path, "--stop-stage", 0)
    assert (tmp_path / "scores/z-forced/mine.ark").stat().st_nlink == 1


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
    assert "has not finished" in (output := refusal()) and "run from --stage 5" in output
    next(run.exp.glob("ali/forced/dev*.ark")).unlink()
    assert "lacks its output ali/forced/dev" in (output := refusal()) and "run from --stage 3" in output
    (run.exp / "stamps/0.started").write_text("{")
    assert "0.started: is damaged" in refusal()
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
    with open(next(run.exp.glob("feats/dev/feats*.ark")), "r+b") as ark:  # which the supplied scp points to
        ark.seek(-4, os.SEEK_END)
        ark.write(bytes(4))
    assert stages_run(recipe("--exp", exp, "--stop-stage", 2)) == [1, 2]
    recipe("--exp", exp, "--stage", 2, "--stop-stage", 2)
    assert len(read_dubm(ubm)[0]) == 4


def test_a_file_replaced_in_a_finished_stage_feeds_the_later_ones(recipe, run, tmp_path):
    scp, before = run.exp / "scores/z-forced/eval.scp", final_scores(run.exp)
    write_scp(scp, write_archive(tmp_path / "mine.ark", [(key, -scores) for key, scores in Archive(scp).items()]))
    (run.exp / "scores/z-forced/eval.ark").unlink()
    assert stages_run(recipe(*run.command, "--stop-stage", 9)) == [9]
    assert np.corrcoef(list(before.values()), list(final_scores(run.exp).values()))[0, 1] == pytest.approx(-1)
    mine, change = scp.read_text(), [*sets("score_norm.kind=I"), "--stop-stage", 8]
    assert "give --stage 8 to replace it" in recipe.refuses(*run.command, *change) and scp.read_text() == mine
    recipe("--exp", run.exp, "--stage", 8, *change)
    assert scp.read_text() != mine and (tmp_path / "mine.ark").exists()


def test_supplied_alignments_are_not_mixed_with_ours(recipe, run, tmp_path):
    (tmp_path / "ali/forced").mkdir(parents=True)
    for name in "train", "dev":
        shutil.copy(run.exp / f"ali/forced/{name}.scp", tmp_path / "ali/forced")
    assert "supply ali/forced/eval.scp too" in recipe.refuses(*run.options, "--exp", tmp_path)


def test_a_step_runs_alone(recipe, run, lean_run):
    shutil.rmtree(run.exp / "scores/final")
    recipe.script("steps/fuse_scores.py", run.exp)
    assert_same_scores(run.exp, lean_run("digits").exp, 0)
    assert not stages_run(output := recipe(*run.command)) and "keeping your" not in output


def test_what_a_step_alone_made_with_other_settings_is_made_again(recipe, run, lean_run):
    recipe(*run.command, *sets("score_norm.kind=I"), "--stop-stage", 7)
    recipe.script("steps/normalise_scores.py", run.exp)
    assert stages_run(recipe(*run.command, *sets("score_norm.kind="), "--stop-stage", 9)) == [8]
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
    assert stages_run(recipe("--exp", exp, "--stop-stage", 1)) == [1]
