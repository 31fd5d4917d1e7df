import csv

import cv2
import numpy as np
import pytest
import shapely

import qp_tangle
from qp_tangle import Annotation, write_annotations
from qp_tangle.burden.quality import staining_outliers
from qp_tangle.slides.focus import find_blur
from qp_tangle.slides.quality import inspect_slide
from qp_tangle.slides.slide import open_slide


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


@pytest.fixture(scope="module")
def cortex(data):
    """1.5 mm square of real cortex at 1 µm/px, as one field mirrored."""
    pixels = read(data / "amyloid/images/cw17-018_0_5_16.jpg")
    pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)[:300, :750]
    return np.pad(pixels, ((0, 1500 - len(pixels)), (0, 750), (0, 0)), "symmetric")


def burden(out):
    with (out / "burden.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def marred(pixels, artefact):
    """Returns the pixels, and the mask of the made-up artefact."""
    pixels, mask = pixels.copy(), np.zeros(pixels.shape[:2], np.uint8)
    if artefact == "blur":
        mask[:, :500] = 1
        changed = cv2.GaussianBlur(pixels, (0, 0), 2)
    elif artefact == "fold":
        cv2.line(mask, (0, 300), (1500, 900), 1, 150)
        changed = (pixels * (pixels[::-1] / 245) ** 2).clip(0, 255)
    elif artefact == "pen":
        cv2.line(mask, (0, 300), (1500, 900), 1, 300)
        changed = pixels * np.array([0.2, 0.6, 0.4])
    else:
        cv2.circle(mask, (700, 700), 250, 1, cv2.FILLED)
        rim = cv2.circle(np.zeros_like(mask), (700, 700), 242, 1, 16)
        changed = pixels * (1 - 0.65 * rim[..., None])
    return np.where(mask[..., None], changed, pixels).astype(np.uint8), mask.view(bool)


@pytest.mark.parametrize(
    ("artefact", "flag"),
    [("blur", "out of focus"), ("fold", "folds"), ("pen", "pen marks"), ("bubble", "bubbles")],
)
def test_an_artefact_leaves_both_objects_and_area(analyze_pixels, cortex, tmp_path, artefact, flag):
    pixels, mask = marred(cortex, artefact)
    result = analyze_pixels(pixels)
    summary, area_mm2 = result.summary, getattr(result.summary.quality, f"{artefact}_mm2")
    assert area_mm2 == pytest.approx(mask.sum() / 1e6, rel=0.4)
    assert summary.tissue_area_mm2 == pytest.approx(2.25 - area_mm2, rel=0.01)
    x, y = np.array([item.geometry.centroid.coords[0] for item in result.objects()], int).T
    assert mask[y, x].mean() < 0.02
    assert burden(tmp_path / "out")[0]["quality"] == flag
    (warning,) = summary.warnings
    assert all(
        warning in page.read_text("utf-8") for page in (result.report, tmp_path / "out/index.html")
    )


def test_a_slight_blur_excludes_nothing(analyze_pixels, cortex):
    summary = analyze_pixels(cv2.GaussianBlur(cortex[:700], (0, 0), 0.6)).summary
    assert (summary.warnings, summary.quality.flags, summary.quality.blur_mm2) == ([], [], 0)


@pytest.mark.parametrize("blur_um", [2, 8])
def test_a_wholly_blurred_slide_gets_its_files_and_no_figure(
    analyze_pixels, cortex, tmp_path, blur_um
):
    result = analyze_pixels(cv2.GaussianBlur(cortex[:600, :600], (0, 0), blur_um))
    (row,), (warning,) = burden(tmp_path / "out"), result.summary.warnings
    assert (row["status"], row["stained_percent"], row["count"]) == ("out of focus", "", "")
    assert "focus" in warning
    assert result.report.exists()
    assert result.summary.counts == {}


def test_without_tissue_detection_the_checks_only_warn(analyze_pixels, cortex):
    summary = analyze_pixels(cv2.GaussianBlur(cortex[:600, :600], (0, 0), 2), tissue="none").summary
    assert summary.tissue_area_mm2 == pytest.approx(0.36)
    assert summary.regions[0].stained_percent > 0
    assert "out of focus, but was measured" in summary.warnings[0]


def test_coarse_pixels_are_not_judged_for_focus(analyze_pixels, cortex):
    summary = analyze_pixels(cv2.GaussianBlur(cortex[:600, :600], (0, 0), 2), 2).summary
    assert (summary.quality.blur_mm2, summary.tissue_area_mm2) == (None, pytest.approx(1.44))


def test_an_artefact_outside_the_regions_flags_nothing(analyze_pixels, cortex, tmp_path):
    write_annotations(path := tmp_path / "r.geojson", [Annotation(shapely.box(700, 0, 1400, 700))])
    summary = analyze_pixels(marred(cortex, "blur")[0], regions=path).summary
    assert (summary.quality.flags, summary.warnings) == ([], [])


def test_blur_is_followed_between_the_squares_that_are_sampled(write_slide, cortex):
    pixels = np.pad(cortex, ((0, 2500), (0, 2500), (0, 0)), "symmetric")
    pixels[1000:2500, 500:2000] = cv2.GaussianBlur(pixels[1000:2500, 500:2000], (0, 0), 2.5)
    with open_slide(write_slide(pixels)) as slide:
        found = find_blur(slide, shapely.box(0, 0, 4000, 4000))
    assert found.bounds == pytest.approx((500, 1000, 2000, 2500), abs=128)
    assert found.area == pytest.approx(1500**2, rel=0.2)


def test_a_layer_of_packed_nuclei_is_no_fold(write_slide, cortex):
    pixels = cortex.copy()
    pixels[600:750] = 235
    for y in range(605, 750, 11):
        for x in range(5, 1500, 11):
            cv2.circle(pixels, (x, y), 5, (120, 115, 130), cv2.FILLED)
    with open_slide(write_slide(pixels)) as slide:
        assert inspect_slide(slide).artefacts == {}


@pytest.mark.parametrize(
    ("image", "mpp", "artefact", "point"),
    [
        ("tau/fields/patch_257.jpg", 1.2, "bubble", (560, 945)),
        ("sections/traced/NA4160-02_AB.jpg", 20, "fold", None),
    ],
)
def test_real_artefacts(data, image, mpp, artefact, point):
    with open_slide(data / image, mpp) as slide:
        found = inspect_slide(slide).artefacts[artefact]
        assert found.contains(shapely.Point(point or (0.57 * slide.width, 0.8 * slide.height)))


def test_a_red_chromogen_is_not_what_a_model_of_dab_expects(analyze_pixels, data):
    pixels = read(data / "amyloid/images/50141-3_UTSW_temporal_6E10_0_18_8.jpg")[:700, :700]
    assert analyze_pixels(pixels, 0.5).summary.quality.flags == []
    flags = analyze_pixels(pixels, 0.5, "stain-qupath").summary.quality.flags
    assert flags == ["unexpected stain (red chromogen)"]


def test_the_table_flags_a_crumb_and_odd_staining(write_slide, cortex, tmp_path):
    for number in range(4):
        write_slide(cortex[:400, 100 * number :][:, :400], name=f"in/{number}.tif")
    write_slide(cortex[:250, :250], name="in/crumb.tif")
    write_slide((255 * (cortex[:400, :400] / 255) ** 0.4).astype(np.uint8), name="in/pale.tif")
    batch = qp_tangle.analyze(tmp_path / "in", "stain", tmp_path / "out")
    *usual, crumb, pale = (row["quality"] for row in burden(tmp_path / "out"))
    assert (usual, crumb) == (["ok"] * 4, "too little tissue")
    assert pale.startswith("staining unlike the batch (paler ")
    assert pale in (tmp_path / "out/index.html").read_text("utf-8")
    assert batch.results[-1].summary.quality.flags == []


def test_a_varied_or_small_batch_has_no_outliers():
    varied = {str(n): {"chromogen_od": 0.4 * 1.3**n} for n in range(6)}
    assert staining_outliers(varied) == {}
    assert staining_outliers({"a": {"chromogen_od": 0.4}, "b": {"chromogen_od": 2}}) == {}


@pytest.mark.parametrize("offset", range(0, 64, 9))
def test_flat_shapes_with_sharp_edges_are_in_focus_wherever_they_lie(write_slide, offset):
    pixels = np.full((700, 700, 3), 242, np.uint8)
    pixels[60 + offset : 560 + offset, 50 + offset : 560 + offset] = (150, 100, 60)
    with open_slide(write_slide(pixels)) as slide:
        assert inspect_slide(slide).artefacts == {}


@pytest.mark.parametrize("artefact", ["blur", "pen"])
def test_an_artefact_does_not_change_how_the_rest_is_measured(analyze_pixels, data, artefact):
    threads = read(data / "tau/fields/emory-2.png")
    pixels = np.pad(threads, ((0, 1500 - 368), (0, 1500 - 369), (0, 0)), "symmetric")
    usual, changed = (
        analyze_pixels(p).summary.regions[0] for p in (pixels, marred(pixels, artefact)[0])
    )
    assert changed.tissue_area_mm2 < 0.8 * usual.tissue_area_mm2
    assert changed.stained_percent == pytest.approx(usual.stained_percent, rel=0.1)
