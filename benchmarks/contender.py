"""Measure one contender of one case, in this process."""

import json
import pickle
import sys
import time
from importlib import import_module
from pathlib import Path

REPEAT_SECONDS = 1
MOST_RUNS = 200
COLD_RUN_SECONDS = 5


def peak_bytes() -> int:
    """The largest resident size of this process; `getrusage` would count its parent's too."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def main(module: str, index: str, name: str, folder: str) -> None:
    case = import_module(module).CASES[int(index)]
    with open(Path(folder) / "data.pickle", "rb") as file:
        trial = case.peers.get(name, case.ours)(pickle.load(file))
    warm = trial.warm_up is not None
    if warm:
        trial.warm_up()
    seconds = []
    while sum(seconds) < REPEAT_SECONDS and len(seconds) < MOST_RUNS:
        result = None  # The last run's model must not count in this run's memory.
        start = time.perf_counter()
        result = trial.run()
        elapsed = time.perf_counter() - start
        if warm or elapsed > COLD_RUN_SECONDS:
            seconds.append(elapsed)
        warm = True
    measured = {"seconds": min(seconds), "peak": peak_bytes(), "score": float(trial.score(result))}
    if trial.size:
        measured["size"] = int(trial.size(result))
    print("\n" + json.dumps(measured))


if __name__ == "__main__":
    main(*sys.argv[1:])
