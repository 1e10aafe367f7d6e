"""Read the values and times of a series, and refuse what gives no line."""

from typing import Any, NamedTuple

import numpy as np

from windfirm.simd.double import Floats

SECONDS = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 7 * 86_400,
    "year": 31_557_600,
    "decade": 315_576_000,
}


class Times(NamedTuple):
    """x as ``origin + values``: large integers and dates would lose digits as floats."""

    values: Floats
    origin: float
    unit: str | None


def read_policy(nan_policy: Any) -> bool:
    """Return whether gaps are to be left out."""
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}")
    return bool(nan_policy == "omit")


def read_times(x: Any, length: int, unit: str | None, omit: bool) -> Times:
    """Return x as numbers, with NaN for a gap; dates count `unit`s since 1970."""
    if unit is not None and unit not in SECONDS:
        raise ValueError(f"unit must be one of {', '.join(map(repr, SECONDS))}, not {unit!r}")
    x = np.arange(length, dtype=np.float64) if x is None else _to_array(x, "x")
    if x.shape != (length,):
        raise ValueError(f"a series of y has {length} values, but x has the shape {x.shape}")
    if length < 2:
        raise ValueError(f"a line needs at least 2 points, but there are {length}")
    origin = 0.0
    if x.dtype.kind in "mM":
        unit = unit or "second"
        if np.datetime_data(x.dtype)[0] in "YM":
            x = x.astype(f"{x.dtype.kind}8[s]")
        elapsed, tick = x - np.zeros((), x.dtype), np.timedelta64(SECONDS[unit], "s")
        first = elapsed[np.isnat(elapsed).argmin()]
        x, origin = (elapsed - first) / tick, first / tick
    elif unit is not None:
        raise ValueError(f"unit={unit!r} applies to dates, but x holds numbers; leave it out")
    elif x.dtype.kind in "iu" and max(int(x.max()), -int(x.min())) > 2**53:
        x, origin = (x - x.min()).astype(np.uint64), x.min()
    return Times(read_values(x, "x", omit), float(origin), unit)


def read_values(values: Any, name: str, omit: bool) -> Floats:
    """Return floats, with NaN for a gap if gaps are allowed."""
    values = _to_array(values, name)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds values of type {values.dtype}; convert them to numbers")
    values = values.astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        if (infinite := np.isinf(values)).any():
            raise ValueError(f"{name} is infinite at {_first(infinite)}; drop or replace it")
        if not omit:
            raise ValueError(
                f"{name} is missing (NaN) at {_first(np.isnan(values))}; "
                "pass nan_policy='omit' to leave such points out"
            )
    return values


def require_two_places(x: Floats) -> None:
    """Refuse points through which no line has a slope."""
    if len(x) < 2:
        raise ValueError(f"a line needs at least 2 points without gaps, but there are {len(x)}")
    if x.min() == x.max():
        raise ValueError("every x is the same, so no line has a slope")


def _to_array(values: Any, name: str) -> Any:
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "biufmM":
        if values.dtype.kind in "mM":
            return values.filled(values.dtype.type("NaT"))
        return np.ma.filled(values.astype(np.float64), np.nan)
    array = np.asarray(values)
    if array.dtype != object:
        return array
    # Python's own dates, time zones and None.
    import pyarrow as pa

    try:
        column = pa.array(array.ravel(), from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(f"{name} mixes kinds of value: {error}") from error
    if pa.types.is_decimal(column.type) or pa.types.is_boolean(column.type):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False).reshape(array.shape)


def _first(marks: Any) -> str:
    place = [int(index) for index in np.unravel_index(marks.argmax(), marks.shape)]
    return f"index {place[0] if len(place) == 1 else tuple(place)}"
