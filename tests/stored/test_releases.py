"""What a release stored opens whole. Never rewrite these files: add a folder for a new format."""

import json
from pathlib import Path

import numpy as np

import qp_tangle
from qp_tangle.analysis.destination import is_edited, read_summary
from qp_tangle.annotations.palette import class_color

STORED = Path(__file__).parent / "result-0.2.0"


def test_a_stored_result_opens_and_equals_a_new_one(holds, write_slide, tmp_path):
    summary = read_summary(STORED)
    stored = json.loads((STORED / "summary.json").read_bytes())
    assert holds(summary.model_dump(mode="json"), stored)
    assert not is_edited(STORED, summary)
    pixels = np.full((64, 64, 3), (190, 190, 225), np.uint8)
    pixels[20:30, 20:30] = (120, 70, 40)
    (new,) = qp_tangle.analyze(write_slide(pixels), "stain-qupath", tmp_path / "out").results
    assert qp_tangle.Result(STORED, summary).objects() == new.objects() != []
    old, now = (json.loads((at / "objects.geojson").read_bytes()) for at in (STORED, new.folder))
    for feature in old["features"]:
        feature["properties"]["classification"]["color"] = list(class_color("DAB"))
    assert old == now
    assert summary.provenance.model_sha256 == new.summary.provenance.model_sha256
