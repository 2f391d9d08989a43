"""Kaldi's programs stand in for steps, and read what a run writes."""

import shutil
import subprocess

import numpy as np
import pytest

from recipes import all_scores, final_scores, stages_run
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.training import load_ubms
from tdsv.io.archives import Archive, write_archive, write_scp


@pytest.fixture
def program(kaldi):
    def output(name, *arguments):
        done = subprocess.run([kaldi / name, *map(str, arguments)], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return output


def both(scp):
    return f"ark,scp:{scp.with_suffix('.ark')},{scp}"


def speech_of(run, name, scp):
    """Write the frames that models see."""
    part = view(Experiment(run.exp), name)
    write_scp(scp, write_archive(scp.with_suffix(".ark"), [(u.key, u.speech()) for u in part.utterances(part.in_use)]))
    return Archive(scp)


def test_kaldis_features_feed_stage_2_onward(recipe, lean_run, program, tmp_path):
    reference, exp = lean_run("passphrase"), tmp_path / "exp"
    options = "--sample-frequency=8000 --frame-length=20 --num-ceps=20 --dither=0"
    options += " --num-mel-bins=36 --low-freq=100 --high-freq=-100"
    for name in "train", "dev", "eval":
        (scp := exp / f"feats/{name}/feats.scp").parent.mkdir(parents=True)
        program("compute-mfcc-feats", *options.split(), f"scp:{reference.data / name}/wav.scp", both(scp))
    assert "keeping your feats/" in recipe(*reference.options, "--exp", exp, "--stage", 2)
    assert not any(exp.glob("feats/*/feats.tdsv*.ark")) and (exp / "model").is_dir()
    assert final_scores(exp) == pytest.approx(final_scores(reference.exp), abs=0.05)


def test_kaldi_reads_the_ubm_and_agrees(lean_run, program, tmp_path):
    run = lean_run("digits")
    speech, gmm = speech_of(run, "dev", tmp_path / "speech.scp"), load_ubms(Experiment(run.exp))["main"].gmm()
    info = program("gmm-global-info", run.exp / "ubm/final.dubm")
    assert "number of gaussians 16\n" in info and "feature dimension 60\n" in info
    program("gmm-global-get-frame-likes", run.exp / "ubm/final.dubm", f"scp:{speech.scp}", both(tmp_path / "likes.scp"))
    theirs = Archive(tmp_path / "likes.scp")
    for key, frames in speech.items():
        assert gmm.e_step([frames]).loglike_per_frame == pytest.approx(theirs[key].mean(), abs=1e-3)


def test_kaldis_ubm_feeds_stage_3(recipe, lean_run, program, tmp_path):
    reference = lean_run("passphrase")
    run, speech = reference.clone(), speech_of(reference, "train", tmp_path / "speech.scp")
    shutil.rmtree(run.exp / "ubm")
    (ubm := run.exp / "ubm/final.dubm").parent.mkdir()
    program("gmm-global-init-from-feats", "--num-gauss=12", "--num-iters=6", f"scp:{speech.scp}", ubm)
    written = ubm.read_bytes()
    assert stages_run(recipe("--exp", run.exp, "--stage", 3)) == list(range(3, 11))
    assert ubm.read_bytes() == written and (run.exp / "model").is_dir()
    assert {len(model) % 12 for model in Archive(run.exp / "factors/s/eval-models.scp").values()} == {0}
    ours, theirs = (list(final_scores(exp).values()) for exp in (reference.exp, run.exp))
    assert ours != theirs and np.corrcoef(ours, theirs)[0, 1] > 0.7


def test_kaldi_copies_every_archive(paper_run, program, tmp_path):
    for scp in [*paper_run("digits").exp.rglob("*.scp"), *paper_run("passphrase").exp.glob("scores/*/*.scp")]:
        ours = Archive(scp)
        first = next(iter(ours.values()))
        name = "copy-feats" if first.ndim == 2 else "copy-int-vector" if first.dtype.kind == "i" else "copy-vector"
        program(name, f"scp:{scp}", both(tmp_path / "copy.scp"))
        theirs = Archive(tmp_path / "copy.scp")
        assert list(theirs) == list(ours) and all(np.array_equal(theirs[key], ours[key]) for key in ours), scp


def test_a_recognisers_alignments_feed_z_forced(recipe, lean_run, program, tmp_path):
    """The same senones under arbitrary ids give nearly the same scores, but the library cannot repeat them."""
    reference, exp = lean_run("digits"), tmp_path / "exp"
    pdfs = np.append(0, np.random.default_rng(0).permutation(np.arange(1, 5000)))
    (exp / "ali/forced").mkdir(parents=True)
    for scp in reference.exp.glob("ali/forced/*.scp"):
        lines = (f"{key} {' '.join(map(str, pdfs[states]))}\n" for key, states in Archive(scp).items())
        (tmp_path / "ali.txt").write_text("".join(lines))
        program("copy-int-vector", f"ark,t:{tmp_path}/ali.txt", both(exp / "ali/forced" / scp.name))
    output = recipe(*reference.options, "--exp", exp)
    assert "no model was written" in output and not (exp / "model").exists()
    ours, theirs = all_scores(reference.exp), all_scores(exp)
    trials = [key for key in ours if key[0] == "z-forced"]
    assert np.corrcoef([ours[key] for key in trials], [theirs[key] for key in trials])[0, 1] > 0.9
