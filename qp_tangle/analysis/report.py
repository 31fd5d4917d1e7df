"""Gathering from a result's folder what its report shows."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from qp_tangle.analysis.object_store import outlines_within, sample_by_confidence
from qp_tangle.burden.counting import BurdenCounter
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import Regions
from qp_tangle.reports.names import REPORT, report_name
from qp_tangle.reports.slide_report import write_slide_report
from qp_tangle.slides.quality import Artefact
from qp_tangle.slides.slide import Slide

_GALLERY_SIZE, _ALL_GALLERIES = 48, 144


def write_reports(
    folder: Path,
    slide: Slide,
    summary: Summary,
    regions: Regions,
    artefacts: Mapping[Artefact, BaseGeometry],
    counter: BurdenCounter,
    place: str,
) -> None:
    """Write report.html for programs, the same page under a name of its own, and a thumbnail."""
    found = sum(count > 0 for count in summary.counts.values())
    gallery = sample_by_confidence(
        folder, min(_GALLERY_SIZE, max(8, _ALL_GALLERIES // max(found, 1)))
    )
    outlines_in = partial(outlines_within, folder, mpp=slide.mpp)
    write_slide_report(
        folder / REPORT, slide, summary, regions, artefacts, counter, gallery, outlines_in, place
    )
    shutil.copyfile(folder / REPORT, folder / report_name(summary))
