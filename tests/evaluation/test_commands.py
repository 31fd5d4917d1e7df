import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, read_annotations, write_annotations
from qp_tangle.evaluation.evaluate import evaluate
from qp_tangle.labels.dataset import load_dataset

SPOTS = [(50, 50), (150, 50), (250, 50), (350, 50), (450, 50)]


@pytest.fixture
def arguments(write_slide, tmp_path):
    """Five stained squares. Two are clicked, and there is one click on nothing."""
    pixels = np.full((300, 500, 3), 225, np.uint8)
    for x, y in SPOTS:
        pixels[y - 5 : y + 5, x - 5 : x + 5] = (120, 70, 40)
    clicks = Annotation(shapely.MultiPoint([*SPOTS[:2], (250, 250)]), "NFT")
    write_annotations(
        tmp_path / "labels/slide.geojson",
        [Annotation(shapely.box(0, 0, 500, 300), "Region*"), clicks],
    )
    return write_slide(pixels), "--model", "stain", "--labels"


def test_evaluate(cli, arguments, tmp_path):
    assert cli("evaluate", *arguments, tmp_path / "labels", "--out", tmp_path / "out")[0] == 0
    (overall,) = json.loads((tmp_path / "out/scores.json").read_bytes())["classes"].values()
    assert (overall["true"], overall["false"], overall["missed"]) == (2, 3, 1)
    assert overall["scores"]["pixel_precision"]["pooled"] == pytest.approx(0.4, abs=0.04)
    with (tmp_path / "out/slides.csv").open() as file:
        (row,) = csv.DictReader(file)
    keys = "annotator_per_mm2", "model_per_mm2", "stained_percent"
    assert [float(row[key]) for key in keys] == pytest.approx([3 / 0.15, 5 / 0.15, 1 / 3])
    assert "Agreement maps" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["qupath/slide.tif.geojson", "histomicsui/slide.tif.json"])
def test_a_round_of_review(cli, arguments, tmp_path, name):
    review, original = tmp_path / "review", (tmp_path / "labels/slide.geojson").read_bytes()
    code, text = cli(
        "review", "export", *arguments, tmp_path / "labels", "--out", review, "--unsure", 1
    )
    assert (code, "3 proposed and 1 unsure" in text) == (0, True)
    items = read_annotations(review / name)
    accepted, deleted, _ = (item for item in items if item.label == "Proposed NFT")
    edited = [item for item in items if item not in (accepted, deleted)]
    edited += [replace(accepted, label="NFT"), Annotation(shapely.Point(100, 200), "NFT")]
    write_annotations(review / "reviewed" / name.partition("/")[2], edited)

    assert (
        "1 accepted, 1 rejected, 1 added, 0 removed, 1 undecided"
        in cli("review", "import", review)[1]
    )
    labels = sorted(
        item.label for item in read_annotations(tmp_path / "labels-v2/slide.tif.geojson")
    )
    assert labels == [*["NFT"] * 5, "Region*", "Rejected"]
    assert (tmp_path / "labels/slide.geojson").read_bytes() == original
    assert (
        "1 proposed"
        in cli("review", "export", *arguments, tmp_path / "labels-v2", "--out", tmp_path / "again")[
            1
        ]
    )
    assert cli("review", "export", *arguments, tmp_path / "labels", "--out", review)[0] == 2


def test_a_partial_export_is_not_taken_for_deletions(cli, arguments, tmp_path):
    cli("review", "export", *arguments, tmp_path / "labels", "--out", tmp_path / "review")
    write_annotations(
        tmp_path / "review/reviewed/slide.geojson", [Annotation(shapely.Point(9, 9), "NFT")]
    )
    code, text = cli("review", "import", tmp_path / "review")
    assert (code, "not a selection" in text) == (2, True)
    assert not (tmp_path / "labels-v2").exists()


@pytest.mark.parametrize("content", ["", "[]", '{"type": "FeatureCollection", "features": []}'])
@pytest.mark.parametrize("clicks", [0, 2])
def test_an_empty_reviewed_file_is_refused(cli, arguments, tmp_path, content, clicks):
    labels = [Annotation(shapely.Point(spot), "NFT") for spot in SPOTS[:clicks]]
    write_annotations(tmp_path / "labels/slide.geojson", labels)
    cli("review", "export", *arguments, tmp_path / "labels", "--out", tmp_path / "review")
    (tmp_path / "review/reviewed/slide.geojson").write_text(content)
    code, text = cli("review", "import", tmp_path / "review")
    assert (code, "holds none of the objects" in text) == (2, True)
    assert not (tmp_path / "labels-v2").exists()


def test_histomicsui_clicks_without_a_group_and_an_export_without_regions(cli, arguments, tmp_path):
    cli("review", "export", *arguments, tmp_path / "labels", "--out", tmp_path / "review")
    document = json.loads((tmp_path / "review/histomicsui/slide.tif.json").read_bytes())
    document["elements"] = [
        element for element in document["elements"] if element["type"] == "point"
    ]
    document["elements"].append({"type": "point", "center": [*SPOTS[4], 0]})
    (tmp_path / "review/reviewed/slide.tif.json").write_text(json.dumps(document))
    assert cli("review", "import", tmp_path / "review")[0] == 0
    dataset = load_dataset([arguments[0]], tmp_path / "labels-v2")
    (slide,) = dataset.slides
    assert (dataset.classes, len(slide.targets), slide.regions[0][0]) == (("NFT",), 4, "Region 1")


def test_scores_add_up_over_regions(arguments, tmp_path):
    clicks = read_annotations(tmp_path / "labels/slide.geojson")[1]
    halves = [Annotation(shapely.box(a, 0, b, 300), "Region") for a, b in ((0, 100), (100, 500))]
    write_annotations(tmp_path / "halves.geojson", [*halves, clicks])
    whole, parts = (
        evaluate(arguments[0], tmp_path / labels, "stain", tmp_path / "out")["classes"]["DAB"]
        for labels in ("labels", "halves.geojson")
    )
    assert (whole["regions"], parts["regions"]) == (1, 2)
    for name, score in whole["scores"].items():
        assert parts["scores"][name]["pooled"] == pytest.approx(score["pooled"])


@pytest.mark.parametrize("name", ["slides.csv", "report.html"])
def test_evaluate_overwrites_only_its_own_files(cli, arguments, tmp_path, name):
    (path := tmp_path / name).write_text("mine")
    code, text = cli("evaluate", *arguments, tmp_path / "labels", "--out", tmp_path)
    assert (code, "is in the way" in text, path.read_text()) == (2, True, "mine")


def test_names_stay_text(cli, write_slide, tmp_path):
    slide = write_slide(np.full((99, 99, 3), 225, np.uint8), name="=Zoë <i>.tif")
    (sheet := tmp_path / "cases.csv").write_text(f"slide,case\n{slide.name},=../<i>\n", "utf-8")
    raters = [tmp_path / "=Dr. <i>Å", tmp_path / "=Dr. Bo"]
    for rater in raters:
        box = Annotation(shapely.box(9, 9, 29, 29), "=../<i>")
        write_annotations(rater / f"{slide.name}.geojson", [box])
    options = "--model", "stain", "--cases", sheet, "--out"
    assert cli("evaluate", slide, "--labels", raters[0], *options, tmp_path / "out/a")[0] == 0
    assert cli("raters", slide, "--labels", *raters, *options, tmp_path / "out/b")[0] == 0
    for page in tmp_path.glob("out/*/*.html"):
        assert "<i>" not in page.read_text("utf-8")
    for table in tmp_path.glob("out/*/*.csv"):
        cells = [cell for row in csv.reader(table.read_text("utf-8").splitlines()) for cell in row]
        assert any(cell.startswith("'=") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)
    record = json.loads((tmp_path / "out/b/agreement.json").read_bytes())
    assert record["raters"] == [rater.name for rater in raters]


def test_a_class_named_like_a_flag_survives_a_review(cli, arguments, tmp_path):
    labels, review = tmp_path / "labels/slide.geojson", tmp_path / "review"
    own = [Annotation(shapely.Point(9, 9), "Unsure"), Annotation(shapely.Point(5, 5), "Proposed")]
    write_annotations(labels, read_annotations(labels) + own)
    cli("review", "export", *arguments, labels.parent, "--classes", "NFT", "--out", review)
    shutil.copy(review / "histomicsui/slide.tif.json", review / "reviewed")
    assert cli("review", "import", review)[0] == 0
    found = read_annotations(tmp_path / "labels-v2/slide.tif.geojson")
    assert sorted(item.label for item in found) == [*["NFT"] * 3, "Proposed", "Region*", "Unsure"]

    labels.parent.rename(tmp_path / "moved")
    assert "has moved" in cli("review", "import", review)[1]
    manifest = review / "review.json"
    manifest.write_text(manifest.read_text().replace('"slide.tif"', '"../slide.tif"'))
    assert "was not written by" in cli("review", "import", review, "--out", tmp_path / "new")[1]


@pytest.mark.parametrize("model", ["stain", "tangles", "amyloid", "psp-simulated"])
def test_a_field_without_labels_or_predictions_is_a_result(cli, write_slide, tmp_path, model):
    slide, labels = write_slide(np.full((99, 99, 3), 225, np.uint8), 0.5), tmp_path / "slide.csv"
    labels.touch()
    label = "CAA" if model == "amyloid" else "NFT"
    given = slide, "--labels", labels, "--model", model, "--classes", label, "--region", "cortex"
    assert cli("evaluate", *given, "--out", tmp_path / "scores")[0] == 0
    record = json.loads((tmp_path / "scores/scores.json").read_bytes())
    assert {(of["true"], of["false"], of["missed"]) for of in record["classes"].values()} == {
        (0, 0, 0)
    }
    review = tmp_path / "review"
    assert cli("review", "export", *given, "--out", review)[0] == 0
    shutil.copy(review / "qupath/slide.tif.geojson", review / "reviewed")
    assert "0 accepted" in cli("review", "import", review)[1]


def test_a_full_disk_leaves_the_earlier_scores_whole(cli, arguments, tmp_path, full_disk):
    out = tmp_path / "out"
    command = "evaluate", *arguments, tmp_path / "labels", "--out", out
    cli(*command)
    before = {path: path.read_bytes() for path in out.iterdir()}
    with full_disk(20_000):  # all but the page would fit
        code, _ = cli(*command, "--iou", 0.5)
    assert (code, {path: path.read_bytes() for path in out.iterdir()}) == (2, before)
