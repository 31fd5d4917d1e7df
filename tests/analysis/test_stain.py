import cv2
import numpy as np
import pytest
import shapely

import qp_tangle
from qp_tangle import Annotation, write_annotations
from qp_tangle.slides.stains import Stains

HEMATOXYLIN, DAB, _ = Stains().matrix
RED = np.array([0.15, 0.75, 0.64])
GAINS = [(1, 1, 0.88), (0.9, 1, 1), (0.83, 0.83, 0.83)]


def section(chromogen=DAB, densities=(0.3, 0.5, 0.9), tint=0.0, glass=243):
    """400 µm square of tissue on glass, with nuclei, dirt, and a row of ten lesions per density."""
    rng = np.random.default_rng(0)
    density = np.zeros((600, 600, 3))
    density[100:500, 100:500] = rng.normal(0.12, 0.015, (400, 400, 1)) * HEMATOXYLIN + tint * DAB
    for x in range(120, 480, 36):
        density[120:128, x : x + 8] += 1.2 * np.array([0.6, 0.63, 0.49])
        density[150:160, x : x + 10] += 0.7
        density[180:188, x : x + 8] += 0.6 * HEMATOXYLIN
        for row, amount in enumerate(densities):
            density[220 + 90 * row : 240 + 90 * row, x : x + 20] += amount * chromogen
    return (np.multiply(glass, 10**-density)).round().clip(0, 255).astype(np.uint8)


@pytest.fixture
def measure(analyze_pixels):
    return lambda *arguments, **settings: analyze_pixels(*arguments, **settings).summary


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize(
    "look",
    [{}, {"glass": (243, 243, 214)}, {"glass": 200}, {"chromogen": RED}, {"tint": 0.25}],
    ids=str,
)
def test_only_chromogen_counts_in_tiers_that_add_up(measure, look):
    summary = measure(section(**look))
    (row,) = summary.regions
    assert (row.label, row.count) == ("DAB", 30)
    tiers = [row.weak_percent, row.moderate_percent, row.strong_percent]
    assert tiers == pytest.approx([2.5] * 3, rel=0.05)
    assert sum(tiers) == pytest.approx(row.stained_percent)
    assert row.mean_od == pytest.approx(np.mean([0.3, 0.5, 0.9]), rel=0.06)
    assert summary.calibration.glass == pytest.approx(np.ones(3) * look.get("glass", 243))
    assert summary.calibration.chromogen_color == ("red" if "chromogen" in look else "brown")


def test_qupaths_rule_counts_nuclei_and_dirt_and_has_no_tiers(measure):
    (row,) = measure(section(), model="stain-qupath").regions
    assert (row.count, row.weak_percent) == (50, None)


def test_each_region_has_its_own_tiers(measure, tmp_path):
    upper, lower = shapely.box(0, 0, 600, 320), shapely.box(0, 320, 600, 600)
    write_annotations(
        path := tmp_path / "r.geojson", [Annotation(upper, "A"), Annotation(lower, "B")]
    )
    _, first, second = measure(section(), regions=path).regions
    assert (first.weak_percent / first.moderate_percent, first.strong_percent) == pytest.approx(
        (2, 0)
    )
    assert (second.weak_percent, second.strong_percent / second.moderate_percent) == pytest.approx(
        (0, 2)
    )


@pytest.mark.parametrize("densities", [(), (0.15, 0.15)])
def test_little_or_no_chromogen_is_not_stretched(measure, densities):
    (row,) = measure(section(densities=densities)).regions
    assert (row.stained_percent, row.strong_percent, row.mean_od) == (0, 0, None)


def test_heavy_even_staining_is_no_tint(measure):
    summary = measure(section(densities=(), tint=0.6))
    assert summary.regions[0].stained_percent > 95
    assert summary.quality.flags == ["high background"]


def test_given_values_win_even_if_they_are_the_usual_ones(measure):
    pixels = section(glass=200)
    assert measure(pixels).calibration.glass == (200, 200, 200)
    found = measure(pixels, background=(255, 255, 255)).calibration
    assert (found.glass, found.glass_source) == ((255, 255, 255), "given")
    found = measure(pixels, dab=(0.1, 0.8, 0.6)).calibration
    assert (found.chromogen, found.chromogen_source) == ((0.1, 0.8, 0.6), "given")
    assert found.counterstain_source == "measured"


def test_real_psp_tissue_gives_brown_objects_under_any_lamp(data, measure, tmp_path):
    with qp_tangle.open_slide(data / "tau/psp-section.tif") as slide:
        pixels = slide.at(2).read(2000, 5800, 700, 700)
    usual = measure(pixels, 2)
    objects = qp_tangle.Result(tmp_path / "out/slide.tif", usual).objects()
    x, y = np.array([item.geometry.point_on_surface().coords[0] for item in objects], int).T
    assert len(objects) > 100
    assert np.mean(pixels[y, x, 0] > pixels[y, x, 2]) > 0.95
    for gain in GAINS:
        (row,) = measure(cv2.transform(pixels, np.diag(gain)), 2).regions
        assert row.stained_percent == pytest.approx(usual.regions[0].stained_percent, rel=0.05)


def test_an_overexposed_pale_field_is_unchanged(data, measure):
    pixels = read(data / "amyloid/images/48283-3_UTSW_temporal_6E10_0_22_20.jpg")
    usual, bright = (
        measure(cv2.convertScaleAbs(pixels, alpha=a), 0.5).regions[0] for a in (1, 1.08)
    )
    assert bright.tissue_area_mm2 == pytest.approx(usual.tissue_area_mm2, rel=0.02)
    assert bright.stained_percent == pytest.approx(usual.stained_percent, rel=0.1)


def test_a_tinted_field_without_a_counterstain_gives_its_neurons(data, measure):
    summary = measure(read(data / "tau/fields/patch_162.jpg"), 1.2)
    assert 1 < summary.regions[0].stained_percent < 15
    assert summary.counts["DAB"] > 200
    assert summary.quality.flags == ["unexpected stain (no counterstain)"]


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_dense_threads_are_stained_and_are_no_one_lesion(data, measure, mpp):
    pixels = read(data / "tau/fields/ad-threads.png")
    assert measure(pixels, mpp).regions[0].stained_percent > 55
    summary = measure(pixels, mpp, "psp-simulated", region="cortex")
    assert (summary.counts["Tufted astrocyte"], summary.counts["Ambiguous"]) == (0, 1)
    assert any("confluent" in warning for warning in summary.warnings)
