"""Archives and UBM files, alone and against Kaldi's programs."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.errors import TdsvError
from tdsv.io import archives
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.dubm import read_dubm, write_dubm

REPOSITORY = Path(__file__).parents[1]
RANDOM = np.random.default_rng(0)
MATRICES = {"é": RANDOM.normal(size=(20, 3)), "row": np.ones((1, 3)), "empty": np.zeros((0, 0))}
VECTORS = {"vad": np.array([0, 0.5, 1]), "whole": np.ones(2), "empty": np.zeros(0)}
INTEGERS = {"path": np.array([3, -1, 2**31 - 1]), "empty": np.zeros(0, int), "last": np.array([7])}
PROGRAMS = {"copy-feats": MATRICES, "copy-vector": VECTORS, "copy-int-vector": INTEGERS}
GMM = np.array([0.25, 0.75]), RANDOM.normal(size=(2, 3)), RANDOM.uniform(0.5, 2, (2, 3))


def stored(folder, arrays):
    folder = folder / "ä, b:1"
    write_scp(folder / "a.scp", write_archive(folder / "a.ark", arrays.items()))
    return folder / "a.scp"


def assert_holds(archive, arrays, tolerance=1e-5):
    assert list(archive) == list(arrays)
    for key, expected in arrays.items():
        found = archive[key]
        assert found.dtype == (np.int32 if expected.dtype.kind == "i" else np.float32)
        assert found.flags.writeable and found.flags.c_contiguous
        assert found.shape == expected.shape or found.size == expected.size == 0
        assert np.allclose(found.ravel(), expected.ravel(), rtol=0, atol=tolerance)


@pytest.fixture
def kaldi(tmp_path):
    if not os.environ.get("KALDI_BIN"):
        pytest.skip("set KALDI_BIN to the folder of Kaldi's programs")

    def run(program, *arguments):
        command = [Path(os.environ["KALDI_BIN"]) / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    return run


@pytest.mark.parametrize("program", PROGRAMS)
def test_round_trip(tmp_path, program):
    archive = Archive(stored(tmp_path, PROGRAMS[program]))
    assert_holds(archive, PROGRAMS[program])
    assert_holds(pickle.loads(pickle.dumps(archive)), PROGRAMS[program])


@pytest.mark.parametrize("form", ["ark,scp", "ark,t,scp"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_kaldi_reads_ours_and_we_read_kaldis(tmp_path, kaldi, program, form):
    kaldi(program, f"scp:{stored(tmp_path, PROGRAMS[program])}", f"{form}:k.ark,k.scp")
    assert_holds(Archive(tmp_path / "k.scp"), PROGRAMS[program])


@pytest.mark.parametrize("method", [1, 2, 3, 5])
def test_kaldis_compressed_matrices(tmp_path, kaldi, method):
    options = "--compress=true", f"--compression-method={method}"
    kaldi("copy-feats", *options, f"scp:{stored(tmp_path, MATRICES)}", "ark,scp:k.ark,k.scp")
    assert_holds(Archive(tmp_path / "k.scp"), MATRICES, tolerance=0.03)


ROUNDED = {"rounded": np.rint(RANDOM.uniform(-120, 120, (50, 7)) * 256) / 256}


def test_rounded_matrices_take_two_bytes_a_value_and_lose_nothing(tmp_path):
    scp = stored(tmp_path, ROUNDED)
    assert scp.with_suffix(".ark").stat().st_size < 2.1 * ROUNDED["rounded"].size
    assert_holds(Archive(scp), ROUNDED, tolerance=0)
    assert np.allclose(dict(kaldiio.load_ark(str(scp.with_suffix(".ark"))))["rounded"], ROUNDED["rounded"], atol=1e-4)
    unfit = {
        "wide": [[-200, 200], [0, 0]],
        "far": [[1e9] * 2] * 2,
        "partly": [[0.1, 1], [1, 1]],
        "huge": [[3e38] * 2] * 2,
    }
    unfit = {key: np.array(rows, "f4") for key, rows in unfit.items()}
    assert_holds(Archive(stored(tmp_path, unfit)), unfit, tolerance=0)


def test_kaldi_reads_rounded_matrices(tmp_path, kaldi):
    kaldi("copy-feats", f"scp:{stored(tmp_path, ROUNDED)}", "ark,scp:k.ark,k.scp")
    assert_holds(Archive(tmp_path / "k.scp"), ROUNDED, tolerance=1e-4)


def test_doubles_whole_files_and_ranges(tmp_path):
    matrix = MATRICES["é"]
    (tmp_path / "m").write_bytes(b"\0BDM \4\x14\0\0\0\4\3\0\0\0" + matrix.tobytes())
    (tmp_path / "v").write_bytes(b" [ 0 0.5 1 ]\n")
    write_scp(tmp_path / "a.scp", ["all m", "rows m:0[2:4]", "block m[:,1:2]", "text v"])
    expected = {"all": matrix, "rows": matrix[2:5], "block": matrix[:, 1:], "text": VECTORS["vad"]}
    assert_holds(Archive(tmp_path / "a.scp"), expected)


def test_a_range_may_pass_the_last_row_by_three_as_in_kaldi(tmp_path):
    (tmp_path / "m").write_bytes(b"[\n 1 2\n 3 4 ]\n")
    ranges = "1:4", "1:5", "2:3", "1:0", ":,0:2"
    write_scp(tmp_path / "a.scp", [f"{span} m[{span}]" for span in ranges])
    assert Archive(tmp_path / "a.scp")["1:4"].tolist() == [[3, 4]]
    for span in ranges[1:]:
        with pytest.raises(TdsvError, match="reaches outside"):
            Archive(tmp_path / "a.scp")[span]


def test_dimension_and_missing_keys(tmp_path):
    scp = stored(tmp_path, MATRICES | {"none": np.zeros((0, 3))})
    assert [matrix.shape for matrix in Archive(scp, columns=3).values()] == [(20, 3), (1, 3), (0, 3), (0, 3)]
    with pytest.raises(TdsvError, match=r"a.scp:2: row has shape \(1, 3\), but a matrix of dimension 4"):
        Archive(scp, columns=4)["row"]
    with pytest.raises(TdsvError, match="has no entry for x"):
        Archive(scp)["x"]
    assert Archive(scp).get("x") is None


def test_more_arks_than_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_OPEN_FILES", 2)
    write_scp(tmp_path / "a.scp", [write_archive(tmp_path / key, [(key, VECTORS[key])])[0] for key in VECTORS])
    assert_holds(Archive(tmp_path / "a.scp"), VECTORS)


@pytest.mark.parametrize("key", ["a", "b c", ""])
def test_a_failed_write_leaves_nothing(tmp_path, key):
    with pytest.raises(TdsvError, match="repeated, empty or holds a space"):
        write_archive(tmp_path / "a.ark", [("a", np.ones(1)), (key, np.ones(1))])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a touch ran |"], "only wav.scp may run"),
        (["a | touch ran"], "only wav.scp may run"),
        (["a touch ran |:0"], "No such file"),
        (["a pickled:0"], "no matrix or vector"),
        (["a pickled:0", "a pickled:1"], "another value on line 1"),
    ],
)
def test_an_scp_runs_nothing(tmp_path, monkeypatch, lines, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pickled").write_bytes(b"PKL" + pickle.dumps(np.ones(1)))
    write_scp(tmp_path / "a.scp", lines)
    with pytest.raises(TdsvError, match=message):
        Archive(tmp_path / "a.scp")["a"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("entry", [np.ones((2, 2)), np.ones(3), np.arange(3), b" [\n 1 2\n 3 4 ]", b"10 20\n"])
def test_every_truncation_is_refused(tmp_path, entry):
    scp = stored(tmp_path, {"a": np.ones(1) if isinstance(entry, bytes) else entry})
    ark = scp.with_suffix(".ark")
    whole = b"a " + entry if isinstance(entry, bytes) else ark.read_bytes()
    for length in range(len(whole)):
        ark.write_bytes(whole[:length])
        with pytest.raises(TdsvError, match="scp:1: cannot read a"):
            Archive(scp)["a"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from([b"", b"[", b"\0B\4", b"\0BFM \4", b"\0BDV \4", b"\0BCM ", b"\0BCM2 "]), st.binary(max_size=40))
def test_any_bytes_give_an_array_or_a_refusal(tmp_path_factory, start, rest):
    folder = tmp_path_factory.getbasetemp()
    (folder / "junk").write_bytes(start + rest)
    write_scp(folder / "junk.scp", ["a junk:0"])
    try:
        assert Archive(folder / "junk.scp")["a"].ndim in (1, 2)
    except TdsvError as error:
        assert "cannot read a" in str(error)


@pytest.mark.parametrize("program", PROGRAMS)
def test_printed_archives_are_kaldi_text(tmp_path, kaldi, program):
    command = [sys.executable, REPOSITORY / "utils/print_archive.py", stored(tmp_path, PROGRAMS[program])]
    (tmp_path / "printed").write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    kaldi(program, "ark:printed", "ark,scp:k.ark,k.scp")
    assert_holds(Archive(tmp_path / "k.scp"), PROGRAMS[program])


def test_printing_chosen_shapes(tmp_path):
    command = [
        sys.executable,
        REPOSITORY / "utils/print_archive.py",
        "--shapes",
        stored(tmp_path, MATRICES),
        "row",
        "x",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "row float32 1 3\n") and done.stderr.startswith("error: ")


def assert_is_gmm(path):
    for found, expected in zip(read_dubm(path), GMM, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_ubm_is_read_back_unless_damaged(tmp_path):
    path = tmp_path / "final.dubm"
    write_dubm(path, *GMM)
    assert_is_gmm(path)
    whole = path.read_bytes()
    for length in range(len(whole) - len("</DiagGMM> ")):
        path.write_bytes(whole[:length])
        with pytest.raises(TdsvError, match="no readable diagonal GMM"):
            read_dubm(path)


def test_kaldi_agrees_about_a_ubm(tmp_path, kaldi):
    write_dubm(tmp_path / "ours", *GMM)
    assert "number of gaussians 2\nfeature dimension 3" in kaldi("gmm-global-info", "ours")
    for binary in "true", "false":
        kaldi("gmm-global-copy", f"--binary={binary}", "ours", "theirs")
        assert_is_gmm(tmp_path / "theirs")
    (weights, means, variances), frames = GMM, MATRICES["é"]
    kaldi("gmm-global-get-frame-likes", "ours", f"scp:{stored(tmp_path, {'a': frames})}", "ark,scp:k.ark,k.scp")
    densities = np.exp(-0.5 * (frames[:, None] - means) ** 2 / variances) / np.sqrt(2 * np.pi * variances)
    assert_holds(Archive(tmp_path / "k.scp"), {"a": np.log(densities.prod(axis=2) @ weights)})
