"""Save and load fitted models."""

import os
from typing import Any

Path = str | os.PathLike[str]


def save(model: Any, path: Path) -> None:
    """Write a model to one file of arrays and JSON, atomically.

    Parameters
    ----------
    model : fitted windfirm estimator
        Bagged models of other libraries, and parameters that are functions, need
        ``pickle`` or ``joblib.dump`` instead.
    path : str or path-like
        A file or an fsspec URL. It is replaced only once the new file is whole.

    Examples
    --------
    >>> import windfirm as wf
    >>> model = wf.TheilSenRegressor().fit([[0], [1], [2]], [1, 3, 5])
    >>> wf.save(model, "memory://line.wf")
    >>> wf.load("memory://line.wf").predict([[10]])
    array([21.])
    """
    write_model(model, path, None)


def load(path: Path, *, max_bytes: int | None = None) -> Any:
    """Read a model that :func:`save` or ``windfirm fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file or an fsspec URL.
    max_bytes : int, optional
        The largest file to accept; by default the size of this machine's memory.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is truncated, altered, oversized, inconsistent or in a newer format.

    Examples
    --------
    >>> import windfirm as wf
    >>> wf.save(wf.TheilSenRegressor().fit([[0], [1]], [1, 3]), "memory://line.wf")
    >>> wf.load("memory://line.wf").coef_
    array([2.])
    """
    return read_model(path, max_bytes)[0]


def write_model(model: Any, path: Path, training: Any) -> None:
    """Write a model, and JSON-ready notes on how its training file was read."""
    from sklearn.utils.validation import check_is_fitted

    from windfirm.atomic import atomic_write
    from windfirm.storage.container import write_container
    from windfirm.storage.document import describe

    arrays: list[Any] = []
    content = {"model": describe(model, arrays), "training": training}
    check_is_fitted(model)
    with atomic_write(path) as file:
        write_container(file, content, arrays)


def read_model(path: Path, max_bytes: int | None = None) -> tuple[Any, Any]:
    """Read the model and the notes of :func:`write_model`."""
    import fsspec
    import psutil

    from windfirm.storage.container import read_container
    from windfirm.storage.document import build

    name = os.fspath(path)
    filesystem, inner = fsspec.url_to_fs(name)
    if not filesystem.isfile(inner):
        raise FileNotFoundError(f"there is no file {name}")
    limit = psutil.virtual_memory().total if max_bytes is None else max_bytes
    with filesystem.open(inner, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        content, arrays = read_container(file, name, size, limit)
    try:
        model = build(content["model"], list(arrays))
        if not hasattr(model, "n_features_in_"):
            raise ValueError("it is not fitted")
        return model, content["training"]
    # The checks meet arbitrary values here, and any failure of theirs means the same.
    except Exception as error:
        raise ValueError(f"{name} is not a valid model: {str(error)[:200]}") from error
