"""The tools in utils/ that read a finished run."""

import pytest

from recipes import all_scores, results, table
from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment
from tdsv.report.stored import draw_alignment


def test_any_score_prints_as_lines(recipe, default_run):
    exp = default_run("digits").exp
    assert recipe.script("utils/print_scores.py", exp, "final", "dev") == (exp / "scores/dev.txt").read_text("utf-8")
    stored = {key[1:]: score for key, score in all_scores(exp).items() if key[0] == "classes"}
    for model, test, *values in map(str.split, recipe.script("utils/print_scores.py", exp, "classes").splitlines()):
        assert list(map(float, values)) == pytest.approx(stored.pop((model, test)), abs=1e-4)
    assert not stored
    assert "did you mean voice?" in recipe.shell('utils/print_scores.py "$EXP" vioce || true', EXP=str(exp))


def test_compare_gives_the_settings_and_each_runs_own_figures(recipe, default_run, paper_run):
    exps = default_run("digits").exp, paper_run("digits").exp
    lines = [line.split() for line in recipe.script("utils/compare.py", *exps).splitlines()]
    assert ["frontend.kind", "mfcc", "plp"] in lines
    wanted = {"system": "final", "set": "eval", "gender": "all", "versus": "sly"}
    own = [float(row["cllr"]) for exp in exps for row in results(exp) if wanted.items() <= row.items()]
    (line,) = (line for line in lines if line[:2] == ["sly", "Cllr"])
    assert list(map(float, line[2:5])) == pytest.approx([*own, own[1] - own[0]], abs=1e-3)


def test_plot_alignment_is_quiet_without_a_writable_home(recipe, default_run, tmp_path):
    run = default_run("digits")
    (tmp_path / "home").touch()  # a file, in which not even root can make a folder
    take = next(iter(table(run.data / "dev/enroll").values())).split()[0]
    command = 'unset "${!XDG_@}" "${!MPL@}"; HOME=$TO/home utils/plot_alignment.py "$EXP" dev "$TAKE" "$TO/a.png"'
    assert recipe.shell(command, EXP=str(run.exp), TAKE=take, TO=str(tmp_path)) == ""
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    for arguments, message in (
        (("evl", take), "did you mean eval"),
        (("dev", "x"), "x: is no utterance of dev"),
        (("dev", take, ["force"]), "did you mean forced"),
    ):
        with pytest.raises(TdsvError, match=message):
            draw_alignment(Experiment(run.exp), *arguments)
