import numpy as np
import pytest
import shapely

import qp_tangle
from qp_tangle import Annotation, read_annotations, write_annotations

DRAWN = [
    Annotation(shapely.box(0, 0, 100, 200), "Region*", name="CA1"),
    Annotation(shapely.box(0, 0, 50, 50), "Fold"),
]


@pytest.fixture
def analyze(write_slide, tmp_path):
    slide = write_slide(np.random.default_rng(0).integers(205, 220, (200, 200, 3), np.uint8))

    def run(drawn=DRAWN):
        write_annotations(file := tmp_path / "drawn.geojson", drawn)
        settings = qp_tangle.Settings(tissue="none")
        batch = qp_tangle.analyze(slide, "stain", tmp_path / "out", regions=file, settings=settings)
        return batch.results[0]

    return run


def test_it_holds_the_tissue_regions_and_exclusions(analyze):
    result = analyze()
    items = read_annotations(result.folder / "regions.geojson")
    areas = {item.label: item.geometry.area for item in items}
    assert areas == {"Tissue": 17_500, "CA1": 20_000, "Exclude": 2500}
    assert result.summary.tissue_area_mm2 == pytest.approx(0.0175)
    again = analyze(items)  # it serves as --regions
    assert [row.region for row in again.summary.regions] == ["All", "CA1"]


def test_a_correction_is_used_until_other_regions_are_given_and_then_kept(analyze):
    file = analyze().folder / "regions.geojson"
    write_annotations(file, [item for item in read_annotations(file) if item.label != "Exclude"])
    corrected = file.read_bytes()
    assert analyze().summary.tissue_area_mm2 == pytest.approx(0.02)
    assert file.read_bytes() == corrected
    other = analyze([Annotation(shapely.box(0, 0, 100, 100), "CA2")])
    assert other.summary.tissue_area_mm2 == pytest.approx(0.01)
    assert file.with_name("regions.kept-1.geojson").read_bytes() == corrected
