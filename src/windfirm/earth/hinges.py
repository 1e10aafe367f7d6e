"""Score every knot of one parent and one numeric feature, from sums kept between steps.

The candidates are the parent times: 1 where x is present; x; and a hinge at each knot. With the
first two, either hinge of a knot spans the same space, so each knot is represented by the smaller
one, which keeps the tails as accurate as the middle. For each candidate the cache holds what is
left, outside the basis, of its squared norm, of its products with the first two, and of its
products with the outputs. A new basis column changes these by its own dot products alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from windfirm.jit import OutMatrix, OutVector, inline, routine

# The head of a cache; the last four describe its best candidate.
SIZE, MIDDLE, BEST_BIN, GAIN, STRAIGHT_GAIN, NEW_PARTS, HEAD = range(7)
# Then one run of SIZE numbers for each field, and for each output from DOT on.
BIN, RAW, NORM, WITH_PRESENT, WITH_LINE, DOT = range(6)
# The candidates, in each run.
PRESENT, LINE, FIRST_KNOT = range(3)
# What is summed over the parent's rows in each bin: its square, times powers of the fraction.
ROWS, TIES, SQUARE, FIRST_MOMENT, SECOND_MOMENT, N_MOMENTS = range(6)

STRAIGHT_TOLERANCE = 1e-9
_TIE = 1 + 1e-11


class Spans(NamedTuple):
    """Where knots may lie among a parent's rows."""

    minspan: int  # 0 asks for Friedman's formula
    minspan_odds: float  # n_features / -ln(1 - alpha)
    tolerance: float  # the least share of a hinge's squared norm that must be new


def make_spans(minspan: int, minspan_odds: float, n_rows: int) -> Spans:
    """Add the tolerance, which falls with the rows because more of them tell closer knots apart."""
    return Spans(minspan, minspan_odds, max(1e-9, 1e-3 * min(1.0, (300 / n_rows) ** 2)))


@routine
def auto_minspan(odds: float, n_rows: float) -> int:
    """Friedman (1991), equation 43."""
    return max(1, int(math.log(odds * max(n_rows, 1.0)) / (2.5 * math.log(2.0))))


@routine
def _choose_bins(
    moments: OutMatrix[np.float64], spans: Spans, endspan: int, chosen: OutVector[np.float64]
) -> int:
    """List the bins that hold an allowed row: every `minspan`th, `endspan` from both ends."""
    n_rows = 0
    for b in range(len(moments)):
        n_rows += int(moments[b, ROWS])
    minspan = spans.minspan if spans.minspan else auto_minspan(spans.minspan_odds, float(n_rows))
    last = n_rows - 1 - endspan
    allowed = endspan + (last - endspan) % minspan // 2
    size, below = FIRST_KNOT, 0
    for b in range(len(moments)):
        rows = int(moments[b, ROWS])
        if allowed <= last and allowed < below + rows:
            above = n_rows - below - int(moments[b, TIES])
            if below >= endspan and above >= endspan and size < len(chosen):
                chosen[size] = b
                size += 1
            allowed += (below + rows - allowed + minspan - 1) // minspan * minspan
        below += rows
    return size


@routine
def open_hinges(
    cache: OutVector[np.float64],
    n_outputs: int,
    moments: OutMatrix[np.float64],
    knots: OutVector[np.float64],
    spans: Spans,
    endspan: int,
    work: OutMatrix[np.float64],
) -> None:
    """Fill `cache` as for an empty basis."""
    room = (len(cache) - HEAD) // (DOT + n_outputs)
    size = _choose_bins(moments, spans, endspan, cache[HEAD : HEAD + room])
    for i in range(HEAD + size, HEAD + size * (DOT + n_outputs)):
        cache[i] = 0.0

    # Grow the left and right hinges towards each other, always the one with the smaller norm.
    sums, norms = work[0], work[1]
    low, high = 0, len(knots) - 1
    left_mass = left_sum = left_norm = right_sum = right_norm = 0.0
    right_mass = moments[high, SQUARE] if high >= 0 else 0.0
    sums[0] = norms[0] = sums[high] = norms[high] = 0.0
    while low < high:
        b = low if left_norm <= right_norm else high - 1
        width = knots[b + 1] - knots[b]
        mass, first, second = (
            moments[b, SQUARE],
            moments[b, FIRST_MOMENT],
            moments[b, SECOND_MOMENT],
        )
        if left_norm <= right_norm:
            left_norm += width * (2 * left_sum + width * (left_mass + mass - 2 * first + second))
            left_sum += width * (left_mass + mass - first)
            left_mass += mass
            low += 1
            sums[low], norms[low] = left_sum, left_norm
        else:
            right_norm += width * (2 * right_sum + width * (right_mass + second))
            right_sum += width * (right_mass + first)
            right_mass += mass
            high -= 1
            sums[high], norms[high] = right_sum, right_norm
    sums[low], norms[low] = right_sum, right_norm

    cache[SIZE], cache[MIDDLE] = size, low
    raw, norm = HEAD + RAW * size, HEAD + NORM * size
    with_present, with_line = HEAD + WITH_PRESENT * size, HEAD + WITH_LINE * size
    cache[raw + PRESENT] = left_mass + right_mass
    cache[raw + LINE] = left_norm + right_norm
    cache[with_present + LINE] = right_sum - left_sum
    for entry in range(FIRST_KNOT, size):
        b = int(cache[HEAD + entry])
        cache[raw + entry] = norms[b]
        cache[with_present + entry] = sums[b]
        own = norms[b] if b >= low else -norms[b]
        cache[with_line + entry] = own + (knots[b] - knots[low]) * sums[b]
    for entry in range(size):
        cache[norm + entry] = cache[raw + entry]


@inline
def update_hinges(
    cache: OutVector[np.float64],
    sums: Any,
    gap: int,
    knots: OutVector[np.float64],
    unit: float,
    vector: int,
    projection: OutVector[np.float64],
    work: OutMatrix[np.float64],
) -> None:
    """Take in one vector, an output or a basis column, from its sums over each bin.

    The sums lie `gap` apart: for each bin the plain one, then that times the place in the bin.
    """
    size, middle = int(cache[SIZE]), int(cache[MIDDLE])
    hinges, dots = work[0], work[1]
    left_mass = left = right = 0.0
    for b in range(middle):
        at = np.uint64(2 * gap * b)
        hinges[b] = left
        left_mass += sums[at]
        left += (knots[b + 1] - knots[b]) * (left_mass - unit * sums[at + np.uint64(gap)])
    top = max(len(knots) - 1, 0)
    right_mass = sums[2 * gap * top] if len(knots) else 0.0
    hinges[top] = 0.0
    for b in range(top - 1, middle - 1, -1):
        at, here = np.uint64(2 * gap * b), np.uint64(b)
        width = knots[here + np.uint64(1)] - knots[here]
        right += width * (right_mass + unit * sums[at + np.uint64(gap)])
        right_mass += sums[at]
        hinges[here] = right
    present, line = left_mass + right_mass, right - left
    dots[PRESENT], dots[LINE] = present, line
    for entry in range(FIRST_KNOT, size):
        dots[entry] = hinges[np.uint64(cache[HEAD + entry])]

    n_outputs = len(projection)
    if vector < n_outputs:
        products = cache[HEAD + (DOT + vector) * size :]
        for entry in range(size):
            products[entry] = dots[entry]
        return
    norm = cache[HEAD + NORM * size :]
    for entry in range(size):
        norm[entry] -= dots[entry] * dots[entry]
    for field in range(WITH_PRESENT, DOT + n_outputs):
        other = projection[field - DOT] if field >= DOT else dots[field - WITH_PRESENT]
        products = cache[HEAD + field * size :]
        for entry in range(size):
            products[entry] -= dots[entry] * other


@routine
def score_hinges(
    cache: OutVector[np.float64],
    n_outputs: int,
    room: int,
    tolerance: float,
    work: OutMatrix[np.float64],
) -> float:
    """Return the largest fall in RSS that at most `room` columns give, and note its knot."""
    size = int(cache[SIZE])
    raw, norm = cache[HEAD + RAW * size :], cache[HEAD + NORM * size :]
    with_present, with_line = cache[HEAD + WITH_PRESENT * size :], cache[HEAD + WITH_LINE * size :]

    # Orthogonalise in turn: the indicator, the line, then each hinge.
    new_present = norm[PRESENT] > STRAIGHT_TOLERANCE * raw[PRESENT]
    per_present = 1 / norm[PRESENT] if new_present else 0.0
    line_on_present = with_present[LINE] * per_present
    line_norm = norm[LINE] - line_on_present * with_present[LINE]
    new_line = line_norm > STRAIGHT_TOLERANCE * raw[LINE] and raw[LINE] > 0
    per_line = 1 / line_norm if new_line else 0.0
    n_straight = int(new_present) + int(new_line)

    gains, crosses = work[0], work[1]
    for entry in range(size):
        gains[entry] = 0.0
        crosses[entry] = with_line[entry] - line_on_present * with_present[entry]
    straight = 0.0
    for output in range(n_outputs):
        dots = cache[HEAD + (DOT + output) * size :]
        line_dot = dots[LINE] - line_on_present * dots[PRESENT]
        on_present, on_line = dots[PRESENT] * per_present, line_dot * per_line
        straight += on_present * dots[PRESENT] + on_line * line_dot
        for entry in range(size):
            left = dots[entry] - on_present * with_present[entry] - on_line * crosses[entry]
            gains[entry] += left * left
    for entry in range(size):
        new = norm[entry] - with_present[entry] * with_present[entry] * per_present
        new -= crosses[entry] * crosses[entry] * per_line
        gains[entry] = gains[entry] / new if new > tolerance * raw[entry] > 0 else 0.0

    best, best_bin = 0.0, -1.0
    if n_straight < room:
        for entry in range(FIRST_KNOT, size):
            if gains[entry] > best * _TIE:
                best, best_bin = gains[entry], cache[HEAD + entry]
    cache[BEST_BIN], cache[STRAIGHT_GAIN] = best_bin, straight
    cache[NEW_PARTS] = int(new_present) + 2 * int(new_line)
    cache[GAIN] = straight + best if n_straight <= room else 0.0
    return cache[GAIN]
