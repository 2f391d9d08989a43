"""Finding a pass-phrase among other sounds, and enrolling nothing else. All speech here is generated."""

import numpy as np
import pytest
import soundfile

from recipes import table
from tdsv import TdsvError, Verifier
from tdsv.corpora.synthesiser import RATE, Voice
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.foreground import ForegroundVad, sounds
from tdsv.frontend.vad import EnergyVad
from tdsv.inference.intrusions import MAX_LIKENESS, played_sound
from tdsv.models.familiarity import Familiarity

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FRONT_END, PHRASE = Cepstra("mfcc", cepstra=14, high_hz=-100), ["malu", "rino"]
TIME = np.arange(RATE // 2) / RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))
OTHER_SOUNDS = {
    "whistle": np.sin(2 * np.pi * (900 + 700 * TIME) * TIME),
    "buzzer": np.sign(np.sin(2 * np.pi * 400 * TIME + 0.1)),
    "bell": sum(np.sin(2 * np.pi * 610 * k * TIME) * np.exp(-6 * k * TIME) for k in (1, 2.76, 5.4)),
    "tune": np.sin(2 * np.pi * np.repeat([880, 587, 1175, 740], len(TIME) // 4) * TIME),
    "thud": np.convolve(NOISE, np.ones(6), "same") * np.exp(-8 * TIME),
    "hiss": np.diff(NOISE, prepend=0),
}


def say(speaker, words, take=0):
    voice = Voice.draw(np.random.default_rng(speaker), "mf"[speaker % 2])
    samples = voice.say(words, np.random.default_rng([speaker, take]))
    return samples / samples.std()


def after(sound, samples, db=0):
    """The samples, 0.4 s after a sound that is so much louder."""
    return np.r_[np.pad(sound / sound.std() * samples.std() * 10 ** (db / 20), (1600, 3200)), samples]


def cepstra(samples, seed=0):
    return FRONT_END.raw(0.01 * (samples + 0.02 * np.random.default_rng(seed).normal(size=len(samples))), RATE)


@pytest.mark.parametrize("speaker", range(6))
def test_speech_with_pauses_is_kept_whole(speaker):
    raw = cepstra(np.r_[say(speaker, PHRASE), 0.4 * say(speaker, ["sevo"])])
    assert np.array_equal(ForegroundVad().voiced(raw), EnergyVad().voiced(raw))


@pytest.mark.parametrize("db", [-6, 20])
@pytest.mark.parametrize("name", OTHER_SOUNDS)
def test_another_sound_is_left_out_and_does_not_move_the_threshold(name, db):
    speech = say(1, PHRASE)
    raw, alone = cepstra(after(OTHER_SOUNDS[name], speech, db)), EnergyVad().voiced(cepstra(speech))
    assert EnergyVad().voiced(raw)[: -len(alone)].any()
    voiced = ForegroundVad().voiced(raw)
    assert not voiced[: -len(alone)].any()
    assert np.count_nonzero(voiced[-len(alone) :] != alone) <= 4


def test_background_talk_is_left_out():
    speech = say(2, PHRASE)
    samples = np.pad(speech, 2 * RATE)
    raw = cepstra(samples + 0.15 * np.resize(say(3, list("4092817")), len(samples)))
    voiced, alone = ForegroundVad().voiced(raw), EnergyVad().voiced(cepstra(samples))
    assert EnergyVad().voiced(raw).sum() > 2 * alone.sum()
    assert np.count_nonzero(voiced & alone) > 0.9 * alone.sum() > 0.75 * voiced.sum()


@pytest.mark.parametrize("samples", [np.zeros(RATE), np.full(RATE, np.nan), np.ones(300), np.tile(NOISE, 2)])
def test_audio_without_speech_has_no_voiced_frame(samples):
    assert not ForegroundVad().voiced(FRONT_END.raw(samples, RATE)).any()


def test_sounds_are_parted_by_long_pauses_only():
    assert sounds(np.array([0, 1, 0, 1, 0, 0, 1], bool), 2) == [slice(1, 4), slice(6, 7)]


def test_a_played_sound_is_told_from_a_repeated_one():
    instruction = say(4, list("305"))
    takes = [say(5, PHRASE, take) for take in range(2)]
    one, other = cepstra(after(instruction, takes[0])), cepstra(after(instruction, takes[1])[837:], seed=1)
    likeness, stretch = played_sound(one, EnergyVad().voiced(one), other)
    assert likeness > MAX_LIKENESS and stretch.stop < (1600 + len(instruction)) / 80
    one, other = map(cepstra, takes, range(2))
    assert played_sound(one, EnergyVad().voiced(one), other)[0] < MAX_LIKENESS


@pytest.fixture(scope="module")
def victim(default_run):
    """A verifier, and three takes of one speaker's phrase."""
    run = default_run("passphrase")
    wav, takes = table(run.data / "eval/wav.scp"), next(iter(table(run.data / "eval/enroll").values())).split()
    return Verifier(run.exp / "model"), [soundfile.read(wav[take])[0] for take in takes]


def test_a_chime_is_not_judged_for_how_familiar_the_speech_is(victim, monkeypatch):
    (verifier, takes), judged = victim, []
    monkeypatch.setattr(Familiarity, "objection", lambda self, recordings, rate: judged.append(len(recordings[0])))
    chimed = [after(OTHER_SOUNDS["tune"], take) for take in takes[:2]]
    verifier.enroll(takes[:2], rate=RATE), verifier.enroll(chimed, rate=RATE)
    assert judged[0] == len(takes[0]) and len(chimed[0]) - judged[1] > 0.8 * len(OTHER_SOUNDS["tune"])


def test_a_chime_in_every_recording_adds_nothing_to_a_score(victim):
    verifier, takes = victim
    chimed = [after(OTHER_SOUNDS["tune"], take) for take in takes]
    plain, speaker = verifier.enroll(takes[:2], rate=RATE), verifier.enroll(chimed[:2], rate=RATE)
    score = verifier.verify(plain, takes[2], rate=RATE).score
    assert verifier.verify(speaker, chimed[2], rate=RATE).score == pytest.approx(score, abs=1)
    assert not verifier.verify(speaker, chimed[2][: -len(takes[2])], rate=RATE)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_an_instruction_as_loud_as_the_speaker_is_refused(victim, count):
    verifier, takes = victim
    with pytest.raises(TdsvError, match=r"take \d: the sound from \d\.\d to \d\.\d s"):
        verifier.enroll([after(say(4, list("305")), take) for take in takes[:count]], rate=RATE)


def test_a_long_replay_that_holds_the_phrase_is_rejected(victim):
    verifier, takes = victim
    speaker = verifier.enroll(takes[:2], rate=RATE)
    assert verifier.verify(speaker, takes[2], rate=RATE)
    assert not verifier.verify(speaker, np.concatenate(takes * 2), rate=RATE)
