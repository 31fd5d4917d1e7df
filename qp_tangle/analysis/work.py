"""A queue of slides, analysed on this machine while the next one is fetched."""

import math
import shutil
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from qp_tangle.analysis.slide import Result, analyze_slide
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.methods.catalogue import Model
from qp_tangle.parallel import core_count, stoppable_map
from qp_tangle.progress import Progress, prefixed, silent, tracked
from qp_tangle.settings import Settings
from qp_tangle.slides.discovery import PICTURES, TIFFS
from qp_tangle.slides.slide import open_slide

_FIELD_BYTES, _MOST_FIELDS = 5_000_000, 4


class Remote(Protocol):
    """A slide that must be downloaded first."""

    @property
    def size_bytes(self) -> int: ...

    def fetch(self, folder: Path, progress: Progress = silent) -> Path: ...


@dataclass(frozen=True, eq=False, repr=False)
class Work:
    """One slide to analyse into `folder`. It can be sent to another machine."""

    name: str
    slide: Path | Remote
    folder: Path
    settings: Settings
    drawn: Sequence[Annotation] = ()
    fingerprint: str = ""

    @property
    def size_bytes(self) -> float:
        """Unbounded for a slide of several files, or an image of a project."""
        if not isinstance(self.slide, Path):
            return self.slide.size_bytes
        is_whole = self.slide.is_file() and self.slide.suffix.lower() in TIFFS + PICTURES
        return self.slide.stat().st_size if is_whole else math.inf

    def fetch(self, cache: Path, progress: Progress = silent) -> Path:
        return self.slide if isinstance(self.slide, Path) else self.slide.fetch(cache, progress)

    def analyze(self, path: Path, model: Model, progress: Progress = silent) -> Result:
        try:
            with open_slide(path, self.settings.mpp) as slide:
                return analyze_slide(
                    *(slide, model, self.folder, self.settings, self.drawn, progress),
                    known_fingerprint=self.fingerprint,
                )
        except MemoryError:
            raise SlideError(f"{self.name} needs more memory than this machine has.") from None


Outcomes = Generator[tuple[Work, Result | str], None, None]
"""Each slide with its result, or with the cause of its failure."""


def cause_of(error: QpTangleError) -> str:
    """What failed one slide. A fault of the input is raised, as it would fail all the others."""
    if isinstance(error, InputError):
        raise error
    return str(error)


def run_here(
    queue: Sequence[Work], model: Model, out: Path, progress: Progress, cache_bytes: float = 0
) -> Outcomes:
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as cache:
        folders = {work: Path(cache, str(index)) for index, work in enumerate(queue)}
        if len(queue) > 1 and all(work.size_bytes <= _FIELD_BYTES for work in queue):
            yield from _run_together(folders, model, progress)
        else:
            yield from _run_in_turn(folders, model, progress, cache_bytes)


def _run_together(folders: dict[Work, Path], model: Model, progress: Progress) -> Outcomes:
    """A field is one tile or a few, and alone would keep one core busy."""

    def run(work: Work, heed: Progress) -> tuple[Work, Result | str]:
        return work, _outcome(work, None, folders[work], model, heed)

    with closing(stoppable_map(run, folders, min(core_count(), _MOST_FIELDS), 2)) as running:
        yield from tracked(running, len(folders), f"Analysing {len(folders)} slides", progress)


def _run_in_turn(
    folders: dict[Work, Path], model: Model, progress: Progress, cache_bytes: float
) -> Outcomes:
    """At most two downloads are on disk at a time, and only if both fit in `cache_bytes`."""
    queue = list(folders)

    def fetch_early(index: int, heed: Progress) -> Path | QpTangleError | None:
        if not index or queue[index - 1].size_bytes + queue[index].size_bytes > cache_bytes:
            return None
        try:
            return queue[index].fetch(folders[queue[index]], heed)
        except QpTangleError as error:
            return error

    with closing(stoppable_map(fetch_early, range(len(queue)), workers=1, ahead=1)) as fetched:
        for number, (work, path) in enumerate(zip(queue, fetched, strict=True), 1):
            place = f" ({number} of {len(queue)})" if len(queue) > 1 else ""
            tell = prefixed(progress, work.name + place)
            yield work, _outcome(work, path, folders[work], model, tell)


def _outcome(
    work: Work, fetched: Path | QpTangleError | None, folder: Path, model: Model, progress: Progress
) -> Result | str:
    try:
        if isinstance(fetched, QpTangleError):
            raise fetched
        return work.analyze(fetched or work.fetch(folder, progress), model, progress)
    except QpTangleError as error:
        return cause_of(error)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
