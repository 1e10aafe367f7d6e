"""Grow a forest on any executor: survey the columns, hand out seeds, and gather the trees."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from windfirm.data import Block, Dataset, join_blocks
from windfirm.forest.builder import (
    Harvest,
    Plan,
    Sowing,
    grow_on_sample,
    grow_on_whole,
    prepare_whole,
)
from windfirm.forest.calibration import TREES_IN_FOLD, Tally
from windfirm.forest.encoding import Encoding, choose_encoding, survey
from windfirm.forest.grove import Grove, add_trees, empty_grove
from windfirm.forest.sampling import distinct_rows
from windfirm.forest.targets import Answers
from windfirm.runtime import Ref

# Small trees share a task, which then has between so many values at their roots.
LEAST_VALUES, MOST_VALUES = 1 << 17, 1 << 21
# A task takes at most this share of the trees that are left, so that the last ones end together.
LARGEST_SHARE = 1 / 8
# Bytes that a thread needs for each row of its tree, the finished tree included.
SCRATCH = 64
# Each task names every part, which costs the scheduler time.
MOST_PARTS = 8


def grow_groves(
    data: Dataset,
    plan: Plan,
    answers: Answers,
    seeds: list[int],
    groves: tuple[Grove, ...],
    as_forest: Callable[[tuple[Grove, ...]], Any],
) -> tuple[Grove, ...]:
    """Return `groves` grown on to a tree for each seed. `as_forest` makes a job's partial model."""
    parts, n_levels = _place_rows(data, plan), data.schema.n_levels
    surveys = data.executor.sweep(survey, parts or data.row_blocks(), data.n_rows, n_levels)
    empty = empty_grove(choose_encoding(surveys, n_levels), answers, data.n_features)
    # For quantiles, the first seeds are used again on each fold, without its rows.
    again, seeds = seeds[:TREES_IN_FOLD], seeds[sum(len(grove.trees) for grove in groves) :]
    sowings = [Sowing(batch) for batch in _batches(data, plan, seeds)]
    for fold in range(len(plan.folds)):
        sowings += [Sowing(batch, fold) for batch in _batches(data, plan, again)]
    tally = Tally(data, plan.folds)
    finished: dict[int, Harvest] = {}

    def so_far(grove: Grove) -> tuple[Grove, ...]:
        tasks = sorted(finished.copy())
        sown = [seed for task in tasks for seed in sowings[task].seeds]
        return add_trees(groves, grove, [finished[task] for task in tasks], sown)

    data.executor.offer_partial(lambda: as_forest(so_far(empty)))
    for task, harvest in _grow(data, parts, empty.encoding, plan, sowings):
        batch, held_out = sowings[task]
        if held_out is None:
            finished[task] = harvest
        else:
            tally.add(held_out, empty._replace(trees=tuple(harvest.trees)), again.index(batch[0]))
    return so_far(empty._replace(calibration=tally.calibration()) if plan.folds else empty)


def _batches(data: Dataset, plan: Plan, seeds: list[int]) -> Iterator[list[int]]:
    values = data.n_rows * (plan.rules.max_features + 16)
    start = 0
    while start < len(seeds):
        share = int(LARGEST_SHARE * (len(seeds) - start))
        size = max(1, LEAST_VALUES // values, min(MOST_VALUES // values, share))
        size = 1 if plan.sampling.is_small else size
        yield seeds[start : start + size]
        start += size


def _place_rows(data: Dataset, plan: Plan) -> list[Ref[Block]]:
    """Return the parts from which each worker joins all rows, or none if it has no room for them.

    Either way the trees are the same.
    """
    sampling, row_bytes = plan.sampling, data.nbytes / data.n_rows
    rows = sampling.size if sampling.is_small else data.n_rows
    needed = _room_for(rows, data)
    if not data.executor.fits(needed):
        most = min(data.n_rows // 4, int(data.executor.room() / (3 * row_bytes + SCRATCH) / 2))
        advice = f"set max_samples={most} or less, so that each tree gathers only its own rows"
        data.executor.require(needed, f"a tree on {rows:,} rows", advice)
    spare = data.executor.room() - needed - data.nbytes * sampling.is_small
    if spare < 0:
        return []
    # Workers pass parts to each other side by side, where one would send the whole to each in
    # turn. Joining them takes a second copy.
    n_workers = data.executor.n_workers
    return data.parts(min(n_workers, MOST_PARTS) if n_workers > 2 and spare >= data.nbytes else 1)


def _room_for(rows: int, data: Dataset) -> float:
    """The bytes to grow a tree on so many rows: as given, as laid out, and scratch memory."""
    given = data.nbytes / data.n_rows
    return rows * (given + (2 * given if data.is_sparse else 4 * data.n_features) + SCRATCH)


def _grow(
    data: Dataset, parts: list[Ref[Block]], encoding: Encoding, plan: Plan, sowings: list[Sowing]
) -> Iterator[tuple[int, Harvest]]:
    """Yield each sowing's number and trees, as they finish."""
    executor, shared = data.executor, data.executor.share(plan)
    stream = functools.partial(executor.stream, label="trees")
    whole = executor.keep_everywhere(join_blocks, parts) if parts else None
    if not plan.sampling.is_small:
        ground = executor.keep_everywhere(prepare_whole, whole, encoding, shared)
        yield from stream(grow_on_whole, sowings, ground, shared)
        executor.release(ground)
    elif whole:
        whole = executor.keep_everywhere(_by_rows, whole) if data.is_sparse else whole
        yield from stream(grow_on_sample, sowings, whole, encoding, shared, False)
    else:
        supply = functools.partial(_gather, data, plan)
        room = executor.room() / _room_for(plan.sampling.size, data)
        window = executor.width * (2 if room > 4 else 1)
        yield from stream(
            grow_on_sample, sowings, encoding, shared, True, supply=supply, window=window
        )


def _by_rows(_: Any, block: Block) -> Block:
    return block._replace(X=block.X.tocsr())


def _gather(data: Dataset, plan: Plan, sowing: Sowing) -> Ref[Block]:
    return data.take(distinct_rows(plan.sampling, *sowing.seeds)[0])
