"""Enrolment refuses what is unlike the speech that a model was trained on.

The tests have no real speech. Its stand-in is a second kind of voice, which shares no code with the synthesiser.
"""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter

from recipes import TASKS
from tdsv import TdsvError
from tdsv.corpora import foils
from tdsv.corpora.recording import RATE, Handset
from tdsv.corpora.synthesiser import Voice, made_up_words
from tdsv.inference.model import Model
from tdsv.models.familiarity import Familiarity
from test_verifier import case as case
from test_verifier import command


def other_voice(rng):
    """Two seconds of syllables whose pitch and three formants never stop moving."""
    time = np.arange(2 * RATE) / RATE

    def wander(centre, depth, knots=20):
        return centre * np.exp(depth * np.interp(time, np.linspace(0, 2, knots), rng.standard_normal(knots)))

    pitch = wander(rng.uniform(100, 200), 0.12)
    formants, harmonics = [wander(500, 0.3), wander(1500, 0.25), wander(2600, 0.1)], np.arange(1, 36)[:, None]
    gains = sum(1 / (1 + ((harmonics * pitch - one) / 120) ** 2) for one in formants) * (harmonics * pitch < RATE / 2)
    buzz = (gains * np.sin(harmonics * 2 * np.pi * pitch.cumsum() / RATE)).sum(axis=0) * wander(1, 0.6)
    return Handset.draw(rng).record(np.pad(lfilter([1], [1, -0.5], buzz), 2000), rng)


def generated_takes(rng, gender):
    voice, words = Voice.draw(rng, gender), made_up_words(rng, 4)
    return [Handset.draw(rng, 2.5, (18, 32)).record(voice.say(words, rng), rng) for _ in range(3)]


def trained(own):
    return Familiarity.train(own, RATE, False, foils.generated_voices(), foils.tunes())


@pytest.mark.parametrize("task", TASKS)
def test_a_model_of_generated_speech_says_so_and_enrols_no_other_voice(case, task):
    it, rng = case(task), np.random.default_rng(0)
    assert json.loads((it.path / "model.json").read_text())["speech"] == "generated"
    assert "GENERATED" in command("rates", it.path).stdout
    for count in 1, 3:
        with pytest.raises(TdsvError, match="knows only generated speech") as refusal:
            it.verifier.enroll([other_voice(rng) for _ in range(count)], it.texts[:count], rate=RATE)
        assert refusal.value.code == "unfamiliar-speech"


def test_a_model_of_generated_speech_is_not_adapted_to_other_voices(recipe, default_run, tmp_path):
    rng, rows = np.random.default_rng(0), ["path,speaker"]
    for number in range(20):
        soundfile.write(tmp_path / f"{number}.wav", other_voice(rng), RATE)
        rows.append(f"{number}.wav,person {number % 5}")
    (tmp_path / "a.csv").write_text("\n".join(rows))
    options = "--model", default_run("passphrase").exp / "model", "--calibrate", tmp_path / "a.csv"
    assert "learned from generated speech" in recipe.refuses(*options, "--exp", tmp_path / "out")
    assert not (tmp_path / "out/model").exists()


@pytest.mark.parametrize("task", TASKS)
def test_a_default_model_does_not_take_a_high_voice_for_sped_up_speech(default_run, task):
    assert Model(default_run(task).exp / "model").extras.familiarity.high_voices


def test_generated_speech_is_known_by_its_sound_and_new_generated_voices_are_familiar():
    rng = np.random.default_rng(1)
    familiarity = trained([take for gender in "mfmf" for take in generated_takes(rng, gender)])
    assert familiarity.generated
    assert [familiarity.objection(generated_takes(rng, gender), RATE) for gender in "mf" * 20] == [None] * 40


def test_another_model_takes_new_and_noisy_voices_but_not_what_is_far_from_them(monkeypatch):
    rng = np.random.default_rng(2)
    familiarity, time = trained([other_voice(rng) for _ in range(60)]), np.arange(RATE // 3) / RATE
    assert not familiarity.generated
    takes = [other_voice(rng) for _ in range(3)]
    noisy = [take + 0.3 * take.std() * rng.standard_normal(len(take)) for take in takes]
    assert familiarity.objection(takes, RATE) is None and familiarity.objection(noisy, RATE) is None
    assert familiarity.objection([soxr.resample(take, RATE, 16000) for take in takes], 16000) is None

    scale = [sum(np.sin(2 * np.pi * note * k * time) / k for k in range(1, 6)) for note in (262, 330, 392, 523) * 2]
    tune = Handset.draw(rng).record(np.pad(np.concatenate(scale), 2000), rng)
    assert "sounds like generated speech" in familiarity.objection(generated_takes(rng, "m"), RATE)
    for sounds, rate in (takes, RATE // 2), (takes, RATE * 2), ([tune], RATE):
        assert "unlike the model's speech" in familiarity.objection(sounds, rate)
    monkeypatch.setattr("tdsv.models.familiarity.MAX_MUSIC", np.inf)  # which these voices also pass when sped up
    for_anyone = replace(familiarity, high_voices=True)
    assert familiarity.objection(takes, RATE * 2)
    assert for_anyone.objection(takes, RATE * 2) is None and for_anyone.objection(takes, RATE // 2)
