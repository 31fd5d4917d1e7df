"""How long work tells its caller where it is. Each interface draws that in its own way."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, float], None]
"""Called with the name of the current stage and the fraction of it that is done."""


def silent(stage: str, fraction: float) -> None:
    """Report to nobody."""


def tracked(items: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    progress(stage, 0.0)
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done / total)


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda stage, fraction: progress(f"{prefix}: {stage}", fraction)
