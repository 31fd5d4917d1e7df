"""Recounting the results that people have corrected in a project."""

from pathlib import Path

from qp_tangle.analysis.batch import Batch, run_batch
from qp_tangle.analysis.job import Analysis
from qp_tangle.analysis.recount import results_in
from qp_tangle.annotations.project import open_project
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.errors import InputError
from qp_tangle.progress import Progress
from qp_tangle.qupath.analysis import QuPathBackend
from qp_tangle.qupath.writer import Writer


def recount_project(project: Path, out: Path | None, progress: Progress) -> list[Batch]:
    """A batch for `out`, or else for each model's folder of results in the project."""
    opened, batches = open_project(project), []
    folders = [out] if out else sorted((opened.folder / OWN_FOLDER).glob("results/*"))
    with Writer(opened.file) as writer:
        for folder in folders:
            results = {result.folder.name: result for result in results_in(folder)}
            if images := [image for image in opened.images if image.path.name in results]:
                writer.qupath.start()
                analysis = Analysis.of_stored(results[images[0].path.name].stored_run())
                backend = QuPathBackend(analysis, folder, images, (), writer)
                batches.append(run_batch(backend, progress=progress, recount=True))
    if not batches:
        raise InputError(
            f"{out or opened.folder} holds no results of the project's images. Give their folder "
            "as --out, or analyse the images again, which keeps the corrections."
        )
    return batches
