import csv
import json
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import shapely

import qp_tangle
from qp_tangle import Annotation, Settings, load_model, read_annotations, write_annotations
from qp_tangle.detection.features import FEATURES
from qp_tangle.models.brain_regions import CORTEX
from qp_tangle.simulation.psp import simulate_psp_slide


@pytest.fixture(scope="module")
def psp(tmp_path_factory):
    path = tmp_path_factory.mktemp("psp") / "cortex.tif"
    return path, simulate_psp_slide(path, CORTEX, seed=31)[1:]


@pytest.fixture
def analyze(cli, psp, tmp_path):
    def run(*options, **regions):
        if regions:
            items = [Annotation(area, name) for name, area in regions.items()]
            write_annotations(tmp_path / "regions.geojson", items)
            options = "--regions", tmp_path / "regions.geojson"
        return cli(
            "analyze", psp[0], "--model", "psp-simulated", "--out", tmp_path / "out", *options
        )

    return run


def burden(tmp_path):
    with (tmp_path / "out/burden.csv").open() as file:
        return {(row["region"], row["class"]): row for row in csv.DictReader(file)}


def test_objects_get_their_types_and_features(analyze, psp, tmp_path):
    assert analyze("--region", "ctx")[0] == 0
    found = read_annotations(tmp_path / "out/cortex.tif/objects.geojson")
    truth = {item.geometry.bounds: item.label for item in psp[1]}
    assert len(found) == len(truth)
    assert sum(truth[item.geometry.bounds] == item.label for item in found) > 0.9 * len(found)
    assert set(FEATURES) < set(found[0].measurements)
    assert set(FEATURES) < set(pq.read_schema(tmp_path / "out/cortex.tif/objects.parquet").names)

    rows, counts = burden(tmp_path), Counter(item.label for item in found)
    hallmarks = counts["Coiled body"] + counts["Tangle"] + counts["Tufted astrocyte"]
    for label, count in (("Hallmarks", hallmarks), ("All tau", hallmarks + counts["Fragment"])):
        assert float(rows["All", label]["density_per_mm2"]) == pytest.approx(count / 0.512**2)
    assert rows["All", "Ambiguous"]["count"] == str(counts["Ambiguous"])
    assert rows["All", "Ambiguous"]["density_per_mm2"] == ""


def test_each_region_gets_its_own_forest(analyze, tmp_path):
    assert analyze(GM=shapely.box(0, 0, 1024, 2048), dn=shapely.box(1024, 0, 2048, 2048))[0] == 0
    whole, cortex, dentate = (burden(tmp_path)[r, "Tufted astrocyte"] for r in ("All", "GM", "dn"))
    assert (dentate["count"], dentate["status"]) == ("", "not sought in this region")
    assert float(whole["density_per_mm2"]) == float(cortex["density_per_mm2"]) > 0


def test_an_unknown_or_missing_region_lists_the_known_ones(analyze):
    outcomes = analyze(), analyze("--region", "pons"), analyze(Pons=shapely.box(0, 0, 99, 99))
    assert [code for code, _ in outcomes] == [2, 2, 1]
    assert all("Cortex, Dentate nucleus, Putamen" in text for _, text in outcomes)


def test_a_classifier_can_be_evaluated(cli, psp, tmp_path):
    write_annotations(labels := tmp_path / "labels.geojson", psp[1])
    options = (
        "--labels",
        labels,
        "--model",
        "psp-simulated",
        "--region",
        "cortex",
        "--out",
        tmp_path,
    )
    assert cli("evaluate", psp[0], *options)[0] == 0
    scores = json.loads((tmp_path / "scores.json").read_bytes())["classes"]["Fragment"]["scores"]
    assert scores["object_f1"]["pooled"] > 0.8
    assert scores["pixel_auroc"]["pooled"] is None


def test_each_stain_vector_that_is_not_given_is_the_cards(psp, tmp_path):
    model, own = load_model("psp-simulated"), ((0.6, 0.7, 0.3), (0.3, 0.55, 0.8), (250, 250, 250))
    model = replace(model, card=model.card.model_copy(update={"stain_vectors": own}))
    region = Annotation(shapely.box(0, 0, 400, 400), "Cortex")
    write_annotations(regions := tmp_path / "regions.geojson", [region])

    def run(out, **given):
        options = {"regions": regions, "settings": Settings(**given)}
        return qp_tangle.analyze(psp[0], model, tmp_path / out, **options).results[0]

    result = run("some", background=(240, 240, 240))
    used = result.summary.provenance.settings
    assert (used.hematoxylin, used.dab, used.background) == (*own[:2], (240, 240, 240))
    assert str(own[1]) in result.report.read_text("utf-8")
    assert result.objects() == run("all", **used.model_dump()).objects() != []
