"""Draw random subsets that are not singular, and solve them.

Plain draws are solved in lanes. Where those are singular, as with dummies, a subset is built
from rows that each raise its rank.
"""

from typing import Any, NamedTuple

import numpy as np

from windfirm.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel, routine
from windfirm.simd.chance import random_below
from windfirm.simd.double import LANES, Floats, load, multiply_add, splat, store, zeros
from windfirm.theilsen.planes import allocate, solve_lanes

# A row raises the rank when more than this share of it is new.
NEW = 1e-9
# Rejections in a row after which rows come from the lists of suppliers.
PATIENCE = 8
LISTED_SUPPLIERS = 512
SPARE_LISTS = 16


class Pool(NamedTuple):
    """The rows that subsets are drawn from."""

    rows: Matrix[np.float64]  # the design matrix by row, with the target last
    weight: Vector[np.float64]
    tickets: Vector[np.int32]  # each row, as often as its weight says; empty for all rows alike
    # The rows in which a mostly zero term is not zero: users[first_user[j] : first_user[j + 1]].
    first_user: Vector[np.int64]
    users: Vector[np.int32]


class Family(NamedTuple):
    """The planes through the rows chosen so far: `basis[:, 0]` plus any sum of other columns."""

    basis: Floats
    free_term: Any  # the term that each free column began as
    product: Floats
    # Rows that had a missing direction: a list for each term, then a ring of spare lists for
    # directions that mix terms, such as a rare baseline level.
    suppliers: Any
    newest: Any


@inline
def _draw(tickets: Any, n_rows: int, state: Any) -> int:
    ticket = random_below(state, len(tickets) or n_rows)
    return tickets[ticket] if len(tickets) else ticket


@inline
def _project(rows: Floats, row: int, basis: Floats, product: Floats, free: int) -> int:
    """Multiply a row by the family's columns; return the one that it uses most, or 0 for none."""
    n_terms, stride = basis.shape
    for f in range(0, free + 1, LANES):
        store(product, f, splat(0.0))
    size = 0.0
    for j in range(n_terms):
        if rows[row, j] != 0:
            size, value = max(size, abs(rows[row, j])), splat(rows[row, j])
            for f in range(0, free + 1, LANES):
                store(
                    product, f, multiply_add(value, load(basis, j * stride + f), load(product, f))
                )
    pivot, largest = 0, NEW * size
    for f in range(free):
        if abs(product[f + 1]) > largest:
            # The margin keeps rounding from breaking ties, and so the units from showing.
            pivot, largest = f + 1, 1.001 * abs(product[f + 1])
    product[0] -= rows[row, n_terms]
    return pivot


@inline
def _eliminate(basis: Floats, product: Floats, pivot: int, free: int) -> None:
    """Narrow the family to the planes through the projected row; the last column fills the gap."""
    n_terms, stride = basis.shape
    gap, last = np.uint64(pivot), np.uint64(free)
    inverse, product[gap] = -1 / product[gap], product[last]
    for j in range(n_terms):
        entry, basis[j, gap] = basis[j, gap], basis[j, last]
        if entry != 0:
            factor, first = splat(entry * inverse), j * stride
            for f in range(0, free, LANES):
                store(
                    basis, first + f, multiply_add(factor, load(product, f), load(basis, first + f))
                )


@routine
def _list_suppliers(pool: Pool, direction: Floats, term: int, state: Any, listed: Any) -> None:
    """Fill `listed`, by weight, with rows that are not orthogonal to `direction`.

    The users of `term` are searched first, and all rows only if none of those will do.
    """
    rows, users = pool.rows, pool.users[pool.first_user[term] : pool.first_user[term + 1]]
    used = np.empty(len(direction), dtype=np.int64)
    n_used = count = 0
    for j in range(len(direction)):
        used[n_used] = j
        n_used += abs(direction[j]) > 1e-3 * NEW
    found, mass = np.empty(len(rows), dtype=np.int64), np.empty(len(rows) + 1)
    mass[0] = 0.0
    for place in range(len(users) + len(rows)):
        if count and place == len(users):
            break
        row = np.int64(users[place]) if place < len(users) else place - len(users)
        product, size = 0.0, 1.0
        for j in used[:n_used]:
            product += rows[row, j] * direction[j]
            size = max(size, abs(rows[row, j]))
        if abs(product) > NEW * size:
            found[count], mass[count + 1] = row, mass[count] + pool.weight[row]
            count += 1
    offset, place = random_below(state, 1 << 30) * 2.0**-30, 0
    for slot in range(len(listed) if count else 0):
        while place < count - 1 and mass[place + 1] * len(listed) <= (slot + offset) * mass[count]:
            place += 1
        listed[slot] = found[place]


@routine
def _build_subset(pool: Pool, family: Family, state: Any, subset: Any) -> bool:
    """Choose one row for each term; their plane ends up in `family.basis[:, 0]`."""
    basis, free_term, product, suppliers, newest = family
    rows, tickets = pool.rows, pool.tickets
    n_terms = len(basis)
    for i in range(0, basis.size, LANES):
        store(basis, i, splat(0.0))
    for j in range(n_terms):
        basis[j, j + 1], free_term[j + 1] = 1.0, j
    misses = 0
    for free in range(n_terms, 0, -1):
        pivot = row = 0
        while not pivot and misses < PATIENCE:
            row = _draw(tickets, len(rows), state)
            pivot = _project(rows, row, basis, product, free)
            misses = 0 if pivot else misses + 1
        # Then try the missing term's list, the spare lists, and at last a new spare list.
        term, attempt = free_term[free], -2
        while not pivot:
            if attempt == SPARE_LISTS + PATIENCE:
                return False
            own = term if attempt < 0 else n_terms + (newest[0] - attempt) % SPARE_LISTS
            if attempt >= SPARE_LISTS:
                newest[0] += attempt == SPARE_LISTS
                own = n_terms + newest[0] % SPARE_LISTS
            if attempt == SPARE_LISTS or (attempt == -2 and suppliers[own, 0] < 0):
                _list_suppliers(pool, basis[:, free], term, state, suppliers[own])
            if suppliers[own, 0] >= 0:
                row = suppliers[own, random_below(state, LISTED_SUPPLIERS)]
                pivot = _project(rows, row, basis, product, free)
            attempt += 1
        _eliminate(basis, product, pivot, free)
        free_term[pivot], subset[free - 1] = term, row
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
                row = random_below(state, len(taken))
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
    stride = (n_terms + LANES) // LANES * LANES
    family = Family(
        np.empty((n_terms, stride)),
        np.empty(n_terms + 1, dtype=np.int64),
        zeros(stride),
        np.empty((n_terms + SPARE_LISTS, LISTED_SUPPLIERS), dtype=np.int32),
        np.zeros(1, dtype=np.int64),
    )
    for j in range(len(family.suppliers)):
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
