import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, write_annotations
from qp_tangle.errors import InputError
from qp_tangle.geometry.shapes import rectangle
from qp_tangle.labels.cases import Case, read_cases
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.progress import silent
from qp_tangle.settings import LabelSettings
from qp_tangle.training.tiles.patches import IGNORED, cut_patches


@pytest.fixture
def load(write_slide, tmp_path):
    pixels = np.full((800, 800, 3), 225, np.uint8)
    pixels[395:405, 395:405] = pixels[20:30, 20:30] = (120, 70, 40)

    def call(annotations, mpp=1, **settings):
        write_annotations(tmp_path / "labels.geojson", annotations)
        return load_dataset(
            [write_slide(pixels, mpp)], tmp_path / "labels.geojson", LabelSettings(**settings)
        )

    return call


def test_only_pixels_in_a_rotated_region_count(load, tmp_path, caplog):
    region = Annotation(rectangle(400, 400, 500, 300, 35))
    hole = Annotation(shapely.box(450, 450, 500, 500), "Exclude")
    dataset = load([region, hole, Annotation(shapely.MultiPoint([(400, 400), (25, 25)]))])
    assert dataset.classes == ("NFT",)
    assert "1 labels lie off the slide or outside every region" in caplog.text
    (patch,) = cut_patches(dataset.slides, dataset.classes, 1, tmp_path, silent)
    labels = patch.load()[..., 3]
    assert (labels != IGNORED).sum() == pytest.approx(500 * 300 - 2500, rel=0.002)
    assert (labels == 1).sum() == pytest.approx(100, rel=0.1)
    assert (patch.load()[labels == 1, 0] == 136).all()  # 120, white-balanced


def test_outlines_and_named_regions_are_told_apart(load):
    outline = Annotation(shapely.Point(400, 400).buffer(7), "Tau: NFT")
    dataset = load(
        [Annotation(shapely.box(100, 100, 700, 700), "Grey matter"), outline], classes=["nft"]
    )
    (slide,) = dataset.slides
    assert [name for name, _ in slide.regions] == ["Grey matter 1"]
    assert [(t.label, round(t.outline.area)) for t in slide.targets] == [("nft", 154)]


def test_a_whole_slide_needs_a_region(load):
    with pytest.raises(InputError, match="no region"):
        load([Annotation(shapely.Point(400, 400))], mpp=4)


def test_labels_that_all_lie_off_the_slide_do_not_make_it_background(load):
    with pytest.raises(InputError, match="lie off it"):
        load([Annotation(shapely.Point(4000, 400))])


def test_an_unknown_class_lists_the_known(load):
    with pytest.raises(InputError, match=r"no plaque\. Their classes are: NFT"):
        load([Annotation(shapely.Point(400, 400), "NFT")], classes=["plaque"])


def test_a_case_sheet_as_people_type_it(tmp_path):
    (sheet := tmp_path / "cases.csv").write_text(
        "Our cohort\nSlide;Case ID;Split\nA.svs;P1;Test\nb;p1 ;test\n"
    )
    assert read_cases(sheet, ["a.SVS", "b.ndpi"]) == dict.fromkeys(
        ["a.SVS", "b.ndpi"], Case("p1", "test")
    )
    with pytest.raises(InputError, match=r"does not list c\.svs"):
        read_cases(sheet, ["c.svs"])


@pytest.mark.parametrize("region_class", ["", "NFT", "Grey matter"])
@pytest.mark.parametrize("radius", [0, 7])
def test_a_small_region_is_known_by_the_marks_in_it(load, region_class, radius):
    points = shapely.points([(400, 400), (380, 420), (450, 350)])
    marks = [Annotation(point.buffer(radius) if radius else point, "NFT") for point in points]
    dataset = load([Annotation(shapely.box(300, 300, 510, 510), region_class), *marks])
    assert (dataset.classes, dataset.slides[0].searched.area, len(dataset.slides[0].targets)) == (
        ("NFT",),
        210**2,
        3,
    )


def test_one_large_box_among_small_ones_is_an_object(load):
    boxes = [
        Annotation(shapely.box(x, 100, x + side, 100 + side))
        for x, side in [(0, 40), (100, 50), (300, 130)]
    ]
    (slide,) = load(boxes).slides
    assert (slide.searched.area, len(slide.targets)) == (800**2, 3)


def test_clicks_without_a_class_join_the_only_class(load):
    (slide,) = load(
        [Annotation(shapely.Point(400, 400), "NFT"), Annotation(shapely.Point(25, 25))]
    ).slides
    assert [target.label for target in slide.targets] == ["NFT", "NFT"]


def test_the_same_clicks_in_two_formats_count_once(write_slide, tmp_path):
    for suffix in (".csv", ".geojson"):
        write_annotations(
            tmp_path / "labels" / f"slide{suffix}", [Annotation(shapely.Point(40.123, 40), "NFT")]
        )
    dataset = load_dataset([write_slide(np.full((99, 99, 3), 200, np.uint8))], tmp_path / "labels")
    assert len(dataset.slides[0].targets) == 1


def test_rows_of_unknown_images_are_reported(write_slide, tmp_path, caplog):
    (table := tmp_path / "clicks.csv").write_text("image,x,y\nslide.tif,5,5\nslid.tif,6,6\n,7,7\n")
    load_dataset([write_slide(np.full((99, 99, 3), 200, np.uint8))], table)
    assert "2 rows name none of these slides" in caplog.text


def test_a_region_that_crosses_itself_keeps_both_loops(write_slide, tmp_path):
    ring = "[[0, 0], [400, 400], [400, 0], [0, 400], [0, 0]]"
    (labels := tmp_path / "labels.geojson").write_text(
        f'{{"type": "Feature", "geometry": {{"type": "Polygon", "coordinates": [{ring}]}},'
        '"properties": {"classification": {"name": "Region"}}}'
    )
    (slide,) = load_dataset(write_slide(np.full((800, 800, 3), 200, np.uint8)), labels).slides
    assert slide.searched.area == 400**2 / 2


def test_overlapping_regions_share_no_area(load):
    boxes = [Annotation(shapely.box(x, 0, x + 300, 300), "Region") for x in (0, 200, 100, 900)]
    (slide,) = load(boxes).slides
    assert [(name, area.area) for name, area in slide.regions] == [
        ("Region 1", 300 * 300),
        ("Region 2", 200 * 300),
    ]


@pytest.mark.parametrize(("x", "warns"), [(400, False), (600, True)])
def test_outlines_on_glass_are_noticed(load, caplog, x, warns):
    region = Annotation(shapely.box(0, 0, 800, 800), "Region")
    load([region, Annotation(shapely.Point(x, 400).buffer(5), "NFT")], mpp=3)
    assert ("lie on no stain" in caplog.text) == warns


def test_one_file_does_not_label_two_slides(write_slide, tmp_path):
    slides = [write_slide(np.full((99, 99, 3), 200, np.uint8), name=n) for n in ("a.tif", "a.tiff")]
    write_annotations(tmp_path / "labels/a.geojson", [Annotation(shapely.Point(40, 40))])
    with pytest.raises(InputError, match=r"the name a fits both a\.tif and a\.tiff"):
        load_dataset(slides, tmp_path / "labels")


def test_classes_beyond_the_limit_are_refused(load):
    with pytest.raises(InputError, match="101 classes"):
        load([Annotation(shapely.Point(n, 9), f"Tangle {n}") for n in range(101)])


def test_the_images_of_a_qupath_project_can_be_cut_for_training(data, tmp_path):
    project = data / "qupath/generated/v0.4.3/qupath-example/project"
    write_annotations(tmp_path / "ihc.geojson", [Annotation(shapely.Point(60, 60).buffer(9), "A")])
    dataset = load_dataset(project / "project.qpproj/ihc.tif", tmp_path / "ihc.geojson")
    (patch,) = cut_patches(dataset.slides, dataset.classes, 0.25, tmp_path, silent)
    assert (patch.load()[..., 3] == 1).sum() == pytest.approx(np.pi * 9**2, rel=0.05)


def test_a_donor_is_one_case_however_the_id_is_typed(tmp_path):
    donors = ["007", "7", "7.0", "NP 12", "np\u00a012", "70"]
    rows = "".join(f"{number:03},{donor}\n" for number, donor in enumerate(donors))
    (sheet := tmp_path / "cases.csv").write_text("slide,case\n" + rows, "utf-8")
    cases = read_cases(sheet, [f"{number}.svs" for number in range(6)])
    assert [case.name for case in cases.values()] == ["007", "007", "007", "np 12", "np 12", "70"]


def test_spellings_of_a_class_are_one_class(load):
    labels = ["NFT", "NFTs", "Tau: nft", "Neurofibrillary tangle"]
    clicks = [Annotation(shapely.Point(100 * n, 400), name) for n, name in enumerate(labels, 1)]
    dataset = load(clicks)
    assert dataset.classes == ("NFT",)
    assert [target.label for target in dataset.slides[0].targets] == ["NFT"] * 4


@pytest.mark.parametrize("name", ["grey", "CA1", "Block A"])
def test_an_area_around_the_searched_region_is_not_fully_marked(load, caplog, name):
    around = Annotation(shapely.box(0, 0, 800, 800), name)
    searched = Annotation(shapely.box(300, 300, 500, 500), "Region")
    caplog.set_level("INFO", "qp_tangle")
    (slide,) = load([around, searched, Annotation(shapely.Point(400, 400), "NFT")], mpp=4).slides
    assert slide.searched.equals(searched.geometry)
    assert f"regions: 1 × Region; labels: 1 × NFT; other areas, not used: 1 × {name}" in caplog.text


def test_anatomy_alone_does_not_say_that_a_slide_was_searched(load):
    grey = Annotation(shapely.box(0, 0, 800, 800), "Grey matter")
    with pytest.raises(InputError, match="no region that counts as fully marked"):
        load([grey, Annotation(shapely.Point(400, 400), "NFT")], mpp=4)
    with pytest.raises(InputError, match="Only anatomy"):
        load([grey])
