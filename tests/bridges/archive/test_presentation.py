"""What HistomicsUI is given to show, as its REST interface returns it."""

import re
from xml.etree import ElementTree

import pytest
from qp_tangle.slicer_cli.spec import FORMS

from qp_tangle.archive.labels import download_dataset
from qp_tangle.archive.slides import find_slides
from qp_tangle.archive.styles import CONFIG
from qp_tangle.models.brain_regions import PUTAMEN
from qp_tangle.models.names import bundled_files
from qp_tangle.progress import silent
from qp_tangle.settings import LabelSettings
from qp_tangle.simulation.psp import simulate_psp_slide


def test_figures_log_and_report(call, spotted, upload, girder, stored, until):
    item = upload(path := spotted(), **{"Quality (stain)": "mine"})
    shown = until(lambda: girder.getItem(item["_id"]).get("largeImage"))["fileId"]
    call("MeasureStain", path, item, threshold=0.3)
    log = call("MeasureStain", path, item)[1]
    assert "Model: stain." in log
    assert re.search(r"Region +Class +Tissue, mm².*\nAll +DAB +0.0900 +1.00", log)
    assert "Warning: 0.09 mm² is too little tissue" in log
    now = girder.getItem(item["_id"])
    short = {key: value for key, value in now["meta"].items() if key != "qp-tangle stain"}
    expected = {"DAB % stained (stain)": 1, "Tissue mm² (stain)": 0.09, "Quality (stain)": "mine"}
    assert short == expected
    assert stored(item)[0]["annotation"]["display"] == {"visible": True}
    (report,) = (file for file in girder.listFile(item["_id"]) if file["_id"] != shown)
    assert (report["mimeType"], now["largeImage"]["fileId"]) == ("text/html", shown)
    assert report["name"] == now["meta"]["qp-tangle stain"]["report"]


def test_other_drawn_regions_keep_their_figures(call, spotted, upload, results_of, stored):
    item = upload(path := spotted())
    for region in ("0, 0, 100, 300", "0, 0, 300, 200"):
        call("MeasureStain", path, item, regions=region)
    assert sorted(result["DAB count"] for result in results_of(item)) == [3, 6]
    assert len({record["annotation"]["name"] for record in stored(item)}) == 2


def test_each_class_is_shown_and_drawn_by_itself(
    call, archive, folder, upload, girder, stored, correct, tmp_path
):
    simulate_psp_slide(path := tmp_path / "psp.tif", PUTAMEN, 1, 512)
    item = upload(path)
    code, log = call("ClassifyPspLesions", path, item, regions="0, 0, 500, 500")
    assert (code, "Name the brain region with Brain region" in log.splitlines()[-1]) == (2, True)
    call("ClassifyPspLesions", path, item, region=PUTAMEN, tissue="none")
    first = stored(item)
    assert len(first) > 1
    styles = girder.get(f"folder/{folder['_id']}/yaml_config/{CONFIG}")["annotationGroups"]
    colors = {style["id"]: style["lineColor"] for style in styles["groups"]}
    for record in first:
        (label,) = record["groups"]
        assert record["annotation"]["name"] == f"qp-tangle psp-simulated: {label}"
        assert record["annotation"]["elements"][0]["lineColor"] == colors[label]

    # After a rerun too, training reads the classes that needed no correction with the other.
    correct(max(first, key=lambda record: record["_elementCount"]))
    call("ClassifyPspLesions", path, item, region=PUTAMEN, tissue="none")
    assert len(stored(item)) == len(first)
    dataset = download_dataset(find_slides(archive, folder), "", LabelSettings(), tmp_path, silent)
    assert len(dataset.slides[0].annotations) == sum(r["_elementCount"] for r in first) - 1


def test_a_persons_styles_are_left_alone(call, spotted, upload, girder, folder):
    address = f"folder/{folder['_id']}/yaml_config/{CONFIG}"
    girder.put(address, data="annotationGroups:\n  groups:\n    - id: Mine\n")
    assert "To draw DAB, add" in call("MeasureStain", path := spotted(), upload(path))[1]
    assert girder.get(address)["annotationGroups"] == {"groups": [{"id": "Mine"}]}


def test_the_list_sets_a_chosen_file_aside(call, spotted, upload):
    file = bundled_files()["amyloid"]
    log = call("MeasureStain", path := spotted(), upload(path), model="stain", modelFile=file)[1]
    assert ("amyloid.onnx is not used" in log, "Model: stain." in log) == (True, True)


def test_a_failed_training_names_the_slide_and_leaves_nothing(
    call, archive, folder, spotted, upload, draw, monkeypatch
):
    draw(upload(spotted("Case 1.tif", mpp=None)), "NFT", points=[(25, 25)])
    code, log = call("TrainModel", folder["_id"], name="ours")
    assert (code, log.splitlines()[-1].startswith("Error: Case 1.tif ")) == (2, True), log
    assert not archive.subfolders(folder)
    monkeypatch.setattr(type(archive), "may_write", lambda *_: False)
    assert "You may not write to Slides" in call("TrainModel", folder["_id"], name="ours")[1]


@pytest.mark.parametrize("task", ["DetectAmyloid", "TrainModel"])
def test_forms_show_no_placeholders(task):
    form = ElementTree.fromstring(FORMS[task].xml())
    about = {i.findtext("label"): i.findtext("description") for i in form.iterfind("*/*[name]")}
    assert form.findtext("*/*[name='mpp']/default") == ""
    assert len(form.findall("*/*[name='model']/element")) > 1
    if task == "TrainModel":
        assert "minutes" in about["Training steps"]
    else:
        assert ("amyloid 2.5" in about["Model"], ".*" in about["Slide"]) == (True, True)
        assert PUTAMEN in [choice.text for choice in form.iterfind("*/*[name='region']/element")]
