"""What is settled about a slide before any object is sought: its tissue, regions and quality."""

from collections.abc import Sequence
from dataclasses import dataclass

from qp_tangle.analysis.quality import check_regions, judge_quality
from qp_tangle.analysis.stored import StoredRun, searched_regions
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.burden.depth import NO_DEPTH, DepthCounter, count_by_depth, has_both_matters
from qp_tangle.burden.quality import Quality
from qp_tangle.detection.regions import Regions, is_exclusion, merged
from qp_tangle.models.card import Card
from qp_tangle.progress import Progress
from qp_tangle.settings import Settings
from qp_tangle.slides.calibration import CalibrationRecord, calibrate
from qp_tangle.slides.quality import Inspection, inspect_slide
from qp_tangle.slides.slide import Slide
from qp_tangle.slides.stains import Stains


@dataclass(frozen=True)
class Survey:
    inspection: Inspection
    regions: Regions
    calibration: CalibrationRecord
    quality: Quality
    by_depth: DepthCounter | None
    warnings: list[str]
    is_out_of_focus: bool
    """Whether blur has left nothing to measure."""
    has_unsearched_tissue: bool
    """Whether the regions reach past what the stored run searched. That part is left out."""


def survey_slide(
    slide: Slide,
    areas: Sequence[Annotation],
    card: Card,
    settings: Settings,
    reused: StoredRun | None,
    progress: Progress,
) -> Survey:
    """`areas` are regions and exclusions. A recount gives the run whose objects are `reused`."""
    wanted = merged([item for item in areas if not is_exclusion(item)])
    inspection = inspect_slide(slide, settings.tissue, progress, wanted)
    regions, unsearched = searched_regions(Regions.within(inspection.usable, areas), reused)
    calibration = calibrate(slide, Stains.of(settings)).record
    finds_tissue = settings.tissue != "none"
    quality, doubts = judge_quality(
        inspection, regions, slide.mpp, calibration, card, excludes=finds_tissue
    )
    is_out_of_focus = regions.analysed.is_empty and bool(quality.blur_mm2)
    of_regions = [] if is_out_of_focus else check_regions(slide, regions)
    warnings = inspection.warnings + unsearched + of_regions + doubts
    section = inspection.tissue if finds_tissue else inspection.usable
    by_depth = count_by_depth(slide, regions, section)
    if not by_depth and has_both_matters(regions):
        warnings.append(NO_DEPTH)
    return Survey(
        inspection,
        regions,
        calibration,
        quality,
        by_depth,
        warnings,
        is_out_of_focus,
        bool(unsearched),
    )
