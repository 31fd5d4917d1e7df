import gzip
import hashlib
import json
import math
import uuid
from collections import Counter

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.annotations import formats
from qp_tangle.annotations.annotation import Annotation, Frame, stable_id
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.errors import AnnotationError, InputError

VERSIONS = ["0.2.3", "0.3.2", "0.4.3", "0.5.1", "0.6.0"]


def kinds(annotations):
    return Counter(item.geometry.geom_type for item in annotations)


def summary(annotations):
    return sorted(
        (a.name, a.label, a.kind, round(a.geometry.area, 1), *a.measurements) for a in annotations
    )


@pytest.fixture
def samples(data):
    return data / "formats" / "annotations"


@pytest.mark.parametrize("version", VERSIONS)
def test_every_qupath_dialect_gives_the_same_objects(data, version):
    generated = data / "qupath/generated"
    expected = summary(read_annotations(generated / "v0.6.0/all_objects_array.geojson"))
    assert len(expected) == 19
    assert ("cell", "Tau: CB", "cell", 1115, "Nucleus: Area") in expected
    folder = generated / f"v{version}"
    for path in [*folder.glob("all_objects_*"), *folder.glob("hierarchy_nested.json")]:
        assert summary(read_annotations(path)) == expected, path.name


@pytest.mark.parametrize("version", VERSIONS)
def test_qupath_point_tables(data, version):
    folder = data / f"qupath/generated/v{version}"
    points = read_annotations(folder / "points.tsv")
    assert [(p.label, p.geometry.x) for p in points[:2]] == [("Tau: CB", 5.5), ("Tau: NFT", 10)]
    assert {p.plane for p in read_annotations(folder / "points_planes.tsv")} == {(0, 1, 1)}


@pytest.mark.parametrize("name", ["all_objects_array.geojson", "planes.geojson"])
def test_geojson_keeps_everything_and_is_strict_json(data, tmp_path, name):
    original = read_annotations(data / "qupath/generated/v0.6.0" / name)
    write_annotations(tmp_path / "a.geojson", original)
    json.loads((tmp_path / "a.geojson").read_text("utf-8"), parse_constant=pytest.fail)
    again = read_annotations(tmp_path / "a.geojson")
    assert list(map(repr, again)) == list(map(repr, original))


def test_zen_rotated_regions_hold_their_clicks(samples):
    items = read_annotations(samples / "1-102-Temporal_AT8.cz")
    assert kinds(items) == {"Point": 288, "Polygon": 3}
    points = [item.geometry for item in items[3:]]
    assert [shapely.contains(item.geometry, points).sum() for item in items[:3]] == [145, 88, 55]


@pytest.mark.parametrize(
    ("name", "expected", "left_out"),
    [
        ("aperio-region-types.xml", {"MultiPoint": 1, "Polygon": 7}, ""),
        ("asap-CMU-1_classification.xml", {"Polygon": 4, "Point": 1}, ""),
        ("dsa-TCGA-A2-A0YE-list.json", {"Polygon": 98}, ""),
        ("dsa-circle-rectangle.json", {"Polygon": 2}, ""),
        (
            "superannotate-file_example.jpg.json",
            {"Polygon": 5, "LineString": 1, "Point": 1},
            "1 × tag",
        ),
        (
            "superannotate-example_image_1.jpg___objects.json",
            {"Polygon": 22, "MultiPoint": 7},
            "2 × comment",
        ),
    ],
)
def test_other_programs_files(samples, caplog, name, expected, left_out):
    items = read_annotations(samples / name)
    assert kinds(items) == expected
    assert all(item.label for item in items)
    assert left_out in caplog.text
    assert bool(left_out) == bool(caplog.text)


def test_a_qupath_measurement_table_needs_the_pixel_size(data):
    path = data / "qupath/public/luna/test_object_detection.tsv"
    with pytest.raises(AnnotationError, match="--mpp"):
        read_annotations(path)
    first = read_annotations(path, Frame(mpp=0.5))[0]
    assert (first.geometry.x, first.label, first.measurements["Detection probability"]) == (
        61924,
        "Other",
        0.511,
    )


def test_yolo(tmp_path):
    (tmp_path / "classes.txt").write_text("NFT\nPre-tangle\n")
    (path := tmp_path / "a.txt").write_text("1 0.5 0.5 0.2 0.4 0.9\n\n0 0 0 1 0 1 1\n")
    box, triangle = read_annotations(path, Frame((200, 100)))
    assert (box.label, box.geometry.bounds, box.measurements) == (
        "Pre-tangle",
        (80, 30, 120, 70),
        {"Confidence": 0.9},
    )
    assert (triangle.label, triangle.geometry.area) == ("NFT", 10000)
    with pytest.raises(AnnotationError, match="--slide"):
        read_annotations(path)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n10.5,20,NFT\n",
        "\ufeffX;Y;Class\r\n10,5;20;NFT\r\n;;\r\n",
        "Clicks of case 12\n\n Classification \tY (px)\tX (px)\nNFT\t20\t10.5\n\n",
        'sep=,\n"x", "y", "label"\n"10.5", "20", "NFT"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    assert read_annotations(path) == [Annotation(shapely.Point(10.5, 20), "NFT")]


@pytest.mark.parametrize("number", ["1,300.25", "1.300,25", "1\u00a0300,25"])
def test_thousands_marks_that_are_beyond_doubt(tmp_path, number):
    (path := tmp_path / "a.csv").write_text(f"x;y\n{number};1\n", "utf-8")
    assert read_annotations(path)[0].geometry.x == 1300.25


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"x;y\n1,234;5\n", "line 2.*thousands"),
        ("a.csv", b"x,y\n1,2\n3,\n", "line 3"),
        ("a.csv", b"x,y\n1,5,2,5\n", "more cells"),
        ("a.csv", b"a,b\n1,2\n", "no header"),
        ("a.csv", b"x,y,class\n1,2,\xb5\n", "UTF-8"),
        ("a.json", b"[" * 100_000, "nested"),
        ("a.json", b'{"type": "Point", "coordinates": [NaN, 1]}', "not numbers"),
        ("a.geojson", b"{", "malformed"),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "malformed"),
        ("a.xml", b"<svg/>", "not from ZEN"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_files_name_their_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_annotations(tmp_path / name)


def test_the_size_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(formats.UNPACKED_LIMIT, "max_bytes", 1000)
    (path := tmp_path / "a.geojson.gz").write_bytes(gzip.compress(b" " * 5000 + b"[]"))
    with pytest.raises(AnnotationError, match="limit"):
        read_annotations(path)


@given(st.binary())
def test_an_id_is_the_version_5_uuid_of_its_content(content):
    assert stable_id(content) == str(
        uuid.UUID(bytes=hashlib.sha1(content).digest()[:16], version=5)
    )


def test_a_feature_in_capitals_keeps_its_class(tmp_path):
    point = {"type": "POINT", "coordinates": [1, 2]}
    feature = {"type": "FEATURE", "geometry": point, "properties": {"classification": "NFT"}}
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    assert read_annotations(tmp_path / "a.geojson") == [Annotation(shapely.Point(1, 2), "NFT")]


def test_a_table_refuses_shapes_that_it_would_flatten(tmp_path):
    with pytest.raises(AnnotationError, match="only points"):
        write_annotations(tmp_path / "a.csv", [Annotation(shapely.Point(0, 0).buffer(5))])
    assert not list(tmp_path.iterdir())


coordinate = st.integers(0, 10**7).map(lambda n: n / 100)
words = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
boxes = st.builds(
    lambda x, y: shapely.box(x, y, round(x + 3, 2), round(y + 4, 2)), coordinate, coordinate
)
scores = st.dictionaries(st.just("Score"), st.integers(-99, 99).map(float))


@pytest.mark.parametrize("suffix", [".geojson", ".json", ".csv", ".tsv"])
@given(st.lists(st.builds(Annotation, boxes, words, measurements=scores), min_size=1, max_size=4))
def test_round_trip(tmp_path_factory, suffix, items):
    write_annotations(path := tmp_path_factory.getbasetemp() / f"round-trip{suffix}", items)

    def essence(group):
        return sorted((a.label, a.geometry.bounds, [*a.measurements.items()]) for a in group)

    assert essence(read_annotations(path)) == essence(items)


keys = st.sampled_from(
    [
        "type",
        "features",
        "geometry",
        "coordinates",
        "properties",
        "elements",
        "instances",
        "points",
        "center",
        "classification",
        "measurements",
        "name",
        "annotation",
        "root",
        "user",
        "id",
    ]
)
leaves = st.sampled_from(
    [None, True, 1, math.inf, "Feature", "Polygon", "Point", "point", "polyline", "bbox"]
)
documents = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4)
)


@given(documents)
def test_any_json_is_read_or_refused_by_name(tmp_path_factory, document):
    (path := tmp_path_factory.getbasetemp() / "fuzz.json").write_text(json.dumps(document))
    try:
        assert all(isinstance(item, Annotation) for item in read_annotations(path))
    except AnnotationError as error:
        assert "fuzz.json" in str(error)


def test_convert_replaces_no_file(cli, tmp_path):
    (empty := tmp_path / "empty.csv").touch()
    (mine := tmp_path / "mine.geojson").write_text("my work")
    code, text = cli("convert", empty, mine)
    assert (code, "is never overwritten" in text, mine.read_text()) == (2, True, "my work")
