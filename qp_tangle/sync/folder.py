"""A whole project and a whole folder of the archive, image by image."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.formats import write_annotations
from qp_tangle.annotations.project import open_project
from qp_tangle.annotations.project_folder import OWN_FOLDER
from qp_tangle.annotations.project_image import Image
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.slides import find_slides
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import AnnotationError, SlideError
from qp_tangle.files import sha256
from qp_tangle.progress import Progress, prefixed, silent
from qp_tangle.qupath.writer import Writer, timestamp
from qp_tangle.sync import slides
from qp_tangle.sync.archive_side import ItemAnnotations
from qp_tangle.sync.exchange import Exchange
from qp_tangle.sync.merge import Edits, Objects
from qp_tangle.sync.pairing import image_key, pair, read_mapping
from qp_tangle.sync.project_side import ImageObjects
from qp_tangle.sync.state import State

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
    """Merge each image's objects with its item's. A project that does not exist is created."""
    options, writer = options or SyncOptions(), Writer(Path(project))
    record = archive.folder(folder)
    if not (options.dry_run or writer.file.exists()):
        writer.qupath.start()  # first, so that no folder is made in vain
    with nullcontext() if options.dry_run else writer:
        return _Run(writer, archive, record, options, progress).run()


class _Run:
    def __init__(
        self, writer: Writer, archive: Archive, folder: Record, options: SyncOptions, tell: Progress
    ) -> None:
        self.writer, self.archive, self.folder, self.options = writer, archive, folder, options
        self.tell, self.report = tell, Report()
        self.home = writer.folder / OWN_FOLDER / "sync" / folder["_id"]
        self.trash = writer.folder / OWN_FOLDER / "deleted" / timestamp()
        self.slides = {slide.name: slide for slide in find_slides(archive, folder, tell)}

    def run(self) -> Report:
        options, items = self.options, {at: slide.item for at, slide in self.slides.items()}
        project = open_project(self.writer.file) if self.writer.file.exists() else None
        images = project.images if project else []
        synced = {s.image: s.item for s in map(State.load, sorted(self.home.glob("*.json")))}
        mapping = (
            read_mapping(options.mapping, project, items) if options.mapping and project else {}
        )
        # A slide that was downloaded lies in a folder that is named after its item.
        homes = {image_key(image): Path(image.uri).parent.name for image in images}
        ids = {item["_id"] for item in items.values()}
        synced = {key: name for key, name in homes.items() if name in ids} | synced
        pairs = pair(images, items, synced, mapping)
        self.taken = set(pairs.items.values())

        # Kept until all have arrived, so that a run that stops is completed by the next.
        creating = self.home / "creating"
        download = options.download or not project or creating.exists()
        if not (project or options.dry_run):
            creating.parent.mkdir(parents=True, exist_ok=True)
            creating.touch()
        for image, at in pairs.items.items():
            self.attempt(image.name, self.sync_pair, image, items[at])
        for image in images:
            if image not in pairs.items and image not in mapping and image_key(image) in synced:
                self.report.failures[image.name] = (
                    f"The item of {image.name} is no longer in the folder, or you may not read it. "
                    "Its objects were left as they are. To pair it anew, use --mapping."
                )
        lone_slides = [at for at in pairs.lone_items if items[at].get("largeImage")]
        for image in pairs.lone_images if options.upload else []:
            self.attempt(image.name, self.upload, image)
        for at in lone_slides if download else []:
            self.attempt(at, self.download, at)
        if not options.dry_run:
            creating.unlink(missing_ok=True)
        if pairs.lone_images and not options.upload:
            _warn("project", [image.name for image in pairs.lone_images], "--upload")
        if lone_slides and not download:
            _warn("archive", lone_slides, "--download")
        return self.report

    def attempt(self, name: str, step: Callable[..., None], *arguments: object) -> None:
        self.tell(f"Syncing {name}", len(self.report.changes) / max(1, len(self.slides)))
        try:
            step(*arguments)
        except (SlideError, AnnotationError, ArchiveError) as error:
            self.report.failures[name] = str(error) if name in str(error) else f"{name}: {error}"

    def upload(self, image: Image) -> None:
        # Or two images would share an item, and get each other's objects.
        if (name := image.find_file().name) in self.taken:
            raise SlideError(
                f"{image.name} cannot be uploaded, since the item {name} is another image's. "
                "Upload it under another name, and pair it with --mapping."
            )
        self.taken.add(name)
        if not self.options.dry_run:
            self.sync_pair(image, slides.upload(self.archive, self.folder["_id"], image))
        self.report.uploads.append(image.name)

    def download(self, at: str) -> None:
        if not self.options.dry_run:
            slide = self.slides[at]
            self.sync_pair(slides.download(slide, self.writer, prefixed(self.tell, at)), slide.item)
        self.report.downloads.append(at)

    def sync_pair(self, image: Image, item: Record) -> None:
        if self.options.upload and not self.options.dry_run and not item.get("largeImage"):
            item = slides.upload(self.archive, item["folderId"], image)  # was cut short
        path = self.home / f"{image.number}.json"
        state = State(image=image_key(image), item=item["_id"])
        if path.exists() and (stored := State.load(path)).image == state.image:
            state = stored if stored.item == state.item else state
        if state.base and not image.saved_file():
            raise SlideError(
                f"{image.data_file} is missing, and {image.name} was left as it is. Restore that "
                f"file, or delete {path} to fetch the archive's objects again."
            )
        listed = self.archive.annotations(item["_id"])
        if (signature := self.signature(image, listed)) == state.at_rest:
            self.report.changes[image.name] = {}
            return
        corner = image.corner_in(slides.size_of(self.archive, item))
        ours = ImageObjects(image, self.writer, self.folder["_id"])
        theirs = ItemAnnotations(self.archive, item, listed, state.documents, corner)
        exchange = Exchange(state, ours, theirs, self.options.annotations_only)
        plan = exchange.plan()
        state.at_rest = "" if plan.pull or plan.push or theirs.hidden else signature

        def set_aside(items: list[Annotation]) -> None:
            write_annotations(self.trash / f"{image.name}.geojson", items)
            self.report.deleted = self.trash

        if not self.options.dry_run:
            exchange.carry_out(plan, lambda: state.save(path), set_aside)
        self.report.conflicts[image.name] = len(plan.conflicts)
        self.report.changes[image.name] = {
            "project": _counted(plan.pull, ours.objects),
            "archive": _counted(plan.push, theirs.objects),
        }

    def signature(self, image: Image, listed: list[Record]) -> str:
        """Changes whenever either side is saved. It spares reading both, where neither was."""
        saved, versions = image.saved_file(), [(a["_id"], a["_version"]) for a in listed]
        facts = saved and sha256(saved), image.project.class_colors(), self.options.annotations_only
        return stable_id(repr([facts, versions]).encode())


def _counted(edits: Edits, before: Objects) -> Counter[str]:
    return Counter(
        "deleted" if version is None else "changed" if key in before else "added"
        for key, version in edits.items()
    )


def _warn(side: str, names: list[str], option: str) -> None:
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    logger.warning("Only the %s has %s. To copy slides over, add %s.", side, listed, option)
