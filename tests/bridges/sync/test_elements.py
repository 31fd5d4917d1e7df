import orjson
import shapely
from hypothesis import given
from hypothesis import strategies as st

from qp_tangle.annotations.annotation import Annotation, Plane
from qp_tangle.geometry import shapes
from qp_tangle.sync.elements import joined, read_part, shapes_of, to_elements
from qp_tangle.sync.merge import versions

points = st.tuples(st.floats(0, 300_000), st.floats(0, 300_000)) | st.just((1, 1))
lines = st.lists(points, min_size=2, max_size=3).map(shapely.LineString)
polygons = st.lists(points, min_size=3, max_size=5).map(shapely.Polygon)
boxes = st.builds(lambda xy, size: shapes.rectangle(*xy, size, 3), points, st.floats(0, 99))
keys = st.sampled_from(["Area", "uuid", "objectType", "qupath", "a.b"])
objects = st.builds(
    Annotation,
    st.one_of(
        *(lines, polygons, boxes),
        st.lists(points, min_size=1, max_size=3).map(shapely.MultiPoint),
        st.lists(lines, min_size=1, max_size=2).map(shapely.MultiLineString),
        st.lists(polygons | boxes, min_size=1, max_size=3).map(shapely.MultiPolygon),
    ),
    label=st.sampled_from(["", "default", "Tau:NFT", "same"]),
    name=st.sampled_from(["", "same"]),
    id=st.uuids().map(str),
    kind=st.sampled_from(["annotation", "cell"]),
    measurements=st.dictionaries(keys, st.floats()),
    metadata=st.dictionaries(keys, st.text(max_size=2)),
    locked=st.booleans(),
    plane=st.sampled_from([Plane(), Plane(0, 1, 2)]),
    nucleus=st.none() | polygons,
)


@given(objects)
def test_an_object_keeps_its_digest_as_elements_in_any_order(item):
    sent = versions([item])[item.id]
    elements = to_elements(sent.item, *shapes_of([sent.item]))
    elements = orjson.loads(orjson.dumps(elements, option=orjson.OPT_SERIALIZE_NUMPY))
    parts = [read_part(element, "The document's name") for element in reversed(elements)]
    assert versions([joined(parts, parts[0].id)])[item.id].digest == sent.digest
