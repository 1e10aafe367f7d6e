"""Draw a member's rows, or whole queries, and its features from its own seed."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Draw(NamedTuple):
    """A member's rows, with repeats, and the sizes of the queries that they form."""

    rows: NDArray[np.int64]
    query_sizes: NDArray[np.int64] | None


class Sampler(NamedTuple):
    """What is drawn from. A unit is a row or, with ``query_ends``, a query."""

    n_units: int
    n_drawn: int
    bootstrap: bool
    # The rows that can be drawn, query by query; None for all rows in order.
    rows: NDArray[np.int64] | None = None
    query_ends: NDArray[np.int64] | None = None
    # Running sum of the units' chances, for members that take no weights.
    chances: NDArray[np.float64] | None = None

    def draw(self, seed: int) -> Draw:
        """Draw one member's sample."""
        rng = np.random.default_rng([seed, 0])
        if self.chances is not None:
            points = np.sort(rng.random(self.n_drawn)) * self.chances[-1]
            units = np.searchsorted(self.chances[:-1], points, side="right")
        else:
            units = np.sort(rng.choice(self.n_units, self.n_drawn, replace=self.bootstrap))
        sizes = None
        if self.query_ends is not None:
            sizes = np.diff(self.query_ends, prepend=0)[units]
            units = np.repeat(self.query_ends[units] - np.cumsum(sizes), sizes)
            units += np.arange(len(units))
        return Draw(units if self.rows is None else self.rows[units], sizes)


def make_sampler(
    n_rows: int,
    max_samples: Any,
    bootstrap: bool,
    weight: NDArray[np.float64] | None,
    weigh_draws: bool,
    queries: NDArray[np.intp] | None,
) -> Sampler:
    """Plan the draws. Rows of weight 0 are never drawn, nor counted in ``max_samples``."""
    rows = None if weight is None or weight.all() else np.flatnonzero(weight)
    n_units, ends, chances = n_rows if rows is None else len(rows), None, None
    if queries is not None:
        rows = np.arange(n_rows) if rows is None else rows
        rows = rows[np.argsort(queries[rows], kind="stable")]
        ends = np.flatnonzero(np.diff(queries[rows], append=-1)) + 1
        n_units = len(ends)
    if weight is not None and weigh_draws:
        if queries is not None or not bootstrap:
            raise ValueError(
                "the estimator's fit takes no sample_weight, so weights could only set each "
                "row's chance in a bootstrap of rows; use another estimator, or drop the weights"
            )
        chances = np.cumsum(weight if rows is None else weight[rows])
    n_drawn = count("max_samples", max_samples, n_units, bootstrap)
    return Sampler(n_units, n_drawn, bootstrap, rows, ends, chances)


def draw_features(seed: int, n_features: int, n_drawn: int, replace: bool) -> NDArray[np.int64]:
    """Draw one member's features, in the order of the table."""
    return np.sort(np.random.default_rng([seed, 1]).choice(n_features, n_drawn, replace=replace))


def count(name: str, value: Any, available: int, replace: bool) -> int:
    """Turn a number or a share of what is available into a number."""
    if value is None:
        return available
    if isinstance(value, Integral):
        if int(value) >= 1 and (replace or int(value) <= available):
            return int(value)
    elif isinstance(value, Real) and 0 < float(value) <= 1:
        return max(1, int(float(value) * available))
    raise ValueError(
        f"{name} must be a share above 0 and at most 1.0, or a count from 1 to {available}; "
        f"got {value!r}"
    )
