"""Checks of an audio file's length. Decoders trust its header, and so read truncated or chained files in part."""

import io
import re
import struct
from typing import BinaryIO

from tdsv.errors import TdsvError

UNKNOWN_LENGTH = 0x7FFFF000  # a program that writes WAV to a pipe leaves 0, or a length from here up
UNKNOWN_AIFF_LENGTH = 0x7F000000
TAGS = b"ID3", b"TAG", b"APETAGEX"
# How a stream starts, in the formats whose decoders stop or stumble at a second stream in the same file.
STREAM_STARTS = rb"fLaC.\0\0\x22", rb"OggS\0\x02", rb"ftyp[\w ]{4}", rb"\x1aE\xdf\xa3.{1,8}B[\x82\x86]", rb"#!AMR"
# Where libsndfile's log compares the size in the header of an AIFF, AU, CAF, RF64 or W64 file with the true one.
SIZE_MISMATCH = re.compile(r"^ *(?:FORM|RIFX|riff|Riff size|Data Size|data) *: (\d+) \(should be (\d+)\)", re.M)


def check_duration(seconds: float, max_seconds: float, name: str) -> None:
    if seconds >= max_seconds:
        raise TdsvError(f"{name}: lasts {seconds:.0f} s or more, and must be shorter than {max_seconds:g} s; cut it")


def with_true_length(wav: BinaryIO, size: int, name: str, max_seconds: float) -> BinaryIO:
    """A WAV file, with its header corrected if that omits or understates the length of the samples."""
    bytes_a_second, start, declared = _wav_header(wav, name)
    present = size - start
    if declared and (declared < UNKNOWN_LENGTH or declared <= present):
        _check_length(present, declared, name)
        if not _samples_follow(wav, start + declared, size, name):
            return wav
    check_duration(present / max(bytes_a_second, 1), max_seconds, name)
    wav.seek(0)
    whole = bytearray(wav.read())
    struct.pack_into("<I", whole, 4, min(size - 8, 0xFFFFFFFF))
    struct.pack_into("<I", whole, start - 4, min(present, 0xFFFFFFFF))
    return io.BytesIO(whole)


def check_sphere(stream: BinaryIO, size: int, name: str) -> None:
    stream.seek(0)
    header = stream.read(4096).partition(b"end_head")[0]
    if re.search(rb"sample_coding .*shorten", header):
        raise TdsvError(f"{name}: is shorten-compressed SPHERE; in wav.scp, write `sph2pipe -f wav FILE |`")

    def number(before: bytes, default: int) -> int:
        found = re.search(before + rb"\s+(\d+)", header)
        return int(found[1]) if found else default

    start, samples = number(b"NIST_1A", 1024), number(rb"sample_count -i", 0) * number(rb"channel_count -i", 1)
    declared = samples * number(rb"sample_n_bytes -\w+", 1)
    _check_length(max(size - start, 0), declared, name)
    stream.seek(start + declared)
    if stream.read(7) == b"NIST_1A":
        raise _chained(name)


def check_compressed(content: bytes, name: str) -> None:
    """Refuse several streams in one file, and an Ogg file that ends within a page."""
    for start in STREAM_STARTS:
        pattern = re.compile(start, re.DOTALL)
        if (first := pattern.search(content, 0, 16)) and pattern.search(content, first.end()):
            raise _chained(name)
    if content.startswith(b"OggS"):
        page = content[content.rfind(b"OggS") :]
        header = 27 + sum(page[26:27])  # it ends with a count of segments, and then their lengths
        _check_length(len(page), header + sum(page[27:header]), name)


def check_logged_sizes(log: str, name: str) -> None:
    """Refuse a file whose size is not what its header says, which libsndfile only notes in its log."""
    for declared, present in (map(int, sizes) for sizes in SIZE_MISMATCH.findall(log)):
        if declared < UNKNOWN_AIFF_LENGTH and abs(present - declared) > 1:  # writers differ over a padding byte
            _check_length(present, declared, name)
            raise TdsvError(f"{name}: holds {present} bytes, but its header says {declared}; convert it to WAV")


def ark_entry(ark: BinaryIO, offset: int, name: str) -> bytes:
    """The audio file at an offset of an archive: WAV as Kaldi writes it, or any format as kaldiio does."""
    size = ark.seek(0, io.SEEK_END)
    ark.seek(min(offset, size))
    header = ark.read(14)
    if header.startswith(b"RIFF"):
        start, length = offset, 8 + int.from_bytes(header[4:8], "little")
    elif header.startswith(b"AUDIO") and len(header) == 14:  # then the length's own size in bytes, and the length
        start, length = offset + 6 + header[5], int.from_bytes(header[6 : 6 + header[5]], "little")
    else:
        raise TdsvError(f"{name}: the archive is truncated, or has no audio at that offset; write it and its scp again")
    _check_length(size - start, length, name)
    ark.seek(start)
    return ark.read(length)


def _wav_header(stream: BinaryIO, name: str) -> tuple[int, int, int]:
    """The bytes in a second, where the samples start, and their declared length in bytes."""
    position, bytes_a_second = 12, None
    while stream.seek(position) and len(chunk := stream.read(20)) >= 8:
        length = int.from_bytes(chunk[4:8], "little")
        if chunk.startswith(b"fmt "):
            bytes_a_second = int.from_bytes(chunk[16:], "little")
        elif chunk.startswith(b"data") and bytes_a_second is not None:
            return bytes_a_second, position + 8, length
        position += 8 + length + length % 2
    raise TdsvError(f"{name}: is truncated or damaged within its WAV header; copy it again")


def _samples_follow(stream: BinaryIO, end: int, size: int, name: str) -> bool:
    """Whether a WAV file has more than chunks, tags and padding after the `end` of its declared samples."""
    while size - end >= 8:
        stream.seek(end)
        chunk = stream.read(9)
        if end % 2 and chunk[0] == 0:  # not every writer pads a chunk to an even length
            end, chunk = end + 1, chunk[1:]
        if chunk.startswith(b"RIFF"):
            raise _chained(name)
        end += 8 + int.from_bytes(chunk[4:8], "little")
        if end > size or not re.match(rb"[\w ]{4}", chunk):
            rest = chunk + stream.read()
            if re.search(rb"RIFF....WAVEfmt ", rest, re.DOTALL):
                raise _chained(name)
            return not rest.startswith((b"LIST", *TAGS)) and rest.count(0) < len(rest)
    return False


def _check_length(present: int, declared: int, name: str) -> None:
    if present < declared:
        raise TdsvError(f"{name}: is truncated, and lacks its last {declared - present} bytes or more; copy it again")


def _chained(name: str) -> TdsvError:
    return TdsvError(f"{name}: holds several recordings, one after another; save them apart, or join them with sox")
