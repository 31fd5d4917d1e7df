import shutil
from collections import namedtuple

import onnx
import pytest
import torch

from qp_tangle import load_model
from qp_tangle.errors import InputError
from qp_tangle.training.model_file import save
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.fit import _resume, _save


@pytest.fixture
def refusal(cli, clicked, tmp_path):
    def call(*options, slides=clicked[0], labels=clicked[1]):
        out = tmp_path / "a.onnx"
        code, text = cli("train", "segmenter", slides, "--labels", labels, "--out", out, *options)
        assert (code, out.exists(), list(tmp_path.glob(".partial*"))) == (2, False, []), text
        return text

    return call


def test_only_the_network_that_a_card_names_is_fine_tuned(refusal, tmp_path):
    model, path = load_model("tangles", "cpu"), tmp_path / "parent.onnx"
    graph = onnx.load(model.session.path)
    for changes in ({"encoder": "unheard-of"}, {"decoder_channels": (8, 8)}):
        architecture = model.card.architecture.model_copy(update=changes)
        save(graph, model.card.model_copy(update={"architecture": architecture}), path)
        assert "parent.onnx cannot be fine-tuned" in refusal("--init", path)
    save(onnx.compose.add_prefix(graph, "other.", rename_inputs=False), model.card, path)
    assert "parent.onnx cannot be fine-tuned" in refusal("--init", path)
    path.write_bytes(path.read_bytes()[:5000])
    assert "parent.onnx" in refusal("--init", path)


def test_too_few_labels_are_refused(refusal, clicked, tmp_path):
    assert "Label more slides or regions" in refusal(slides=clicked[0] / "case0.tif")
    (tmp_path / "empty").mkdir()
    for number in range(4):
        (tmp_path / f"empty/case{number}.csv").touch()
    assert "No labelled object" in refusal(labels=tmp_path / "empty")


def test_regions_that_would_fill_the_disk_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "--work on a larger disk" in refusal()


def test_a_checkpoint_outlives_a_full_disk_and_a_damaged_one_is_named(tmp_path, full_disk):
    path, worker = tmp_path / "checkpoint.pt", Worker(torch.device("cpu"))
    _save(path, {}, [], {"weights": torch.ones(1)})
    with full_disk(2**20), pytest.raises(OSError, match="File too large"):
        _save(path, {}, [], {"weights": torch.ones(2**20)})
    assert _resume(path, {}, worker)[1]["weights"].tolist() == [1]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        _resume(path, {}, worker)
