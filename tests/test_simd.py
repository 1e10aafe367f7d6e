import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import windfirm as wf
from windfirm.jit import OutVector, Vector, kernel
from windfirm.simd.gathering import gather, gather_pairs
from windfirm.simd.memory import raw
from windfirm.simd.permuting import chosen_first, shuffle, shuffle_halves, store_chosen
from windfirm.simd.single import add_where, as_floats, as_words, bits, from_bits, load, store, whole


@kernel
def _move(table: Vector[np.int32], order: Vector[np.int32], choice: int, room: OutVector[np.int32]):
    values, places, out = load(table, 0), load(order, 0), raw(room)
    chosen, low = from_bits(choice), places < whole(8)
    store(out, 0, shuffle(values, places))
    store(out, 16, shuffle_halves(values, places & whole(7)))
    store(out, 32, chosen_first(chosen))
    store_chosen(out, 48, values, chosen)
    store(out, 80, gather(raw(table), 3, places, chosen))
    firsts, seconds = gather_pairs(raw(table), 2, places, chosen)
    store(out, 96, firsts)
    store(out, 112, seconds)
    store(out, 128, as_words(add_where(chosen, as_floats(values), as_floats(load(table, 16)))))
    out[144], out[145] = bits(chosen & low), bits(~chosen | low)


def check_moves(step):
    random, lanes = np.random.default_rng(0), np.arange(16)
    numbers = random.normal(size=48).astype(np.float32)
    table = numbers.view(np.int32)
    for choice in range(0, 1 << 16, step):
        order, out = random.integers(16, size=16, dtype=np.int32), np.zeros(146, np.int32)
        chosen = choice >> lanes & 1 == 1
        _move(table, order, choice, out)
        moved, in_halves, parted, kept, beyond, gathered, firsts, seconds, sums = np.split(
            out[:144], 9
        )
        assert list(moved) == list(table[order])
        assert list(in_halves) == list(table[order % 8 + lanes // 8 * 8])
        assert list(parted) == [*lanes[chosen], *lanes[~chosen]]
        assert list(kept[: chosen.sum()]) == list(table[:16][chosen])
        assert not beyond.any()
        assert list(gathered[chosen]) == list(table[3 + order[chosen]])
        assert list(firsts[chosen]) == list(table[2 + 2 * order[chosen]])
        assert list(seconds[chosen]) == list(table[3 + 2 * order[chosen]])
        assert list(sums.view(np.float32)) == list(numbers[:16] + chosen * numbers[16:32])
        assert list(out[144:]) == [
            2**lanes @ (chosen & (order < 8)),
            2**lanes @ (~chosen | (order < 8)),
        ]


def predictions():
    """Fit on rows that are read in each way: packed into 3 and 6 words, and 12 to 70 numbers."""
    random, found = np.random.default_rng(0), []
    tables = [random.integers(levels, size=(7000, 20)) for levels in (16, 128)]
    for X in tables + [random.normal(size=(2000, width)) for width in (12, 40, 70)]:
        y = X[:, 0] - X[:, 7] + random.normal(size=len(X))
        for forest in (wf.RandomForestRegressor, wf.ExtraTreesRegressor):
            for features in (3, 7, 11, None):
                model = forest(3, max_features=features, random_state=0).fit(X, y)
                found.append(model.predict(X[::-1] + 0.25))
    return np.concatenate(found)


@pytest.mark.interpreted
@pytest.mark.parametrize("step", [251, 255])  # Multiples of 255 choose 0, 8 or 16 lanes.
def test_lanes_move_as_numpy_moves_them(step):
    check_moves(step)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the CPU models are x86's")
@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
def test_a_cpu_with_narrower_vectors_grows_and_walks_the_same_trees(cpu, tmp_path):
    script = (
        "import pickle, sys, test_simd\n"
        "test_simd.check_moves(step=1)\n"
        "pickle.dump(test_simd.predictions(), sys.stdout.buffer)\n"
    )
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=os.environ | target
    )
    np.testing.assert_array_equal(pickle.loads(output), predictions())
