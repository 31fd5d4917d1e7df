"""Turning what was found wrong with a slide into its flags and warnings."""

import re

import shapely

from qp_tangle.burden.quality import LITTLE_TISSUE, OUT_OF_FOCUS, Quality
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import SlideError
from qp_tangle.models.card import Card
from qp_tangle.names import name_key
from qp_tangle.slides.calibration import HIGH_BACKGROUND, CalibrationRecord
from qp_tangle.slides.quality import Artefact, Inspection
from qp_tangle.slides.slide import Slide

_ARTEFACTS: dict[Artefact, tuple[str, str]] = {
    "blur": (OUT_OF_FOCUS, "is out of focus"),
    "fold": ("folds", "looks folded"),
    "bubble": ("bubbles", "lies under a bubble"),
    "pen": ("pen marks", "lies under pen ink"),
}
"""Each one's flag, and what its warning says of the tissue."""
_MAX_WARNINGS = 5
_FLAGGED_SHARE = 0.02
"""Most sections have a crease somewhere. Less than this of one artefact gets only a warning."""
_MIN_TISSUE_MM2 = 0.1
"""On less, one object alone is a density of over 10 per mm²."""


def judge_quality(
    inspection: Inspection,
    regions: Regions,
    mpp: float,
    calibration: CalibrationRecord,
    card: Card,
    excludes: bool,
) -> tuple[Quality, list[str]]:
    """The quality of what was analysed, and its warnings.

    `excludes` is whether the artefacts were left out of `regions`.
    """
    to_mm2 = mpp**2 / 1e6
    analysed_mm2 = regions.analysed.area * to_mm2
    areas = {
        name: regions.chosen_part(area).area * to_mm2 for name, area in inspection.artefacts.items()
    }
    total_mm2 = analysed_mm2 + sum(areas.values()) if excludes else analysed_mm2
    fate = "and was left out" if excludes else "but was measured, as --tissue is none"
    findings: list[tuple[str | None, str]] = []
    for name, (flag, state) in _ARTEFACTS.items():
        if area_mm2 := areas.get(name):
            share = area_mm2 / total_mm2
            warning = f"{area_mm2:.3g} mm² of the tissue ({share:.1%}) {state}, {fate}."
            if name == "blur" and not analysed_mm2:
                warning = "The tissue is out of focus, so nothing was measured. Scan it again."
            findings.append((flag if share >= _FLAGGED_SHARE else None, warning))
    if not total_mm2:
        findings.append(("no tissue", ""))
    elif 0 < analysed_mm2 < _MIN_TISSUE_MM2:
        warning = f"{analysed_mm2:.2g} mm² is too little tissue to stand for a section."
        findings.append((LITTLE_TISSUE, warning))
    if analysed_mm2:
        findings += _staining_findings(calibration, card)
    quality = Quality(
        blur_mm2=areas.get("blur", 0) if inspection.focus_judged else None,
        fold_mm2=areas.get("fold", 0),
        bubble_mm2=areas.get("bubble", 0),
        pen_mm2=areas.get("pen", 0),
        artefacts_excluded=excludes,
        flags=[flag for flag, _ in findings if flag],
    )
    return quality, [warning for _, warning in findings if warning]


def check_regions(slide: Slide, regions: Regions) -> list[str]:
    """Regions that miss the tissue were probably drawn on another slide, or in another frame."""
    bounds = shapely.box(0, 0, slide.width, slide.height)
    on_slide = {name: (area & bounds).area for name, area in regions.drawn.items()}
    if on_slide and not any(area.area for area in regions.drawn.values()):
        raise SlideError(f"The regions for {slide.name} enclose no area. Draw them again.")
    if on_slide and not any(on_slide.values()):
        raise SlideError(
            f"The regions for {slide.name} lie off the slide, which is {slide.width} by "
            f"{slide.height} px. Check that they were drawn on it, in full-resolution pixels."
        )
    warnings = []
    for name, area in regions.drawn.items():
        tissue = regions.tissue_px2(regions.zones_of(name))
        if not tissue:
            warnings.append(f"The region {name} holds no tissue, and was not measured.")
        elif on_slide[name] < 0.9 * area.area:
            warnings.append(
                f"{1 - on_slide[name] / area.area:.0%} of the region {name} is off the slide."
            )
        elif (share := tissue / (area - regions.excluded).area) < 0.25:
            warnings.append(f"Only {share:.0%} of the region {name} is tissue.")
    if len(warnings) > _MAX_WARNINGS + 1:
        more = len(warnings) - _MAX_WARNINGS
        warnings[_MAX_WARNINGS:] = [f"{more:,} more regions lie wholly or partly off the tissue."]
    if not all(bounds.intersects(part) for part in shapely.get_parts(regions.excluded)):
        warnings.append("An exclusion lies off the slide.")
    if not regions.drawn and regions.analysed.is_empty:
        place = "" if regions.excluded.is_empty else " outside the exclusions"
        warnings.append(f"No tissue was found{place}, so nothing was measured. See --tissue.")
    return warnings


def _staining_findings(calibration: CalibrationRecord, card: Card) -> list[tuple[str | None, str]]:
    """Flags and warnings. What a model expects is read from its card's words on the stain."""
    words = set(re.findall(r"\w+", name_key(card.stain)))
    expects_red, expects_brown = bool(words & {"red", "aec"}), bool(words & {"brown", "dab"})
    expected = {"red": expects_red, "brown": expects_brown}
    color, findings = calibration.chromogen_color, list[tuple[str | None, str]]()
    is_measured = calibration.chromogen_source == "measured"
    if color and is_measured and any(expected.values()) and not expected[color]:
        warning = f"The chromogen is {color}, a stain that {card.name} does not expect."
        findings.append((f"unexpected stain ({color} chromogen)", warning))
    if calibration.glass_source == "surrounding tissue":
        warning = (
            "The tissue is tinted and has no counterstain. The model stain measures against the "
            "tissue nearby, and misses wide, even staining; most others do not expect this stain."
        )
        if "counterstain or none" not in name_key(card.stain):
            findings.append(("unexpected stain (no counterstain)", warning))
    elif calibration.ground_od > HIGH_BACKGROUND:
        warning = (
            f"Nearly all the tissue has the chromogen's colour (optical density "
            f"{calibration.ground_od:.2f}). Check that this is the intended immunostain, and not "
            "background."
        )
        findings.append(("high background", warning))
    return findings
