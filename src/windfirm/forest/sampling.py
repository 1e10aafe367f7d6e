"""Draw the rows of each tree."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.jit import OutMatrix, OutVector, Vector, inline, kernel
from windfirm.simd.chance import share_at

MOST_ROWS = 2**28


class Sampling(NamedTuple):
    """How trees draw rows. As in scikit-learn, a bootstrap draws them in proportion to weight."""

    n_rows: int
    size: int
    replace: bool
    weight: Any  # or None; a bootstrap holds the running total

    @property
    def takes_all(self) -> bool:
        """Whether every tree has every row once."""
        return not self.replace and self.size == self.n_rows

    @property
    def is_small(self) -> bool:
        """Whether a tree sees so few rows that it gathers and prepares its own."""
        return 4 * self.size <= self.n_rows


def choose_sampling(
    n_rows: int, max_samples: Any, bootstrap: bool, weight: NDArray[np.float64] | None
) -> Sampling:
    """Resolve `max_samples`. In a bootstrap, a fraction is one of the total weight."""
    available = n_rows if bootstrap or weight is None else int(np.count_nonzero(weight))
    if bootstrap and weight is not None:
        weight = np.cumsum(weight)
    if max_samples is None or isinstance(max_samples, Integral):
        size = available if max_samples is None else int(max_samples)
    elif bootstrap and weight is not None:
        size = int(max_samples * weight[-1])
        if size < min(10, int(max_samples * n_rows)):
            raise ValueError(
                f"max_samples={max_samples} of a total weight of {weight[-1]:.3g} is only {size} "
                "rows; scale the weights to a mean of 1, or give max_samples as a number of rows"
            )
    else:
        size = int(max_samples * available)
    if not bootstrap and size > available:
        raise ValueError(
            f"max_samples={max_samples} is more than the {available} rows that can be drawn "
            "without replacement; lower it or set bootstrap=True"
        )
    if size > MOST_ROWS:
        raise ValueError(
            f"a tree would draw {size:,} rows, and can take {MOST_ROWS:,}; lower max_samples"
        )
    return Sampling(n_rows, max(size, 1), bootstrap, weight)


def generator(seed: int) -> np.random.Generator:
    """Return the source of a tree's rows and of its order of levels."""
    return np.random.Generator(np.random.SFC64(int(seed)))


def draw_rows(sampling: Sampling, seed: int) -> NDArray[np.intp]:
    """Return the rows that the tree with this seed draws, with repeats."""
    n_rows, size, replace, weight = sampling
    if replace and weight is None:
        rows = np.empty(size, np.intp)
        _bootstrap(np.uint64(seed), n_rows, rows)
        return rows
    random = generator(seed)
    if replace:
        # Sorted draws search the running total in the order of memory.
        return np.searchsorted(weight, (1 - np.sort(random.random(size))) * weight[-1])
    if weight is None or weight.all():
        return random.choice(n_rows, size, replace=False, shuffle=False)
    return random.choice(np.flatnonzero(weight), size, replace=False, shuffle=False)


@kernel
def _bootstrap(seed: np.uint64, n_rows: int, rows: OutVector[np.intp]) -> None:
    for i in range(len(rows)):
        rows[i] = _drawn_row(seed, i, n_rows)


@inline
def _drawn_row(seed: np.uint64, turn: int, n_rows: int) -> int:
    # The tree's splits start from the seed itself.
    return int(share_at(~seed, turn) * n_rows)


def count_draws(sampling: Sampling, seeds: NDArray[np.uint64]) -> NDArray[np.float32]:
    """Return how often each tree draws each row, in a bootstrap without weights."""
    counts = np.zeros((len(seeds), sampling.n_rows), np.float32)
    _count_draws(seeds, sampling.size, counts)
    return counts


@kernel
def _count_draws(seeds: Vector[np.uint64], size: int, counts: OutMatrix[np.float32]) -> None:
    for tree in range(len(seeds)):
        seed, own = seeds[tree], counts[tree]
        for i in range(size):
            own[np.uint64(_drawn_row(seed, i, len(own)))] += np.float32(1)


def all_weights(sampling: Sampling, seed: int) -> Any:
    """Return the weight of every row in a tree."""
    if sampling.takes_all:
        return np.ones(sampling.n_rows, np.int8) if sampling.weight is None else sampling.weight
    counts = np.bincount(draw_rows(sampling, seed), minlength=sampling.n_rows)
    return counts if sampling.replace or sampling.weight is None else counts * sampling.weight


def drawn_weights(sampling: Sampling, seed: int) -> tuple[NDArray[np.intp], Any]:
    """Return a tree's distinct rows in order, and their weights."""
    rows, counts = np.unique(draw_rows(sampling, seed), return_counts=True)
    return rows, counts if sampling.replace or sampling.weight is None else sampling.weight[rows]
