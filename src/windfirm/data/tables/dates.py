"""Parse text cells as dates, in the formats that cannot be mistaken for others."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from windfirm.data.tables.cells import every, matches

ISO = "ISO8601"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}-(?:0[1-9]|1[0-2])",
    r"\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})",
    rf"\d\d?[- ]{_MONTH}[- ]\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
DATE_LIKE = rf"(?:{'|'.join(_DAYS)})(?:[T ]\d\d?:\d\d.*)?"

# Two-digit years are absent on purpose: only the user knows the century.
_DAY_FORMATS = [
    *(f"%{a}{mark}%{b}{mark}%Y" for a, b in ("dm", "md") for mark in "/-"),
    "%d.%m.%Y",
    *(form.replace("%b", month) for month in ("%b", "%B") for form in
      ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")),
]  # fmt: skip
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
FORMATS = [ISO, *(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS)]


def parse_dates(cells: Any, date_format: str) -> Any:
    """Give the cells as UTC timestamps, null where one does not fit the format."""
    if date_format == ISO or date_format not in FORMATS:
        return _parse_strictly(cells, date_format)
    # Arrow is ten times faster, but turns 30 February into 1 or 2 March and 99 into the year 99.
    dates = pc.strptime(cells, date_format, "us", error_is_null=True)
    doubtful = pc.or_(pc.less(pc.day(dates), 4), pc.less(pc.year(dates), 1000)).fill_null(True)
    return pc.replace_with_mask(
        dates, doubtful, _parse_strictly(cells.filter(doubtful), date_format)
    )


def _parse_strictly(cells: Any, date_format: str) -> Any:
    import pandas as pd

    times = pd.to_datetime(cells.to_pandas(), format=date_format, utc=True, errors="coerce")
    return pa.array(times.dt.tz_localize(None).dt.as_unit("us"))


def fitting_formats(cells: Any, preferred: list[str]) -> dict[str, Any]:
    """Parse distinct cells by each format that fits them all and gives other dates.

    A preferred format that fits is the only one returned.
    """
    date_like = all(every(matches(part, DATE_LIKE)) for part in (cells[:50], cells))
    found: dict[str, Any] = {}
    for date_format in preferred + FORMATS * date_like:
        if date_format == ISO and not date_like:
            continue
        if _parse_strictly(cells[:1], date_format).null_count:
            continue
        if parse_dates(cells[:: len(cells) // 50 + 1], date_format).null_count:
            continue
        dates = parse_dates(cells, date_format)
        if dates.null_count or any(dates.equals(other) for other in found.values()):
            continue
        found[date_format] = dates
        if date_format in (*preferred, ISO):
            break
    return found
