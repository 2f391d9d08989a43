"""Audio by its content: plain WAV through Python's `wave`, other uncompressed files and Ogg through libsndfile,
and the rest through FFmpeg. Each is imported only when a file needs it."""

import io
import re
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tdsv.errors import TdsvError
from tdsv.io import containers

# FLAC, a tag, an MP3 or AAC frame, WebM, M4A or AMR. libsndfile would read only as far as a FLAC or MP3 header says.
FOR_FFMPEG = re.compile(rb"fLaC|ID3|\xff[\xe0-\xff]|\x1aE\xdf\xa3|....ftyp|#!AMR", re.DOTALL)
# FFmpeg also knows playlists, through which a recording could make it open other files or addresses.
DEMUXERS = "flac,mp3,aac,matroska,mov,amr"
CODEC_DELAY = 4096  # samples by which a lossy stream may be shorter than its header says


class Recording(NamedTuple):
    rate: int
    channels: int
    frames: int
    decode: Callable[[], np.ndarray]  # gives (frames, channels), integers or floats


@contextmanager
def opened(stream: BinaryIO, name: str, max_seconds: float) -> Iterator[Recording]:
    """The audio in a seekable stream. It is refused unless all of it can be read."""
    magic, size = stream.read(12), stream.seek(0, io.SEEK_END)
    if not size:
        raise TdsvError(f"{name}: is empty; replace the recording")
    if FOR_FFMPEG.match(magic):
        yield _by_ffmpeg(stream, name, max_seconds)
        return
    if magic.startswith(b"RIFF") and magic.endswith(b"WAVE"):
        if recording := _by_wave(stream, size):
            yield recording
            return
        stream = containers.with_true_length(stream, size, name, max_seconds)
    elif magic.startswith(b"NIST_1A"):
        containers.check_sphere(stream, size, name)
    elif magic.startswith(b"OggS"):
        containers.check_compressed(_content(stream), name)
    with _by_libsndfile(stream, name) as recording:
        yield recording


def _by_wave(stream: BinaryIO, size: int) -> Recording | None:
    """16-bit samples that end where the file ends. This usual case costs a third of libsndfile's time."""
    stream.seek(0)
    try:
        wav = wave.Wave_read(stream)
    except (wave.Error, EOFError, RuntimeError):
        return None
    channels, width, rate, frames, *_ = wav.getparams()
    end = stream.tell() + 2 * channels * frames
    stream.seek(4)
    if width != 2 or not end == size == 8 + int.from_bytes(stream.read(4), "little"):
        return None
    wav.rewind()
    return Recording(
        rate, channels, frames, lambda: np.frombuffer(wav.readframes(frames), np.int16).reshape(-1, channels)
    )


@contextmanager
def _by_libsndfile(stream: BinaryIO, name: str) -> Iterator[Recording]:
    import soundfile

    stream.seek(0)
    try:
        with soundfile.SoundFile(stream) as sound:
            if sound.format not in ("WAV", "WAVEX") or sound.endian == "BIG":
                containers.check_logged_sizes(sound.extra_info, name)
            yield Recording(
                sound.samplerate,
                sound.channels,
                sound.frames,
                lambda: sound.read(sound.frames, "float32", always_2d=True),
            )
    except soundfile.LibsndfileError as error:
        raise _damaged(name, error.error_string) from None


def _by_ffmpeg(stream: BinaryIO, name: str, max_seconds: float) -> Recording:
    """Decoded at once, since only that gives a sure length."""
    import av

    content = _content(stream)
    containers.check_compressed(content, name)
    options = {"format_whitelist": DEMUXERS}
    try:
        with av.open(io.BytesIO(content), "r", container_options=options) as container:
            if len(container.streams.audio) != 1:
                raise _damaged(name, f"it has {len(container.streams.audio)} sound tracks")
            declared = _declared_seconds(container, content)
            containers.check_duration(declared, max_seconds, name)
            blocks, shapes, frames, end = [], set(), 0, 0.0
            for frame in _frames(container, name):
                rate, channels, frames = frame.rate, frame.layout.nb_channels, frames + frame.samples
                containers.check_duration(frames / rate, max_seconds, name)
                block = frame.to_ndarray()
                blocks.append(block.T if frame.format.is_planar else block.reshape(-1, channels))
                shapes.add((rate, channels))
                end = max(frames / rate, (frame.time or 0) + frame.samples / rate)  # a live stream may have gaps
            slack = 0.5 if container.format.name == "flac" else CODEC_DELAY
    except av.FFmpegError as error:
        raise _damaged(name, error.strerror) from None
    if len(shapes) != 1:
        raise _damaged(name, "its rate or channels change" if shapes else "it has no samples")
    if end + slack / rate < declared:
        raise TdsvError(f"{name}: is truncated, with {end:.2f} of its {declared:.2f} s; copy it again")
    samples = np.concatenate(blocks)
    if samples.dtype == np.uint8:
        samples = (samples.astype(np.int16) - 128) * 256
    return Recording(rate, channels, frames, lambda: samples)


def _frames(container: Any, name: str) -> Iterator[Any]:
    """The decoded frames. Tags of many kinds may follow an MP3's last frame, so only there is junk passed over."""
    import av

    junk = False
    for packet in container.demux(audio=0):
        if packet.is_corrupt or (junk and packet.size):
            raise _damaged(name, "a frame is incomplete")
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if container.format.name != "mp3":
                raise
            junk = True


def _declared_seconds(container: Any, content: bytes) -> float:
    """The length that the header gives, or 0 where FFmpeg only guesses one from the bit rate."""
    track, form = container.streams.audio[0], container.format.name
    if form in ("aac", "amr") or (form == "mp3" and not re.search(rb"(Xing|Info)\0\0\0", content)):
        return 0
    if track.duration:
        return float(track.duration * track.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0


def _content(stream: BinaryIO) -> bytes:
    stream.seek(0)
    return stream.read()


def _damaged(name: str, cause: str | None) -> TdsvError:
    return TdsvError(f"{name}: is truncated, damaged or not audio ({cause}); copy it again, or convert it to WAV")
