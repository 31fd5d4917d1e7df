"""burden.csv loses nothing that people typed, and never passes unlike results for alike."""

import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

import qp_tangle
from qp_tangle import Settings
from qp_tangle.analysis.table import BurdenTable
from qp_tangle.methods.catalogue import STAIN, load_model

STORED = Path(__file__).parents[1] / "stored/0.3.0"


@pytest.fixture
def slides(write_spotted):
    return write_spotted("ab")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def analyze(slides, out):
    def run(name="", model="stain", **settings):
        return qp_tangle.analyze(slides / name, model, out, settings=Settings(**settings))

    return run


def cells(path, *columns):
    with path.open(encoding="utf-8") as file:
        return [tuple(map(row.get, columns)) for row in csv.DictReader(file)]


def test_what_was_typed_into_the_table_is_kept(analyze, out):
    table = analyze().table
    typed = table.read_text("utf-8").replace("status", "status,donor", 1)
    table.write_text(typed, "utf-8")
    analyze()
    analyze(threshold=0.3)
    (copy,) = out.glob("burden.*.csv")
    assert copy.read_text("utf-8") == typed


def test_unlike_results_are_marked_and_not_pooled(analyze, cli, out, tmp_path, caplog):
    analyze()
    batch = analyze("a.tif", threshold=2)
    (_, new), (status, old) = cells(batch.table, "status", "settings")
    assert (status, new) == ("measured with other settings", f"{old}; threshold 2.0")
    assert "b.tif had other settings" in caplog.text
    assert "Not comparable" in batch.index.read_text("utf-8")
    (sheet := tmp_path / "cases.csv").write_text("slide,grade\na.tif,none\nb.tif,sparse\n")
    options = "--cases", sheet, "--measure", "count", "--grade", "grade", "--out", tmp_path / "s"
    code, text = cli("cohort", "grades", batch.table, *options)
    assert (code, "settings" in text) == (2, True)
    assert cells(analyze(threshold=2).table, "status") == [("measured",)] * 2


def test_a_killed_rerun_leaves_no_figure_that_a_summary_contradicts(analyze, out, monkeypatch):
    analyze()
    seen = []

    def on_disk_now(table):
        counts = {
            f.parent.name: json.loads(f.read_bytes())["counts"] for f in out.glob("*/summary.json")
        }
        rows = cells(out / "burden.csv", "slide", "count")
        seen.extend(count in ("", str(counts[name]["DAB"])) for name, count in rows)

    monkeypatch.setattr(BurdenTable, "save_now_and_then", on_disk_now)
    assert cells(analyze(threshold=2).table, "count") == [("0",)] * 2
    assert seen == [True] * 4


def test_a_result_of_an_older_method_or_bundled_model_is_replaced(analyze, monkeypatch):
    stain = load_model(STAIN.name)
    analyze(model=replace(stain, sha256="0" * 64))
    assert len(analyze().analysed) == 2
    monkeypatch.setattr(stain.method, "revision", stain.method.revision + 1)
    assert len(analyze().analysed) == 2
    assert len(analyze().skipped) == 2


def test_a_second_model_of_the_same_name_replaces_nothing(out, tmp_path):
    graph = onnx.load(first := STORED / "segmenter.onnx")
    graph.doc_string = "Trained again"
    onnx.save(graph, second := tmp_path / first.name)
    table = qp_tangle.analyze(STORED / "slide.tif", first, out).table
    before = table.read_bytes()
    with pytest.raises(qp_tangle.QpTangleError, match="another model named segmenter"):
        qp_tangle.analyze(STORED / "slide.tif", second, out)
    assert table.read_bytes() == before


def test_a_renamed_slide_is_listed_once_and_a_copy_twice(analyze, slides, out):
    (slides / "bad.svs").write_text("not a slide")
    analyze()
    (out / "a.tif/notes.txt").write_text("mine")
    (slides / "a.tif").rename(slides / "c.tif")
    (slides / "bad.svs").unlink()
    assert cells(analyze().table, "slide", "count") == [("b.tif", "2"), ("c.tif", "1")]
    assert (out / "c.tif/notes.txt").exists()
    shutil.copy2(slides / "c.tif", slides / "d.tif")
    assert cells(analyze("d.tif").table, "slide") == [("b.tif",), ("c.tif",), ("d.tif",)]


def test_a_damaged_summary_is_listed_and_repaired(analyze, out):
    analyze()
    (out / "a.tif/summary.json").write_text("{")
    (out / "a.tif/objects.geojson").write_text("mine")
    assert "summary.json is damaged" in cells(analyze("b.tif").table, "status")[0][0]
    assert cells(analyze().table, "count") == [("1",), ("2",)]
    assert (out / "a.tif/objects.kept-1.geojson").read_text() == "mine"


def test_a_slide_that_was_replaced_by_an_older_file_is_not_done(analyze, slides):
    analyze()
    os.utime(slides / "a.tif", (1e9, 1e9))
    assert analyze().analysed == ["a.tif"]
