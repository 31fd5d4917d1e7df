import csv

import cv2
import numpy as np
import pytest
import shapely

import qp_tangle
from qp_tangle import Annotation, write_annotations
from qp_tangle.burden.depth import is_grey_matter
from qp_tangle.settings import Settings

BROWN = (120, 70, 40)
GREY, WHITE = shapely.box(50, 100, 1450, 600), shapely.box(50, 600, 1450, 850)


@pytest.fixture
def analysed(write_slide, tmp_path):
    """A flat cortex of 2 mm at 4 µm/px, with dots in band 3 and a stripe over bands 7 and 8."""
    pixels = np.full((900, 1500, 3), 240, np.uint8)
    for x in range(200, 1400, 100):
        cv2.circle(pixels, (x, 225), 5, BROWN, -1)
    cv2.circle(pixels, (700, 750), 5, BROWN, -1)
    pixels[400:500, 400:750] = BROWN
    path = write_slide(pixels, 4)

    def run(**areas):
        regions = tmp_path / "regions.geojson"
        write_annotations(regions, [Annotation(area, name) for name, area in areas.items()])
        options = {"regions": regions, "settings": Settings(tissue="none")}
        return qp_tangle.analyze(path, "stain-qupath", tmp_path / "out", **options).results[0]

    return run


def test_objects_and_bands_get_their_depth(analysed):
    result = analysed(grey=GREY, WM=WHITE)
    depths = sorted(
        (o.geometry.centroid.y, o.measurements["Cortical depth"]) for o in result.objects()
    )
    assert [d for _, d in depths] == pytest.approx(
        [0.25] * 12 + [0.7, np.nan], abs=0.02, nan_ok=True
    )
    with (result.folder / "depth.csv").open() as file:
        bands = list(csv.DictReader(file))
    assert [float(b["tissue_area_mm2"]) for b in bands] == pytest.approx([1.12] * 10, rel=0.15)
    assert int(bands[2]["count"]) == 12
    assert float(bands[2]["density_per_mm2"]) == pytest.approx(12 / 1.12, rel=0.15)
    percent = [float(band["area_percent"]) for band in bands]
    assert percent[5:9] == pytest.approx([0, 25, 25, 0], abs=4)
    thickness = {row.region: row.cortical_thickness_mm for row in result.summary.regions}
    assert thickness == {"All": None, "grey": pytest.approx(2, abs=0.03), "WM": None}
    assert "Cortical depth" in result.report.read_text("utf-8")


def test_the_bands_follow_a_correction(analysed):
    file = analysed(grey=GREY, white=WHITE).folder / "objects.geojson"
    left = [item for item in qp_tangle.read_annotations(file) if item.geometry.centroid.x > 450]
    write_annotations(file, [*left, Annotation(shapely.box(1000, 120, 1010, 130), "DAB")])
    bands = analysed(grey=GREY, white=WHITE).summary.depth.bands
    assert [band.count for band in bands[:3]] == [1, 0, 9]


def test_a_rerun_without_white_matter_leaves_no_depths(analysed):
    analysed(grey=GREY, white=WHITE)
    result = analysed(grey=GREY)
    assert result.summary.depth is None
    assert not (result.folder / "depth.csv").exists()


def test_matters_that_do_not_meet_give_a_warning(analysed):
    result = analysed(grey=shapely.box(50, 100, 1450, 300), white=WHITE)
    assert any("depth is not given" in warning for warning in result.summary.warnings)


def test_names_of_cortex():
    assert all(map(is_grey_matter, ["Gray Matter", "GM_2", "Frontal: grey", "Entorhinal cortex"]))
    assert not any(map(is_grey_matter, ["Deep grey", "Cortex: white matter", "Tegmentum"]))
