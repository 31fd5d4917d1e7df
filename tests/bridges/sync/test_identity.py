"""An image stays paired with its own slide, and with no other."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

RELEASED_STATE = "format_version", "image", "item", "base", "documents", "stamp", "pulls", "sending"


def changed_keys(before, after):
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return set() if before == after else {""}
    keys = before.keys() & after.keys()
    return {f"{key}/{rest}" for key in keys for rest in changed_keys(before[key], after[key])}


@pytest.mark.usefixtures("qupath")
def test_the_stand_in_changes_all_that_qupath_does(lab):
    def record():
        content = json.loads((lab.project / "project.qpproj").read_bytes())
        return content | {"images": content["images"][0]}

    file, before = lab.project / "project.qpproj", record()
    original = file.read_bytes()
    lab.in_qupath()
    real = changed_keys(before, record())
    file.write_bytes(original)
    lab.save_project_as_qupath_does()
    assert "images/randomizedName/" in real <= changed_keys(before, record())


@pytest.mark.parametrize("state_format", [1, 2])
def test_a_save_in_qupath_forgets_nothing(synced, state_format):
    if state_format == 1:
        (file,) = synced.project.glob("qp-tangle/sync/*/1.json")
        image = f"1 {synced.image.record['randomizedName']}"
        state = json.loads(file.read_bytes()) | {"format_version": 1, "image": image}
        file.write_text(json.dumps({key: state[key] for key in RELEASED_STATE}))
        shutil.rmtree(synced.project / "qp-tangle/origins")
    synced.in_qupath(["line"], circle={"name": "renamed"})
    assert "ihc.tif 1 changed, 1 deleted" in synced.sync()
    assert [len(synced.elements(name)) for name in ("line", "circle", "renamed")] == [0, 0, 1]


def test_a_number_that_another_image_gets_takes_over_nothing(synced, write_slide):
    other = write_slide(tifffile.imread(synced.image.find_file())[::-1], name="other/ihc.tif")
    with synced.project_record() as record:
        record["images"][0]["serverBuilder"]["uri"] = other.as_uri()
    before = synced.snapshot()
    assert "whose content differs" in synced.sync()
    assert synced.snapshot() == before


def test_a_new_project_in_the_same_place_deletes_nothing(synced):
    synced.image.data_file.unlink()
    with synced.project_record() as record:
        record["createTimestamp"] += 1
    assert "ihc.tif 19 added" in synced.sync()
    assert len(synced.objects()) == 19


def test_a_name_pairs_only_the_same_content(lab, upload, tmp_path):
    file = lab.image.find_file()
    pixels, other = tifffile.imread(file), tmp_path / "ihc.tif"
    # Of the same dimensions and the same number of bytes.
    other.write_bytes(file.read_bytes().replace(pixels.tobytes(), pixels[::-1].tobytes()))
    items = [upload(other), upload(other, at="donor2/ihc.tif")]
    printed = lab.sync("--upload", code=1)
    assert "whose content differs" in printed
    assert "the item ihc.tif is another image's" in printed
    for name, content in ("ihc.tiff", np.roll(pixels, 6, 0)), ("ihc.ome.tif", pixels):
        lossy = tmp_path / name
        Image.fromarray(content).save(jpeg := tmp_path / "lossy.jpg", quality=60)
        tifffile.imwrite(lossy, np.asarray(Image.open(jpeg)), tile=(128, 128), photometric="rgb")
        items.append(upload(lossy))
    assert "ihc.tif 19 added" in lab.sync()
    counts = [len(lab.girder.get("annotation", {"itemId": item["_id"]})) for item in items]
    assert counts == [0, 0, 0, 2]
