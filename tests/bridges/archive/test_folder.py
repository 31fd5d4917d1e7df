import csv
import json

import onnx
import pytest
import shapely
from distributed import LocalCluster

from qp_tangle import Annotation, Settings
from qp_tangle.analysis import local
from qp_tangle.archive import document
from qp_tangle.archive.client import Archive
from qp_tangle.archive.regions import with_brain_region
from qp_tangle.archive.slides import ArchiveSlide, find_slides, slide_of_file
from qp_tangle.errors import SlideError
from qp_tangle.methods.catalogue import STAIN, Model
from qp_tangle.models.card import METADATA_KEY, Forest
from qp_tangle.models.names import bundled_files
from qp_tangle.slides.slide import open_slide


@pytest.fixture
def analyze(cli, archive, folder, tmp_path):
    def call(*more, out="out"):
        command = "archive", "analyze", folder["path"], "--model", "stain"
        return cli(*command, "--out", tmp_path / out, *more)

    return call


@pytest.fixture
def burden(tmp_path):
    def read(*columns, out="out"):
        with (tmp_path / out / "burden.csv").open(encoding="utf-8") as file:
            return [tuple(map(row.get, columns)) for row in csv.DictReader(file)]

    return read


def sizes(records):
    return [len(record["annotation"]["elements"]) for record in records]


def test_subfolders_metadata_and_a_bad_slide(
    analyze, burden, upload, spotted, stored, girder, tmp_path
):
    (bad := tmp_path / "bad.svs").write_text("not a slide")
    (notes := tmp_path / "notes.txt").write_text("no slide")
    upload(bad, case=1234567890123)
    upload(notes)
    first = upload(spotted(), at="A/tau.tif", case="=7", region="CA1", antibody="AT8")
    upload(spotted(side=200), at="B/../tau.tif", Case="<b>8", donor={"age": 81})
    code, text = analyze()
    assert (code, "Failed: bad.svs is damaged" in text, "2 analysed" in text) == (1, True, True)
    assert burden("folder", "slide", "case", "region", "item_region", "donor.age", "count") == [
        ("", "bad.svs", "1234567890123", "", "", "", ""),
        ("A", "tau.tif", "'=7", "All", "CA1", "", "9"),
        ("B/..", "tau.tif", "<b>8", "All", "", "81", "4"),
    ]
    assert sizes(stored(first)) == [9]
    assert girder.getItem(first["_id"])["meta"]["qp-tangle stain"]["DAB count"] == 9
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert 'href="A/tau.tif/slide.tif.stain.' in page
    assert "&lt;b&gt;8" in page
    assert {path.name for path in (tmp_path / "out").iterdir() if path.is_dir()} == {"A", "B"}


def test_a_rerun_skips_replaces_and_keeps_what_was_edited(
    analyze, burden, upload, spotted, stored, correct, girder
):
    plain, edited, emptied, rescanned = (upload(spotted(f"{n}.tif")) for n in range(4))
    analyze()
    before, table = stored(plain), burden("slide", "count", "density_per_mm2")
    assert "Slides: 4 already done" in analyze(out="elsewhere")[1]
    assert burden("slide", "count", "density_per_mm2", out="elsewhere") == table

    correct(*stored(edited))
    girder.delete(f"annotation/{stored(emptied)[0]['_id']}")
    girder.uploadFileToItem(rescanned["_id"], str(spotted("3.tif", 200)))
    assert "2 analysed, 1 recounted, 1 already done" in analyze()[1]
    assert stored(plain) == before
    assert [sizes(stored(item)) for item in (edited, emptied, rescanned)] == [[8], [9], [4]]

    analyze("--threshold", "2")
    assert [sizes(stored(item)) for item in (plain, edited)] == [[0], [0]]
    assert stored(plain, maps=True) == []


def test_a_correction_that_was_uploaded_anew_is_kept(analyze, upload, spotted, stored, girder):
    item = upload(spotted())
    analyze()
    copy = stored(item)[0]["annotation"]
    copy["elements"][0]["group"] = "Pigment"
    girder.post("annotation", {"itemId": item["_id"]}, json=copy)
    analyze("--redo")
    assert [sorted(record["groups"]) for record in stored(item)] == [["DAB", "Pigment"]]
    assert sizes(stored(item)) == [9]


@pytest.mark.parametrize("step", ["create_annotation", "delete_annotation", "set_metadata"])
def test_a_run_killed_while_storing_is_completed(
    analyze, upload, spotted, stored, monkeypatch, step
):
    item, act = upload(spotted()), getattr(Archive, step)
    analyze()

    def die(*arguments):
        act(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Archive, step, die)
        analyze("--threshold", "0.3")
    assert analyze()[0] == 0
    (objects,), (density,) = stored(item), stored(item, maps=True)
    assert document.mark(objects)["settings"]["threshold"] is None
    assert document.mark(objects)["result"] == document.mark(density)["result"]


def test_a_large_result_comes_in_parts(analyze, upload, spotted, stored, girder, monkeypatch):
    monkeypatch.setattr(document, "_MAX_BYTES", 2500)
    item = upload(spotted())
    analyze()
    first, *others = stored(item)
    assert first["annotation"]["name"] == f"qp-tangle stain (1 of {len(others) + 1})"
    girder.delete(f"annotation/{others[0]['_id']}")
    assert "already done" not in analyze()[1]
    assert sum(sizes(stored(item))) == 9


def test_each_slides_own_regions(analyze, burden, upload, spotted, draw):
    item, _ = upload(spotted("a.tif")), upload(spotted("b.tif"))
    draw(item, "Regions", ("CA1", 0, 0, 200, 200), ("Fold", 0, 0, 100, 100))
    draw(item, "Notes", ("Look here", 200, 200, 100, 100))
    code, text = analyze("--regions", "regions")
    assert (code, "b.tif has no annotation named regions" in text) == (1, True)
    assert burden("region", "count")[:2] == [("All", "3"), ("CA1", "3")]
    assert "a.tif has no annotation named Nots" in analyze("--regions", "Regions, Nots")[1]
    draw(item, "Regions", ("CA2", 200, 0, 100, 100))
    analyze("--regions", "regions")
    assert burden("region", "count")[:3] == [("All", "4"), ("CA1", "3"), ("CA2", "1")]


def test_a_model_outlines_the_regions_as_it_does_on_disk(
    analyze, burden, upload, clicked, cli, tmp_path
):
    graph = onnx.load(bundled_files()["tangles"])
    (card,) = (entry for entry in graph.metadata_props if entry.key == METADATA_KEY)
    card.value = json.dumps(json.loads(card.value) | {"kind": "regions", "classes": ["Patch"]})
    onnx.save(graph, model := tmp_path / "patches.onnx")
    upload(slide := clicked[0] / "case0.tif")
    cli("analyze", slide, "--model", "stain", "--regions", model, "--out", tmp_path / "disk")
    assert analyze("--regions", model)[0] == 0
    columns = "region", "count", "tissue_area_mm2"
    assert burden(*columns) == burden(*columns, out="disk")
    assert burden("region") == [("All",), ("Patch",)]
    assert "1 already done" in analyze("--regions", model)[1]


@pytest.mark.parametrize(("room", "most"), [(1.5, 1), (9, 2)])
def test_the_cache_is_bounded(analyze, upload, spotted, monkeypatch, tmp_path, room, most):
    (size,) = {upload(spotted(f"{n}.tif"))["size"] for n in range(3)}
    fetch, held = ArchiveSlide.fetch, []

    def watched(*arguments):
        path = fetch(*arguments)
        held.append(len(list(path.parents[1].iterdir())))
        return path

    monkeypatch.setattr(ArchiveSlide, "fetch", watched)
    monkeypatch.setattr(local, "_FIELD_BYTES", 0)  # as for whole slides
    assert "Raise --cache-gb" in analyze("--cache-gb", size / 2e9)[1]
    assert analyze("--cache-gb", room * size / 1e9)[0] == 0
    assert max(held) == most


def test_a_classifier_takes_the_brain_region_from_the_metadata(archive, folder, upload, spotted):
    forests = tuple(Forest(region=name, classes=("DAB",)) for name in ("Cortex", "Putamen"))
    model = Model(STAIN.model_copy(update={"kind": "classifier", "forests": forests}), "")
    upload(spotted(), at="a.tif", Region="Putamen")
    upload(spotted(), at="b.tif", region="Spleen")
    known, unknown = find_slides(archive, folder)
    named = [Annotation(shapely.box(0, 0, 9, 9), "Cortex")]
    assert with_brain_region(Settings(), known, model, []).region == "Putamen"
    assert with_brain_region(Settings(), known, model, named).region is None
    assert with_brain_region(Settings(region="cortex"), known, model, []).region == "cortex"
    with pytest.raises(SlideError, match="Spleen"):
        with_brain_region(Settings(), unknown, model, [])


def test_a_key_that_cannot_write_fails_before_any_analysis(
    analyze, upload, spotted, girder, monkeypatch, tmp_path
):
    upload(spotted())
    key = girder.post("api_key", {"name": "Reading", "scope": '["core.data.read"]'})
    monkeypatch.setenv("GIRDER_API_KEY", key["key"])
    code, text = analyze()
    girder.delete(f"api_key/{key['_id']}")
    assert (code, "may not write" in text) == (1, True)
    assert not (tmp_path / "out/slide.tif").exists()


def test_a_cluster_gives_the_same(analyze, burden, upload, spotted, stored):
    items = [upload(spotted(f"{side}.tif", side)) for side in (200, 300)]
    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        assert analyze("--scheduler", cluster.scheduler_address)[0] == 0
    assert burden("count") == [("4",), ("9",)]
    assert [sizes(stored(item)) for item in items] == [[4], [9]]


def test_dicom_in_one_item_or_in_many(archive, folder, upload, data, tmp_path):
    boxes = sorted((data / "formats/slides/dicom-boxes").iterdir())
    upload(*boxes, at="one item")
    for path in [*boxes, data / "formats/slides/dicom-sm/sm_image.dcm"]:
        upload(path, at=f"apart/{path.name}")
    slides = find_slides(archive, folder)
    assert [len(slide.companions) for slide in slides] == [1, 1, 0]
    for number, slide in enumerate(slides[:2]):
        assert slide_of_file(archive, slide.companions[0]["_id"]).identity == slide.identity
        with open_slide(slide.fetch(tmp_path / str(number))) as opened:
            assert opened.width == 16


@pytest.mark.parametrize("layout", ["one item", "as on disk"])
def test_mrxs_gets_its_folder(archive, folder, upload, data, tmp_path, layout):
    path = data / "formats/slides/mrxs-incomplete/Mirax2-Fluorescence-2.mrxs"
    parts = [path.with_suffix("") / name for name in ("Slidedat.ini", "Data0000.dat")]
    upload(path, *parts * (layout == "one item"))
    for part in parts * (layout == "as on disk"):
        upload(part, at=f"{path.stem}/{part.name}")
    (slide,) = find_slides(archive, folder)
    with pytest.raises(SlideError, match=r"parts missing: Data0001\.dat"):
        open_slide(slide.fetch(tmp_path))
