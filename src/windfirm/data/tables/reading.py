"""Read a user's file into a data frame."""

import os
import warnings
from collections.abc import Sequence
from typing import Any


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    like: Any = None,
    text: Sequence[str] = (),
    missing: Sequence[str] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    delimiter: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    r"""Read CSV, TSV, Parquet, Feather or SVMlight as numbers, dates and categories.

    Where a file can be read in two ways, the error names the cell and the option that
    settles it. Lines and rows that are left out are reported in a warning.

    Parameters
    ----------
    path : str or path-like
        A file, a folder of Parquet files, or an fsspec URL. Text may be compressed.
    columns : sequence of str, optional
        The columns to read; by default all.
    like : DataFrame or fitted estimator, optional
        An earlier result of this function, or a fitted windfirm model. Its columns are
        read as the same kinds, whatever they look like here. A model's features are
        also the default for ``columns``.
    text : sequence of str, default=()
        Columns to read as categories, even if they look like numbers or hold ``NA``.
    missing : sequence of str, default=()
        Cells that mark a gap in any column, besides the empty cell.
    decimal : {".", ","}, optional
        The decimal mark.
    date_format : str, optional
        A :meth:`~datetime.datetime.strptime` format, such as ``"%d/%m/%y"``.
    delimiter : str, optional
        The character between cells; by default a comma, semicolon, tab or bar.
    skip : int, optional
        The number of lines above the header.
    header : bool, optional
        Whether the first row holds names. If not, they are column1, column2, ...
    encoding : str, default="utf-8"
        The encoding of a text file.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> import pathlib, tempfile, windfirm as wf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "flats.csv")
    ...     _ = path.write_text("area;garage\n71,5;None\nNA;Double\n")
    ...     table = wf.read_table(path)
    >>> table["area"].tolist(), table["garage"].tolist()
    ([71.5, nan], ['None', 'Double'])
    """
    from windfirm.data.tables.columns import Reading
    from windfirm.data.tables.options import Options
    from windfirm.data.tables.table import TableFile, as_frame

    known, marks = {}, _strings(missing)
    if hasattr(like, "schema_"):
        known = {column.name: Reading(column.kind) for column in like.schema_.columns}
        columns = list(known) if columns is None else columns
    elif "readings" in getattr(like, "attrs", {}):
        known = {name: Reading(*reading) for name, reading in like.attrs["readings"].items()}
        marks += tuple(like.attrs["missing"])
    elif like is not None:
        raise ValueError("like must be a result of read_table or a fitted windfirm model")
    options = Options(
        _strings(text), marks, decimal, date_format, delimiter, skip, header, encoding
    )
    file = TableFile(os.fspath(path), options, known)
    table = file.read(None if columns is None else _strings(columns))
    for note in file.report():
        warnings.warn(note, stacklevel=2)
    frame = as_frame(table)
    readings = {name: list(file.readings[name]) for name in table.column_names}
    frame.attrs = {"readings": readings, "missing": list(marks)}
    return frame


def _strings(values: Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))
