"""Aperio, HALO, NDP.view, ImageJ, and GeoJSON from programs other than QuPath."""

import json
import math
import shutil
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from qp_tangle import Frame, open_slide, read_annotations
from qp_tangle.annotations import formats
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import AnnotationError

SQUARE = [[0, 0], [10, 0], [10, 10], [0, 10], [0, 0]]


def areas(items):
    return [(item.label, pytest.approx(item.geometry.area, rel=0.002)) for item in items]


@pytest.mark.parametrize(
    ("name", "grey_px2", "white_px2"),
    [
        ("control.geojson", 219_000, 240_000),
        ("dsa.geojson", 219_000, 240_000),
        ("halo.annotations", 219_000, 240_000),
        ("halo.xml", 219_000, 240_000),
        ("regions.zip", 219_000, 240_000),
        ("aperio_unnamed.xml", 240_000, 240_000),
        ("RoiSet.zip", 240_000, 240_000),
        ("bright.ndpi.ndpa", 240_000, 240_000),
        ("aperio_negative.xml", 434_880, 45_120),
    ],
)
def test_each_viewers_file_gives_the_same_regions(data, caplog, name, grey_px2, white_px2):
    items = read_annotations(data / "cases" / name)
    regions = Regions.within(shapely.box(0, 0, 1024, 768), items)
    found = {name: regions.tissue_px2(regions.zones_of(name)) for name in regions.drawn}
    assert found == pytest.approx({"Grey matter": grey_px2, "White matter": white_px2})
    assert regions.analysed.bounds == pytest.approx((112, 80, 912, 680))
    assert not caplog.text


def layer(*regions, name=""):
    return f'<Annotation Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'


def region(*xy, kind="Rectangle", negative=0):
    vertices = "".join(f'<V X="{x}" Y="{y}"/>' for x, y in zip(xy[::2], xy[1::2], strict=True))
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
    )


@pytest.fixture
def read_layers(tmp_path):
    def read(*layers):
        (path := tmp_path / "a.annotations").write_text(
            f"<Annotations>{''.join(layers)}</Annotations>"
        )
        return read_annotations(path)

    return read


def test_each_unnamed_layer_has_its_own_class(read_layers):
    box = region(0, 0, 10, 10)
    items = read_layers(layer(box), layer(box, box), layer(box, name="Layer 1"))
    assert [item.label for item in items] == ["Layer 1 (unnamed)", "Layer 2", "Layer 2", "Layer 1"]
    assert read_layers(layer(box))[0].label == ""


def test_negative_shapes_cut_their_own_layer(read_layers, caplog):
    hole, island = region(20, 20, 80, 80, negative=1), region(40, 40, 50, 50)
    items = read_layers(
        layer(hole, region(0, 0, 100, 100), island, region(200, 0, 210, 10, negative=1), name="A"),
        layer(region(0, 0, 100, 100), name="B"),
        layer(region(0, 0, 5, 5, negative=1), name="Folds"),
    )
    assert areas(items) == [("A", 6400), ("A", 100), ("B", 10_000), ("Exclude", 25)]
    assert "1 × negative shape" in caplog.text


def test_halos_other_tools(read_layers, caplog):
    tools = region(0, 0, 20, 10, kind="Ellipse"), region(0, 0, 9, 9, kind="Ruler")
    ellipse, ruler, pin = read_layers(layer(*tools, region(3, 4, kind="Pin"), region()))
    assert ellipse.geometry.area == pytest.approx(50 * math.pi, rel=0.001)
    assert (ruler.geometry.wkt, pin.geometry.wkt) == ("LINESTRING (0 0, 9 9)", "POINT (3 4)")
    assert "1 × shape (empty)" in caplog.text


def test_ndpa_on_a_real_scan(data, tmp_path, caplog):
    """The scan is 3968 by 4864 px of 228.18 nm, centred at 12538720, -96063."""
    center = "<x>12538720</x><y>-96063</y>"
    shapes = [
        f'<annotation type="pin" color="#ff0000">{center}</annotation>',
        f'<annotation type="circle" color="#00ff00">{center}<radius>22818</radius></annotation>',
        "",
    ]
    states = "".join(f"<ndpviewstate><title/>{shape}</ndpviewstate>" for shape in shapes)
    (path := tmp_path / "a.ndpi.ndpa").write_text(f"<annotations>{states}</annotations>")
    with pytest.raises(AnnotationError, match="only its NDPI file"):
        read_annotations(path)
    scan = data / "formats/slides/test3-TRITC.ndpi"
    pin, circle = read_annotations(path, Frame(path=scan))
    assert (pin.label, circle.label) == ("#ff0000", "#00ff00")
    assert circle.geometry.bounds == pytest.approx((1884, 2332, 2084, 2532), abs=0.01)
    assert "1 × saved view" in caplog.text


def test_ndpa_is_placed_by_the_scans_own_pixel_size(data, tmp_path):
    path = shutil.copy(data / "cases/bright.ndpi.ndpa", tmp_path)
    with open_slide(data / "cases/bright.ndpi", 0.25) as slide:
        assert read_annotations(path, slide.frame)[0].geometry.bounds == (112, 80, 512, 680)
    with pytest.raises(AnnotationError, match="another size"):
        read_annotations(data / "cases/bright.ndpi.ndpa", Frame((512, 384)))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def composite(*steps):
    path = np.array(steps, np.float32)
    return ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path)


def test_imagejs_shapes(tmp_path, caplog):
    bounds = {"left": 40_000, "top": 10, "right": 40_020, "bottom": 20}
    outer = [0, 0, 0, 1, 9, 0, 1, 9, 9, 1, 0, 9, 4]
    rois = {
        "Grey": ImagejRoi(roitype=ROI_TYPE.RECT, **bounds),
        "Grey-1": ImagejRoi(roitype=ROI_TYPE.OVAL, **bounds),
        "0015-0030": ImagejRoi(roitype=ROI_TYPE.RECT, rounded_rect_arc_size=10, **bounds),
        "0001-0015-0030": ImagejRoi(roitype=ROI_TYPE.RECT, group=2, **bounds),
        "Holed": composite(*outer, 0, 1, 1, 1, 3, 1, 1, 3, 3, 1, 1, 3, 4),
        "Curved": composite(0, 0, 0, 2, 3, 6, 6, 0, 4),
        "Far": ImagejRoi.frompoints(np.add(SQUARE, 100_000), name="Beyond 16 bits"),
        "Note": ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, text="?", **bounds),
    }
    files = {f"{name}.roi": roi.tobytes() for name, roi in rois.items()}
    items = read_annotations(zipped(tmp_path / "RoiSet.zip", files | {"__MACOSX/._a.roi": "?"}))
    assert areas(items) == [
        ("Grey", 200),
        ("Grey", 50 * math.pi),
        ("", 100 + 25 * math.pi),
        ("Group 2", 200),
        ("Holed", 77),
        ("Curved", 12),
        ("Beyond 16 bits", 100),
    ]
    assert (items[0].geometry.bounds[0], items[-1].geometry.bounds[0]) == (40_000, 100_000)
    assert "1 × text" in caplog.text


def test_imagejs_counters_are_classes(tmp_path):
    roi = ImagejRoi.frompoints([[1, 1], [2, 2], [3, 3]], name="")
    roi.roitype, roi.counters = ROI_TYPE.POINT, np.array([0, 1, 0], np.uint8)
    roi.counter_positions = np.zeros(3, np.uint32)
    (path := tmp_path / "case1.roi").write_bytes(roi.tobytes())
    found = [(item.label, len(item.geometry.geoms)) for item in read_annotations(path)]
    assert found == [("Counter 0", 2), ("Counter 1", 1)]


@given(st.integers(4, 150), st.binary(min_size=1, max_size=4), st.booleans())
def test_a_damaged_roi_is_read_or_refused_by_name(tmp_path_factory, at, damage, is_composite):
    roi = composite(0, 0, 0, 2, 3, 6, 6, 0, 4) if is_composite else ImagejRoi.frompoints(SQUARE)
    content = roi.tobytes()
    path = tmp_path_factory.getbasetemp() / "fuzz.roi"
    path.write_bytes(content[:at] + damage + content[at + len(damage) :])
    try:
        assert all(not item.geometry.is_empty for item in read_annotations(path))
    except AnnotationError as error:
        assert "fuzz.roi" in str(error)


def test_zip_files_that_are_refused(tmp_path, monkeypatch):
    with pytest.raises(AnnotationError, match="holds no ImageJ ROIs"):
        read_annotations(zipped(tmp_path / "slide.zip", {"slide.mrxs": ""}))
    path = zipped(tmp_path / "a.zip", {"a.geojson": " " * 5000 + "[]"})
    (cut := tmp_path / "cut.zip").write_bytes(path.read_bytes()[:-30])
    with pytest.raises(AnnotationError, match="malformed"):
        read_annotations(cut)
    monkeypatch.setattr(formats.UNPACKED_LIMIT, "max_bytes", 1000)
    with pytest.raises(AnnotationError, match="limit"):
        read_annotations(path)


@pytest.fixture
def read_features(tmp_path):
    def read(*properties, kind="Polygon", coordinates=(SQUARE,)):
        geometry = {"type": kind, "coordinates": coordinates}
        features = [{"type": "Feature", "geometry": geometry, "properties": p} for p in properties]
        (path := tmp_path / "a.geojson").write_text(json.dumps(features))
        return read_annotations(path)

    return read


def test_the_archives_geojson(read_features):
    items = read_features(
        {"annotation": {"name": "Cortex"}, "type": "circle", "radius": 5},
        {"id": "1", "type": "rectangle", "width": 10, "height": 10},
        {"group": "NFT", "label": {"value": "First"}, "user": {"Score": 2}},
        {"annotation": {"name": "Annotation 2024-05-01 10:00"}},
    )
    assert areas(items) == [("Cortex", 25 * math.pi), ("Cortex", 100), ("NFT", 100), ("", 100)]
    assert (items[2].name, items[2].measurements) == ("First", {"Score": 2})


@pytest.mark.parametrize(
    ("properties", "label"),
    [
        ({"Class": "NFT"}, "NFT"),
        ({"class_name": "NFT"}, "NFT"),
        ({"label": "NFT"}, "NFT"),
        ({"group": "NFT", "label": "First"}, "NFT"),
        ({"class": 0}, "0"),
        ({"classification": ["Tau", "NFT"]}, "Tau: NFT"),
        ({"classification": None, "category": "NFT"}, "NFT"),
    ],
)
def test_classes_under_other_names(read_features, properties, label):
    assert read_features(properties)[0].label == label


def test_classes_that_are_not_read_are_named(read_features, tmp_path, caplog):
    read_features({"structure": "Grey"}, {"structure": "White"})
    assert "If structure (Grey, White) holds them" in caplog.text
    (path := tmp_path / "a.csv").write_text("x,y,Lesion\n1,2,NFT\n")
    read_annotations(path)
    assert "If Lesion (NFT) holds them" in caplog.text


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_degenerate_ring_is_left_out(read_features, caplog, size):
    ring = [[2, 2], [3, 3], [2, 2], [2, 2]][:size]
    assert areas(read_features({}, coordinates=[SQUARE, ring])) == [("", 100)]
    assert areas(read_features({}, kind="MultiPolygon", coordinates=[[ring], [SQUARE]])) == [
        ("", 100)
    ]
    assert read_features({}, coordinates=[ring]) == []
    assert caplog.text.count("1 × ring") == 3


def test_a_figure_of_eight_is_not_degenerate(read_features):
    assert len(read_features({}, coordinates=[[[0, 0], [2, 2], [2, 0], [0, 2], [0, 0]]])) == 1
