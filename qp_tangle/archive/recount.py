"""Recounting the corrected results on the items of a folder."""

import math
from collections.abc import Sequence
from pathlib import Path

from qp_tangle.analysis import destination
from qp_tangle.analysis.batch import Batch, run_batch
from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.analysis.stored import StoredRun
from qp_tangle.annotations.checked import SUMMARY
from qp_tangle.annotations.written import unpacked
from qp_tangle.archive.client import Archive, Record
from qp_tangle.archive.folder import ArchiveBackend
from qp_tangle.archive.held import RECOUNT, stored_run, stored_slots
from qp_tangle.archive.results import Slot
from qp_tangle.archive.slides import PARALLEL_REQUESTS, find_slides
from qp_tangle.errors import InputError
from qp_tangle.files import safe_name
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress


def slots_of(listed: Sequence[Record]) -> list[Slot]:
    """Those that hold a model's objects, among an item's annotations."""
    return [_slot(own) for own in stored_slots(listed).values()]


def recount_folder(
    archive: Archive, root: Record, out: Path | None, scratch: Path, progress: Progress
) -> list[Batch]:
    """A batch for each model and choice of regions. `out` is that of `archive analyze`."""
    slides = find_slides(archive, root, progress)
    listings = ordered_map(lambda s: archive.annotations(s.item["_id"]), slides, PARALLEL_REQUESTS)
    marks = stored_slots([record for listed in listings for record in listed])
    if not marks:
        raise InputError(f"The folder {root['name']} holds no results that you may read.")
    runs = {_slot(own): stored_run(own, list) for own in marks.values() if RECOUNT in own}
    if not runs:
        raise InputError(
            f"The results in {root['name']} are of an earlier version. Analyse the folder again, "
            "which keeps the corrections."
        )
    folders = _folders(runs, out, scratch)
    return [
        run_batch(
            _OneSlot(run, folders[slot], archive, root, slot), progress=progress, recount=True
        )
        for slot, run in runs.items()
    ]


class _OneSlot(ArchiveBackend):
    cache_bytes = math.inf  # at most two slides are on disk at a time

    def __init__(
        self, run: StoredRun, out: Path, archive: Archive, root: Record, slot: Slot
    ) -> None:
        super().__init__(Analysis.of_stored(run), out, archive, root, "")
        self._slot = slot

    def list_slides(self, progress: Progress) -> list[Job]:
        jobs = super().list_slides(progress)
        for item in self._items.values():
            item.slot = self._slot
        return jobs


def _slot(own: Record) -> Slot:
    """0.3.0 stored only its id."""
    return Slot(*unpacked(own[RECOUNT])["slot"]) if RECOUNT in own else Slot(own["slot"])


def _folders(runs: dict[Slot, StoredRun], out: Path | None, scratch: Path) -> dict[Slot, Path]:
    """A folder of results serves one slot. The others' results are stored on the items only."""
    summaries = (destination.read_summary(f.parent) for f in out.rglob(SUMMARY)) if out else ()
    in_out = {(s.provenance.model_sha256, s.provenance.regions_request) for s in summaries if s}
    folders = {}
    for slot, run in runs.items():
        key = run.provenance.model_sha256, run.provenance.regions_request
        is_its_own = key in in_out if in_out else len(runs) == 1
        folders[slot] = out if out and is_its_own else scratch / safe_name(slot.id)
    if out and out not in folders.values():
        raise InputError(
            f"{out} is not the --out of any of this folder's analyses. Leave it out, and run "
            "`qp-tangle archive analyze` afterwards for a table."
        )
    return folders
