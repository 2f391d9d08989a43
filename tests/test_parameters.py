"""Stored parameters come back as they were, or are refused."""

import json
import pickle
import zipfile
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
import pytest

from sampled import random_gmm
from tdsv.errors import TdsvError
from tdsv.io import parameters
from tdsv.models.gmm import Gmm
from tdsv.parts import learned


@dataclass
class Inner:
    table: np.ndarray = learned()


@dataclass
class Part:
    size: int = 1
    inner: dict[str, Inner] = field(default_factory=lambda: {"one": Inner()})
    gmms: dict[str, Gmm] = learned()
    spare: Gmm | None = learned()
    names: tuple[str, ...] = learned()
    offset: float = learned()


class Trap:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def trained_part():
    part, gmm = Part(size=5), random_gmm(np.random.default_rng(0), 2, 3, states=2)
    part.gmms, part.spare, part.names, part.offset = {"": gmm, "array": gmm}, None, ("<é>", "二"), np.float32(0.5)
    part.inner["one"].table = np.arange(6, dtype=np.int8).reshape(2, 3).T
    return part


def write_bundle(path, version=parameters.FORMAT_VERSION, array=b""):
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.writestr("header.json", json.dumps({"format": "tdsv part", "version": version, "tree": {"array": "0"}}))
        bundle.writestr("0", array)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "part.npz"


def test_round_trip(path):
    part = trained_part()
    parameters.save(path, "part", part)
    loaded = parameters.load(path, "part", Part)
    assert (loaded.size, loaded.spare, loaded.names, loaded.offset) == (5, None, part.names, 0.5)
    np.testing.assert_equal(vars(loaded.gmms["array"]), vars(part.gmms[""]))
    np.testing.assert_array_equal(loaded.inner["one"].table, part.inner["one"].table, strict=True)
    assert loaded.gmms[""].means is loaded.gmms["array"].means  # stored once


def test_learned_fields_fill_a_part_and_leave_its_settings(path):
    parameters.save(path, "part", trained_part())
    parameters.load_learned(path, "part", part := Part(size=9))
    assert (part.size, part.offset, part.gmms[""].states, part.inner["one"].table.shape) == (9, 0.5, 2, (3, 2))


def test_bytes_and_checksum_follow_the_content(path):
    def stored(value):
        parameters.save(path, "part", np.array([value]))
        return path.read_bytes(), parameters.checksum(path, "part")

    assert stored(1) == stored(1)
    assert stored(1)[1] != stored(2)[1]


@pytest.mark.filterwarnings("ignore")  # numpy's, about the damaged headers
@pytest.mark.parametrize("mask", [0x01, 0x08, 0x0C, 0xFF])
def test_a_flipped_byte_is_refused_or_changes_nothing(path, mask):
    content = np.arange(9000, dtype=np.int16).reshape(900, 10)  # longer than the zip reader's buffer
    parameters.save(path, "part", content)
    whole = path.read_bytes()
    for at in (*range(400), *range(400, len(whole) - 200, 997), *range(len(whole) - 200, len(whole))):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ mask]) + whole[at + 1 :])
        try:
            loaded = parameters.load(path, "part", np.ndarray)
        except TdsvError as error:
            assert str(path) in str(error)
        else:
            np.testing.assert_array_equal(loaded, content, strict=True)


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file_is_refused(path, share):
    parameters.save(path, "part", trained_part())
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(TdsvError, match="is damaged"):
        parameters.load(path, "part", Part)


def test_a_missing_file_another_kind_and_a_newer_version_are_refused(path):
    with pytest.raises(TdsvError, match="no such part file"):
        parameters.load(path, "part", Part)
    write_bundle(path, version=parameters.FORMAT_VERSION + 1)
    with pytest.raises(TdsvError, match="is a tdsv part file, where a tdsv speaker file is needed"):
        parameters.load(path, "speaker", Part)
    with pytest.raises(TdsvError, match="upgrade tdsv"):
        parameters.load(path, "part", Part)


@pytest.mark.parametrize("form", ["file", "entry", "object array"])
def test_pickles_are_never_loaded(path, tmp_path, form):
    trap, array = Trap(tmp_path / "sprung"), BytesIO()
    np.save(array, np.array([trap]))
    if form == "file":
        path.write_bytes(pickle.dumps(trap))
    else:
        write_bundle(path, array=pickle.dumps(trap) if form == "entry" else array.getvalue())
    with pytest.raises(TdsvError, match="is damaged"):
        parameters.load(path, "part", np.ndarray)
    assert not trap.path.exists()
