import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, write_annotations
from qp_tangle.errors import InputError
from qp_tangle.geometry.shapes import rectangle
from qp_tangle.labels.cases import Case, read_cases
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.settings import LabelSettings
from qp_tangle.training.patches import IGNORED, cut_patches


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
    assert "1 labels lie outside every region" in caplog.text
    ((patch,),) = cut_patches(dataset.slides, dataset.classes, 1, tmp_path)
    labels = patch.load()[..., 3]
    assert (labels != IGNORED).sum() == pytest.approx(500 * 300 - 2500, rel=0.002)
    assert (labels == 1).sum() == pytest.approx(100, rel=0.1)
    assert (patch.load()[labels == 1, 0] == 120).all()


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
