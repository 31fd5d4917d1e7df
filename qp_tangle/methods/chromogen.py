"""Outlining chromogen by its optical density, with each slide's own glass and stain colours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qp_tangle.detection.intensity import TIERS, IntensityCounter
from qp_tangle.detection.objects import Objects
from qp_tangle.methods.base import Method, Search
from qp_tangle.methods.stain import StainMethod
from qp_tangle.settings import Settings
from qp_tangle.slides.calibration import calibrate
from qp_tangle.slides.raster import Raster


class ChromogenMethod(StainMethod):
    procedure = (
        "by its optical density after colour deconvolution (Ruifrok and Johnston, 2001), "
        "calibrated to each slide"
    )
    measures = (*StainMethod.measures, *(f"{tier}_percent" for tier in TIERS), "mean_od")
    _coarse_caveat = (
        "threads and small objects lose their colour, so less is found than in a finer scan. "
        "Compare only slides of one resolution."
    )

    def find(self, search: Search) -> Iterator[Objects]:
        slide = search.slide
        calibration = calibrate(slide, search.stains)
        balanced = calibration.balance.raster(slide.at(max(self.card.mpp, slide.mpp)))
        intensities = IntensityCounter(search.regions, search.thresholds[0])

        def observe(
            raster: Raster, x: int, y: int, pixels: np.ndarray, scores: np.ndarray | None
        ) -> None:
            assert scores is not None
            intensities.add(raster, x, y, scores[0])
            if search.observe:
                search.observe(raster, x, y, pixels, scores)

        observed = replace(search, observe=observe)
        yield from self._outline(observed, balanced, calibration.chromogen.density)
        nothing = replace(Objects.empty(), label=self.card.classes[0])
        yield replace(nothing, zone_sums=intensities.zone_sums())

    def describe_settings(self, settings: Settings) -> list[tuple[str, str]]:
        return Method.describe_settings(self, settings)  # the calibration shows the vectors
