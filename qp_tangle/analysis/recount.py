"""Finding the results under a folder that have been edited, and recounting those on disk."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qp_tangle.analysis.batch import Batch, run_batch
from qp_tangle.analysis.destination import read_summary
from qp_tangle.analysis.disk import DiskBackend
from qp_tangle.analysis.edited import awaits_recount
from qp_tangle.analysis.in_project import image_corrections
from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.analysis.result import Result
from qp_tangle.analysis.table import BURDEN, read_record
from qp_tangle.annotations.checked import SUMMARY
from qp_tangle.annotations.project import image_at
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.names import listing
from qp_tangle.progress import Progress
from qp_tangle.slides.discovery import fingerprint


def results_in(out: Path) -> list[Result]:
    """Those directly in an --out folder, each with its slide's path if the folder has that."""
    paths, results = read_record(out).paths, []
    for folder in sorted(file.parent for file in out.glob(f"*/{SUMMARY}")):
        if summary := read_summary(folder):
            path = paths.get(folder.name)
            results.append(Result(folder, summary, Path(path) if path else None))
    return results


def recount_results(results: Sequence[Result], slides: Sequence[Path], progress: Progress) -> Batch:
    """Recount results of one folder from their own files. `slides` are for those that moved."""
    out = results[0].folder.parent
    newest = max(results, key=lambda result: result.summary.provenance.finished)
    backend = _Results(Analysis.of_stored(newest.stored_run()), out, results, slides)
    return run_batch(backend, progress=progress, recount=True)


class _Results(DiskBackend):
    def __init__(
        self, analysis: Analysis, out: Path, results: Sequence[Result], slides: Sequence[Path]
    ) -> None:
        super().__init__(analysis, out, [])
        self._results = {result.folder.name: result for result in results}
        self._slides = slides

    def list_slides(self, progress: Progress) -> list[Job]:
        given, jobs = {fingerprint(path): path for path in self._slides}, []
        for name, result in self._results.items():
            if path := given.get(result.summary.slide.fingerprint, result.slide_path):
                jobs.append(self.add(path, name, result.folder))
            else:
                jobs.append(Job(name, Path(name), result.folder, self.analysis.settings))
        return jobs

    def prepare_recount(self, job: Job) -> Job | None:
        if not awaits_recount(self._results[job.name]):
            return None
        if job.name not in self._paths or not _exists(self._paths[job.name]):
            raise SlideError(f"A recount needs the slide {job.name}. Give it with --slides.")
        return super().prepare_recount(job)


def _exists(slide: Path) -> bool:
    return slide.exists() or image_at(slide) is not None


def check_counted(table: Path, rows: Sequence[str]) -> None:
    """Refuse a burden.csv, or a study's donors.csv, that lacks its results' latest corrections.

    `rows` are the results' folders, as paths from the table's.
    """
    is_of_donors = table.stem == "donors"
    if not ((is_of_donors or table.match("burden*.csv")) and (table.parent / BURDEN).exists()):
        return
    record, stale = read_record(table.parent), []
    paths = record.paths
    if is_of_donors:  # a study's, which pools all its results
        rows = list(paths) if record.source.startswith("a study") else []
    for place in dict.fromkeys(rows):
        with suppress(OSError, ValueError):  # the cell need not be a path
            if place and (summary := read_summary(table.parent / place)):
                result = Result(table.parent / place, summary)
                if awaits_recount(result) or _is_edited_in_project(result, paths.get(place), table):
                    stale.append(place)
    if stale:
        raise InputError(
            f"{table.name} lacks the latest corrections to {listing(stale, 5)}. Run `qp-tangle "
            f"recount {table.parent}` first, or for a study the `study` command again."
        )


def _is_edited_in_project(result: Result, slide: str | None, table: Path) -> bool:
    """Only an image that was saved after the table is read."""
    run = result.summary.provenance
    with suppress(QpTangleError):  # the project has moved
        image = image_at(Path(slide)) if slide and run.viewer_request else None
        file = image.saved_file() if image else None
        if image and file and file.stat().st_mtime > table.stat().st_mtime:
            return not image_corrections(image.read(), run.model).are_counted_in(result.summary)
    return False
