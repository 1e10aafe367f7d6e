"""Keep an orthonormal basis of the chosen terms, by Gram–Schmidt over fixed blocks of rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.evaluation import evaluate
from windfirm.earth.targets import Targets, middle
from windfirm.earth.terms import Factor, Term, TermTable, with_room
from windfirm.jit import OutCube, OutMatrix, OutVector, kernel, routine
from windfirm.runtime import Spread, even_runs
from windfirm.scaling import unit_scale

BLOCK_ROWS = 1024
TASK_ROWS = 32768
SPANNED = 1e-11  # a column with a smaller new share of its squared norm adds nothing
ORTHONORMAL = 1e-12
_REJECTED, _AGAIN, _DONE = range(3)
# Room for so many terms and features is reserved at first. What stays unused takes no memory.
_FIRST_TERMS, _FIRST_FEATURES = 128, 32
# A basis of up to this many values is quicker on one thread.
_ONE_TASK_VALUES = 2**20
_WEIGHT = Factor(-1, "linear")


class Column(NamedTuple):
    """One term's column of the QR factorisation."""

    term: Term
    triangle: NDArray[np.float64]  # its coordinates on the orthonormal columns up to its own
    projection: NDArray[np.float64]  # each output's coordinate on its orthonormal column
    scale: float  # the column holds the term's values times this


class Basis:
    """The outputs, then one orthonormal column a term, as the rows of `vectors`.

    Every vector carries the square root of the row weights. Terms themselves are not stored:
    they are evaluated from the features in `columns`.
    """

    def __init__(self, targets: Targets, max_terms: int, degree: int) -> None:
        self.n_rows, self.n_outputs = len(targets.y), len(targets.shift)
        self.size = 0
        self._limit = self.n_outputs + max_terms
        self.vectors = np.empty((self.n_outputs + min(max_terms, _FIRST_TERMS), self.n_rows))
        self.projections = np.empty((len(self.vectors), self.n_outputs))
        self.columns = np.empty((_FIRST_FEATURES, self.n_rows))
        self.table = TermTable(degree + (targets.weight is not None), 64)
        self.places: dict[int, tuple[int, float]] = {}
        self.extents: dict[int, tuple[float, float, float]] = {}
        self._weighted: Term = ()

        for index in range(self.n_outputs):
            self.vectors[index] = targets.output(index)
        if targets.weight is not None:
            self.vectors[: self.n_outputs] *= np.sqrt(targets.weight, out=self.columns[0])
            self.places[_WEIGHT.feature] = 0, 1.0
            self._weighted = (_WEIGHT,)
        self.rss = _sum_of_squares(self.vectors[: self.n_outputs].ravel())

        small = self.n_rows * self._limit <= _ONE_TASK_VALUES
        n_tasks = 1 if small else 2 * math.ceil(self.n_rows / TASK_ROWS / 2)
        runs = enumerate(even_runs(self.n_rows, n_tasks))
        self.tasks = [(run.start, run.stop, task) for task, run in runs]

    def load(
        self, feature: int, values: NDArray[Any], spread: Spread, is_category: bool = False
    ) -> None:
        """Keep a feature that terms will use, and note its least, typical and greatest value."""
        row = len(self.places)
        self.columns = with_room(self.columns, row, 4 * row)
        column = self.columns[row]

        def copy(task: tuple[int, int, int]) -> tuple[float, float]:
            start, stop, _ = task
            column[start:stop] = values[start:stop]
            return _extremes(column[start:stop])

        lows, highs = zip(*spread(copy, self.tasks), strict=True)
        low, high = min(lows), max(highs)
        self.places[feature] = row, unit_scale(high - low)
        typical = _commonest(column) if is_category else middle(column)
        self.extents[feature] = low, max(low, float(typical)), high

    def register(self, term: Term) -> int:
        """Return the index under which kernels can evaluate `term`."""
        return self.table.add(self._weighted + term, self.places)

    def append(self, term: Term, index: int, spread: Spread) -> Column | None:
        """Add a registered term, unless the basis already spans it."""
        place = self.n_outputs + self.size
        self.vectors = with_room(self.vectors, place, self._limit)
        self.projections = with_room(self.projections, place, self._limit)
        dots = np.zeros((len(self.tasks), place + 1))
        step, triangle = np.zeros(place + 1), np.zeros(self.size + 1)
        triangle[-1], projection = 1.0, np.empty(self.n_outputs)
        arrays = self.table.factors, self.table.members, self.columns, self.vectors

        def project(task: tuple[int, int, int]) -> int:
            return _project(*arrays, index, place, step, *task, dots, triangle, projection)

        state = project(self.tasks[0]) if len(self.tasks) == 1 else _AGAIN
        while state == _AGAIN:
            spread(project, self.tasks)
            state = _settle_tasks(dots, index >= 0, step, triangle, projection)
            index = -1
        if state == _REJECTED:
            return None
        self.size += 1
        self.projections[place] = projection
        self.rss = max(0.0, self.rss - math.hypot(*projection.tolist()) ** 2)
        scale = 1.0
        for factor in term:
            scale *= self.places[factor.feature][1] if factor.has_slope else 1
        return Column(term, triangle, projection, scale)


def vectors_held(max_terms: int, n_features: int, n_outputs: int) -> int:
    """Return the most float64 a row that a basis takes, if every second term has a new feature."""

    def with_copy(room: int, limit: int) -> int:
        return limit if room >= limit else max(2 * room, with_copy(4 * room, limit))

    vectors = with_copy(n_outputs + _FIRST_TERMS, n_outputs + max_terms)
    # The outputs are also held as given, and one column is on its way in.
    return vectors + with_copy(_FIRST_FEATURES, min(max_terms // 2, n_features)) + n_outputs + 1


def _commonest(codes: NDArray[np.float64]) -> int:
    return int(np.bincount(codes[codes == codes].astype(np.intp), minlength=1).argmax())


@routine(fastmath={"reassoc", "contract"})
def dot(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Sum products in an order that the length alone fixes, which BLAS does not promise."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _extremes(values: OutVector[np.float64]) -> tuple[float, float]:
    """Return the least and the greatest value that is not missing."""
    low, high = math.inf, -math.inf
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    return low, high


@kernel
def _sum_of_squares(values: OutVector[np.float64]) -> float:
    total = 0.0
    for start in range(0, len(values), BLOCK_ROWS):
        block = values[start : start + BLOCK_ROWS]
        total += dot(block, block)
    return total


@kernel
def _project(
    factors: OutCube[np.float64],
    members: OutVector[np.bool_],
    columns: OutMatrix[np.float64],
    vectors: OutMatrix[np.float64],
    term: int,
    place: int,
    step: OutVector[np.float64],
    start: int,
    stop: int,
    task: int,
    dots: OutMatrix[np.float64],
    triangle: OutVector[np.float64],
    projection: OutVector[np.float64],
) -> int:
    """Write `term` at `place`, or apply `step` to what is there; then add up its dot products.

    The only task goes on by itself until the column is settled.
    """
    state = _AGAIN
    while state == _AGAIN:
        for first in range(start, stop, BLOCK_ROWS):
            last = min(first + BLOCK_ROWS, stop)
            new = vectors[place][first:last]
            if term >= 0:
                evaluate(factors, members, term, columns, first, new)
            else:
                _take_step(vectors, step, first, new)
            for other in range(place + 1):
                dots[task, other] += dot(vectors[other][first:last], new)
        if len(dots) > 1:
            break
        state, term = _settle(dots, term >= 0, step, triangle, projection), -1
    return state


@routine
def _take_step(
    vectors: OutMatrix[np.float64],
    step: OutVector[np.float64],
    first: int,
    new: OutVector[np.float64],
) -> None:
    for other in range(len(step) - 1):
        amount, old = step[other], vectors[other][first:]
        if amount != 0:
            for i in range(len(new)):
                new[i] -= amount * old[i]
    stretch = step[-1]
    for i in range(len(new)):
        new[i] *= stretch


@kernel
def _settle_tasks(
    dots: OutMatrix[np.float64],
    fresh: bool,
    step: OutVector[np.float64],
    triangle: OutVector[np.float64],
    projection: OutVector[np.float64],
) -> int:
    return _settle(dots, fresh, step, triangle, projection)


@routine
def _settle(dots: Any, fresh: bool, step: Any, triangle: Any, projection: Any) -> int:
    """Judge a column by its dot products, and plan the step that makes it orthonormal."""
    place, n_outputs = len(step) - 1, len(projection)
    for other in range(place + 1):
        step[other] = 0.0
        for task in range(len(dots)):
            step[other] += dots[task, other]
            dots[task, other] = 0.0
    overlap = dot(step[n_outputs:place], step[n_outputs:place])
    new = step[place] - overlap
    if not new > SPANNED * step[place]:
        return _REJECTED
    if not fresh and abs(new - 1) < ORTHONORMAL and overlap < ORTHONORMAL * ORTHONORMAL:
        for output in range(n_outputs):
            projection[output] = step[output]
        return _DONE
    for output in range(n_outputs):
        step[output] = 0.0
    for other in range(len(triangle) - 1):
        triangle[other] += triangle[-1] * step[n_outputs + other]
    triangle[-1] *= math.sqrt(new)
    step[place] = 1 / math.sqrt(new)
    return _AGAIN
