"""Search for the spatial median in few passes over blocks that stay where work runs.

Newton's step is tried alone while it works. After that each pass scores several steps at once,
among them the modified Weiszfeld step of Vardi and Zhang, which cannot fail, and the nearest
point, where the sum of distances has a corner.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from windfirm.median.gram import padded, solve_gram
from windfirm.median.pull import FAR, sum_pull
from windfirm.median.weighted import median
from windfirm.runtime import Executor, Ref
from windfirm.scaling import unit_scale
from windfirm.simd.double import Floats

# Above this a Hessian costs more than the passes that it saves.
NEWTON_DIMENSIONS = 32
SHORT_STEP = 1e-3
REMEMBERED_STEPS = 8
# Points this close to a position, relative to their spread, count as lying on it.
TOUCHING = 1e-11
PRECISION = 1e-14
SUMMED = ("gain", "closeness", "resting", "pull", "curvature")


class Median(NamedTuple):
    position: Floats
    passes: int
    converged: bool


class Frame(NamedTuple):
    """Coordinates in which the points lie around 0 and their weights add up to 1."""

    origin: Floats
    zoom: float
    radius: float
    mass: float


class Trial(NamedTuple):
    """A position and the sums that `sum_pull` describes."""

    position: Floats
    gain: float
    closeness: float
    resting: float
    pull: Floats
    curvature: Floats
    nearest_distance: float
    nearest: Floats
    finite: bool

    @property
    def force(self) -> float:
        """The pull that the points at the position do not hold back; 0 at the median."""
        return max(0.0, _length(self.pull) - self.resting)


def sample_size(n_dimensions: int) -> int:
    """The number of points from which the search gets its start."""
    return max(32, min(2048, 2**15 // n_dimensions))


def find_median(
    executor: Executor,
    blocks: list[Ref[Any]],
    mass: float,
    sample: Floats,
    sample_weight: Floats | None,
    tol: float,
    max_iter: int,
    refuse: Callable[[], Any] = lambda: None,
) -> Median:
    """Minimise the sum of distances to `blocks`, of total weight `mass`, starting from a sample.

    `refuse` is called if a pass meets a value that is not finite.
    """
    frame = _choose_frame(sample, sample_weight, mass)

    def score(base: Floats, positions: list[Floats], curved: bool) -> list[Trial]:
        by_block = executor.sweep(_score_block, blocks, frame, base, np.array(positions), curved)
        if not all(trials[0].finite for trials in by_block):
            refuse()
        return [_combine(parts) for parts in zip(*by_block, strict=True)]

    if max_iter == 0:
        return Median(frame.origin, 0, False)
    start = np.zeros(len(frame.origin))
    newton = len(start) <= NEWTON_DIMENSIONS
    (here,) = score(start, [start], newton)
    history: list[tuple[Floats, Floats]] = []
    careful, stretch = False, 4.0
    for passes in range(1, max_iter + 1):
        if here.force <= PRECISION:
            break
        pull = here.pull * (here.force / _length(here.pull)) if here.resting else here.pull
        weiszfeld = pull / here.closeness
        bold = _newton_step(pull, here) if newton else _secant_step(pull, here.closeness, history)
        # The harmonic mean of the distances is the unit: it shrinks near a corner.
        error = max(_length(bold), _length(weiszfeld))
        if error <= max(tol / here.closeness, PRECISION * _length(here.position)):
            return Median(frame.origin + (here.position + bold) / frame.zoom, passes, True)
        if passes == max_iter:
            return Median(frame.origin + (here.position + weiszfeld) / frame.zoom, passes, False)

        positions = [here.position + bold]
        if careful:
            secant = _secant_step(pull, here.closeness, history)
            steps = [stretch * weiszfeld, weiszfeld, secant, secant / 2]
            positions = [here.position + step for step in steps + [bold, bold / 2] * newton]
            positions.append((here.nearest - frame.origin) * frame.zoom)
        # Over a short step the Hessian, which is half of a pass's cost, stays as it is.
        curved = newton and (careful or error * here.closeness > SHORT_STEP)
        trials = score(here.position, positions, curved)
        if newton and not curved:
            trials = [trial._replace(curvature=here.curvature) for trial in trials]
        best = max(trials, key=lambda trial: (trial.force <= PRECISION, trial.gain))
        if careful:
            stretch = stretch * 4 if trials[0].gain > trials[1].gain else max(2.0, stretch / 4)
        if best.gain > 0 or best.force <= PRECISION:
            careful |= best.force > here.force / 2
            history.append((best.position - here.position, here.pull - best.pull))
            here = best
        elif careful:
            break  # Not even Weiszfeld's step gains, so only rounding error is left.
        else:
            careful = True
    position = here.nearest if here.resting else frame.origin + here.position / frame.zoom
    return Median(position, passes, True)


def _choose_frame(sample: Floats, weight: Floats | None, mass: float) -> Frame:
    columns = np.ascontiguousarray(sample.T, dtype=np.float64)
    origin = median(columns, weight)
    distances = np.abs(columns - origin[:, None]).max(axis=0)
    spread = float(median(distances, weight))
    size = spread or distances.max() or np.abs(origin).max() or 1.0
    zoom = unit_scale(size)
    return Frame(origin, zoom, TOUCHING * spread * zoom, mass)


def _score_block(
    block: Any, frame: Frame, base: Floats, positions: Floats, curved: bool
) -> list[Trial]:
    points = block.X.astype(np.float64, copy=False)
    weight, mass = (np.empty(0), frame.mass)
    if block.weight is not None:
        weight, mass = block.weight / frame.mass, 1.0
    width = len(base)
    size = padded(width) if curved else 0
    trials = []
    for position in positions:
        pull, curvature = np.empty(width), np.zeros((size, size))
        where = np.array([frame.origin, position, position - base])
        gain, closeness, resting, distance, row, finite = sum_pull(
            points, weight, where, frame.zoom, frame.radius, pull, curvature
        )
        sums = (gain / mass, closeness / mass, resting / mass, pull / mass)
        bend = curvature[:width, :width] / mass
        trials.append(Trial(position, *sums, bend, distance, points[row].copy(), finite))
    return trials


def _combine(parts: tuple[Trial, ...]) -> Trial:
    if len(parts) == 1:
        return parts[0]
    closest = min(parts, key=lambda part: part.nearest_distance)
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in SUMMED}
    return closest._replace(**sums)


def _newton_step(pull: Floats, here: Trial) -> Floats:
    # Points on a line have no curvature along it: the ridge makes that step long, not undefined.
    hessian = -here.curvature
    diagonal = hessian.reshape(-1)[:: len(pull) + 1]
    diagonal -= math.fsum(diagonal.tolist()) * (1 + 1e-12)
    return np.maximum(np.minimum(solve_gram(hessian, pull), FAR), -FAR)


def _secant_step(pull: Floats, closeness: float, history: list[tuple[Floats, Floats]]) -> Floats:
    """Take the limited-memory BFGS step, which starts out as Weiszfeld's."""
    pairs = [(move, change, (move * change).sum()) for move, change in history[-REMEMBERED_STEPS:]]
    pairs = [pair for pair in pairs if pair[2] > PRECISION * _length(pair[0])]
    step, shares = pull, []
    for move, change, product in reversed(pairs):
        shares.append((move * step).sum() / product)
        step = step - shares[-1] * change
    step = step / closeness
    for (move, change, product), share in zip(pairs, reversed(shares), strict=True):
        step = step + (share - (change * step).sum() / product) * move
    return step


def _length(vector: Floats) -> float:
    return math.hypot(*vector.tolist())
