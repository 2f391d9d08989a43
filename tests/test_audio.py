import io
import re
import shlex
import struct
import tempfile

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.errors import TdsvError
from tdsv.io.audio import Source, check_many, conform, read_audio, read_file, read_many

RATE = 8000


def check_audio(source, rate):
    [outcome] = check_many([source], rate)
    if isinstance(outcome, TdsvError):
        raise outcome
    return outcome


def tones(rate=RATE):
    time = np.arange(rate) / rate
    return (0.3 * np.sin(2 * np.pi * 440 * time) + 0.1 * np.sin(2 * np.pi * 1210 * time)) * np.hanning(rate)


PCM = np.round(tones() * 32768).astype(np.int16)
CLEAN = PCM.astype(np.float32) / 32768


def encoded(samples=PCM, rate=RATE, container="WAV", coding="PCM_16", **options):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, coding, format=container, **options)
    return stream.getvalue()


def with_length(wav, length):
    at = wav.index(b"data") + 4
    return wav[:4] + struct.pack("<I", length) + wav[8:at] + struct.pack("<I", length) + wav[at + 4 :]


@pytest.fixture
def save(tmp_path):
    def save(content, piped=False, **fields):
        path = tmp_path / "é $(x) take.raw"
        path.write_bytes(content)
        return Source(f"cat {shlex.quote(str(path))} |" if piped else str(path), **fields)

    return save


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    "form",
    ["WAV PCM_16", "WAV PCM_24", "WAV PCM_32", "WAV FLOAT", "WAV DOUBLE", "WAVEX PCM_16", "FLAC PCM_16", "NIST PCM_16"],
)
def test_lossless_forms_are_identical(save, form, piped):
    source = save(encoded(CLEAN if "PCM" not in form else PCM, RATE, *form.split()), piped)
    audio = read_audio(source, RATE)
    assert audio.dtype == np.float32 and np.array_equal(audio, CLEAN)
    assert check_audio(source, RATE) == (None if piped else 1.0)


@pytest.mark.parametrize(
    "form", ["WAV ULAW", "WAV ALAW", "WAV PCM_U8", "NIST ULAW", "OGG VORBIS", "OGG OPUS", "MP3 MPEG_LAYER_III"]
)
@pytest.mark.parametrize("channels", [1, 2])
def test_lossy_forms_are_close(save, form, channels):
    audio = read_audio(save(encoded(np.tile(tones(16000), (channels, 1)).T, 16000, *form.split())), RATE)
    assert np.std(audio - CLEAN) < 0.1 * CLEAN.std()


@pytest.mark.parametrize("rate", [11025, 16000, 44100])
def test_higher_rates_are_resampled(save, rate):
    assert np.allclose(read_audio(save(encoded(tones(rate), rate)), RATE), CLEAN, atol=3e-4)


def test_levels_are_kept_or_scaled_but_never_clipped(save):
    assert np.array_equal(read_audio(save(encoded(CLEAN / 2**20, coding="FLOAT")), RATE), CLEAN / 2**20)
    assert np.allclose(read_audio(save(encoded(CLEAN * 32768, coding="FLOAT")), RATE), CLEAN / abs(CLEAN).max())


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
@pytest.mark.parametrize("shape", [(100,), (100, 2)])
def test_silence_and_nan_are_returned(save, value, shape):
    audio = read_audio(save(encoded(np.full(shape, value, np.float32), coding="FLOAT")), RATE)
    assert np.array_equal(audio, np.full(100, value), equal_nan=True)


@pytest.mark.parametrize("other", [PCM, 0 * PCM, 0 * PCM + 8])
def test_a_copied_or_silent_channel_is_dropped(save, other):
    for pair in (PCM, other), (other, PCM):
        assert np.array_equal(read_audio(save(encoded(np.stack(pair, 1))), RATE), CLEAN)


def test_different_channels_need_a_choice(save):
    stereo = encoded(np.stack([PCM[::-1], PCM], 1))
    for function in read_audio, check_audio:
        with pytest.raises(TdsvError, match="channels differ"):
            function(save(stereo), RATE)
        with pytest.raises(TdsvError, match="no channel 2"):
            function(save(stereo, channel=2), RATE)
    assert np.array_equal(read_audio(save(stereo, channel=1), RATE), CLEAN)
    assert np.array_equal(read_audio(save(encoded(), channel=1), RATE), CLEAN)


@pytest.mark.parametrize("coding", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("length", [0, 0x7FFFF000, 2**32 - 1, 60, 6000])
@pytest.mark.parametrize("piped", [False, True])
def test_false_lengths_of_streamed_wav(save, length, piped, coding):
    assert np.array_equal(read_audio(save(with_length(encoded(coding=coding), length), piped), RATE), CLEAN)


@pytest.mark.parametrize("frames", [0, 3000])
def test_false_lengths_of_flac(frames):
    flac = bytearray(encoded(container="FLAC"))
    flac[22:26] = frames.to_bytes(4)
    assert np.array_equal(read_file(flac, RATE), CLEAN)


def by_ffmpeg(container, codec, **options):
    """Four seconds, as a browser or a phone would record them."""
    with tempfile.NamedTemporaryFile() as file:
        with av.open(file.name, "w", format=container, container_options=options) as output:
            track = output.add_stream(codec, rate=48000, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.tile(tones(48000), (1, 4)).astype(np.float32), "flt", "mono")
            frame.rate, frame.pts = 48000, 0
            output.mux(track.encode(frame) + track.encode())
        return file.read()


RECORDED = {
    "WebM": by_ffmpeg("webm", "libopus"),
    "live WebM": by_ffmpeg("webm", "libopus", live="1"),
    "M4A": by_ffmpeg("mp4", "aac"),
    "M4A, index first": by_ffmpeg("mp4", "aac", movflags="faststart"),
    "fragmented M4A": by_ffmpeg("mp4", "aac", movflags="empty_moov", frag_duration="500000"),
    "AAC": by_ffmpeg("adts", "aac"),
    "MP3": by_ffmpeg("mp3", "libmp3lame"),
    "Ogg": by_ffmpeg("ogg", "libopus"),
    "FLAC": by_ffmpeg("flac", "flac"),
}
AMR = b"#!AMR\n" + (b"\x3c" + bytes(31)) * 200


@pytest.mark.parametrize("form", RECORDED)
def test_recordings_of_browsers_and_phones(form):
    audio = read_file(RECORDED[form], RATE)
    assert len(audio) / RATE == pytest.approx(4, abs=0.05) and audio.std() == pytest.approx(CLEAN.std(), rel=0.05)


def test_amr():
    assert len(read_file(AMR, RATE)) == 4 * RATE


@pytest.mark.parametrize("form", [form for form in RECORDED if form != "live WebM"])
def test_truncated_recordings_are_refused(form):
    with pytest.raises(TdsvError, match="truncated"):
        read_file(RECORDED[form][: len(RECORDED[form]) * 3 // 5], RATE)


def test_an_mp3_without_its_length_or_with_tags_is_read_whole():
    samples = np.r_[np.random.default_rng(0).normal(0, 0.1, 4410), np.zeros(3 * 44100)]
    mp3 = encoded(samples, 44100, "MP3", "MPEG_LAYER_III", bitrate_mode="VARIABLE", compression_level=0.5)
    for content in mp3[mp3.index(mp3[:2], mp3.index(b"Xing")) :], mp3 + b"APETAGEX" + b"text" * 50:
        assert len(read_file(content, RATE)) / RATE == pytest.approx(3.1, abs=0.06)


def test_a_tag_that_is_not_utf8_changes_nothing():
    tagged = RECORDED["WebM"].replace(b"Lavf", b"L\xe9vf")
    assert tagged != RECORDED["WebM"]
    assert np.array_equal(read_file(tagged, RATE), read_file(RECORDED["WebM"], RATE))


@pytest.mark.parametrize("form", [*RECORDED, "AMR", "WAV", "AIFF", "NIST", "RF64"])
def test_chained_streams_are_read_whole_or_refused(form):
    content = (RECORDED | {"AMR": AMR}).get(form) or encoded(np.tile(PCM, 4), container=form)
    try:
        assert len(read_file(content * 2, RATE)) >= 8 * RATE
    except TdsvError as error:
        assert re.search("several recordings|header says|damaged", str(error))


@pytest.mark.parametrize("content", [*RECORDED.values(), AMR, encoded(np.tile(PCM, 4))], ids=[*RECORDED, "AMR", "WAV"])
def test_a_limit_on_length_holds_in_every_form(content):
    with pytest.raises(TdsvError, match=r"take 1: lasts [24] s or more, and must be shorter than 2 s"):
        read_file(io.BytesIO(content), RATE, max_seconds=2, name="take 1")


def test_an_endless_stream_and_other_things_are_refused():
    with open("/dev/zero", "rb") as endless, pytest.raises(TdsvError, match="shorter than 1 s"):
        read_file(endless, RATE, max_seconds=1)
    for thing in None, 3, io.StringIO("text"):
        with pytest.raises(TdsvError, match="give a path, bytes"):
            read_file(thing, RATE)


@pytest.mark.parametrize("tail", [b"TAG" + b"title" * 25, b"ID3\3" + bytes(20), bytes(512), b"\n"])
def test_tags_and_padding_are_not_samples(tail):
    assert np.array_equal(read_file(encoded() + tail, RATE), CLEAN)


@pytest.mark.parametrize("piped", [False, True])
def test_other_chunks_are_not_samples(save, piped):
    wav, chunk = encoded(), b"LIST\3\0\0\0abc\0"
    assert np.array_equal(read_audio(save(wav[:36] + chunk + wav[36:] + chunk, piped), RATE), CLEAN)


SHORTEN = b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n".ljust(2000)
BAD = {
    "empty": (b"", "is empty"),
    "no samples": (encoded(PCM[:0]), "is empty"),
    "text": (b"<html>not found</html>", "not audio"),
    "cut header": (encoded()[:30], "truncated"),
    "shorten": (SHORTEN, "sph2pipe"),
    "low rate": (encoded(rate=6000), "6000 Hz is below"),
} | {
    f"{form} cut at {end}": (encoded(PCM, RATE, *form.split())[:end], "truncated")
    for form in ("WAV PCM_16", "WAV PCM_24", "NIST PCM_16", "NIST ULAW", "FLAC PCM_16", "AIFF PCM_16")
    for end in (3000, -10)
}


@pytest.mark.parametrize("case", BAD)
def test_bad_files_are_refused(save, case):
    content, message = BAD[case]
    for function, piped in (check_audio, False), (read_audio, False), (read_audio, True):
        with pytest.raises(TdsvError, match=rf"take\.raw.*{message}"):
            function(save(content, piped), RATE)


def test_an_hour_is_refused_by_its_header(save):
    source = save(with_length(encoded(), 3600 * RATE * 2))
    with open(source.location, "r+b") as stream:
        stream.truncate(44 + 3600 * RATE * 2)
    with pytest.raises(TdsvError, match="shorter than 3600 s"):
        check_audio(source, RATE)
    assert check_audio(Source(source.location, 10, 12), RATE) == 2


def test_a_failing_command_shows_its_stderr():
    with pytest.raises(TdsvError, match="status 3: no 42"):
        read_audio(Source("(echo no $((6 * 7)) >&2; exit 3) | cat |"), RATE)


def test_a_path_is_never_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TdsvError, match="No such file"):
        read_file("touch ran |", RATE)
    (tmp_path / "touch ran |").write_bytes(encoded())
    assert np.array_equal(read_file("touch ran |", RATE), CLEAN)
    assert not (tmp_path / "ran").exists()


def test_segments_share_one_decoding(save, tmp_path):
    command = "echo >> runs; " + save(encoded(), piped=True).location
    spans = (0, 0.25), (0.5, 1.6), (0.5, 1.5), (1.1, 1.2), (0.75, None)
    first, far, near, late, last = read_many([Source(command, *x, directory=str(tmp_path)) for x in spans], RATE)
    for audio, expected in (first, CLEAN[:2000]), (near, CLEAN[4000:]), (last, CLEAN[6000:]):
        assert np.array_equal(audio, expected)
    assert isinstance(far, TdsvError) and isinstance(late, TdsvError)
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize(
    "samples",
    [PCM, PCM.astype(">i2"), PCM.astype(np.int32) << 16, CLEAN.tolist(), np.c_[PCM, PCM], np.stack([PCM, PCM])],
)
def test_arrays_follow_the_same_rules(samples):
    assert np.array_equal(conform(samples, RATE, RATE), CLEAN)


@pytest.mark.parametrize("samples", [[], [1, 2], np.zeros((2, 2, 2)), np.zeros((0, 2)), "a.wav", np.c_[PCM, -PCM]])
def test_bad_arrays_are_refused(samples):
    with pytest.raises(TdsvError, match="take 1"):
        conform(samples, RATE, RATE, name="take 1")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["WAV", "WAVEX", "NIST", "FLAC"]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_audio_or_a_refusal(tmp_path_factory, container, at, junk):
    content, path = encoded(PCM[4000:4400], container=container), tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    [outcome] = read_many([Source(str(path))], RATE)
    assert isinstance(outcome, TdsvError) or (outcome.ndim == 1 and outcome.dtype == np.float32)
