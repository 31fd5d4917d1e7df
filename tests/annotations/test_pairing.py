import zipfile

import pytest

from qp_tangle import Frame
from qp_tangle.annotations.pairing import AnnotationSource, image_name
from qp_tangle.errors import AnnotationError


@pytest.fixture
def rows_for(tmp_path):
    """The numbers of the rows that a slide gets, from a table with a row for each image."""

    def read(slide, *images, run=()):
        rows = "".join(f"{number},0,{image}\n" for number, image in enumerate(images))
        (table := tmp_path / "points.csv").write_text("x,y,image\n" + rows)
        path = tmp_path / slide
        found = AnnotationSource(table, run).read(path.name, Frame(path=path))
        return found and [item.geometry.x for item in found]

    return read


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (["donor1/AT8.tif", "donor2/AT8.tif"], [0]),
        (["D:\\old\\Donor2\\at8.tif", "D:\\old\\Donor1\\at8.tif"], [1]),
        (["donor2/AT8", "./donor1/AT8"], [1]),
        (["AT8.tif", "donor2/AT8.tif"], [0]),
        (["D:\\scans\\AT8.tif", "D:\\scans\\4G8.tif"], [0]),
        (["donor2/AT8.tif"], None),
        (["Smith/AT8.tif", "donor1/4G8.tif"], None),
        (["Smith/AT8.tif", "Smith/4G8.tif", "Jones/4G8.tif"], None),
    ],
)
def test_a_tables_folders_tell_slides_apart(rows_for, images, expected):
    assert rows_for("donor1/AT8.tif", *images) == expected


def test_a_row_for_a_slide_in_the_next_folder_is_not_taken(rows_for, tmp_path):
    for donor in ("Smith", "Jones"):
        (tmp_path / donor).mkdir()
        (tmp_path / donor / "AT8.tif").touch()
    assert rows_for("Jones/AT8.tif", "Smith/AT8.tif") is None


def test_a_slide_that_two_rows_fit_equally_is_refused(rows_for):
    with pytest.raises(AnnotationError, match="could be either"):
        rows_for("copies/AT8.tif", "donor1/AT8.tif", "donor2/AT8.tif")


def test_a_name_without_its_format_serves_one_slide(rows_for, tmp_path):
    run = ["case1.tif", "case1.tiff"]
    with pytest.raises(AnnotationError, match="fits both"):
        rows_for("case1.tif", "case1", run=run)
    assert rows_for("case1.tif", "case1", "case1.tiff", run=run) == [0]
    (tmp_path / "case1.geojson").touch()
    with pytest.raises(AnnotationError, match="fits both"):
        AnnotationSource(tmp_path, run).read("case1.tiff", Frame())


@pytest.mark.parametrize(
    "ending",
    [".annotations", ".geojson.gz", ".geojson.zip", "_RoiSet.zip", "___objects.json", ".ome.xml"],
)
def test_the_image_that_a_file_is_named_after(tmp_path, ending):
    assert image_name(tmp_path / f"case 1.2{ending}") == "case 1.2"


def test_a_zipped_slide_is_no_annotation_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "case1.zip", "w") as archive:
        archive.writestr("case1.mrxs", "")
    assert AnnotationSource(tmp_path).files == []
