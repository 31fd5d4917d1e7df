"""Importing tangle-tracer's Lightning checkpoints, without running the code pickled in them."""

import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qp_tangle.errors import ModelError
from qp_tangle.limits import MIB, SizeLimit
from qp_tangle.methods.catalogue import MODEL_SIZE_LIMIT
from qp_tangle.models.card import Architecture, Card
from qp_tangle.simulation.fields import Look, simulate_field
from qp_tangle.training.foreign.source import origin
from qp_tangle.training.networks.architectures import Segmenter
from qp_tangle.training.networks.export import export

_PREFIX = "model."
_RESNETS = {  # by the last block of the third stage, and whether blocks have three convolutions
    (1, False): "resnet18",
    (5, False): "resnet34",
    (5, True): "resnet50",
    (22, True): "resnet101",
    (35, True): "resnet152",
}
_MAX_CHANNELS = 1024
_PICKLE_LIMIT = SizeLimit(16 * MIB, "Save its weights alone", ModelError)
_MIN_AREA_UM2 = 5
"""The smallest mask that the paper reports: 400 px at 0.11 µm/px."""


def import_checkpoint(
    path: Path, out: Path, mpp: float, labels: tuple[str, ...], stain: str
) -> Card:
    if len(labels) > 1:
        raise ModelError("A checkpoint has one class. Give --label once.")
    MODEL_SIZE_LIMIT.check_file(path)
    weights = _read_weights(path)
    try:
        architecture = _architecture(weights, path.name)
        network = Segmenter(architecture, classes=1)
        network.load_state_dict(weights)
    except (KeyError, ValueError, TypeError, RuntimeError):
        raise ModelError(
            f"{path.name} does not hold a one-class ResNet U-Net of segmentation-models-pytorch, "
            f"under the prefix `{_PREFIX}`."
        ) from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ModelError(f"{path.name} has weights that are not numbers. Take an earlier epoch.")
    card = Card(
        kind="segmenter",
        classes=labels or ("NFT",),
        thresholds=(0.5,),
        min_area_um2=_MIN_AREA_UM2,
        architecture=architecture,
        **origin(path, out, mpp, stain),
    )
    rng = np.random.default_rng(0)
    sample = simulate_field(
        640, min(max(mpp, 0.11), 2), Look.random(rng), rng, tangles_per_mm2=400
    ).pixels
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
    try:
        with zipfile.ZipFile(path) as archive:
            MODEL_SIZE_LIMIT.check_zip(path, archive)
            for part in archive.infolist():
                if part.filename.endswith(".pkl"):
                    _PICKLE_LIMIT.check(f"The pickle in {path.name}", part.file_size)
        # Lightning also pickles hyperparameters, of classes that torch's safe loader refuses.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [
            (type("Inert", (_InertMapping if name.lower().endswith("dict") else _Inert,), {}), name)
            for name in names
        ]
        with torch.serialization.safe_globals(stand_ins):
            checkpoint = torch.load(path, "cpu", weights_only=True)
        state = checkpoint.get("state_dict", checkpoint)
        return {name: tensor for name, tensor in state.items() if str(name).startswith(_PREFIX)}
    except ModelError:
        raise
    except Exception as error:  # torch's loader has many kinds
        raise ModelError(
            f"{path.name} is cut short, or is not a checkpoint that can be read as plain data. "
            "Download it again."
        ) from error


def _architecture(weights: dict[str, torch.Tensor], name: str) -> Architecture:
    def last_index(prefix: str) -> int:
        return max(
            int(key.removeprefix(prefix).split(".")[0]) for key in weights if key.startswith(prefix)
        )

    encoder = _RESNETS[
        last_index("model.encoder.layer3."), "model.encoder.layer1.0.conv3.weight" in weights
    ]
    depth = last_index("model.decoder.blocks.") + 1
    channels = [len(weights[f"model.decoder.blocks.{i}.conv1.0.weight"]) for i in range(depth)]
    if max(channels) > _MAX_CHANNELS:  # a small file can claim tensors of any shape
        raise ModelError(f"{name} has a decoder over the limit of {_MAX_CHANNELS} channels.")
    return Architecture(encoder=encoder, depth=depth, decoder_channels=tuple(channels))
