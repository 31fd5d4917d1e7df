"""A study of an archive folder and of a QuPath project, each with two models."""

import pandas as pd
import pytest

from qp_tangle.annotations.identity import model_of
from qp_tangle.annotations.project import open_project
from qp_tangle.archive.slides import ArchiveSlide

MODELS = "--model", "stain,stain-qupath"
COLUMN = "MFG_AT8_stain_DAB_stained_percent"


def test_an_archive_folder(
    cli, archive, folder, upload, spotted, results_of, tmp_path, monkeypatch
):
    fetched, fetch = [], ArchiveSlide.fetch
    monkeypatch.setattr(ArchiveSlide, "fetch", lambda *a: fetched.append(a[0].name) or fetch(*a))
    item = upload(spotted(), at="a/slide.tif", Case="D1", Region="MFG", Antibody="AT8")
    upload(spotted(), at="b/slide.tif", Case="D2")
    command = "study", folder["path"], *MODELS, "--out", tmp_path / "out"
    code, text = cli(*command)
    assert code == 0 and "b/slide.tif: no region or stain is given for it" in text, text
    assert fetched == ["a/slide.tif"] and len(results_of(item)) == 2
    donors = pd.read_csv(tmp_path / "out/donors.csv", index_col="donor")
    assert donors[COLUMN].to_dict() == pytest.approx({"D1": 1}, rel=0.02)
    assert "1 already done" in cli(*command[:-1], tmp_path / "elsewhere")[1]
    assert pd.read_csv(tmp_path / "elsewhere/donors.csv", index_col="donor").equals(donors)


def test_a_project(cli, new_project, spotted, tmp_path):
    project = new_project(("D1_MFG_AT8.tif", spotted(tile=None), []))
    pattern = "--pattern", "{donor}_{region}_{stain}"
    command = "study", project, *pattern, "--model", "amyloid,stain", "--out", tmp_path / "out"
    code, text = cli(*command)
    assert code == 0, text
    data = open_project(project).images[0].read()
    assert [model_of(item) for item in data.objects].count("stain") == 9
    assert {f"qp-tangle result of {name}" for name in ("amyloid", "stain")} <= {*data.properties}
    donors = pd.read_csv(tmp_path / "out/donors.csv")
    assert donors.MFG_AT8_DAB_stained_percent[0] == pytest.approx(1, rel=0.02)
    assert "1 already done" in cli(*command)[1]
