"""`recount`: finding where results were corrected, and bringing their figures in line there."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from qp_tangle.analysis.batch import Batch
from qp_tangle.analysis.edited import awaits_recount
from qp_tangle.analysis.recount import recount_results, results_in
from qp_tangle.analysis.table import ON_DISK, read_record
from qp_tangle.annotations.checked import SUMMARY
from qp_tangle.annotations.project import project_file
from qp_tangle.archive.client import connect
from qp_tangle.archive.folder import SOURCE
from qp_tangle.archive.recount import recount_folder
from qp_tangle.errors import InputError
from qp_tangle.files import Paths
from qp_tangle.progress import Progress, silent
from qp_tangle.qupath.recount import recount_project
from qp_tangle.slides.discovery import absolute, find_slides


def recount(
    results: str | Path,
    *,
    out: str | Path | None = None,
    slides: Paths = (),
    url: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Bring every figure in line with people's corrections, without running any network.

    Parameters
    ----------
    results
        The `out` of an analysis or one slide's folder in it, a QuPath project, or a folder of the
        archive.
    out
        For a project or the archive, the folder that holds the analysis's table and reports.
    slides
        For results on disk, their slides or a folder of them, if those have moved.
    url
        The archive's address. Default: `GIRDER_API_URL`. The key is in `GIRDER_API_KEY`.
    progress
        Is called with the name of a stage and the fraction of it that is done.
    """
    path, out = absolute(results), Path(out) if out else None
    if out and read_record(out).source.startswith("a study"):
        raise _of_a_study(out)
    if not path.exists():
        if not (url or os.environ.get("GIRDER_API_URL")):
            raise InputError(f"{results} does not exist. For a folder of the archive, give --url.")
        return _in_archive(str(results), out, url, progress)
    if project_file(path):
        return _joined(recount_project(path, out, progress))
    if out:
        raise InputError(f"{results} is recounted where it is. Leave --out unset.")
    return _in_folder(path.parent if path.is_file() else path, find_slides(slides), url, progress)


def _in_folder(path: Path, slides: list[Path], url: str | None, progress: Progress) -> Batch:
    """The results of a project or of the archive are corrected there, and not in their files."""
    out = path.parent if (path / SUMMARY).is_file() else path
    for folder in (path, *path.parents[:3]):
        source = read_record(folder).source
        if source.startswith("a study"):
            raise _of_a_study(folder)
        if source.startswith(SOURCE):
            return _in_archive(source.removeprefix(SOURCE), folder, url, progress)
        if source == ON_DISK:
            break
    if not (found := [r for r in results_in(out) if path in (out, r.folder)]):
        raise InputError(f"{path} holds no results. Give the --out of an analysis, or a project.")
    shown = [r for r in found if r.summary.provenance.viewer_request and r.slide_path]
    if shown and shown[0].slide_path and not any(map(awaits_recount, found)):
        return _joined(recount_project(shown[0].slide_path.parent, out, progress))
    return recount_results(found, slides, progress)


def _in_archive(folder: str, out: Path | None, url: str | None, progress: Progress) -> Batch:
    archive = connect(url)
    with tempfile.TemporaryDirectory() as scratch:
        batches = recount_folder(archive, archive.folder(folder), out, Path(scratch), progress)
    return _joined(sorted(batches, key=lambda batch: not batch.table.exists()))


def _of_a_study(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds a study. Run the same `qp-tangle study` again: it recounts what has been "
        "corrected, and brings the donors' table in line."
    )


def _joined(batches: Sequence[Batch]) -> Batch:
    """One for all the models. Its table is the first one's."""
    recounted = list(dict.fromkeys(name for batch in batches for name in batch.recounted))
    failures = {name: cause for batch in batches for name, cause in batch.failures.items()}
    names = dict.fromkeys(name for batch in batches for name in batch.skipped)
    return Batch(
        [result for batch in batches for result in batch.results if result.folder.exists()],
        failures,
        batches[0].table,
        skipped=[name for name in names if name not in recounted and name not in failures],
        recounted=recounted,
        rows=[row for batch in batches for row in batch.rows],
    )
