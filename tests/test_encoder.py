"""The encoder's front end, its file checks and its download, and the systems on its rows."""

import hashlib
import os
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import kaldiio
import numpy as np
import onnxruntime
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from encoders import DIMENSION, write_encoder
from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.corpora.synthesiser import DIGIT_PHONES, Voice
from tdsv.errors import TdsvError
from tdsv.frontend.bandwidth import is_narrowband
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.encoder import MAX_ROWS, ROW_FRAMES, SOUND_COLUMNS, VOICE, Encoder, fbank
from tdsv.frontend.network import BANDS, Network, file_checksum
from tdsv.io import hub
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.encoder import Embedding, WarpedEmbeddings, WordEmbeddings, WordSounds
from test_frontend import sound

KINDS = "tdnn", "resnet", "bypass"


def opened(path):
    return Encoder(str(path), file_checksum(str(path)))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {kind: opened(write_encoder(tmp_path_factory.mktemp(kind) / "tiny.onnx", kind)) for kind in KINDS}


@pytest.fixture(scope="module")
def real():
    if not os.environ.get("TDSV_TEST_ENCODER"):
        pytest.skip("needs a real encoder: set TDSV_TEST_ENCODER to its ONNX file")
    return opened(os.environ["TDSV_TEST_ENCODER"])


def speech(voice=0, take=0, words=(1, 2, 3, 4, 5), pause=0.4):
    """At 8 kHz, in faint noise."""
    speaker, rng = Voice.draw(np.random.default_rng(voice), "mf"[voice % 2]), np.random.default_rng([voice, take])
    said = np.pad(speaker.say([DIGIT_PHONES[word] for word in words], rng), round(8000 * pause))
    return (0.5 * said / np.abs(said).max() + rng.normal(0, 1e-3, len(said))).astype(np.float32)


def embedding(rows):
    return rows[rows.any(axis=1)][VOICE].mean(axis=0)


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def test_the_filterbank_is_kaldis(kaldi, tmp_path):
    samples = sound(16000)
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    options = "--dither=0", f"--num-mel-bins={BANDS}", "scp:-", "ark:a.ark"
    subprocess.run([kaldi / "compute-fbank-feats", *options], input=b"a a.wav\n", cwd=tmp_path, check=True)
    [(_, theirs)] = kaldiio.load_ark(str(tmp_path / "a.ark"))
    np.testing.assert_allclose(fbank(samples, 16000, len(theirs)), theirs, atol=5e-3)


def check_cut(path, frames_a_step):
    features = np.random.default_rng(0).standard_normal((96, BANDS), np.float32)
    expected = onnxruntime.InferenceSession(path).run(None, {"x": features[None]})[0]
    network = Network(path)
    whole, frames = network.encode(features)
    assert len(frames) == len(features) // frames_a_step
    np.testing.assert_allclose([whole[None], network.pool(frames[None])], [expected, expected], atol=1e-3)


@pytest.mark.parametrize(("kind", "frames_a_step"), list(zip(KINDS, (2, 8, 1), strict=True)))
def test_a_network_is_cut_at_its_pooling_or_else_at_its_input(tiny, kind, frames_a_step):
    check_cut(tiny[kind].file, frames_a_step)


def test_a_real_encoder_is_cut_at_its_pooling_and_tells_voices_apart(real):
    check_cut(real.file, 2)
    vectors = [[embedding(real.compute(speech(voice, take), 8000)) for take in range(2)] for voice in range(4)]
    scores = np.array([[cosine(model, test) for _, test in vectors] for model, _ in vectors])
    assert (scores.argmax(axis=1) == range(4)).all() and (scores.argmax(axis=0) == range(4)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_average_to_the_embedding_of_the_speech_alone(tiny, kind):
    encoder, samples = tiny[kind], soxr.resample(speech(), 8000, 16000)
    samples += np.random.default_rng(0).normal(0, 3e-3, len(samples)).astype(np.float32)  # far above the dither
    rows = encoder.compute(samples, 16000)
    kept = rows.any(axis=1)
    assert rows.shape[1] == SOUND_COLUMNS + DIMENSION and kept.any() and not kept[[0, 1, 2, -2, -1]].any()
    features = fbank(samples, 16000, len(rows) * ROW_FRAMES)[kept.repeat(ROW_FRAMES)]
    expected = Network(encoder.file).encode(features - features.mean(axis=0))[0]
    np.testing.assert_allclose(embedding(rows), expected, atol=0.02)


def test_the_level_changes_nothing(tiny):
    loud, quiet = (tiny["tdnn"].compute(gain * speech(), 8000) for gain in (1, 1e-3))
    np.testing.assert_allclose(loud, quiet, atol=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(KINDS), st.sampled_from([8000, 11025, 16000, 44100]), st.floats(0.1, 1), st.sampled_from([0, 1]))
def test_any_short_or_silent_audio_gives_finite_rows(tiny, kind, rate, seconds, gain):
    samples = gain * sound(rate, seconds + 1 / rate)
    rows = tiny[kind].raw(samples, rate)
    assert len(rows) == len(Cepstra().raw(samples, rate)) // ROW_FRAMES > 0 and np.isfinite(rows).all()


def test_long_speech_is_encoded_in_passes_of_bounded_length(tiny, monkeypatch):
    lengths, encode = [], Network.encode
    monkeypatch.setattr(Network, "encode", lambda self, frames: lengths.append(len(frames)) or encode(self, frames))
    rows = tiny["tdnn"].compute(np.tile(speech(pause=0.1), 25), 8000)
    assert (
        sum(lengths) == rows.any(axis=1).sum() * ROW_FRAMES > 2 * max(lengths) and max(lengths) <= MAX_ROWS * ROW_FRAMES
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"framework": "nemo"}, "framework as nemo"),
        ({"framework": None}, "framework as nothing"),
        ({"sample_rate": "fast"}, "sample rate as fast"),
        ({"feature_normalize_type": "per_feature"}, "normalised by per_feature"),
        ({"bands": 40}, "Expected: 40"),
    ],
)
def test_another_kind_of_model_is_refused(tmp_path, changes, cause):
    with pytest.raises(TdsvError, match=f"other.onnx: cannot be used as a speaker encoder.*{cause}.*WeSpeaker"):
        Network(str(write_encoder(tmp_path / "other.onnx", **changes)))


def test_a_wespeaker_model_needs_no_word_on_normalisation(tmp_path):
    path = write_encoder(tmp_path / "we.onnx", framework="wespeaker", feature_normalize_type=None, sample_rate="8000")
    assert Network(str(path)).rate == 8000


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"<html>", lambda data: data[: len(data) // 2]])
def test_a_damaged_or_replaced_file_is_refused(tmp_path, damage):
    encoder = opened(path := write_encoder(tmp_path / "tiny.onnx"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TdsvError, match="cannot be used as a speaker encoder"):
        Network(str(path))
    with pytest.raises(TdsvError, match="is not the encoder that this run or model was made with"):
        encoder.compute(speech(), 8000)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a hub on loopback gives for `campplus`."""
    pinned = hub.ENCODERS["campplus"]
    folder = tmp_path / pinned.repository / "resolve" / pinned.revision
    folder.mkdir(parents=True)
    path = write_encoder(folder / pinned.name)
    tiny = hub.HubFile(pinned.repository, pinned.revision, pinned.name, hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setitem(hub.ENCODERS, "campplus", tiny)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_the_download_shows_progress_and_happens_once(served, capsys):
    content = served.read_bytes()
    assert hub.encoder_file("campplus").read_bytes() == content and "100%" in capsys.readouterr().err
    served.unlink()
    assert hub.encoder_file("campplus").read_bytes() == content


@pytest.mark.parametrize("fault", [lambda path: path.unlink(), lambda path: write_encoder(path, seed=1)])
def test_a_failed_or_altered_download_leaves_nothing_and_gives_the_address(served, tmp_path, fault):
    fault(served)
    with pytest.raises(TdsvError, match=f"(?s)http://127.0.0.1:.*{served.name}.*--encoder FILE.onnx"):
        hub.encoder_file("campplus")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_upsampled_telephone_audio_is_told_from_wideband_audio():
    wide = np.repeat(speech(), 2)  # whose upper band mirrors the lower
    narrow = np.round(soxr.resample(speech(), 8000, 16000) * 2**15) / 2**15
    assert [is_narrowband(Cepstra("mfcc").raw(samples, 16000)) for samples in (wide, narrow)] == [False, True]


class Arrays(dict):
    def fetch(self, kind, name, utterance):
        return self[kind]


VOICES, SOUNDS = (np.random.default_rng(0).standard_normal((12, size)) for size in (DIMENSION, SOUND_COLUMNS))
ACCENTS = np.random.default_rng(1).standard_normal((12, 12, DIMENSION))  # of each speaker in each word
CHANNEL = np.eye(DIMENSION)[0]


def saying(speaker, words, channel=0, before=None):
    """Four rows a word. `before` is another speaker, who is heard first and is no part of the attempt."""
    said = [(before, 0)] * 3 * (before is not None) + [(speaker, word) for word in words]
    rows = [np.r_[SOUNDS[word], VOICES[who] + 0.3 * ACCENTS[who, word] + channel * CHANNEL] for who, word in said]
    states = np.repeat([(1 + 4 * word) * (who == speaker) for who, word in said], 4 * ROW_FRAMES)
    arrays = Arrays(cepstra=np.repeat(rows, 4, axis=0).astype("f4"), voiced=states > 0, alignment=states)
    return Utterance("", arrays, speaker=str(speaker))


def scores(system, takes, tests, other_takes=()):
    """(variants, tests), after training on speakers who change channels."""
    system.train(TrainingData([saying(who, range(12), channel) for who in range(2, 12) for channel in (-9, 9)]))
    models = system.stack([*map(Enrolled, system.enroll([Enrolment("", takes, [*takes, *other_takes])]))])
    return system.score(models, [*map(Probe, system.extract(tests))])[:, 0]


@pytest.mark.parametrize("system", [Embedding, WordEmbeddings, WarpedEmbeddings])
def test_whitening_sees_through_a_channel_that_an_impostor_shares(system):
    takes, tests = [saying(0, (1, 2), 9)], [saying(0, (1, 2), -9), saying(1, (1, 2), 9)]
    (genuine, impostor), (plain_genuine, plain_impostor) = (
        scores(system(shrinkage=shrinkage), takes, tests)[-1] for shrinkage in (0.2, 1)
    )
    assert genuine > 0.9 and impostor < 0.5 and plain_genuine < plain_impostor


@pytest.mark.parametrize("system", [Embedding(), Embedding(alignment="forced"), WordEmbeddings(), WarpedEmbeddings()])
def test_a_voice_outside_the_attempt_does_not_count(system):
    plain = scores(system, [saying(0, range(6))], [saying(1, range(6))])[-1]
    shared = scores(system, [saying(0, range(6), before=2)], [saying(1, range(6), before=2)])[-1]
    assert shared == pytest.approx(plain, abs=0.06)


def test_only_a_pooled_model_hears_the_speakers_other_phrases():
    sides = [saying(0, (1,))], [saying(0, (1,))], [saying(0, (2,))]
    assert scores(Embedding(), *sides) < 0.99 < scores(Embedding(pool_phrases=False), *sides)


def test_words_are_compared_with_themselves_in_any_order_and_unenrolled_ones_add_nothing():
    tests = [saying(0, words) for words in ((3, 1), (3, 2), (9,))]
    np.testing.assert_allclose(scores(WordEmbeddings(), [saying(0, (1, 3, 5))], tests), [[1, 0.5, 0]], atol=1e-5)


def misread(said, prompt):
    """These words, aligned with another prompt."""
    utterance = saying(0, said)
    utterance.supplier["alignment"] = saying(0, prompt).alignment("forced")
    return utterance


def test_one_wrong_word_fails_the_check_of_the_sounds_and_clear_words_earn_little():
    system, rng = WordSounds(), np.random.default_rng(0)
    train = [saying(who, rng.permutation(12)[:6]) for who in range(2, 12) for _ in range(4)]
    system.train(TrainingData(train, 12, alignments={"forced": SimpleNamespace(states=4)}))
    takes = [saying(0, range(8))]
    models = system.stack([*map(Enrolled, system.enroll([Enrolment("", takes, takes)]))])
    right = saying(0, (3, 1, 4, 5)), saying(0, (3, 1, 9, 5))  # the enrolment lacks a 9
    wrong = misread((3, 1, 4, 5), (3, 1, 2, 5)), misread((3, 1, 4, 5), (1, 3, 4, 5))
    unsaid = saying(0, (3, 1))
    unsaid.supplier["alignment"] *= 0
    scores = system.score(models, [*map(Probe, system.extract([*right, *wrong, unsaid]))])[0, 0]
    assert scores[:2] == pytest.approx(0.1) and (scores[2:] < -0.1).all()


def test_the_warp_tells_the_text_and_the_voice_apart():
    tests = [saying(0, (1, 2, 3)), saying(0, (3, 2, 1)), saying(1, (1, 2, 3))]
    text, voice = scores(WarpedEmbeddings(), [saying(0, (1, 2, 3)), saying(0, (1, 1, 2, 3))], tests)
    assert min(text[0], text[2]) > 0.9 > 0.5 > text[1] and min(voice[0], voice[1]) > 0.8 > 0.5 > voice[2]
