"""Run windfirm beside its peers, each in its own process on the same cores."""

import argparse
import json
import os
import pickle
import pkgutil
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.case import Case, Data, RScript

HERE = Path(__file__).parent
CORES = 2
OURS = "windfirm"


def save(data: Data, folder: Path, for_r: bool) -> None:
    with open(folder / "data.pickle", "wb") as file:
        pickle.dump(data, file, protocol=5)
    for name, value in data.items():
        if for_r and isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            np.ascontiguousarray(value.T, dtype=np.float64).tofile(folder / f"{name}.f64")
            (folder / f"{name}.shape").write_text(" ".join(map(str, value.shape)) + "\n")


def measure(module: str, index: int, name: str, contender: object, folder: Path) -> dict:
    if isinstance(contender, RScript):
        scripts = HERE / "r"
        command = ["Rscript", scripts / "prelude.R", folder, scripts / contender.script]
        command += contender.arguments
    else:
        command = [sys.executable, "-m", "benchmarks.contender", module, str(index), name, folder]
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd=HERE.parent)
    except FileNotFoundError as error:
        return {"error": str(error)}
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"seconds"')]
    if not lines:
        return {"error": f"exit {done.returncode}: " + " ".join(done.stderr.splitlines()[-3:])}
    return json.loads(lines[-1])


def report(case: Case, results: dict[str, dict]) -> None:
    print(f"\n{case.name}")
    ours = results[OURS]
    timed = {name: result for name, result in results.items() if "seconds" in result}
    fastest = min(timed.keys() - {OURS}, key=lambda name: timed[name]["seconds"], default=None)
    for name, result in results.items():
        if name not in timed:
            print(f"  {name:<22} not measured: {result['error']}")
            continue
        line = f"  {name:<22} {result['seconds']:>10.4g} s"
        ratio = result["seconds"] / ours.get("seconds", float("nan"))
        line += f" {ratio:>8.1f}x  {case.metric} {result['score']:<10.4g}"
        line += f" peak {result['peak'] / 1e6:>6,.0f} MB"
        if "size" in result and "size" in ours:
            line += f"  size {result['size'] / 1e6:,.1f} MB ({result['size'] / ours['size']:.1f}x)"
        if target := max(
            case.targets.get(name, 0), case.targets.get("fastest", 0) * (name == fastest)
        ):
            line += f"  target {target:g}x {'met' if ratio >= target else 'MISSED'}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--ours", action="store_true", help="leave the peers out")
    parser.add_argument("--long", action="store_true", help="include cases that take minutes")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--json", type=Path, help="append each case's results to this file")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    for found in pkgutil.iter_modules(cases.__path__, "benchmarks.cases."):
        for index, case in enumerate(import_module(found.name).CASES):
            if not re.search(options.pattern, case.name) or case.long > options.long:
                continue
            if options.list:
                print(case.name)
                continue
            contenders = {OURS: case.ours, **({} if options.ours else case.peers)}
            with tempfile.TemporaryDirectory() as folder:
                try:
                    for_r = any(isinstance(each, RScript) for each in contenders.values())
                    save(case.data(), Path(folder), for_r)
                except FileNotFoundError as error:
                    print(f"\n{case.name}\n  skipped: {error}")
                    continue
                results = {
                    name: measure(found.name, index, name, contender, Path(folder))
                    for name, contender in contenders.items()
                }
            report(case, results)
            if options.json:
                record = {"case": case.name, "metric": case.metric, "targets": case.targets}
                with options.json.open("a") as file:
                    print(json.dumps(record | {"results": results}), file=file)


if __name__ == "__main__":
    main()
