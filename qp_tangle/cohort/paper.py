"""What the cohort commands say for a paper: titles of axes, and how the rows were measured."""

from pathlib import Path

from qp_tangle import __version__
from qp_tangle.cohort.rows import Cohort
from qp_tangle.cohort.selection import WHOLE_SLIDE, facet
from qp_tangle.reports.findings import Findings
from qp_tangle.reports.prose import counted, image_analysis, in_words, software
from qp_tangle.reports.titles import MeasureTitle

_MAX_NAMED = 3


def measure_title(
    cohort: Cohort, measure: str, lesion: str | None = None, region: str | None = None
) -> MeasureTitle:
    """Without `lesion` or `region`, those of the cohort's rows are named."""
    stain = _named(cohort, "stain", "stain") or _named(cohort, "antibody", "stain")
    return MeasureTitle.of(
        cohort.column(measure).header,
        _named(cohort, "class", "lesion type") if lesion is None else lesion,
        _named(cohort, "region", "region") if region is None else region,
        stain,
    )


def _named(cohort: Cohort, key: str, noun: str) -> str:
    names = sorted({*facet(cohort, key)} - {""})
    if key == "region":
        names = ["all tissue" if name == WHOLE_SLIDE else name for name in names]
    return in_words(names) if len(names) <= _MAX_NAMED else counted(len(names), noun)


def add_methods(findings: Findings, cohort: Cohort, *libraries: str) -> None:
    """Put the image analysis before the sentences on statistics, and the software after them."""
    findings.methods[:0] = _image_analysis(cohort)
    findings.methods.append(
        f"Statistics were computed by qp-tangle {__version__}, with {software(*libraries)}."
    )


def _image_analysis(cohort: Cohort) -> list[str]:
    """From the results beside a burden.csv, or else from the little that its rows say."""
    rows = [row for row in cohort.rows() if row.text("model") and row.text("status")]
    if not rows:
        return []
    from qp_tangle.analysis.destination import read_summary  # which loads the models' runtime

    beside = cohort.tables[0].path.parent
    by_folder = {
        beside / (row.text("result") or Path(row.text("folder"), row.text("slide"))): row
        for row in rows
    }
    summaries = []
    for folder, row in by_folder.items():
        summary = read_summary(folder)
        if summary and f"model {summary.provenance.model_sha256[:8]}" in row.text("settings"):
            summaries.append(summary)
    if len(summaries) == len(by_folder):
        return image_analysis(summaries)
    models = (f"{row.text('model')} ({row.text('settings')})".removesuffix(" ()") for row in rows)
    return [f"Slides were measured in qp-tangle, with the model {in_words(models)}."]
