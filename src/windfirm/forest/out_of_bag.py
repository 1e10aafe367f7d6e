"""Predict each training row with the trees that did not draw it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windfirm.data import Block, Dataset
from windfirm.forest.grove import Grove
from windfirm.forest.prediction import Walker
from windfirm.forest.sampling import Sampling, draw_rows

# Workers hold about this many words of trees, and of their bags, at a time.
WAVE = 1 << 24


def out_of_bag(data: Dataset, groves: tuple[Grove, ...], sampling: Sampling, width: int) -> Any:
    """Return the mean answers, which are NaN for a row that every tree drew."""
    executor = data.executor
    total, count = np.zeros((data.n_rows, width)), np.zeros((data.n_rows, 1))
    shared = executor.share(sampling)
    for grove in groves:
        step = max(8, WAVE // (max(map(len, grove.trees)) + data.n_rows // 32))
        for start in range(0, len(grove.trees), step):
            part = slice(start, start + step)
            bags = np.stack(executor.map(_bag, grove.seeds[part].tolist(), shared))
            wave = executor.share((grove._replace(trees=grove.trees[part]), bags))
            sums, counts = zip(*executor.sweep(_sum, data.row_blocks(), wave, width), strict=True)
            executor.release(wave)
            total += np.concatenate(sums)
            count += np.concatenate(counts)
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def _bag(seed: int, sampling: Sampling) -> NDArray[np.uint8]:
    drawn = np.zeros(sampling.n_rows, bool)
    for rows in draw_rows(sampling, seed):
        drawn[rows] = True
    return np.packbits(drawn, bitorder="little")


def _sum(block: Block, wave: tuple[Grove, Any], width: int) -> tuple[Any, Any]:
    grove, bags = wave
    walker, n_rows = Walker(grove), block.X.shape[0]
    # Blocks start at multiples of eight rows.
    bags = bags[:, block.start // 8 : (block.start + n_rows + 7) // 8]
    drawn = np.unpackbits(bags, axis=1, count=n_rows, bitorder="little")
    count = len(bags) - drawn.sum(axis=0, dtype=np.int32)[:, None]
    return walker.decode(walker.sums(walker.encode(block.X), skipped=bags), count, width), count
