"""A THETA model, stored as one JSON file of plain numbers.

Its log-odds are a linear term plus the leaves of trees of depth two. Bagging and stacking only
weight those, so the whole ensemble is one such sum.
"""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from qp_tangle.errors import ModelError, describe_invalid
from qp_tangle.files import write_bytes
from qp_tangle.limits import MIB, SizeLimit

MAX_REGIONS = 200
_SIZE_LIMIT = SizeLimit(32 * MIB, "Make a model with pet train", ModelError)

Condition = tuple[int, float, bool]
"""A region's index, a threshold, and whether the SUVR must be above it or not."""
ALWAYS: Condition = (0, -1.0, True)
Leaf = tuple[Condition, Condition, float]


class ThetaModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    kind: Literal["theta"] = "theta"
    format_version: Literal[1] = 1
    card: dict[str, Any] = {}
    """What it was trained and tested on, and the scores."""
    regions: list[str] = Field(min_length=2, max_length=MAX_REGIONS, fail_fast=True)
    background: list[float] = Field(fail_fast=True)
    """The training scans' median SUVRs."""
    intercept: float
    slopes: list[float] = Field(fail_fast=True)
    leaves: list[Leaf] = Field(fail_fast=True)
    trained_on: list[str] = Field([], fail_fast=True)
    """The training scans' fingerprints, so that a report can tell them from new ones."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        count, used = len(self.regions), self.conditions[0]
        if {len(self.background), len(self.slopes)} != {count} or (
            (used < 0) | (used >= count)
        ).any():
            raise ValueError("its parts do not fit its regions")
        return self

    @cached_property
    def conditions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The regions, thresholds and directions, each of shape (2, leaves)."""
        table = np.array([leaf[:2] for leaf in self.leaves], float).reshape(-1, 2, 3).T.copy()
        return table[0].astype(int), table[1], table[2] > 0

    @cached_property
    def values(self) -> np.ndarray:
        return np.array([leaf[2] for leaf in self.leaves])

    def met(self, suvrs: np.ndarray) -> np.ndarray:
        """Which conditions one scan meets, as 0 or 1."""
        regions, thresholds, above = self.conditions
        return ((suvrs[regions] > thresholds) == above).astype(float)

    def log_odds(self, suvrs: np.ndarray) -> float:
        """Of one scan at a time, so that not even rounding depends on the others."""
        trees = (self.met(suvrs).prod(axis=0) * self.values).sum()
        return self.intercept + (suvrs * self.slopes).sum() + trees

    def save(self, path: Path) -> None:
        write_bytes(path, self.model_dump_json().encode())


def load_theta_model(path: Path) -> ThetaModel:
    if not path.is_file():
        raise ModelError(f"{path} is not a file. Make a model with pet train.")
    try:
        return ThetaModel.model_validate_json(_SIZE_LIMIT.read_bytes(path))
    except ValidationError as error:
        raise ModelError(
            f"{path.name} is not a model from pet train, or is from a later version "
            f"({describe_invalid(error)[:120]})."
        ) from None


def fingerprint(suvrs: np.ndarray) -> str:
    """Tells a scan again, and holds neither its id nor its values."""
    return hashlib.sha256(suvrs.round(4).astype("<f8").tobytes()).hexdigest()[:12]
