"""The same corrections on disk, in the archive and in a project give the same figures.

The archive is real. Without PAQUO_QUPATH_DIR, a stand-in writes the project's data files.
"""

import csv
import os
import shutil
from dataclasses import replace
from pathlib import Path

import orjson
import pytest
import shapely
import tifffile

from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.annotations import archive_json
from qp_tangle.annotations.identity import sealed
from qp_tangle.annotations.project import open_project
from qp_tangle.archive.client import Archive as Client
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.methods.catalogue import METHODS
from qp_tangle.qupath.changes import Changes
from qp_tangle.qupath.writer import Writer
from qp_tangle.recounting import recount

STORED = Path(__file__).parents[1] / "stored/0.3.0"
MODEL = STORED / "segmenter.onnx"


class Disk:
    def __init__(self, request, slide, out):
        self.command, self.place, self.folder = ("analyze", slide), (out,), out / slide.name

    def shapes(self):
        return read_annotations(self.folder / "objects.geojson")

    def correct(self, gone, new):
        left = [item for item in self.shapes() if item.id not in gone]
        write_annotations(self.folder / "objects.geojson", left + new)

    def exclude(self, area):
        write_annotations(self.folder / "regions.geojson", [area])


class Archive:
    def __init__(self, request, slide, out):
        request.getfixturevalue("archive")
        upload, self.girder, self.stored = map(
            request.getfixturevalue, ("upload", "girder", "stored")
        )
        self.slide, self.item = slide, upload(slide)
        self.command = "archive", "analyze", self.item["folderId"]
        self.place = self.item["folderId"], "--out", out

    def results(self):
        return [a for a in self.stored(self.item) if a["annotation"]["name"] != "Folds"]

    def shapes(self):
        return archive_json.read(self.results(), self.slide)

    def correct(self, gone, new):
        (record,) = self.results()
        left = [e for e in record["annotation"]["elements"] if e["user"].get("uuid") not in gone]
        edited = record["annotation"] | {"elements": left + self._elements(new)}
        self.girder.put(f"annotation/{record['_id']}", json=edited)

    def exclude(self, area):
        content = {"name": "Folds", "elements": self._elements([area])}
        self.girder.post("annotation", {"itemId": self.item["_id"]}, json=content)

    def _elements(self, items):
        elements = list(archive_json.elements(items))
        return orjson.loads(orjson.dumps(elements, option=archive_json.WITH_ARRAYS))


class QuPath:
    def __init__(self, request, slide, out):
        self.project = request.getfixturevalue("new_project")((slide.name, slide, []))
        self.command, self.place = ("qupath", "analyze", self.project), (self.project, "--out", out)

    def shapes(self):
        objects = open_project(self.project).images[0].read().objects
        return [item for item in objects if item.label != "Fold"]

    def correct(self, gone, new):
        image = open_project(self.project).images[0]
        with Writer(self.project) as writer:
            writer.write(image, image.read(), Changes(new, frozenset(gone)))

    def exclude(self, area):
        self.correct((), [area])


@pytest.fixture
def slide(write_slide):
    return write_slide(tifffile.imread(STORED / "slide.tif"), 0.5, "in/case.tif", tile=None)


@pytest.fixture(params=[Disk, Archive, QuPath])
def backend(request, slide, tmp_path):
    return request.param(request, slide, tmp_path / "out")


@pytest.fixture
def run(cli, backend, tmp_path):
    """Analyse, or with `recount=True` recount. Returns what was printed, and the table's row."""

    def call(*options, recount=False):
        shared = "--model", MODEL, "--tissue", "none", "--out", tmp_path / "out"
        command = ("recount", *backend.place) if recount else (*backend.command, *shared)
        code, text = cli(*command, *options)
        assert code == 0, text
        with (tmp_path / "out/burden.csv").open(encoding="utf-8") as file:
            return text, next(csv.DictReader(file))

    return call


def from_the_left(shapes):
    return sorted(shapes, key=lambda item: item.geometry.centroid.x)


def test_corrections_count_and_outlast_a_rerun(backend, run, monkeypatch):
    found = int(run()[1]["count"])
    first, deleted, clicked, reshaped, *_ = from_the_left(backend.shapes())
    click = Annotation(clicked.geometry.representative_point(), clicked.label)
    smaller = replace(reshaped, geometry=reshaped.geometry.centroid.buffer(8, quad_segs=2))
    backend.correct({deleted.id, clicked.id, reshaped.id}, [click, smaller])

    with monkeypatch.context() as patch:
        patch.setattr(METHODS["segmenter"], "find", None)
        text, row = run(recount=True)
        assert "1 recounted" in text and "1 deleted, 2 changed" in text
        assert (int(row["count"]), int(row["model_count"])) == (found - 1, found)
        assert row["area_percent"] != row["model_area_percent"]
        assert "1 already done" in run(recount=True)[0]
        assert "1 already done" in run()[0]

        backend.correct({first.id}, [])
        text, row = run()
        assert ("1 recounted" in text, int(row["count"])) == (True, found - 2)

    assert int(run("--threshold", 0.999)[1]["count"]) == 2
    assert run()[1] == row
    shapes = backend.shapes()
    assert len(shapes) == found - 2
    assert [item.geometry.geom_type for item in shapes].count("Point") == 1


def test_a_new_exclusion_is_recounted_as_an_analysis_would_count_it(backend, run, monkeypatch):
    before = run()[1]
    backend.exclude(Annotation(shapely.box(0, 0, 256, 512), "Fold"))
    with monkeypatch.context() as patch:
        patch.setattr(METHODS["segmenter"], "find", None)
        recounted = run(recount=True)[1]
        assert "1 already done" in run()[0]
    analysed = run("--redo")[1]
    assert 0 < int(recounted["count"]) == len(backend.shapes()) < int(before["count"])
    assert recounted | {"corrected": ""} == analysed | {"corrected": ""}


@pytest.mark.parametrize("backend", [Archive], indirect=True)
def test_the_task_updates_the_same_annotation_and_the_metadata(backend, slide, call, girder):
    options = {"modelFile": MODEL, "tissue": "none", "regions": "0, 0, 400, 512"}
    assert call("FindLesions", slide, backend.item, **options)[0] == 0
    assert "has not been changed" in call("Recount", slide, backend.item)[1]
    (before,), shapes = backend.results(), backend.shapes()
    backend.correct({shapes[0].id}, [Annotation(shapely.Point(5, 5), "Note")])
    note = backend.results()[0]["annotation"]["elements"][-1]

    code, log = call("Recount", slide, backend.item)
    assert (code, f"now has {len(shapes) - 1} NFT" in log) == (0, True), log
    call("FindLesions", slide, backend.item, **options)
    (after,) = backend.results()
    assert (after["_id"], after["_elementCount"]) == (before["_id"], len(shapes))
    assert note in after["annotation"]["elements"]
    metadata = girder.getItem(backend.item["_id"])["meta"]
    row = metadata[after["annotation"]["name"]]["burden"][0]
    assert (row["count"], row["model_count"]) == (len(shapes) - 1, len(shapes))
    assert "1 deleted" in metadata.values()


@pytest.mark.parametrize("backend", [Archive], indirect=True)
def test_an_edit_during_a_run_is_not_overwritten(backend, run, monkeypatch):
    run()
    first, second, *others = backend.shapes()
    backend.correct({first.id}, [])
    download = Client.download
    with monkeypatch.context() as patch:
        patch.setattr(
            Client, "download", lambda *a: download(*a) or backend.correct({second.id}, [])
        )
        failures = recount(backend.item["folderId"]).failures
    assert "was edited meanwhile" in failures["case.tif"]
    assert int(run(recount=True)[1]["count"]) == len(others)


@pytest.mark.parametrize("backend", [QuPath], indirect=True)
def test_deleted_detections_come_back_only_when_asked_for(backend, run):
    found = run()[1]["count"]
    backend.correct({item.id for item in backend.shapes()}, [])
    text, row = run()
    assert (row["count"], backend.shapes(), "with --restore" in text) == ("0", [], True)
    assert run("--restore")[1]["count"] == found == str(len(backend.shapes()))


@pytest.mark.parametrize("backend", [Disk], indirect=True)
def test_an_imported_result_keeps_its_corrections_and_is_a_label(
    backend, run, slide, cli, request, tmp_path
):
    found = int(run()[1]["count"])
    first, second, third, *_ = from_the_left(backend.shapes())
    click = Annotation(second.geometry.representative_point(), "NFT")
    backend.correct({first.id, second.id}, [click])
    run(recount=True)
    viewer = QuPath(request, slide, tmp_path / "out")
    for _ in range(2):
        code, text = cli("qupath", "import", viewer.project, tmp_path / "out")
        assert (code, "Warning" in text, len(viewer.shapes())) == (0, False, found - 1), text

    viewer.correct({third.id}, [])
    text = cli("recount", *viewer.place)[1]
    assert "2 deleted, 1 changed" in text, text
    (labelled,) = load_dataset(viewer.project, viewer.project).slides
    assert len(labelled.targets) == found - 2


@pytest.mark.skipif("PAQUO_QUPATH_DIR" in os.environ, reason="QuPath's core cannot open this TIFF")
def test_what_was_deleted_from_a_result_of_0_3_0_stays_deleted(new_project, cli, tmp_path):
    out = shutil.copytree(STORED / "results/segmenter", tmp_path / "out")
    left = read_annotations(out / "slide.tif/objects.geojson")[1:]
    image = "slide.tif", STORED / "slide.tif", sealed(left, "segmenter", [""] * len(left))
    project = new_project(image)
    text = cli("qupath", "analyze", project, "--model", MODEL, "--tissue", "none", "--out", out)[1]
    assert "is corrected: 1 deleted." in text, text
    assert len(open_project(project).images[0].read().objects) == len(left)
