"""Colour deconvolution, by QuPath's rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from qp_tangle.settings import DAB, HEMATOXYLIN, STAIN_VECTORS, SlideSettings, Vector


@dataclass(frozen=True)
class Stains:
    """Optical densities of the two stains in red, green and blue, and the colour of bare glass."""

    hematoxylin: Vector = HEMATOXYLIN
    dab: Vector = DAB
    background: Vector = (255, 255, 255)
    given: frozenset[str] = frozenset()
    """The names of those that someone chose. Calibration measures the others."""

    @classmethod
    def of(cls, settings: SlideSettings) -> Self:
        given = frozenset(settings.model_fields_set.intersection(STAIN_VECTORS))
        return cls(settings.hematoxylin, settings.dab, settings.background, given)

    def as_settings(self) -> SlideSettings:
        return SlideSettings(**{name: getattr(self, name) for name in self.given})

    @property
    def given_background(self) -> Vector | None:
        return self.background if "background" in self.given else None

    @property
    def vectors(self) -> tuple[Vector, Vector, Vector]:
        return self.hematoxylin, self.dab, self.background

    @cached_property
    def matrix(self) -> np.ndarray:
        """Unit rows: haematoxylin, DAB and the residual."""
        rows = np.array([self.hematoxylin, self.dab, np.cross(self.hematoxylin, self.dab)])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def dab_density(self, rgb: np.ndarray, darkest: int = 1) -> np.ndarray:
        """The DAB channel of uint8 (h, w, 3) pixels as float32 (h, w). It can be negative.

        Values below `darkest` count as `darkest`.
        """
        table = self.table(1, darkest).astype(np.float32)
        return cv2.transform(cv2.LUT(rgb, table[:, None]), np.ones((1, 3), np.float32))

    def table(self, stain: int, darkest: int = 1) -> np.ndarray:
        """(256, 3): what each level of red, green and blue adds to a stain's density."""
        values = np.maximum(np.arange(256), darkest)[:, None]
        density = np.maximum(0, -np.log10(values / self.background))
        return density * np.linalg.inv(self.matrix)[:, stain]
