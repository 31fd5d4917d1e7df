"""The tangle paper's two slide scores, which have a meaning for mature tangles only."""

from qp_tangle.models.classes import TANGLE
from qp_tangle.names import class_key

_GRADES = [(21, "frequent"), (6, "moderate"), (1, "sparse"), (0, "none")]
_MIN_AREA_MM2 = 0.9


def is_tangle(label: str) -> bool:
    """Also `Mature tangle`, and the `iNFT` that Vizcarra et al. set against pre-tangles."""
    key = class_key(label.rpartition(": ")[2]).removeprefix("mature").strip()
    return class_key(key) in (class_key(TANGLE), "inft")


def cerad_like_grade(hotspot_count: int, tissue_area_mm2: float) -> str | None:
    """The grade of the densest field. Less tissue than one field would understate it."""
    grade = next(name for minimum, name in _GRADES if hotspot_count >= minimum)
    return grade if tissue_area_mm2 >= _MIN_AREA_MM2 or grade == "frequent" else None


def nftdetector_score(density_per_mm2: float, median_tissue_area_mm2: float | None) -> float | None:
    """The count that a slide of the training set's median tissue area would have."""
    return None if median_tissue_area_mm2 is None else density_per_mm2 * median_tissue_area_mm2
