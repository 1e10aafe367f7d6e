"""The forward and pruning passes against brute force."""

import numpy as np
import pandas as pd
import pytest
from earth_oracles import backward_elimination, best_step, design, rss
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1

from windfirm import EarthRegressor
from windfirm.earth import runs, shard
from windfirm.earth.fast import ParentQueue
from windfirm.earth.shard import Findings


def problem(seed, n_rows, weights, n_outputs, gaps, levels):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    X[:, 1] = X[:, 1].round(1)
    if levels:
        X[:, 2] = random.permutation(np.arange(n_rows) % levels)
    signal = np.column_stack([abs(X[:, 0]), X[:, 0] * np.maximum(X[:, 1], 0), np.sin(3 * X[:, 2])])
    y = signal @ random.normal(size=(3, n_outputs)) + 0.3 * random.normal(size=(n_rows, n_outputs))
    if gaps:
        hidden = random.random(X.shape) < 0.15
        X[hidden] = np.nan
        y += hidden[:, :1]
    table = pd.DataFrame(X, columns=list("abc"))
    if levels:
        table["c"] = pd.Categorical(X[:, 2], categories=range(levels)).remove_unused_categories()
        X[:, 2] = table["c"].cat.codes.replace(-1, np.nan)
    weight = random.uniform(0.2, 3, n_rows) if weights else np.ones(n_rows)
    return table, X, y, weight, random.uniform(0.5, 2, n_outputs)


def check_steps(table, X, y, weight, output_weight, degree, max_terms, n_jobs=None, **spans):
    spans = {"minspan": 1, "endspan": 1} | spans
    model = EarthRegressor(
        max_degree=degree, max_terms=max_terms, thresh=0, allow_linear=False, n_jobs=n_jobs, **spans
    )
    trace = model.fit(table, y, weight, output_weight).forward_trace_
    y = y * np.sqrt(output_weight / output_weight.sum())
    categorical = [j for j, column in enumerate(model.schema_.columns) if column.levels]
    checked = 0
    for step in range(1, trace.step[-1] + 1):
        before, after = np.searchsorted(trace.step, [step, step + 1])
        if before + 3 <= max_terms:
            best = best_step(trace.terms[:before], X, y, weight, categorical, degree, **spans)
            assert trace.mse[after - 1] * weight.sum() == pytest.approx(best, rel=1e-5)
            checked += 1
    assert checked >= 2


@pytest.mark.parametrize("levels", [0, 5])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("weights", "n_outputs"), [(False, 1), (True, 3)])
def test_each_step_matches_brute_force(weights, n_outputs, gaps, levels):
    check_steps(*problem(1, 50, weights, n_outputs, gaps, levels), degree=3, max_terms=12)


@pytest.mark.interpreted
def test_each_step_matches_brute_force_with_everything_at_once():
    check_steps(*problem(2, 40, True, 2, True, 4), degree=2, max_terms=12)


@pytest.mark.interpreted
@pytest.mark.parametrize("width", [1, 2])
def test_steps_match_brute_force_when_rows_are_summed_in_runs(monkeypatch, width):
    monkeypatch.setattr(runs, "SHORTEST_RUN", 9)
    monkeypatch.setattr(runs, "ROWS_A_LEVEL", 1)
    monkeypatch.setattr(runs, "WAVE", 8)
    assert runs.count_runs(40, 4) == 4
    check_steps(*problem(2, 40, True, 2, True, 4), degree=2, max_terms=12, n_jobs=width)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0, 3]), st.integers(1, 6))
def test_steps_match_brute_force_under_any_spans(seed, gaps, levels, minspan):
    data = problem(seed, 30, True, 1, gaps, levels)
    check_steps(*data, degree=1, max_terms=8, minspan=minspan, endspan=1 + seed % 4)


@pytest.mark.interpreted
@pytest.mark.parametrize("sign", [1, -1])
def test_knot_between_grid_points_is_the_best_allowed_value(sign):
    random = np.random.default_rng(0)
    X = sign * random.lognormal(size=(900, 1))
    y = abs(X - sign * 1.3) + 0.05 * random.normal(size=X.shape)
    model = EarthRegressor(max_terms=3, minspan=2, endspan=3).fit(X, y)
    best = best_step([()], X, y, np.ones(900), [], 1, minspan=2, endspan=3)
    assert model.mse_ * 900 == pytest.approx(best, rel=1e-9)


def test_knot_is_the_very_row_of_a_clean_kink():
    x = np.random.default_rng(0).random(40_000)
    kink = np.sort(x)[12_345]
    model = EarthRegressor(minspan=1, max_terms=3).fit(x[:, None], abs(x - kink))
    assert model.basis_[1][0].knot == kink


@pytest.mark.interpreted
def test_many_levels_are_split_where_their_effects_split():
    random = np.random.default_rng(0)
    level = random.integers(12, size=300)
    high = np.isin(level, [1, 4, 7, 10])
    y = np.column_stack([high, -2.0 * high]) + 0.1 * random.normal(size=(300, 2))
    model = EarthRegressor().fit(pd.DataFrame({"c": [chr(97 + i) for i in level]}), y)
    assert [term[0].levels for term in model.basis_[1:]] == [(1, 4, 7, 10)]


@pytest.mark.interpreted
def test_pruning_matches_brute_force():
    _, X, y, weight, _ = problem(3, 60, True, 2, True, 0)
    model = EarthRegressor(max_degree=2, max_terms=12, thresh=0).fit(X, y, weight)
    root = np.sqrt(weight)[:, None]
    order, sums = backward_elimination(design(model.forward_trace_.terms, X) * root, y * root)
    trace, sizes = model.pruning_trace_, np.arange(1, len(order) + 1)
    mse = np.array(sums) / weight.sum() / 2
    gcv = mse / (1 - (sizes + 3 * (sizes - 1) / 2) / 60) ** 2
    assert trace.order.tolist() == order
    np.testing.assert_allclose([trace.mse, trace.gcv], [mse, gcv])
    assert len(model.basis_) == trace.selected == gcv.argmin() + 1
    np.testing.assert_allclose([model.gcv_, model.grsq_], [gcv.min(), 1 - gcv.min() / gcv[0]])
    expected = np.linalg.lstsq(design(model.basis_, X) * root, y * root)[0]
    np.testing.assert_allclose(model.coef_, expected.T, rtol=1e-7)


def test_a_long_pass_keeps_its_basis_accurate():
    random = np.random.default_rng(0)
    x = random.random((40_000, 1))
    y = np.sin(40 * x[:, 0]) + 0.01 * random.normal(size=len(x))
    model = EarthRegressor(max_terms=80, thresh=0).fit(x, y)
    assert model.rsq_ > 0.999
    assert model.mse_ * len(x) == pytest.approx(rss(design(model.basis_, x), y), rel=1e-6)


@pytest.mark.parametrize("use_fast", [False, True])
@pytest.mark.parametrize("cache_bytes", [1, 60_000])
def test_model_does_not_depend_on_the_memory_for_caches(monkeypatch, cache_bytes, use_fast):
    table, _, y, weight, _ = problem(4, 700, True, 2, True, 10)
    model = EarthRegressor(max_degree=3, max_terms=25, thresh=0, use_fast=use_fast, fast_K=4)
    expected = model.fit(table, y, weight).basis_, model.coef_.tobytes()
    monkeypatch.setattr(shard, "CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(shard, "_CALL_CELLS", 1)
    assert (model.fit(table, y, weight).basis_, model.coef_.tobytes()) == expected


def test_categories_outgrow_their_first_caches():
    random = np.random.default_rng(0)
    codes = random.integers(6, size=(1500, 30))
    table = pd.DataFrame(codes.astype(str)).add_prefix("c")
    y = random.normal(size=(30, 6))[np.arange(30), codes].sum(axis=1)
    model = EarthRegressor(thresh=0).fit(table, y)
    assert len(model.basis_) > 64
    np.testing.assert_allclose(model.predict(table), y, atol=1e-4)


def test_fastmars_with_a_long_queue_is_the_full_search():
    X, y = make_friedman1(400, noise=0.5, random_state=0)
    full = EarthRegressor(max_degree=3, max_terms=31).fit(X, y)
    fast = EarthRegressor(max_degree=3, max_terms=31, use_fast=True, fast_K=1000).fit(X, y)
    assert fast.forward_trace_.terms == full.forward_trace_.terms


@pytest.mark.parametrize(("fast_K", "fast_h"), [(1, 1), (5, 1), (5, 4)])
def test_fastmars_searches_less_and_fits_almost_as_well(monkeypatch, fast_K, fast_h):
    pairs, search = [], shard.Shard.search

    def counted(self, basis, numbers, parents, wanted, spread):
        pairs.append(wanted.sum())
        return search(self, basis, numbers, parents, wanted, spread)

    monkeypatch.setattr(shard.Shard, "search", counted)
    X, y = make_friedman1(500, noise=0.5, random_state=0)
    model = EarthRegressor(max_degree=3, max_terms=41, thresh=0, n_jobs=1)
    full, full_pairs = model.fit(X, y).rsq_, sum(pairs)
    model.set_params(use_fast=True, fast_K=fast_K, fast_h=fast_h).fit(X, y)
    assert sum(pairs) - full_pairs < full_pairs / 2
    assert model.rsq_ > full - 0.03


def test_a_waiting_parent_ages_to_the_front_of_the_queue():
    def found(*gains):
        return [Findings(np.array(gains), np.full(len(gains), 7), None)]

    queue = ParentQueue(length=1, interval=3)
    assert queue.record([0, 1], found(9.0, 1.0))
    asked = []
    for _ in range(4):
        asked += queue.next()
        parent = asked[-1][0]
        assert not queue.record([parent], found([9.0, 1.0][parent]))
    # The better parent leads by one place, so the other passes it after waiting two steps.
    # Within three steps of a search over all features, only the best one is tried.
    assert asked == [(0, 7), (0, 7), (1, -1), (0, -1)]
