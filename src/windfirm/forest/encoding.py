"""Turn features into the float32 that trees compare, without merging values that differ."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from windfirm.scaling import unit_scale

SURVEYED_ROWS = 256
# A column is shifted if, like Unix time, most of its surveyed values lie closer to the next than
# this share of their size.
CROWDED = 2.0**-13
LARGEST = float(np.finfo(np.float32).max)
# Where a column has more levels than this, those seen once share a code: they could only
# memorise their row.
FEW_LEVELS = 32
MOST_CODES = 2**16


class Encoding(NamedTuple):
    """The columns that need more than a cast.

    A shifted column becomes `(x - offset) * scale`. Level `l` of the `i`th categorical column
    becomes `codes[first_code[i] + 1 + l]`; code 0 stands for rare and unseen levels. A tree's
    order for that column's codes starts at `first_level[i]` of its positions.
    """

    shifted: NDArray[np.int32]
    offset: NDArray[np.float64]
    scale: NDArray[np.float64]
    categorical: NDArray[np.int32]
    first_code: NDArray[np.int32]
    codes: NDArray[np.int32]
    first_level: NDArray[np.int32]


class Survey(NamedTuple):
    """What one block of rows adds to the choice of an encoding."""

    sample: Any
    level_counts: list[NDArray[np.int64]]


def survey(block: Any, n_rows: int, n_levels: NDArray[np.integer]) -> Survey:
    """Take the block's share of evenly spaced rows, and count its levels."""
    stride = -(-n_rows // SURVEYED_ROWS)
    counts = []
    for column in np.flatnonzero(n_levels):
        levels = block.X[:, column]
        counts.append(np.bincount(levels[levels >= 0].astype(np.intp), minlength=n_levels[column]))
    return Survey(block.X[-block.start % stride :: stride].copy(), counts)


def choose_encoding(surveys: list[Survey], n_levels: NDArray[np.integer]) -> Encoding:
    """Combine the surveys; the result does not depend on how rows were cut into blocks."""
    columns = np.flatnonzero(n_levels == 0)
    if scipy.sparse.issparse(surveys[0].sample):
        stacked = scipy.sparse.vstack([part.sample for part in surveys], format="csc")
        columns = np.flatnonzero(2 * np.diff(stacked.indptr) > stacked.shape[0])
        sample = stacked[:, columns].toarray()
    else:
        sample = np.concatenate([part.sample for part in surveys])[:, columns]
    offset = offsets(sample)
    size = np.fmax.reduce(np.abs(sample - offset), axis=0, initial=0)
    scale, extreme = np.ones(len(size)), (size > 1e20) | (size < 1e-20)
    scale[extreme] = [unit_scale(each) for each in size[extreme].tolist()]
    special = (offset != 0) | (scale != 1)

    counts = zip(*[part.level_counts for part in surveys], strict=True)
    codes = [_codes(np.sum(parts, axis=0)) for parts in counts]
    return Encoding(
        columns[special].astype(np.int32),
        offset[special],
        scale[special],
        np.flatnonzero(n_levels).astype(np.int32),
        *join_codes(codes),
        starts([part.max() + 1 for part in codes]),
    )


def offsets(sample: NDArray[np.floating], constants: bool = False) -> NDArray[np.float64]:
    """Return, where float32 would blur a column, the median of its crowded values; otherwise 0.

    A column that is constant in the sample is shifted only with `constants`.
    """
    ordered = np.sort(sample, axis=0).astype(np.float64)
    rounded = np.clip(ordered, -LARGEST, LARGEST).astype(np.float32)
    inexact = ((rounded < ordered) | (rounded > ordered)).any(axis=0)
    gaps = np.diff(ordered / 2, axis=0, append=ordered[-1:] / 2)
    crowded = (gaps > 0) & (gaps < np.abs(ordered) / 2 * CROWDED)
    n_crowded, n_gaps = np.count_nonzero(crowded, axis=0), np.count_nonzero(gaps > 0, axis=0)
    middle = np.argmax(2 * np.cumsum(crowded, axis=0) > n_crowded, axis=0)
    shifted = inexact & (3 * n_crowded >= 2 * n_gaps) & ((n_gaps > 0) | constants)
    return np.where(shifted, ordered[middle, np.arange(len(middle))], 0.0)


def _codes(counts: NDArray[np.int64]) -> NDArray[np.int32]:
    common = np.argsort(-counts, kind="stable")[: MOST_CODES - 1]
    common = np.sort(common[counts[common] > (np.count_nonzero(counts) > FEW_LEVELS)])
    codes = np.zeros(1 + len(counts), np.int32)
    codes[1 + common] = np.arange(1, 1 + len(common))
    return codes


def join_codes(codes: list[NDArray[np.int32]]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return `first_code` and `codes` for the given codes of each column."""
    return starts([len(part) for part in codes]), np.concatenate([np.empty(0, np.int32), *codes])


def starts(lengths: list[Any]) -> NDArray[np.int32]:
    """Return where each of the pieces starts when joined, and where the last ends."""
    return np.cumsum([0, *lengths], dtype=np.int32)


def is_plain(encoding: Encoding) -> bool:
    """Whether encoding is a mere cast."""
    return not (len(encoding.shifted) or len(encoding.categorical))


def encode(X: NDArray[np.floating], encoding: Encoding, out: Any = None) -> NDArray[np.float32]:
    """Return dense rows as row-major float32: `X` itself if it is that already and no `out`."""
    if out is None:
        if X.dtype == np.float32 and is_plain(encoding):
            return np.ascontiguousarray(X, np.float32)
        out = np.empty(X.shape, np.float32)
    X.clip(-LARGEST, LARGEST, out=out)
    if len(encoding.shifted):
        with np.errstate(over="ignore"):
            moved = (X[:, encoding.shifted] - encoding.offset) * encoding.scale
        out[:, encoding.shifted] = moved.clip(-LARGEST, LARGEST)
    if len(encoding.categorical):
        levels = X[:, encoding.categorical]
        valid = (levels >= 0) & (levels < np.diff(encoding.first_code) - 1)
        places = np.where(valid, levels + 1, 0).astype(np.int32) + encoding.first_code[:-1]
        out[:, encoding.categorical] = np.where(levels == levels, encoding.codes[places], np.nan)
    return out


def encode_sparse(X: Any, encoding: Encoding) -> scipy.sparse.csr_array:
    """Return sparse rows as CSR of float32, with no stored zero and no repeated entry."""
    if not is_plain(encoding):
        return _with_special_columns(scipy.sparse.csr_array(X), encoding)
    X = scipy.sparse.csr_array(X)
    values = X.data if X.dtype == np.float32 else X.data.clip(-LARGEST, LARGEST).astype(np.float32)
    X = scipy.sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
    if not (X.has_canonical_format and values.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def _with_special_columns(X: Any, encoding: Encoding) -> scipy.sparse.csr_array:
    special = np.concatenate([encoding.shifted, encoding.categorical])
    places = np.arange(len(special), dtype=np.int32)
    shifted, categorical = np.split(places, [len(encoding.shifted)])
    narrow = encoding._replace(shifted=shifted, categorical=categorical)
    filled = scipy.sparse.csr_array(encode(X[:, special].toarray(), narrow))
    widened = scipy.sparse.csr_array((filled.data, special[filled.indices], filled.indptr), X.shape)
    others = X.copy()
    others.data[np.isin(others.indices, special)] = 0
    return encode_sparse(
        others + widened, narrow._replace(shifted=places[:0], categorical=places[:0])
    )
