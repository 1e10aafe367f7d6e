"""Put terms, models and traces into words, in the user's names and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Column, Schema
from windfirm.earth.forward import ForwardTrace
from windfirm.earth.pruning import PruningTrace
from windfirm.earth.terms import MISSING_LEVEL, Factor, Term
from windfirm.text import printable

_LEVELS_SHOWN = 6
_LAST_DATE = 2.5e11  # about the year 9999


def level_name(level: int, column: Column) -> str:
    """Name one of a category's levels."""
    return "(missing)" if level == MISSING_LEVEL else printable(column.levels[level])


def describe(term: Term, schema: Schema) -> str:
    """Write a term as, for example, ``h(age-32)*[sex in {male}]``."""
    return "*".join(_factor(f, schema.columns[f.feature]) for f in term) or "(Intercept)"


def distinct_names(terms: Sequence[Term], schema: Schema) -> list[str]:
    """Describe each term; those that would read the same get a number."""
    names, counts = [], dict[str, int]()
    for term in terms:
        name = describe(term, schema)
        counts[name] = counts.get(name, 0) + 1
        names.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return names


def coefficient_table(
    terms: Sequence[Term], coefficients: NDArray[Any], headings: Sequence[str], schema: Schema
) -> list[str]:
    """Return the lines of a table of terms, with a key to the notation that it uses."""
    rows = [
        [name, *(f"{value:.6g}" for value in values)]
        for name, values in zip(distinct_names(terms, schema), coefficients, strict=True)
    ]
    lines = _table(["term", *map(printable, headings)], rows, text_columns={0})
    factors = [(f, schema.columns[f.feature]) for term in terms for f in term if f.has_slope]
    key = {
        "h(u) = max(0, u)": any(f.kind != "linear" and f.low == f.high for f, _ in factors),
        "c(u) = max(0, u) with a rounded corner": any(f.low < f.high for f, _ in factors),
        "differences of dates are in seconds": any(c.kind == "date" for _, c in factors),
        "a factor in a missing number is 0": any(c.has_missing for _, c in factors),
    }
    notes = "; ".join(note for note, needed in key.items() if needed)
    return [*lines, "", notes] if notes else [*lines, ""]


def forward_table(trace: ForwardTrace, schema: Schema) -> str:
    """Tabulate the forward pass."""
    rows = [
        [str(step), *_quality(trace, index), describe(term, schema)]
        for index, (step, term) in enumerate(zip(trace.step, trace.terms, strict=True))
    ]
    lines = _table(["step", "MSE", "GCV", "R²", "GRSq", "term added"], rows, text_columns={5})
    return "\n".join([*lines, stop_sentence(trace)])


def stop_sentence(trace: ForwardTrace) -> str:
    """Say why the forward pass ended."""
    return f"The forward pass stopped because {printable(trace.stop_reason)}."


def pruning_table(trace: PruningTrace, terms: Sequence[Term], schema: Schema) -> str:
    """Tabulate the pruning pass, from all terms down to the intercept."""
    held_out = [] if trace.cv_mse is None else [trace.cv_mse]
    rows = [
        [
            f"{'* ' * (index + 1 == trace.selected)}{index + 1}",
            *_quality(trace, index),
            *(f"{errors[index]:.6g}" for errors in held_out),
            describe(terms[trace.order[index]], schema) if index else "",
        ]
        for index in reversed(range(len(terms)))
    ]
    headings = ["terms", "MSE", "GCV", "R²", "GRSq", *["CV MSE"] * len(held_out), "dropped next"]
    return "\n".join([*_table(headings, rows, {len(headings) - 1}), "* marks the model kept."])


def explained(error: float, baseline: float) -> float:
    """Return the share of the intercept's error that a model removes; 0 if there is none."""
    return float(1 - error / baseline) if 0 < baseline < np.inf else 0.0


def _quality(trace: ForwardTrace | PruningTrace, index: int) -> list[str]:
    measures = trace.mse, trace.gcv
    return [f"{values[index]:.6g}" for values in measures] + [
        f"{explained(values[index], values[0]):.4f}" for values in measures
    ]


def _table(headings: list[str], rows: list[list[str]], text_columns: set[int]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(headings, *rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index in text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (headings, *rows)
    ]


def _factor(factor: Factor, column: Column) -> str:
    name = printable(column.name)
    if factor.levels:
        shown = [level_name(level, column) for level in factor.levels[:_LEVELS_SHOWN]]
        if more := len(factor.levels) - len(shown):
            shown.append(f"and {more} more")
        return f"[{name} {'in' if factor.kind == 'in' else 'not in'} {{{', '.join(shown)}}}]"
    if not factor.has_slope:
        return f"{factor.kind}({name})"
    if column.kind == "date" and abs(factor.knot) < _LAST_DATE:
        moment = np.datetime64(round(factor.knot), "s")
        knot = f"[{np.datetime_as_string(moment, unit='auto')}]"
    else:
        knot = _number(factor.knot)
    if factor.kind == "left":
        inside = f"{knot}-{name}"
    elif factor.knot == 0:
        inside = name
    else:
        inside = f"{name}+{knot[1:]}" if knot.startswith("-") else f"{name}-{knot}"
    if factor.kind == "linear":
        return inside if inside == name else f"({inside})"
    return f"{'c' if factor.low < factor.high else 'h'}({inside})"


def _number(value: float) -> str:
    """Six digits, or more for a large number, whose offset would hide what tells knots apart."""
    return (
        f"{value:.6g}"
        if abs(value) < 1e3 or abs(value) > 1e15
        else f"{value:.3f}".rstrip("0").rstrip(".")
    )
