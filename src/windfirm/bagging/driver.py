"""Bagging: fit members on their samples, and average what they predict."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.bagging.member import (
    Member,
    Recipe,
    distinct,
    fit_from_all,
    fit_from_drawn,
    one_thread,
    outputs,
)
from windfirm.bagging.pieces import Pieces
from windfirm.bagging.slicing import take_rows
from windfirm.runtime import Ref, open_executor

# A sample is gathered, put in the order drawn, and converted by the member.
_SAMPLE_COPIES = 3


def fit_members(X: Pieces, recipe: Recipe, seeds: list[int]) -> Iterator[tuple[int, Member]]:
    """Yield each seed's index and member, as they finish."""
    executor, sampler = X.executor, recipe.sampler
    sample = _SAMPLE_COPIES * X.nbytes * sampler.n_drawn / sampler.n_units
    # Joining partitions holds them twice for a moment.
    if executor.fits(X.nbytes * (2 if X.held is None else 1) + sample):
        shared = X.whole(), executor.share(recipe)
        return executor.stream(fit_from_all, seeds, *shared, label="members", foreign=True)

    most = max(1, int(sampler.n_drawn * executor.room() / sample))
    executor.require(sample, "one member's sample", f"set max_samples={most} or less")

    def supply(seed: int) -> Ref[Any]:
        return X.take(distinct(sampler.draw(seed).rows)[0])

    return executor.stream(
        fit_from_drawn, seeds, executor.share(recipe), label="members", supply=supply
    )


def running_sums(
    members: Sequence[Member], X: Any, classes: NDArray[Any] | None, n_jobs: int | None
) -> Iterator[NDArray[np.float64]]:
    """Yield the sum of the outputs of the first 1, 2, ... members; each replaces the last."""
    total = None
    for output in _in_turn(outputs, members, n_jobs, X, classes):
        total = output.copy() if total is None else np.add(total, output, out=total)
        yield total


def out_of_bag(
    X: Pieces, recipe: Recipe, seeds: list[int], members: list[Member], n_jobs: int | None
) -> NDArray[np.float64]:
    """Give each row's mean output from the members that never drew it; NaN if all did."""
    shape = recipe.y.shape if recipe.classes is None else (X.n_rows, len(recipe.classes))
    total, counts = np.zeros(shape), np.zeros(X.n_rows)
    jobs = list(zip(seeds, members, strict=True))
    results: Iterator[Any]
    if X.held is None:
        results = (_unseen_by_piece(X, job, recipe) for job in jobs)
    else:
        results = _in_turn(_unseen, jobs, n_jobs, X.held, recipe)
    for unseen, output in results:
        if output is not None:
            total[unseen] += output.reshape(-1, *shape[1:])
            counts += unseen
    with np.errstate(invalid="ignore"):
        return (total.T / counts).T


def _in_turn(
    function: Any, items: Sequence[Any], n_jobs: int | None, *shared: Any
) -> Iterator[Any]:
    """Map on local threads and yield in order, so that sums do not depend on timing."""
    with open_executor(n_jobs, local=True) as executor:
        arguments = [executor.share(value) for value in shared]
        # In waves, so that the outputs of all members are never held at once.
        for start in range(0, len(items), wave := 8 * executor.width):
            with one_thread():
                results = executor.map(function, items[start : start + wave], *arguments)
            yield from results


def _unseen(job: tuple[int, Member], X: Any, recipe: Recipe) -> tuple[Any, Any]:
    seed, member = job
    drawn = recipe.sampler.draw(seed).rows
    return _others(drawn, X.shape[0]), _predict_others((X, drawn), member, recipe.classes)


def _unseen_by_piece(X: Pieces, job: tuple[int, Member], recipe: Recipe) -> tuple[Any, Any]:
    executor, (seed, member) = X.executor, job
    drawn, shared = distinct(recipe.sampler.draw(seed).rows)[0], executor.share(member)
    found = executor.sweep(_predict_others, X.split(drawn), shared, recipe.classes)
    executor.release(shared)
    found = [output for output in found if output is not None]
    return _others(drawn, X.n_rows), np.concatenate(found) if found else None


def _predict_others(job: tuple[Any, Any], member: Member, classes: Any) -> Any:
    X, drawn = job
    rows = np.flatnonzero(_others(drawn, X.shape[0]))
    return outputs(member, take_rows(X, rows), classes) if len(rows) else None


def _others(drawn: NDArray[np.int64], n_rows: int) -> NDArray[np.bool_]:
    unseen = np.ones(n_rows, dtype=bool)
    unseen[drawn] = False
    return unseen
