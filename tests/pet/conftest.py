import json

import pandas as pd
import pytest

from qp_tangle.pet.ensemble import fit_ensemble
from qp_tangle.pet.regions import REGIONS
from qp_tangle.pet.train import train_theta
from qp_tangle.simulation.pet import simulate_pet


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Two simulated cohorts, train.csv and new.csv."""
    root = tmp_path_factory.mktemp("pet")
    simulate_pet(root / "train.csv", REGIONS, 500, seed=11)
    simulate_pet(root / "new.csv", REGIONS, 150, seed=12)
    return root


@pytest.fixture(scope="session")
def model(folder):
    train_theta(folder / "train.csv", "read", folder / "theta.json")
    return folder / "theta.json"


@pytest.fixture
def new(folder):
    return pd.read_csv(folder / "new.csv")


@pytest.fixture(scope="session")
def fit(folder):
    """Fit the libraries' own ensemble to some regions of 200 scans."""
    table = pd.read_csv(folder / "train.csv")[:200]
    reads, people = (table.read == "positive").to_numpy(float), table.participant.to_numpy()
    return lambda regions: fit_ensemble(table[list(regions)].to_numpy(), reads, people)


@pytest.fixture
def score(cli, model, tmp_path):
    """Run pet score, which must succeed. Returns scores.csv and statistics.json."""

    def run(scans, *options):
        if isinstance(scans, pd.DataFrame):
            scans.to_csv(scans := tmp_path / "scans.csv", index=False)
        code, text = cli(
            "pet", "score", scans, "--model", model, *options, "--out", tmp_path / "out"
        )
        assert code == 0, text
        record = json.loads((tmp_path / "out/statistics.json").read_bytes())
        return pd.read_csv(tmp_path / "out/scores.csv"), record

    return run
