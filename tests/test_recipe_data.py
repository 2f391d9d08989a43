"""Untidy data through the whole recipe, and proof that eval teaches nothing."""

import html
import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

from recipes import TASKS, all_scores, assert_close, copy_tables, edit, final_scores, results, sets, stages_run, table
from tdsv.io.archives import Archive, write_archive, write_scp

AWKWARD = "=<script>alert('é\")</script>$(touch${IFS}x)"


def trials_of(data, name="eval"):
    return [tuple(line.split()[:2]) for line in (data / name / "trials").read_text("utf-8").splitlines()]


def replace_lines(path, values):
    edit(path, lambda words: [words[0], str(values[words[0]])] if words[0] in values else words)


def drop_lines(path, keys):
    if path.exists():
        edit(path, lambda words: None if words[0] in keys else words)


def on(run, data, exp):
    """The run's command, for other data."""
    return ["--data", data, *run.options[2:], "--exp", exp]


def forget_tests(folder, keys):
    """Remove who speaks in them, and what they really say."""
    (folder / "spk2utt").unlink(missing_ok=True)
    for name in "utt2spk", "text", "utt2session":
        drop_lines(folder / name, keys)


@pytest.mark.parametrize("task", TASKS)
def test_an_eval_score_depends_on_its_own_trial_alone(recipe, default_run, tmp_path, task):
    """Half the tests go. The rest lose their labels, speakers, texts, names and order."""
    reference, exp = default_run(task), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    tests = sorted({test for _, test in trials_of(data)})
    names = {test: f"{AWKWARD}{len(tests) - number}" for number, test in enumerate(tests[::2])}
    kept = [f"{model} {names[test]}\n" for model, test in reversed(trials_of(data)) if test in names]
    (data / "eval/trials").write_text("".join(kept), "utf-8")
    forget_tests(data / "eval", tests)
    for path in filter(lambda path: path.exists(), (data / "eval/wav.scp", data / "eval/prompts")):
        drop_lines(path, tests[1::2])
        edit(path, lambda words: [names.get(words[0], words[0]), *words[1:]])
    recipe(*on(reference, data, exp))
    old_names = {new: old for old, new in names.items()}
    scores = {(system, model, old_names[test]): score for (system, model, test), score in all_scores(exp).items()}
    assert len(final_scores(exp)) == len(kept)
    assert_close(scores, all_scores(reference.exp))
    assert {row["set"] for row in results(exp)} == {"dev"}


def test_labels_alone_give_metrics_and_awkward_ids_stay_text(recipe, lean_run, tmp_path):
    reference, exp = lean_run("passphrase"), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    forget_tests(data / "eval", {test for _, test in trials_of(data)})
    for path in *data.glob("dev/*"), *data.glob("eval/*"):
        edit(
            path, lambda words: [AWKWARD + word if word[1:4].isdigit() and word[0] in "mf" else word for word in words]
        )
    recipe(*on(reference, data, exp), "--nj", 2)
    expected = {(AWKWARD + m, AWKWARD + t): score for (m, t), score in final_scores(reference.exp).items()}
    assert final_scores(exp) == pytest.approx(expected, abs=1e-3)
    rows = [row for row in results(exp) if (row["system"], row["set"], row["gender"]) == ("final", "eval", "all")]
    assert [(row["versus"], int(row["targets"]) + int(row["nontargets"])) for row in rows] == [("all", len(expected))]
    assert "<script>alert" not in (exp / "report.html").read_text("utf-8") and not (recipe.root / "x").exists()


def unusable_audio(folder, speech):
    """Paths, by the kind of fault."""
    samples, rate = soundfile.read(speech)
    loudest = int(np.abs(samples).argmax())
    sounds = {
        "silence": np.zeros(2 * rate),
        "nan": np.where(np.arange(len(samples)) == loudest, np.nan, samples),
        "short": samples[max(0, loudest - 200) : loudest + 200],
        "no-frame": samples[:10],
    }
    for name, sound in sounds.items():
        soundfile.write(folder / f"{name}.wav", sound, rate, "FLOAT")
    return {name: folder / f"{name}.wav" for name in sounds}


@pytest.mark.parametrize("task", TASKS)
def test_unusable_audio_is_rejected_and_counted(recipe, lean_run, tmp_path, task):
    reference, exp = lean_run(task), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    faulty = unusable_audio(tmp_path, next(iter(table(data / "dev/wav.scp").values())))
    faulty |= {"missing": tmp_path / "absent.wav", "failing": "echo no licence >&2; false |"}
    spoiled = {"train": list(table(data / "train/wav.scp"))[::7][: len(faulty)]}
    spoiled |= {
        name: sorted({test for _, test in trials_of(data, name)})[::5][: len(faulty)] for name in ("dev", "eval")
    }
    for name, keys in spoiled.items():
        replace_lines(data / name / "wav.scp", dict(zip(keys, faulty.values(), strict=True)))
    spoiled_model, takes = next(iter(table(data / "eval/enroll").items()))
    replace_lines(data / "eval/wav.scp", {takes.split()[0]: shutil.copy(faulty["silence"], tmp_path / "take.wav")})
    recipe(*on(reference, data, exp), *sets("audio.skip_unreadable=true"))
    for name, keys in spoiled.items():
        reasons = json.loads((exp / f"screen/{name}.json").read_text())["unusable"]
        assert reasons.keys() >= set(keys) and "absent.wav" in reasons[keys[4]] and "no licence" in reasons[keys[5]]
    for name in "dev", "eval":
        rejected = {(m, t) for m, t in trials_of(data, name) if t in spoiled[name] or m == spoiled_model}
        for (_, *trial), score in all_scores(exp, name).items():
            assert np.isfinite(score).all() and (score.flat[0] == -20) == (tuple(trial) in rejected)
        counted = [int(row["unusable"]) for row in results(exp) if (row["set"], row["gender"]) == (name, "all")]
        assert 0 < max(counted) <= len(rejected)
    assert (exp / "model").is_dir()


def test_unreadable_audio_is_listed_all_at_once(recipe, lean_run, tmp_path):
    reference, exp = lean_run("passphrase"), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    firsts = {name: next(iter(table(data / name / "wav.scp").items())) for name in ("train", "dev", "eval")}
    (tmp_path / "train.wav").touch()
    with open(firsts["dev"][1], "rb") as whole:
        (tmp_path / "dev.wav").write_bytes(whole.read(5000))
    for fault, stages in (f"{tmp_path}/{{}}.wav", [0]), ("echo no licence for {} >&2; false |", [0, 1]):
        for name, (key, _) in firsts.items():
            replace_lines(data / name / "wav.scp", {key: fault.format(name)})
        output = recipe.refuses(*on(reference, data, exp))
        assert stages_run(output) == stages and all(key in output for key, _ in firsts.values())
    assert "no licence for eval" in output and "audio.skip_unreadable=true" in output


def test_odd_digit_strings(recipe, lean_run, tmp_path):
    """A repeated digit, digits that the enrolment lacks, and a prompt that is too long for its audio."""
    reference, exp = lean_run("digits"), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    text, (model, _) = table(data / "eval/text"), trials_of(data)[0]
    take, repeated, lacking, long, *_ = (test for name, test in trials_of(data) if name == model)
    absent = " ".join(sorted(set("0123456789") - set(text[take].split())))
    replace_lines(data / "eval/enroll", {model: take})
    replace_lines(data / "eval/prompts", {take: text[take], repeated: "7 7 7 7", lacking: absent, long: "1 2 " * 100})
    edit(data / "eval/trials", lambda words: None if words[1] == take else words[:2])
    local = sets("systems.z-forced.local=true")
    recipe(*on(reference, data, exp), *local, "--stop-stage", 9)
    scores = all_scores(exp)
    assert all(np.isfinite(score) and (score == -20) == (test == long) for (*_, test), score in scores.items())
    tests = [test for name, test in trials_of(data) if name == model]
    assert Archive(exp / "raw_scores/z-forced/eval.scp")[model][tests.index(lacking)] == 0


def test_a_test_too_short_for_the_hmm_is_rejected(recipe, lean_run):
    run = lean_run("passphrase").clone()
    voiced = {
        key: counts[1] for key, counts in json.loads((run.exp / "screen/eval.json").read_text())["frames"].items()
    }
    shortest = min((test for _, test in trials_of(run.data)), key=voiced.get)
    scp = run.exp / "feats/eval/vad.scp"
    cut = [(key, marks * (marks.cumsum() < 30) if key == shortest else marks) for key, marks in Archive(scp).items()]
    write_scp(scp, write_archive(scp.with_name("cut.ark"), cut))
    recipe("--exp", run.exp, "--stage", 2, "--stop-stage", 9, *sets("systems.s.states=30"))
    assert {test for (_, test), score in final_scores(run.exp).items() if score == -20} == {shortest}


def test_a_dev_set_that_lacks_a_class_is_refused_at_once(recipe, lean_run, tmp_path):
    reference = lean_run("passphrase")
    data = copy_tables(reference.data, tmp_path / "data")
    edit(data / "dev/trials", lambda words: words if words[2] == "target" or words[0][:4] != words[1][:4] else None)
    output = recipe.refuses(*on(reference, data, tmp_path / "exp"))
    assert "dev/trials: has too few usable playback trials" in output and stages_run(output) == [0]


def test_train_lines_that_slipped_by_a_row_are_left_out_and_listed(recipe, lean_run, tmp_path):
    reference, exp = lean_run("digits"), tmp_path / "exp"
    data = copy_tables(reference.data, tmp_path / "data")
    text, audio = table(data / "train/text"), table(data / "train/wav.scp")
    slipped = {key: text[below] for key, below in pairwise(list(text)[:7]) if text[key] != text[below]}
    replace_lines(data / "train/text", slipped)
    output = recipe(*on(reference, data, exp), *sets("speech.check_text=true"))
    assert json.loads((exp / "screen/train.json").read_text())["unusable"].keys() == slipped.keys()
    assert not slipped.keys() & set(Archive(exp / "ali/forced/train.scp"))
    report = html.unescape((exp / "report.html").read_text("utf-8"))
    assert all(Path(audio[key]).name in output and Path(audio[key]).name in report for key in slipped)
