"""Whole runs with `--encoder`, on a tiny network: digits at 8 kHz, and pass-phrases at 16 kHz."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from encoders import DIMENSION, write_encoder
from recipes import SMALL, TASKS, Run, all_scores, assert_close, final_scores, stages_run, table
from tdsv import TdsvError, Verifier
from tdsv.frontend.network import Network
from tdsv.io.archives import Archive


def mirrored(samples):
    """At twice the rate, with an upper band that mirrors the lower."""
    return np.repeat(samples, 2)


def upsampled(samples):
    return soxr.resample(samples, 8000, 16000)


def at_16_khz(data, target, convert):
    shutil.copytree(data, target, ignore=shutil.ignore_patterns("wav", ".*"))
    for scp in target.glob("*/wav.scp"):
        paths = table(scp)
        for key, path in paths.items():
            soundfile.write(scp.with_name(f"{key}.wav"), convert(soundfile.read(path)[0]), 16000)
        scp.write_text("".join(f"{key} {scp.with_name(key)}.wav\n" for key in paths), "utf-8")
    return target


@pytest.fixture(scope="session")
def encoder(once):
    return once("tiny.onnx", write_encoder)


@pytest.fixture(scope="session")
def encoder_run(once, recipe, corpus, encoder):
    def run(task):
        data = corpus(task) if task == "digits" else once("wide", lambda path: at_16_khz(corpus(task), path, mirrored))
        options = "--data", data, "--task", task, "--encoder", encoder, *SMALL
        return Run(once(f"encoder-{task}", lambda path: recipe(*options, "--exp", path)), data, options)

    return run


def rate_of(exp):
    return json.loads((exp / "run.json").read_bytes())["settings"]["audio"]["rate"]


@pytest.mark.parametrize(("task", "rate"), list(zip(TASKS, (8000, 16000), strict=True)))
def test_a_moved_model_holds_the_encoder_and_gives_the_runs_scores(recipe, encoder_run, encoder, tmp_path, task, rate):
    run = encoder_run(task)
    model = shutil.copytree(run.exp / "model", tmp_path / "model")
    assert rate_of(run.exp) == rate
    assert encoder.name not in (model / "model.json").read_text()
    recipe("--model", model, "--score", run.data / "eval", "--exp", tmp_path / "out")
    scores = all_scores(tmp_path / "out")
    assert "encoder" in {name for name, _, _ in scores}
    assert_close(scores, all_scores(run.exp), 5e-3)

    Network(str(write_encoder(tmp_path / "other.onnx", seed=1))).save(model / "encoder.zip")
    with pytest.raises(TdsvError, match=r"encoder\.zip: is damaged, or of another model"):
        Verifier(model)


def test_a_wideband_model_refuses_telephone_audio_even_when_upsampled(encoder_run, corpus):
    run = encoder_run("passphrase")
    scores, wide, narrow = (
        final_scores(run.exp),
        *(table(root / "eval/wav.scp") for root in (run.data, corpus("passphrase"))),
    )
    model, test = max(scores, key=scores.get)
    verifier = Verifier(run.exp / "model")
    speaker = verifier.enroll([wide[take] for take in table(run.data / "eval/enroll")[model].split()])
    assert verifier.verify(speaker, wide[test]).score > 0
    with pytest.raises(TdsvError, match="8000 Hz is below the model's 16000 Hz"):
        verifier.verify(speaker, narrow[test])
    samples = upsampled(soundfile.read(narrow[test])[0])
    decision = verifier.verify(speaker, samples, rate=16000)
    assert not decision.accepted and "telephone band" in decision.reason
    with pytest.raises(TdsvError, match="telephone band"):
        verifier.enroll([samples], rate=16000)


def test_data_that_was_upsampled_or_has_one_telephone_file_is_used_at_8_khz(recipe, corpus, encoder, tmp_path):
    narrow = at_16_khz(corpus("passphrase"), tmp_path / "narrow", upsampled)
    mixed = at_16_khz(corpus("passphrase"), tmp_path / "mixed", mirrored)
    key, path = list(table(corpus("passphrase") / "dev/wav.scp").items())[-1]
    shutil.copyfile(path, mixed / f"dev/{key}.wav")
    for data in narrow, mixed:
        recipe(
            "--data", data, "--task", "passphrase", "--encoder", encoder, "--stop-stage", 0, "--exp", tmp_path / "exp"
        )
        assert rate_of(tmp_path / "exp") == 8000


def test_kaldi_reads_the_embeddings(encoder_run, kaldi):
    exp = encoder_run("digits").exp
    models, tests = (exp / f"factors/encoder/{name}.scp" for name in ("eval-models", "eval"))
    model, test = next(iter(final_scores(exp)))
    command = [kaldi / "ivector-compute-dot-products", "-", f"scp:{models}", f"scp:{tests}", "-"]
    output = subprocess.run(command, input=f"{model} {test}\n", capture_output=True, text=True, check=True).stdout
    assert Archive(tests)[test].shape == (DIMENSION,)
    assert float(output.split()[2]) == pytest.approx(Archive(models)[model] @ Archive(tests)[test], rel=1e-4)


def test_audio_is_encoded_again_for_another_encoder_and_not_for_another_back_end(recipe, encoder_run, tmp_path):
    run = encoder_run("passphrase")
    variant = "--from", run.exp, "--exp", tmp_path / "exp", "--stop-stage", 5
    assert stages_run(recipe(*variant, "--set", "systems.encoder.shrinkage=0.5")) == [5]
    other = write_encoder(tmp_path / "other.onnx", "resnet")
    assert stages_run(recipe(*variant, "--encoder", other)) == [1, 5]


def test_a_missing_or_useless_encoder_is_refused_at_once(recipe, encoder, tmp_path):
    assert "no such file" in recipe.refuses("--encoder", "camplus", "--exp", tmp_path)
    assert "cannot be used as a speaker encoder" in recipe.refuses("--encoder", "./run.sh", "--exp", tmp_path)
    assert "no use for one" in recipe.refuses("--encoder", encoder, "--config", "conf/paper.yaml", "--exp", tmp_path)


def test_a_run_without_the_option_needs_no_onnx_and_says_what_the_option_brings(recipe, corpus, tmp_path):
    for module in "onnx", "onnxruntime":
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported')")
    data = shutil.copytree(corpus("passphrase"), tmp_path / "data", ignore=shutil.ignore_patterns("wav", "synthetic"))
    output = recipe("--data", data, "--task", "passphrase", *SMALL, "--exp", tmp_path / "exp", PYTHONPATH=str(tmp_path))
    assert "GENERATED" in output and "--encoder" not in output
    header = tmp_path / "exp/model/model.json"  # the tests have no real speech, so the model is said to be of some
    header.write_text(json.dumps(json.loads(header.read_text()) | {"speech": "real"}))
    assert recipe.script("utils/show_results.py", tmp_path / "exp").count("--encoder campplus") == 1
