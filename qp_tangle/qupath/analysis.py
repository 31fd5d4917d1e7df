"""Running a model over a project's images, and adding what it finds to them."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from qp_tangle.analysis import batch
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.project import OWN_FOLDER, open_project
from qp_tangle.annotations.project_image import Image
from qp_tangle.annotations.qpdata import ImageData
from qp_tangle.detection.regions import is_exclusion
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.models.catalogue import Model
from qp_tangle.progress import Progress, silent
from qp_tangle.qupath.changes import Changes, Plan
from qp_tangle.qupath.results import chosen_regions, drawn_areas, result_changes, told_apart
from qp_tangle.qupath.writer import Writer
from qp_tangle.settings import Settings


@dataclass(frozen=True)
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    """How many objects were written, by image name."""
    failures: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None


def analyze_project(
    project: str | Path,
    model: str | Path | Model,
    *,
    out: Path | None = None,
    images: Iterable[str] = (),
    regions: Collection[str] = (),
    settings: Settings | None = None,
    progress: Progress = silent,
    plan_to: Path | None = None,
) -> Outcome:
    """Analyse each image within its drawn areas, or all its tissue if it has none.

    `images` and `regions` narrow that by name. With `plan_to`, the project is left as it is, and
    the changes go to that folder for the Groovy script.
    """
    opened, settings = open_project(project), settings or Settings()
    chosen = [opened.named(name) for name in images] or opened.images
    with Writer(opened.file) as writer:
        if not plan_to:
            writer.qupath.start()
        model = batch.prepare_model(model, settings, None)
        out = out or opened.folder / OWN_FOLDER / "results" / model.card.name
        outcome = Outcome(folder=out)
        for image in chosen:
            try:
                data = image.read()
                changes = _analyze(image, data, model, out, regions, settings, progress)
                progress(f"{image.name}: Writing to the project", 0)
                if plan_to:
                    Plan(data, changes, opened.class_colors()).save(plan_to)
                else:
                    writer.write(image, data, changes)
                outcome.counts[image.name] = len(changes.put)
            except (SlideError, AnnotationError) as error:
                outcome.failures[image.name] = str(error)
    return outcome


def _analyze(
    image: Image,
    data: ImageData,
    model: Model,
    out: Path,
    wanted: Collection[str],
    settings: Settings,
    progress: Progress,
) -> Changes:
    areas = drawn_areas(data, model.card.classes)
    regions = chosen_regions(areas, wanted)
    if wanted and not regions:
        raise SlideError(f"{image.name} has no region named {' or '.join(wanted)}.")
    named = told_apart(regions)
    drawn = [*regions, *(a for a, b in zip(named, regions, strict=True) if a is not b)]
    drawn += filter(is_exclusion, areas)
    with tempfile.TemporaryDirectory() as scratch:
        write_annotations(file := Path(scratch, "regions.geojson"), drawn)
        done = batch.analyze(
            image.path,
            model,
            out,
            regions=file if drawn else None,
            settings=settings,
            progress=progress,
        )
    if done.failures:
        raise SlideError(done.failures[image.name])
    result = done.results[0]
    return result_changes(data, result.summary, result.objects(), named, partial=bool(wanted))
