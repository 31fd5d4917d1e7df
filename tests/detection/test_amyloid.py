"""The bundled model was trained on these fields, so this checks the machinery and not accuracy."""

import cv2
import numpy as np
import pytest
import shapely

from qp_tangle import load_model, open_slide, read_annotations
from qp_tangle.detection.regions import Regions
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.methods.detect import detect
from qp_tangle.simulation import cortex
from qp_tangle.simulation.canvas import Canvas
from qp_tangle.simulation.fields import Look, photograph


@pytest.fixture(scope="module")
def labelled(data):
    return read_annotations(data / "amyloid/boxes.csv")


@pytest.fixture(scope="module")
def find():
    model = load_model("amyloid")

    def run(path, mpp=None, **options):
        with open_slide(path, mpp) as slide:
            regions = Regions.within(shapely.box(0, 0, slide.width, slide.height))
            batches = detect(slide, model, regions, **options)
            return [item for batch in batches for item in batch.annotations()]

    return run


def busiest(data, labelled, label, site=""):
    names = [item.image for item in labelled if item.label == label and site in item.image]
    return data / "amyloid/images" / max(sorted(set(names)), key=names.count)


def boxes(items):
    return np.array([item.geometry for item in items], object)


@pytest.mark.parametrize("site", ["UTSW", "UCD", "cw"], ids=["red", "brown", "dark"])
def test_plain_fields_of_each_chromogen(cli, data, labelled, tmp_path, site):
    field = busiest(data, labelled, "cored", site)
    assert cli("analyze", field, "--model", "amyloid", "--mpp", 0.5, "--out", tmp_path)[0] == 0
    found = read_annotations(tmp_path / field.name / "objects.geojson")
    truth = [item for item in labelled if (item.image, item.label) == (field.name, "cored")]
    cored = [item for item in found if item.label == "Cored plaque"]
    assert (match_boxes(boxes(cored), boxes(truth), 0.5) >= 0).sum() >= len(cored) / 2 > 0
    assert "CAA per mm²" in (tmp_path / field.name / "report.html").read_text("utf-8")


def test_tiles_and_magnification_do_not_change_the_vessels(data, labelled, find, write_slide):
    field = busiest(data, labelled, "CAA", "UCD")
    whole = find(field, 0.5)
    assert "CAA" in {item.label for item in whole}
    cut = find(field, 0.5, tile_px=64)
    moved_px = np.abs(shapely.bounds(boxes(cut)) - shapely.bounds(boxes(whole))).max(axis=1)
    # Where two neighbouring cells tie as a box's peak, rounding decides which of them it is.
    assert (np.sort(moved_px)[-2] < 0.5, moved_px.max() < 16) == (True, True)
    pixels = cv2.imread(str(field), cv2.IMREAD_COLOR_RGB).repeat(2, 0).repeat(2, 1)
    finer = find(write_slide(pixels, 0.25))
    assert np.abs(shapely.bounds(boxes(finer)) / 2 - shapely.bounds(boxes(whole))).max() < 1


def test_a_lower_threshold_only_adds_boxes(data, labelled, find):
    field = busiest(data, labelled, "cored")
    usual, more = ({item.id for item in find(field, 0.5, threshold=cut)} for cut in (None, 0.01))
    assert set() < usual < more


def test_it_is_quiet_on_glass_and_on_unstained_tissue_with_folds(find, write_slide):
    rng = np.random.default_rng(4)
    canvas, look = Canvas(1024, 1024, 1, rng, rng), Look.random(rng)
    cortex.paint_cortex(canvas)
    cortex.paint_cells(canvas)
    for _ in range(4):
        cortex.paint_dirt(canvas)
    pixels = photograph(canvas, look, look.glass)
    assert find(write_slide(np.pad(pixels, [(0, 0), (0, 300), (0, 0)], constant_values=240))) == []
