import json

import numpy as np
import onnx
import pytest

from qp_tangle import load_model, open_slide
from qp_tangle.errors import ModelError
from qp_tangle.models import session
from qp_tangle.models.card import METADATA_KEY
from qp_tangle.models.names import bundled_files

BUNDLED = bundled_files()


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_card_says_what_it_was_tested_on(name):
    card = load_model(name).card
    assert card.name == name
    assert card.tested_on
    assert BUNDLED[name].stat().st_size < 15e6


def test_the_half_precision_graph_agrees_with_the_full(simulated, tmp_path):
    """On the CPU: this checks the conversion that CUDA runs, and not CUDA."""
    (tmp_path / "half.onnx").write_bytes(session.half_precision(BUNDLED["tangles"]))
    with open_slide(simulated[0]) as slide:
        pixels = slide.at(0.5).read(1200, 600, 768, 768)
    full, half = (
        load_model(m, "cpu").session.run(pixels) for m in ("tangles", tmp_path / "half.onnx")
    )
    assert (full > 0.5).sum() > 200
    assert np.abs(full - half).max() < 0.03


def test_cuda_fails_where_auto_takes_the_cpu(monkeypatch):
    monkeypatch.setattr(session, "_has_nvidia_driver", lambda: False)
    assert load_model("tangles", "auto").device == "cpu"
    with pytest.raises(ModelError, match="CUDA is not available"):
        load_model("tangles", "cuda")


def card_with(classes=("NFT",), **changes):
    card = load_model("tangles").card.model_dump(mode="json")
    return json.dumps(card | changes | {"classes": list(classes)})


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (None, "no qp-tangle model card"),
        ("{", "cannot be read"),
        pytest.param("[" * 100_000, "cannot be read", id="deep"),
        pytest.param(card_with(kind="detector"), "does not compute", id="kind"),
        pytest.param(card_with(kind="classifier"), "does not compute", id="forests"),
        pytest.param(card_with(classes="ab", thresholds=(0.5, 0.5)), "not compute", id="classes"),
        (json.dumps({"format_version": 99}), "newer"),
        (json.dumps({"format_version": 1}), "broken card"),
    ],
)
def test_foreign_and_broken_cards(tmp_path, card, cause):
    model = onnx.load(BUNDLED["tangles"])
    onnx.helper.set_model_props(model, {METADATA_KEY: card} if card else {})
    onnx.save(model, tmp_path / "a.onnx")
    with pytest.raises(ModelError, match=f"a.onnx.*{cause}"):
        load_model(tmp_path / "a.onnx")


def test_a_network_that_gives_nan_does_not_pass_for_a_clean_slide(tmp_path):
    model = onnx.load(BUNDLED["tangles"])
    last = [node for node in model.graph.node if node.op_type == "Conv"][-1]
    weights = next(item for item in model.graph.initializer if item.name == last.input[1])
    weights.raw_data = np.full(weights.dims, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "a.onnx")
    with pytest.raises(ModelError, match="not numbers"):
        load_model(tmp_path / "a.onnx")


def test_a_truncated_model(tmp_path):
    (tmp_path / "a.onnx").write_bytes(BUNDLED["tangles"].read_bytes()[:5000])
    with pytest.raises(ModelError, match="cannot be loaded"):
        load_model(tmp_path / "a.onnx")


@pytest.mark.parametrize(("name", "stride"), [("tangles", 1), ("amyloid", 8)])
def test_padding_tiles_to_one_shape_as_on_cuda_changes_nothing_within_the_margin(name, stride):
    model = load_model(name, "cpu")
    pixels = np.random.default_rng(0).integers(0, 255, (384, 448, 3), np.uint8)
    plain, model.session.device = model.session.run(pixels), "cuda"
    padded, margin = model.session.run(pixels), model.card.context_px // stride
    assert padded.shape == plain.shape
    assert np.abs(padded - plain)[:, :-margin, :-margin].max() < 0.01
