"""What 0.2.0 left in projects and archives is still recognised. Never change these values."""

import json

import shapely

from qp_tangle import Annotation
from qp_tangle.annotations.archive_json import elements
from qp_tangle.annotations.identity import digests
from qp_tangle.archive.document import checked
from qp_tangle.sync.state import State

RING = shapely.box(0, 0, 9.5, 9) - shapely.box(1, 1, 2, 2)
OBJECTS = [
    Annotation(RING, "NFT", id="1", color=(23, 230, 195), measurements={"Area": 1.0}),
    Annotation(shapely.Point(1, 2.25), color=(89, 230, 23)),
]
STATE = (
    '{"format_version":1,"image":"1 a","item":"b","base":{"c":"f"},"documents":{"e":["c"]},'
    '"stamp":"h","pulls":[{"stamp_before":"","base_before":{"c":"d"}}],"sending":{"c":null},'
    '"at_rest":"g"}'
)


def test_digests_stay_the_same():
    assert digests(OBJECTS) == ["c3ac3559a1a6125f", "72e5820d11eda496"]
    (document,) = checked("Name", "About", elements(OBJECTS))
    assert document.digest == "f437e7d5c8295eb366ff30b0c02e04624bc8312155115ad3f03b0c25a9a473a0"


def test_a_sync_state_opens_whole(tmp_path):
    (path := tmp_path / "1.json").write_text(STATE)
    stored = json.loads(STATE)
    del stored["image"]  # the number is the file's name, and QuPath changes the rest at each save
    assert State.load(path).model_dump() == stored | {"entry": None}
