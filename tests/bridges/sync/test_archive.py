"""Against a real archive. Without PAQUO_QUPATH_DIR, a stand-in writes the project's data files."""

import json
import math
import os
import shutil
import uuid

import pytest
import shapely
from girder_client import GirderClient

from qp_tangle import read_annotations
from qp_tangle.annotations.identity import model_of, unedited_ids
from qp_tangle.annotations.project import open_project
from qp_tangle.archive.client import Archive
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.sync import archive_side
from qp_tangle.sync.merge import versions

AT_REST = "No objects differ in the 1 paired images"


def fingerprints(objects):
    return {key: version.digest for key, version in versions(list(objects)).items()}


def test_a_dry_run_prints_the_plan_and_a_second_sync_changes_nothing(lab):
    assert "Only the project has ihc.tif" in lab.sync("--dry-run")
    assert "Upload ihc.tif" in lab.sync("--dry-run", "--upload")
    assert not (lab.project / "qp-tangle").exists()
    assert not list(lab.girder.listItem(lab.folder["_id"]))
    assert "ihc.tif 14 added" in lab.sync("--upload", "--annotations-only")
    before = lab.snapshot()
    assert "ihc.tif 5 added" in lab.sync("--dry-run")
    assert lab.snapshot() == before
    lab.sync()
    before = lab.snapshot()
    assert AT_REST in lab.sync()
    assert AT_REST in lab.sync()
    assert lab.snapshot() == before
    types = [lab.elements(name)[0]["type"] for name in ("rectangle", "ellipse", "point set")]
    assert types == ["rectangle", "ellipse", "point"]


def test_every_object_survives_the_round_trip(synced):
    before = synced.objects()
    synced.in_qupath(delete=before)
    shutil.rmtree(synced.project / "qp-tangle/sync")
    assert "19 added" in synced.sync()
    after = synced.objects()
    assert fingerprints(after.values()) == fingerprints(before.values())
    for name, item in before.items():
        back = after[name]
        assert back.geometry.hausdorff_distance(item.geometry) < 0.01
        assert (back.label, back.color, back.metadata) == (item.label, item.color, item.metadata)
        assert back.measurements == pytest.approx(item.measurements, nan_ok=True)
        assert back.parent == item.parent or not os.environ.get("PAQUO_QUPATH_DIR")


def test_edits_flow_both_ways_and_what_is_deleted_can_be_restored(synced):
    before = synced.objects()
    synced.in_qupath(["line"], circle={"label": "Tau: NFT"}, tile={"measurements": {"Score": 2}})
    edits = {
        "rectangle": {"center": [50, 50, 0], "rotation": 1e-16},
        "ellipse": {"group": "CAA", "lineColor": "rgb(1, 2, 3)", "lineWidth": 5},
        "polygon with holes": {"points": [[40, 40, 0], [110, 40, 0], [110, 110, 0], [40, 110, 0]]},
        "point set": {"group": "Doubtful", "label": {"value": "one of them"}},
    }
    synced.in_archive(["polyline"], **edits)
    assert "1 added, 4 changed, 1 deleted 2 changed, 1 deleted" in synced.sync()
    assert AT_REST in synced.sync()
    after = synced.objects()
    assert after["rectangle"].geometry.equals(shapely.box(35, 42.5, 65, 57.5))
    for field in ("id", "label", "locked", "metadata", "measurements"):
        assert getattr(after["rectangle"], field) == getattr(before["rectangle"], field)
    assert (after["ellipse"].label, after["ellipse"].color) == ("CAA", (1, 2, 3))
    assert after["ellipse"].is_ellipse
    assert len(after["polygon with holes"].geometry.interiors) == 2
    assert len(after["point set"].geometry.geoms) == len(before["point set"].geometry.geoms) - 1
    assert after["one of them"].label == "Doubtful"
    assert synced.elements("circle")[0]["group"] == "Tau: NFT"
    assert synced.elements("tile")[0]["user"]["Score"] == 2
    assert "polyline" not in after
    assert not synced.elements("line")

    (folder,) = (synced.project / "qp-tangle/deleted").iterdir()
    assert {i.name for i in read_annotations(folder / "ihc.tif.geojson")} == {"line", "polyline"}
    assert synced.cli("qupath", "import", synced.project, folder)[0] == 0
    synced.sync()
    assert synced.elements("line")[0]["user"]["uuid"] == before["line"].id


def test_conflicts_keep_both_and_edits_beat_deletions(synced):
    synced.in_qupath(["line"], circle={"label": "A"}, polyline={"label": "Kept"})
    synced.in_archive(["polyline"], circle={"group": "B"}, line={"group": "Kept"})
    assert "Both versions" in synced.sync()
    names = "circle [conflict: QuPath]", "circle [conflict: archive]", "line", "polyline"
    assert [synced.objects()[name].label for name in names] == ["A", "B", "Kept", "Kept"]
    assert [synced.elements(name)[0]["group"] for name in names] == ["A", "B", "Kept", "Kept"]
    assert AT_REST in synced.sync()


def test_a_persons_document_keeps_its_form_and_a_copy_is_other_objects(synced):
    size = {"center": [90, 90, 0], "width": 30, "height": 10, "rotation": math.pi / 6}
    turned = {"type": "rectangle", "label": {"value": "turned"}, "group": "default", **size}
    elements = [
        turned | {"lineWidth": 7, "user": {"reviewed": True}},
        {"type": "point", "center": [1, 2, 0]},
        {"type": "heatmap", "points": [[1, 2, 0, 1]]},
    ]
    content = {"name": "Tangles", "elements": elements}
    record = synced.girder.post("annotation", {"itemId": synced.item}, json=content)
    synced.sync()
    assert synced.objects()["turned"].label == "Tangles"
    synced.in_qupath(turned={"label": "NFT"})
    synced.sync()
    rectangle, point, heatmap = synced.documents()["Tangles"]["annotation"]["elements"]
    assert (rectangle | size, rectangle["group"], rectangle["lineWidth"]) == (rectangle, "NFT", 7)
    assert rectangle["user"]["reviewed"]
    assert ("user" in point, heatmap["type"]) == (False, "heatmap")
    assert AT_REST in synced.sync()
    synced.girder.post(f"annotation/{record['_id']}/copy", {"itemId": synced.item})
    assert "2 added" in synced.sync()
    synced.girder.delete(f"annotation/{record['_id']}")
    synced.sync()
    assert len(synced.image.read().objects) == 21
    assert AT_REST in synced.sync()


def test_what_cannot_be_seen_is_not_deleted(synced, monkeypatch):
    girder, name = synced.girder, f"reader{uuid.uuid4().hex[:8]}"
    user = girder.createUser(name, f"{name}@example.invalid", "A", "Reader", "long enough")
    own = GirderClient(apiUrl=girder.urlBase)
    own.authenticate(name, "long enough")
    admin_key = os.environ["GIRDER_API_KEY"]
    monkeypatch.setenv("GIRDER_API_KEY", own.post("api_key")["key"])
    assert "no folder" in synced.sync(code=2)
    access = json.dumps({"users": [{"id": user["_id"], "level": 0}], "groups": []})
    girder.put(f"folder/{synced.folder['_id']}/access", {"access": access})
    for record in synced.documents().values():
        girder.put(f"annotation/{record['_id']}/access", {"access": '{"users": [], "groups": []}'})
    before = synced.snapshot()
    assert "no longer read the annotations of 19 objects" in synced.sync()
    monkeypatch.setenv("GIRDER_API_KEY", admin_key)
    girder.delete(f"user/{user['_id']}")

    def refuse(*_):
        raise ArchiveError("The archive refused to list.", 500)

    with monkeypatch.context() as patch:
        patch.setattr(Archive, "annotations", refuse)
        assert "refused to list" in synced.sync(code=1)
    aside = synced.image.data_file.rename(synced.project / "aside")
    assert "data.qpdata is missing" in synced.sync(code=1)
    aside.rename(synced.image.data_file)
    assert AT_REST in synced.sync()
    assert synced.image.read().sha256 == before[0]
    assert sum(len(r["annotation"]["elements"]) for r in synced.documents().values()) > 19
    girder.delete(f"item/{synced.item}")
    assert "no longer in the folder" in synced.sync("--upload", code=1)
    assert synced.image.read().sha256 == before[0]


def test_qupath_saving_over_a_sync_deletes_nothing(synced):
    open_in_qupath = synced.image.data_file.read_bytes()
    synced.in_archive(circle={"group": "B"}, **{"point set": {"label": {"value": "new"}}})
    synced.sync()
    synced.image.data_file.write_bytes(open_in_qupath)
    synced.sync()
    assert synced.objects()["circle"].label == synced.elements("circle")[0]["group"] == "B"
    assert "new" in synced.objects()


def test_an_edit_during_the_sync_is_not_overwritten(synced, monkeypatch):
    synced.in_qupath(circle={"label": "A"})
    read = Archive.annotation
    with monkeypatch.context() as patch:
        edit = lambda *call: (read(*call), synced.in_archive(circle={"group": "B"}))[0]  # noqa: E731
        patch.setattr(Archive, "annotation", edit)
        assert "has just edited" in synced.sync(code=1)
    assert "Both versions" in synced.sync()


def test_a_run_that_stops_after_each_write_still_ends(lab, monkeypatch):
    send = GirderClient.sendRestRequest

    def stop_after_writing(self, method, path, *arguments, **options):
        answer = send(self, method, path, *arguments, **options)
        if method != "GET" and path != "api_key/token" and (method, path) not in done:
            done.add((method, path))
            raise KeyboardInterrupt
        return answer

    done, before = set(), fingerprints(lab.objects().values())
    with monkeypatch.context() as patch:
        patch.setattr(GirderClient, "sendRestRequest", stop_after_writing)
        while lab.cli("sync", lab.project, lab.folder["_id"], "--upload")[0] == 130:
            pass
    assert len(done) >= 3
    assert len(list(lab.girder.listItem(lab.folder["_id"]))) == 1
    assert len(lab.girder.get("annotation", {"itemId": lab.item})) == 2
    assert len(lab.elements("circle")) == 1
    assert fingerprints(lab.objects().values()) == before
    assert AT_REST in lab.sync()


def test_many_objects_fill_several_documents(lab, monkeypatch):
    monkeypatch.setattr(archive_side, "OBJECTS_PER_DOCUMENT", 6)
    lab.sync("--upload")
    assert sorted(lab.documents())[:3] == [f"QuPath annotations{n}" for n in ("", " 2", " 3")]
    assert AT_REST in lab.sync()


def test_a_crop_is_shifted_on_the_item(lab):
    with lab.project_record() as record:
        entry, region = record["images"][0], {"x": 10, "y": 20, "width": 240, "height": 230}
        inner = entry["serverBuilder"]
        entry["serverBuilder"] = {"builderType": "cropped", "builder": inner, "region": region}
    lab.sync("--upload")
    assert lab.elements("single point")[0]["center"] == [15.5, 26.25, 0]
    assert AT_REST in lab.sync()


@pytest.mark.skipif(not os.environ.get("PAQUO_QUPATH_DIR"), reason="needs PAQUO_QUPATH_DIR")
def test_a_project_is_created_from_a_folder(synced, tmp_path):
    before, synced.project = synced.objects(), tmp_path / "new"
    synced.girder.addMetadataToItem(synced.item, {"pixel_size_um": 0.4})
    assert "Download ihc.tif" in synced.sync("--dry-run")
    assert not synced.project.exists()
    assert "Downloaded ihc.tif" in synced.sync()
    assert fingerprints(synced.objects().values()) == fingerprints(before.values())
    assert open_project(synced.project).images[0].find_file().is_relative_to(synced.project)
    synced.in_qupath()
    assert synced.image.pixel_size_um == (0.4, 0.4)
    assert AT_REST in synced.sync()


def test_the_projects_pixel_size_goes_with_an_upload(lab):
    def set_pixel_size(mpp):
        with lab.project_record() as record:
            calibration = record["images"][0]["serverBuilder"]["metadata"]["pixelCalibration"]
            calibration["pixelWidth"]["value"] = calibration["pixelHeight"]["value"] = mpp

    set_pixel_size(0.4)
    assert "pixels of" not in lab.sync("--upload")
    assert lab.girder.getItem(lab.item)["meta"] == {"pixel_size_um": 0.4}
    set_pixel_size(0.5)
    assert "0.5 µm in the project, and of 0.4 µm in the archive" in lab.sync()


def test_a_label_without_a_group_is_a_name(synced, draw):
    draw({"_id": synced.item}, "Tangles", ("doubtful", 1, 1, 5, 5))
    synced.sync()
    assert synced.objects()["doubtful"].label == "Tangles"


def test_results_in_another_colour_than_their_class_are_not_edited(synced, tmp_path):
    classes = synced.project / "classifiers/classes.json"
    classes.write_text('{"pathClasses": [{"name": "DAB", "color": -16776961}]}')
    options = (
        "--model",
        "stain",
        "--tissue",
        "none",
        "--force-mpp",
        "0.25",
        "--out",
        tmp_path / "out",
    )
    assert synced.cli("archive", "analyze", synced.folder["_id"], *options)[0] == 0
    synced.sync()
    synced.in_qupath()
    objects = synced.image.read().objects
    results = {item.id for item in objects if model_of(item) == "stain"}
    assert results == unedited_ids(objects) != set()
    assert AT_REST in synced.sync()
