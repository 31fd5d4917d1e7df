"""The tasks, through the archive's worker, or in this process where the worker adds nothing."""

import json
import os

import cv2
import pytest

import qp_tangle
from qp_tangle.archive.client import Archive
from qp_tangle.archive.labels import download_dataset
from qp_tangle.archive.slides import find_slides
from qp_tangle.models.brain_regions import PUTAMEN
from qp_tangle.models.names import bundled_files
from qp_tangle.progress import silent
from qp_tangle.settings import LabelSettings
from qp_tangle.simulation.psp import simulate_psp_slide

IMAGE = os.environ.get("QP_TANGLE_TEST_IMAGE", "qp-tangle:test")
SUCCESS, ERROR = 3, 4
AS_THE_FORM_SENDS = {"girderApiUrl": "", "girderToken": ""}


@pytest.fixture
def submit(girder, until):
    def call(name, item=None, **request):
        listed = girder.get("slicer_cli_web/cli")
        (task,) = (t for t in listed if (t["image"], t["name"]) == (IMAGE, name))
        if item:
            request["slide"] = until(lambda: girder.getItem(item["_id"]).get("largeImage"))[
                "fileId"
            ]
        path = "job/" + girder.post(f"slicer_cli_web/cli/{task['_id']}/run", request)["_id"]
        until(lambda: girder.get(path)["status"] in (SUCCESS, ERROR))
        return girder.get(path)

    return call


def test_a_model_file_on_a_whole_slide(simulated, upload, submit, stored, girder):
    item, model = upload(simulated[0]), upload(bundled_files()["tangles"])
    (file,) = girder.listFile(model["_id"])
    job = submit("MeasureStain", item, modelFile=file["_id"], **AS_THE_FORM_SENDS)
    assert job["status"] == SUCCESS, job["log"]
    assert job["progress"]["current"] == job["progress"]["total"]
    (objects,), (density,) = stored(item), stored(item, maps=True)
    assert objects["groups"] == ["NFT"]
    count = objects["_elementCount"]
    grid = density["annotation"]["elements"][0]
    cell_mm2 = grid["dx"] * grid["dy"] * 0.5**2 / 1e6
    assert sum(grid["values"]) * cell_mm2 == pytest.approx(count, rel=0.02)
    plotted = {c["title"]: c for c in girder.post(f"annotation/item/{item['_id']}/plot/list")}
    assert plotted["qp-tangle tangles NFT count"]["max"] == count


def test_amyloid_is_detected_on_a_real_field(call, data, write_slide, upload, stored):
    field = data / "amyloid/images/48283-3_UTSW_temporal_6E10_0_12_22.jpg"
    item = upload(path := write_slide(cv2.imread(str(field), cv2.IMREAD_COLOR_RGB), 0.5))
    assert call("DetectAmyloid", path, item)[0] == 0
    groups = {record["annotation"]["name"]: record["groups"] for record in stored(item)}
    assert groups["qp-tangle amyloid: Cored plaque"] == ["Cored plaque"]


def test_psp_lesions_take_their_region_from_the_metadata(call, upload, stored, girder, tmp_path):
    truth = simulate_psp_slide(path := tmp_path / "psp.tif", PUTAMEN, 1, 1024)[1:]
    item = upload(path)
    code, log = call("ClassifyPspLesions", path, item)
    assert (code != 0, "Putamen" in log) == (True, True)
    girder.addMetadataToItem(item["_id"], {"region": "PU"})
    assert call("ClassifyPspLesions", path, item, tissue="none")[0] == 0
    elements = [element for record in stored(item) for element in record["annotation"]["elements"]]
    assert len(elements) == len(truth)
    assert not any(key.startswith("ROI: ") for key in elements[0]["user"])
    assert girder.getItem(item["_id"])["meta"]["qp-tangle psp-simulated"]["Hallmarks per mm²"] > 0


def test_a_batch_uses_each_slides_own_regions(spotted, upload, draw, submit, stored, folder, until):
    items = [upload(spotted(), at=name) for name in ("a.tif", "b.tif")]
    for width, item in zip((100, 200), items, strict=True):
        draw(item, "Cortex", ("", 0, 0, width, 300))
    batch = {"slide": r"\.tif$", "slide_folder": folder["_id"], "annotations": "Cortex"}
    submit("MeasureStain", **batch, **AS_THE_FORM_SENDS)
    until(lambda: all(len(stored(item)) == 2 for item in items))
    assert [stored(item)[1]["_elementCount"] for item in items] == [3, 6]


def test_without_a_token_the_server_ingests_files(spotted, upload, submit, stored, girder, until):
    item = upload(spotted(side=1200))
    outputs = {"objectsAnnotationFile": "objects.anot", "burdenItemMetadata": "burden.json"}
    outputs |= {f"{name}_folder": item["folderId"] for name in outputs}
    shapes = [0, 0, 1100, 0, 1100, 1100, 0, 1100, -1, -1, 1100, 0, 1200, 0, 1100, 100, 1100, 0]
    defaults = {"mpp": 0, "threshold": 0, "dab": "[0.27, 0.57, 0.78]", "tissue": "auto"}
    job = submit(
        "FindLesions", item, model="stain", regions=json.dumps(shapes), **outputs, **defaults
    )
    assert job["status"] == SUCCESS, job["log"]
    (record,) = until(lambda: stored(item))
    metadata = until(lambda: girder.getItem(item["_id"]).get("meta"))[record["annotation"]["name"]]
    counts = {row["region"]: row["count"] for row in metadata["burden"]}
    assert counts == {"All": 122, "Region 1": 121, "Region 2": 1}
    assert sorted(record["groups"]) == ["DAB", "Densest 1 mm²"]


def test_a_rerun_replaces_only_the_result_of_that_region(call, spotted, upload, stored, correct):
    item = upload(path := spotted())
    whole, left, top = "-1, -1, -1, -1", "0, 0, 100, 300", "0, 0, 300, 200"
    for region in (whole, left, top, left, whole):
        assert call("MeasureStain", path, item, regions=region)[0] == 0
    assert [record["_elementCount"] for record in stored(item)] == [6, 3, 9]
    correct(stored(item)[-1])
    assert "corrected" in call("MeasureStain", path, item)[1]
    assert [record["_elementCount"] for record in stored(item)] == [6, 3, 8]
    assert len(stored(item, maps=True)) == 3


def test_cancelling_leaves_the_earlier_result_alone(call, spotted, upload, stored, monkeypatch):
    item, create = upload(path := spotted()), Archive.create_annotation
    call("MeasureStain", path, item)
    before = stored(item), stored(item, maps=True)

    def cancelled_at_the_objects(self, item_id, document):
        if document["display"]["visible"]:
            raise KeyboardInterrupt
        return create(self, item_id, document)

    monkeypatch.setattr(Archive, "create_annotation", cancelled_at_the_objects)
    assert call("MeasureStain", path, item)[0] == 130
    assert (stored(item), stored(item, maps=True)) == before


def test_a_failure_says_why_in_the_forms_words(call, spotted, upload):
    code, log = call("MeasureStain", path := spotted(mpp=None), upload(path))
    assert (code, "Pass it with Advanced > Pixel size" in log) == (2, True)


def test_a_slide_of_several_files(call, upload, stored, data, tmp_path):
    small, large = sorted((data / "formats/slides/dicom-boxes").iterdir(), reverse=True)
    item = upload(small, large)
    (mounted := tmp_path / small.name).write_bytes(small.read_bytes())
    log = call("MeasureStain", mounted, item, tissue="none")[1]
    assert (
        f"in {(16 * 0.499) ** 2 / 1e6:.3g} mm²" in stored(item)[0]["annotation"]["description"]
    ), log


def test_points_become_masks_and_corrected_masks_are_labels(
    call, archive, folder, spotted, upload, draw, stored, correct, tmp_path
):
    item = upload(path := spotted(), Case="Donor 1")
    upload(spotted("unlabelled.tif"))
    draw(item, "Clicks", points=[(125, 25), (75, 75), (25, 25), (25, 225)])
    for _ in range(2):
        assert "Outlined 3 of 4 points" in call("PointsToMasks", path, item)[1]
    call("MeasureStain", path, item)
    clicks, masks, _ = stored(item)
    assert clicks["_elementCount"] == masks["_elementCount"] == 4

    def learned():
        slides = find_slides(archive, folder)
        (slide,) = download_dataset(slides, "", LabelSettings(), tmp_path / "w", silent).slides
        assert slide.case.name == "donor 1"
        return sorted(target.mark.geom_type for target in slide.targets)

    assert learned() == ["Point"] * 4
    correct(masks)
    assert learned() == ["Point", "Point", "Polygon", "Polygon"]


def test_training_stores_a_model_that_runs(call, archive, folder, clicked, upload, draw, tmp_path):
    slides, clicks = clicked
    for path in sorted(slides.iterdir())[:2]:
        marks = qp_tangle.read_annotations(clicks / f"{path.stem}.geojson")
        points = [(mark.geometry.x, mark.geometry.y) for mark in marks]
        draw(upload(path, at=f"{path.stem}/tau.tif"), "Clicks", points=points)
    options = {"name": "ours", "model": "tangles", "steps": 1, "batch_size": 2}
    code, log = call("TrainModel", folder["_id"], **options)
    assert (code, "Stored Slides/Models/ours.onnx. Finds NFT" in log) == (0, True), log
    report, model = archive.items(archive.folder(folder["path"] + "/Models"))
    archive.download(archive.files(model["_id"])[0], tmp_path / "ours.onnx")
    assert qp_tangle.load_model(tmp_path / "ours.onnx").card.name == "ours"
    assert report["name"] == "ours.html"
    assert "Choose another name" in call("TrainModel", folder["_id"], **options)[1]


def test_install_registers_every_task(cli, archive):
    code, text = cli("archive", "install", IMAGE)
    assert (code, "SegmentTangles, TrainModel" in text) == (0, True)
    code, text = cli("archive", "install", "qp-tangle:absent")
    assert (code, "did not register" in text) == (2, True)
