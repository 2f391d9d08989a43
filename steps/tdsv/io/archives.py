"""Kaldi's scp/ark archives. The only importer of kaldiio, which gets nothing but whole binary matrices to convert."""

import io
import os
import re
import struct
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from kaldiio import matio

from tdsv.errors import TdsvError, refuse
from tdsv.io.files import locate, written_whole
from tdsv.io.tables import Table, read_table
from tdsv.parts import STEPS_PER_UNIT

MAX_OPEN_FILES = 64
LONGEST_HEADER = 22
ROWS_TOLERATED = 3  # Kaldi lets a range pass the last row by so many, since times in segments are rounded
BINARY, INTEGERS = b"\0B", b"\0B\4"
FLOAT_TOKENS = {1: b"FV ", 2: b"FM "}  # by the number of axes
SIZED_INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])
# By token: where the header keeps the shape, bytes a value, and bytes a column. The values follow the shape.
LAYOUTS = {
    b"FM": (struct.Struct("<6xixi"), 4, 0),
    b"DM": (struct.Struct("<6xixi"), 8, 0),
    b"FV": (struct.Struct("<6xi"), 4, 0),
    b"DV": (struct.Struct("<6xi"), 8, 0),
    b"CM": (struct.Struct("<13xii"), 1, 8),
    b"CM2": (struct.Struct("<14xii"), 2, 0),
    b"CM3": (struct.Struct("<14xii"), 1, 0),
}
TWO_BYTE_HEADER, MAX_STEP = struct.Struct("<6sffii"), 65535  # the token, least value, range, rows and columns
RANGES = re.compile(r"(.*)\[(\d+:\d+|:)(?:,(\d+:\d+|:))?\]")


class Archive(Mapping[str, np.ndarray]):
    """The arrays that an scp file lists, in its order: float32, or int32 for integer vectors.

    Given `columns`, anything but a matrix of that width is refused. Relative paths are tried from `start` first.
    """

    def __init__(self, scp: Path, columns: int | None = None, start: str = ".") -> None:
        self.scp, self.columns, self._start = Path(scp), columns, os.path.abspath(start)
        self._files: dict[str, tuple[int, int]] = {}  # descriptor and size
        weakref.finalize(self, _close, self._files)

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.scp.absolute(), self.columns, self._start)

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __contains__(self, key: object) -> bool:
        return key in self._index

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._index:
            raise MissingEntry(f"{self.scp}: has no entry for {key}; run the step that writes it again")
        place = self._index[key]
        try:
            array = self._read(place)
        except (OSError, ValueError, OverflowError, IndexError, AssertionError, struct.error) as error:
            raise TdsvError(f"{self._index.at(key)}: cannot read {key} at {place}: {error}; write it again") from None
        if self.columns is None or array.shape[1:] == (self.columns,):
            return array
        if array.size:
            expected = f"a matrix of dimension {self.columns} is needed; make it with the same settings"
            raise TdsvError(f"{self._index.at(key)}: {key} has shape {array.shape}, but {expected}")
        return array.reshape(0, self.columns)

    @cached_property
    def _index(self) -> Table:
        faults: list[str] = []
        index = read_table(self.scp, faults, "key file:offset...")
        commands = [key for key, place in index.items() if place[0] == "|" or place[-1] == "|"]
        refuse(faults + [f"{index.at(key)}: only wav.scp may run commands; write {key} to an ark" for key in commands])
        return index

    def _read(self, place: str) -> np.ndarray:
        if place.endswith("]") and (ranged := RANGES.fullmatch(place)):
            return _part(self._read(ranged[1]), [span for span in ranged.groups()[1:] if span])
        name, _, offset = place.rpartition(":")
        if not (name and offset.isdecimal()):
            name, offset = place, "0"
        if name not in self._files:
            if len(self._files) >= MAX_OPEN_FILES:
                _close(self._files)
            descriptor = os.open(locate(name, self.scp, self._start), os.O_RDONLY)
            self._files[name] = descriptor, os.fstat(descriptor).st_size
        return _read_entry(*self._files[name], int(offset))


class MissingEntry(TdsvError, KeyError):
    """A KeyError, as a Mapping must raise, that reaches users as a plain message."""

    __str__ = Exception.__str__


class ArchiveWriter:
    """A context in which an ark is written whole. `lines` are its scp lines, with the final absolute path."""

    def __init__(self, ark: Path) -> None:
        self.ark = os.path.abspath(ark)
        self.lines: list[str] = []
        self._keys: set[str] = set()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stream = self._stack.enter_context(written_whole(self.ark, "wb"))
        self._size = 0
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def write(self, key: str, array: np.ndarray) -> None:
        """Add a matrix or vector as float32, or in two bytes if that is exact; or a vector of integers as int32."""
        if key.split() != [key] or key in self._keys:
            raise TdsvError(f"{self.ark}: the key {key!r} is repeated, empty or holds a space; rename it")
        self._keys.add(key)
        self._size += self._stream.write(f"{key} ".encode())
        self.lines.append(f"{key} {self.ark}:{self._size}")
        if array.ndim == 1 and array.dtype.kind in "iu":
            integers = np.empty(len(array) + 1, SIZED_INTEGER)
            integers["size"], integers["value"][0], integers["value"][1:] = 4, len(array), array
            self._size += self._stream.write(BINARY + integers.tobytes())
        elif compressed := _compressed(array):
            self._size += self._stream.write(compressed)
        else:
            shape = array.shape if array.size else (0,) * array.ndim  # Kaldi's only empty matrix is 0 by 0
            header = BINARY + FLOAT_TOKENS[array.ndim] + b"".join([struct.pack("<Bi", 4, size) for size in shape])
            self._size += self._stream.write(header) + self._stream.write(np.ascontiguousarray(array, "<f4"))


def write_archive(ark: Path, items: Iterable[tuple[str, np.ndarray]]) -> list[str]:
    """Write an ark whole, and give its scp lines."""
    with ArchiveWriter(ark) as writer:
        for key, array in items:
            writer.write(key, array)
    return writer.lines


def write_scp(scp: Path, lines: Iterable[str]) -> None:
    with written_whole(scp) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def _compressed(array: np.ndarray) -> bytes | None:
    """Kaldi's two-byte form of a matrix, if that holds it exactly, as it does rounded features."""
    if array.ndim != 2 or len(array) < 2 or not array.size or not (float(array[-1, -1]) * STEPS_PER_UNIT).is_integer():
        return None
    least, span = float(array.min()), MAX_STEP / STEPS_PER_UNIT
    if not (abs(least) <= span and float(array.max()) - least <= span):
        return None
    scaled = array.astype(np.float32, copy=False) * STEPS_PER_UNIT
    if (scaled != np.rint(scaled)).any():
        return None
    scaled -= least * STEPS_PER_UNIT
    return TWO_BYTE_HEADER.pack(BINARY + b"CM2 ", least, span, *array.shape) + scaled.astype("<u2").tobytes()


def _close(files: dict[str, tuple[int, int]]) -> None:
    while files:
        os.close(files.popitem()[1][0])


def _read_entry(descriptor: int, size: int, offset: int) -> np.ndarray:
    def entry(length: int, skipped: int = 0) -> np.ndarray:
        if not 0 < length <= size - offset:
            raise ValueError("the archive is truncated")
        buffer = np.empty(length - skipped, np.uint8)
        if os.preadv(descriptor, [buffer.data], offset + skipped) < len(buffer):
            raise ValueError("the archive is truncated")
        return buffer

    header = os.pread(descriptor, LONGEST_HEADER, offset)
    if header.startswith(INTEGERS):
        count = struct.unpack_from("<3xI", header)[0]
        integers = entry(7 + 5 * count, 7).view(SIZED_INTEGER)
        if (integers["size"] != 4).any():
            raise ValueError("the entry is no vector of integers")
        return integers["value"].astype(np.int32)
    if not header.startswith(BINARY):
        return _read_text(descriptor, offset)
    if (token := header[2:].partition(b" ")[0]) not in LAYOUTS:
        raise ValueError("the entry is truncated, or no matrix or vector")
    layout, value_bytes, column_bytes = LAYOUTS[token]
    shape = layout.unpack_from(header)
    rows, columns = (*shape, 1)[:2]
    if rows < 0 or columns < 0:
        raise ValueError("the entry is damaged")
    length = layout.size + columns * (rows * value_bytes + column_bytes)
    if value_bytes == 4:  # float32 needs no converting, so is read straight into its array
        return np.ndarray(shape, "<f4", entry(length, layout.size))
    if token == b"CM2":  # kaldiio multiplies before it divides, and so would not give back exactly what was written
        least, span = TWO_BYTE_HEADER.unpack_from(header)[1:3]
        matrix = np.ndarray(shape, "<u2", entry(length, layout.size)).astype(np.float32)
        matrix *= span / MAX_STEP
        matrix += least
        return matrix
    return np.array(matio.read_matrix_or_vector(io.BytesIO(entry(length).tobytes())), np.float32, order="C")


def _read_text(descriptor: int, offset: int) -> np.ndarray:
    """Kaldi's text forms: `1 2 3` for integers, `[ 1 2 3 ]` for a vector, and a line a row after `[` for a matrix."""
    with open(descriptor, "rb", closefd=False) as stream:
        stream.seek(offset)
        lines = [stream.readline()]
        if not lines[0].lstrip().startswith(b"["):
            if not re.fullmatch(rb"[-\d\s]*\n", lines[0]):
                raise ValueError("the entry is truncated, or no matrix or vector")
            return np.array(lines[0].split(), np.int32)
        while b"]" not in lines[-1]:
            lines.append(stream.readline())
            if not lines[-1]:
                raise ValueError("the archive is truncated")
    body = b"".join(lines).partition(b"[")[2].partition(b"]")[0]
    rows = [line.split() for line in body.splitlines() if line.strip()]
    return np.array(rows if len(lines) > 1 else body.split(), np.float32)


def _part(array: np.ndarray, spans: list[str]) -> np.ndarray:
    """Kaldi's `[first:last]` and `[first:last,first:last]`, where the last is included."""
    slices = []
    for axis, span in enumerate(spans):
        size = array.shape[axis]
        first, last = (0, size - 1) if span == ":" else map(int, span.split(":"))
        if first > min(last, size - 1) or last >= size + (ROWS_TOLERATED if axis == 0 else 0):
            raise ValueError(f"the range {span} reaches outside the entry, whose shape is {array.shape}")
        slices.append(slice(first, last + 1))
    return array[tuple(slices)].copy()
