"""Remarks go to standard error, and results to standard output as text or JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

import click

from windfirm.text import printable


def say(*lines: str) -> None:
    """Tell the user something that is not the result."""
    for line in lines:
        click.echo(line, err=True)


def print_result(result: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    """Print a result as JSON, or else its lines of text."""
    click.echo(json.dumps(plain(result), indent=2) if as_json else "\n".join(lines))


def plain(value: Any) -> Any:
    """Give a value that strict JSON can hold; a number that is not finite becomes null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def aligned(rows: Iterable[tuple[Any, Any]]) -> list[str]:
    """Set names and values in two columns."""
    pairs = [(printable(str(name)), value) for name, value in rows]
    width = min(40, max((len(name) for name, _ in pairs), default=0))
    return [
        f"  {name:<{width}}  {format(value, '.6g' if isinstance(value, float) else '')}"
        for name, value in pairs
    ]
