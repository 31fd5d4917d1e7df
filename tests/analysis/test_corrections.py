"""Corrections to a result's own files. tests/bridges/test_corrected.py has the viewers'."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import qp_tangle
from qp_tangle import Annotation, Settings, read_annotations, write_annotations
from qp_tangle.analysis import slide as one_slide
from qp_tangle.analysis.corrections import Corrections
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.methods.catalogue import METHODS
from qp_tangle.recounting import recount

STORED = Path(__file__).parents[1] / "stored/0.3.0"
MODEL = STORED / "segmenter.onnx"


@pytest.fixture
def slide(write_slide):
    """Nine stained 10 µm squares, from 20 µm and 100 µm apart. The first is nearly black."""
    pixels = np.random.default_rng(0).integers(205, 220, (300, 300, 3), np.uint8)
    within = np.arange(300) % 100
    pixels[np.ix_(*[(within >= 20) & (within < 30)] * 2)] = (160, 120, 90)
    pixels[20:30, 20:30] = (70, 35, 15)
    return write_slide(pixels)


@pytest.fixture
def analyze(slide, tmp_path):
    def run(redo=False, **settings):
        settings = Settings(tissue="none", **settings)
        return qp_tangle.analyze(slide, "stain", tmp_path / "out", settings=settings, redo=redo)

    return run


def edit(result, change):
    """`change` gets the shapes from left to right, and gives those to save."""
    file = result.folder / "objects.geojson"
    items = sorted(read_annotations(file), key=lambda item: item.geometry.bounds)
    write_annotations(file, change(items))
    return file.read_bytes()


def first_row(batch):
    with batch.table.open(encoding="utf-8") as file:
        return next(csv.DictReader(file))


def test_every_figure_follows_and_the_models_own_stay(analyze):
    (before,) = analyze().results
    half = shapely.box(20, 220, 25, 230)
    saved = edit(
        before,
        lambda items: [
            replace(items[1], label="Pigment"),
            replace(items[2], geometry=half),
            *items[3:],
            Annotation(shapely.box(60, 60, 80, 80), "dab"),
        ],
    )
    batch = analyze()
    (after,), row = batch.results, first_row(batch)
    assert (batch.recounted, batch.analysed) == (["slide.tif"], [])
    assert (row["count"], row["model_count"], row["corrected"]) == ("8", "9", "yes")
    for key in ("area_percent", "stained_percent"):
        assert float(row[key]) == pytest.approx((6 * 100 + 50 + 400) / 900, rel=1e-4)
        assert float(row[f"model_{key}"]) == pytest.approx(1)
    assert before.summary.regions[0].strong_percent > 0.1
    assert after.summary.regions[0].strong_percent == 0
    assert after.summary.corrections.describe() == "1 deleted, 2 changed, 1 added"
    assert "1 of class Pigment" in after.summary.warnings[-1]
    assert sorted(item.measurements["Corrected"] for item in after.objects()) == [0] * 6 + [1] * 2
    assert (after.folder / "objects.geojson").read_bytes() == saved
    assert analyze().skipped == ["slide.tif"]


def test_corrections_outlast_runs_that_do_not_find_their_objects(analyze):
    click = Annotation(shapely.Point(125, 125), "DAB", "mine")
    saved = edit(analyze().results[0], lambda items: [*items[2:4], *items[5:], click])
    counts = [
        analyze(redo=True, threshold=threshold).results[0].summary.counts["DAB"]
        for threshold in (0.2, 5, 0.1)
    ]
    assert counts == [7, 1, 7]
    (result,) = analyze().results
    assert (result.folder / "objects.kept-1.geojson").read_bytes() == saved
    assert not (result.folder / "objects.kept-2.geojson").exists()
    (kept,) = (i for i in read_annotations(result.folder / "objects.geojson") if i.name)
    assert kept.geometry == click.geometry
    (outlined,) = (item for item in result.objects() if item.measurements["Corrected"])
    assert outlined.geometry.area == pytest.approx(100, rel=0.25)

    (result.folder / "objects.geojson").unlink()
    (afresh,) = analyze().results
    assert (afresh.summary.counts, afresh.summary.corrections) == ({"DAB": 9}, None)
    assert not (result.folder / "model-objects.parquet").exists()


def test_a_file_that_was_only_saved_again_is_no_correction(analyze):
    (result,) = analyze().results
    edit(result, lambda items: [replace(i, id="", geometry=i.geometry.reverse()) for i in items])
    assert first_row(analyze())["corrected"] == "no"
    assert analyze().skipped


def test_an_exclusion_among_the_objects_applies(analyze):
    (result,) = analyze().results
    edit(result, lambda items: [*items, Annotation(shapely.box(0, 0, 100, 300), "Fold")])
    row = first_row(analyze())
    assert (row["count"], row["tissue_area_mm2"], row["corrected"]) == ("6", "0.06", "yes")


@pytest.mark.parametrize(("text", "cause"), [("{ oops", "is malformed"), ("", "is empty")])
def test_a_damaged_file_fails_its_slide_and_is_left(text, cause, analyze):
    (file := analyze().results[0].folder / "objects.geojson").write_text(text)
    assert f"objects.geojson {cause}" in analyze().failures["slide.tif"]
    assert file.read_text() == text


CORNERS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), unique=True, max_size=12)


@given(CORNERS, st.sets(st.integers(0, 11)), CORNERS)
def test_on_the_same_objects_exactly_the_deleted_ones_go(corners, deleted, drawn_at):
    def boxes(places, side):
        return [
            Annotation(shapely.box(x, y, x + side, y + side), "NFT", id=f"{x} {y} {side}")
            for x, y in places
        ]

    found, drawn = boxes(corners, 10), boxes(drawn_at, 9)
    left = [item for index, item in enumerate(found) if index not in deleted]
    corrections = Corrections.between(found, left + drawn)
    for _ in range(2):
        corrections = corrections.applied_to(corrections.near(found), drawn)
        assert [item for item in found if item not in corrections.removed] == left


def test_an_edit_during_a_rerun_is_not_overwritten(analyze, monkeypatch):
    (result,) = analyze().results
    with monkeypatch.context() as patch:
        patch.setattr(one_slide, "write_reports", lambda *_: edit(result, lambda items: items[1:]))
        assert "was edited meanwhile" in analyze(redo=True).failures["slide.tif"]
    assert first_row(analyze())["count"] == "8"


def test_cohort_refuses_a_table_that_lacks_a_correction(analyze, cli, tmp_path):
    batch = analyze()
    edit(batch.results[0], lambda items: items[1:])
    (cases := tmp_path / "cases.csv").write_text("slide,grade\nslide.tif,1\n")
    command = "cohort", "grades", batch.table, "--cases", cases, "--grade", "grade"
    code, text = cli(*command, "--out", tmp_path / "statistics")
    assert (code, "lacks the latest corrections to slide.tif" in text) == (2, True), text
    assert cli("recount", batch.results[0].folder)[0] == 0
    assert "lacks the latest" not in cli(*command, "--out", tmp_path / "statistics")[1]


def test_a_slide_that_has_moved_is_asked_for(analyze, slide, cli, tmp_path):
    batch = analyze()
    edit(batch.results[0], lambda items: items[1:])
    (tmp_path / "moved").mkdir()
    slide.rename(tmp_path / "moved" / slide.name)
    assert "Give it with --slides" in cli("recount", tmp_path / "out")[1]
    assert cli("recount", tmp_path / "out", "--slides", tmp_path / "moved")[0] == 0
    assert first_row(batch)["count"] == "8"


def test_tissue_that_no_network_has_searched_is_left_out_until_one_does(tmp_path):
    def region(width):
        return [Annotation(shapely.box(0, 0, width, 512), "CA1")]

    def analyze():
        options = {"regions": tmp_path / "drawn.geojson", "settings": Settings(tissue="none")}
        return qp_tangle.analyze(STORED / "slide.tif", MODEL, tmp_path / "out", **options)

    write_annotations(tmp_path / "drawn.geojson", region(256))
    (half,) = analyze().results
    write_annotations(half.folder / "regions.geojson", region(512))
    (recounted,) = recount(tmp_path / "out").results
    assert recounted.summary.counts == half.summary.counts
    assert recounted.summary.tissue_area_mm2 == pytest.approx(
        half.summary.tissue_area_mm2, rel=0.02
    )
    assert any("has not searched" in warning for warning in recounted.summary.warnings)
    (whole,) = analyze().results
    assert whole.summary.tissue_area_mm2 == pytest.approx(2 * half.summary.tissue_area_mm2)


@pytest.mark.parametrize("kind", ["detector", "classifier"])
def test_other_kinds_of_model_are_recounted_without_running(kind, tmp_path, monkeypatch):
    settings, model = Settings(tissue="none", region="cortex"), STORED / f"{kind}.onnx"
    (before,) = qp_tangle.analyze(STORED / "slide.tif", model, tmp_path, settings=settings).results
    edit(
        before, lambda items: [*items[2:], replace(items[1], geometry=items[1].geometry.buffer(1))]
    )
    monkeypatch.setattr(METHODS[kind], "find", None)
    (after,) = recount(tmp_path).results
    assert len(after.objects()) == len(read_annotations(after.folder / "objects.geojson"))
    assert after.summary.corrections.describe() == "1 deleted, 1 changed"
    assert after.summary.corrections.model_burden == before.summary.regions
    assert after.summary.calibration == before.summary.calibration


def test_a_result_of_0_3_0_is_recounted(tmp_path):
    shutil.copytree(STORED / "results/segmenter", tmp_path / "out")
    file = tmp_path / "out/slide.tif/objects.geojson"
    write_annotations(file, left := read_annotations(file)[1:])
    (result,) = recount(tmp_path / "out", slides=STORED / "slide.tif").results
    assert (result.summary.counts, result.summary.corrections.deleted) == ({"NFT": len(left)}, 1)


def test_only_corrected_results_are_labels(slide, write_slide, tmp_path):
    slides = slide, write_slide(tifffile.imread(slide)[::-1], name="unchecked.tif")
    batch = qp_tangle.analyze(slides, "stain", tmp_path / "out", settings=Settings(tissue="none"))
    edit(batch.results[0], lambda items: items[2:])
    (labelled,) = load_dataset(slides, tmp_path / "out").slides
    assert (labelled.path, len(labelled.targets)) == (slide, 7)
    assert [(name, area.area) for name, area in labelled.regions] == [("Region 1", 300**2)]
