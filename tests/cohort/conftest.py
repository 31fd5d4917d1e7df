import json

import pandas as pd
import pytest

from qp_tangle.simulation.donors import simulate_donors


@pytest.fixture(scope="session")
def psp(tmp_path_factory):
    """A folder with a simulated burden.csv, slides.csv and donors.csv."""
    simulate_donors(folder := tmp_path_factory.mktemp("psp"))
    return folder


@pytest.fixture
def psp_tables(psp):
    return psp / "burden.csv", "--cases", psp / "slides.csv", "--cases", psp / "donors.csv"


@pytest.fixture
def psp_joined(psp):
    """The same cohort, joined here by pandas."""
    burden, slides, donors = (pd.read_csv(psp / f"{n}.csv") for n in ("burden", "slides", "donors"))
    burden["Slide"] = burden.slide.str.removesuffix(".svs")
    joined = burden.merge(slides).merge(donors, on="Donor")
    return joined.assign(region=joined.Region.fillna(joined.region))


@pytest.fixture
def cohort(cli, tmp_path):
    """Run a cohort command that must succeed. Returns statistics.json."""

    def run(*arguments):
        code, text = cli("cohort", *arguments, "--out", tmp_path / "out")
        assert code == 0, text
        return json.loads((tmp_path / "out/statistics.json").read_bytes())

    return run


@pytest.fixture
def sheet(tmp_path):
    """Write a table whose lines are parted by ` / `."""

    def write(name, text):
        (tmp_path / name).write_text(text.replace(" / ", "\n"), "utf-8")
        return tmp_path / name

    return write
