import cv2
import numpy as np
import pytest
import shapely

from qp_tangle import read_annotations, write_annotations
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.labels.candidates import find_deposits
from qp_tangle.labels.dataset import load_dataset


def field(color):
    """Two deposits that touch, a ring, a speck and a nucleus."""
    pixels = np.random.default_rng(0).normal((215, 212, 225), 5, (300, 400, 3)).astype(np.uint8)
    for center, radius, thickness in (((80, 80), 25, -1), ((128, 80), 25, -1), ((280, 180), 40, 8)):
        cv2.circle(pixels, center, radius, color, thickness)
    cv2.circle(pixels, (50, 250), 3, color, -1)
    return cv2.circle(pixels, (150, 250), 12, (80, 80, 150), -1)


@pytest.mark.parametrize("color", [(130, 80, 45), (220, 70, 95)], ids=["brown", "red"])
def test_deposits_are_boxed_one_by_one(color):
    centers = shapely.get_coordinates(shapely.centroid(find_deposits(field(color), 1)))
    assert np.abs(np.array(sorted(centers.tolist())) - [(80, 80), (128, 80), (280, 180)]).max() < 3


def test_classed_candidates_are_labels_and_the_rest_are_background(cli, write_slide, tmp_path):
    slide, out = write_slide(field((130, 80, 45))), tmp_path / "slide.geojson"
    assert "3 candidates in 1 field" in cli("candidates", slide, "--out", out)[1]
    assert cli("candidates", slide, "--out", out)[0] == 2
    *others, last = read_annotations(out)
    write_annotations(out, [*others, Annotation(last.geometry, "CAA")])
    dataset = load_dataset([slide], out, outline_boxes=False)
    assert dataset.classes == ("CAA",)
    assert [target.box.bounds for target in dataset.slides[0].targets] == [last.geometry.bounds]
