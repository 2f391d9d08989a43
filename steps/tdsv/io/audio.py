"""Any recording, segment or command's output, as one channel of float32 at the model's rate."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import BinaryIO, cast

import numpy as np

from tdsv.errors import TdsvError
from tdsv.frontend.declipping import declipped
from tdsv.io.containers import ark_entry, check_duration
from tdsv.io.decoding import Recording, opened

LONGEST_UTTERANCE = 3600  # seconds
LONGEST_RECORDING = 4 * 3600  # one that is cut into segments; it is decoded whole
LONGEST_OVERSHOOT = 0.5  # of a segment past the end of its recording, as in Kaldi
NEGLIGIBLE_POWER = 1e-4  # 40 dB down: what dither or a codec leaves in a silent or copied channel
MAX_CHANNELS = 16
MAX_BYTES_A_SECOND = 192_000 * 2 * 4  # two channels of floats at a studio's rate
FULL_SCALE = {"i2": 2.0**15, "i4": 2.0**31}
AudioFile = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO


@dataclass(frozen=True)
class Source:
    """Where an utterance's audio is."""

    location: str  # an absolute path, `ark:offset` or `command |`
    start: float = 0  # seconds
    end: float | None = None
    channel: int | None = None  # from 0
    directory: str | None = None  # where a command runs

    @property
    def is_command(self) -> bool:
        return self.location.endswith("|")

    @property
    def recording(self) -> tuple[str, int | None, str | None, bool]:
        """Equal for segments that one decoding serves."""
        return self.location, self.channel, self.directory, self.start == 0 and self.end is None


def read_audio(source: Source, rate: int, declip: bool = False) -> np.ndarray:
    """(samples,) float32 in [-1, 1]. Silence and NaN are returned as they are. `declip` restores clipped peaks."""
    return _cut(source, *_decode(source, rate), rate, declip)


def read_many(sources: Iterable[Source], rate: int, declip: bool = False) -> Iterator[np.ndarray | TdsvError]:
    """The audio of each source, or its fault. Consecutive segments of a recording share one decoding."""
    for _, group in groupby(sources, lambda source: source.recording):
        segments = list(group)
        try:
            samples, own_rate = _decode(segments[0], rate)
        except TdsvError as error:
            yield from [error] * len(segments)
            continue
        for source in segments:
            try:
                yield _cut(source, samples, own_rate, rate, declip)
            except TdsvError as error:
                yield error


def read_file(
    source: AudioFile,
    rate: int,
    channel: int | None = None,
    max_seconds: float = LONGEST_UTTERANCE,
    name: str = "the audio",
    declip: bool = False,
) -> np.ndarray:
    """As `read_audio`, for a file's path, its bytes, or the open file. A path is never taken for a command.

    Messages call the audio by its path if it has one, and otherwise by `name`.
    """
    return _at_rate(*decode_file(source, rate, channel, max_seconds, name), rate, declip)


def decode_file(
    source: AudioFile, min_rate: int, channel: int | None, max_seconds: float, name: str
) -> tuple[np.ndarray, int]:
    """One channel's samples as they were recorded, and their rate."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
    with (
        _open_path(name) if isinstance(source, str | os.PathLike) else _in_memory(source, name, max_seconds) as stream,
        opened(stream if stream.seekable() else _in_memory(stream, name, max_seconds), name, max_seconds) as recording,
    ):
        _check_header(recording.frames, recording.rate, min_rate, max_seconds, name)
        return _one_channel(recording.decode(), channel, name), recording.rate


def conform(
    samples: np.ndarray,
    own_rate: int,
    rate: int,
    channel: int | None = None,
    name: str = "audio",
    max_seconds: float = LONGEST_UTTERANCE,
    declip: bool = False,
) -> np.ndarray:
    """As `read_audio`, for int16, int32 or float samples: (frames,), (frames, channels) or (channels, frames)."""
    samples = np.asarray(samples)
    if samples.dtype.kind != "f" and samples.dtype.str[1:] not in FULL_SCALE:
        raise TdsvError(f"{name}: samples of type {samples.dtype} have no known scale; give int16, int32 or float")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > MAX_CHANNELS):
        raise TdsvError(f"{name}: has shape {samples.shape}; give (frames,) or (frames, channels)")
    if samples.ndim == 1:
        samples = samples[:, None]
    elif samples.shape[0] < samples.shape[1]:
        samples = samples.T
    _check_header(len(samples) if samples.size else 0, own_rate, rate, max_seconds, name)
    return _at_rate(_one_channel(samples, channel, name), own_rate, rate, declip)


def check_many(sources: Iterable[Source], rate: int) -> Iterator[float | TdsvError | None]:
    """Each source's length in seconds, the fault that reading it would raise, or None for a command, which is not run.

    Of an uncompressed file, only the header is read, unless its channels have to be compared.
    """
    shapes: dict[object, tuple[int, int]] = {}
    for source in sources:
        try:
            if source.is_command:
                yield None
                continue
            if source.recording not in shapes:
                with _open(source, rate) as recording:
                    if recording.channels > 1 and source.channel not in range(recording.channels):
                        _one_channel(recording.decode(), source.channel, source.location)
                    shapes[source.recording] = recording.frames, recording.rate
            frames, own_rate = shapes[source.recording]
            first, last = _span(source, frames, own_rate)
            yield (last - first) / own_rate
        except TdsvError as error:
            yield error


def file_and_offset(location: str) -> tuple[str, int | None]:
    """The file of a location that is no command, and the offset if it is `ark:offset`."""
    file, _, offset = location.rpartition(":")
    return (file, int(offset)) if file and offset.isdecimal() and not os.path.exists(location) else (location, None)


@contextmanager
def open_location(location: str) -> Iterator[BinaryIO]:
    """The bytes of an audio file, or of one entry of an archive."""
    file, offset = file_and_offset(location)
    with _open_path(file) as stream:
        if offset is not None:
            yield io.BytesIO(ark_entry(stream, offset, location))
        else:
            yield stream if stream.seekable() else io.BytesIO(stream.read())


@contextmanager
def _open(source: Source, rate: int) -> Iterator[Recording]:
    name = source.location
    max_seconds = LONGEST_UTTERANCE if source.start == 0 and source.end is None else LONGEST_RECORDING
    with (
        io.BytesIO(_run(source)) if source.is_command else open_location(name) as stream,
        opened(stream, name, max_seconds) as recording,
    ):
        _check_header(recording.frames, recording.rate, rate, max_seconds, name)
        yield recording


@contextmanager
def _open_path(path: str) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as stream:
            cast(io.FileIO, stream.raw).name = ""  # or soundfile would trust the extension
            yield stream
    except OSError as error:
        raise TdsvError(f"{path}: cannot be read: {error.strerror}; correct the path, or restore the file") from None
    except UnicodeEncodeError:
        raise TdsvError(f"{path}: this locale cannot spell the path; set PYTHONUTF8=1") from None


def _in_memory(source: bytes | bytearray | memoryview | BinaryIO, name: str, max_seconds: float) -> BinaryIO:
    """The rest of a stream, which is not read further than `max_seconds` of audio could reach."""
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if not hasattr(source, "read") or getattr(source, "closed", False) or not isinstance(source.read(0), bytes):
        raise TdsvError(f"{name}: is a {type(source).__name__}; give a path, bytes, or a file that is open as binary")
    content = io.BytesIO()
    while content.write(source.read(1 << 20)):
        if content.tell() > max_seconds * MAX_BYTES_A_SECOND:
            raise TdsvError(f"{name}: is too large, and must be shorter than {max_seconds:g} s; cut it")
    content.seek(0)
    return content


def _run(source: Source) -> bytes:
    command = ["bash", "-o", "pipefail", "-c", source.location[:-1]]
    try:
        done = subprocess.run(command, cwd=source.directory, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise TdsvError(f"{source.location}: cannot be run: {error}") from None
    if done.returncode:
        complaint = done.stderr.decode("utf-8", "replace").strip()[-500:] or "(nothing on stderr)"
        raise TdsvError(f"{source.location} failed with status {done.returncode}: {complaint}; correct the command")
    return done.stdout


def _decode(source: Source, rate: int) -> tuple[np.ndarray, int]:
    with _open(source, rate) as recording:
        return _one_channel(recording.decode(), source.channel, source.location), recording.rate


def _check_header(frames: int, own_rate: int, rate: int, max_seconds: float, name: str) -> None:
    if not own_rate >= rate:
        raise TdsvError(
            f"{name}: its rate of {own_rate} Hz is below the model's {rate} Hz; use a model of a lower rate"
        )
    if not frames:
        raise TdsvError(f"{name}: is empty or truncated, with no samples; replace the recording")
    check_duration(frames / own_rate, max_seconds, name)


def _one_channel(samples: np.ndarray, channel: int | None, name: str) -> np.ndarray:
    """(frames, channels) to (frames,). Mono is taken whatever the channel: a command may have picked it already."""
    count = samples.shape[1]
    if count == 1:
        return samples[:, 0]
    if channel is not None:
        if not 0 <= channel < count:
            raise TdsvError(f"{name}: has no channel {channel}; set the channel to one from 0 to {count - 1}")
        return samples[:, channel]
    with np.errstate(all="ignore"):  # NaN samples compare as equal, and are judged later
        powers = np.array([column.var() for column in samples.T])
        loudest = samples[:, powers.argmax()]
        floor = NEGLIGIBLE_POWER * powers.max()
        for column, power in zip(samples.T, powers, strict=True):
            if power > floor and np.subtract(column, loudest, dtype=np.float32).var() > floor:
                raise TdsvError(f"{name}: its {count} channels differ; set the channel to use (0 is the first)")
    return loudest


def _span(source: Source, frames: int, own_rate: int) -> tuple[int, int]:
    """A segment's first sample, and the one after its last."""
    seconds = frames / own_rate
    end = seconds if source.end is None else source.end
    if not 0 <= source.start < min(end, seconds) or end > seconds + LONGEST_OVERSHOOT + 1e-9:
        raise TdsvError(
            f"{source.location}: lasts {seconds:.2f} s, so has no segment from {source.start:g} to {end:g} s; "
            "correct the times in segments"
        )
    check_duration(min(end, seconds) - source.start, LONGEST_UTTERANCE, source.location)
    return round(source.start * own_rate), min(round(end * own_rate), frames)


def _cut(source: Source, samples: np.ndarray, own_rate: int, rate: int, declip: bool) -> np.ndarray:
    return _at_rate(samples[slice(*_span(source, len(samples), own_rate))], own_rate, rate, declip)


def _at_rate(samples: np.ndarray, own_rate: int, rate: int, declip: bool) -> np.ndarray:
    audio = samples.astype(np.float32)
    if samples.dtype.kind == "i":
        audio *= 1 / FULL_SCALE[samples.dtype.str[1:]]
        if own_rate == rate and not declip:  # nothing can pass full scale
            return audio
    if declip:  # before resampling, which would round off the flat peaks
        audio = declipped(audio, own_rate)
    if own_rate != rate:
        import soxr

        audio = soxr.resample(audio, own_rate, rate)
    peak = np.abs(audio).max(initial=0)
    return audio / peak if 1 < peak < np.inf else audio  # clipping would distort it
