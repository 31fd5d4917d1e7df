"""Many slides into one folder, with one table of their burden. A rerun does what is left."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qp_tangle.analysis import destination
from qp_tangle.analysis.object_store import GEOJSON, PARQUET
from qp_tangle.analysis.overview import BURDEN, INDEX, LINKS, write_overview
from qp_tangle.analysis.region_source import RegionSource
from qp_tangle.analysis.slide import REPORT, SUMMARY, Result, regions_sha256
from qp_tangle.analysis.work import Outcomes, Work, cause_of, run_here
from qp_tangle.burden.summary import Summary
from qp_tangle.errors import InputError, QpTangleError, SlideError, require_extra
from qp_tangle.files import Paths
from qp_tangle.methods.catalogue import Model, load_model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import Settings
from qp_tangle.slides.discovery import file_of, find_slides, fingerprint
from qp_tangle.slides.project_view import with_own_stains
from qp_tangle.slides.slide import open_slide
from qp_tangle.tables import read_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """What a run gave: results in the order of the slides, and the path of burden.csv."""

    results: list[Result]
    failures: dict[str, str]
    """The cause, by slide name."""
    table: Path
    analysed: list[str] = field(default_factory=list)
    """The slides that this run did."""
    skipped: list[str] = field(default_factory=list)
    """The slides that an earlier run had done in the same way."""

    @property
    def index(self) -> Path:
        return self.table.with_name(INDEX)


def analyze(
    slides: Paths,
    model: str | Path | Model,
    out: str | Path,
    *,
    regions: str | Path | None = None,
    settings: Settings | None = None,
    scheduler: str | None = None,
    redo: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Analyse slides, or the slides in folders, into `out`. One bad slide does not stop the rest.

    `regions` is an annotation file, a folder of them named after the slides, or a model of
    regions. Slides that are done are skipped, unless `redo` is set. `scheduler` spreads the rest
    over a Dask cluster.
    """
    settings, out = settings or Settings(), Path(out)
    paths = find_slides(slides)
    model = prepare_model(model, settings, scheduler)
    source = None if regions is None else RegionSource(Path(regions), model.card.classes)
    earlier = {path: _earlier_result(out / path.name, path, model) for path in paths}
    batch, queue = Batch([], {}, out / BURDEN), []
    with destination.claimed(out):
        try:
            for path in tracked(paths, len(paths), "Checking what is done", progress):
                try:
                    work = _plan(path, out, settings, source, summary := earlier[path])
                except QpTangleError as error:
                    batch.failures[path.name] = cause_of(error)
                    continue
                if summary and not redo and _is_done(work, path, summary, model):
                    batch.results.append(Result(work.folder, summary))
                    batch.skipped.append(path.name)
                else:
                    destination.refuse_if_edited(work.folder, summary)
                    queue.append(work)
            if source and source.is_one_for_all and len(paths) > 1:
                logger.warning("All slides got the same regions. For their own, give a folder.")
            for work, outcome in run(queue, model, out, scheduler, progress):
                if isinstance(outcome, str):
                    batch.failures[work.name] = outcome
                else:
                    batch.results.append(outcome)
                    batch.analysed.append(work.name)
        finally:
            _write_burden(out, batch)
    order = {path.name: index for index, path in enumerate(paths)}
    batch.results.sort(key=lambda result: order[result.folder.name])
    return batch


def prepare_model(model: str | Path | Model, settings: Settings, scheduler: str | None) -> Model:
    if scheduler:
        require_extra("cluster", "distributed")
    if not isinstance(model, Model):  # a cluster's login node has no GPU
        model = load_model(model, "cpu" if scheduler else settings.device)
    model.method.thresholds(settings.threshold)  # which checks it
    return model


def run(
    queue: Sequence[Work],
    model: Model,
    out: Path,
    scheduler: str | None,
    progress: Progress,
    cache_bytes: float = 0,
) -> Outcomes:
    if not (scheduler and queue):
        return run_here(queue, model, out, progress, cache_bytes)
    from qp_tangle.analysis.cluster import run_on_cluster

    return run_on_cluster(queue, model, scheduler, progress)


def _earlier_result(folder: Path, slide: Path, model: Model) -> Summary | None:
    summary = destination.earlier_result(folder, model)
    with contextlib.suppress(SlideError):  # which fails this slide alone, later
        if summary and summary.slide.fingerprint != fingerprint(slide):
            raise InputError(f"{folder} is of another slide with this name. Choose another --out.")
    return summary


def _plan(
    path: Path, out: Path, settings: Settings, source: RegionSource | None, earlier: Summary | None
) -> Work:
    file_of(path)  # an image of a project can have moved
    drawn = []
    if source:
        with open_slide(path, settings.mpp) as slide:
            drawn = source.read(slide)
    known = earlier.slide.fingerprint if earlier else ""
    return Work(path.name, path, out / path.name, with_own_stains(settings, path), drawn, known)


def _is_done(work: Work, slide: Path, summary: Summary, model: Model) -> bool:
    before, files = summary.provenance, [work.folder / name for name in (GEOJSON, PARQUET, REPORT)]
    was = destination.method(before.model_sha256, before.settings, before.regions_sha256)
    if (
        was
        != destination.method(
            model.sha256, model.method.resolve(work.settings), regions_sha256(work.drawn)
        )
        or not all(file.is_file() for file in files)
        # A fingerprint samples the slide, and could miss a change.
        or file_of(slide).stat().st_mtime > (work.folder / PARQUET).stat().st_mtime
    ):
        return False
    is_newer = files[0].stat().st_mtime > (work.folder / SUMMARY).stat().st_mtime
    if is_newer and destination.is_edited(work.folder, summary):  # which reads the whole file
        logger.warning("%s has been edited, and is kept. The counts are the model's.", files[0])
    return True


def _write_burden(out: Path, batch: Batch) -> None:
    """The table covers every result and failure in the folder, those of earlier runs too."""
    earlier, analysed = [], {result.folder.name for result in batch.results}
    with contextlib.suppress(OSError, InputError):
        earlier = read_table(out / BURDEN, {"slide", "status"}.issubset, "a status").rows
    statuses = {
        row.text("slide"): row.text("status")
        for row in earlier
        if row.text("status").startswith("failed") and row.text("slide") not in analysed
    } | {name: f"failed: {cause}" for name, cause in batch.failures.items()}
    rows: list[dict[str, Any]] = [{"slide": name, "status": s} for name, s in statuses.items()]
    for folder in out.iterdir():
        if folder.name not in statuses and (summary := destination.read_summary(folder)):
            links = {"Report": quote(f"{folder.name}/{REPORT}")}
            rows += [row | {LINKS: links} for row in summary.rows()]
    if rows:
        rows.sort(key=lambda row: row["slide"].casefold())
        write_overview(out, out.resolve().name, rows)
