"""The back end for a QuPath project, whose images get the results."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from qp_tangle.analysis.batch import Batch, run_batch
from qp_tangle.analysis.disk import DiskBackend
from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.analysis.slide import Result, analyze_slide
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.identity import model_of
from qp_tangle.annotations.project import open_project
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.annotations.project_image import Image
from qp_tangle.burden.summary import Summary
from qp_tangle.detection.regions import is_exclusion
from qp_tangle.detection.shape_roles import is_plane_area, project_areas, report_areas
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.methods.catalogue import Model, region_model_named
from qp_tangle.progress import Progress, silent
from qp_tangle.qupath.changes import Plan
from qp_tangle.qupath.outlined import are_corrected, areas_of_classes, outlined_changes
from qp_tangle.qupath.regions import chosen_regions, touching_same_name, with_unique_names
from qp_tangle.qupath.results import result_changes
from qp_tangle.qupath.writer import Writer, check_unchanged
from qp_tangle.settings import Settings
from qp_tangle.slides.given_mpp import open_with


def analyze_project(
    project: str | Path,
    model: str | Path | Model,
    *,
    out: Path | None = None,
    images: Iterable[str] = (),
    regions: Sequence[str] = (),
    settings: Settings | None = None,
    scheduler: str | None = None,
    redo: bool = False,
    progress: Progress = silent,
    plan_to: Path | None = None,
) -> Batch:
    """Analyse each image within its drawn areas, or all its tissue if it has none.

    Parameters
    ----------
    model, settings, scheduler, redo, progress
        As for `analyze`.
    out
        The folder for the table and the reports. Default: one in the project.
    images
        The names of the images to analyse. Default: all.
    regions
        The classes, names or ids of the areas to analyse, or one model of regions. Default: all.
    plan_to
        Leave the project as it is, and put the changes in this folder, for the Groovy script.
    """
    opened = open_project(project)
    chosen = [opened.named(name) for name in images] or opened.images
    region_model = region_model_named(regions[0]) if len(regions) == 1 else None
    with Writer(opened.file) as writer:
        if not plan_to:
            writer.qupath.start()
        analysis = Analysis.load(model, settings, region_model, bool(scheduler))
        out = out or opened.folder / OWN_FOLDER / "results" / analysis.model.card.name
        wanted = () if region_model else regions
        backend = QuPathBackend(analysis, out, chosen, wanted, plan_to or writer)
        return run_batch(backend, scheduler, redo, progress)


@dataclass(frozen=True)
class _Areas:
    """What is drawn on one image."""

    data_sha256: str | None
    parents: Sequence[Annotation]
    """All its regions, chosen or not, under which detections may go."""
    named: Sequence[Annotation]
    """The regions, each under a name of its own."""
    drawn: Sequence[Annotation]
    cutting: Sequence[Annotation]
    """Left out of `drawn`: at their borders stain would be cut, where other interfaces leave it."""
    has_outlined: bool
    """Whether it has areas of the classes of the run's model of regions."""

    @classmethod
    def of(cls, image: Image, analysis: Analysis, wanted: Collection[str]) -> Self:
        data, model = image.read(), analysis.model
        with open_with(image.path, analysis.settings) as slide:
            areas = project_areas(data.objects, model.card.classes, slide.frame)
        # A shape that is asked for is a region, whatever it looks like.
        candidates = list(filter(is_plane_area, data.objects)) if wanted else areas
        regions, outlined = chosen_regions(candidates, wanted), []
        if analysis.region_model:
            outlined = areas_of_classes(data, analysis.outlined_classes)
            regions = outlined if are_corrected(outlined) else []
        if wanted and not regions:
            raise SlideError(f"{image.name} has no region named {' or '.join(wanted)}.")
        named = with_unique_names(regions)
        numbered = [a for a, b in zip(named, regions, strict=True) if a is not b]
        cut = touching_same_name(regions) if model.method.cuts_at_borders else set()
        exclusions = list(filter(is_exclusion, areas))
        report_areas(image.name, regions + exclusions, data.objects)
        drawn = [*regions, *(a for a in numbered if a.id not in cut), *exclusions]
        cutting = [item for item in numbered if item.id in cut]
        return cls(
            data.sha256, chosen_regions(areas) + regions, named, drawn, cutting, bool(outlined)
        )


class QuPathBackend(DiskBackend):
    """`target` writes to the project, or is the folder for the Groovy script's plan."""

    def __init__(
        self,
        analysis: Analysis,
        out: Path,
        images: Sequence[Image],
        wanted: Collection[str],
        target: Writer | Path,
    ) -> None:
        super().__init__(analysis, out, [image.path for image in images])
        self._images = {image.path.name: image for image in images}
        self._wanted, self._target = wanted, target
        self._property = f"qp-tangle result of {analysis.model.card.name}"
        self._areas: dict[str, _Areas] = {}

    def with_regions(self, job: Job, earlier: Summary | None) -> Job:
        try:
            self._areas[job.name] = _Areas.of(self._images[job.name], self.analysis, self._wanted)
        except AnnotationError as error:
            raise SlideError(str(error)) from None
        areas = self._areas[job.name]
        return replace(job, drawn=areas.drawn, has_corrected_regions=bool(areas.named))

    def with_corrections(self, job: Job, earlier: Summary | None) -> Job:
        return job

    def is_done(self, job: Job, result: Result | None) -> bool:
        if result is None or isinstance(self._target, Path):
            return False
        if self.analysis.region_model and not self._areas[job.name].has_outlined:
            return False
        data = self._images[job.name].read()
        return data.properties.get(self._property) == self._receipt(result, data.objects)

    def publish(self, job: Job, result: Result) -> None:
        image, areas = self._images[job.name], self._areas[job.name]
        expected = areas.data_sha256
        if isinstance(self._target, Writer):  # a study may have stored another model's result
            expected = self._target.expected_sha256(image, expected)
        check_unchanged(image, expected)
        data, summary = image.read(), self._with_each_shape(job, result.summary)
        detections, partial = result.objects(), bool(self._wanted)
        if outlined := result.outlined_regions():
            changes = outlined_changes(data, summary, detections, outlined, areas.parents)
        else:
            changes = result_changes(data, summary, detections, areas.named, areas.parents, partial)
        if isinstance(self._target, Path):
            Plan(data, changes, image.project.class_colors()).save(self._target)
            return
        staying = [item for item in data.objects if item.id not in changes.remove]
        receipt = self._receipt(result, [*staying, *changes.put])
        try:
            self._target.write(image, data, replace(changes, properties={self._property: receipt}))
        except AnnotationError as error:
            raise SlideError(str(error)) from None

    def _receipt(self, result: Result, objects: Iterable[Annotation]) -> str:
        """Kept in an image, to tell that it has this result and that no object was deleted."""
        summary = result.summary
        count = sum(model_of(item) == summary.provenance.model.name for item in objects)
        extent = "part" if self._wanted else "whole"
        return f"{summary.provenance.finished} {summary.geojson_sha256[:12]} {extent} {count}"

    def _with_each_shape(self, job: Job, summary: Summary) -> Summary:
        """Add the burden of the `cutting` shapes, from a pass whose objects are not kept."""
        if not (cutting := self._areas[job.name].cutting):
            return summary
        model, drawn = self.analysis.model, [*job.drawn, *cutting]
        with (
            open_with(self._images[job.name].path, job.settings) as slide,
            tempfile.TemporaryDirectory() as scratch,
        ):
            folder = Path(scratch, "result")
            apart = analyze_slide(slide, model, folder, job.settings, drawn, report=False)
        names = {item.name for item in cutting}
        rows = [row for row in apart.summary.regions if row.region in names]
        return summary.model_copy(update={"regions": summary.regions + rows})
