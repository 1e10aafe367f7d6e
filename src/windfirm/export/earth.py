"""Write an Earth model as Python source or as SymPy expressions."""

import keyword
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Schema
from windfirm.earth.terms import MISSING_LEVEL, Factor, Term, features_of

# The parts of the exported function, each written only if it is called. Names and levels reach
# the source through repr alone, so that they stay text.
_PARTS = {
    "cell": """
    def cell(position, name):
        value = row[name] if hasattr(row, "keys") else row[position]
        # NaN and NaT differ from themselves; pandas' NA will not even say that.
        return None if type(value).__name__ == "NAType" or value != value else value
""",
    "number": """
    def number(value):
        return None if value is None else float(value)
""",
    "seconds": """
    def seconds(value):
        from datetime import UTC, datetime

        if value is None:
            return None
        moment = datetime.fromisoformat(str(value))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
""",
    "level": """
    def level(value):
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return None if value is None else str(value)
""",
    "line": """
    def line(x, knot):
        return 0.0 if x is None else x - knot
""",
    "hinge": """
    def hinge(x, sign, knot):
        return 0.0 if x is None else max(0.0, sign * (x - knot))
""",
    "cubic": """
    def cubic(x, sign, knot, origin, width):
        along = 0.0 if x is None else max(0.0, sign * (x - origin) / width)
        if along >= 1:
            return sign * (x - knot)
        corner = sign * (knot - origin) / width
        return width * along**2 * (2 - 3 * corner + (2 * corner - 1) * along)
""",
}
_READERS = {"number": "number", "date": "seconds", "category": "level"}


def python_source(
    terms: Sequence[Term], coefficients: NDArray[np.float64], schema: Schema, name: str
) -> str:
    """Return a function of one row; `coefficients` has a row for each output."""
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f"name must be a Python identifier, such as 'predict'; got {name!r}")
    calls: set[str] = set()
    lines = [""]
    for feature in features_of(terms):
        column = schema.columns[feature]
        calls |= {"cell", _READERS[column.kind]}
        key = repr(column.name) if schema.named else repr(f"x{feature}")
        lines.append(f"    x{feature} = {_READERS[column.kind]}(cell({feature}, {key}))")
    lines.append("    terms = [")
    for term, values in zip(terms, coefficients.T.tolist(), strict=True):
        product = " * ".join(_python_factor(factor, schema, calls) for factor in term)
        lines.append(f"        ({values if len(values) > 1 else values[0]!r}, {product or 1.0}),")
    lines.append("    ]")
    if len(coefficients) > 1:
        total = f"[sum(c[i] * value for c, value in terms) for i in range({len(coefficients)})]"
    else:
        total = "sum(c * value for c, value in terms)"
    head = (
        f'def {name}(row):\n    """Evaluate a sequence of cells, or a mapping by column name."""\n'
    )
    parts = "".join(text for part, text in _PARTS.items() if part in calls)
    return head + parts + "\n".join(lines) + f"\n    return {total}\n"


def _python_factor(factor: Factor, schema: Schema, calls: set[str]) -> str:
    x, kind = f"x{factor.feature}", factor.kind
    if factor.levels:
        names = schema.columns[factor.feature].levels
        levels = ", ".join(repr(None if i == MISSING_LEVEL else names[i]) for i in factor.levels)
        return f"({x} {'in' if kind == 'in' else 'not in'} {{{levels}}})"
    if not factor.has_slope:
        return f"({x} {'is' if kind == 'missing' else 'is not'} None)"
    sign, origin, width = _corner(factor)
    if kind == "linear":
        call, arguments = "line", [factor.knot]
    elif width > 0:
        call, arguments = "cubic", [sign, factor.knot, origin, width]
    else:
        call, arguments = "hinge", [sign, factor.knot]
    calls.add(call)
    return f"{call}({x}, {', '.join(map(repr, arguments))})"


def sympy_expressions(
    terms: Sequence[Term], coefficients: NDArray[np.float64], schema: Schema
) -> list[Any]:
    """Return an expression for each output, in symbols named as the columns are.

    A date's symbol stands for Unix seconds, and a category's for the index of its level. A number
    that had gaps has a second symbol, ``missing(name)``, which is 1 or 0.
    """
    try:
        import sympy
    except ImportError as error:
        raise ImportError("export_sympy needs SymPy: pip install sympy") from error

    products = [sympy.Mul(*(_sympy_factor(sympy, f, schema) for f in term)) for term in terms]
    return [
        sympy.Add(*(sympy.Float(c, 17) * product for c, product in zip(own, products, strict=True)))
        for own in coefficients.tolist()
    ]


def _sympy_factor(sympy: Any, factor: Factor, schema: Schema) -> Any:
    column = schema.columns[factor.feature]
    x = sympy.Symbol(column.name)
    if factor.levels:
        inside = sympy.Or(*(sympy.Eq(x, level) for level in factor.levels))
        return sympy.Piecewise((int(factor.kind == "in"), inside), (int(factor.kind != "in"), True))
    flag = f"missing({column.name})"
    while flag in schema.names:
        flag += "_"
    missing = sympy.Symbol(flag)
    if not factor.has_slope:
        return missing if factor.kind == "missing" else 1 - missing

    sign, origin, width = _corner(factor)
    value = sign * (x - sympy.Float(factor.knot, 17))
    if width > 0:
        beyond, corner = sign * (x - sympy.Float(origin, 17)), sign * (factor.knot - origin) / width
        square, cube = (2 - 3 * corner) / width, (2 * corner - 1) / width**2
        curve = beyond**2 * (sympy.Float(square, 17) + sympy.Float(cube, 17) * beyond)
        value = sympy.Piecewise((0, beyond <= 0), (curve, beyond < width), (value, True))
    elif factor.kind != "linear":
        value = sympy.Max(0, value, evaluate=False)
    if column.has_missing:
        return sympy.Piecewise((0, sympy.Eq(missing, 1)), (value, True), evaluate=False)
    return value


def _corner(factor: Factor) -> tuple[int, float, float]:
    """Return a hinge's direction, and where and over what width its rounded corner rises."""
    sign = -1 if factor.kind == "left" else 1
    return sign, factor.low if sign > 0 else factor.high, factor.high - factor.low
