"""Every slide in an archive folder: analysed, written back, and tabled. A rerun does the rest."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qp_tangle.analysis import destination
from qp_tangle.analysis.batch import Batch, prepare_model, run
from qp_tangle.analysis.overview import BURDEN, LINKS
from qp_tangle.analysis.slide import REPORT, Result
from qp_tangle.analysis.work import Work, cause_of
from qp_tangle.archive.client import Record, connect
from qp_tangle.archive.outlined import OutlinedWork, stand_ins
from qp_tangle.archive.regions import regions_of, with_brain_region
from qp_tangle.archive.results import Slot, publish_result, result_id, stored_burden
from qp_tangle.archive.slides import PARALLEL_REQUESTS, ArchiveSlide, find_slides
from qp_tangle.archive.table import write_folder_table
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.files import safe_name
from qp_tangle.methods.catalogue import Model, load_region_model
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import Settings


@dataclass
class _Entry:
    """Where one slide stands. It is done once it has `metadata`."""

    slide: ArchiveSlide
    folder: Path
    identity: str = ""
    metadata: Record | None = None
    failure: str = ""


def analyze_archive(
    folder: str,
    model: str | Path | Model,
    out: str | Path,
    *,
    url: str | None = None,
    regions: str | Path = "",
    settings: Settings | None = None,
    scheduler: str | None = None,
    redo: bool = False,
    cache_gb: float = 50,
    progress: Progress = silent,
) -> Batch:
    """Analyse the slides at any depth in a folder, which is given by id or path.

    `regions` names the annotations that hold each slide's regions, or is the file of a model of
    regions. The batch's `results` are those of this run.
    """
    options, out, archive = settings or Settings(), Path(out), connect(url)
    loaded, root = prepare_model(model, options, scheduler), archive.folder(folder)
    is_model = str(regions).lower().endswith(".onnx")
    outliner = load_region_model(Path(regions), "cpu") if is_model else None
    slot = Slot.of(loaded.card.name, Path(regions).name if is_model else str(regions))
    batch, writable = Batch([], {}, out / BURDEN), set[str]()
    if not (slides := find_slides(archive, root, progress)):
        raise InputError(f"The folder {root['name']} holds no slides that you may read.")
    entries = list(map(_Entry, slides, _folders(slides, out)))

    def plan(entry: _Entry) -> Work | None:
        slide = entry.slide
        earlier = destination.earlier_result(entry.folder, loaded)
        try:
            listed = archive.annotations(slide.item["_id"])
            drawn = stand_ins(outliner) if outliner else regions_of(slide, listed, str(regions))
            own = with_brain_region(options, slide, loaded, drawn)
            models = loaded.sha256 + (outliner.sha256 if outliner else "")
            entry.identity = result_id(slide, models, own, drawn)
            if not redo and (stored := stored_burden(slide.item, listed, slot, entry.identity)):
                entry.metadata = stored
                batch.skipped.append(slide.name)
                return None
            if slide.item["folderId"] not in writable:
                slide.check_writable()
                writable.add(slide.item["folderId"])
            if slide.size_bytes > cache_gb * 1e9:
                size = f"{slide.size_bytes / 1e9:.3g} GB"
                raise SlideError(f"{slide.name} takes {size}. Raise --cache-gb above that.")
        except QpTangleError as error:
            entry.failure = cause_of(error)
            return None
        destination.refuse_if_edited(entry.folder, earlier)
        if outliner:
            by = Path(regions).absolute(), outliner.sha256
            return OutlinedWork(slide.name, slide, entry.folder, own, outliner=by)
        return Work(slide.name, slide, entry.folder, own, drawn)

    def store(done: tuple[Work, Result | str]) -> None:
        entry, outcome = queue[done[0]], done[1]
        try:
            if isinstance(outcome, str):
                raise SlideError(outcome)
            entry.metadata = publish_result(entry.slide, slot, outcome, entry.identity)
            batch.results.append(outcome)
            batch.analysed.append(entry.slide.name)
        except QpTangleError as error:
            entry.failure = cause_of(error)

    with destination.claimed(out, [entry.folder.parent for entry in entries]):
        planned = ordered_map(plan, entries, PARALLEL_REQUESTS)
        works = tracked(planned, len(entries), "Checking what is done", progress)
        queue = {work: entry for work, entry in zip(works, entries, strict=True) if work}
        outcomes = run(list(queue), loaded, out, scheduler, progress, cache_gb * 1e9)
        try:
            with closing(outcomes):  # each is uploaded while the next is analysed
                list(ordered_map(store, outcomes, workers=1, ahead=2))
        finally:
            rows = [(entry.slide, _rows(entry, out)) for entry in entries]
            write_folder_table(out, root["name"], rows)
    batch.failures.update({entry.slide.name: entry.failure for entry in entries if entry.failure})
    return batch


def _folders(slides: Sequence[ArchiveSlide], out: Path) -> list[Path]:
    """As in the archive, with the item's id where names are alike on this machine's disk."""
    paths = [out.joinpath(*map(safe_name, (*s.subfolders, s.item["name"]))) for s in slides]
    uses = Counter(str(path).casefold() for path in paths)
    return [
        path.with_name(f"{path.name} {slide.item['_id']}")
        if uses[str(path).casefold()] > 1
        else path
        for path, slide in zip(paths, slides, strict=True)
    ]


def _rows(entry: _Entry, out: Path) -> list[dict[str, Any]]:
    site = entry.slide.archive.url.removesuffix("/api/v1")
    links = {"Archive": f"{site}/#item/{entry.slide.item['_id']}"}
    if not entry.metadata:
        status = f"failed: {entry.failure}" if entry.failure else "not analysed yet"
        return [{"status": status, LINKS: links}]
    made, local = entry.metadata["provenance"], destination.read_summary(entry.folder)
    if local and local.provenance.finished == made["finished"]:
        links["Report"] = quote((entry.folder / REPORT).relative_to(out).as_posix())
    return [row | {"model": made["model"], LINKS: links} for row in entry.metadata["burden"]]
