"""The study command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from qp_tangle.cli import console
from qp_tangle.cli.analysis import Redo, Scheduler, show_failures
from qp_tangle.cli.archive import CacheGb, InsecureScheduler, Url
from qp_tangle.cli.parameters import AnalysisOptions, flat
from qp_tangle.errors import InputError
from qp_tangle.study.design import StudyDesign

if TYPE_CHECKING:
    from qp_tangle.study.plan import StudyPlan

_LISTED_SLIDES = 100


def study(
    slides: list[str],
    /,
    *,
    out: Annotated[Path | None, Parameter(help="Folder for the tables and the results.")] = None,
    dry_run: bool = False,
    design: Annotated[StudyDesign | None, flat("The study")] = None,
    url: Url = None,
    scheduler: Scheduler = None,
    insecure_scheduler: InsecureScheduler = False,
    redo: Redo = False,
    cache_gb: CacheGb = 50,
    settings: AnalysisOptions = None,
) -> int:
    """Analyse a whole study, and make a table with a row per donor. Run it again to resume.

    Parameters
    ----------
    slides
        Slides or folders of them, a QuPath project, or a folder of the archive.
    dry_run
        Only show each slide's donor, region, stain and models.
    """
    from qp_tangle.study.plan import plan_study

    if not (out or dry_run):
        raise InputError("Give a folder for the results with --out, or look first with --dry-run.")
    with console.showing_progress() as progress:
        plan = plan_study(
            slides, design, settings=settings, url=url, scheduler=scheduler, progress=progress
        )
    _show_plan(plan, list_all=dry_run)
    plan.check_slides()
    if dry_run or not out:
        return 0
    from qp_tangle.study.page import WORKBOOK
    from qp_tangle.study.run import run_study

    with console.showing_progress() as progress:
        done = run_study(
            plan,
            out,
            scheduler=scheduler,
            insecure_scheduler=insecure_scheduler,
            redo=redo,
            cache_gb=cache_gb,
            progress=progress,
        )
    batch, states = done.batch, dict[str, str]()
    for state, names in (
        ("already done", batch.skipped),
        ("recounted", batch.recounted),
        ("analysed", batch.analysed),
        ("failed", batch.failures),
    ):
        states |= dict.fromkeys(names, state)  # a slide's models may differ, and the last counts
    counts = ", ".join(f"{count} {state}" for state, count in Counter(states.values()).items())
    console.out.print(" ".join(done.findings.results))
    console.out.print(f"Slides: {counts}. The table of donors is {out / WORKBOOK}")
    console.out.print(f"Open the study's page: {done.report}")
    return show_failures(batch)


def _show_plan(plan: "StudyPlan", list_all: bool) -> None:
    slides, header = plan.slides, ("Region", "Stain", "Models")
    kinds = [(*slide.identity[1:], ", ".join(slide.model_names)) for slide in slides]
    if slides and (list_all or len(slides) <= _LISTED_SLIDES):
        rows = [
            (slide.entry.name, slide.identity.donor, *kind)
            for slide, kind in zip(slides, kinds, strict=True)
        ]
        console.show_table(rows, ("Slide", "Donor", *header))
    elif slides:
        tally = [(*kind, count) for kind, count in sorted(Counter(kinds).items())]
        console.show_table(tally, (*header, "Slides"))
    console.out.print(
        f"Understood {len(slides):,} of {len(plan.source.entries):,} slides. "
        f"Donors: {len(plan.donors):,}."
    )
    if plan.grades and not plan.grades.table.columns.empty:
        console.out.print(f"Grades: {', '.join(plan.grades.table)}.")
    for warning in plan.grades.warnings if plan.grades else []:
        console.err.print(f"Warning: {warning}", style="yellow")
    for what, reason in plan.unmatched:
        console.err.print(f"Not matched: {what}: {reason}.", style="yellow")
