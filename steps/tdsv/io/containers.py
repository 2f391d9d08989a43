"""Decoding audio by its content. libsndfile reads truncated files silently short, so lengths are checked here."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np

from tdsv.errors import TdsvError

UNKNOWN_LENGTH = 0x7FFFF000  # a program that writes WAV to a pipe leaves 0, or a length from here up
UNKNOWN_AIFF_LENGTH = 0x7F000000
UNKNOWN_FRAMES = 2**63 - 1  # libsndfile's count for FLAC that was written to a pipe
PCM = 1


class Recording(NamedTuple):
    rate: int
    channels: int
    frames: int
    decode: Callable[[], np.ndarray]  # gives (frames, channels), int16 or float32


@contextmanager
def opened(stream: BinaryIO, name: str, piped: bool = False) -> Iterator[Recording]:
    """Read the header of a seekable stream, and check that the samples it promises are there."""
    magic = stream.read(12)
    size = stream.seek(0, io.SEEK_END)
    if not size:
        raise TdsvError(f"{name}: is empty; replace the recording")
    if magic.startswith(b"NIST_1A"):
        _check_sphere(stream, size, name)
    elif magic.startswith(b"FORM") and (declared := int.from_bytes(magic[4:8], "big")) < UNKNOWN_AIFF_LENGTH:
        _check_length(size - 8, declared, name)
    elif magic.startswith(b"RIFF") and magic.endswith(b"WAVE"):
        (coding, channels, rate, bits), start, declared = _wav_header(stream, name)
        present = size - start
        unknown = declared == 0 or (declared >= UNKNOWN_LENGTH and declared > present)
        unknown |= piped and _samples_follow(stream, start + declared + declared % 2, size)
        length = present if unknown else declared
        _check_length(present, length, name)
        if coding == PCM and bits == 16 and channels:  # the usual case, at a fraction of libsndfile's cost
            frames = length // (2 * channels)
            stream.seek(start)
            yield Recording(
                rate,
                channels,
                frames,
                lambda: np.frombuffer(stream.read(2 * channels * frames), "<i2").reshape(-1, channels),
            )
            return
        if unknown:
            stream.seek(0)
            whole = bytearray(stream.read())
            struct.pack_into("<I", whole, 4, min(size - 8, 0xFFFFFFFF))
            struct.pack_into("<I", whole, start - 4, min(length, 0xFFFFFFFF))
            stream = io.BytesIO(whole)
    with _by_libsndfile(stream, name) as recording:
        yield recording


@contextmanager
def _by_libsndfile(stream: BinaryIO, name: str) -> Iterator[Recording]:
    import soundfile

    stream.seek(0)
    try:
        with soundfile.SoundFile(stream) as sound:
            if sound.frames >= UNKNOWN_FRAMES:
                raise TdsvError(f"{name}: is truncated, or does not give its length; convert or pipe it as WAV")
            if sound.format == "FLAC" and sound.frames:  # a truncated one fails to seek to its last sample
                sound.seek(sound.frames - 1)
                sound.seek(0)
            yield Recording(
                sound.samplerate,
                sound.channels,
                sound.frames,
                lambda: sound.read(sound.frames, "float32", always_2d=True),
            )
    except soundfile.LibsndfileError as error:
        raise TdsvError(
            f"{name}: is truncated, damaged or not audio ({error.error_string}); copy it again, or convert it to WAV"
        ) from None


def _wav_header(stream: BinaryIO, name: str) -> tuple[tuple[int, ...], int, int]:
    """(coding, channels, rate, bits a sample), where the samples start, and their declared length in bytes."""
    position, form = 12, None
    while stream.seek(position) and len(chunk := stream.read(24)) >= 8:
        length = int.from_bytes(chunk[4:8], "little")
        if chunk.startswith(b"fmt ") and len(chunk) == 24:
            form = struct.unpack("<8xHHI6xH", chunk)
        elif chunk.startswith(b"data") and form:
            return form, position + 8, length
        position += 8 + length + length % 2
    raise TdsvError(f"{name}: is truncated or damaged within its WAV header; copy it again")


def _samples_follow(stream: BinaryIO, position: int, size: int) -> bool:
    """Whether what follows a WAV file's declared samples is more samples, and not a chunk of tags."""
    stream.seek(position)
    chunk = stream.read(8)
    is_chunk = re.match(rb"[\w ]{4}", chunk) and position + int.from_bytes(chunk[4:], "little") <= size
    return position < size and not is_chunk


def _check_sphere(stream: BinaryIO, size: int, name: str) -> None:
    stream.seek(0)
    header = stream.read(4096).partition(b"end_head")[0]
    if re.search(rb"sample_coding .*shorten", header):
        raise TdsvError(f"{name}: is shorten-compressed SPHERE; in wav.scp, write `sph2pipe -f wav FILE |`")

    def number(before: bytes, default: int) -> int:
        found = re.search(before + rb"\s+(\d+)", header)
        return int(found[1]) if found else default

    samples = number(rb"sample_count -i", 0) * number(rb"channel_count -i", 1)
    _check_length(max(size - number(b"NIST_1A", 1024), 0), samples * number(rb"sample_n_bytes -\w+", 1), name)


def _check_length(present: int, declared: int, name: str) -> None:
    if present < declared:
        raise TdsvError(f"{name}: is truncated, with {present} of its {declared} bytes of samples; copy it again")
