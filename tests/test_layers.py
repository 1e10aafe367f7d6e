"""The import rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import windfirm

SOURCE = Path(windfirm.__file__).parent
PLAIN = {"atomic", "garbage", "parameters", "scaling", "text"}
BASE = PLAIN | {"jit", "simd", "runtime", "data", "storage", "estimator"}
METHODS = {"theilsen", "median", "earth", "forest", "bagging", "ranking"}
MAY_IMPORT = {
    **{name: set() for name in PLAIN},
    "jit": {"garbage"},
    "simd": {"jit"},
    "runtime": {"atomic"},
    "data": {"runtime"},
    "storage": {"atomic", "data"},
    "estimator": {"runtime", "data", "storage"},
    "jobs": {"runtime", "data"},
    "precompile": {"jit"},
    "median": BASE,
    "ranking": BASE,
    "theilsen": BASE | {"median"},
    "earth": BASE | {"export"},
    "forest": BASE | {"export"},
    "bagging": BASE | {"ranking"},
    "export": BASE | {"earth", "forest"},
    "plot": BASE | METHODS,
    "cli": BASE | METHODS | {"jobs", "plot", "precompile"},
    "__main__": {"cli"},
}
MODULES = sorted(set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"})


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


@pytest.mark.parametrize("layer", sorted({layer_of(path) for path in MODULES}))
def test_a_layer_imports_only_what_lies_below_it(layer):
    names = [name for path in MODULES if layer_of(path) == layer for name in imports(path)]
    used = {name[1] for name in names if name[0] == "windfirm" and name[1:]} & MAY_IMPORT.keys()
    assert used <= MAY_IMPORT[layer] | {layer}
    assert layer == "runtime" or not {name[0] for name in names} & {"dask", "distributed"}


def test_a_local_fit_loads_no_library_that_it_does_not_need():
    script = """
import sys, windfirm as wf
assert "numpy" not in sys.modules
for kind in (wf.TheilSenRegressor, wf.EarthRegressor, wf.ExtraTreesRegressor):
    kind().fit([[i] for i in range(20)], range(20))
print(*{"dask", "distributed", "matplotlib", "sympy", "fsspec"} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr
