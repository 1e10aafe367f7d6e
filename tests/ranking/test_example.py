"""The ranking example on the MSLR sample."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "learning_to_rank.py"


@pytest.mark.slow
def test_the_example_ranks_mslr_as_well_as_scikit_learn(shared, tmp_path):
    pytest.importorskip("lightgbm")
    files = [shared / "ranking" / f"mslr_{part}.txt.gz" for part in ("train", "test")]
    command = [sys.executable, EXAMPLE, *files]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    scores = dict(re.findall(r"^(.+?) +NDCG@5 (\S+)", output, re.MULTILINE))
    assert list(scores) == ["linear", "extra trees", "bagged boosted trees", "bagged LambdaMART"]
    # scikit-learn's forest gets 0.41 to 0.42 and the line 0.41, on only 43 queries.
    assert [float(score) for score in scores.values()] == pytest.approx([0.415] * 4, abs=0.025)
    assert (tmp_path / "learning_to_rank.png").exists()
