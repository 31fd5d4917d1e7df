"""The back end of a study, which hands each slide and model to a back end of its source."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from qp_tangle.analysis.backend import Backend
from qp_tangle.analysis.destination import has_persons_regions, read_summary
from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.analysis.regions_file import REGIONS
from qp_tangle.analysis.table import BurdenTable, Listing
from qp_tangle.errors import InputError
from qp_tangle.files import keep_copy, safe_name, write_bytes
from qp_tangle.methods.catalogue import Model
from qp_tangle.progress import Progress
from qp_tangle.slides.given_mpp import OwnSize
from qp_tangle.study.plan import PlannedSlide, StudyPlan
from qp_tangle.study.slide_page import refresh_slide_page

logger = logging.getLogger(__name__)

SLIDES = "slides"
MORE_COLUMNS: dict[str, str] = {
    "donor": "The person whom the slide is of.",
    "brain_region": "Where the section was taken.",
    "stain": "The antibody or stain.",
    "result": "The folder of this slide and model, relative to the table.",
}
"""What a study adds to burden.csv, with the meaning of each."""


class StudyBackend(Backend):
    """A result's folder is `out/slides/SLIDE/MODEL`. A slide's jobs follow one another."""

    table: BurdenTable

    def __init__(self, plan: StudyPlan, out: Path, cache_bytes: float, needs_tls: bool) -> None:
        self.out, self._plan = out, plan
        self.cache_bytes, self.needs_tls = cache_bytes, needs_tls
        self._slides = {slide.entry.name: slide for slide in plan.slides}
        self._jobs: dict[Path, Job] = {}
        self._handlers: dict[Path, Backend] = {}
        alike = defaultdict[tuple[str, bool], list[tuple[PlannedSlide, Model]]](list)
        for slide in plan.slides:
            for model in slide.models:
                alike[model.sha256, slide.region_model is None].append((slide, model))
        self._backends = [self._take_on(group) for group in alike.values()]
        super().__init__(self._backends[0].analysis, out)
        self.planning_threads = self._backends[0].planning_threads

    def _take_on(self, group: Sequence[tuple[PlannedSlide, Model]]) -> Backend:
        """The slides that share a model, and a model of regions or none."""
        (first, model), given = group[0], self._plan.design.regions
        analysis = Analysis(model, self._plan.settings, first.region_model, bool(given))
        regions = given or (first.region_model.card.name if first.region_model else "")
        folders = {slide.entry.name: self.result_folder(slide, model) for slide, _ in group}
        backend, jobs = self._plan.source.take_on(analysis, regions, self.out, folders)
        backend.cache_bytes = self.cache_bytes
        needs_brain_region = _needs_brain_region(analysis)
        for (slide, _), job in zip(group, jobs, strict=True):
            if needs_brain_region:
                region = {"region": slide.identity.region}
                job = replace(job, settings=job.settings.model_copy(update=region))
            self._jobs[job.folder], self._handlers[job.folder] = job, backend
        return backend

    def result_folder(self, slide: PlannedSlide, model: Model) -> Path:
        return self.out / SLIDES / slide.entry.folder / safe_name(model.card.name)

    def handler(self, job: Job) -> Backend:
        return self._handlers[job.folder]

    def list_slides(self, progress: Progress) -> list[Job]:
        return [
            self._jobs[self.result_folder(slide, model)]
            for slide in self._plan.slides
            for model in slide.models
        ]

    def own_pixel_sizes(self) -> Iterable[OwnSize]:
        return (size for backend in self._backends for size in backend.own_pixel_sizes())

    def open_table(self, jobs: Sequence[Job]) -> BurdenTable:
        source = self._plan.source
        title = self._plan.design.title or source.title
        self.table = BurdenTable(
            self.out, self.analysis, title, f"a study of {source.kind}", list(MORE_COLUMNS)
        )
        self.table.record.paths = {
            self._place(job): str(job.slide) for job in jobs if isinstance(job.slide, Path)
        }
        for slide in [] if source.holds_regions else self._plan.slides:
            _share_corrected_regions([self.result_folder(slide, model) for model in slide.models])
        for job in jobs:
            self.table.put(job.folder, self.listing(job))
        return self.table

    def prepare(self, job: Job) -> Job:
        return self.handler(job).prepare(job)

    def listing(self, job: Job) -> Listing:
        """It links the slide's one report, which it therefore brings up to date."""
        slide, handler = self._slides[job.name], self.handler(job)
        own = handler.listing(job) or Listing({})
        cells = {
            "slide": job.name,
            "model": handler.analysis.model.card.name,
            "donor": slide.identity.donor,
            "brain_region": slide.identity.region,
            "stain": slide.identity.stain,
            "result": self._place(job),
        }
        links = {text: address for text, address in own.links.items() if text != "Report"}
        parts = {model.card.name: self.result_folder(slide, model) for model in slide.models}
        if page := refresh_slide_page(self.out, slide, parts):
            links = {"Report": quote(page.relative_to(self.out).as_posix())} | links
        return replace(own, cells=cells, links=links)

    def _place(self, job: Job) -> str:
        return job.folder.relative_to(self.out).as_posix()

    @contextmanager
    def for_workers(self) -> Iterator[Callable[[Job], Job]]:
        with ExitStack() as stack:
            senders = {b: stack.enter_context(b.for_workers()) for b in self._backends}
            yield lambda job: senders[self.handler(job)](job)


def _share_corrected_regions(folders: Sequence[Path]) -> None:
    """The regions.geojson that a person changed last holds for all of a slide's models."""
    summaries = {folder: read_summary(folder) for folder in folders}
    corrected = [f / REGIONS for f, summary in summaries.items() if has_persons_regions(f, summary)]
    if not corrected:
        return
    newest = max(corrected, key=lambda file: file.stat().st_mtime_ns)
    for file in (folder / REGIONS for folder, summary in summaries.items() if summary):
        if file.exists() and file.read_bytes() == newest.read_bytes():
            continue
        if file in corrected:
            logger.warning(
                "%s replaces %s, which is kept as %s.", newest, file, keep_copy(file).name
            )
        write_bytes(file, newest.read_bytes())


def _needs_brain_region(analysis: Analysis) -> bool:
    """A classifier may have a forest for each."""
    try:
        analysis.check_whole_slides()
    except InputError:
        return True
    return False
