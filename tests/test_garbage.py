"""Resting the garbage collector leaves the user's settings as they were."""

import gc

import pytest

from windfirm.garbage import collecting_seldom


@pytest.mark.parametrize("youngest", [0, 700, 10**6])
def test_rests_that_overlap_restore_the_threshold(youngest):
    before = gc.get_threshold()
    gc.set_threshold(youngest)
    try:
        first, second = collecting_seldom(), collecting_seldom()
        for rest in (first, second):
            rest.__enter__()
        assert gc.get_threshold()[0] == (100_000 if youngest == 700 else youngest)
        for rest in (first, second):
            rest.__exit__(None, None, None)
        assert gc.get_threshold() == (youngest, *before[1:])
    finally:
        gc.set_threshold(*before)
