"""The shipped pass-phrase model, and the pooled corpus that it is built from."""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest

from encoders import write_encoder
from sampled import utterance_of
from tdsv import TdsvError, Verifier
from tdsv.backends.caution import CautiousRatio
from tdsv.backends.fusion import GenuineRatio, IndependentClasses
from tdsv.config.building import with_encoder_file
from tdsv.config.loading import resolve
from tdsv.config.settings import Settings
from tdsv.core.trials import GENUINE, SLY
from tdsv.corpora import pooled
from tdsv.corpora.recording import RATE
from tdsv.data.datadir import read_corpus
from tdsv.inference.batch import BatchScorer
from tdsv.inference.model import Model
from tdsv.inference.starter import SHIPPED, pack, write_starter
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.encoder import Rarity
from tdsv.systems.quality import Length
from test_corpora_recorded import OWN, described, sound

CONF = Path(__file__).parents[1] / "conf"


def converted(source, target):
    """The same network, in other bytes."""
    model = onnx.load(source)
    model.doc_string = "another conversion"
    onnx.save(model, target)
    return str(target)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def tiny(tmp_path):
    """An encoder, and the shipped parts as if they had been trained with it."""
    encoder = write_encoder(tmp_path / "encoder.onnx")
    pack(SHIPPED, encoder, tmp_path / "shipped")
    return str(encoder), tmp_path / "shipped"


def test_the_shipped_parts_are_small_and_hold_no_encoder_or_path():
    files = contents(SHIPPED)
    assert sum(map(len, files.values())) <= 3_000_000
    assert "encoder.zip" not in files and b"/" not in files["model.json"]


def test_the_shipped_model_has_the_systems_and_fusions_of_its_settings_file():
    tree = resolve(CONF / "starter.yaml", CONF / "default.yaml", "passphrase", False, [], with_encoder=True)
    shipped = json.loads((SHIPPED / "model.json").read_bytes())["settings"]
    wanted, built = (Settings("passphrase", with_encoder_file(one, file="any")) for one in (tree, shipped))
    assert wanted.complete_tree()["fusions"] == built.complete_tree()["fusions"], "rebuild it with local/starter.py"
    assert wanted.systems.keys() == built.systems.keys()


def test_any_conversion_of_the_encoder_gives_a_model_for_the_same_speaker_files(tiny, tmp_path):
    encoder, shipped = tiny
    for name, file in ("other", converted(encoder, tmp_path / "other.onnx")), ("one", encoder):
        assert write_starter(tmp_path / "new" / name, file, shipped)
        Path(file).rename(tmp_path / "moved.onnx")
    one, other = (Model(tmp_path / "new" / name) for name in ("one", "other"))
    assert one.files.fingerprint == other.files.fingerprint
    samples = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    np.testing.assert_array_equal(one.cepstra(samples)["encoder"], other.cepstra(samples)["encoder"])


@pytest.mark.parametrize("change", [{"seed": 1}, {"kind": "resnet"}, {"sample_rate": "8000"}])
def test_another_encoder_is_refused_before_anything_is_written(tiny, tmp_path, change):
    with pytest.raises(TdsvError, match=r"other.onnx: is not the encoder .* CAM\+\+"):
        write_starter(tmp_path / "new", str(write_encoder(tmp_path / "other.onnx", **change)), tiny[1])
    assert not (tmp_path / "new").exists()


def test_a_second_run_keeps_an_edited_threshold_and_finishes_an_interrupted_one(tiny, tmp_path):
    write_starter(folder := tmp_path / "new", *tiny)
    (folder / "me.speaker").write_text("mine")
    whole, header = contents(folder), json.loads((folder / "model.json").read_bytes())
    header["settings"]["decision"] = {"false_accept_cost": 50}
    (folder / "model.json").write_text(json.dumps(header))
    edited = contents(folder)
    assert not write_starter(folder, *tiny) and contents(folder) == edited
    (folder / "model.json").unlink()
    assert write_starter(folder, *tiny) and contents(folder) == whole


def test_another_model_is_not_replaced(tiny, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "formats/1/passphrase.zip", tmp_path / "old")
    folder = next((tmp_path / "old").rglob("model.json")).parent
    before = contents(folder)
    with pytest.raises(TdsvError, match="is of another model"):
        write_starter(folder, *tiny)
    with pytest.raises(TdsvError, match="is not a folder"):
        write_starter(folder / "model.json", *tiny)
    assert contents(folder) == before


@pytest.mark.skipif(not os.environ.get("TDSV_TEST_ENCODER"), reason="needs CAM++: set TDSV_TEST_ENCODER to its file")
def test_the_starter_scores_with_the_real_encoder_and_enrols_no_generated_voice(corpus, tmp_path):
    """Generated voices sound too much alike for its threshold, so only the order of their scores is tested."""
    encoder = converted(os.environ["TDSV_TEST_ENCODER"], tmp_path / "campplus.onnx")
    subprocess.run([sys.executable, "-m", "tdsv.cli", "starter", tmp_path / "model", "--encoder", encoder], check=True)
    data, scorer = read_corpus(corpus("passphrase"), "passphrase", RATE), BatchScorer(tmp_path / "model")
    dev, kinds = data.sets["dev"], data.trials["dev"].kind
    scores = scorer.score(dev, data.trials["dev"])[0]
    assert np.array_equal(scores["final"][kinds != SLY] >= scorer.model.threshold, kinds[kinds != SLY] == GENUINE)
    assert np.mean(scores["voice"][kinds == GENUINE, None] > scores["voice"][kinds == SLY]) > 0.9
    with pytest.raises(TdsvError, match="generated speech"):
        Verifier(tmp_path / "model").enroll([dev.sources[take].location for take in next(iter(dev.enroll.values()))])


def test_neither_the_voice_nor_the_text_makes_up_for_the_other():
    ratios, genders = np.array([[9.0, 9], [50, -3], [-3, 50], [-3, -3]]), np.full(4, "")
    classes = IndependentClasses().apply(ratios, genders)
    assert classes.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert (GenuineRatio().apply(classes, genders) <= ratios.min(axis=1) + np.log(3) + 1e-9).all()


def test_a_margin_doubts_the_voice_until_the_ratio_is_adapted():
    scores, genders = np.array([[0.0, -40, -9, -49, 0.1]] * 2), np.full(2, "")
    plain, doubting = CautiousRatio(), CautiousRatio(margin=2)
    for fusion in plain, doubting:
        fusion.train(scores, np.array([GENUINE, SLY]), genders)
    assert doubting.apply(scores, genders) == pytest.approx(plain.apply(scores, genders) - 2)
    assert doubting.adapted_to(scores).apply(scores, genders) == pytest.approx(plain.apply(scores, genders))


def test_rarity_is_low_beside_a_train_speaker_and_length_is_the_shorter_sides():
    rarity, axes = Rarity(neighbours=1), np.eye(3, dtype=np.float32)
    rarity.centre, rarity.whitener, rarity.voices = 0 * axes[0], axes, axes[:2]
    scores = rarity.score(rarity.stack([Enrolled(axes[0]), Enrolled(axes[2])]), [Probe(axes[1]), Probe(axes[2])])
    np.testing.assert_allclose(scores, [[[0, 0.5], [0.5, 1]]], atol=1e-4)
    sides = Length().extract([utterance_of(np.zeros((200, 2)), np.arange(200) < voiced) for voiced in (9, 99)])
    scores = Length().score(Length().stack([*map(Enrolled, sides)]), [*map(Probe, sides)])
    np.testing.assert_allclose(np.exp(scores), [[[10, 10], [10, 100]]])


def test_pooled_speakers_meet_only_their_own_corpus_with_one_to_three_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(pooled, "DEV_SPEAKERS", 2)
    for speaker, word, take in product(range(4), "abcdef", range(4)):
        sound(tmp_path / f"raw/person {speaker}/{word}_{take}.wav")
    description = described(tmp_path, f"{OWN}words: [a, b, c, d, e, f]")
    corpus = pooled.PooledCorpus(tmp_path / "out", tmp_path / "out")
    for name in "x", "y":
        corpus.add(name, description, tmp_path / "raw")
    corpus.write()
    data = read_corpus(tmp_path / "out", "passphrase", RATE)
    dev, trials = data.sets["dev"], data.trials["dev"]
    assert {trials.models[i][0] + trials.tests[j][0] for i, j in zip(trials.model, trials.test, strict=True)} == {
        "xx",
        "yy",
    }
    assert set(trials.kind) == {0, 1, 2, 3} and set(map(len, dev.enroll.values())) == {1, 2, 3}
    assert all(key.endswith("-3") for key in trials.tests)  # the take that no model has
    shutil.rmtree(tmp_path / "raw/person 0")
    with pytest.raises(TdsvError, match="4 speakers need 4 takes"):
        corpus.add("z", description, tmp_path / "raw")
