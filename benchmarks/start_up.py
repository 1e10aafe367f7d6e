"""What the first use costs: importing, a small fit in a new process, and compiling."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import windfirm

DATA = "import numpy as np; X = np.random.default_rng(0).random((200, 5)); y = X[:, 0] + X[:, 1]; "
FIT = DATA + "from {} import {} as Model; Model().fit(X, y).predict(X)"
# scikit-learn has no Earth, so a line stands in for it.
PEERS = {
    "TheilSenRegressor": ("sklearn.linear_model", "TheilSenRegressor"),
    "EarthRegressor": ("sklearn.linear_model", "LinearRegression"),
    "RandomForestRegressor": ("sklearn.ensemble", "RandomForestRegressor"),
}


def seconds(script, **environment):
    start, command = time.perf_counter(), [sys.executable, "-c", script]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def best(*scripts):
    """In turns, so that a slow spell of the machine meets them all."""
    rounds = [[seconds(script) for script in scripts] for _ in range(5)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main():
    # As installing does, also for scikit-learn. An editable install leaves it to the first import.
    compileall.compile_dir(Path(windfirm.__file__).parent, quiet=1)
    print(f"import windfirm, with Python's own start: {best('import windfirm')[0]:.3f} s\n")
    print("| Estimator | Warm cache | scikit-learn | Cold cache |\n" + "| --- " * 4 + "|")
    for name, peer in PEERS.items():
        ours = FIT.format("windfirm", name)
        with tempfile.TemporaryDirectory() as empty:
            cold = seconds(ours, NUMBA_CACHE_DIR=empty)
        warm, theirs = best(ours, FIT.format(*peer))
        print(f"| `{name}` | {warm:.2f} s | {theirs:.2f} s | {cold:.1f} s |")


if __name__ == "__main__":
    main()
