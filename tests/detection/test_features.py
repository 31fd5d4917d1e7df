import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle import Annotation, open_slide, read_annotations, write_annotations
from qp_tangle.detection.features import FEATURES
from qp_tangle.detection.samples import sample
from qp_tangle.labels.measure import measure

RED = "ROI: 0.25 µm per pixel: Red: "
CASES = ["tau_t0.25_mpp0.2528", "tau_t0.25_mpp0.25", "ihc_t0.25_mpp0.25"]


@pytest.mark.parametrize("case", [*CASES, "ihc_t0.65_mpp0.25", "ihc_t0.65_mpp0.5"])
def test_all_features_equal_qupaths(cli, data, tmp_path, case):
    folder, bare, out = (
        data / "qupath/features",
        tmp_path / "bare.geojson",
        tmp_path / "out.geojson",
    )
    params = json.loads((folder / f"{case}.params.json").read_bytes())
    expected = read_annotations(folder / f"{case}.geojson")
    write_annotations(bare, [Annotation(item.geometry) for item in expected])
    options = "--objects", bare, "--out", out, "--mpp", params["pixel_size_um"]
    assert cli("measure", folder / params["image"], *options)[0] == 0
    for ours, theirs in zip(read_annotations(out), expected, strict=True):
        assert tuple(ours.measurements) == tuple(theirs.measurements) == FEATURES
        assert ours.measurements == pytest.approx(theirs.measurements, rel=1e-4, abs=1e-9)


class Coordinates:
    """A raster whose red and green are each pixel's x and y."""

    def read(self, x, y, width, height):
        rows, columns = np.mgrid[y : y + height, x : x + width]
        return np.dstack([columns, rows, rows]).astype(np.uint8)


vertex = st.tuples(st.integers(0, 400), st.integers(0, 400)).map(lambda xy: np.divide(xy, 9.7))


@given(st.lists(st.lists(vertex, min_size=3, max_size=7), min_size=1, max_size=4))
def test_the_samples_are_the_pixels_inside_each_outline(rings):
    shapes = [shapely.make_valid(shapely.Polygon(r), method="structure") for r in rings]
    outlines = np.array([shapely.box(1, 1, 3, 3), *(s for s in shapes if s.area > 1e-6)])
    samples, (y, x) = sample(Coordinates(), outlines, 1), np.mgrid[:43, :43].reshape(2, -1)
    for index, outline in enumerate(outlines):
        taken = np.zeros((43, 43), bool)
        taken[*samples.rgb[samples.owner == index, 1::-1].T] = True
        is_clear = shapely.distance(outline.boundary, shapely.points(x + 0.75, y + 0.75)) > 1e-6
        assert (taken.ravel() == shapely.contains_xy(outline, x + 0.75, y + 0.75))[is_clear].all()


@pytest.mark.parametrize("mpp", [0.11, 0.25, 1.0])
def test_huge_flat_broken_and_other_shapes(write_slide, mpp):
    pixels = np.full((100, 5000, 3), 100, np.uint8)
    pixels[:, 3000:] = 200
    shapes = [
        shapely.box(-50, 10, 5000, 30),
        shapely.MultiPolygon([shapely.box(0, 0, 9, 9), shapely.box(20, 0, 29, 9)]),
        shapely.Polygon([(0, 0), (40, 40), (40, 0), (0, 40)]),
        shapely.box(5, 5, 5.05, 5.05),
        shapely.Point(5, 5),
    ]
    with open_slide(write_slide(pixels, mpp)) as slide:
        items = measure(slide, [Annotation(shape, measurements={"Own": 1}) for shape in shapes])
    huge, flat, crossed, speck, point = (item.measurements for item in items)
    assert [huge[RED + name] for name in ("Mean", "Std.dev.", "Min", "Max", "Median")] == (
        pytest.approx([140, 49, 100, 200, 100.5], abs=0.1)
    )
    assert {name[-4:] for name in set(FEATURES) - set(flat)} == {"rity", "(F2)", "F11)"}
    assert crossed["Area µm^2"] == pytest.approx(800 * mpp**2)
    assert (RED + "Mean" in speck, point) == (False, {"Own": 1})
