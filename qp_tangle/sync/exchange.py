"""One image and its item brought together, in an order that is safe to stop at any step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.sync.merge import Edits, Merge, Objects, digest_of, merge
from qp_tangle.sync.state import State


class ProjectSide(Protocol):
    @property
    def objects(self) -> Objects: ...
    @property
    def stamp(self) -> str: ...

    def apply(self, edits: Edits, stamp: str) -> None:
        """Make all the edits and store the stamp, or do nothing."""


class ArchiveSide(Protocol):
    @property
    def objects(self) -> Objects: ...
    @property
    def documents(self) -> Mapping[str, list[str]]: ...
    @property
    def hidden(self) -> frozenset[str]:
        """Objects that may be there still, and cannot be seen."""

    def apply(self, edits: Edits) -> None:
        """Make the edits. A failure may leave some of them made."""


@dataclass(frozen=True)
class Exchange:
    state: State
    project: ProjectSide
    archive: ArchiveSide
    annotations_only: bool = False

    def plan(self) -> Merge:
        ours, theirs, state = self.project.objects, self.archive.objects, self.state
        state.catch_up(self.project.stamp, theirs)
        held = set(self.archive.hidden)
        for side in (ours, theirs) if self.annotations_only else ():
            held.update(key for key, version in side.items() if version.item.kind != "annotation")
        keys = (state.base.keys() | ours.keys()) - held
        state.agree({k: d for k in keys if (d := digest_of(ours, k)) == digest_of(theirs, k)})
        return merge(state.base, ours, theirs, held)

    def carry_out(
        self, plan: Merge, save: Callable[[], None], set_aside: Callable[[list[Annotation]], None]
    ) -> None:
        """`save` stores the state, and `set_aside` the objects that are about to be deleted."""
        ours, theirs, state = self.project.objects, self.archive.objects, self.state
        deleted = [ours[key].item for key, version in plan.pull.items() if version is None]
        deleted += [theirs[key].item for key, version in plan.push.items() if version is None]
        if deleted:
            set_aside(deleted)
        state.documents = dict(self.archive.documents)
        if plan.pull:
            state.begin_pull({key: digest_of(theirs, key) for key in plan.pull})
            save()
            self.project.apply(plan.pull, state.stamp)
        if plan.push:
            state.sending = {key: digest_of(plan.push, key) for key in plan.push}
            save()
            try:
                self.archive.apply(plan.push)
            finally:
                state.documents = dict(self.archive.documents)
                save()
            state.agree(state.sending)
            state.sending = {}
        save()
