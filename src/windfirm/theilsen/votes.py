"""Solve the subsets of one pool of rows, and take the spatial median of their slopes."""

import bisect
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from windfirm.data import Block
from windfirm.median.search import Median, find_median, sample_size
from windfirm.median.weighted import spread_evenly
from windfirm.runtime import Executor, Ref
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import INTERCEPT, Terms
from windfirm.theilsen.design import in_chunks
from windfirm.theilsen.planes import solve_combinations
from windfirm.theilsen.sampling import Pool, solve_draws

VOTE_BLOCK_CELLS = 1 << 18
# Up to this many enumerated planes, the search starts from all of them, so that the order of
# the rows does not show in the result.
MOST_STARTING_PLANES = 20_000


class Plan(NamedTuple):
    """Which subsets vote, and how closely their median is found."""

    size: int
    n_subsets: int
    enumerated: bool
    tol: float
    max_iter: int


class Batch(NamedTuple):
    """Subsets that one task solves: consecutive ranks from `start`, or draws seeded by it."""

    start: int
    n_subsets: int


def solve_batch(batch: Batch, pool: Pool, plan: Plan) -> tuple[Floats, Floats]:
    """Return the planes by term, and the logarithms of their weights if they were enumerated."""
    planes = np.empty((pool.rows.shape[1] - 1, batch.n_subsets))
    if not plan.enumerated:
        solved = solve_draws(pool, plan.size, np.array([batch.start], dtype=np.uint64), planes)
        return planes[:, :solved], np.empty(0)
    rows, votes = pool.rows, np.empty(batch.n_subsets)
    if plan.size > len(planes):
        rows = rows * np.sqrt(pool.weight)[:, None]
    first = _unrank(batch.start, len(rows), plan.size)
    solved = solve_combinations(rows, np.log(pool.weight), first, planes, votes)
    return planes[:, :solved], votes[:solved]


def pool_of(rows: Floats, weight: Floats | None, n_drawn: int) -> Pool:
    """Wrap a design matrix by row; rows past `n_drawn` serve only to supply a missing direction.

    Drawing rows by weight weights a subset by the product of theirs.
    """
    weight = np.ones(len(rows)) if weight is None else weight / weight.mean()
    tickets = np.arange(n_drawn if n_drawn < len(rows) else 0, dtype=np.int32)
    if weight.min() < weight.max():
        tickets = spread_evenly(weight[:n_drawn], max(1 << 14, 4 * n_drawn)).astype(np.int32)
    mostly_zero = (rows[:: 1 + len(rows) // 64, :-1] == 0).mean(axis=0) > 0.7
    users = [
        np.flatnonzero(rows[:, j]) if rare else tickets[:0] for j, rare in enumerate(mostly_zero)
    ]
    first_user = np.cumsum([0, *map(len, users)])
    return Pool(rows, weight, tickets, first_user, np.concatenate(users, dtype=np.int32))


def make_pool(block: Block, terms: Terms, n_drawn: int) -> Pool:
    """Build the pool of some rows of the data."""
    rows = np.empty((len(block.y), len(terms.centre)))
    for chunk, columns in in_chunks(block._replace(start=0), terms):
        rows[chunk.start : chunk.start + len(chunk.y)] = columns.T
    return pool_of(rows, block.weight, n_drawn)


def vote(executor: Executor, pool: Ref[Pool], terms: Terms, plan: Plan, seed: int) -> Median | None:
    """Return the median slopes, or None if every subset was singular. Releases `pool`."""
    work = plan.size * len(terms.centre) ** 2
    step = max(min(4096, 2**26 // work), min(256, 2**33 // work), 8) // 8 * 8
    firsts = range(0, plan.n_subsets, step)
    seeds = np.random.SeedSequence(seed).generate_state(len(firsts), np.uint64).tolist()
    batches = [
        Batch(first if plan.enumerated else own_seed, min(step, plan.n_subsets - first))
        for first, own_seed in zip(firsts, seeds, strict=True)
    ]
    solved = executor.map(solve_batch, batches, pool, plan, label="subsets")
    executor.release(pool)
    blocks = _ballots(solved, skip=int(terms.feature[0] == INTERCEPT))
    if not blocks:
        return None
    mass = sum(len(b.X) if b.weight is None else b.weight.sum() for b in blocks)
    n_sampled = MOST_STARTING_PLANES if plan.enumerated else sample_size(len(terms.feature))
    stride = 1 + sum(len(block.X) for block in blocks) // n_sampled
    sample = np.concatenate([block.X[::stride] for block in blocks])
    refs = [executor.share(block) for block in blocks]
    found = find_median(executor, refs, mass, sample, None, plan.tol, plan.max_iter)
    executor.release(*refs)
    return found


def _ballots(solved: list[tuple[Floats, Floats]], skip: int) -> list[Block]:
    """Group the batches' slopes into blocks, emptying `solved` so that they are held once."""
    heaviest = max(votes.max(initial=-np.inf) for _, votes in solved)
    step = max(1, VOTE_BLOCK_CELLS // max(1, *(planes.size for planes, _ in solved)))
    blocks = []
    while solved:
        planes, votes = zip(*solved[:step], strict=True)
        del solved[:step]
        slopes = np.hstack(planes)[skip:] if step > 1 else planes[0][skip:]
        weight = np.exp(np.concatenate(votes) - heaviest)
        if slopes.size:
            blocks.append(Block(slopes.T, None, weight if len(weight) else None))
    return blocks


def _unrank(rank: int, n_rows: int, size: int) -> Any:
    """Return the subset that has this rank in colexicographic order."""
    subset = np.arange(size)
    for i in range(size, 0, -1):
        if not rank:
            break
        n_rows = bisect.bisect_right(range(n_rows), rank, key=functools.partial(_choose, i)) - 1
        subset[i - 1] = n_rows
        rank -= math.comb(n_rows, i)
    return subset


def _choose(size: int, n_rows: int) -> int:
    return math.comb(n_rows, size)
