"""What one slide's glass and stains look like, measured once for every method."""

from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict

from qp_tangle.geometry.morphology import eroded
from qp_tangle.settings import Vector
from qp_tangle.slides import chromogen, focus
from qp_tangle.slides.chromogen import OPTICAL_DENSITY, Chromogen, SeenStain
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.source import WHITE
from qp_tangle.slides.stains import Stains
from qp_tangle.slides.tissue import sketch_tissue
from qp_tangle.slides.white_balance import GlassSource, WhiteBalance, survey, white_balance
from qp_tangle.slides.windows import read_windows, window_mpp

StainSource = Literal["given", "measured", "not seen"]

HIGH_BACKGROUND = 0.15
"""An optical density of chromogen in the tissue's ground that a reader should be told of."""
_TINT_BY_GROUND = (0.07, 0.2, 0.3, 0.45), (0, 0.2, 0.3, 0)
"""A pale, even ground is tint, and is taken off. A heavy one is true staining, and stays. So does
the faintest, which all tissue has and which varies with its threads."""
_COARSEST_GROUND_MPP = 4
_MEASURED: WeakKeyDictionary[Slide, dict[Stains, "Calibration"]] = WeakKeyDictionary()


class CalibrationRecord(BaseModel):
    """A calibration as summary.json holds it. Stains are unit vectors of optical density."""

    model_config = ConfigDict(frozen=True)

    glass: Vector
    glass_source: GlassSource
    uneven_lighting_percent: float
    """By how much the darkest glass is darker than the brightest."""
    counterstain: Vector
    counterstain_source: StainSource
    counterstain_od: float | None
    """Of its darker pixels. It is compared between slides, and changes no result."""
    chromogen: Vector
    chromogen_source: StainSource
    chromogen_color: Literal["brown", "red"] | None
    chromogen_od: float | None
    ground_od: float
    """The chromogen's optical density in the tissue's even ground."""
    tint_od: float
    """How much of that `stain` takes off every pixel."""


@dataclass(frozen=True)
class Calibration:
    """How to measure the chromogen of one slide: balance its pixels, then take their density."""

    balance: WhiteBalance
    chromogen: Chromogen
    record: CalibrationRecord


def calibrate(slide: Slide, stains: Stains | None = None) -> Calibration:
    """Measure the colours of a slide's glass and stains, once while it is open.

    Only their colours are measured, so weak staining stays weak.

    Parameters
    ----------
    slide
        A whole slide or a field, with or without glass.
    stains
        Those that were `given` are used as they are. The others stand in for a stain that is
        not seen.
    """
    stains, measured = stains or Stains(), _MEASURED.setdefault(slide, {})
    if stains not in measured:
        measured[stains] = _calibrate(slide, stains)
    return measured[stains]


def _calibrate(slide: Slide, usual: Stains) -> Calibration:
    balance = glass = white_balance(slide, usual.given_background)
    windows, mpp = _tissue_windows(slide, balance), window_mpp(slide)
    seen_counterstain, seen_chromogen = chromogen.estimate_stains(windows)
    dab, dab_source = _choose(usual.dab, "dab" in usual.given, seen_chromogen)
    hematoxylin, hematoxylin_source = _choose(
        usual.hematoxylin, "hematoxylin" in usual.given, seen_counterstain
    )
    if hematoxylin_source != "given":
        hematoxylin = chromogen.set_apart(hematoxylin, dab)
    elif dab_source != "given":
        dab = chromogen.set_apart(dab, hematoxylin)
    stains = Stains(hematoxylin, dab)

    ground = chromogen.estimate_tint(windows, stains, mpp)
    # A background that someone chose is their word on what is unstained.
    tint = 0 if usual.given_background else round(float(np.interp(ground, *_TINT_BY_GROUND)), 3)
    is_tinted = ground > HIGH_BACKGROUND and seen_counterstain is None
    may_adapt = mpp <= _COARSEST_GROUND_MPP and not usual.given_background
    is_heavy = glass.source == "glass" and ground >= _TINT_BY_GROUND[0][-1]
    if is_tinted and may_adapt and not is_heavy and chromogen.stands_out(windows, stains, mpp):
        balance, tint = _surrounding_tissue(slide), 0
    levels = glass.lighting.mean(axis=2)
    record = CalibrationRecord(
        glass=glass.color,
        glass_source=balance.source,
        uneven_lighting_percent=round(100 * float(1 - levels.min() / levels.max()), 1),
        counterstain=hematoxylin,
        counterstain_source=hematoxylin_source,
        counterstain_od=seen_counterstain.strength if seen_counterstain else None,
        chromogen=dab,
        chromogen_source=dab_source,
        chromogen_color=None if dab_source == "not seen" else chromogen.color_name(dab),
        chromogen_od=seen_chromogen.strength if seen_chromogen else None,
        ground_od=round(ground, 3),
        tint_od=tint,
    )
    return Calibration(balance, Chromogen(stains, tint, is_alone=balance is not glass), record)


def _choose(usual: Vector, is_given: bool, seen: SeenStain | None) -> tuple[Vector, StainSource]:
    if is_given:
        return usual, "given"
    return (seen.color, "measured") if seen else (usual, "not seen")


def _tissue_windows(slide: Slide, balance: WhiteBalance) -> list[np.ndarray]:
    """Close-ups from all over the tissue, and of where it is brownest, in case lesions are few."""
    pixels, tissue = sketch_tissue(slide)
    warmth = OPTICAL_DENSITY[pixels[..., 2]] - OPTICAL_DENSITY[pixels[..., 0]]
    interest = np.maximum(warmth - 0.05, 0) * eroded(tissue, 3)
    windows = read_windows(slide, tissue, WHITE, interest, balance.raster)
    if slide.mpp > focus.COARSEST_MPP:
        return windows
    # Blur smears threads into an even ground, which would pass for a tint.
    blurs = [focus.blurred_pixels(window) for window in windows]
    if sum(map(np.count_nonzero, blurs)) > 0.8 * sum(blur.size for blur in blurs):
        return windows
    for window, blur in zip(windows, blurs, strict=True):
        window[blur] = WHITE
    return windows


def _surrounding_tissue(slide: Slide) -> WhiteBalance:
    """For thick sections without a counterstain, whose ground is dark and varies."""
    small = survey(slide.overview())
    square = np.ones((round(chromogen.WIDEST_OBJECT_UM / small.mpp) | 1,) * 2, np.uint8)
    ground = cv2.morphologyEx(cv2.blur(small.pixels, (3, 3)), cv2.MORPH_CLOSE, square)
    # Eroded, so that bright glass does not spread onto the tissue's edge.
    lighting = np.maximum(cv2.erode(ground, None), 20, dtype=np.float32)
    return WhiteBalance(lighting, "surrounding tissue")
