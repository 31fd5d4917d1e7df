"""The bundled model of grey and white matter, through `analyze`."""

import cv2
import numpy as np
import pytest
import shapely

import qp_tangle


def test_a_tau_section_that_it_did_not_learn_from_is_divided(data, write_slide, tmp_path):
    pixels = cv2.imread(str(data / "sections/other/paris-2.jpg"), cv2.IMREAD_COLOR_RGB)
    slide = write_slide(cv2.resize(pixels, None, fx=1.5, fy=1.5), mpp=16)
    (result,) = qp_tangle.analyze(slide, "stain", tmp_path / "out", regions="cortex").results
    regions = qp_tangle.read_annotations(result.folder / "regions.geojson")
    areas = {item.label: item.geometry for item in regions}
    assert shapely.contains_xy(areas["Grey matter"], [(600, 260), (1060, 500)]).all()
    assert shapely.contains_xy(areas["White matter"], [(750, 520), (580, 750)]).all()
    tissue_mm2 = {row.region: row.tissue_area_mm2 for row in result.summary.regions}
    whole = qp_tangle.analyze(slide, "stain", tmp_path / "whole").results[0].summary
    assert tissue_mm2.pop("All") == pytest.approx(whole.tissue_area_mm2, rel=0.002)
    assert sum(tissue_mm2.values()) == pytest.approx(whole.tissue_area_mm2, rel=0.002)
    assert 2 < result.summary.depth.mean_thickness_mm < 4
    assert any("for neocortex" in warning for warning in result.summary.warnings)


def test_a_field_is_too_small_to_show_a_cortex(write_slide, tmp_path):
    pixels = np.random.default_rng(0).integers(120, 220, (400, 400, 3), np.uint8)
    batch = qp_tangle.analyze(write_slide(pixels), "stain", tmp_path / "out", regions="cortex")
    assert "too small to show a cortex" in batch.failures["slide.tif"]
