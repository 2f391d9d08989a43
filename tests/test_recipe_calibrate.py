"""./run.sh --model MODEL --calibrate DATA, and thresholds by a false-accept rate."""

import csv

import numpy as np
import pytest

from recipes import TASKS, results, table
from tdsv import Verifier
from tdsv.io.results import read_tsv


def write_sheet(path, data, speakers=8):
    """Of dev's and eval's speakers."""
    rows = []
    for name in "eval", "dev":
        wav, who, text = (table(data / name / file) for file in ("wav.scp", "utt2spk", "text"))
        rows += {wav[key]: (wav[key], f"new {who[key]}", text[key]) for key in wav}.values()
    kept = list(dict.fromkeys(row[1] for row in rows))[:speakers]
    with open(path, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("path", "speaker", "text"), *(row for row in rows if row[1] in kept)])
    return path


@pytest.mark.parametrize("task", TASKS)
def test_an_adapted_model_serves_the_old_speaker_files_and_records_its_rates(recipe, default_run, task, tmp_path):
    run, out = default_run(task), tmp_path / "out"
    output = recipe(
        "--model", run.exp / "model", "--calibrate", write_sheet(tmp_path / "a.csv", run.data), "--exp", out
    )
    old, new = Verifier(run.exp / "model"), Verifier(out / "model")
    rows = read_tsv(out / "rates.tsv")
    assert {row["model"]: float(row["threshold"]) for row in rows} == pytest.approx(
        {"before": old.threshold, "after": new.threshold}, abs=1e-3
    )
    assert 1.49 < (new.threshold - np.log(9.9)) * 8**0.5 < 3.01
    recorded = [line.split() for line in recipe.shell('tdsv rates "$MODEL"', MODEL=str(out / "model")).splitlines()]
    assert recorded[3:-1] == [line.split()[1:] for line in output.splitlines() if line.startswith("after")] != []

    wav, text = (table(run.data / "eval" / name) for name in ("wav.scp", "text"))
    model, takes = next(iter(table(run.data / "eval/enroll").items()))
    speaker = old.enroll([wav[key] for key in takes.split()], [text[key] for key in takes.split() if task == "digits"])
    trials = [line.split() for line in (run.data / "eval/trials").read_text().splitlines()]
    test = next(key for name, key, label in trials if (name, label) == (model, "target"))
    before, after = (one.verify(speaker, wav[test], text[test] if task == "digits" else None) for one in (old, new))
    assert after.accepted and after.score != before.score


def test_what_cannot_be_calibrated_is_refused(recipe, default_run, tmp_path):
    run = default_run("passphrase")
    options = "--model", run.exp / "model", "--calibrate", write_sheet(tmp_path / "a.csv", run.data, speakers=4)
    assert "4 speakers have usable recordings" in recipe.refuses(*options, "--exp", tmp_path / "out")
    assert not (tmp_path / "out/model").exists()
    assert "holds a training run" in recipe.refuses(*options, "--exp", run.exp)


def test_a_false_accept_rate_sets_the_threshold_of_results_and_model(recipe, default_run):
    run = default_run("digits").clone()
    options = "--exp", run.exp, "--stage", 10, "--set"
    assert "dev cannot support 0.5: with 4 speakers" in recipe.refuses(*options, "decision.false_accept_percent=0.5")
    recipe(*options, "decision.false_accept_percent=50")
    threshold = Verifier(run.exp / "model").threshold
    assert threshold < 0 and f"at its threshold of {threshold:.2f}" in (run.exp / "report.html").read_text("utf-8")
    rows = [row for row in results(run.exp) if (row["system"], row["set"], row["gender"]) == ("final", "dev", "all")]
    assert 0 < max(float(row["false_accept"]) for row in rows) < 50
