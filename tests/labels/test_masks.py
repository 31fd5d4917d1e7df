import csv
from collections import defaultdict

import cv2
import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, open_slide, read_annotations, write_annotations
from qp_tangle.errors import InputError
from qp_tangle.labels.masks import masks_from_clicks
from qp_tangle.labels.outline import make_masks


def iou(a, b):
    return (a & b).area / (a | b).area


def test_real_plaques_get_a_fitting_mask_at_every_site(data):
    folder, fits, boxes = data / "amyloid", defaultdict(list), defaultdict(list)
    with (folder / "tiles.csv").open() as file:
        sites = {row["image"]: row["site"] for row in csv.DictReader(file)}
    for item in read_annotations(folder / "boxes.csv"):
        if item.label == "cored":
            boxes[item.image].append(item.geometry)
    for image, truth in boxes.items():
        with open_slide(folder / "images" / image, 0.5) as slide:
            masks = masks_from_clicks(slide, shapely.get_coordinates(shapely.centroid(truth)))
        fits[sites[image]] += [
            iou(m.outline.envelope, box) >= 0.1 for m, box in zip(masks, truth, strict=True)
        ]
    assert len(fits) == 3
    assert min(np.mean(site) for site in fits.values()) >= 0.95


def test_simulated_tangles_are_outlined(simulated):
    path, truth = simulated
    shapes = [item.geometry for item in truth.tangles]
    with open_slide(path) as slide:
        masks = masks_from_clicks(slide, shapely.get_coordinates(shapely.centroid(shapes)))
    assert np.median([iou(m.outline, shape) for m, shape in zip(masks, shapes, strict=True)]) > 0.7


@pytest.mark.parametrize("mpp", [0.11, 0.25, 0.5])
def test_the_papers_rules_hold_in_micrometres(write_slide, mpp):
    pixels = np.full((round(100 / mpp),) * 2 + (3,), 225, np.uint8)
    # Kept, kept as over half the largest, too small, and too far from the click.
    for x, y, radius in [(44, 50, 5), (58, 50, 4.4), (50, 39, 2.5), (50, 66, 4.5)]:
        cv2.circle(pixels, (round(x / mpp), round(y / mpp)), round(radius / mpp), (120, 70, 40), -1)
    with open_slide(write_slide(pixels, mpp)) as slide:
        (mask,) = masks_from_clicks(slide, [(50 / mpp, 50 / mpp)])
    centres = shapely.get_coordinates(shapely.centroid(shapely.get_parts(mask.outline))) * mpp
    assert sorted(centres.round().tolist()) == [[44, 50], [58, 50]]
    assert mask.outline.area * mpp**2 == pytest.approx(np.pi * (25 + 4.4**2), rel=0.12)


def test_the_command_keeps_failed_clicks_and_regions(cli, write_slide, tmp_path):
    pixels = np.random.default_rng(0).integers(220, 226, (400, 400, 3), np.uint8)
    cv2.circle(pixels, (100, 100), 12, (120, 70, 40), -1)
    clicks = Annotation(shapely.MultiPoint([(100, 100), (300, 300), (900, 9)]), "NFT")
    write_annotations(
        points := tmp_path / "p.geojson",
        [clicks, Annotation(shapely.box(0, 0, 400, 400), "Region*")],
    )
    code, text = cli(
        "masks", write_slide(pixels, 0.5), "--points", points, "--out", tmp_path / "m.geojson"
    )
    assert (code, "Outlined 1 of 3 clicks" in text) == (0, True)
    assert [
        (a.label, a.geometry.geom_type, a.metadata.get("Mask"))
        for a in read_annotations(tmp_path / "m.geojson")
    ] == [
        ("Region*", "Polygon", None),
        ("NFT", "Polygon", "outlined"),
        *[("NFT", "Point", "failed")] * 2,
    ]
    assert "<h2>Failed" in (tmp_path / "m.html").read_text("utf-8")
    assert cli("masks", tmp_path / "slide.tif", "--points", points, "--out", points)[0] == 2


def test_boxes_are_clicks_but_regions_are_not_and_edits_are_kept(cli, write_slide, tmp_path):
    pixels = np.full((400, 400, 3), 225, np.uint8)
    cv2.circle(pixels, (100, 100), 12, (120, 70, 40), -1)
    shapes = [
        Annotation(shapely.box(0, 0, 300, 300), "Region"),
        Annotation(shapely.box(85, 85, 115, 115), "NFT"),
    ]
    write_annotations(tmp_path / "p.geojson", shapes)
    command = (
        "masks",
        write_slide(pixels, 0.5),
        "--points",
        tmp_path / "p.geojson",
        "--out",
        tmp_path / "m.geojson",
    )
    assert all("Outlined 1 of 1" in cli(*command)[1] for _ in range(2))
    write_annotations(tmp_path / "m.geojson", shapes)
    assert "has been edited" in cli(*command)[1]


def test_masks_do_not_depend_on_the_other_clicks(simulated):
    clicks = np.random.default_rng(0).uniform(-20, 2000, (70, 2))
    with open_slide(simulated[0]) as slide:
        together = masks_from_clicks(slide, [*clicks, (1e300, -1e300)])
        alone = [masks_from_clicks(slide, [click])[0] for click in clicks]
    assert together[:-1] == alone
    assert together[-1].outline.is_empty


def test_a_failure_leaves_no_masks_and_the_clicks_are_never_joined_by_them(write_slide, tmp_path):
    slide, clicks = write_slide(np.full((99, 99, 3), 225, np.uint8)), tmp_path / "clicks"
    write_annotations(clicks / "slide.csv", [Annotation(shapely.Point(50, 50))])
    with pytest.raises(InputError, match="read as clicks too"):
        make_masks(slide, clicks, clicks / "slide.geojson")
    (tmp_path / "m.html").mkdir()
    with pytest.raises(OSError, match=r"m\.html"):
        make_masks(slide, clicks, tmp_path / "m.geojson")
    assert not (tmp_path / "m.geojson").exists()


@pytest.mark.parametrize(
    ("image", "mpp", "click", "area_um2"),
    [
        ("patches/uclm_008_005.png", 0.62, (72, 68), 270),
        ("patches/phf1_042_085.png", 1.41, (51, 39), 80),
        ("patches/uclm_026_012.png", 0.94, (52, 38), 240),
    ],
)
def test_a_mask_stays_out_of_dense_threads(data, image, mpp, click, area_um2):
    with open_slide(data / "tau" / image, mpp) as slide:
        (mask,) = masks_from_clicks(slide, [click])
    assert mask.outline.area * mpp**2 == pytest.approx(area_um2, rel=0.6)
