import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, read_annotations, write_annotations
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
