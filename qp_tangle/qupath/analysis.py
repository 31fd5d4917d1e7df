"""Running a model over a project's images, and adding what it finds to them."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from qp_tangle.analysis import batch
from qp_tangle.analysis.slide import Result, analyze_slide
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.project import open_project
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.annotations.project_image import Image
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import is_exclusion, project_areas
from qp_tangle.errors import SlideError
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.qupath.changes import Plan
from qp_tangle.qupath.outcome import Outcome
from qp_tangle.qupath.regions import chosen_regions, told_apart, touching_namesakes
from qp_tangle.qupath.results import result_changes
from qp_tangle.qupath.writer import Writer, check_unchanged
from qp_tangle.settings import Settings
from qp_tangle.slides.slide import open_slide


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
        outcome = Outcome(out or opened.folder / OWN_FOLDER / "results" / model.card.name)
        jobs: dict[str, _Job] = {}
        for image in tracked(chosen, len(chosen), "Reading regions", progress):
            with outcome.attempt(image.name):
                jobs[image.name] = _Job.of(image, model, regions)
        results = _analyze(jobs.values(), model, outcome, settings, progress)
        for result in tracked(results, len(results), "Writing to the project", progress):
            job = jobs[result.folder.name]
            with outcome.attempt(job.image.name):
                check_unchanged(job.image, job.sha256)
                data, summary = job.image.read(), job.with_each_shape(result.summary, model)
                changes = result_changes(data, summary, result.objects(), job.named, bool(regions))
                if plan_to:
                    Plan(data, changes, opened.class_colors()).save(plan_to)
                else:
                    writer.write(job.image, data, changes)
                outcome.counts[job.image.name] = len(changes.put)
    return outcome


@dataclass(frozen=True)
class _Job:
    image: Image
    sha256: str | None
    """Of the data file that the regions came from."""
    named: Sequence[Annotation]
    """The regions, each under a name of its own."""
    drawn: Sequence[Annotation]
    cutting: Sequence[Annotation]
    """Left out of `drawn`: at their borders stain would be cut, where other interfaces leave it."""

    @classmethod
    def of(cls, image: Image, model: Model, wanted: Collection[str]) -> Self:
        data = image.read()
        areas = project_areas(data.objects, model.card.classes)
        regions = chosen_regions(areas, wanted)
        if wanted and not regions:
            raise SlideError(f"{image.name} has no region named {' or '.join(wanted)}.")
        named = told_apart(regions)
        numbered = [a for a, b in zip(named, regions, strict=True) if a is not b]
        cut = touching_namesakes(regions) if model.method.cuts_at_borders else set()
        drawn = [*regions, *(a for a in numbered if a.id not in cut), *filter(is_exclusion, areas)]
        return cls(image, data.sha256, named, drawn, [a for a in numbered if a.id in cut])

    def with_each_shape(self, summary: Summary, model: Model) -> Summary:
        """Add the burden of the `cutting` shapes, from a pass whose objects are not kept."""
        if not self.cutting:
            return summary
        settings, names = summary.provenance.settings, {item.name for item in self.cutting}
        with (
            open_slide(self.image.path, settings.mpp) as slide,
            tempfile.TemporaryDirectory() as scratch,
        ):
            drawn = [*self.drawn, *self.cutting]
            apart = analyze_slide(slide, model, Path(scratch, "r"), settings, drawn, report=False)
        rows = [row for row in apart.summary.regions if row.region in names]
        return summary.model_copy(update={"regions": summary.regions + rows})


def _analyze(
    jobs: Collection[_Job], model: Model, outcome: Outcome, settings: Settings, progress: Progress
) -> list[Result]:
    """As two batches, since each batch rewrites the table of all results."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for job in (job for job in jobs if job.drawn):
            write_annotations(Path(scratch, f"{job.image.name}.geojson"), job.drawn)
        for folder in (scratch, None):
            if paths := [job.image.path for job in jobs if bool(job.drawn) == bool(folder)]:
                done = batch.analyze(
                    paths,
                    model,
                    outcome.folder,
                    regions=folder,
                    settings=settings,
                    progress=progress,
                )
                results += done.results
                outcome.failures.update(done.failures)
    return results
