"""The fit for more terms than rows: of all planes through every row, the flattest."""

import numpy as np

from windfirm.data import Dataset
from windfirm.median.gram import solve_gram
from windfirm.simd.double import Floats
from windfirm.theilsen.columns import INTERCEPT, Terms, find_residuals, weighted_gram
from windfirm.theilsen.design import count_rows, fetch_rows, scale_terms, to_columns


def interpolate(data: Dataset, unscaled: Terms) -> tuple[Terms, Floats] | None:
    """Return the plane with the shortest scaled slopes, unless rows outnumber independent terms."""
    if count_rows(data) >= len(unscaled.feature):
        return None
    rows = np.arange(data.n_rows) if data.weight is None else np.flatnonzero(data.weight)
    block = fetch_rows(data, rows)
    terms, varies = scale_terms(block, unscaled)
    columns = to_columns(block, terms)
    columns[:-1] *= varies[:, None]
    centred = terms.feature[0] == INTERCEPT
    # Differences from the first row leave the intercept out of the length.
    by_row = np.ascontiguousarray((columns - columns[:, :1] * centred).T)
    target, by_row[:, -1] = by_row[:, -1].copy(), 0.0
    by_row = np.vstack([by_row, np.zeros(len(columns))])
    gram = weighted_gram(by_row, by_row[-1], np.ones(len(columns)))[: len(rows), : len(rows)]
    plane, residual = np.zeros(len(columns) - 1), target
    for _ in range(2):
        shares = solve_gram(gram, residual)
        plane -= find_residuals(by_row, shares[None])[0, :-1]
        residual = find_residuals(columns, plane[None])[0]
        if centred:
            plane[0] += residual[0]
            residual -= residual[0]
    return (terms, plane) if np.abs(residual).max() <= 1e-9 * np.abs(target).max() else None
