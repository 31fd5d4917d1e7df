"""Writing an ONNX graph with its card."""

from pathlib import Path

import onnx

from qp_tangle.files import staged
from qp_tangle.models.card import METADATA_KEY, Card


def save(model: onnx.ModelProto, card: Card, path: Path) -> None:
    onnx.helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    onnx.save(model, path, format="protobuf")


def rewrite_card(path: Path, card: Card, out: Path | None = None) -> None:
    """Give a model another card, in place or in a copy at `out`."""
    with staged(out or path) as draft:
        save(onnx.load(path), card, draft)
