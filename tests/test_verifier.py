"""Enrolling and verifying with an exported model, through the library, the command and `--score`."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mode
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

import tdsv
from recipes import TASKS, all_scores, assert_close, copy_tables, edit, final_scores, results, table
from tdsv import Speaker, TdsvError, Verifier


@pytest.fixture(scope="session")
def case(default_run):
    """`case(task)`: a verifier, eval's tables, and the model and test of the run's most confident genuine trial."""
    made = {}

    def make(task):
        run = default_run(task)
        tables = {
            name: table(run.data / "eval" / name) for name in ("wav.scp", "text", "enroll", "utt2spk", "spk2gender")
        }
        it = SimpleNamespace(run=run, path=run.exp / "model", task=task, scores=final_scores(run.exp))
        it.wav, it.text, it.speakers, it.genders = (
            tables[name] for name in ("wav.scp", "text", "utt2spk", "spk2gender")
        )
        it.verifier, it.enroll = Verifier(it.path), {model: takes.split() for model, takes in tables["enroll"].items()}
        it.model, it.test = max(it.scores, key=it.scores.get)
        it.takes = [it.wav[take] for take in it.enroll[it.model]]
        it.texts = [it.text[take] for take in it.enroll[it.model]] if task == "digits" else []
        it.prompt = it.text[it.test] if task == "digits" else None
        it.owner = it.speakers[it.enroll[it.model][0]]
        it.speaker = it.verifier.enroll(it.takes, it.texts, gender=it.genders[it.owner])
        return it

    return lambda task: made.get(task) or made.setdefault(task, make(task))


def command(*arguments, without=(), stdin=subprocess.DEVNULL):
    """The tdsv command, as if the modules in `without` were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({without!r})); from tdsv.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": str(Path(tdsv.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], env=environment, stdin=stdin, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_digits_score_as_in_the_training_run(case):
    it = case("digits")
    prompts = it.text | table(it.run.data / "eval/prompts")
    for (model, test), score in it.scores.items():
        if model == it.model:
            assert it.verifier.verify(it.speaker, it.wav[test], prompts[test]).score == pytest.approx(score, abs=5e-3)


def test_phrases_added_one_by_one_score_as_in_the_training_run(case):
    it, speaker = case("passphrase"), None
    own = [model for model, takes in it.enroll.items() if it.speakers[takes[0]] == it.owner]
    for model in own:
        takes = [it.wav[take] for take in it.enroll[model]]
        speaker = it.verifier.enroll(takes, gender=it.genders[it.owner], phrase=model, speaker=speaker)
    for (model, test), score in it.scores.items():
        if model in own[:2]:
            assert it.verifier.verify(speaker, it.wav[test], phrase=model).score == pytest.approx(score, abs=5e-3)
    with pytest.raises(TdsvError, match="several pass-phrases"):
        it.verifier.verify(speaker, it.wav[it.test])


@pytest.mark.parametrize("task", TASKS)
def test_the_command_enrols_accepts_and_rejects_without_kaldiio(case, task, tmp_path):
    it, file = case(task), tmp_path / "ma voix.speaker"
    model = shutil.copytree(it.path, tmp_path / "moved model")
    enrol = ["enroll", model, file, *it.takes, *(word for text in it.texts for word in ("--text", text))]
    assert command(*enrol, without=("kaldiio",)).returncode == 0
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    stored, again = file.read_bytes(), command(*enrol)
    assert (again.returncode, file.read_bytes()) == (2, stored) and "--overwrite" in again.stderr

    verify = [
        "verify",
        model,
        file,
        it.wav[it.test],
        "--json",
        *(["--prompt", it.prompt.replace(" ", "-")] if it.prompt else []),
    ]
    accepted, rejected = command(*verify, without=("kaldiio",)), command(*verify, "--threshold", 1000)
    assert command(*verify, without=("numba.core", "scipy")).stdout == accepted.stdout  # the kernels are cached
    decision = json.loads(accepted.stdout)
    assert list(decision) == [
        *("accepted", "score", "threshold", "voice", "text", "class", "reason"),
        *("code", "snr", "clipping", "speech_seconds"),
    ]
    assert (accepted.returncode, decision["accepted"], decision["class"]) == (0, True, "genuine")
    assert (rejected.returncode, json.loads(rejected.stdout)["accepted"]) == (1, False)
    assert command("verify", model, tmp_path / "none", it.wav[it.test]).returncode == 2


def test_phrases_enrolled_at_once_are_all_kept(case, tmp_path):
    it, phrases = case("passphrase"), ["bank", "car", "door"]
    with ThreadPoolExecutor(3) as pool:
        done = pool.map(lambda name: command("enroll", it.path, tmp_path / "ann", *it.takes, "--phrase", name), phrases)
        assert [one.returncode for one in done] == [0, 0, 0]
    assert sorted(Speaker.load(tmp_path / "ann").phrases) == phrases


def test_a_replay_under_another_prompt_is_playback(case):
    it = case("digits")
    said = it.prompt.split()
    other = next(word for word in it.verifier.vocabulary if word not in said)
    for prompt in [*said[:2], other, *said[3:]], said[::-1], said[1:], [*said, other], [*said[:2], other, *said[2:]]:
        decision = it.verifier.verify(it.speaker, it.wav[it.test], " ".join(prompt))
        assert not decision and decision.text < 0, prompt
    assert it.verifier.verify(it.speaker, it.wav[it.test], " ".join([other, *said[1:]])).code == "wrong-text"


def test_a_long_replay_passes_no_prompt(case):
    it, rng = case("digits"), np.random.default_rng(0)
    own = [soundfile.read(it.wav[key])[0] for key in it.wav if it.speakers[key] == it.owner]
    for count in 2, 3, 5, 14:
        replay = np.concatenate(own[:count])
        for _ in range(5):
            decision = it.verifier.verify(
                it.speaker, replay, " ".join(rng.choice(it.verifier.vocabulary, 5)), rate=8000
            )
            assert decision.score < -2
    assert decision.code == "too-long"


def test_digits_need_a_known_prompt(case):
    it = case("digits")
    for prompt, message in (None, "need the prompt"), ("", "has 0 words"), ("1 2 x", "no word 'x'"):
        with pytest.raises(TdsvError, match=message):
            it.verifier.verify(it.speaker, it.wav[it.test], prompt)
    prompts = {it.verifier.prompt() for _ in range(20)}
    assert len(prompts) > 15 and all(len(set(prompt.split()) & set(it.verifier.vocabulary)) == 5 for prompt in prompts)


@pytest.mark.parametrize("task", TASKS)
def test_what_is_not_speech_is_rejected_at_any_threshold(case, task):
    it, time = case(task), np.arange(24000) / 8000
    noise, gate = 0.1 * np.random.default_rng(0).standard_normal(len(time)), np.sin(2 * np.pi * time) > 0
    speech, tone = soundfile.read(it.wav[it.test])[0], 0.3 * np.sin(2 * np.pi * 440 * time)
    loudest = np.abs(speech).argmax()
    sounds = (
        0 * time,
        noise,
        tone,
        noise * gate + 0.01 * noise,
        speech[loudest - 400 : loudest + 400],
        np.pad(speech[loudest - 400 : loudest + 400], 4000) + 0.001 * noise[:8800],
        np.append(speech, np.nan),
    )
    for sound, code in zip(sounds, [*["no-speech"] * 5, "too-short", "bad-audio"], strict=True):
        decision = it.verifier.verify(it.speaker, sound, it.prompt, rate=8000, threshold=-100)
        assert (decision.accepted, decision.score, decision.code) == (False, -20, code) and decision.reason
        json.dumps(vars(decision), allow_nan=False)


@pytest.mark.parametrize("task", TASKS)
def test_impostors_of_the_other_gender_are_rejected(case, task):
    it = case(task)
    others = [key for key in it.wav if it.genders[it.speakers[key]] != it.genders[it.owner]]
    decisions = [it.verifier.verify(it.speaker, it.wav[key], it.text[key] if it.prompt else None) for key in others]
    assert not any(decisions) and mode(decision.code for decision in decisions) == "wrong-voice"


@pytest.mark.parametrize("task", TASKS)
def test_arrays_levels_rates_and_threads_agree_with_paths(case, task):
    it = case(task)
    samples = soundfile.read(it.wav[it.test], dtype="int16")[0]
    forms = [(it.wav[it.test], None), (samples, 8000), (samples / 1e6, 8000), (np.column_stack([samples] * 2), 8000)]
    with ThreadPoolExecutor(4) as pool:
        scores = [
            *pool.map(lambda form: it.verifier.verify(it.speaker, form[0], it.prompt, rate=form[1]).score, forms * 3)
        ]
    np.testing.assert_allclose(scores, scores[0], atol=5e-3)
    assert it.verifier.verify(it.speaker, soxr.resample(samples / 2**15, 8000, 44100), it.prompt, rate=44100)
    with pytest.raises(TdsvError, match="rate must be given"):
        it.verifier.verify(it.speaker, samples, it.prompt)


def test_enrolment_names_the_take_that_it_refuses(case, tmp_path):
    it = case("digits")
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 8000)
    stranger = next(
        takes[0] for takes in it.enroll.values() if it.genders[it.speakers[takes[0]]] != it.genders[it.owner]
    )
    faults = [
        (tmp_path / "silent.wav", it.texts[2], "digital silence", "no-speech"),
        (it.takes[2], it.texts[2][::-1], "does not say its text", "wrong-text"),
        (it.wav[stranger], it.text[stranger], "not the voice", "wrong-voice"),
    ]
    for take, text, cause, code in faults:
        with pytest.raises(TdsvError, match=f"{Path(take).name}: .*{cause}") as refusal:
            it.verifier.enroll([*it.takes[:2], take], [*it.texts[:2], text])
        assert refusal.value.code == code
    with pytest.raises(TdsvError, match="no take says"):
        it.verifier.enroll([it.wav[it.test]], [it.prompt])
    with pytest.raises(TdsvError, match="one text for each"):
        it.verifier.enroll(it.takes, it.texts[:2])


def test_enrolment_refuses_a_take_of_another_phrase(case):
    it = case("passphrase")
    other = next(key for key in it.wav if it.speakers[key] == it.owner and it.text[key] != it.text[it.test])
    with pytest.raises(TdsvError, match=f"{Path(it.wav[other]).name}: is not the phrase"):
        it.verifier.enroll([*it.takes[:2], it.wav[other]])


def test_a_phrase_in_another_voice_does_not_join_a_speaker(case):
    it = case("passphrase")
    takes = next(takes for takes in it.enroll.values() if it.genders[it.speakers[takes[0]]] != it.genders[it.owner])
    with pytest.raises(TdsvError, match="not the voice of the speaker's other phrases"):
        it.verifier.enroll([it.wav[take] for take in takes], phrase="other", speaker=it.speaker)


def test_nothing_but_a_speaker_file_is_overwritten(case, recipe, tmp_path):
    it = case("passphrase")
    recording = Path(shutil.copy(it.takes[0], tmp_path))
    assert command("enroll", it.path, recording, *it.takes[1:], "--overwrite").returncode == 2
    with pytest.raises(TdsvError, match="no tdsv speaker file"):
        it.speaker.save(recording, overwrite=True)
    assert recording.read_bytes() == Path(it.takes[0]).read_bytes()
    (tmp_path / "results.tsv").write_text("mine")
    assert "no run made it" in recipe.refuses("--model", it.path, "--score", it.run.data / "eval", "--exp", tmp_path)


def test_a_speaker_file_serves_one_model_and_outlives_new_costs(case, paper_run, recipe, tmp_path):
    it = case("passphrase")
    it.speaker.save(tmp_path / "speaker")
    speaker = Speaker.load(tmp_path / "speaker")
    with pytest.raises(TdsvError, match="another model"):
        Verifier(paper_run("passphrase").exp / "model").verify(speaker, it.wav[it.test])
    with pytest.raises(TdsvError, match="exists already"):
        speaker.save(tmp_path / "speaker")
    run = it.run.clone()
    recipe("--exp", run.exp, "--stage", 10, "--set", "decision.false_accept_cost=100")
    stricter, usual = (Verifier(exp / "model").verify(speaker, it.wav[it.test]) for exp in (run.exp, it.run.exp))
    assert (stricter.score, stricter.threshold) == pytest.approx((usual.score, usual.threshold + np.log(100)))


def test_stored_files_hold_no_path_and_are_refused_when_damaged(case, tmp_path):
    it = case("digits")
    model = shutil.copytree(it.path, tmp_path / "model")
    it.speaker.save(model / "speaker")
    for file in model.iterdir():
        whole = file.read_bytes()
        assert os.fsencode(it.run.exp.parent) not in whole and str(it.run.exp.parents[1]).encode() not in whole
        file.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(TdsvError, match="damaged"):
            Verifier(model).verify(Speaker.load(model / "speaker"), it.wav[it.test], it.prompt)
        file.write_bytes(whole)
    header = json.loads((model / "model.json").read_text())
    for change, message in ({"version": 99}, "upgrade tdsv"), ({"vocabulary": header["vocabulary"][::-1]}, "damaged"):
        (model / "model.json").write_text(json.dumps(header | change))
        with pytest.raises(TdsvError, match=message):
            Verifier(model)


@pytest.mark.parametrize("task", TASKS)
def test_scoring_a_directory_gives_the_training_runs_scores(default_run, recipe, task, tmp_path):
    run = default_run(task)
    recipe("--model", run.exp / "model", "--score", run.data / "eval", "--exp", tmp_path, "--nj", 2)
    scores, reference = all_scores(tmp_path), all_scores(run.exp)
    assert scores.keys() == reference.keys() and {row["set"] for row in results(tmp_path)} == {"eval"}
    assert_close(scores, reference, 5e-3)


def test_scoring_withholds_false_metrics_and_rejects_unusable_audio(default_run, recipe, tmp_path):
    run = default_run("digits")
    dev = copy_tables(run.data / "dev", tmp_path / "dev")
    test = (dev / "trials").read_text().split()[1]
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 8000)
    edit(dev / "wav.scp", lambda words: [test, str(tmp_path / "silent.wav")] if words[0] == test else words)
    output = recipe("--model", run.exp / "model", "--score", dev, "--exp", tmp_path / "out")
    assert "no metrics" in output and not (tmp_path / "out/results.tsv").exists()
    assert {score for (_, key), score in final_scores(tmp_path / "out").items() if key == test} == {-20}
    assert f"{test}\tthe audio is digital silence" in (tmp_path / "out/unusable.tsv").read_text()
