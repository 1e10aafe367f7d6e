"""Draw random subsets that are not singular, and solve them.

Plain draws are solved in lanes. Where those are singular, as with dummies, a subset is built
from rows that each raise its rank.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel, routine
from windfirm.median.lanes import LANES, Floats
from windfirm.theilsen.planes import allocate, solve_lanes

# A row raises the rank when more than this share of it is new.
NEW = 1e-9
# Rejections in a row after which rows come from the lists of suppliers.
PATIENCE = 8
LISTED_SUPPLIERS = 512


class Pool(NamedTuple):
    """The rows that subsets are drawn from."""

    rows: Matrix[np.float64]  # the design matrix by row, with the target last
    weight: Vector[np.float64]
    tickets: Vector[np.int32]  # each row, as often as its weight says; empty for equal weights


class Family(NamedTuple):
    """The planes through the rows chosen so far: `basis[:, 0]` plus any sum of other columns."""

    basis: Floats
    free_term: Any  # the term that each free column began as
    product: Floats
    suppliers: Any  # for each term, rows that had its direction when it was last missing


@inline
def _random_below(state: Any, limit: int) -> int:
    """Advance a SplitMix64 generator."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * limit)


@inline
def _draw(tickets: Any, n_rows: int, state: Any) -> int:
    ticket = _random_below(state, len(tickets) or n_rows)
    return tickets[ticket] if len(tickets) else ticket


@routine
def _raise_rank(row: Floats, basis: Floats, free_term: Any, product: Floats, free: int) -> bool:
    """Narrow the family to the planes through `row`, if that uses up one of its free columns."""
    n_terms = len(basis)
    for f in range(free + 1):
        product[f] = 0.0
    size = 0.0
    for j in range(n_terms):
        value = row[j]
        if value != 0:
            size = max(size, abs(value))
            for f in range(free + 1):
                product[f] += value * basis[j, f]
    pivot = free
    for f in range(1, free):
        if abs(product[f]) > abs(product[pivot]):
            pivot = f
    largest = product[pivot]
    if abs(largest) <= NEW * size:
        return False
    product[0] -= row[n_terms]
    product[pivot], free_term[pivot] = product[free], free_term[free]
    for j in range(n_terms):
        entry = basis[j, pivot]
        basis[j, pivot] = basis[j, free]
        if entry != 0:
            factor = entry / largest
            for f in range(free):
                basis[j, f] -= factor * product[f]
    return True


@routine
def _list_suppliers(pool: Pool, direction: Floats, state: Any, listed: Any) -> bool:
    """Fill `listed` with rows that are not orthogonal to `direction`, by their weight."""
    rows = pool.rows
    used = np.empty(len(direction), dtype=np.int64)
    n_used = 0
    for j in range(len(direction)):
        used[n_used] = j
        n_used += abs(direction[j]) > 1e-3 * NEW
    found, mass = np.empty(len(rows), dtype=np.int64), np.zeros(len(rows) + 1)
    count = 0
    for i in range(len(rows)):
        product = size = 0.0
        for j in used[:n_used]:
            product += rows[i, j] * direction[j]
            size = max(size, abs(rows[i, j]))
        if abs(product) > NEW * max(size, 1.0):
            found[count], mass[count + 1] = i, mass[count] + pool.weight[i]
            count += 1
    offset, position = _random_below(state, 1 << 30) * 2.0**-30, 0
    for slot in range(len(listed) if count else 0):
        while position < count - 1 and mass[position + 1] <= (
            (slot + offset) / len(listed) * mass[count]
        ):
            position += 1
        listed[slot] = found[position]
    return count > 0


@routine
def _build_subset(pool: Pool, family: Family, state: Any, subset: Any) -> bool:
    """Choose one row for each term; their plane ends up in `family.basis[:, 0]`."""
    basis, free_term, product, suppliers = family
    rows, tickets = pool.rows, pool.tickets
    n_terms = len(basis)
    for j in range(n_terms):
        for f in range(n_terms + 1):
            basis[j, f] = 0.0
        basis[j, j + 1], free_term[j + 1] = 1.0, j
    free, misses, from_lists = n_terms, 0, False
    while free:
        listed = suppliers[free_term[free]]
        stale = from_lists and (misses == 3 or listed[0] < 0)
        if misses > 4 * PATIENCE or (
            stale and not _list_suppliers(pool, basis[:, free], state, listed)
        ):
            return False
        row = (
            listed[_random_below(state, len(listed))]
            if from_lists
            else _draw(tickets, len(rows), state)
        )
        misses += 1
        if _raise_rank(rows[row], basis, free_term, product, free):
            free, misses = free - 1, 0
            subset[free] = row
        elif misses == PATIENCE and not from_lists:
            from_lists, misses = True, 0
    return True


@inline
def _fill_subset(tickets: Any, taken: Any, state: Any, picks: Any, lane: int, already: int) -> None:
    """Complete a lane's subset with rows that it does not hold yet."""
    for i in range(len(picks)):
        row = picks[i, lane] if i < already else _draw(tickets, len(taken), state)
        misses = 0
        while taken[row]:
            # A few heavy rows may hold nearly all tickets.
            misses += 1
            if misses < PATIENCE:
                row = _draw(tickets, len(taken), state)
            else:
                row = _random_below(state, len(taken))
        picks[i, lane], taken[row] = row, True
    for i in range(len(picks)):
        taken[picks[i, lane]] = False


@kernel
def solve_draws(
    pool: Pool, size: int, state: OutVector[np.uint64], planes: OutMatrix[np.float64]
) -> int:
    """Fill the columns of `planes` from random subsets, and return how many were solved."""
    rows, tickets = pool.rows, pool.tickets
    n_terms, count = planes.shape
    work = allocate(n_terms + 1, size)
    picks = np.zeros((size, LANES), dtype=np.int64)
    taken = np.zeros(len(rows), dtype=np.bool_)
    family = Family(
        np.empty((n_terms, n_terms + 1)),
        np.empty(n_terms + 1, dtype=np.int64),
        np.empty(n_terms + 1),
        np.empty((n_terms, LISTED_SUPPLIERS), dtype=np.int32),
    )
    for j in range(n_terms):
        family.suppliers[j, 0] = -1
    solved = singular = answer = verdicts = 0
    for start in range(0, count, LANES):
        lanes = min(LANES, count - start)
        plain = singular <= LANES + start // 2
        for lane in range(LANES if plain else 0):
            _fill_subset(tickets, taken, state, picks, lane, np.int64(0))
        if plain:
            answer, verdicts = solve_lanes(rows, picks, work)
        unsolved = False
        for lane in range(lanes):
            if plain and work[verdicts + lane]:
                continue
            singular += 1
            built = _build_subset(pool, family, state, picks[:, lane])
            if size > n_terms:
                _fill_subset(tickets, taken, state, picks, lane, n_terms)
                unsolved = True
            elif built:
                for j in range(n_terms):
                    planes[j, solved] = family.basis[j, 0]
                solved += 1
        if unsolved:
            answer, verdicts = solve_lanes(rows, picks, work)
        for lane in range(lanes if plain or unsolved else 0):
            if work[verdicts + lane]:
                for j in range(n_terms):
                    planes[j, solved] = work[answer + j * LANES + lane]
                solved += 1
    return solved
