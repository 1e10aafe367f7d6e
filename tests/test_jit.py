import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import windfirm
from windfirm.jit import Matrix, OutVector, Strided, Vector, inline, kernel
from windfirm.precompile import compile_kernels, kernel_names


class Line(NamedTuple):
    slopes: Vector[np.float64]
    offset: float


@inline
def _dot(row, slopes):
    return row[0] * slopes[0] + row[1] * slopes[1]


@kernel
def _predict(X: Matrix[np.float64], Z: Strided[np.float64], line: Line, out: OutVector[np.float64]):
    for i in range(len(out)):
        out[i] = _dot(X[i], line.slopes) + Z[i, 0] + line.offset


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "deliver", [np.array, np.asfortranarray, unaligned, lambda a: a.repeat(2, 0)[::2]]
)
def test_one_signature_takes_arrays_however_they_arrive(deliver):
    X, slopes, out = np.arange(6.0).reshape(3, 2), np.array([2.0, 3.0]), np.empty(3)
    _predict(deliver(X), deliver(X), Line(deliver(slopes), 1), out)
    assert list(out) == list(X @ slopes + X[:, 0] + 1)
    assert slopes.flags.writeable


def test_another_dtype_is_refused_not_compiled():
    X = np.ones((1, 2), dtype=np.float32)
    with pytest.raises(TypeError, match="No matching definition"):
        _predict(X, X, Line(np.ones(2), 0.0), np.empty(1))


ENCLOSED = """
def calling(callee):
    return routine(lambda: callee())
answer = calling(answer)
"""


@pytest.mark.slow
@pytest.mark.parametrize("between", ["", ENCLOSED], ids=["by name", "through a closure"])
def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path, between):
    package = tmp_path / "windfirm"
    package.mkdir()
    for name in ("jit.py", "garbage.py"):
        shutil.copy(Path(windfirm.jit.__file__).with_name(name), package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(
        "from windfirm.jit import kernel, routine\nfrom windfirm.callee import answer\n"
        f"{between}@kernel\ndef ask() -> int:\n    return answer()\n"
    )

    def ask(answer):
        source = f"from windfirm.jit import routine\n@routine\ndef answer():\n    return {answer}\n"
        (package / "callee.py").write_text(source)
        command = [sys.executable, "-c", "from windfirm.caller import ask; print(ask())"]
        environment = {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout.strip(), "compiling the caller kernels" in done.stderr

    assert [ask(1), ask(1), ask(22)] == [("1", True), ("1", False), ("22", True)]


def test_precompiling_reaches_every_method():
    methods = {name.split(".")[1] for name in kernel_names() if name.startswith("windfirm.")}
    assert {"theilsen", "median", "earth", "forest"} <= methods
    compile_kernels("windfirm.median")


@pytest.mark.slow
def test_eight_workers_that_fill_one_cold_cache_all_give_the_right_answer(tmp_path):
    script = """
import numpy as np, windfirm as wf
X = np.random.default_rng(0).normal(size=(300, 3))
print(wf.TheilSenRegressor(refine=False).fit(X, X @ [1, 2, 3]).coef_.round(6).tolist())
"""
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", script], env=environment, text=True, **pipes)

    outputs = [worker.communicate() for worker in [start() for _ in range(8)]]
    assert [printed for printed, _ in outputs] == ["[1.0, 2.0, 3.0]\n"] * 8
    assert any("compiling the theilsen kernels" in said for _, said in outputs)
    assert start().communicate() == ("[1.0, 2.0, 3.0]\n", "")
