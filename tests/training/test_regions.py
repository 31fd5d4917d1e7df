import cv2
import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.geometry import shapes

WHITE = shapely.Point(200, 520).buffer(260)
TISSUE = shapely.box(60, 60, 740, 740)


@pytest.fixture
def section(write_slide):
    rng = np.random.default_rng(0)
    fine, coarse = (cv2.resize(rng.normal(0, 14, (n, n)), (800, 800)) for n in (800, 200))
    is_white = shapes.rasterize(WHITE, 800, 800)[..., None]
    pixels = np.where(
        is_white, fine[..., None] + (160, 145, 165), coarse[..., None] + (195, 195, 215)
    )
    pixels[~shapes.rasterize(TISSUE, 800, 800)] = 244
    return write_slide(pixels.clip(0, 255).astype(np.uint8), mpp=8)


def test_regions_are_learned_from_samples_and_bound_an_analysis(cli, section, tmp_path):
    truth, left = (
        {"Grey matter": TISSUE - WHITE, "White matter": TISSUE & WHITE},
        shapely.box(0, 0, 800, 560),
    )
    samples = [Annotation(area & left, name) for name, area in truth.items()]
    write_annotations(labels := tmp_path / "drawn.geojson", samples)
    model, out = tmp_path / "matter.onnx", tmp_path / "regions.geojson"
    options = "--recipe", "regions", "--steps", 100, "--batch-size", 4
    assert cli("train", "segmenter", section, "--labels", labels, "--out", model, *options)[0] == 0
    assert cli("regions", section, "--model", model, "--out", out)[0] == 0
    found = read_annotations(out)
    assert [(item.label, item.kind) for item in found] == [(name, "annotation") for name in truth]
    for item in found:
        area, expected = item.geometry & TISSUE, truth[item.label]
        assert (area & expected).area / (area | expected).area > 0.85

    for name, regions in (("drawn", out), ("learned", model)):
        options = "--model", "stain", "--regions", regions, "--out", tmp_path / name
        assert cli("analyze", section, *options)[0] == 0
    tables = [(tmp_path / name / "burden.csv").read_text() for name in ("drawn", "learned")]
    assert tables[0] == tables[1]


def test_a_model_of_objects_gives_no_regions(cli, section, tmp_path):
    code, text = cli("regions", section, "--model", "tangles", "--out", tmp_path / "a.geojson")
    assert (code, "finds objects, and not regions" in text) == (2, True)
