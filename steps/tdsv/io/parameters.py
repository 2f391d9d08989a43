"""Trained parts on disk: a versioned zip of arrays and one JSON tree. Never a pickle.

A file names no class. What to build comes from the type annotations of the object that is being filled.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import IO, Any, get_args, get_origin, get_type_hints

import numpy as np

from tdsv.errors import TdsvError
from tdsv.io.files import written_whole

FORMAT_VERSION = 1
type_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def save(path: Path, kind: str, value: Any, permissions: int | None = None) -> None:
    """Write dataclasses, dicts, sequences, arrays and JSON's values. `kind` says what the file is."""
    with written_whole(path, "wb", permissions) as stream:
        _write(stream, kind, value)


def to_bytes(kind: str, value: Any) -> bytes:
    """What `save` would write."""
    _write(stream := io.BytesIO(), kind, value)
    return stream.getvalue()


def _write(stream: IO[bytes], kind: str, value: Any) -> None:
    arrays: dict[int, tuple[str, np.ndarray]] = {}
    header = json.dumps({"format": f"tdsv {kind}", "version": FORMAT_VERSION, "tree": _tree(value, arrays)})
    with zipfile.ZipFile(stream, "w") as bundle:
        bundle.writestr(zipfile.ZipInfo("header.json"), header)  # undated, so equal content makes equal bytes
        for name, array in arrays.values():
            with bundle.open(zipfile.ZipInfo(name), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def load(source: Path | bytes, kind: str, hint: Any) -> Any:
    """Build a value of the type `hint` from a file, or from its bytes."""
    with _reading(source, kind) as (tree, arrays):
        return _value(tree, hint, arrays)


def load_learned(path: Path, kind: str, part: Any) -> None:
    """Give the parts that settings have built their `learned()` fields."""
    with _reading(path, kind) as (tree, arrays):
        _fill(part, tree, arrays)


def checksum(path: Path, kind: str, arrays_only: bool = False) -> str:
    """Of the file's content. Quick at any size, since the zip lists the checksums that reading holds it to."""
    with _reading(path, kind), zipfile.ZipFile(path) as bundle:
        entries = bundle.infolist()[arrays_only:]  # the header comes first
        return hashlib.sha256(repr([(entry.CRC, entry.file_size) for entry in entries]).encode()).hexdigest()


@contextmanager
def _reading(source: Path | bytes, kind: str) -> Iterator[tuple[Any, Any]]:
    path = f"the stored {kind}" if isinstance(source, bytes) else source
    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as bundle:
            header = json.loads(bundle.read("header.json"))
            if header["format"] != f"tdsv {kind}":
                raise TdsvError(f"{path}: is a {header['format']} file, where a tdsv {kind} file is needed")
            if header["version"] > FORMAT_VERSION:
                raise TdsvError(f"{path}: has format version {header['version']}; upgrade tdsv to read it")

            @cache
            def array(name: str) -> np.ndarray:
                with bundle.open(name) as entry:
                    values = np.lib.format.read_array(entry, allow_pickle=False)
                    if entry.read(1):  # the checksum is tested only at the entry's end
                        raise ValueError(f"{name} is longer than its header says")
                    return values

            yield header["tree"], array
    except FileNotFoundError:
        raise TdsvError(f"{path}: no such {kind} file") from None
    except TdsvError:
        raise
    except Exception as error:  # zipfile, its decompressors and numpy's header parser each have their own kinds
        raise TdsvError(f"{path}: is damaged, or no tdsv {kind} file ({error}); restore it or make it again") from None


def _tree(value: Any, arrays: dict[int, tuple[str, np.ndarray]]) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))[0]}
    if is_dataclass(value):
        value = {item.name: getattr(value, item.name) for item in fields(value) if hasattr(value, item.name)}
    if isinstance(value, dict):
        return {"items": {key: _tree(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_tree(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _value(tree: Any, hint: Any, array: Any) -> Any:
    if isinstance(hint, UnionType):
        hint = get_args(hint)[0]
    arguments = get_args(hint) or (Any,)
    if isinstance(tree, list):
        items = [_value(item, arguments[0], array) for item in tree]
        return tuple(items) if get_origin(hint) is tuple else items
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return array(tree["array"])
    if not (isinstance(hint, type) and is_dataclass(hint)):
        return {key: _value(item, arguments[-1], array) for key, item in tree["items"].items()}
    instance = object.__new__(hint)
    for key, item in tree["items"].items():
        object.__setattr__(instance, key, _value(item, type_hints(hint)[key], array))
    return instance


def _fill(part: Any, tree: Any, array: Any) -> None:
    stored = tree.get("items", {}) if isinstance(tree, dict) else {}
    if isinstance(part, dict):
        for key in part.keys() & stored.keys():
            _fill(part[key], stored[key], array)
    elif is_dataclass(part):
        for item in (item for item in fields(part) if item.name in stored):
            if item.init:
                _fill(getattr(part, item.name), stored[item.name], array)
            else:
                setattr(part, item.name, _value(stored[item.name], type_hints(type(part))[item.name], array))
