import csv
from dataclasses import replace

import numpy as np
import pytest
import shapely

from qp_tangle import Annotation, load_model, read_annotations, write_annotations
from qp_tangle.detection.features import FEATURES
from qp_tangle.labels.examples import load_examples
from qp_tangle.methods.classifier import as_input, decide
from qp_tangle.models.brain_regions import CORTEX, DENTATE
from qp_tangle.models.card import Forest
from qp_tangle.settings import ExampleSettings
from qp_tangle.simulation.psp import simulate_psp_slide
from qp_tangle.tables import write_table
from qp_tangle.training.classifier import train_classifier
from qp_tangle.training.forests import growing
from qp_tangle.training.options import ClassifierSettings


@pytest.fixture(autouse=True)
def small_helper_forests(monkeypatch):
    monkeypatch.setattr(growing, "_HELPER_TREES", 2)


@pytest.fixture(scope="module")
def classed(tmp_path_factory):
    root = tmp_path_factory.mktemp("classed")
    for seed, region in enumerate([CORTEX] * 3 + [DENTATE]):
        items = simulate_psp_slide(root / f"slides/{seed}.tif", region, seed, 1024, 0.5)
        write_annotations(root / f"labels/{seed}.geojson", items)
    return root / "slides", root / "labels"


@pytest.fixture(scope="module")
def examples(classed):
    return load_examples([classed[0]], classed[1])


def test_the_onnx_file_gives_scikit_learns_classes(examples, tmp_path):
    card, tested = train_classifier(examples, tmp_path / "psp.onnx", ClassifierSettings(trees=12))
    assert [(forest.region, len(forest.classes)) for forest in card.forests] == [
        (CORTEX, 4),
        (DENTATE, 3),
    ]
    assert ["by case" in item.how for item in tested] == [True, True, False]
    assert [len(item.importance) for item in tested] == [46, 40, 34]
    assert tested[1].pr_auc > 0.7

    unseen = examples.features * np.random.default_rng(0).normal(1, 0.05, examples.features.shape)
    screened, *by_region = (
        decide(item.forest, item.grown.pipeline.predict_proba(as_input(unseen)))[0]
        for item in tested
    )
    expected = np.where(
        screened == "Tau", np.where(examples.groups == CORTEX, *by_region), screened
    )
    called, _ = load_model(tmp_path / "psp.onnx").method.predict(unseen, examples.groups)
    assert called.tolist() == expected.tolist()
    assert {"Ambiguous", "Non-tau", "Tangle"} < set(called)


def test_an_object_must_pass_exactly_one_threshold():
    forest = Forest(classes=("A", "B", "C"), thresholds=(0.6, 0.2, 0.3))
    scores = np.array([[0.7, 0.1, 0.2], [0.5, 0.25, 0.25], [0.7, 0.2, 0.1], [0.55, 0.19, 0.26]])
    labels, confidence = decide(forest, scores)
    assert labels.tolist() == ["A", "B", "Ambiguous", "Ambiguous"]
    assert confidence.tolist() == [0.7, 0.25, 0.7, 0.55]


def test_labels_that_carry_no_signal_score_as_chance(examples, tmp_path):
    """They would not, if features or thresholds were chosen on the folds that test them."""
    labels = np.random.default_rng(0).choice(["A", "B"], len(examples.labels)).astype(object)
    shuffled = replace(examples, labels=labels, groups=np.full(len(labels), "", object))
    _, (tested,) = train_classifier(
        shuffled, tmp_path / "a.onnx", ClassifierSettings(trees=4, search=1)
    )
    assert abs(tested.pr_auc - 0.5) < 0.06


def test_clicks_give_the_same_examples_as_classed_objects(classed, tmp_path):
    region, *objects = read_annotations(classed[1] / "0.geojson")
    clicks = [
        Annotation(item.geometry.point_on_surface(), item.label)
        for item in objects
        if item.label != "Fragment"
    ]
    write_annotations(tmp_path / "0.geojson", [region, *clicks])
    slide = [classed[0] / "0.tif"]
    clicked = load_examples(slide, tmp_path, ExampleSettings(unlabelled="Fragment"))
    outlined = load_examples(slide, classed[1])
    rows = [
        sorted(zip(e.labels, e.groups, np.nan_to_num(e.features).tolist(), strict=True))
        for e in (clicked, outlined)
    ]
    assert rows[0] == rows[1]


def test_a_qupath_table_trains_a_model_for_any_region(cli, classed, examples, tmp_path):
    short = {"Coiled body": "CB", "Tangle": "NFT", "Tufted astrocyte": "TA", "Fragment": "TF"}
    rows = [
        {"Image": case, "Class": short.get(label, "Non_tau"), "Parent": "Image"}
        | {"Centroid X µm": 1, "Centroid Y µm": 1, **dict(zip(FEATURES, row, strict=True))}
        for case, label, row in zip(examples.cases, examples.labels, examples.features, strict=True)
    ]
    write_table(table := tmp_path / "measurements.tsv", list(rows[0]), rows)
    code, text = cli(
        "train", "classifier", table, "--out", model := tmp_path / "a.onnx", "--trees", 5
    )
    assert (code, "CB, NFT, TA, TF" in text) == (0, True)
    assert "Cohen's kappa" in model.with_suffix(".html").read_text("utf-8")
    assert cli("analyze", classed[0] / "0.tif", "--model", model, "--out", tmp_path / "out")[0] == 0
    with (tmp_path / "out/burden.csv").open() as file:
        counts = {row["class"]: int(row["count"]) for row in csv.DictReader(file)}
    assert counts["Hallmarks"] == counts["All tau"] - counts["TF"] > 0


def test_objects_without_features_are_refused(cli, tmp_path):
    write_annotations(path := tmp_path / "a.geojson", [Annotation(shapely.box(0, 0, 5, 5), "CB")])
    code, text = cli("train", "classifier", path, "--out", tmp_path / "a.onnx")
    assert (code, "lacks 54 of the 54 features" in text) == (2, True)


def test_unlabelled_objects_count_only_within_the_regions(classed, tmp_path):
    _, *objects = read_annotations(classed[1] / "0.geojson")
    region = Annotation(shapely.box(0, 0, 600, 600), "ctx")
    bare = [replace(item, label="DAB") if item.label == "Fragment" else item for item in objects]
    write_annotations(tmp_path / "0.geojson", [region, *bare])
    examples = load_examples([classed[0] / "0.tif"], tmp_path, ExampleSettings(unlabelled="TF"))
    inside = [i for i in bare if i.label == "DAB" and region.geometry.contains(i.geometry.centroid)]
    assert examples.groups[examples.labels == "TF"].tolist() == [CORTEX] * len(inside)


def test_measured_outlines_give_the_same_examples_as_their_slide(cli, classed, tmp_path):
    slide, out = classed[0] / "0.tif", tmp_path / "measured.geojson"
    assert cli("measure", slide, "--objects", classed[1] / "0.geojson", "--out", out)[0] == 0
    ours, theirs = load_examples([out]), load_examples([slide], classed[1])
    for name in ("features", "labels", "groups"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_a_class_that_is_nearly_everything_does_not_make_the_rest_ambiguous():
    rng = np.random.default_rng(0)
    truth = (rng.random(5000) < 0.02).astype(int)
    rare = (0.2 + 0.25 * truth + rng.normal(0, 0.1, 5000)).clip(0, 1)
    scores = np.c_[1 - rare, rare]
    cuts = growing._reconciled(np.array([0.0, 0.45]), truth, scores)
    called, _ = decide(Forest(classes=("Common", "Rare"), thresholds=cuts), scores)
    assert np.mean(called[truth == 1] == "Rare") > 0.25
