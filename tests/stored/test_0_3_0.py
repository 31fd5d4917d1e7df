"""What 0.3.0 stored opens whole. Never rewrite these files: add a folder for a new format.

All were made by that release from simulated data. The networks have smaller encoders than its
recipes, and review.json names its labels by a relative path.
"""

import csv
import gzip
import json
import shutil
from pathlib import Path

import onnx
import pytest

import qp_tangle
from qp_tangle.analysis.destination import is_edited, read_summary
from qp_tangle.models.card import METADATA_KEY

STORED = Path(__file__).parent / "0.3.0"
SETTINGS = qp_tangle.Settings(tissue="none", region="cortex")


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", ["segmenter", "detector", "classifier", "regions"])
def test_a_trained_model_opens_and_gives_its_stored_result(kind, holds, tmp_path):
    model, folder = qp_tangle.load_model(STORED / f"{kind}.onnx"), STORED / "results" / kind
    properties = {p.key: p.value for p in onnx.load(STORED / f"{kind}.onnx").metadata_props}
    assert holds(model.card.model_dump(mode="json"), json.loads(properties[METADATA_KEY]))
    stored = read_summary(folder / "slide.tif")
    text = (folder / "slide.tif/summary.json").read_bytes()
    assert holds(stored.model_dump(mode="json"), json.loads(text))
    (new,) = qp_tangle.analyze(STORED / "slide.tif", model, tmp_path, settings=SETTINGS).results
    assert new.summary.counts == stored.counts
    assert any(stored.counts.values())
    for before, now in zip(stored.regions, new.summary.regions, strict=True):
        assert (now.area_percent or 0) == pytest.approx(before.area_percent or 0, rel=0.01)


def test_a_folder_of_results_keeps_its_rows_when_a_slide_is_added(tmp_path):
    shutil.copytree(STORED / "results/segmenter", out := tmp_path / "out")
    shutil.copy(STORED / "slide.tif", tmp_path)
    shutil.copy(STORED / "slide.tif", added := tmp_path / "then.tif")
    result = qp_tangle.Result(out / "slide.tif", read_summary(out / "slide.tif"))
    assert len(result.objects()) == result.summary.counts["NFT"]
    assert not is_edited(result.folder, result.summary)
    (before,) = rows(out / "burden.csv")
    qp_tangle.analyze(added, STORED / "segmenter.onnx", out, settings=SETTINGS)
    now, _ = rows(out / "burden.csv")
    assert {**before, "status": now["status"]}.items() <= now.items()


def test_a_theta_model_gives_its_stored_scores(cli, tmp_path):
    (model := tmp_path / "theta.json").write_bytes(
        gzip.decompress((STORED / "theta.json.gz").read_bytes())
    )
    code, text = cli("pet", "score", STORED / "scans.csv", "--model", model, "--out", tmp_path)
    assert code == 0, text
    pairs = zip(rows(STORED / "theta-scores.csv"), rows(tmp_path / "scores.csv"), strict=True)
    for before, now in pairs:
        for key in ("probability", "theta"):
            assert float(now[key]) == pytest.approx(float(before[key]), abs=1e-6)


def test_a_review_can_be_finished(cli, tmp_path):
    shutil.copytree(STORED / "review", review := tmp_path / "review")
    shutil.copytree(review / "qupath", review / "reviewed")
    code, text = cli("review", "import", review, "--out", tmp_path / "labels")
    assert code == 0, text
    exported = qp_tangle.read_annotations(review / "qupath/case0.tif.geojson")
    labels = qp_tangle.read_annotations(tmp_path / "labels/case0.tif.geojson")
    assert {i.id for i in labels} == {i.id for i in exported if "Proposed" not in i.label} != set()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("agreement", ["raters", STORED / "ratings.csv"]),
        (
            "statistics",
            ["cohort", "grades", STORED / "study.csv", "--measure=density", "--grade=grade"],
        ),
        ("scores", ["evaluate", STORED / "slide.tif", "--labels=x.csv", "--model=stain"]),
    ],
)
def test_a_report_is_known_as_its_commands_own(cli, tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    Path("x.csv").write_text("x,y,class\n100,100,NFT\n")
    shutil.copytree(STORED / name, name)
    code, text = cli(*command, "--out", name)
    assert code == 0, text
    before, now = (
        json.loads((at / name / f"{name}.json").read_bytes()) for at in (STORED, tmp_path)
    )
    assert before.keys() <= now.keys()
