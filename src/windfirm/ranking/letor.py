"""Read a ranking file into arrays."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def read_ranking(
    path: str | os.PathLike[str],
    *,
    n_features: int | None = None,
    zero_based: bool = False,
    sparse: bool = False,
    dtype: DTypeLike = np.float64,
) -> tuple[Any, NDArray[np.float64], NDArray[np.int64] | None]:
    r"""Read an SVMlight/LETOR file.

    Parameters
    ----------
    path : str or path-like
        A file or an fsspec URL, compressed or not.
    n_features : int, optional
        The width of X; by default the highest feature in the file. Give the training
        width for a test file, which may lack the last features.
    zero_based : bool, default=False
        Whether features are numbered from 0. This is never guessed: a wrong guess on
        a sparse test file would shift every column.
    sparse : bool, default=False
        Whether X is a CSR matrix rather than an array.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The type of X.

    Returns
    -------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        A feature that a line omits is 0.
    y : ndarray of shape (n_rows,)
        The labels.
    groups : ndarray of shape (n_rows,) or None
        The ``qid:`` of each row. Without those, query numbers from the sizes in
        ``NAME.query`` beside ``NAME`` or ``NAME.gz``. None if there is neither.

    Examples
    --------
    >>> import pathlib, tempfile, windfirm as wf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.txt")
    ...     _ = path.write_text("2 qid:7 1:0.5 3:4\n0 qid:7 2:1 # a comment\n")
    ...     X, y, groups = wf.read_ranking(path)
    >>> X.tolist(), y.tolist(), groups.tolist()
    ([[0.5, 0.0, 4.0], [0.0, 1.0, 0.0]], [2.0, 0.0], [7, 7])
    """
    from scipy.sparse import csr_matrix, vstack

    from windfirm.data.tables.svmlight import check_dense_size, read_lines

    name = os.fspath(path)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}")
    blocks = [lines._replace(X=lines.X.astype(dtype, copy=False)) for lines in read_lines(name)]
    first = 0 if zero_based else 1
    if first and any((block.X.indices == 0).any() for block in blocks):
        raise ValueError(f"{name} has a feature 0; pass zero_based=True, for its test file too")
    found = max(block.X.shape[1] for block in blocks) - first
    if n_features is not None and n_features < found:
        raise ValueError(f"{name} has {found} features, more than n_features={n_features}")
    width = found if n_features is None else n_features

    y = np.concatenate([block.y for block in blocks])
    ids = [block.groups for block in blocks if block.groups is not None]
    groups = np.concatenate(ids) if ids else None
    parts = (
        csr_matrix((X.data, X.indices - first, X.indptr), shape=(X.shape[0], width))
        for X, _, _ in _drain(blocks)
    )
    if sparse:
        return vstack(list(parts), format="csr"), y, groups
    check_dense_size(name, len(y), width, np.dtype(dtype).itemsize)
    dense, row = np.zeros((len(y), width), dtype=dtype), 0
    for part in parts:
        part.toarray(out=dense[row : row + part.shape[0]])
        row += part.shape[0]
    return dense, y, groups


def _drain(blocks: list[Any]) -> Any:
    """Yield the blocks in order, letting go of each once it is used."""
    blocks.reverse()
    while blocks:
        yield blocks.pop()
