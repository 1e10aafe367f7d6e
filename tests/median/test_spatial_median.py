"""The spatial median against known positions and its condition of optimality."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from windfirm import spatial_median
from windfirm.median.gram import solve_gram
from windfirm.median.weighted import median

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

TRIANGLE = np.array([[0, 0], [2, 0], [1, 3]])
FERMAT_POINT = np.array([1, 3**-0.5])


@pytest.fixture(params=[pytest.param("local", marks=pytest.mark.interpreted), "cluster"])
def place(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")


def unbalanced_pull(points, position, weight=None):
    """The length of the least subgradient of the mean distance, which is 0 at the median."""
    weight = np.ones(len(points)) if weight is None else weight
    offsets = points - position
    distance = np.linalg.norm(offsets, axis=1)
    apart = distance > 0
    pull = (weight[apart] / distance[apart]) @ offsets[apart]
    return max(0, np.linalg.norm(pull) - weight[~apart].sum()) / weight.sum()


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([[0, 0]] * 3 + [[1, 0], [0, 1]], [0, 0]),
        ([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], [0, 0]),
        ([[0.1, 7]], [0.1, 7]),
        ([[0.1, 7]] * 4, [0.1, 7]),
        ([[t, 3 * t] for t in (0, 1, 2, 30, 400)], [2, 6]),
        ([[0.1, 0.2], [10, -1], [-10, -1.5], [0.3, 9]], [0.1, 0.2]),
        ([[3], [1], [20]], [3]),
    ],
)
def test_a_median_that_is_a_point_is_found_exactly(points, expected, place):
    assert_array_equal(spatial_median(points), expected)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9), (1e-250, 0), (1e250, 0)]
)
def test_the_median_of_a_triangle_follows_its_units(scale, shift, place):
    found = spatial_median(TRIANGLE * scale + shift)
    assert_allclose((found - shift) / scale, FERMAT_POINT, atol=2e-7 if shift else 1e-8)


def test_integer_weights_equal_repeated_points(place):
    rng = np.random.default_rng(0)
    points, weight = rng.exponential(size=(30, 3)), rng.integers(0, 4, 30)
    assert_allclose(spatial_median(points, weight), spatial_median(points.repeat(weight, 0)), 1e-8)


def make_cloud(kind, n, width):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, width))
    return {
        "normal": lambda: points,
        "skewed": lambda: np.exp(2 * points),
        "heavy": lambda: points / rng.normal(size=(n, 1)),
        "stretched": lambda: points * np.geomspace(1, 1e-3, width),
        "two clusters": lambda: points + 30 * (np.arange(n) < 0.45 * n)[:, None],
        "lattice": lambda: points.round(),
        "atom": lambda: np.where(np.arange(n)[:, None] % 3 == 0, 0.3, points),
    }[kind]()


@pytest.mark.parametrize("width", [2, 11, 40])
@pytest.mark.parametrize(
    "kind", ["normal", "skewed", "heavy", "stretched", "two clusters", "lattice", "atom"]
)
def test_few_passes_reach_the_optimum(kind, width):
    points = make_cloud(kind, 5000, width)
    found = spatial_median(points, max_iter=12 if width < 40 else 25)
    assert unbalanced_pull(points, found) < 2e-8


@pytest.mark.interpreted
def test_high_dimensions_reach_the_optimum():
    points = make_cloud("skewed", 12, 35)
    assert unbalanced_pull(points, spatial_median(points)) < 2e-8


@pytest.mark.parametrize("width", [1, 3, 40])
def test_many_points_on_a_line_give_the_middle_one(width):
    along = np.random.default_rng(0).exponential(size=9001)
    direction = np.arange(1, width + 1)
    assert_array_equal(spatial_median(along[:, None] * direction), np.median(along) * direction)


@given(st.lists(st.tuples(*[st.integers(-3, 3)] * 2, st.integers(1, 5)), min_size=1, max_size=12))
def test_tied_and_weighted_points_reach_the_optimum(rows):
    table = np.array(rows, dtype=float)
    points, weight = table[:, :2], table[:, 2]
    assert unbalanced_pull(points, spatial_median(points, weight), weight) < 2e-8


def test_an_outlier_pulls_no_harder_for_being_farther():
    near, far = ([*TRIANGLE, [size, 0]] for size in (1e12, 1e300))
    assert_allclose(spatial_median(far), spatial_median(near), 1e-7)


def test_layouts_and_tables_give_one_answer():
    points = make_cloud("skewed", 3001, 5).astype(np.float32)
    forms = [np.asfortranarray(points, np.float64), points, pd.DataFrame(points)]
    for form in [*forms, np.repeat(points.astype(float), 2, 1)[:, ::2]]:
        assert_array_equal(spatial_median(form), spatial_median(points.astype(float)))


def test_threads_workers_and_chunks_give_one_answer(everywhere):
    points = make_cloud("skewed", 200_000, 11)
    weight = np.arange(len(points)) % 3 * 1.0
    first, *others = everywhere(lambda n_jobs: spatial_median(points, weight, n_jobs=n_jobs))
    assert unbalanced_pull(points, first, weight) < 2e-8
    lazy = spatial_median(da.from_array(points, (77_777, 4)), da.from_array(weight, 50_000))
    for other in [*others, lazy]:
        assert_array_equal(other, first)


def test_a_dask_array_on_a_cluster_gives_the_local_answer(cluster):
    points = make_cloud("heavy", 5000, 3)
    assert_array_equal(spatial_median(da.from_array(points, 1200)), spatial_median(points))


@pytest.mark.parametrize("max_iter", [0, 1])
def test_too_few_passes_warn(max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        assert np.isfinite(spatial_median(make_cloud("skewed", 50, 2), max_iter=max_iter)).all()


def test_no_tolerance_stops_at_rounding_error():
    assert_allclose(spatial_median(TRIANGLE, tol=0), FERMAT_POINT, 1e-13)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, np.nan]], {}, "'x1' has missing values"),
        ([[np.inf, 0]], {}, "'x0' holds infinity"),
        (np.where(np.arange(900_000).reshape(-1, 3) == 4, np.nan, 1), {}, "'x1' has missing"),
        (pd.DataFrame({"town": ["a", "b"]}), {}, "'town' holds text"),
        (TRIANGLE, {"sample_weight": [1, -1, 1]}, "negative"),
        (TRIANGLE, {"tol": -1}, "tol must be"),
        (TRIANGLE, {"max_iter": 1.5}, "max_iter must be"),
    ],
)
def test_bad_input_is_refused(points, options, message):
    with pytest.raises(ValueError, match=message):
        spatial_median(points, **options)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4)), min_size=1, max_size=12))
def test_a_weighted_median_is_the_median_of_the_repeats(rows):
    values, weight = np.array(rows).T
    expected = np.median(values.repeat(weight))
    assert median(1.0 * values, 0.1 * weight) == median(1.0 * values.repeat(weight)) == expected


@pytest.mark.interpreted
def test_a_gram_system_is_solved_as_by_lapack():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(40, 19)), rng.normal(size=40)
    design[:, 4] = 0
    found = solve_gram(np.tril(design.T @ design), design.T @ y)
    assert_allclose(found, np.linalg.lstsq(design, y)[0], atol=1e-12)


@pytest.mark.parametrize("max_iter", [0, 100])
@pytest.mark.parametrize("row", [0, 1, 5001, 300_002])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing values"), (-np.inf, "infinity")])
def test_one_bad_value_anywhere_is_named(value, message, row, max_iter):
    points = np.random.default_rng(0).normal(size=(300_003, 2))
    points[row, 1] = value
    with pytest.raises(ValueError, match=f"column 'x1' .* {message}"):
        spatial_median(points, max_iter=max_iter)
