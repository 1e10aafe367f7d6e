"""A small file of flats, and a way to run the command line beside it."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from windfirm.cli import main


@pytest.fixture
def flats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{i:05}" for i in range(90)],
            "area": rng.uniform(30, 120, 90).round(2),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 90), "D"),
            "garage": rng.choice(["None", "Single", "Double"], 90),
        }
    )
    table["price"] = (2 * table["area"] + 40 * (table["garage"] == "None") + rng.random(90)).round(
        2
    )
    table.to_csv("flats.csv", index=False)
    return table


@pytest.fixture
def run(flats):
    def run(command, fails=False):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        if "--json" in command and not fails and not command.startswith("predict"):
            result.json = json.loads(result.stdout)
        return result

    return run
