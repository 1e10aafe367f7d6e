"""Draw the rows of each tree."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.jit import OutMatrix, OutVector, Vector, inline, kernel
from windfirm.simd.chance import share_at

MOST_ROWS = 2**28
PIECE = 1 << 15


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
    def factors(self) -> Any:
        """The weights that multiply a tree's counts of rows, or None."""
        return None if self.replace else self.weight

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


def draw_rows(sampling: Sampling, seed: int) -> Iterator[NDArray[np.intp]]:
    """Yield the rows that the tree with this seed draws, with repeats, a piece at a time."""
    n_rows, size, replace, weight = sampling
    if not replace:
        choices = n_rows if weight is None or weight.all() else np.flatnonzero(weight)
        yield generator(seed).choice(choices, size, replace=False, shuffle=False)
        return
    for start in range(0, size, PIECE):
        shares = np.empty(min(PIECE, size - start))
        _draw_shares(np.uint64(seed), start, shares)
        if weight is None:
            yield (shares * n_rows).astype(np.intp)
        else:
            # Sorted draws search the running total in the order of memory.
            yield np.searchsorted(weight, (1 - np.sort(shares)) * weight[-1])


@kernel
def _draw_shares(seed: np.uint64, start: int, shares: OutVector[np.float64]) -> None:
    for i in range(len(shares)):
        shares[i] = _share(seed, start + i)


@inline
def _share(seed: np.uint64, turn: int) -> float:
    # The tree's splits start from the seed itself.
    return share_at(~seed, turn)


def count_draws(sampling: Sampling, seeds: NDArray[np.uint64], counts: NDArray[np.float32]) -> None:
    """Write how often each tree draws each row."""
    counts.fill(sampling.takes_all)
    if sampling.replace and sampling.weight is None:
        _count_bootstraps(seeds, sampling.size, counts)
    elif not sampling.takes_all:
        for seed, own in zip(seeds.tolist(), counts, strict=True):
            for rows in draw_rows(sampling, seed):
                np.add.at(own, rows, np.float32(1))


@kernel
def _count_bootstraps(seeds: Vector[np.uint64], size: int, counts: OutMatrix[np.float32]) -> None:
    for tree in range(len(seeds)):
        seed, own = seeds[tree], counts[tree]
        for i in range(size):
            own[np.uint64(_share(seed, i) * len(own))] += np.float32(1)


def distinct_rows(sampling: Sampling, seed: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a tree's rows in order, and how often it draws each."""
    return np.unique(np.concatenate(list(draw_rows(sampling, seed))), return_counts=True)
