"""Find the header of a delimited file: its line, its delimiter and its names."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import IO, NamedTuple

from windfirm.data.tables.cells import tidy_name
from windfirm.data.tables.options import Options

MAX_LINE_BYTES = 1 << 22
MAX_COLUMNS = 100_000
SAMPLE_LINES = 200
# Commas come last: they also occur inside numbers and names, so they lose a tie.
DELIMITERS = "\t;|,"
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")


class Header(NamedTuple):
    """Where the table starts. ``title`` and ``data`` count the lines above header and data."""

    names: list[str]
    delimiter: str
    title: int
    data: int
    sample: list[list[str]]


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int


def find_header(file: IO[str], path: str, options: Options) -> Header:
    """Take the first row that is as wide as most rows and mostly filled."""
    lines = _sample(file, path, options.skip or 0)
    splits = {mark: _split(lines, mark) for mark in options.delimiter or DELIMITERS}
    delimiter = max(splits, key=lambda mark: _support(splits[mark], mark))
    rows = splits[delimiter]
    if not rows:
        raise ValueError(f"{path} has no rows")
    one_column = not _support(rows, delimiter)[0]
    index = 0 if options.skip is not None or one_column else _first_full_row(rows)
    row, skipped = rows[index], options.skip or 0
    if len(row.cells) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(row.cells):,} columns; the limit is {MAX_COLUMNS:,}")
    title = skipped + row.start
    sample = [each.cells for each in rows[index + 1 :] if len(each.cells) == len(row.cells)]
    if options.header is False:
        names = [f"column{i + 1}" for i in range(len(row.cells))]
        return Header(names, delimiter, title, title, sample)

    if options.header is None and _is_data(row, rows[index + 1 : index + 2]):
        raise ValueError(
            f"line {title + 1} of {path} should name the {len(row.cells)} columns, but holds "
            f"numbers: {delimiter.join(row.cells)[:60]!r}; give every column a name, or pass "
            f"{options.spell('header', False)} if it is data or "
            f"{options.spell('header', True)} if these are names"
        )
    names = [tidy_name(cell) for cell in row.cells]
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise ValueError(
            f"line {title + 1} of {path} names two columns {repeated[0]!r}; rename one, or "
            f"pass {options.spell('skip', title + 1)} if the header is the next line"
        )
    return Header(names, delimiter, title, skipped + row.end, sample)


def _sample(file: IO[str], path: str, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in islice(iter(lambda: file.readline(MAX_LINE_BYTES), ""), skip, skip + SAMPLE_LINES):
        if len(line) == MAX_LINE_BYTES:
            raise ValueError(f"{path} has a line above the limit of {MAX_LINE_BYTES:,} bytes")
        if "\0" in line and not lines:
            raise UnicodeError("NUL in the first line")
        lines.append(line)
        size += len(line)
        if size > MAX_LINE_BYTES and len(lines) > 2:
            break
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _split(lines: list[str], delimiter: str) -> list[_Row]:
    reader, rows, start = csv.reader(lines, delimiter=delimiter), [], 0
    # A cell too long for the csv module only ends the sample.
    with suppress(csv.Error):
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(_Row([cell.strip() for cell in cells], start, reader.line_num))
            start = reader.line_num
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """Give how many rows have the commonest width, and that width."""
    widths = Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _support(rows: list[_Row], delimiter: str) -> tuple[float, bool]:
    """Score a delimiter by the share of rows that it splits alike."""
    count, width = _usual_width([row for row in rows if len(row.cells) > 1])
    share = count / max(len(rows), 1)
    return (share, False) if width and share > 0.25 else (0.0, delimiter == ",")


def _first_full_row(rows: list[_Row]) -> int:
    width = _usual_width([row for row in rows if len(row.cells) > 1])[1]
    # pandas and R leave the first name empty, above the row labels.
    filled = [1 + sum(map(bool, row.cells[1:])) if len(row.cells) == width else 0 for row in rows]
    most = max(filled)
    # A row with numbers is no title, so nothing below it is searched.
    return next(
        index
        for index, row in enumerate(rows)
        if 2 * filled[index] > most or (filled[index] and any(map(_NUMBER.fullmatch, row.cells)))
    )


def _is_data(row: _Row, below: list[_Row]) -> bool:
    """Say whether the row has numbers, and no words above the numbers of the next row."""
    pairs = zip(row.cells, below[0].cells if below else row.cells, strict=False)
    above_numbers = [cell for cell, under in pairs if cell and _NUMBER.fullmatch(under)]
    return bool(above_numbers) and all(map(_NUMBER.fullmatch, above_numbers))
