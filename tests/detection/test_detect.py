import json

import cv2
import numpy as np
import pytest
import shapely

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.detection import joining
from qp_tangle.detection.engine import class_masks
from qp_tangle.detection.objects import shape_features
from qp_tangle.detection.regions import Regions
from qp_tangle.evaluation.matching import match_boxes
from qp_tangle.geometry import shapes
from qp_tangle.methods.catalogue import load_model
from qp_tangle.methods.detect import detect
from qp_tangle.slides.raster import Raster
from qp_tangle.slides.slide import open_slide
from qp_tangle.slides.stains import Stains

BROWN = (120, 70, 40)


def find(path, model="stain", mpp=None, drawn=(), **options):
    with open_slide(path, mpp) as slide:
        regions = Regions.within(shapely.box(0, 0, slide.width, slide.height), drawn)
        batches = list(detect(slide, load_model(model, "cpu"), regions, **options))
    return sorted(
        (a for batch in batches for a in batch.annotations()), key=lambda a: a.geometry.bounds
    )


@pytest.mark.parametrize(
    "case", ["tau_t0.25_mpp0.25", "tau_t0.25_mpp0.2528", "ihc_t0.25_mpp0.25", "ihc_t0.65_mpp0.25"]
)
def test_stain_gives_qupaths_outlines_and_shapes(data, case):
    folder = data / "qupath/features"
    params = json.loads((folder / f"{case}.params.json").read_text("utf-8"))
    expected = sorted(read_annotations(folder / f"{case}.geojson"), key=lambda a: a.geometry.bounds)
    threshold = params["thresholder"]["threshold"]
    found = find(
        folder / params["image"],
        "stain-qupath",
        params["pixel_size_um"],
        threshold=threshold,
        tile_px=64,
    )
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.geometry.equals(theirs.geometry)
        for name in shape_features(np.empty(0, object), 1):
            assert ours.measurements[name] == pytest.approx(theirs.measurements[name], rel=1e-4)


def test_a_spiral_across_many_tiles_is_one_object(write_slide):
    pixels = np.full((700, 700, 3), 230, np.uint8)
    angles = np.linspace(0, 40, 2000)
    path = 350 + 8 * angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    cv2.polylines(pixels, [path.astype(np.int32)], False, BROWN, 5)
    (spiral,) = find(write_slide(pixels), tile_px=64)
    assert spiral.geometry.area == (pixels[..., 0] == BROWN[0]).sum()


@pytest.mark.parametrize(("model", "mpp"), [("stain", None), ("tangles", None), ("tangles", 0.44)])
def test_the_tile_grid_changes_nothing(simulated, model, mpp):
    region = [Annotation(shapely.Point(1500, 1000).buffer(700))]
    small, large = (find(simulated[0], model, mpp, region, tile_px=side) for side in (320, 1024))
    assert len(small) > 3
    assert [item.id for item in small] == [item.id for item in large]
    assert [a.measurements["Confidence"] for a in small] == pytest.approx(
        [a.measurements["Confidence"] for a in large], abs=1e-4
    )


def test_rows_of_tiles_that_advance_together_change_nothing(simulated, monkeypatch):
    in_turn = find(simulated[0], tile_px=192)
    monkeypatch.setattr(Raster, "caches", lambda self, rows: False)
    assert find(simulated[0], tile_px=192) == in_turn != []


def test_confluent_stain_leaves_in_squares_whatever_the_grid(write_slide, monkeypatch):
    monkeypatch.setattr(joining, "MAX_RUNS", 5000)
    monkeypatch.setattr(joining, "SQUARE_PX", 100)
    stained = np.random.default_rng(0).random((400, 330)) < 0.63
    path = write_slide(np.where(stained[..., None], np.uint8(BROWN), np.uint8(230)), mpp=3)
    small, large = (sorted(find(path, tile_px=side), key=lambda a: a.id) for side in (64, 1024))
    assert [item.id for item in small] == [item.id for item in large]
    assert sum(item.geometry.area for item in small) == stained.sum()
    assert 4000 < max(item.geometry.area for item in small) < 100**2


def test_the_bundled_model_finds_the_simulated_tangles(simulated):
    path, truth = simulated
    found, true = (
        shapes.as_array(a.geometry for a in group)
        for group in (find(path, "tangles"), truth.tangles)
    )
    hits = (match_boxes(shapely.envelope(found), shapely.envelope(true), 0.3) >= 0).sum()
    assert 2 * hits / (len(found) + len(true)) > 0.85
    assert shapely.is_valid(found).all()


def test_stain_is_cut_at_regions_and_then_filtered(write_slide):
    pixels = np.full((100, 100, 3), 230, np.uint8)
    pixels[10:14, 40:51] = BROWN
    drawn = [
        Annotation(shapely.box(0, 0, 50, 100), "Left"),
        Annotation(shapely.box(50, 0, 100, 100), "Right"),
    ]
    (piece,) = find(write_slide(pixels), drawn=drawn)
    assert (piece.geometry.area, piece.metadata["Region"]) == (40, "Left")


def test_other_stain_vectors(write_slide):
    pixels = np.full((100, 100, 3), 240, np.uint8)
    pixels[10:20, 10:20] = (240, 90, 220)
    path = write_slide(pixels)
    assert not find(path)
    assert len(find(path, stains=Stains(dab=(0.05, 0.98, 0.15), given=frozenset({"dab"})))) == 1


def test_a_pixel_belongs_to_one_class():
    scores = np.array([[[0.9, 0.6, 0.1]], [[0.7, 0.7, 0.1]]])
    assert class_masks(scores, (0.5, 0.8)).tolist() == [
        [[True, True, False]],
        [[False, False, False]],
    ]
    assert class_masks(scores, (0.5, 0.5)).tolist() == [
        [[True, False, False]],
        [[False, True, False]],
    ]
