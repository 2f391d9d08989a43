"""Kernels are compiled once and start quickly, and vectors mean in a kernel what they mean in Python."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from sampled import random_cases
from tdsv.kernels import kernel
from tdsv.kernels.lanes import LANES, below, larger, load, lowest_bit, reaching, repeated, store

LIBRARY = Path(__file__).resolve().parents[1] / "steps"
FRONT_END_AND_STATISTICS = """
import numpy as np
from tdsv.frontend.cepstra import Cepstra
from tdsv.kernels.gaussians import sum_by_cell
from tdsv.models.gmm import Gmm

raw = Cepstra().analyse(np.sin(np.arange(8000.0) ** 2), 8000)[0]
frames = Cepstra().process(raw, np.ones(len(raw), bool))
sum_by_cell(*Gmm.flat(60).posteriors(frames, 0.1)[:3], frames)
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
    return reaching(a, b), lowest_bit(reaching(a, b) | 1 << LANES)


compiled = kernel(every_operation)


@random_cases(20)
def test_vectors_mean_the_same_in_a_kernel(rng):
    matrix, place = rng.integers(-4, 5, (5, 2 * LANES)).astype(np.float32), rng.integers([5, LANES]).tolist()
    twin = matrix.copy()
    assert compiled(matrix, *place) == every_operation(twin, *place)
    assert_array_equal(matrix, twin)


def test_jobs_that_start_together_compile_a_kernel_once(tmp_path):
    code = "from tdsv.kernels.spectra import peak; import numpy; peak(numpy.ones(3, 'f4')); "
    jobs = [
        python(code + "print(len(peak._compiled.stats.cache_misses))", NUMBA_CACHE_DIR=str(tmp_path)) for _ in "abc"
    ]
    assert sorted(int(job.communicate()[0]) for job in jobs) == [0, 0, 1]


def test_numba_waits_for_the_first_kernel():
    modules = modules_after("import tdsv.inference.verifier, tdsv.systems.jfa, tdsv.experiment.sets")
    assert "tdsv.kernels.cholesky" in modules
    assert "numba" not in modules


def test_cached_kernels_load_without_the_compiler_or_scipy():
    modules = [modules_after(FRONT_END_AND_STATISTICS) for _ in range(2)][-1]  # the first may have to compile
    assert "numba" in modules
    assert not {"numba.np.linalg", "scipy.linalg"} & set(modules)
