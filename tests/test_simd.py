import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

import windfirm as wf
from windfirm.jit import OutVector, Vector, kernel
from windfirm.simd.chance import lane_shares, lanes_below
from windfirm.simd.gathering import copy_fours, gather, gather_pairs
from windfirm.simd.memory import raw, shifted
from windfirm.simd.permuting import (
    chosen_first,
    shuffle,
    shuffle_fours,
    shuffle_halves,
    store_chosen,
)
from windfirm.simd.single import (
    add_where,
    as_floats,
    as_words,
    bits,
    from_bits,
    load,
    store,
    store_where,
    whole,
)


@kernel
def _move(table: Vector[np.int32], order: Vector[np.int32], choice: int, room: OutVector[np.int32]):
    values, places, out = load(table, 0), load(order, 0), raw(room)
    chosen, low = from_bits(choice), places < whole(8)
    store(out, 0, shuffle(values, places))
    store(out, 16, shuffle_halves(values, places & whole(7)))
    store(out, 32, chosen_first(chosen))
    store_chosen(out, 48, values, choice)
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


@kernel
def _arrange(table: Vector[np.float32], starts: Vector[np.int32], room: OutVector[np.float32]):
    places, out = load(starts, 0), raw(room)
    copy_fours(raw(table), raw(starts), shifted(out, 32), 16)
    store(out, 0, shuffle_fours(load(table, 0), places & whole(3)))
    store_where(out, 16, places < whole(20), load(table, 0))


@kernel
def _draw(keys: Vector[np.int32], shares: OutVector[np.float32], numbers: OutVector[np.int32]):
    for turn in range(len(shares) // 16):
        store(shares, 16 * turn, lane_shares(load(keys, 0), whole(turn)))
        store(numbers, 16 * turn, lanes_below(load(keys, 0), whole(turn), whole(10)))


def check_fours():
    random, lanes = np.random.default_rng(0), np.arange(16)
    table, starts = random.random(44, np.float32), random.integers(41, size=16, dtype=np.int32)
    out = np.full((6, 16), -1, np.float32)
    _arrange(table, starts, out.reshape(-1))
    assert list(out[0]) == list(table[starts % 4 + lanes // 4 * 4])
    assert list(out[1]) == list(np.where(starts < 20, table[:16], -1))
    assert np.array_equal(out[2:], table[starts + np.arange(4)[:, None]])


def predictions():
    """Fit on rows that are read in each way: packed into 3 and 6 words, and 12 to 70 numbers."""
    random, found = np.random.default_rng(0), []
    tables = [random.integers(low, high, (7000, 20)) for low, high in [(0, 16), (-64, 64)]]
    for X in tables + [random.normal(size=(2000, width)) for width in (12, 40, 70)]:
        y = X[:, 0] - X[:, 7] + random.normal(size=len(X))
        for forest in (wf.RandomForestRegressor, wf.ExtraTreesRegressor):
            for features in (3, 7, 11, None):
                model = forest(3, max_features=features, random_state=0).fit(X, y)
                found.append(model.predict(X[::-1] + 0.25))
    # These trees have trunks.
    model = wf.ExtraTreesClassifier(3, random_state=0).fit(
        tables[1], tables[1][:, :3].argmax(axis=1)
    )
    return np.concatenate([*found, model.apply(tables[1][::-1] + 0.25).ravel()])


@pytest.mark.interpreted
@pytest.mark.parametrize("step", [251, 255])  # Multiples of 255 choose 0, 8 or 16 lanes.
def test_lanes_move_as_numpy_moves_them(step):
    check_moves(step)


@pytest.mark.interpreted
def test_fours_move_as_numpy_moves_them():
    check_fours()


@pytest.mark.interpreted
def test_draws_are_uniform_and_unrelated_even_for_adjacent_keys():
    shares, numbers = np.empty((4000, 16), np.float32), np.empty((4000, 16), np.int32)
    _draw(np.arange(16, dtype=np.int32), shares.reshape(-1), numbers.reshape(-1))
    assert shares.min() >= 0
    assert shares.max() < 1
    assert kstest(shares.ravel(), "uniform").pvalue > 0.001
    assert chisquare(np.bincount(numbers.ravel(), minlength=10)).pvalue > 0.001
    assert numbers.max() == 9
    related = np.corrcoef(np.hstack([shares[1:], shares[:-1]]).T) - np.eye(32)
    assert abs(related).max() < 4.5 / np.sqrt(len(shares))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the CPU models are x86's")
@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"])
def test_a_cpu_with_narrower_vectors_grows_and_walks_the_same_trees(cpu, tmp_path):
    script = (
        "import pickle, sys, test_simd\n"
        "test_simd.check_moves(step=1)\n"
        "test_simd.check_fours()\n"
        "pickle.dump(test_simd.predictions(), sys.stdout.buffer)\n"
    )
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=os.environ | target
    )
    np.testing.assert_array_equal(pickle.loads(output), predictions())
