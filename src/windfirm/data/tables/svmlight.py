"""Read SVMlight/LETOR text a block of lines at a time."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import fsspec
import numpy as np
import psutil
from numpy.typing import NDArray

from windfirm.data.tables.opening import open_bytes

# scikit-learn's parser is quadratic in the rows of one call when it reads query ids. Long lines,
# being few, are read in larger blocks.
BLOCK_BYTES, LONG_LINE = 1 << 18, 256
MAX_LINE_BYTES = 1 << 26
MAX_DENSE_FEATURES = 100_000


class Lines(NamedTuple):
    """Some rows of a file. Column j of the CSR matrix X is the file's feature j."""

    X: Any
    y: NDArray[np.float64]
    groups: NDArray[np.int64] | None


def read_lines(path: str) -> Iterator[Lines]:
    """Yield the file's rows in order, with query ids from ``qid:`` or a side file."""
    side_path, side_ends = _side_file(path)
    n_rows, has_ids = 0, None
    for X, y, ids in _parse_blocks(path):
        has_ids = bool(len(ids)) if has_ids is None else has_ids
        if len(ids) != (len(y) if has_ids else 0):
            raise ValueError(f"{path} has qid: on some lines only; give it on all or none")
        groups = ids if has_ids else None
        if side_ends is not None and not has_ids:
            groups = np.searchsorted(side_ends, n_rows + np.arange(len(y)), side="right")
        n_rows += len(y)
        # Built again, the matrix takes 32-bit indices: a quarter less memory.
        yield Lines(type(X)((X.data, X.indices, X.indptr), shape=X.shape), y, groups)
    if not n_rows:
        raise ValueError(f"{path} has no rows")
    if side_ends is not None and not has_ids and side_ends[-1] != n_rows:
        raise ValueError(
            f"the query sizes in {side_path} add up to {side_ends[-1]}, but {path} has "
            f"{n_rows} rows"
        )


def check_dense_size(path: str, n_rows: int, n_features: int, itemsize: int = 8) -> None:
    """Refuse a sparse file that would be huge as a dense table."""
    size, memory = n_rows * n_features * itemsize, psutil.virtual_memory().total
    if n_features > MAX_DENSE_FEATURES or size > memory:
        raise ValueError(
            f"{path} has {n_rows:,} rows of {n_features:,} features, but a dense table is limited "
            f"to {MAX_DENSE_FEATURES:,} features and to this machine's {memory / 1e9:.0f} GB; "
            "read it with read_ranking(path, sparse=True)"
        )


def _parse_blocks(path: str) -> Iterator[tuple[Any, Any, Any]]:
    line, size = 1, BLOCK_BYTES
    with open_bytes(path) as file:
        while block := file.read(size):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise ValueError(f"{path} has a line above the limit of {MAX_LINE_BYTES:,} bytes")
            block = (block + rest).removeprefix(b"\xef\xbb\xbf")
            X, y, ids = _parse(block, path, line)
            n_lines = block.count(b"\n")
            line, size = (
                line + n_lines,
                BLOCK_BYTES * (4 if len(block) > LONG_LINE * n_lines else 1),
            )
            if len(y):
                yield X, y, ids


def _parse(text: bytes, path: str, line: int) -> Any:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(text), zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        lines = text.removesuffix(b"\n").split(b"\n")
        if len(lines) > 1:
            for offset, one in enumerate(lines):
                _parse(one, path, line + offset)
        raise ValueError(
            f"line {line} of {path} is not 'label qid:NUMBER index:value ...': "
            f"{text[:60].decode(errors='replace')!r} ({str(error)[:100]})"
        ) from None


def _side_file(path: str) -> tuple[str, NDArray[np.int64] | None]:
    """Find LightGBM's file of query sizes, and give the row at which each query ends."""
    stem = path.rpartition(".")[0] if fsspec.utils.infer_compression(path) else path
    side_path = stem + ".query"
    filesystem, inner = fsspec.url_to_fs(side_path)
    if not filesystem.exists(inner):
        return side_path, None
    sizes = filesystem.cat_file(inner).split()
    if not sizes or not all(size.isdigit() and len(size) < 13 for size in sizes):
        raise ValueError(f"{side_path} must hold the number of rows of each query, one a line")
    return side_path, np.cumsum([int(size) for size in sizes])
