"""Turn the query id of each row into a query number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def number_queries(groups: Any, n_rows: int) -> NDArray[np.intp]:
    """Give each row the index of its query among the sorted query ids."""
    if groups is None:
        raise ValueError(
            "groups is None; pass the query id of each row. In cross-validation or a "
            "search, first call sklearn.set_config(enable_metadata_routing=True)"
        )
    ids = np.asarray(groups)
    if ids.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {ids.shape} for {n_rows} rows; pass one query id a row "
            "(from query sizes: np.repeat(np.arange(len(sizes)), sizes))"
        )
    numbers: NDArray[np.intp]
    if ids.dtype.kind in "iub":
        # A query's rows are usually adjacent, so only the first of each run is sorted.
        starts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]])
        numbers = np.unique(ids[starts], return_inverse=True)[1]
        return np.repeat(numbers, np.diff(starts, append=n_rows))

    import pandas as pd

    numbers = pd.factorize(ids, sort=True)[0]
    if numbers.min() < 0:
        raise ValueError(
            f"groups has no query id in row {numbers.argmin()}; fill it in or drop the row"
        )
    return numbers
