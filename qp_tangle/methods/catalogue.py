"""Finding a model by name or path, and loading it on a device."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from qp_tangle.errors import ModelError, describe_invalid
from qp_tangle.files import sha256
from qp_tangle.limits import GIB, SizeLimit
from qp_tangle.models.card import FORMAT_VERSION, METADATA_KEY, Card
from qp_tangle.models.names import bundled_files
from qp_tangle.models.session import Session
from qp_tangle.settings import Device

MODEL_SIZE_LIMIT = SizeLimit(2 * GIB, "Save its weights alone", ModelError)
"""The most that one ONNX file holds. A ResNet-152 U-Net with its optimiser's state takes 0.8 GB."""
STAIN = Card(
    name="stain",
    kind="stain",
    classes=("DAB",),
    thresholds=(0.25,),
    min_area_um2=5,
    mpp=1,
    coarsest_mpp=20,
    stain="DAB with haematoxylin, or any two stains whose vectors are given",
    trained_on="Nothing: it thresholds the DAB channel, with the settings of Pansuwan et al.",
    notes=(
        "Its outlines equal QuPath 0.4.3's on the reference cases of the test suite.",
        "It finds all stain, and does not tell lesions from threads, pigment or dirt.",
    ),
)
_STAIN_SHA256 = "6e79512a4590ad840cd060504c8981a5cbc8c4c0847c16559a1e5ea1dd758095"
"""Stands for the hash of a file. Results store it, so it changes only with the card's numbers."""


@dataclass(frozen=True)
class Model:
    card: Card
    sha256: str
    session: Session | None = None
    """None for `stain`, which has no graph."""

    @property
    def device(self) -> str:
        return self.session.device if self.session else "cpu"


def load_model(name: str | Path, device: Device = "auto") -> Model:
    """A bundled model by name, or any model by the path of its ONNX file."""
    if str(name) == STAIN.name:
        return Model(STAIN, _STAIN_SHA256)
    path = bundled_files().get(str(name), Path(name))
    if not path.is_file():
        known = ", ".join([STAIN.name, *bundled_files()])
        raise ModelError(f"{name} is neither a file nor a bundled model ({known}).")
    MODEL_SIZE_LIMIT.check_file(path)
    session = Session(path, device)
    card = _read_card(session, path)
    if not _fits(session, card):
        raise ModelError(
            f"{path.name} does not compute what its card says: a {card.kind} of "
            f"{', '.join(card.classes)}. Train or import it again."
        )
    return Model(card, sha256(path), session)


def _fits(session: Session, card: Card) -> bool:
    """Whether the graph's outputs, for blank inputs, have the shapes that the card implies."""
    if card.kind == "classifier":
        wanted = [(f"{n}.features", len(f.classes)) for n, f in enumerate(card.graph_forests)]
        found = zip(session.inputs, (item.shape[-1] for item in session.call()), strict=False)
        return bool(card.forests) and list(found) == wanted
    if "pixels" not in session.inputs:
        return False
    side, count = card.window_px or 64, len(card.classes)
    shape = session.call(pixels=np.zeros((1, side, side, 3), np.uint8))[0].shape[1:]
    return shape[:1] == (count + 4,) if card.kind == "detector" else shape == (count, side, side)


def _read_card(session: Session, path: Path) -> Card:
    if (text := session.metadata.get(METADATA_KEY)) is None:
        raise ModelError(
            f"{path.name} has no qp-tangle model card. "
            "Make models with `qp-tangle train` or `qp-tangle models import`."
        )
    try:
        if json.loads(text)["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{path.name} was made by a newer qp-tangle. Upgrade to use it.")
        return Card.model_validate_json(text)
    except ValidationError as error:
        raise ModelError(f"{path.name} has a broken card ({describe_invalid(error)}).") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ModelError(f"{path.name} has a card that cannot be read.") from None
