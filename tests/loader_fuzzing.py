"""Feed the model loader damaged and forged files: python tests/loader_fuzzing.py ROUNDS [SEED].

A damaged file must be refused. A forged one, whose checksums are right, must be refused or be
safe to use. A crash or a hang ends this process, and a cap on memory makes a huge request an error.
"""

import copy
import faulthandler
import io
import random
import resource
import sys
import warnings
from collections import Counter

import fsspec
import numpy as np
from saved_models import NAMES, features, fit

import windfirm as wf
from windfirm.storage.container import read_container, write_container

PATH = "memory://fuzzed.wf"
ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 2**31, 10**30, 0.5, -1e300, "", "category", [], [[]], {}]
ODD_VALUES += [{"float": "nan"}, {"tuple": []}, {"array": 0}, {"array": 10**6}, {"scalar": 0}]
USES = ["predict", "predict_proba", "apply", "transform", "predict_deriv", "predict_interval"]


def damage(content, rng):
    at = rng.randrange(len(content) if rng.random() < 0.7 else 40)
    flipped = bytes([content[at] ^ rng.randrange(1, 256)])
    before, after = content[:at], content[at + 1 :]
    return rng.choice([before, content + flipped, before + flipped + after, before + after])


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def forge_array(array, rng):
    choice = rng.random()
    if array.size and array.dtype.kind in "iuf" and choice < 0.8:
        flat, at = array.reshape(-1), rng.randrange(array.size)
        if choice < 0.4:
            flat.view(np.uint8)[at * array.itemsize + rng.randrange(4) % array.itemsize] ^= (
                1 << rng.randrange(8)
            )
        else:
            odd = [0, -1, 1, array.size, 2**31 - 1, -(2**31), rng.choice(flat), np.nan, np.inf]
            flat[at] = np.array(rng.choice(odd)).astype(array.dtype)
        return array
    flat = array.reshape(-1)
    others = [flat[:-1], flat[:0], np.tile(flat, 2), array[None], array.T, flat[::-1]]
    if array.dtype.kind in "iufb":
        others += [array.astype(dtype) for dtype in (np.int8, np.int64, np.float32, np.uint32)]
    return rng.choice(others)


def forge(content, rng):
    document, arrays = read_container(io.BytesIO(content), "", len(content), len(content))
    if rng.random() < 0.5:
        index = rng.randrange(len(arrays))
        arrays[index] = forge_array(arrays[index], rng)
    else:
        spots = list(places(document))
        (holder, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice([*ODD_VALUES, *[other[other_key]] * 6]))
    file = io.BytesIO()
    write_container(file, document, arrays)
    return file.getvalue()


def attempt(content):
    fsspec.filesystem("memory").pipe_file(PATH, content)
    try:
        return wf.load(PATH)
    except ValueError as error:
        if isinstance(error.__cause__, MemoryError):
            raise
        return None


def use(model, X):
    """Run the kernels. A forged model may fail in Python, but not take the process with it."""
    calls = [(name, X) for name in USES] + [("predict_quantiles", X, [0.5]), ("summary",)]
    for name, *arguments in calls:
        try:
            getattr(model, name)(*arguments)
        except MemoryError:
            raise
        except Exception:
            continue


def main(rounds, seed):
    warnings.simplefilter("ignore")
    files = {}
    for name in NAMES:
        wf.save(model := fit(name).set_params(n_jobs=1), PATH)
        files[name] = fsspec.filesystem("memory").cat_file(PATH), features(name)
        use(model, features(name))
    import psutil

    cap = psutil.Process().memory_info().vms + 2**31
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    faulthandler.enable()
    counts = Counter()
    for number in range(seed, seed + rounds):
        print(number, file=sys.stderr, end="\r")
        faulthandler.dump_traceback_later(60, exit=True)
        rng = random.Random(number)
        content, X = files[NAMES[number % len(NAMES)]]
        assert attempt(damage(content, rng)) is None, "a damaged file was loaded"
        model = attempt(forge(content, rng))
        counts["refused" if model is None else "safe"] += 1
        if model is not None:
            use(model, X)
    faulthandler.cancel_dump_traceback_later()
    print(f"damaged and refused: {rounds}; forged: {dict(counts)}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
