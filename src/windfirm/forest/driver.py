"""Grow a forest on any executor: survey the columns, hand out seeds, and gather the trees."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from windfirm.data import Block, Dataset
from windfirm.forest.builder import Member, Plan, Seed, grow_on_sample, grow_on_whole, prepare_whole
from windfirm.forest.calibration import TREES_IN_FOLD, calibrate
from windfirm.forest.encoding import Encoding, choose_encoding, survey
from windfirm.forest.grove import Grove, add_members, empty_grove
from windfirm.forest.sampling import drawn_weights
from windfirm.forest.targets import Answers
from windfirm.runtime import Ref

# Small trees share a task and its scratch memory, up to about this many values at their roots.
TASK_VALUES = 1 << 19
MOST_IN_TASK = 32
# Tiny trees spend their time in Python, where threads only get in each other's way.
TINY_VALUES, TINY_TREES = 3000, 128
# Bytes that a thread needs for each row of its tree, the finished tree included.
SCRATCH = 96


def grow_groves(
    data: Dataset,
    plan: Plan,
    answers: Answers,
    seeds: list[int],
    groves: tuple[Grove, ...],
    as_forest: Callable[[tuple[Grove, ...]], Any],
) -> tuple[Grove, ...]:
    """Return `groves` grown on to a tree for each seed. `as_forest` makes a job's partial model."""
    empty = empty_grove(_find_encoding(data, plan), answers, data.n_features)
    # For quantiles, the first seeds are used again on each fold, without its rows.
    again, seeds = seeds[:TREES_IN_FOLD], seeds[sum(len(grove.trees) for grove in groves) :]
    finished: dict[int, Member] = {}

    def so_far(grove: Grove) -> tuple[Grove, ...]:
        numbers = sorted(number for number in finished.copy() if number < len(seeds))
        return add_members(
            groves, grove, [finished[i] for i in numbers], [seeds[i] for i in numbers]
        )

    data.executor.offer_partial(lambda: as_forest(so_far(empty)))
    extra = [Seed(seed, fold) for fold in range(len(plan.folds)) for seed in again]
    for number, member in _grow(data, empty.encoding, plan, [*map(Seed, seeds), *extra]):
        finished[number] = member
    if not extra:
        return so_far(empty)
    trees = tuple(finished.pop(len(seeds) + i).words for i in range(len(extra)))
    trials = [
        empty._replace(trees=trees[i : i + len(again)]) for i in range(0, len(trees), len(again))
    ]
    return so_far(empty._replace(calibration=calibrate(data, plan.folds, trials)))


def _find_encoding(data: Dataset, plan: Plan) -> Encoding:
    """Choose how features become float32, having checked that workers have room for the fit."""
    sampling, row_bytes = plan.sampling, data.nbytes / data.n_rows
    rows = sampling.size if sampling.is_small else data.n_rows
    needed = _room_for(rows, data)
    if not data.executor.fits(needed):
        most = min(data.n_rows // 4, int(data.executor.room() / (3 * row_bytes + SCRATCH) / 2))
        advice = f"set max_samples={most} or less, so that each tree gathers only its own rows"
        data.executor.require(needed, f"a tree on {rows:,} rows", advice)
    blocks = [data.whole()] if _is_held_whole(data, plan) else data.row_blocks()
    n_levels = data.schema.n_levels
    return choose_encoding(data.executor.sweep(survey, blocks, data.n_rows, n_levels), n_levels)


def _room_for(rows: int, data: Dataset) -> float:
    """The bytes to grow a tree on so many rows: as given, as laid out, and scratch memory."""
    given = data.nbytes / data.n_rows
    return rows * (given + (2 * given if data.is_sparse else 4 * data.n_features) + SCRATCH)


def _is_held_whole(data: Dataset, plan: Plan) -> bool:
    """Whether each worker takes all the rows. Either way the trees are the same."""
    sampling = plan.sampling
    return not sampling.is_small or data.executor.fits(data.nbytes + _room_for(sampling.size, data))


def _grow(
    data: Dataset, encoding: Encoding, plan: Plan, seeds: list[Seed]
) -> Iterator[tuple[int, Member]]:
    """Yield each seed's number and tree, as they finish."""
    executor, shared = data.executor, data.executor.share(plan)
    batch = 1
    if not plan.sampling.is_small:
        values = data.n_rows * (plan.rules.max_features + 16)
        batch = max(1, min(TASK_VALUES // values, MOST_IN_TASK, len(seeds) // 8))
        batch = TINY_TREES if values <= TINY_VALUES else batch
    specs = [seeds[start : start + batch] for start in range(0, len(seeds), batch)]
    stream = functools.partial(executor.stream, label="trees")

    if not plan.sampling.is_small:
        ground = executor.keep_everywhere(prepare_whole, data.whole(), encoding, shared)
        results = stream(grow_on_whole, specs, ground, shared)
    elif _is_held_whole(data, plan):
        whole = executor.keep_everywhere(_by_rows, data.whole()) if data.is_sparse else data.whole()
        results = stream(grow_on_sample, specs, whole, encoding, shared, False)
    else:
        supply = functools.partial(_gather, data, plan)
        room = executor.room() / _room_for(plan.sampling.size, data)
        window = executor.width * (2 if room > 4 else 1)
        results = stream(
            grow_on_sample, specs, encoding, shared, True, supply=supply, window=window
        )

    for index, members in results:
        yield from enumerate(members, index * batch)


def _by_rows(_: Any, block: Block) -> Block:
    return block._replace(X=block.X.tocsr())


def _gather(data: Dataset, plan: Plan, seeds: list[Seed]) -> Ref[Block]:
    return data.take(drawn_weights(plan.sampling, seeds[0].number)[0])
