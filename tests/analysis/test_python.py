"""Arrays in, and data frames and pictures out."""

import numpy as np
import pandas as pd
import pytest

import qp_tangle
from qp_tangle import QpTangleError, Settings

NO_MASK = Settings(tissue="none")


@pytest.fixture(scope="module")
def pixels():
    pixels = np.random.default_rng(0).integers(205, 220, (200, 300, 3), np.uint8)
    pixels[20:40, 100:130] = pixels[120:130, 220:230] = (120, 70, 40)
    return pixels


@pytest.fixture(scope="module")
def result(pixels, tmp_path_factory):
    out = tmp_path_factory.mktemp("array")
    return qp_tangle.analyze_array(pixels, "stain", out, mpp=1, settings=NO_MASK)


def test_an_array_gives_what_its_file_gives(result, pixels, write_slide, tmp_path):
    (bad := tmp_path / "bad.tif").write_text("not a slide")
    batch = qp_tangle.analyze([write_slide(pixels), bad], "stain", tmp_path / "o", settings=NO_MASK)
    assert result.objects() == batch.results[0].objects()
    assert result.summary.regions == batch.results[0].summary.regions

    table, saved = batch.to_dataframe(), pd.read_csv(batch.table)
    assert list(table) == list(saved)
    assert table["slide"].tolist() == ["bad.tif", "slide.tif"]
    np.testing.assert_allclose(table["density_per_mm2"], saved["density_per_mm2"], rtol=1e-5)


def test_a_result_gives_its_tables(result):
    assert result.to_dataframe()[["class", "count"]].values.tolist() == [["DAB", 2]]
    objects = result.objects_dataframe().sort_values("x")
    assert objects["Area µm^2"].tolist() == [600, 100]
    assert objects["geometry"].iloc[0].bounds == (100, 20, 130, 40)


def test_outlines_are_drawn_where_the_objects_lie(result, pixels):
    picture = result.draw(90, 10, 60, 40)
    assert picture.shape == (40, 60, 3)
    rows, columns = np.nonzero((picture == result.summary.method.colors["DAB"]).all(axis=2))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == pytest.approx(
        (10, 40, 10, 30), abs=1
    )
    np.testing.assert_array_equal(picture[15:25, 15:35], pixels[25:35, 105:125])
    assert result.draw(side_px=150).shape == (100, 150, 3)
    with pytest.raises(QpTangleError, match="lies off"):
        result.draw(300, 0, 10, 10)


@pytest.mark.parametrize(
    ("change", "mpp", "cause"),
    [
        (lambda pixels: pixels / 255, 1, "holds float64"),
        (lambda pixels: pixels.transpose(2, 0, 1), 1, "shape is"),
        (lambda pixels: pixels, 0, "which no scan has"),
    ],
)
def test_an_unusable_array_is_refused(change, mpp, cause, pixels, tmp_path):
    with pytest.raises(QpTangleError, match=cause):
        qp_tangle.analyze_array(change(pixels), "stain", tmp_path, mpp=mpp)
