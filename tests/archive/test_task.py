import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from qp_tangle.slicer_cli.main import run

import qp_tangle
from qp_tangle.archive.drawn import parse_regions
from qp_tangle.errors import InputError

SUCCESS, ERROR = 3, 4


@pytest.fixture
def submit(girder, until):
    def call(item, **parameters):
        (task,) = (t for t in girder.get("slicer_cli_web/cli") if t["image"] == "qp-tangle:test")
        outputs = {"objectsAnnotationFile": "objects.anot", "burdenItemMetadata": "burden.json"}
        folders = {f"{name}_folder": item["folderId"] for name in outputs}
        request = {"slide": item["largeImage"]["fileId"], **outputs, **folders, **parameters}
        path = "job/" + girder.post(f"slicer_cli_web/cli/{task['_id']}/run", request)["_id"]
        until(lambda: girder.get(path)["status"] in (SUCCESS, ERROR))
        return girder.get(path)

    return call


@pytest.fixture
def ingested(girder, until):
    """The server ingests outputs after the job has ended, and says nothing if that fails."""

    def get(item):
        (listed,) = until(lambda: girder.get("annotation", {"itemId": item["_id"]}))
        (metadata,) = until(lambda: girder.getItem(item["_id"]).get("meta")).values()
        return girder.get(f"annotation/{listed['_id']}")["annotation"], metadata

    return get


def test_a_whole_slide_gives_what_python_gives(simulated, upload, submit, ingested, tmp_path):
    item = upload(simulated[0])
    job = submit(item, model="nft-simulated")
    assert job["status"] == SUCCESS, job["log"]
    assert job["progress"]["current"] == job["progress"]["total"]
    document, metadata = ingested(item)
    (local,) = qp_tangle.analyze(simulated[0], "nft-simulated", tmp_path).results
    outlines = {
        element["user"]["uuid"]: shapely.Polygon(element["points"], element.get("holes"))
        for element in document["elements"]
        if element["group"] == "NFT"
    }
    assert len(outlines) > 5
    assert {key: shapely.force_2d(shape) for key, shape in outlines.items()} == {
        a.id: a.geometry for a in local.objects()
    }
    assert metadata["burden"][0]["count"] == len(outlines)
    assert metadata["provenance"]["model_sha256"] == local.summary.provenance.model_sha256


def test_drawn_regions_with_the_forms_defaults(simulated, upload, submit, ingested):
    item = upload(simulated[0])
    regions = [
        1200,
        800,
        1500,
        800,
        1500,
        1100,
        1200,
        1100,
        -1,
        -1,
        1600,
        800,
        1900,
        800,
        1600,
        1100,
        1600,
        800,
    ]
    defaults = {"mpp": 0, "threshold": 0, "dab": "[0.27, 0.57, 0.78]", "tissue": "auto"}
    job = submit(item, model="stain", regions=json.dumps(regions), **defaults)
    assert job["status"] == SUCCESS, job["log"]
    document, metadata = ingested(item)
    areas = {row["region"]: row["tissue_area_mm2"] for row in metadata["burden"]}
    assert areas == pytest.approx({"All": 0.03375, "Region 1": 0.0225, "Region 2": 0.01125})
    assert len(document["elements"]) == metadata["burden"][0]["count"] > 10


def test_a_failure_says_why_in_the_forms_words(write_slide, upload, submit):
    job = submit(upload(write_slide(np.full((600, 600, 3), 200, np.uint8), None)), model="stain")
    assert job["status"] == ERROR
    assert "gives no pixel size. Pass it with Advanced > Pixel size" in "".join(job["log"])


def test_the_form_offers_every_setting(capsys):
    assert run(["--list_cli"]) == 0
    (task,) = json.loads(capsys.readouterr().out)
    assert run([task, "--xml"]) == 0
    flags = {flag.text for flag in ElementTree.fromstring(capsys.readouterr().out).iter("longflag")}
    assert flags == {"model", "regions", *qp_tangle.Settings.model_fields}


def test_there_is_no_default_model(capsys):
    assert run(["FindLesions", "--regions", "-1,-1,-1,-1", "a.svs", "a.anot", "a.json"]) == 2
    assert "No model was chosen" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "areas"),
    [
        ("-1, -1, -1, -1", []),
        ("10, 20, 30, 40", [1200]),
        ("50,50,0,10,5,0", [200]),
        ("0,0,10,0,0,10,0,0", [50]),
    ],
)
def test_region_values(text, areas):
    assert [item.geometry.area for item in parse_regions(text)] == areas


@pytest.mark.parametrize("text", ["5,5", "0,0,9,9,5,0,-2,-2", "1,2,3", "a,b,c,d", "0,0,nan,5"])
def test_points_lines_and_nonsense_are_not_regions(text):
    with pytest.raises(InputError):
        parse_regions(text)
