"""The classical estimator for several terms: the spatial median of subsets' slopes."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np

from windfirm.data import Block, Dataset
from windfirm.median.lanes import Floats
from windfirm.median.search import Median, find_median, sample_size
from windfirm.median.weighted import median, spread_evenly
from windfirm.runtime import Executor, Ref, open_executor
from windfirm.runtime.executor import in_order
from windfirm.theilsen.columns import INTERCEPT, Terms
from windfirm.theilsen.design import Design, Rows, count_rows, draw_rows, in_chunks
from windfirm.theilsen.planes import solve_combinations
from windfirm.theilsen.sampling import Pool, solve_draws

FEWEST_SUBSETS = 10_000
SUBSETS_A_ROW = 10
# The default stays below this many subsets times the cube of their size.
MOST_WORK = 2e11
# Rows of more cells than this are dealt at random into pools of half as many.
POOL_CELLS = 1 << 21
POOL_ROWS_A_TERM = 32
VOTE_BLOCK_CELLS = 1 << 18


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


def plan_subsets(n_rows: int, size: int, most: int | None, tol: float, max_iter: int) -> Plan:
    """Take all subsets if there are at most `most`, and otherwise that many at random."""
    if most is None:
        most = max(FEWEST_SUBSETS, min(SUBSETS_A_ROW * n_rows, int(MOST_WORK / size**3)))
    smaller = min(size, n_rows - size)
    # There are at least 2 ** smaller subsets, and counting them all exactly could take minutes.
    enumerated = smaller <= most.bit_length() and math.comb(n_rows, smaller) <= most
    return Plan(size, math.comb(n_rows, smaller) if enumerated else most, enumerated, tol, max_iter)


def median_of_subsets(
    data: Dataset, design: Design, plan: Plan, rng: np.random.Generator
) -> Median | None:
    """Return the median slopes in the design's units, or None if every subset was singular."""
    executor, terms = data.executor, design.terms
    n_rows = min(count_rows(data), 4 * plan.size * plan.n_subsets)
    pool_rows = max(POOL_CELLS // len(terms.centre), 2 * POOL_ROWS_A_TERM * plan.size)
    rows = draw_rows(data, n_rows, rng)
    seed = int(rng.integers(2**63))
    if plan.enumerated or n_rows <= pool_rows:
        rows = _with_rare_rows(rows, design, n_rows / count_rows(data))
        block = data.whole() if n_rows == data.n_rows and not executor.remote else data.take(rows)
        return _vote(executor, executor.keep(_make_pool, block, terms), terms, plan, seed)

    n_pools = min(plan.n_subsets, -(-2 * n_rows // pool_rows))
    rng.shuffle(rows)
    share = n_rows / n_pools / count_rows(data)

    def deal(number: int) -> Ref[Block]:
        return data.take(_with_rare_rows(rows[number::n_pools], design, share))

    arguments = (n_pools, terms, plan, seed)
    found = executor.stream(
        _vote_alone,
        range(n_pools),
        *arguments,
        label="pools of subsets",
        supply=deal,
        window=2 * executor.width,
    )
    return _average([result for result in in_order(found) if result])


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


def pool_of(rows: Floats, weight: Floats | None) -> Pool:
    """Wrap a design matrix by row. Drawing rows by weight weights a subset by their product."""
    tickets = np.empty(0, dtype=np.int32)
    if weight is None or weight.min() == weight.max():
        weight = np.ones(len(rows))
    else:
        tickets = spread_evenly(weight, max(1 << 14, 4 * len(rows))).astype(np.int32)
        weight = weight / weight.mean()
    mostly_zero = (rows[:: 1 + len(rows) // 64, :-1] == 0).mean(axis=0) > 0.7
    users = [
        np.flatnonzero(rows[:, j]) if rare else tickets[:0] for j, rare in enumerate(mostly_zero)
    ]
    first_user = np.cumsum([0, *map(len, users)])
    return Pool(rows, weight, tickets, first_user, np.concatenate(users, dtype=np.int32))


def _make_pool(block: Block, terms: Terms) -> Pool:
    rows = np.empty((len(block.y), len(terms.centre)))
    for chunk, columns in in_chunks(block._replace(start=0), terms):
        rows[chunk.start : chunk.start + len(chunk.y)] = columns.T
    return pool_of(rows, block.weight)


def _with_rare_rows(rows: Rows, design: Design, share: float) -> Rows:
    """Add the suppliers of each direction that a `share` of the data is likely to be short of."""
    rare = [found for found in design.suppliers if share < 1 and len(found) * share < 8]
    return np.unique(np.concatenate([rows, *rare])) if rare else np.sort(rows)


def _vote(
    executor: Executor, pool: Ref[Pool], terms: Terms, plan: Plan, seed: int
) -> Median | None:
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
    # Starting from all of the enumerated planes keeps the order of the rows out of the result.
    n_sampled = 2 * FEWEST_SUBSETS if plan.enumerated else sample_size(len(terms.feature))
    stride = 1 + sum(len(block.X) for block in blocks) // n_sampled
    sample = np.concatenate([block.X[::stride] for block in blocks])
    refs = [executor.share(block) for block in blocks]
    found = find_median(executor, refs, mass, sample, None, plan.tol, plan.max_iter)
    executor.release(*refs)
    return found


def _vote_alone(
    number: int, block: Block, n_pools: int, terms: Terms, plan: Plan, seed: int
) -> Median | None:
    plan = plan._replace(n_subsets=len(range(number, plan.n_subsets, n_pools)))
    with open_executor(1, local=True) as executor:
        return _vote(executor, executor.share(_make_pool(block, terms)), terms, plan, seed + number)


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


def _average(medians: list[Median]) -> Median | None:
    """Average the pools' medians, pulling in those that a rare column sent astray."""
    if not medians:
        return None
    slopes = np.array([found.position for found in medians]).T.copy()
    centre = median(slopes)[:, None]
    reach = 5 * median(np.abs(slopes - centre))[:, None]
    position = np.clip(slopes, centre - reach, centre + reach).mean(axis=1)
    passes = max(found.passes for found in medians)
    return Median(position, passes, all(found.converged for found in medians))


def _unrank(rank: int, n_rows: int, size: int) -> Any:
    """Return the subset that has this rank in colexicographic order."""
    subset = np.arange(size)
    for i in range(size, 0, -1):
        if not rank:
            break
        n_rows = bisect.bisect_right(range(n_rows), rank, key=lambda row: math.comb(row, i)) - 1
        subset[i - 1] = n_rows
        rank -= math.comb(n_rows, i)
    return subset
