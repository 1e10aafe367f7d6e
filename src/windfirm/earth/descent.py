"""Minimise a smooth convex function by L-BFGS.

SciPy's version goes through BLAS, whose sums change with its number of threads.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from windfirm.earth.basis import dot
from windfirm.jit import OutMatrix, OutVector, kernel

Point = NDArray[np.float64]

_MEMORY = 20
_MOST_EVALUATIONS = 600
_TOLERANCE = 1e-8  # on the fall that the next step promises
_SUFFICIENT = 1e-4


def minimise(objective: Callable[[Point], tuple[float, Point]], size: int, reach: float) -> Point:
    """Descend from 0. `objective` gives value and gradient; `reach` guesses 1 / curvature."""
    moves, turns = np.empty((2, _MEMORY, size))
    point, direction = np.zeros((2, size))
    value, gradient = objective(point)
    n_moves, length = 0, 1.0
    for _ in range(_MOST_EVALUATIONS):
        if length == 1:
            promised = _direction(moves, turns, n_moves, reach, gradient, direction)
        if not length * promised > _TOLERANCE:
            break
        trial = point + length * direction
        trial_value, trial_gradient = objective(trial)
        if trial_value <= value - _SUFFICIENT * length * promised:
            moves[n_moves % _MEMORY] = trial - point
            turns[n_moves % _MEMORY] = trial_gradient - gradient
            point, value, gradient = trial, trial_value, trial_gradient
            n_moves, length = n_moves + 1, 1.0
        else:
            length /= 3
    return point


@kernel
def _direction(
    moves: OutMatrix[np.float64],
    turns: OutMatrix[np.float64],
    n_moves: int,
    reach: float,
    gradient: OutVector[np.float64],
    direction: OutVector[np.float64],
) -> float:
    """Nocedal's two loops. Returns the fall that a full step promises to first order."""
    memory, size = moves.shape
    oldest, amounts = max(0, n_moves - memory), np.zeros(memory)
    for i in range(size):
        direction[i] = -gradient[i]
    for number in range(n_moves - 1, oldest - 1, -1):
        move, turn = moves[number % memory], turns[number % memory]
        curvature = dot(move, turn)
        amount = amounts[number % memory] = dot(move, direction) / curvature
        if number == n_moves - 1:
            reach = curvature / dot(turn, turn)
        for i in range(size):
            direction[i] -= amount * turn[i]
    for i in range(size):
        direction[i] *= reach
    for number in range(oldest, n_moves):
        move, turn = moves[number % memory], turns[number % memory]
        amount = amounts[number % memory] - dot(turn, direction) / dot(move, turn)
        for i in range(size):
            direction[i] += amount * move[i]
    return -dot(gradient, direction)
