"""The verifier as a service uses it: bytes, codes, arguments that cannot be trusted, and the example in the docs."""

import base64
import io
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import get_args
from wsgiref.simple_server import make_server

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from recipes import TASKS
from tdsv import Speaker, TdsvError, Verifier
from tdsv.errors import Code, Reason
from tdsv.frontend import duplicates
from tdsv.io import decoding
from test_verifier import case as case
from test_verifier import command

DOCS = Path(__file__).parents[1] / "docs"
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text() | st.binary()
ODD = [object(), Path("none"), io.StringIO("1"), np.array(1.0), np.array(["a", "b"]), np.zeros((2, 0)), np.ones(3), int]
ANYTHING = st.recursive(
    SCALARS | st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


def encoded(samples, form="WAV"):
    soundfile.write(content := io.BytesIO(), samples, 8000, format=form)
    return content.getvalue()


def test_bytes_and_open_files_give_what_paths_give(case, tmp_path):
    it = case("digits")
    speaker = it.verifier.enroll([Path(take).read_bytes() for take in it.takes], it.texts, gender=it.genders[it.owner])
    it.speaker.save(tmp_path / "speaker")
    assert speaker.to_bytes() == (tmp_path / "speaker").read_bytes()
    speaker, content = Speaker.from_bytes(memoryview(speaker.to_bytes())), Path(it.wav[it.test]).read_bytes()
    expected = it.verifier.verify(it.speaker, it.wav[it.test], it.prompt)
    assert expected.accepted and expected.code is None
    for audio in content, bytearray(content), io.BytesIO(content):
        assert it.verifier.verify(speaker, audio, it.prompt) == expected
    with pytest.raises(TdsvError, match="damaged"):
        Speaker.from_bytes(speaker.to_bytes()[:-100])
    with pytest.raises(TdsvError, match="truncated") as refusal:
        it.verifier.verify(speaker, content[:5000], it.prompt)
    assert refusal.value.code == "bad-audio"


def test_the_command_reads_standard_input_and_prints_a_refusals_code(case, tmp_path):
    it, file = case("passphrase"), tmp_path / "speaker"
    with open(it.takes[0], "rb") as take, open(it.wav[it.test], "rb") as test:
        assert command("enroll", it.path, file, "-", *it.takes[1:], stdin=take).returncode == 0
        assert command("verify", it.path, file, "-", stdin=test).returncode == 0
    refused = command("enroll", it.path, tmp_path / "other", it.takes[0], it.takes[0], "--json")
    assert (refused.returncode, json.loads(refused.stdout)["code"]) == (2, "same-recording")
    assert "only one file" in command("verify", it.path, "-", "-").stderr


def test_a_prompt_has_the_length_asked_for_and_may_be_punctuated(case, tmp_path):
    it = case("digits")
    assert [len(it.verifier.prompt(length).split()) for length in (4, 10, 11, 30)] == [4, 10, 11, 30]
    for length in -1, 0, 3, 31, 5.0, "5", True:
        with pytest.raises(TdsvError, match="length must be a whole number"):
            it.verifier.prompt(length)
    assert len(command("prompt", it.path, "--length", 7).stdout.split()) == 7
    it.speaker.save(tmp_path / "speaker")
    assert (
        command("verify", it.path, tmp_path / "speaker", it.wav[it.test], "--prompt", f"{it.prompt}.").returncode == 0
    )


@pytest.mark.parametrize("task", TASKS)
@settings(derandomize=True, deadline=None, max_examples=400)
@given(data=st.data(), value=ANYTHING)
def test_any_argument_works_or_raises_our_error(case, task, data, value):
    it = case(task)
    calls = [
        (
            it.verifier.verify,
            dict(speaker=it.speaker, audio=np.zeros(800), prompt=it.prompt, rate=8000),
            "phrase threshold",
        ),
        (it.verifier.enroll, dict(takes=[np.zeros(800)], texts=it.texts[:1], rate=8000), "gender phrase speaker"),
        (it.verifier.prompt, {}, "length"),
        (Verifier, dict(model="no model"), "channel"),
        (Speaker.load, {}, "path"),
        (Speaker.from_bytes, {}, "content"),
    ]
    call, arguments, others = data.draw(st.sampled_from(calls))
    name = data.draw(st.sampled_from([*arguments, *others.split()]))
    if (name, call) == ("model", Verifier) and isinstance(value, str):
        value = f"no model/{value}"
    try:
        call(**arguments | {name: value})
    except TdsvError as error:
        assert error.code in get_args(Code)


@pytest.mark.parametrize("name", ["speaker", "audio", "prompt", "rate", "phrase", "threshold"])
def test_an_argument_of_the_wrong_type_is_refused(case, name):
    it = case("digits")
    arguments = {"speaker": it.speaker, "audio": it.wav[it.test], "prompt": it.prompt}
    for value in [1, 2], {}, True, 1j:
        with pytest.raises(TdsvError, match=f"the {name}.* must be .*, not {type(value).__name__}"):
            it.verifier.verify(**arguments | {name: value})


@pytest.mark.parametrize("task", TASKS)
def test_noise_and_clipping_are_measured_and_named_in_a_rejection(case, task):
    it = case(task)
    samples = soundfile.read(it.wav[it.test])[0]
    noise = samples.std() * np.random.default_rng(0).standard_normal(len(samples))
    wide = soxr.resample(samples, 8000, 44100)
    limit = np.quantile(np.abs(wide), 0.9)
    sounds = (
        (samples, 8000),
        (samples + noise / 2, 8000),
        (samples + 1.1 * noise, 8000),
        (wide.clip(-limit, limit), 44100),
    )
    clean, noisy, drowned, clipped = (
        it.verifier.verify(it.speaker, sound, it.prompt, rate=rate, threshold=1000) for sound, rate in sounds
    )
    assert [one.code for one in (clean, noisy, drowned, clipped)] == ["uncertain", "too-noisy", "too-noisy", "clipped"]
    assert clean.snr > 20 and noisy.snr == pytest.approx(6, abs=4)
    assert clean.clipping < 0.001 and clipped.clipping == pytest.approx(0.1, abs=0.01)
    assert 0.4 < clean.speech_seconds * 8000 / len(samples) < 1


def test_codes_are_documented_and_pass_between_processes():
    section = (DOCS / "verifier.md").read_text().partition("## Codes")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `([a-z-]+)`", section, re.MULTILINE)) == set(get_args(Code))
    for carrier in Reason("why", "clipped"), TdsvError("why", "clipped"):
        copy = pickle.loads(pickle.dumps(carrier))
        assert (str(copy), copy.code) == ("why", "clipped")


def test_phrases_enrolled_at_once_are_all_kept(case, tmp_path):
    it, names = case("passphrase"), {"door", "bank", "car"}
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda name: command("enroll", it.path, tmp_path / "ann", *it.takes, "--phrase", name), names)
    assert [run.returncode for run in runs] == [0, 0, 0] and Speaker.load(tmp_path / "ann").phrases.keys() == names


@pytest.mark.parametrize("task", TASKS)
def test_a_take_given_twice_is_refused_however_it_was_copied(case, task):
    it = case(task)
    samples = soundfile.read(it.takes[0])[0]
    cut, louder = samples[1237:-811], samples / np.abs(samples).max()
    for copy in encoded(samples), encoded(cut), encoded(louder), encoded(samples, "MP3"), encoded(cut / 3, "MP3"):
        with pytest.raises(TdsvError, match="take 4: is the same recording") as refusal:
            it.verifier.enroll([*it.takes, copy], it.texts + it.texts[:1])
        assert refusal.value.code == "same-recording"


def test_the_search_for_a_copy_grows_in_proportion_to_the_takes(case, monkeypatch):
    it, compared, compare = case("passphrase"), [], duplicates.is_same_recording
    monkeypatch.setattr(duplicates, "is_same_recording", lambda *pair: compared.append(1) or compare(*pair))
    takes = list(it.wav.values())[:30]
    with pytest.raises(TdsvError, match=re.escape(f"take 31: is the same recording as {takes[3]}")):
        it.verifier.enroll([*takes, encoded(soundfile.read(takes[3])[0][500:], "MP3")])
    assert len(compared) <= 4 * len(takes)


def test_half_an_hour_of_flac_is_refused_before_it_is_decoded(case, monkeypatch):
    it = case("passphrase")
    monkeypatch.setattr(decoding, "_frames", lambda *_: pytest.fail("it was decoded"))
    with pytest.raises(TdsvError, match="120"):
        it.verifier.verify(it.speaker, encoded(np.zeros(1800 * 8000, np.int16), "FLAC"))


def test_the_example_service_enrols_verifies_expires_and_locks(case, monkeypatch):
    it, example, now = case("digits"), {"__name__": "service"}, [0]
    exec(re.search(r"```python\n(.*?)```", (DOCS / "service.md").read_text(), re.DOTALL)[1], example)
    example["time"] = lambda: 1e9 + now[0]
    service, attempt = example["Service"](it.path, ":memory:"), Path(it.wav[it.test]).read_bytes()
    form = json.dumps(
        {"takes": [base64.b64encode(Path(take).read_bytes()).decode() for take in it.takes], "texts": it.texts}
    )
    with make_server("127.0.0.1", 0, service) as server, ThreadPoolExecutor(1) as pool:

        def request(action, body):
            with closing(HTTPConnection("127.0.0.1", server.server_port, timeout=120)) as connection:
                connection.request("POST", f"/ann/{action}", body)
                reply = connection.getresponse()
                return reply.status, json.load(reply)

        def post(action, body=b""):
            reply = pool.submit(request, action, body)
            server.handle_request()
            return reply.result()

        statuses = [post(*call)[0] for call in (["prompt"], ["enroll", "[]"], ["enroll", form], ["enroll", form])]
        assert statuses == [404, 400, 201, 409]
        assert len(post("prompt")[1]["prompt"].split()) == 5
        monkeypatch.setattr(service.verifier, "prompt", lambda: it.prompt)
        post("prompt")
        assert post("verify", attempt) == (200, {"accepted": True, "code": None})
        assert post("verify", b"again") == (410, {"code": "expired"})

        post("prompt")
        now[0] += 31
        assert post("verify", b"late")[0] == 410
        post("prompt")
        assert post("verify", b"no audio") == (422, {"code": "bad-audio"})
        post("prompt")
        assert post("verify", Path(it.takes[0]).read_bytes()) == (200, {"accepted": False, "code": "rejected"})
        assert post("prompt") == (429, {"code": "locked"})
        now[0] += 900
        assert post("prompt")[0] == 200
