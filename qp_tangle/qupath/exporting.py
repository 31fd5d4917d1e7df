"""A project's objects as files."""

from pathlib import Path

from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.project import open_project
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.qupath.outcome import Outcome


def export_project(project: str | Path, out: Path, progress: Progress = silent) -> Outcome:
    """Write each image's objects as `<image name>.geojson`, in the project's own pixels."""
    images, outcome = open_project(project).images, Outcome(out)
    for image in tracked(images, len(images), "Exporting", progress):
        with outcome.attempt(image.name):
            objects = image.read().objects
            write_annotations(out / f"{image.name}.geojson", objects)
            outcome.counts[image.name] = len(objects)
    return outcome
