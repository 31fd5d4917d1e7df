"""A run over an archive folder leaks no token, and replaces nothing that is not its own."""

import csv
import json
import os
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import onnx
import pytest
from distributed import LocalCluster

from qp_tangle.archive import document
from qp_tangle.archive.client import Archive
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.archive.transport import DisconnectedError

STORED = Path(__file__).parents[2] / "stored/0.3.0"


@pytest.fixture
def analyze(cli, archive, folder, tmp_path):
    def call(*more, model="stain", at=folder["_id"], out="out"):
        return cli("archive", "analyze", at, "--model", model, "--out", tmp_path / out, *more)

    return call


def names(records):
    return [record["annotation"]["name"] for record in records]


def test_workers_can_only_read_for_hours_and_not_afterwards(
    analyze, archive, upload, spotted, monkeypatch
):
    upload(spotted())
    tokens, fetch = [], ArchiveSlide.fetch

    def watched(slide, *arguments):
        tokens.append(slide.archive.check_login())
        return fetch(slide, *arguments)

    monkeypatch.setattr(ArchiveSlide, "fetch", watched)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0", **options) as cluster:
        assert analyze("--scheduler", cluster.scheduler_address)[0] == 0
    (token,) = tokens
    assert token["scope"] == ["core.data.read"]
    assert datetime.fromisoformat(token["expires"]) < datetime.now(UTC) + timedelta(days=1)
    with pytest.raises(DisconnectedError, match="revoked"):
        Archive(archive.url, token["_id"]).check_login()


@pytest.mark.parametrize(
    ("address", "more", "connects"),
    [
        ("tcp://cluster.invalid:8786", [], False),
        ("192.0.2.1:8786", [], False),
        ("tcp://cluster.invalid:8786", ["--insecure-scheduler"], True),
        ("tls://cluster.invalid:8786", [], True),
        ("tcp://[::1]:8786", [], True),
    ],
)
def test_beyond_loopback_a_cluster_needs_tls(
    analyze, upload, spotted, monkeypatch, address, more, connects
):
    def no_answer(**options):
        raise OSError("stand-in")

    monkeypatch.setattr("qp_tangle.analysis.cluster.Client", no_answer)
    upload(spotted(side=100))
    code, text = analyze("--scheduler", address, *more)
    assert (code, "stand-in" in text, "clear text" in text) == (2, connects, not connects)


@pytest.mark.parametrize("is_older_release", [False, True])
def test_a_second_folder_needs_another_out(analyze, upload, spotted, tmp_path, is_older_release):
    first, second = (upload(spotted(side=side), at=f"{side}/a.tif") for side in (100, 200))
    analyze(at=first["folderId"])
    before = (tmp_path / "out/burden.csv").read_bytes()
    if is_older_release:
        (tmp_path / "out/.batch.json").unlink()
    code, text = analyze(at=second["folderId"])
    assert (code, "Choose another --out" in text) == (2, True)
    assert (tmp_path / "out/burden.csv").read_bytes() == before


def test_a_stored_result_is_kept_by_its_models_namesake_and_replaced_by_itself(
    analyze, upload, girder, stored, tmp_path
):
    released = json.loads((STORED / "archive-item.json").read_bytes())
    item = upload(STORED / "slide.tif", **released["meta"])
    girder.post(f"annotation/item/{item['_id']}", json=released["annotations"])
    assert analyze("--cache-gb", 1e-9, model=STORED / "segmenter.onnx")[0] == 1
    with (tmp_path / "out/burden.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)  # a failed run leaves the earlier result in the table
    assert (row["count"], row["status"]) == ("5", "measured")

    graph = onnx.load(STORED / "segmenter.onnx")
    graph.doc_string = "Trained again"
    onnx.save(graph, second := tmp_path / "segmenter.onnx")
    (old,) = stored(item)
    analyze(model=second, out="second")
    assert "1 already done" in analyze(model=second, out="second")[1]
    kept, beside = stored(item)
    assert (kept, names([beside])[0][:21]) == (old, "qp-tangle segmenter [")

    assert analyze(model=STORED / "segmenter.onnx")[0] == 0
    assert names(stored(item)) == names([beside, old])
    assert stored(item)[1]["_id"] != old["_id"]


def test_a_trained_model_cannot_take_a_bundled_name(call, folder):
    code, log = call("TrainModel", folder["_id"], name="Amyloid")
    assert (code, "name of a bundled model" in log) == (2, True)


def test_the_forms_pixel_size_only_fills_in(call, upload, spotted, girder):
    def used(path, **options):
        code, log = call("MeasureStain", path, item := upload(path), **options)
        assert code == 0, log
        return girder.getItem(item["_id"])["meta"]["qp-tangle stain"]["provenance"]["mpp"], log

    mpp, log = used(spotted("a.tif", 100, 0.5), mpp=0.25)
    assert (mpp, "Advanced > Forced pixel size" in log) == (0.5, True)
    assert used(spotted("b.tif", 100, None), mpp=0.25)[0] == 0.25
    assert used(spotted("c.tif", 100, 0.5), force_mpp=0.25)[0] == 0.25


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_cancelled_task_removes_the_upload_that_was_in_flight(
    call, upload, spotted, stored, monkeypatch
):
    monkeypatch.setattr(document, "_MAX_BYTES", 2500)
    item, create = upload(path := spotted()), Archive.create_annotation
    parts = []

    def cancelled_meanwhile(archive, item_id, content):
        if "(1 of" in content["name"]:
            parts.append(content)
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(0.1)
        return create(archive, item_id, content)

    monkeypatch.setattr(Archive, "create_annotation", cancelled_meanwhile)
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        assert call("MeasureStain", path, item)[0] == 130
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert stored(item) == stored(item, maps=True) == []
    assert parts[0]["description"].startswith("Incomplete")  # should the task be killed outright


def test_a_task_finds_regions_that_another_run_can_name(call, upload, stored, results_of):
    item, model = upload(slide := STORED / "slide.tif"), STORED / "regions.onnx"
    code, log = call("MeasureStain", slide, item, regionModel=model)
    assert code == 0, log
    assert names(stored(item)) == ["qp-tangle regions regions", "qp-tangle stain in regions.onnx"]
    assert call("MeasureStain", slide, item, annotations="qp-tangle regions regions")[0] == 0
    outlined, named = results_of(item)
    assert outlined["Cortex: DAB % stained"] == pytest.approx(named["Cortex: DAB % stained"])
