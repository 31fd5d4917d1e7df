import json
import math
import struct

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from qp_tangle.annotations import qpdata
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations
from qp_tangle.annotations.java_stream import MAGIC
from qp_tangle.annotations.project import open_project
from qp_tangle.errors import AnnotationError
from qp_tangle.qupath.encoding import encode

VERSIONS = ["0.2.3", "0.3.2", "0.4.3", "0.5.1", "0.6.0"]
KINDS = {"Annotation": "annotation", "Detection": "detection", "Cell": "cell", "Tile": "tile"}


@pytest.mark.parametrize("version", VERSIONS)
def test_every_object_is_exported_as_qupath_reported_it(data, cli, tmp_path, version):
    folder = data / f"qupath/generated/v{version}"
    assert cli("qupath", "export", folder / "qupath-example/project", "--out", tmp_path)[0] == 0
    for image, expected in json.loads((folder / "expected_objects.json").read_bytes()).items():
        objects = read_annotations(tmp_path / f"{image}.geojson")
        by_name, names = {o.name: o for o in objects}, {o.id: o.name for o in objects}
        assert len(names) == len(expected)
        for facts in expected:
            item, (x, y, width, height) = by_name[facts["name"] or ""], facts["bounds_xywh"]
            assert item.kind == KINDS[facts["object_class"][4:-6]]
            assert (item.label or None) == facts["classification"]
            assert item.id == facts["id"] or version < "0.4"
            assert names.get(item.parent) == facts["parent"]
            assert item.plane == (facts["c"], facts["z"], facts["t"])
            assert item.locked == facts["locked"]
            assert item.metadata.get("ANNOTATION_DESCRIPTION") == facts["description"]
            assert item.is_ellipse == (facts["roi_class"] == "EllipseROI")
            assert item.geometry.bounds == pytest.approx((x, y, x + width, y + height), abs=0.006)
            assert item.geometry.area == pytest.approx(facts["area_px"], rel=0.001)
            measurements = {name: float(value) for name, value in facts["measurements"].items()}
            assert item.measurements == pytest.approx(measurements, nan_ok=True)


def test_a_public_project_matches_its_own_export(data):
    folder = data / "qupath/public/qupath_to_lmd/demo_Qupath_project"
    objects = {item.id: item for item in open_project(folder).images[0].read().objects}
    exported = [i for i in read_annotations(folder / "Single_cells.geojson") if i.id in objects]
    assert len(objects) == 131
    assert sum(item.kind == "cell" for item in exported) == 121
    for item in exported:
        read = objects[item.id]
        assert read.label == item.label
        assert read.geometry.hausdorff_distance(item.geometry) < 0.01
        assert not item.nucleus or read.nucleus.hausdorff_distance(item.nucleus) < 0.01
        assert read.measurements == pytest.approx(item.measurements, nan_ok=True)


def test_nested_geojson_gives_the_same_parents(data):
    folder = data / "qupath/generated/v0.6.0"
    stored = open_project(folder / "qupath-example/project").images[0].read()
    nested = read_annotations(folder / "hierarchy_nested.json")
    assert {item.id: item.parent for item in nested} == stored.parents


def test_generated_ids_are_steady_and_tell_twins_apart(data, tmp_path):
    old = data / "qupath/generated/v0.2.3/qupath-example/project/data/1/data.qpdata"
    assert qpdata.read(old).order == qpdata.read(old).order
    twin = Annotation(shapely.Point(1, 2), id="df7c8b95-e409-5a07-85a8-cf29ffde8913")
    (path := tmp_path / "twins.qpdata").write_bytes(encode([twin] * 3, {}))
    assert len({item.id for item in read_annotations(path)}) == 3


@pytest.fixture(scope="module")
def samples(data):
    folder = data / "qupath/generated"
    paths = [folder / f"v{v}/qupath-example/project/data/1/data.qpdata" for v in VERSIONS[::2]]
    return [path.read_bytes() for path in paths]


@settings(max_examples=400)
@given(
    st.integers(0, 2),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 8),
            st.binary(max_size=8) | st.integers(0, 200).map(lambda n: b"q\0~\0" + bytes([n])),
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_a_damaged_file_is_read_or_refused(samples, tmp_path_factory, sample, splices):
    content = bytearray(samples[sample])
    for where, length, replacement in splices:
        at = int(where * len(content))
        content[at : at + (length or len(replacement))] = replacement
    (path := tmp_path_factory.getbasetemp() / "fuzzed.qpdata").write_bytes(content)
    try:
        qpdata.read_stains(path)
        objects = qpdata.read(path).objects
    except AnnotationError as error:
        assert "fuzzed.qpdata" in str(error)
    else:
        assert all(math.isfinite(sum(item.geometry.bounds)) for item in objects)


def test_no_part_of_a_file_passes_for_the_whole(samples, tmp_path):
    path, content = tmp_path / "cut.qpdata", samples[-1]
    for size in [*range(0, len(content), 97), *range(len(content) - 12, len(content))]:
        path.write_bytes(content[:size])
        with pytest.raises(AnnotationError, match=r"cut\.qpdata cannot be read"):
            qpdata.read(path)


ARRAY = b"ur\0\x13[Ljava.lang.Object;" + bytes(8) + b"\2\0\0xp"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARRAY + struct.pack(">I", 2**31), "cut short"),
        (b"ur\0\2[D" + bytes(8) + b"\2\0\0xp" + struct.pack(">I", 2**31), "cannot be read"),
        (b"|" + struct.pack(">Q", 2**62), "cut short"),
    ],
    ids=["objects", "numbers", "text"],
)
def test_a_length_beyond_the_file_is_refused(tmp_path, content, cause):
    (path := tmp_path / "big.qpdata").write_bytes(MAGIC + content)
    with pytest.raises(AnnotationError, match=cause):
        qpdata.read(path)
