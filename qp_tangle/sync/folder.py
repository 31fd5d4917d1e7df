"""A whole project and a whole folder of the archive, image by image."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.project import open_project
from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.slides import ArchiveSlide, find_slides
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.archive.viewer import size_of, stated_mpp
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.files import sha256
from qp_tangle.names import listing
from qp_tangle.progress import Progress, prefixed, silent
from qp_tangle.qupath.writer import Writer
from qp_tangle.sync import slides
from qp_tangle.sync.archive_side import ItemAnnotations
from qp_tangle.sync.content import is_same_slide
from qp_tangle.sync.exchange import Exchange
from qp_tangle.sync.merge import Edits, Objects
from qp_tangle.sync.pairing import by_path, pair, read_mapping
from qp_tangle.sync.project_side import ImageObjects
from qp_tangle.sync.state import Entry
from qp_tangle.sync.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SyncOptions:
    dry_run: bool = False
    upload: bool = False
    download: bool = False
    annotations_only: bool = False
    mapping: Path | None = None


@dataclass
class Report:
    """What was done, or in a dry run what would be."""

    changes: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)
    """By image name and side, how many were added, changed and deleted."""
    conflicts: Counter[str] = field(default_factory=Counter)
    uploads: list[str] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    deleted: Path | None = None
    """The folder that keeps what was deleted."""


def sync(
    project: str | Path,
    archive: Archive,
    folder: str,
    options: SyncOptions | None = None,
    progress: Progress = silent,
) -> Report:
    """Merge each image's objects with its item's.

    Parameters
    ----------
    project
        A QuPath project's folder or file. One that does not exist is created.
    archive
        A connection, as `connect` gives it.
    folder
        The archive's folder: its id, its address in a browser, or a path such as `Brains/Tau`.
    options
        Those of `qp-tangle sync`.
    progress
        Called with each stage's name, and the fraction that is done.
    """
    options, writer = options or SyncOptions(), Writer(Path(project))
    record = archive.folder(folder)
    if not (options.dry_run or writer.file.exists()):
        writer.qupath.start()  # first, so that no folder is made in vain
    with nullcontext() if options.dry_run else writer:
        return _Run(writer, archive, record, options, progress).run()


class _Run:
    def __init__(
        self,
        writer: Writer,
        archive: Archive,
        folder: Record,
        options: SyncOptions,
        progress: Progress,
    ) -> None:
        self.writer, self.archive, self.folder, self.options = writer, archive, folder, options
        self.progress, self.report = progress, Report()
        self.store = Store(writer.folder, folder["_id"])
        self.slides = by_path(find_slides(archive, folder, progress))
        self.uploaded_names: set[str] = set()

    def run(self) -> Report:
        options, items = self.options, {path: slide.item for path, slide in self.slides.items()}
        project = open_project(self.writer.file) if self.writer.file.exists() else None
        mapping = (
            read_mapping(options.mapping, project, items) if options.mapping and project else {}
        )
        images = project.images if project else []
        pairs = pair(images, items, self.store.states(), mapping, self.is_same_slide)
        self.report.failures |= {image.name: cause for image, cause in pairs.failures.items()}

        # Kept until all have arrived, so that a run that stops is completed by the next.
        creating = self.store.states_folder / "creating"
        download = options.download or not project or creating.exists()
        if not (project or options.dry_run):
            creating.parent.mkdir(parents=True, exist_ok=True)
            creating.touch()
        for image, path in pairs.items.items():
            self.attempt(image.name, self.resume_pair, image, self.slides[path])
        lone_slides = [path for path in pairs.lone_items if items[path].get("largeImage")]
        for image in pairs.lone_images if options.upload else []:
            self.attempt(image.name, self.upload, image)
        for path in lone_slides if download else []:
            self.attempt(path, self.download, path)
        if not options.dry_run:
            creating.unlink(missing_ok=True)
        if pairs.lone_images and not options.upload:
            _warn("project", [image.name for image in pairs.lone_images], "--upload")
        if lone_slides and not download:
            _warn("archive", lone_slides, "--download")
        return self.report

    def is_same_slide(self, image: Image, path: str) -> bool:
        self.progress(f"Comparing {image.name}", 0)
        return is_same_slide(image, self.slides[path])

    def attempt(self, name: str, step: Callable[..., None], *arguments: object) -> None:
        self.progress(f"Syncing {name}", len(self.report.changes) / max(1, len(self.slides)))
        try:
            step(*arguments)
        except (SlideError, AnnotationError, ArchiveError) as error:
            self.report.failures[name] = str(error) if name in str(error) else f"{name}: {error}"

    def upload(self, image: Image) -> None:
        if not self.options.dry_run:
            self.sync_pair(image, slides.upload(self.archive, self.folder["_id"], image))
        elif (name := image.find_file().name) in self.slides or name in self.uploaded_names:
            raise slides.name_is_taken(image)
        else:
            self.uploaded_names.add(name)
        self.report.uploads.append(image.name)

    def download(self, path: str) -> None:
        if not self.options.dry_run:
            slide, progress = self.slides[path], prefixed(self.progress, path)
            self.sync_pair(slides.download(slide, self.writer, progress), slide.item)
        self.report.downloads.append(path)

    def resume_pair(self, image: Image, slide: ArchiveSlide) -> None:
        item = slide.item
        if self.options.upload and not self.options.dry_run and not item.get("largeImage"):
            item = slides.make_viewable(self.archive, item, slide.file)  # an upload was cut short
        self.sync_pair(image, item)

    def sync_pair(self, image: Image, item: Record) -> None:
        state = self.store.state_of(image, item["_id"])
        listed = self.archive.annotations(item["_id"])
        if (signature := self.signature(image, item, listed)) == state.at_rest:
            self.report.changes[image.name] = {}
            return
        corner = image.corner_in(size_of(self.archive, item))
        slides.warn_of_other_pixel_size(self.archive, item, image)
        origins = self.store.origins_of(image)
        ours = ImageObjects(image, self.writer, self.folder["_id"])
        theirs = ItemAnnotations(self.archive, item, listed, state.documents, origins, corner)
        exchange = Exchange(state, ours, theirs, self.options.annotations_only)
        plan = exchange.plan()
        origins.update({copy_id: origins[key] for key, copy_id in plan.conflicts.items()})
        state.at_rest = "" if plan.pull or plan.push or theirs.hidden else signature

        def set_aside(items: list[Annotation]) -> None:
            self.report.deleted = self.store.set_aside(image, items)

        if not self.options.dry_run:
            exchange.carry_out(plan, lambda: self.store.save(image, state, origins), set_aside)
        self.report.conflicts[image.name] = len(plan.conflicts)
        self.report.changes[image.name] = {
            "project": _counted(plan.pull, ours.objects),
            "archive": _counted(plan.push, theirs.objects),
        }

    def signature(self, image: Image, item: Record, listed: list[Record]) -> str:
        """Changes whenever either side is saved. It spares reading both, where neither was."""
        saved = image.saved_file()
        ours = saved and sha256(saved), Entry.of(image), image.project.class_colors()
        theirs = [(record["_id"], record["_version"]) for record in listed]
        pixel_sizes = image.pixel_size_um, stated_mpp(item)
        return stable_id(repr([ours, theirs, pixel_sizes, self.options.annotations_only]).encode())


def _counted(edits: Edits, before: Objects) -> Counter[str]:
    return Counter(
        "deleted" if version is None else "changed" if key in before else "added"
        for key, version in edits.items()
    )


def _warn(side: str, names: list[str], option: str) -> None:
    message = "Only the %s has %s. To copy slides over, add %s."
    logger.warning(message, side, listing(names, 5), option)
