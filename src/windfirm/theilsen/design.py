"""Build a design matrix that is free of units and of dependent columns.

Scales and dependence are read from a random sample of rows. A pass over all rows then looks for
those that supply what the sample lacks, such as the few rows of a rare level.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Block, Dataset, Schema
from windfirm.median.weighted import median
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import (
    DEPENDENT,
    INTERCEPT,
    NUMBER,
    Terms,
    fill_columns,
    find_residuals,
    orthogonalise,
)

Rows = NDArray[np.int64]

MOST_LEVELS = 2000
SAMPLE_ROWS = 2048
SAMPLE_ROWS_A_TERM = 12
# The sample is topped up until it has about this many rows for each direction.
ENOUGH_SUPPLIERS = 32
MOST_SUPPLIERS = 1024
CHUNK_CELLS = 1 << 17
EPSILON = float(np.finfo(np.float64).eps)


class Design(NamedTuple):
    """The independent terms, and a sample of rows that spans them."""

    terms: Terms
    columns: Floats
    weight: Floats | None
    complete: bool  # the sample holds every row
    suppliers: list[Rows]  # for each rare direction, the rows that have it


def list_terms(schema: Schema, intercept: bool) -> Terms:
    """Return the intercept, one term for each number or date, and one for each level."""
    counts = schema.n_levels
    if counts.sum() > MOST_LEVELS:
        widest = schema.columns[int(counts.argmax())]
        raise ValueError(
            f"the text columns have {counts.sum()} levels, {len(widest.levels)} of them in "
            f"{widest.name!r}, but Theil–Sen takes at most {MOST_LEVELS}; drop that column or "
            "merge its rare levels"
        )
    widths = np.maximum(counts, 1)
    feature = np.repeat(np.arange(len(counts)), widths)
    level = np.arange(len(feature)) - (widths.cumsum() - widths)[feature]
    level[counts[feature] == 0] = NUMBER
    if intercept:
        feature, level = np.append(INTERCEPT, feature), np.append(NUMBER, level)
    return Terms(feature, level, np.zeros(len(feature) + 1), np.ones(len(feature) + 1))


def select(terms: Terms, chosen: Rows) -> Terms:
    """Keep the chosen terms, and the target."""
    with_target = np.append(chosen, -1)
    feature, level, centre, scale = terms
    return Terms(feature[chosen], level[chosen], centre[with_target], scale[with_target])


def to_columns(block: Block, terms: Terms) -> Floats:
    """Return the design matrix of some rows, by column."""
    columns = np.empty((len(terms.centre), len(block.y)))
    fill_columns(block.X.astype(np.float64, copy=False), block.y, terms, columns)
    return columns


def in_chunks(block: Block, terms: Terms) -> Iterator[tuple[Block, Floats]]:
    """Yield runs of rows with their design matrix, each small enough to stay in cache."""
    step = max(256, CHUNK_CELLS // len(terms.centre))
    for start in range(0, len(block.y), step):
        chunk = block.rows(slice(start, start + step), block.start + start)
        yield chunk, to_columns(chunk, terms)


def count_rows(data: Dataset) -> int:
    """Count the rows whose weight is not zero."""
    return data.n_rows if data.weight is None else int(np.count_nonzero(data.weight))


def draw_rows(data: Dataset, count: int, rng: np.random.Generator) -> Rows:
    """Draw up to `count` rows whose weight is not zero, in order."""
    n_rows = count_rows(data)
    rows = np.arange(n_rows) if count >= n_rows else np.sort(rng.choice(n_rows, count, False))
    return rows if n_rows == data.n_rows else np.flatnonzero(data.weight)[rows]


def fetch_rows(data: Dataset, rows: Rows) -> Block:
    """Bring a few rows to the client."""
    taken = data.take(rows)
    block = data.executor.fetch(taken)
    data.executor.release(taken)
    return block


def build_design(data: Dataset, unscaled: Terms, rng: np.random.Generator) -> Design:
    """Scale the terms, and drop each one that depends on earlier ones."""
    rows = draw_rows(data, max(SAMPLE_ROWS, SAMPLE_ROWS_A_TERM * len(unscaled.feature)), rng)
    complete = len(rows) == count_rows(data)
    suppliers: list[Rows] = []
    rank = -1
    while True:
        sample = fetch_rows(data, rows)
        terms, varies = scale_terms(sample, unscaled)
        columns = to_columns(sample, terms)
        order = _commonest_level_last(terms, columns, sample.weight)
        terms, columns = select(terms, order), columns[np.append(order, -1)]
        independent, directions = _find_dependence(columns[:-1] * varies[order, None])
        if rank < 0 and not complete:
            thin = np.flatnonzero(np.count_nonzero(columns[:-1], axis=1) < ENOUGH_SUPPLIERS)
            axes = np.intersect1d(thin, independent)[:, None] == np.arange(len(order))
            directions = np.vstack([directions, axes])
        if complete or not len(directions) or len(independent) <= rank:
            break
        rank = len(independent)
        found = _find_suppliers(data, terms, directions)
        if not found:
            break
        suppliers += found
        extra = [_thin_out(supplying, 2 * ENOUGH_SUPPLIERS) for supplying in found]
        rows = np.union1d(rows, np.concatenate(extra))
    columns = columns[np.append(independent, -1)]
    return Design(select(terms, independent), columns, sample.weight, complete, suppliers)


def scale_terms(sample: Block, unscaled: Terms) -> tuple[Terms, NDArray[np.bool_]]:
    """Centre numbers on their median, and scale them by their median deviation other than 0.

    Also returns which terms are not zero throughout the sample after that.
    """
    numbers = np.flatnonzero((unscaled.level == NUMBER) & (unscaled.feature != INTERCEPT))
    values = np.empty((len(numbers) + 1, len(sample.y)))
    values[:-1], values[-1] = sample.X.T[unscaled.feature[numbers]], sample.y
    centred = INTERCEPT in unscaled.feature[:1]
    centre = median(values, sample.weight) if centred else np.zeros(len(values))
    deviation = np.abs(values - centre[:, None])
    deviation[deviation <= 2 * EPSILON * np.abs(centre[:, None])] = 0.0
    if sample.weight is None:
        deviation.sort()
        zeros = (deviation == 0).sum(axis=1)
        middle = np.minimum(len(sample.y) - 1, (zeros + len(sample.y)) // 2)
        below = (zeros + len(sample.y) - 1) // 2
        every = np.arange(len(values))
        scale = 0.5 * deviation[every, middle] + 0.5 * deviation[every, below]
    else:
        scale = median(deviation, sample.weight * (deviation > 0))
    terms = unscaled._replace(centre=unscaled.centre.copy(), scale=unscaled.scale.copy())
    varies = np.ones(len(unscaled.feature), dtype=bool)
    varies[numbers] = scale[:-1] > 0
    # A constant column gets a scale at which any change beyond rounding shows.
    scale[:-1] = np.where(varies[numbers], scale[:-1], np.abs(centre[:-1]) * 1e-9 + 1e-300)
    scale[-1] = scale[-1] or abs(centre[-1]) or 1.0
    terms.centre[np.append(numbers, -1)], terms.scale[np.append(numbers, -1)] = centre, scale
    return terms, varies


def _commonest_level_last(terms: Terms, columns: Floats, weight: Floats | None) -> Rows:
    """Order the terms so that the level which is dropped as the baseline is the commonest."""
    levels = np.flatnonzero(terms.level != NUMBER)
    frequency = np.zeros(len(terms.level))
    frequency[levels] = (columns[levels] * (1.0 if weight is None else weight)).sum(axis=1)
    return np.lexsort((-terms.level, frequency, terms.feature))


def _find_dependence(columns: Floats) -> tuple[Rows, Floats]:
    """Return the independent columns, and for each other one a combination that gives zero."""
    n_terms, n_rows = columns.shape
    # Shrinking far rows keeps one outlier from making all columns look alike.
    work = np.hstack([columns / np.abs(columns).max(axis=0, initial=1.0), np.eye(n_terms)])
    lengths = np.sqrt(np.square(work[:, :n_rows]).sum(axis=1))
    new = np.array([orthogonalise(work, n_rows, j, lengths[j]) for j in range(n_terms)])
    directions = work[~new, n_rows:]
    directions[np.abs(directions) < 1e-12] = 0.0
    return np.flatnonzero(new), directions


def _find_suppliers(data: Dataset, terms: Terms, directions: Floats) -> list[Rows]:
    shared = data.executor.share(directions)
    by_block = data.executor.sweep(_suppliers_in, data.row_blocks(), terms, shared)
    found = [np.concatenate(parts) for parts in zip(*by_block, strict=True)]
    return [_thin_out(rows, MOST_SUPPLIERS) for rows in found if len(rows)]


def _suppliers_in(block: Block, terms: Terms, directions: Floats) -> list[Rows]:
    found: list[Any] = []
    for chunk, columns in in_chunks(block, terms):
        columns[-1] = 0.0
        size = np.maximum(columns.max(axis=0), -columns.min(axis=0))
        outside = np.abs(find_residuals(columns, directions)) > DEPENDENT * np.maximum(size, 1.0)
        found.append(outside if chunk.weight is None else outside & (chunk.weight > 0))
    marks = np.concatenate(found, axis=1)
    return [block.start + _thin_out(np.flatnonzero(row), MOST_SUPPLIERS) for row in marks]


def _thin_out(rows: Rows, count: int) -> Rows:
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]
