"""`SEEDS=0:1000 pytest -n 2 tests/faults` runs the long version, and `TALLY=FILE` counts it."""

import json
import os

import pytest

from faults.simulation import Simulation

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:8").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_invariants_hold_under_faults(daemon, model, workspace, seed):
    tally = Simulation(seed, daemon, model, workspace).run()
    assert tally.total() > 0
    if path := os.environ.get("TALLY"):
        with open(path, "a") as file:
            print(json.dumps(tally), file=file)
