"""The examples of docs/extending.md, as they stand there."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from recipes import all_scores, final_scores, results, stages_run, table
from tdsv.frontend.vad import EnergyVad
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.dubm import read_dubm

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
ADD_A_SYSTEM, OWN_PARTS, FRONT_END, OUTSIDE, COPY, SWAP = (text for language, text in BLOCKS if language == "sh")


@pytest.fixture
def recipe_with_files(own_recipe, corpus):
    for text in (text for language, text in BLOCKS if language in ("python", "yaml")):
        (own_recipe.root / re.search(r"^# (\S+)$", text, re.MULTILINE)[1]).write_text(text, "utf-8")
    (own_recipe.root / "data").mkdir()
    (own_recipe.root / "data/mine").symlink_to(corpus("digits"))
    return own_recipe


def eer(exp, system):
    wanted = system, "eval", "all", "sly"
    return next(float(r["eer"]) for r in results(exp) if (r["system"], r["set"], r["gender"], r["versus"]) == wanted)


def write_outside_system(data, folder):
    """Embeddings that know the speaker, and scores in another order than the trials'. Gives eval's."""
    rng, embeddings = np.random.default_rng(0), {}
    for name in "train", "dev", "eval":
        speakers = table(data / name / "utt2spk")
        voices = {speaker: rng.normal(size=50) for speaker in sorted(set(speakers.values()))}
        embeddings |= {key: voices[speaker] + 0.3 * rng.normal(size=50) for key, speaker in speakers.items()}
    write_scp(folder / "xvector.scp", write_archive(folder / "xvector.ark", embeddings.items()))
    for name in "dev", "eval":
        trials = [line.split() for line in (data / name / "trials").read_text().splitlines()]
        scores = {(model, test): rng.normal() + (label == "target") for model, test, label in reversed(trials)}
        (folder / f"{name}.txt").write_text("".join(f"{m} {t} {score}\n" for (m, t), score in scores.items()))
    return scores


def test_a_system_in_yaml_and_then_outside_systems(recipe_with_files):
    recipe, root = recipe_with_files, recipe_with_files.root
    assert stages_run(recipe.shell(ADD_A_SYSTEM)) == [*range(6), *range(5, 11)]
    exp, given = root / "exp/mine", write_outside_system(root / "data/mine", root / "outside")
    assert {row["system"] for row in results(exp)} == {"z-global", "y-global", "final"}
    before = final_scores(exp)
    assert stages_run(recipe.shell(OUTSIDE)) == [8, 9, 10]
    scores = all_scores(exp)
    assert {trial: scores["plda", *trial] for trial in given} == pytest.approx(given, abs=1e-5)
    assert eer(exp, "xvector") == eer(exp, "voice-external") == 0
    assert final_scores(exp) == before and (exp / "model").is_dir()
    (root / "outside/eval.txt").write_text((root / "outside/eval.txt").read_text().partition("\n")[2])
    assert "eval.txt: has 0 scores for the trial" in recipe.refuses("--exp", exp, cwd=root.parent)


def test_a_users_parts_serve_the_recipe_and_the_verifier(recipe_with_files):
    recipe, exp, data = (
        recipe_with_files,
        recipe_with_files.root / "exp/parts",
        recipe_with_files.root / "data/mine/eval",
    )
    recipe.shell(OWN_PARTS)
    raw, voiced = (next(iter(Archive(exp / f"feats/eval/{name}.scp").values())) for name in ("feats", "vad"))
    assert np.array_equal(voiced, raw[:, 0] > raw[:, 0].max() - 2.2 * np.log(10))
    assert eer(exp, "spectrum") < 50
    (model, test), score = max(final_scores(exp).items(), key=lambda item: item[1])
    audio, text, takes = table(data / "wav.scp"), table(data / "text"), table(data / "enroll")[model].split()
    tdsv, files = [sys.executable, "-m", "tdsv.cli"], ["exp/parts/model", "speaker"]
    texts = [f"--text={text[take]}" for take in takes]
    recipe.shell(shlex.join([*tdsv, "enroll", *files, *map(audio.get, takes), *texts, "--gender", model[0]]))
    prompt = table(data / "prompts")[test]
    verdict = recipe.shell(shlex.join([*tdsv, "verify", *files, audio[test], "--prompt", prompt, "--threshold=-9"]))
    assert float(re.search(r"score (\S+),", verdict)[1]) == pytest.approx(score, abs=0.02)


def test_a_swapped_step(recipe_with_files):
    output, exp = recipe_with_files.shell(SWAP), recipe_with_files.root / "exp/swapped"
    assert all(abs(voiced.mean() - 0.6) < 0.02 for voiced in Archive(exp / "feats/eval/vad.scp").values())
    assert "no model was written" in output and not (exp / "model").exists() and results(exp)


def test_a_users_front_end_serves_the_recipe_and_the_verifier(recipe_with_files):
    recipe_with_files.shell(FRONT_END)
    exp = recipe_with_files.root / "exp/features"
    assert read_dubm(exp / "ubm/final.dubm")[1].shape[1] == 16 and eer(exp, "final") < 35
    assert (exp / "model/model.json").exists()  # which is written only if it gives the run's scores from samples


def test_a_copied_and_changed_step(recipe_with_files):
    root = recipe_with_files.root
    script = Path(shutil.copy(root / "steps/compute_vad.py", root / "local/bridged_vad.py"))
    for change in next(text for language, text in BLOCKS if language == "diff").split("\n\n"):
        old, new = ("\n".join(line[1:] for line in change.splitlines() if line[0] == sign) for sign in "-+")
        assert script.read_text().count(old) == 1
        script.write_text(script.read_text().replace(old, new))
    recipe_with_files.shell(COPY.replace("cp -n", "true"))
    cepstra, voicing = (Archive(root / f"exp/bridged/feats/eval/{name}.scp") for name in ("feats", "vad"))
    gains = [voicing[key] - EnergyVad().voiced(raw) for key, raw in cepstra.items()]
    assert min(map(min, gains)) == 0 and sum(map(sum, gains)) > 0 and (root / "exp/bridged/ubm/final.dubm").exists()
