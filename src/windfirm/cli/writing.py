"""Write batches of predictions as CSV, JSON lines or Parquet."""

import csv
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from windfirm.atomic import atomic_write, check_writable
from windfirm.cli.messages import plain, say
from windfirm.data.tables.cells import matches, may_contain

# What a spreadsheet would run. A plain signed number is only a number.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r" *[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)? *"


def check_output(out: str, *inputs: str) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    check_writable(out)
    for path in inputs:
        both_exist = os.path.exists(out) and os.path.exists(path)
        if out == path or (both_exist and os.path.samefile(out, path)):
            raise ValueError(f"--out would replace the input {path}; choose another name")


def write_batches(batches: Iterator[Any], out: str | None, raw: bool, as_json: bool) -> None:
    """Write to standard output, or atomically to a file in the format that its name shows."""
    name = (out or "").lower()
    if name.endswith((".xls", ".xlsx", ".ods", ".zip", ".bz2", ".xz", ".zst")):
        raise ValueError(f"cannot write {out}; use .csv, .tsv, .jsonl, .parquet or .feather")
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(out)) if out else sys.stdout.buffer
        if name.endswith(".gz"):
            import gzip

            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        if as_json or name.removesuffix(".gz").endswith((".json", ".jsonl")):
            _write_json(batches, file)
        elif name.endswith((".parquet", ".pq", ".feather")):
            _write_typed(batches, file, name.endswith(".feather"))
        else:
            _write_csv(batches, file, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",", raw)
        file.flush()


def _write_json(batches: Iterable[Any], file: IO[bytes]) -> None:
    for batch in batches:
        file.write("".join(json.dumps(plain(row)) + "\n" for row in batch.to_pylist()).encode())


def _write_typed(batches: Iterator[Any], file: IO[bytes], feather: bool) -> None:
    from pyarrow import parquet

    first = next(batches)
    with (pa.ipc.new_file if feather else parquet.ParquetWriter)(file, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _write_csv(batches: Iterable[Any], file: IO[bytes], delimiter: str, raw: bool) -> None:
    from pyarrow import csv as arrow_csv

    escaped = 0

    def escape(cells: Any) -> Any:
        nonlocal escaped
        if raw or cells.type != pa.string():
            return cells
        runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), matches(cells, _SIGNED_NUMBER))
        escaped += pc.sum(runs).as_py() or 0
        return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)

    for number, batch in enumerate(batches):
        if not number:
            names, header = escape(pa.array(batch.column_names)).to_pylist(), io.StringIO()
            quoting = csv.QUOTE_ALL if set(";\t\r") & set("".join(names)) else csv.QUOTE_MINIMAL
            csv.writer(header, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerow(  # type: ignore[arg-type]
                names
            )
            file.write(header.getvalue().encode())
        columns = [escape(column) for column in batch.columns]
        # A spreadsheet may split at any of these, whichever delimiter we use.
        quote = any(c.type == pa.string() and may_contain(c, b',;\t"\r\n') for c in columns)
        options = arrow_csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style="needed" if quote else "none"
        )
        text = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.table(columns, names=batch.column_names), text, options)
        file.write(text.getvalue())
    if escaped:
        say(f"Cells escaped with ' so that no spreadsheet runs them: {escaped:,} (--raw does not)")
