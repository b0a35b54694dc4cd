"""The kernels in fresh processes: other vector widths, bounds checks and the disk cache."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import partwise

EDGES = """
import numpy as np
from partwise.kernels import host
{setup}
import test_statistics as t
from partwise import factorize

for shape in [(1, 1), (1, 70), (65, 3), (33, 129), (257, 64)]:
    for rank in (1, 5, 17):
        for storage in ("dense", "dense with gaps", "sparse", "sparse with gaps"):
            options, X, weights = t.problem(storage, "none", shape, seed=3)
            for beta in (2, 1, 0.7):
                t.check_statistics(options, X, weights, beta, beta, rank, np.{dtype})
X = np.random.default_rng(0).random((131, 2)) @ np.random.default_rng(1).random((2, 130))
for gap, solver in ((X[5, 5], "auto"), (np.nan, "auto"), (np.nan, "mu")):
    X[5, 5] = gap
    assert factorize(X.astype("{dtype}"), 2, solver=solver, max_iter=300, tol=0).loss < 5
print(host.REGISTER_BYTES)
"""
FIT = "import partwise; print(partwise.factorize([[1, 2], [2, 4]], 1).converged)"
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")


def python(code, **environment):
    here = Path(__file__).parent
    folders = map(str, (Path(partwise.__file__).parents[1], here, here.parent))
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(folders)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_load_or_store_leaves_its_array(dtype):
    python(EDGES.format(setup="", dtype=dtype), NUMBA_BOUNDSCHECK="1")


@only_x86
@pytest.mark.parametrize(
    ("processor", "setup", "dtype", "width"),
    [
        ("haswell", "", "float32", 32),
        ("generic", "", "float64", 16),
        ("generic", "host.PANEL_REGISTERS, host.PANEL_BYTES = 4, 64", "float32", 16),
    ],
    ids=["AVX2", "SSE2", "the shape of NEON"],
)
def test_narrower_vectors(processor, setup, dtype, width):
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    assert int(python(EDGES.format(setup=setup, dtype=dtype), **settings).stdout) == width


def test_the_first_process_says_that_it_compiles_and_the_second_compiles_nothing(tmp_path):
    counted = (
        "from numba.core import event\n"
        f"with event.install_recorder('numba:compile') as compilations:\n    {FIT}\n"
        "print(len(compilations.buffer))"
    )
    first, second = (python(counted, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("compiling") == 1 and int(first.stdout.split()[1]) > 0
    assert second.stderr == "" and second.stdout.split() == ["True", "0"]


def test_compiling_ahead_reaches_every_kernel():
    unused = """
import gc, importlib, pkgutil, numba, partwise.kernels as kernels
from partwise.applications.precompile import compile_kernels
compile_kernels()
for module in pkgutil.iter_modules(kernels.__path__, "partwise.kernels."):
    importlib.import_module(module.name)
ours = [f for f in gc.get_objects() if type(f) is numba.core.registry.CPUDispatcher]
print([f.__name__ for f in ours if f.__module__.startswith("partwise") and not f.signatures])
"""
    # With one core there is no use for the kernels that hand work to other threads.
    assert python(unused).stdout.strip() in ("[]", "['serve', 'close']")


def test_it_runs_where_no_folder_is_writable():
    refuse = (
        "from numba.core import caching\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
    )
    assert python(refuse + FIT).stdout.strip() == "True"


def test_importing_loads_nothing_heavy():
    assert python("import partwise, sys; print('numpy' in sys.modules)").stdout.strip() == "False"
