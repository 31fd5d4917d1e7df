"""A result as its item holds it now, with what people have changed in it in HistomicsUI."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from qp_tangle.analysis.corrections import Corrections
from qp_tangle.analysis.result import Result
from qp_tangle.analysis.stored import StoredRun
from qp_tangle.annotations.annotation import Annotation, stable_id
from qp_tangle.annotations.archive_json import read_element
from qp_tangle.annotations.written import packed, unpacked
from qp_tangle.archive.client import Record
from qp_tangle.archive.document import IN_PLACE, is_edited, mark
from qp_tangle.archive.drawn import name_of
from qp_tangle.archive.slides import ArchiveSlide
from qp_tangle.burden.summary import Provenance, Searched
from qp_tangle.errors import SlideError

RECOUNT = "recount"
"""In the mark of a result's objects: what a recount needs beyond the rest of the mark."""


@dataclass(frozen=True)
class Corrected:
    """An annotation that a person has worked in. It is never replaced, but brought up to date."""

    whole: Record
    written: Record
    """The name and description that the product gave it."""
    own_elements: list[Record]


@dataclass(frozen=True)
class HeldResult:
    """The objects in one slot of an item."""

    records: Sequence[Record] = ()
    """Their annotations, as they were listed."""
    corrections: Corrections = field(default_factory=Corrections)
    corrected: Sequence[Corrected] = ()
    is_edited: bool = False
    """Since it was last counted."""

    @classmethod
    def read(
        cls, slide: ArchiveSlide, listed: Sequence[Record], slot_id: str, trust_dates: bool = True
    ) -> Self:
        """With `trust_dates`, nothing is downloaded if the listing shows no sign of an edit."""
        records = [
            record
            for record in listed
            if (mark(record).get("slot"), mark(record).get("role")) == (slot_id, "objects")
            and record["created"] >= slide.file["created"]  # or it is of an earlier scan
        ]
        parts = [mark(record)["part"] for record in records]
        is_plain = len(set(parts)) == len(parts) and not any(map(_may_be_corrected, records))
        if trust_dates and is_plain:
            return cls(records)
        runs = [_read_run(slide, run) for run in _runs(records)]
        return cls(
            records,
            Corrections.joined([run.corrections for run in runs]),
            [annotation for run in runs for annotation in run.corrected],
            any(run.is_edited for run in runs),
        )

    @property
    def newest_mark(self) -> Record:
        return mark(_runs(self.records)[-1][-1]) if self.records else {}

    @property
    def can_be_recounted(self) -> bool:
        """Whether the last run's annotations are all there, and are not those of 0.3.0."""
        if RECOUNT not in self.newest_mark:
            return False
        parts = {mark(record)["part"] for record in _runs(self.records)[-1]}
        return len(parts) == self.newest_mark["object_parts"]

    def stored_run(self, slide: ArchiveSlide) -> StoredRun:
        run = _runs(self.records)[-1]
        return stored_run(
            self.newest_mark, lambda: [_models_own(_originals(slide, _wholes(slide, run)))]
        )

    def check_unchanged(self, slide: ArchiveSlide) -> None:
        """Before a result is stored that lacks whatever was corrected while it was made."""
        now = {a["_id"]: a["_version"] for a in slide.archive.annotations(slide.item["_id"])}
        for record in self.records:
            if now.get(record["_id"], record["_version"]) != record["_version"]:
                raise SlideError(
                    f"{name_of(record)} on {slide.name} was edited meanwhile, and was left as it "
                    "is. Run this again."
                )


def recount_record(result: Result, slot_name: str, drawn_sha256: str | None) -> str:
    """For `RECOUNT`. People's shapes stay out of it, since only their own annotation is theirs."""
    summary = result.summary
    assert summary.searched is not None
    deletions = replace(result.corrections(), added=(), neighbors=())
    return packed(
        {
            "slot": [slot_name, drawn_sha256],
            "card": summary.provenance.model.model_dump(mode="json"),
            "searched": summary.searched.model_dump(),
            "deletions": deletions.to_geojson().decode(),
        }
    )


def stored_run(own: Record, objects: Callable[[], Iterable[list[Annotation]]]) -> StoredRun:
    """From the mark of a result's objects."""
    record = unpacked(own[RECOUNT])
    provenance = Provenance.model_validate(own | {"model": record["card"]})
    return StoredRun(provenance, own["mpp"], Searched(**record["searched"]), objects)


def stored_slots(listed: Sequence[Record]) -> dict[str, Record]:
    """By the id of each slot that holds a model's objects, the mark of its newest annotation."""
    marks = (mark(record) for record in listed)
    results = [own for own in marks if own.get("role") == "objects" and "model" in own]
    return {own["slot"]: own for own in sorted(results, key=lambda own: own["finished"])}


def _may_be_corrected(record: Record) -> bool:
    own = mark(record)
    return (
        record["created"] != record["updated"] or IN_PLACE in own or bool(own.get("corrections_id"))
    )


def _runs(records: Sequence[Record]) -> list[list[Record]]:
    """Oldest first. An annotation that was downloaded and uploaded again is still of its run."""
    runs = defaultdict[tuple[str, str], list[Record]](list)
    for record in records:
        runs[mark(record)["finished"], mark(record)["result"]].append(record)
    return [runs[key] for key in sorted(runs, key=lambda key: key[0])]


def _wholes(slide: ArchiveSlide, run: Sequence[Record]) -> list[Record]:
    return [slide.archive.annotation(record["_id"]) for record in run]


def _read_run(slide: ArchiveSlide, run: Sequence[Record]) -> HeldResult:
    wholes = _wholes(slide, run)
    edited = [whole for whole in wholes if is_edited(whole)]
    if not (edited or any(map(_may_be_corrected, run))):
        return HeldResult()
    originals = _originals(slide, wholes)
    by_part = {mark(whole)["part"]: whole for whole in (*wholes, *edited)}
    shapes = {
        part: [(element, read_element(element, "")) for element in whole["annotation"]["elements"]]
        for part, whole in by_part.items()
    }
    current = [item for pairs in shapes.values() for _, item in pairs if item]
    earlier = _deletions(wholes[-1]).removed_earlier
    corrections = Corrections.between(_models_own(originals), current, earlier)
    added = set(map(id, corrections.added))
    corrected = [
        Corrected(
            whole,
            mark(whole).get(IN_PLACE) or originals[part]["annotation"],
            [element for element, item in shapes[part] if item is None or id(item) in added],
        )
        for part, whole in by_part.items()
        if IN_PLACE in mark(whole) or any(whole is other for other in edited)
    ]
    return HeldResult(run, corrections, corrected, bool(edited))


def _originals(slide: ArchiveSlide, wholes: Sequence[Record]) -> dict[int, Record]:
    """By part, a run's annotations as the product stored them. The archive keeps each version."""
    originals = {mark(whole)["part"]: whole for whole in wholes if not is_edited(whole)}
    for whole in wholes:
        if (part := mark(whole)["part"]) in originals:
            continue
        path = f"annotation/{whole['_id']}/history"
        versions = slide.archive.request("GET", path, limit=0, sort="_version", sortdir=1)
        same = (v for v in versions if mark(v).get("digest") == mark(whole)["digest"])
        if first := next(same, None):
            original = slide.archive.request("GET", f"{path}/{first['_version']}")
            if not is_edited(original):
                originals[part] = original
    for whole in wholes:
        if mark(whole)["part"] not in originals:
            raise SlideError(
                f"{name_of(whole)} on {slide.name} has been edited, and the archive has no earlier "
                "version of it, so nobody can tell what was deleted. To keep it as your own, clear "
                "its attributes. Then analyse the slide again."
            )
    return originals


def _models_own(originals: dict[int, Record]) -> list[Annotation]:
    """With those that were removed. A model's object has the id that its class and outline give."""
    elements = (e for whole in originals.values() for e in whole["annotation"]["elements"])
    items = filter(None, (read_element(element, "") for element in elements))
    own = [i for i in items if i.id == stable_id(i.label.encode() + i.geometry.wkb)]
    removed = _deletions(next(iter(originals.values()))).removed
    return list({item.id: item for item in (*own, *removed)}.values())


def _deletions(record: Record) -> Corrections:
    if RECOUNT not in mark(record):
        return Corrections()
    return Corrections.from_geojson(unpacked(mark(record)[RECOUNT])["deletions"].encode())
