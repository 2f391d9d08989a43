"""Kernels are compiled once and start quickly, and vectors mean in a kernel what they mean in Python."""

import os
import pickle
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numba import TypingError
from numpy.testing import assert_array_equal

from sampled import random_cases
from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, below, larger, load, lowest_bit, reaching, repeated, store, transpose_square

LIBRARY = Path(__file__).resolve().parents[1] / "steps"
FRONT_END_AND_STATISTICS = """
import numpy as np
from tdsv.frontend.cepstra import Cepstra
from tdsv.kernels.gaussians import sum_by_cell
from tdsv.models.gmm import Gmm

raw = Cepstra().analyse(np.sin(np.arange(8000.0) ** 2), 8000)[0]
frames = Cepstra().process(raw, np.ones(len(raw), bool))
sum_by_cell(*Gmm.flat(60).posteriors(frames, 0.1)[:3], frames, 1)
"""


def python(code, **environment):
    command, variables = [sys.executable, "-c", code], os.environ | {"PYTHONPATH": str(LIBRARY)} | environment
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)


def modules_after(code):
    return python(f"{code}\nimport sys; print(*sys.modules)").communicate()[0].split()


def every_operation(matrix, row, column):
    a, b = load(matrix, row, column), load(matrix, 0, 0)
    a += repeated(2) * b - larger(a, b)
    store(matrix, 1, 3, below(a, b))
    transpose_square(matrix, 0, LANES, matrix)
    return reaching(a, b) << 8 | lowest_bit(reaching(a, b) | 1 << LANES)


compiled = kernel(every_operation)


@random_cases(20)
def test_vectors_mean_the_same_in_a_kernel(rng):
    matrix, place = rng.integers(-4, 5, (2 * LANES, 2 * LANES)).astype(np.float32), rng.integers([5, LANES]).tolist()
    twin = matrix.copy()
    assert compiled(matrix, *place) == every_operation(twin, *place)
    assert_array_equal(matrix, twin)


CALL_A_HELPER = """
import sys
from tdsv.kernels.caller import call
print(int(call(1)), int("numba" not in sys.modules))
"""


@pytest.fixture
def library(tmp_path):
    """A copy of the kernels' package, with a kernel that calls one in another file."""
    kernels = tmp_path / "tdsv/kernels"
    shutil.copytree(LIBRARY / "tdsv/kernels", kernels, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "tdsv/__init__.py").touch()
    head = "from tdsv.kernels import kernel\n"
    (kernels / "helper.py").write_text(f"{head}@kernel\ndef add(x): return x + 1")
    (kernels / "caller.py").write_text(
        f"{head}from tdsv.kernels.helper import add\n@kernel\ndef call(x): return add(x)"
    )
    return tmp_path


def value_and_cache_hits(library, first="", **variables):
    variables |= {"PYTHONPATH": str(library), "NUMBA_CACHE_DIR": str(library / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return python(first + CALL_A_HELPER, **variables).communicate()[0].split()


def test_an_edit_to_a_helper_leaves_no_stale_machine_code(library):
    assert [value_and_cache_hits(library) for _ in range(2)] == [["2", "0"], ["2", "1"]]
    helper = library / "tdsv/kernels/helper.py"
    helper.write_text(helper.read_text().replace("+ 1", "+ 2"))
    assert value_and_cache_hits(library) == ["3", "0"]


@pytest.mark.parametrize("module", ["__init__", "compiling", "lowering", "caller"])
def test_an_edit_to_the_kernel_or_to_how_it_is_compiled_is_noticed(library, module):
    value_and_cache_hits(library)
    with open(library / f"tdsv/kernels/{module}.py", "a") as source:
        source.write("\n# changed\n")
    assert value_and_cache_hits(library) == ["2", "0"]


def test_a_damaged_cache_is_made_again(library):
    value_and_cache_hits(library)
    (path,) = library.glob("cache/*")
    whole = path.read_bytes()
    for damaged in b"", whole[:100], whole[:-200] + bytes([whole[-200] ^ 1]) + whole[-199:]:
        path.write_bytes(damaged)
        assert value_and_cache_hits(library) == ["2", "0"]
    assert value_and_cache_hits(library) == ["2", "1"]


def test_a_second_user_writes_none_of_the_first_ones_cache_files(library):
    value_and_cache_hits(library)
    first = {path: path.stat().st_mtime_ns for path in library.glob("cache/*")}
    assert value_and_cache_hits(library, "import os; os.getuid = lambda: -1") == ["2", "0"]
    assert first and first == {path: path.stat().st_mtime_ns for path in first}


def test_another_processor_has_machine_code_of_its_own(library):
    value_and_cache_hits(library)
    assert value_and_cache_hits(library, NUMBA_CPU_NAME="generic") == ["2", "0"]
    assert value_and_cache_hits(library, NUMBA_CPU_NAME="generic") == value_and_cache_hits(library) == ["2", "1"]


def test_a_kernel_that_needs_the_runtime_of_numba_is_given_it(library):
    helper = library / "tdsv/kernels/helper.py"
    helper.write_text("import numpy\n" + helper.read_text().replace("+ 1", "+ numpy.ones(x).sum()"))
    assert value_and_cache_hits(library) == ["2", "0"]
    made = [path.stat().st_mtime_ns for path in library.glob("cache/*")]
    assert value_and_cache_hits(library) == ["2", "0"]
    assert made == [path.stat().st_mtime_ns for path in library.glob("cache/*")]


@kernel
def corner(matrix, scale):
    if not matrix.size:
        raise ValueError
    return scale * matrix[-1, 1]


def test_a_kernel_takes_any_layout_and_kind_of_number():
    matrix = np.arange(12).reshape(3, 4)
    for view, scale in (matrix, 0.5), (matrix.T, np.float32(3)), (matrix[::-2, ::2].astype("f4")[::-1], True):
        assert corner(view, scale) == scale * view[-1, 1]
    assert corner(np.broadcast_to(np.int8(-3), (2, 2)), np.int32(-2)) == 6


def test_a_kernel_tells_its_versions_apart():
    matrix = np.arange(12).reshape(3, 4)
    views = matrix, matrix.astype(float), matrix.T, pickle.loads(pickle.dumps(matrix)), matrix.view(np.recarray)
    for view, scale in product(views, (2, 0.5)):
        assert (corner(matrix, 2), corner(view, scale)) == (18, scale * view[-1, 1])
    with pytest.raises(TypingError):
        corner(matrix[0], 2)
    with pytest.raises(TypingError):
        corner(matrix)


def test_an_exception_in_a_kernel_is_not_lost():
    with pytest.raises(RuntimeError, match="corner"):
        corner(np.zeros((0, 4), int), 0.5)


def test_numba_waits_for_the_first_kernel():
    modules = modules_after("import tdsv.inference.verifier, tdsv.systems.jfa, tdsv.experiment.sets")
    assert "tdsv.kernels.cholesky" in modules
    assert "numba" not in modules


def test_cached_kernels_load_without_numba_or_scipy():
    modules = [modules_after(FRONT_END_AND_STATISTICS) for _ in range(2)][-1]  # the first may have to compile
    assert "tdsv.kernels.loading" in modules
    assert not {"numba", "scipy"} & set(modules)
