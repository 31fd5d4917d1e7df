"""A project's objects as files."""

from pathlib import Path

from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.project import open_project
from qp_tangle.files import refuse_existing
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.qupath.outcome import Outcome


def export_project(project: str | Path, out: Path, progress: Progress = silent) -> Outcome:
    """Write each image's objects as `<image name>.geojson`, in the project's own pixels.

    Nothing is written if `out` has any of those files already.
    """
    targets = {image: out / f"{image.name}.geojson" for image in open_project(project).images}
    for target in targets.values():
        refuse_existing(target)
    outcome = Outcome(out)
    for image, target in tracked(targets.items(), len(targets), "Exporting", progress):
        with outcome.attempt(image.name):
            objects = image.read().objects
            write_annotations(target, objects)
            outcome.counts[image.name] = len(objects)
    return outcome
