"""Importing tangle-tracer's Lightning checkpoints, without running the code pickled in them."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qp_tangle.errors import ModelError
from qp_tangle.files import sha256
from qp_tangle.models.card import Architecture, Card, coarsest_for
from qp_tangle.simulation.fields import Look, simulate_field
from qp_tangle.training.export import export
from qp_tangle.training.network import Segmenter

_PREFIX = "model."
_RESNETS = {  # by the last block of the third stage, and whether blocks have three convolutions
    (1, False): "resnet18",
    (5, False): "resnet34",
    (5, True): "resnet50",
    (22, True): "resnet101",
    (35, True): "resnet152",
}
_MIN_AREA_UM2 = 5
"""The smallest mask that the paper reports: 400 px at 0.11 µm/px."""


def import_checkpoint(path: Path, out: Path, mpp: float, label: str, stain: str) -> Card:
    weights = _read_weights(path)
    try:
        architecture = _architecture(weights)
        network = Segmenter(architecture, classes=1)
        network.load_state_dict(weights)
    except (KeyError, ValueError, RuntimeError):
        raise ModelError(
            f"{path.name} does not hold a one-class ResNet U-Net of segmentation-models-pytorch, "
            f"under the prefix `{_PREFIX}`."
        ) from None
    card = Card(
        name=out.stem,
        kind="segmenter",
        classes=(label,),
        thresholds=(0.5,),
        min_area_um2=_MIN_AREA_UM2,
        mpp=mpp,
        coarsest_mpp=coarsest_for(mpp),
        stain=stain,
        trained_on=f"Not known here. Imported from {path.name}, SHA-256 {sha256(path)}.",
        architecture=architecture,
    )
    rng = np.random.default_rng(0)
    sample = simulate_field(640, max(mpp, 0.11), Look.random(rng), rng, tangles_per_mm2=400).pixels
    return export(network, card, out, sample)


class _Inert:
    """Stands in for any class or function that a checkpoint names, and does nothing."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _InertMapping:
    """The same for a kind of dict, such as Lightning's AttributeDict. Only plain ones get items."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise ModelError(f"{path} is not a file.")
    try:
        # Lightning also pickles hyperparameters, of classes that torch's safe loader refuses.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [
            (type("Inert", (_InertMapping if name.lower().endswith("dict") else _Inert,), {}), name)
            for name in names
        ]
        with torch.serialization.safe_globals(stand_ins):
            checkpoint = torch.load(path, "cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        RuntimeError,
        ValueError,
        EOFError,
    ) as error:
        raise ModelError(
            f"{path.name} is not a checkpoint that can be read as plain data."
        ) from error
    state = checkpoint.get("state_dict", checkpoint) if isinstance(checkpoint, dict) else {}
    return {name: tensor for name, tensor in state.items() if str(name).startswith(_PREFIX)}


def _architecture(weights: dict[str, torch.Tensor]) -> Architecture:
    def last_index(prefix: str) -> int:
        return max(
            int(name.removeprefix(prefix).split(".")[0])
            for name in weights
            if name.startswith(prefix)
        )

    encoder = _RESNETS[
        last_index("model.encoder.layer3."), "model.encoder.layer1.0.conv3.weight" in weights
    ]
    depth = last_index("model.decoder.blocks.") + 1
    channels = [len(weights[f"model.decoder.blocks.{i}.conv1.0.weight"]) for i in range(depth)]
    return Architecture(encoder=encoder, depth=depth, decoder_channels=tuple(channels))
