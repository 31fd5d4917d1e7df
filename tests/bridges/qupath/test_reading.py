import json
import shutil

import numpy as np
import pytest
import shapely
import tifffile

from qp_tangle import open_slide, read_annotations
from qp_tangle.annotations import project as projects
from qp_tangle.annotations.annotation import Annotation, Frame, stable_id
from qp_tangle.annotations.identity import sealed
from qp_tangle.annotations.pairing import AnnotationSource
from qp_tangle.annotations.project import open_project
from qp_tangle.errors import InputError, SlideError
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.qupath.encoding import encode
from qp_tangle.settings import Settings
from qp_tangle.slides.discovery import find_slides, fingerprint
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.raster import Pyramid, Raster

DEFAULT_DAB, OTHER_DAB = b"0.26916687 0.56824117 0.77759319", b"0.40000000 0.60000000 0.69282032"


def cropped(x, y, width, height):
    def change(entry):
        region = {"x": x, "y": y, "width": width, "height": height, "z": 0, "t": 0}
        inner = entry["serverBuilder"]
        entry["serverBuilder"] = {"builderType": "cropped", "builder": inner, "region": region}

    return change


def with_other_stains(project):
    path = project / "data/1/data.qpdata"
    path.write_bytes(path.read_bytes().replace(DEFAULT_DAB, OTHER_DAB))


def test_a_project_is_slides_and_regions(example, edit_entry, cli, tmp_path):
    project, size = example(), {"value": 0.4, "unit": "µm"}
    calibration = {"pixelCalibration": {"pixelWidth": size, "pixelHeight": size}}
    edit_entry(project, lambda entry: entry["serverBuilder"]["metadata"].update(calibration))
    with_other_stains(project)
    command = "analyze", project, "--regions", project, "--model", "stain", "--out", tmp_path / "o"
    for _ in range(2):  # the second run finds it done
        code, printed = cli(*command)
        assert code == 1
        assert "Failed: stack.tif" in printed
    summary = json.loads((tmp_path / "o/ihc.tif/summary.json").read_bytes())
    assert summary["slide"]["mpp"] == 0.4
    assert summary["provenance"]["settings"]["dab"] == [0.4, 0.6, 0.69282032]
    assert {"outer region", "inner region"} < {row["region"] for row in summary["regions"]}


def test_given_stains_beat_the_projects(example):
    with_other_stains(project := example())
    image = project / "project.qpproj/ihc.tif"
    assert with_own_stains(Settings(), image).dab[0] == 0.4
    assert with_own_stains(Settings(dab=Settings().dab), image).dab == Settings().dab


def test_a_project_is_slides_and_labels_without_the_models_own_finds(example):
    project, square = example(), shapely.Point(60, 60).buffer(12)
    found = [Annotation(square, "NFT", id=stable_id(bytes(n)), kind="detection") for n in range(2)]
    untouched, corrected = sealed(found, "model", ["", ""])
    corrected = Annotation(square.buffer(3), "NFT", "", corrected.id, metadata=corrected.metadata)
    (project / "data/1/data.qpdata").write_bytes(encode([untouched, corrected], {}))
    (project / "data/2/data.qpdata").unlink()
    (slide,) = load_dataset([project], project).slides
    assert [item.id for item in slide.annotations] == [corrected.id]
    assert (slide.path.name, slide.mpp, len(slide.targets)) == ("ihc.tif", 0.25, 1)


def test_a_crop_is_its_own_slide_and_shifts_regions_on_the_file(example, edit_entry):
    project = example()
    edit_entry(project, cropped(30, 50, 200, 100))
    file = project.parent / "images/ihc.tif"
    with open_slide(project / "project.qpproj/ihc.tif") as slide:
        assert np.array_equal(slide.reduced(1).read_all(), tifffile.imread(file)[50:150, 30:230])
        assert AnnotationSource(project).read("ihc.tif", slide.frame)[0].geometry.x == 5.5
    point = AnnotationSource(project).read("IHC.tif", Frame((256, 256)))[0].geometry
    assert (point.x, point.y) == (35.5, 56.25)


def test_an_uncropped_scan_is_shifted_by_its_bounds(example, edit_entry, tmp_path):
    """A Leica SCN file, made here, whose scanned part lies within a larger slide."""
    pixels = np.random.default_rng(0).integers(0, 255, (256, 512, 3), np.uint8)
    description = """<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="1000000" sizeY="500000"><image>
    <pixels sizeX="512" sizeY="256"><dimension sizeX="512" sizeY="256" r="0" ifd="0"/></pixels>
    <view sizeX="256000" sizeY="128000" offsetX="150000" offsetY="100000"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><illuminationSource>brightfield</illuminationSource>
    </illuminationSettings></scanSettings></image></collection></scn>"""
    file, project = tmp_path / "ihc.scn", example()
    tifffile.imwrite(file, pixels, tile=(128, 128), description=description, metadata=None)

    def uncropped(entry):
        entry["serverBuilder"].update(uri=file.as_uri(), args=["--no-crop"])
        entry["serverBuilder"]["metadata"].update(width=2000, height=1000)

    edit_entry(project, uncropped)
    with open_slide(project / "project.qpproj/ihc.tif") as view, open_slide(file) as slide:
        assert (view.width, slide.width) == (2000, 512)
        assert np.array_equal(view.reduced(1).read(300, 200, 512, 256), pixels)
        point = AnnotationSource(project).read(slide.name, slide.frame)[0].geometry
    assert (point.x, point.y) == (5.5 - 300, 6.25 - 200)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda builder: builder["metadata"].update(width=300), "300 by 256 px in the project"),
        (lambda builder: builder.update(args=["--series", "2"]), "no scan of tissue"),
        (lambda builder: builder.update(builder=dict(builder), builderType="rotated"), "rotated"),
    ],
)
def test_other_pixels_than_the_files_are_refused(example, edit_entry, change, cause):
    edit_entry(project := example(), lambda entry: change(entry["serverBuilder"]))
    with pytest.raises(SlideError, match=cause):
        open_slide(project / "project.qpproj/ihc.tif")


def test_moved_images_are_found_or_relinked(example, cli, write_slide, tmp_path):
    project = example()
    image, far = project / "project.qpproj/ihc.tif", tmp_path / "disk/2026"
    shutil.move(project.parent / "images", project / "scans")
    assert cli("info", image)[0] == 0
    shutil.move(project / "scans", far)
    assert "qupath relink" in cli("info", image)[1]
    write_slide(np.zeros((64, 64, 3), np.uint8), name="wrong/ihc.tif")
    assert "256 by 256 px in the project" in cli("qupath", "relink", project, tmp_path / "wrong")[1]
    assert "could be" in cli("qupath", "relink", project, tmp_path)[1]
    cli("qupath", "relink", project, tmp_path / "disk")
    assert open_project(project).images[0].uri == (far / "ihc.tif").as_uri()
    assert cli("info", image)[0] == 0
    assert list((project / "qp-tangle/backups").glob("*project.qpproj"))


def test_a_project_from_windows_is_relinked(example):
    file = example() / "project.qpproj"
    text = file.read_text("utf-8").replace("file:///srv/", "file:/srv/")
    file.write_text(text.replace("file:/srv/qupath-example", "file:/D:/My%20study"), "utf-8")
    assert open_project(file).images[0].find_file() == file.parents[1] / "images/ihc.tif"


def test_names_are_made_unique_and_stay_in_the_folder(example, edit_entry, cli, tmp_path):
    project = example()
    for name, files in [
        ("STACK.tif", {"1 STACK.tif.geojson", "2 stack.tif.geojson"}),
        ("../a: b", {"_._a_ b.geojson", "stack.tif.geojson"}),
    ]:
        edit_entry(project, lambda entry, name=name: entry.update(imageName=name))
        cli("qupath", "export", project, "--out", out := tmp_path / str(len(name)))
        assert {path.name for path in out.iterdir()} == files
    assert open_project(project).named("../a: b").number == 1


def test_one_damaged_image_fails_alone(example, cli, tmp_path):
    (example() / "data/1/data.qpdata").write_bytes(b"nothing")
    code, printed = cli("qupath", "export", tmp_path / "example/project", "--out", tmp_path / "o")
    assert (code, "not a Java stream" in printed) == (1, True)
    assert len(read_annotations(tmp_path / "o/stack.tif.geojson")) == 5


@pytest.mark.parametrize(
    "text", ["", "[]", '{"a": 1}', '{"images": [{}]}', '{"images": [{"ent'], ids=len
)
def test_a_damaged_project_is_named(tmp_path, text):
    (tmp_path / "a.qpproj").write_text(text)
    with pytest.raises(InputError, match=r"a\.qpproj is not a QuPath project"):
        projects.open_project(tmp_path)


def test_thumbnails_are_no_slides(example):
    assert [path.name for path in find_slides([example().parent])] == ["ihc.tif", "stack.tif"]


def test_an_export_replaces_no_file(example, cli, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "stack.tif.geojson").write_text("corrected by hand")
    code, printed = cli("qupath", "export", example(), "--out", out)
    assert (code, "stack.tif.geojson exists" in printed) == (2, True)
    assert [file.read_text() for file in out.iterdir()] == ["corrected by hand"]


@pytest.mark.parametrize("padding_px", [0, 20])
def test_each_scene_is_an_image_with_its_own_pixels(scenes_project, data, padding_px):
    with open_slide(data / "cases/overlapping-scenes.czi") as whole:
        expected = [Raster(Pyramid(s.levels), 1, 1).read_all() for s in whole.scenes]
    images = open_project(scenes_project(padding_px)).images
    for image, pixels in zip(images, expected, strict=True):
        with open_slide(image.path) as slide:
            assert (slide.width, slide.height) == image.size_px
            assert np.array_equal(slide.reduced(1).read(0, 0, 1536, 1536), pixels)
    assert fingerprint(images[0].path) != fingerprint(images[1].path)


def test_a_scene_of_another_size_is_refused(scenes_project):
    with pytest.raises(SlideError, match="1836 by 1536 px in the project"):
        open_slide(open_project(scenes_project(300)).images[1].path)
