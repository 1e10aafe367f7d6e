"""Read CSV and TSV files as text cells, accounting for every line."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from windfirm.data.tables.cells import GAP_MARKS, blank, every, may_contain
from windfirm.data.tables.header import MAX_LINE_BYTES, find_header
from windfirm.data.tables.opening import open_bytes, open_for_arrow
from windfirm.data.tables.options import Options
from windfirm.data.tables.shortcuts import plain_types

_TOTAL = r"^\s*(grand total|totals?|sum|summe|gesamt|average|mean):?\s*$"


class DelimitedFile:
    """A text table. What is left out of it is counted in ``notes``."""

    typed, decimal = False, "."

    def __init__(self, path: str, options: Options, notes: Counter[str]) -> None:
        self.path, self.options, self.notes = path, options, notes
        self._ragged: Any = None
        self._spaces: list[None] = []
        with self._explained(), open_bytes(self.path) as file:
            text = io.TextIOWrapper(file, options.encoding, newline="")
            self.header = find_header(text, path, options)
        self.delimiter = self.header.delimiter
        self.unnamed = {i: f"column{i + 1}" for i, n in enumerate(self.header.names) if not n}
        if taken := set(self.unnamed.values()) & set(self.header.names):
            raise ValueError(f"{path} has a column without a name, and {taken.pop()!r}; name it")
        self.names = [self.unnamed.get(i, name) for i, name in enumerate(self.header.names)]
        if self.header.title and options.skip is None:
            notes["lines above the header, left out"] += self.header.title

    def read(self, columns: list[str] | None, kinds: Mapping[str, str]) -> Any:
        """Read the whole file; without ``columns``, all that hold data.

        Columns that start as plain numbers or dates come parsed, unless ``kinds`` says
        otherwise; that saves a copy. If one turns out not to be, everything comes as text.
        """
        wanted = set(columns or self.names)
        starts = zip(self.names, zip(*self.header.sample, strict=True), strict=False)
        types, self.decimal = plain_types(
            {name: cells for name, cells in starts if name in wanted}, kinds, self.options
        )
        with self._explained():
            try:
                table = self._read(types)
            except pa.ArrowInvalid:
                table = self._read({})
        table = self._account(table)
        table = self._without_total(table)
        if columns is not None:
            return table.select(columns)
        for position, name in self.unnamed.items():
            if every(_is_empty(table[name])):
                table = table.drop_columns(name)
            elif position == 0:
                self.notes["first column without a name, left out as row labels"] += 1
                table = table.drop_columns(name)
        return table

    def batches(self, columns: list[str]) -> Iterator[Any]:
        """Read the file a few megabytes at a time."""
        with self._explained(), open_bytes(self.path) as file:
            for batch in csv.open_csv(file, *self._settings({}, threads=False)):
                yield self._account(pa.Table.from_batches([batch])).select(columns)

    def _read(self, types: dict[str, Any]) -> Any:
        self._spaces.clear()
        with open_for_arrow(self.path) as file:
            return csv.read_csv(file, *self._settings(types, threads=True))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error) from None

    def _settings(self, types: dict[str, Any], threads: bool) -> tuple[Any, Any, Any]:
        reading = csv.ReadOptions(
            use_threads=threads,
            block_size=MAX_LINE_BYTES,
            skip_rows=self.header.data,
            column_names=self.names,
            encoding=self.options.encoding,
        )
        parsing = csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=self._on_ragged_row,
        )
        converting = csv.ConvertOptions(
            column_types=dict.fromkeys(self.names, pa.string()) | types,
            null_values=["", *GAP_MARKS] if types else [""],
            strings_can_be_null=not types,
            decimal_point=self.decimal,
        )
        return reading, parsing, converting

    def _on_ragged_row(self, row: Any) -> str:
        if not row.text.replace(self.delimiter, "").strip():
            # Several threads call this, and appending is atomic.
            self._spaces.append(None)
            return "skip"
        self._ragged = row
        return "error"

    def _account(self, table: Any) -> Any:
        """Drop empty rows, and count them and the cells that may have swallowed rows."""
        empty = pa.array([], pa.int64())
        for position, column in enumerate(table.columns):
            if position == 0:
                empty = pc.indices_nonzero(_is_empty(column))
            elif len(empty):
                empty = empty.filter(_is_empty(column.take(empty)).combine_chunks())
            if column.type == pa.string() and may_contain(column, b"\n\r"):
                self.notes[
                    f"cells of column {self.names[position]!r} that span lines "
                    "(if they should not, a quote is left open and hides rows)"
                ] += pc.sum(pc.match_substring_regex(column, "[\r\n]")).as_py()
        self.notes["empty rows, left out"] += len(empty)
        while self._spaces:
            self.notes["empty rows, left out"] += 1
            self._spaces.pop()
        if not len(empty):
            return table

        kept = np.ones(len(table), dtype=bool)
        kept[empty.to_numpy()] = False
        return table.filter(kept)

    def _without_total(self, table: Any) -> Any:
        first = table.column(0)
        label = first[-1].as_py() if len(table) > 1 and first.type == pa.string() else None
        is_total = label and pc.match_substring_regex(label, _TOTAL, ignore_case=True).as_py()
        if not is_total or pc.index(first, label).as_py() < len(table) - 1:
            return table
        self.notes[f"last row, labelled {label!r}, left out as a total"] += 1
        return table[:-1]

    def _explain(self, error: Exception) -> ValueError:
        if row := self._ragged:
            where = f"line {row.number}" if row.number else "a line"
            return ValueError(
                f"{where} of {self.path} has {row.actual_columns} cells, but the header (line "
                f"{self.header.title + 1}) has {row.expected_columns}: {row.text[:80]!r}; correct "
                f"that line, or pass {self.options.spell('delimiter', 'CHARACTER')} or "
                f"{self.options.spell('skip', 'LINES')} if the header was misjudged"
            )
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            return self._wrong_encoding()
        if "straddl" in str(error):
            return ValueError(
                f"{self.path} has a row above the limit of {MAX_LINE_BYTES:,} bytes; "
                "look for a quote that is left open"
            )
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            return ValueError(f"{self.path} has no rows")
        return ValueError(f"{self.path} cannot be read as CSV: {error}")

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.path} is not {self.options.encoding} text; for a file from Windows, pass "
            f"{self.options.spell('encoding', 'cp1252')} or "
            f"{self.options.spell('encoding', 'utf-16')}"
        )


def _is_empty(column: Any) -> Any:
    return (blank(column) if column.type == pa.string() else column).is_null()
