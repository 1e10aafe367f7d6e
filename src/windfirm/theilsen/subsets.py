"""The classical estimator for several terms: choose the subsets, and the rows that they use."""

import math
from typing import NamedTuple

import numpy as np

from windfirm.data import Block, Dataset
from windfirm.median.search import Median
from windfirm.median.weighted import median
from windfirm.runtime import Ref, open_executor
from windfirm.runtime.executor import in_order
from windfirm.theilsen.columns import Terms
from windfirm.theilsen.design import Design, Rows, count_rows, draw_rows
from windfirm.theilsen.votes import Plan, Pool, make_pool, vote

FEWEST_SUBSETS = 10_000
SUBSETS_A_ROW = 10
# The default stays below this many subsets times the cube of their size.
MOST_WORK = 2e11
ROWS_A_SUBSET = 10
# Rows of more cells than this are dealt at random into pools of at most half as many. Each pool
# has its own median, so that no worker holds all rows, or all planes.
POOL_CELLS = 1 << 21
FEWEST_POOLS = 24
POOL_ROWS_A_TERM = 32
# More planes than this are never gathered: each round of them has its own median, where it is made.
MOST_PLANE_CELLS = 1 << 23
ROUND_CELLS = 1 << 19
ROUND_SUBSETS_A_TERM = 8


class Hand(NamedTuple):
    """One pool's share of the rows and of the subsets."""

    number: int
    n_rows: int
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
    # Past this, more rows add little to the precision that so many subsets can reach.
    enough = max(ROWS_A_SUBSET * plan.n_subsets, POOL_ROWS_A_TERM * plan.size)
    rows = draw_rows(data, enough, rng)
    seed = int(rng.integers(2**63))
    n_pools = _count_pools(len(rows), len(terms.centre), plan)
    share = len(rows) / n_pools / count_rows(data)
    if n_pools == 1:
        at_hand = len(rows) == data.n_rows and not executor.remote
        block = data.parts(1)[0] if at_hand else data.take(_with_rare_rows(rows, design, share))
        pool = executor.keep(make_pool, block, terms, len(rows))
        if plan.enumerated or plan.n_subsets * plan.size <= MOST_PLANE_CELLS:
            return vote(executor, pool, terms, plan, seed)
        in_round = max(ROUND_CELLS // plan.size, ROUND_SUBSETS_A_TERM * plan.size)
        hands = _hands(len(rows), plan, max(1, plan.n_subsets // in_round))
        return _average(
            executor.map(_vote_in, hands, pool, terms, plan, seed, label="rounds of subsets")
        )

    # Each full turn of dealing starts at a random pool, which is far quicker than a shuffle.
    shifts = np.append(rng.integers(n_pools, size=len(rows) // n_pools), 0)

    def deal(hand: Hand) -> Ref[Block]:
        places = np.arange(hand.n_rows) * n_pools + (hand.number + shifts[: hand.n_rows]) % n_pools
        return data.take(_with_rare_rows(rows[places], design, share))

    found = executor.stream(
        _vote_alone,
        _hands(len(rows), plan, n_pools),
        terms,
        plan,
        seed,
        label="pools of subsets",
        supply=deal,
        window=2 * executor.width,
    )
    return _average(in_order(found))


def _hands(n_rows: int, plan: Plan, count: int) -> list[Hand]:
    return [
        Hand(i, len(range(i, n_rows, count)), len(range(i, plan.n_subsets, count)))
        for i in range(count)
    ]


def _count_pools(n_rows: int, width: int, plan: Plan) -> int:
    if plan.enumerated or n_rows * width <= POOL_CELLS:
        return 1
    wanted = max(FEWEST_POOLS, 2 * n_rows * width // POOL_CELLS)
    # Each pool needs enough rows and subsets for a sound median of its own.
    return max(1, min(wanted, min(n_rows // POOL_ROWS_A_TERM, plan.n_subsets // 4) // plan.size))


def _with_rare_rows(rows: Rows, design: Design, share: float) -> Rows:
    """Add the suppliers of each direction that a `share` of the data is likely to be short of."""
    rare = [found for found in design.suppliers if share < 1 and len(found) * share < 8]
    return np.append(rows, np.setdiff1d(np.concatenate(rare), rows)) if rare else rows


def _vote_alone(hand: Hand, block: Block, terms: Terms, plan: Plan, seed: int) -> Median | None:
    return _vote_in(hand, make_pool(block, terms, hand.n_rows), terms, plan, seed)


def _vote_in(hand: Hand, pool: Pool, terms: Terms, plan: Plan, seed: int) -> Median | None:
    with open_executor(1, local=True) as executor:
        own = plan._replace(n_subsets=hand.n_subsets)
        return vote(executor, executor.share(pool), terms, own, seed + hand.number)


def _average(results: list[Median | None]) -> Median | None:
    """Average the medians, pulling in those that a rare column sent astray."""
    if not (medians := [found for found in results if found]):
        return None
    slopes = np.array([found.position for found in medians]).T.copy()
    centre = median(slopes)[:, None]
    reach = 5 * median(np.abs(slopes - centre))[:, None]
    position = np.clip(slopes, centre - reach, centre + reach).mean(axis=1)
    passes = max(found.passes for found in medians)
    return Median(position, passes, all(found.converged for found in medians))
