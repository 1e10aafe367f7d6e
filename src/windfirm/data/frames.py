"""Code the columns of pandas, Polars and Arrow tables as numbers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windfirm.data.schema import UNSEEN, Column, Kind, Schema

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_HOLDS = {"number": "numbers", "date": "dates", "category": "text"}


def encode_frame(table: Any, schema: Schema | None) -> tuple[NDArray[Any], Schema]:
    """Code a table by `schema`, or by the schema that is learnt from it and returned."""
    frame = nw.from_native(table, eager_only=True)
    dtypes = frame.schema
    names = [str(name) for name in dtypes]
    if schema is not None:
        schema.check_names(names)
        if len(names) != len(schema.columns):
            schema = None  # The caller reports the count.
    distinct = set(dtypes.values())
    if all(dtype.is_numeric() for dtype in distinct) and (
        schema is None or all(column.kind == "number" for column in schema.columns)
    ):
        X = frame.to_numpy()
        if X.dtype.kind in "fiu":
            X = X.astype(np.float32 if distinct == {nw.Float32} else np.float64, copy=False)
            return X, schema or Schema(tuple(map(Column, names)), named=True)
    X = np.empty(frame.shape, order="F")
    columns = []
    for index, series in enumerate(frame.iter_columns()):
        values = _to_arrow(series, names[index])
        known = None if schema is None else schema.columns[index]
        X[:, index], column = _encode_column(values, names[index], known)
        columns.append(column)
    return X, schema or Schema(tuple(columns), named=True)


def factorize(values: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Return each row's index among the distinct values, -1 for a gap, and those values."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        # Through the codes, which leaves out the levels that no row has.
        codes, used = factorize(values.indices)
        return codes, values.dictionary.take(pa.array(used, pa.int64())).to_pylist()
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    encoded = values.dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy().astype(np.intp)
    return codes, encoded.dictionary.to_pylist()


def _to_arrow(series: Any, name: str) -> Any:
    try:
        return series.to_arrow()
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        examples = {type(value).__name__: value for value in series.drop_nulls().to_list()[::-1]}
        raise ValueError(
            f"column {name!r} mixes kinds of value, such as "
            f"{' and '.join(map(repr, examples.values()))}; convert it to numbers or to text"
        ) from error


def is_text(arrow_type: Any) -> bool:
    """Say whether a type is one of Arrow's for text or levels."""
    texts = pa.string(), pa.large_string(), pa.string_view()
    return pa.types.is_dictionary(arrow_type) or arrow_type in texts


def kind_of(name: str, arrow_type: Any) -> Kind:
    """Give the kind of a column that came with a type."""
    types = pa.types
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        return "date"
    if is_text(arrow_type):
        return "category"
    number = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
    if any(test(arrow_type) for test in (*number, types.is_temporal, types.is_null)):
        return "number"
    raise ValueError(f"column {name!r} holds {arrow_type}, not numbers, dates or text; drop it")


def _encode_column(values: Any, name: str, known: Column | None) -> tuple[Any, Column]:
    kind = kind_of(name, values.type)
    if values.null_count == len(values):
        return np.nan, known or Column(name, kind)
    if (known.kind if known else kind) == "category":
        return _encode_levels(values, name, known)
    if known and known.kind != kind:
        raise ValueError(
            f"column {name!r} holds {_HOLDS[kind]}, such as {values.drop_null()[0].as_py()!r}, "
            f"but held {_HOLDS[known.kind]} when the model was fitted"
        )
    return _numbers(values), Column(name, kind)


def _numbers(values: Any) -> NDArray[np.float64]:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    elif pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns"))
    if not pa.types.is_temporal(values.type):
        return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    # Whole seconds first, so that the same instant gives the same number in any unit.
    ticks = _TICKS_A_SECOND[values.type.unit]
    seconds, rest = np.divmod(values.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    return np.where(values.is_null(), np.nan, seconds + rest / ticks)


def _encode_levels(values: Any, name: str, known: Column | None) -> tuple[Any, Column]:
    codes, distinct = factorize(values)
    labels = [_label(value) for value in distinct]
    column = known or Column(name, "category", tuple(sorted({*labels} - {None})))  # type: ignore[type-var, arg-type]
    index: dict[str | None, float] = {level: i for i, level in enumerate(column.levels)}
    index[None] = np.nan
    return np.array([index.get(label, UNSEEN) for label in [*labels, None]])[codes], column


def _label(value: Any) -> str | None:
    if value is None or value != value:
        return None
    # One gap turns a column of integers into floats; 1.0 is still the level 1.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
