"""The shapes of a table that covers several images, by the image that each row names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import AnnotationError
from qp_tangle.names import name_key

logger = logging.getLogger(__name__)

_Folders = tuple[str, ...]
"""As `name_key` gives them, innermost first."""


class ImageGroups:
    """An image's folders tell it from another of its name, although the slides may have moved."""

    def __init__(self, items: Iterable[Annotation]) -> None:
        by_text = defaultdict(list)
        for item in items:
            by_text[item.image].append(item)
        self.by_name: dict[str, dict[_Folders, list[Annotation]]] = {}
        for text, group in by_text.items():
            name, *folders = _innermost_first(text) or ("",)
            self.by_name.setdefault(name, {}).setdefault(tuple(folders), []).extend(group)
        places = [folders for groups in self.by_name.values() for folders in groups]
        self._folder_names = {folder for folders in places for folder in folders}
        self._repeats_names = len(places) > len(self.by_name)
        self.image_count = len(places)
        self.shape_count = sum(map(len, by_text.values()))

    def pick(self, name: str, slide: Path | None) -> list[Annotation] | None:
        """The shapes of the image `name`, or None if that is not the slide at `slide`."""
        groups = self.by_name[name]
        ours = _innermost_first(str(slide.absolute().parent)) if slide else ()
        depths = {folders: _shared_depth(folders, ours) for folders in groups}
        if whole := [folders for folders in groups if depths[folders] == len(folders) > 0]:
            return [item for folders in whole for item in groups[folders]]
        deepest = max(depths.values())
        if not deepest and () in groups:
            return groups[()]
        best, *rivals = (folders for folders in groups if depths[folders] == deepest)
        shown = groups[best][0].image
        if rivals:
            raise AnnotationError(
                f"The table has rows for {shown} and for {groups[rivals[0]][0].image}, and "
                f"{slide or name} could be either, or neither. Give its own folder in the table."
            )
        if slide and deepest < len(ours) and self._is_other(slide, groups[best][0].image, deepest):
            logger.warning("The rows for %s are not used for %s, in another folder.", shown, slide)
            return None
        return groups[best]

    def _is_other(self, slide: Path, image: str, depth: int) -> bool:
        """Whether the folders in which two paths first differ tell slides apart, as donors' do."""
        folder, their_name = slide.absolute().parents[depth], _parts(image)[-2 - depth]
        ours, theirs = name_key(folder.name), name_key(their_name)
        return (
            (self._repeats_names and not depth)
            or ours in self._folder_names - set(_innermost_first(image))
            or re.sub(r"\d+", "", ours) == re.sub(r"\d+", "", theirs)
            or _is_another_file(folder.parent.joinpath(*_parts(image)[-2 - depth :]), slide)
        )


def _is_another_file(path: Path, slide: Path) -> bool:
    return path.exists() and slide.exists() and not path.samefile(slide)


def _parts(text: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", text) if part.strip() not in ("", ".", "..")]


def _innermost_first(text: str) -> tuple[str, ...]:
    return tuple(map(name_key, reversed(_parts(text))))


def _shared_depth(first: _Folders, second: _Folders) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(pairs))
