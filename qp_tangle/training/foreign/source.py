"""What every import does with the file that it is given."""

from pathlib import Path
from typing import Any

from qp_tangle.files import sha256
from qp_tangle.models.card import coarsest_for


def origin(path: Path, out: Path, mpp: float, stain: str) -> dict[str, Any]:
    """The fields of a card that say where an imported network came from."""
    return {
        "name": out.stem,
        "mpp": mpp,
        "coarsest_mpp": coarsest_for(mpp),
        "stain": stain,
        "trained_on": f"Not known here. Imported from {path.name}, SHA-256 {sha256(path)}.",
    }
