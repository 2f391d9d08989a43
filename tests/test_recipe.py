"""The whole recipe: its outputs, its options, and the places where it runs."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from recipes import (
    ALL_STAGES,
    PAPER,
    TASKS,
    all_scores,
    assert_same_scores,
    final_scores,
    results,
    sets,
    stages_run,
    table,
    takes_minutes,
)
from tdsv.inference.model import Model
from tdsv.io.archives import Archive

PAPER_SYSTEMS = {
    "digits": "gmm-ubm z-global z-forced z-forced-cosine z-local z-local-fused y-local fusion-2 paper-fusion "
    "y-local-ood y-fusion final",
    "passphrase": "s-ti s-td s-sn classes-td classes-dual final",
}
COLUMNS = ["system", "set", "gender", "versus", "targets", "nontargets", "eer", "mindcf08", "mindcf10"]


def check_outputs(run, systems):
    exp, rows = run.exp, results(run.exp)
    assert list(rows[0])[: len(COLUMNS)] == COLUMNS
    assert {row["gender"] for row in rows} == {"all", "m", "f"}
    assert {row["system"] for row in rows} >= systems
    for name in "dev", "eval":
        trials = [line.split() for line in (run.data / name / "trials").read_text().splitlines()]
        assert list(final_scores(exp, name)) == [(model, test) for model, test, _ in trials]
        scores = all_scores(exp, name)
        assert {(system, model, test) for system in systems for model, test, _ in trials} <= scores.keys()
        for (system, *_), score in scores.items():
            assert np.isfinite(score).all() and score.shape == ((4,) if system.startswith("classes") else ())
        assert final_scores(exp, name) == pytest.approx({(m, t): scores["final", m, t] for m, t, _ in trials}, abs=1e-4)
        finals = [row for row in rows if (row["system"], row["set"], row["gender"]) == ("final", name, "all")]
        assert {int(row["targets"]) for row in finals} == {Counter(label for *_, label in trials)["target"]}
        assert next(float(row["eer"]) for row in finals if row["versus"] == "naive") < 30
    for name in "train", "dev", "eval":
        cepstra, voicing = (Archive(exp / f"feats/{name}/{kind}.scp") for kind in ("feats", "vad"))
        assert list(cepstra) == list(voicing) == sorted(table(run.data / name / "wav.scp"))
        assert all(voicing[key].shape == cepstra[key].shape[:1] and set(voicing[key]) <= {0, 1} for key in cepstra)
    assert (exp / "ubm/final.dubm").exists() or all((exp / f"ubm/{gender}/final.dubm").exists() for gender in "mf")
    assert "<html" in (exp / "report.html").read_text("utf-8") and any((exp / "model").iterdir())
    assert [int(line.split()[0]) for line in (exp / "timings.tsv").read_text().splitlines()[1:]] == ALL_STAGES
    assert (exp / "ubm/log/train_ubm.log").stat().st_size


@pytest.mark.parametrize("task", TASKS)
def test_the_papers_settings_give_every_output(paper_run, task):
    check_outputs(paper_run(task), set(PAPER_SYSTEMS[task].split()))


@pytest.mark.parametrize("task", TASKS)
def test_the_default_settings_give_every_output(default_run, task):
    check_outputs(default_run(task), {"voice", "text", "classes", "final"})


def test_what_is_not_stored_gives_the_scores_of_what_is(recipe, default_run):
    lean = default_run("passphrase")
    assert not [*lean.exp.glob("stats/*/*.scp"), *lean.exp.glob("factors/warp/dev.*")]
    run = lean.clone()
    stores = sets(*(f"{part}.store=true" for part in ("statistics.fine", "systems.warp", "systems.z-fine")))
    recipe(*run.command, *stores)
    assert Model(run.exp / "model").files.fingerprint == Model(lean.exp / "model").files.fingerprint
    assert all(
        len(Archive(run.exp / folder / "eval.scp")) for folder in ("stats/fine", "factors/warp", "factors/z-fine")
    )
    assert_same_scores(run.exp, lean.exp)


def test_scores_that_stay_raw_are_stored_once(default_run):
    exp = default_run("digits").exp
    for score, shared in ("quality-masking", True), ("z-mel", False):
        assert (f"raw_scores/{score}/eval.ark" in (exp / f"scores/{score}/eval.scp").read_text()) == shared
        assert (exp / f"scores/{score}/eval.ark").exists() != shared


@takes_minutes
@pytest.mark.parametrize(("options", "task"), [([], "digits"), (["--task", "passphrase"], "passphrase")])
def test_a_generated_corpus_stands_in_for_data(own_recipe, options, task):
    output, exp = own_recipe(*options), own_recipe.root / f"exp/synthetic-{task}"
    assert stages_run(output) == ALL_STAGES and str(exp / "report.html") in output and (exp / "model").is_dir()
    assert {row["speech"] for row in results(exp)} == {"synthetic"}
    assert stages_run(own_recipe(*options, "--stage", 10)) == [10]


def test_help_needs_no_dependency_and_no_set_up(own_recipe):
    output = own_recipe("--help", PYTHONPROFILEIMPORTTIME="1", TDSV_PYTHON="")
    assert "--stop-stage" in output and "results, report, model" in output
    assert "numpy" not in output and "yaml\n" not in output.replace(".yaml", "")
    assert not (own_recipe.root / ".venv").exists()


def test_every_step_has_help_that_names_its_files(recipe):
    for step in recipe.root.glob("steps/*.py"):
        output = subprocess.check_output([sys.executable, "-X", "importtime", step, "--help"], stderr=subprocess.STDOUT)
        assert b"Reads" in output and b"Writes" in output and b"numba" not in output, step


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stgae", "3"], "did you mean --stage?"),
        (["--task", "digit"], "did you mean digits?"),
        (["--stage", "11"], "from 0 to 10"),
        (["--stage", "3", "--stop-stage", "2"], "comes after"),
        (["--nj", "0"], "from 1 up"),
        (["--set", "ubm.componets=4"], "did you mean components?"),
        (["--set", "ubm.components=0"], "out of range"),
        (["--cmd", "utils/nothing.py"], "no program"),
        (["--model", "somewhere"], "go together"),
        (["--set", "external.x.embeddings=absent.scp"], "no file absent.scp"),
        (["--exp", "."], "folder of its own"),
    ],
)
def test_bad_options_are_refused_before_any_work(recipe, tmp_path, options, message):
    output = recipe.refuses("--data", tmp_path, "--exp", tmp_path / "exp", *options)
    assert message in output and not stages_run(output)


def test_relative_paths_start_where_the_user_stands(recipe, corpus, tmp_path):
    (tmp_path / "données").symlink_to(corpus("passphrase"))
    (tmp_path / "mine.yaml").write_text("base: conf/paper.yaml\nfrontend: {cepstra: 14}\n")
    options = ["--task", "passphrase", "--config", "mine.yaml", "--exp", "mon exp"]
    recipe("--data", "données", *options, "--stop-stage", 0, cwd=tmp_path)
    assert stages_run(recipe("--exp", tmp_path / "mon exp", "--stage", 1, "--stop-stage", 1)) == [1]
    assert next(iter(Archive(tmp_path / "mon exp/feats/dev/feats.scp").values())).shape[1] == 14
    assert not (recipe.root / "mon exp").exists()


@pytest.mark.parametrize("generated", [False, pytest.param(True, marks=takes_minutes)])
def test_a_read_only_recipe_works(own_recipe, corpus, tmp_path, generated):
    options = [] if generated else ["--data", corpus("digits"), *PAPER, "--stop-stage", 1]
    heeding_modes = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    for cached in list(own_recipe.root.rglob("_peak-*.kernel")):  # so that one kernel must be cached elsewhere
        cached.unlink()
    subprocess.run(["chmod", "-R", "a-w", own_recipe.root], check=True)
    try:
        if subprocess.run([*heeding_modes, "test", "!", "-w", own_recipe.root]).returncode:
            pytest.skip("this machine cannot make root heed file modes")
        own_recipe(*options, "--exp", tmp_path / "exp", prefix=heeding_modes, XDG_CACHE_HOME=str(tmp_path / "cache"))
    finally:
        subprocess.run(["chmod", "-R", "u+w", own_recipe.root], check=True)
    assert len(Archive(tmp_path / "exp/feats/eval/vad.scp")) and any((tmp_path / "cache").rglob("*.kernel"))
