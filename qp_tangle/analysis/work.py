"""A queue of slides, analysed on this machine while the next one is fetched."""

import shutil
import tempfile
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from qp_tangle.analysis.slide import Result, analyze_slide
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError, QpTangleError, SlideError
from qp_tangle.models.catalogue import Model
from qp_tangle.parallel import ordered_map
from qp_tangle.progress import Progress, prefixed, silent
from qp_tangle.settings import Settings
from qp_tangle.slides.slide import open_slide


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
    """At most two slides are on disk at a time, and only if both fit in `cache_bytes`."""
    sizes = [0 if isinstance(work.slide, Path) else work.slide.size_bytes for work in queue]
    stopped = threading.Event()

    def stop_if_asked(stage: str, fraction: float) -> None:
        if stopped.is_set():
            raise InterruptedError

    def fetch_early(index: int) -> Path | QpTangleError | None:
        if not index or sizes[index - 1] + sizes[index] > cache_bytes:
            return None
        try:
            return queue[index].fetch(Path(cache, str(index)), stop_if_asked)
        except QpTangleError as error:
            return error

    def outcome(index: int, path: Path | QpTangleError | None) -> Result | str:
        work = queue[index]
        place = f" ({index + 1} of {len(queue)})" if len(queue) > 1 else ""
        tell, folder = prefixed(progress, work.name + place), Path(cache, str(index))
        try:
            if isinstance(path, QpTangleError):
                raise path
            return work.analyze(path or work.fetch(folder, tell), model, tell)
        except QpTangleError as error:
            return cause_of(error)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as cache,
        closing(ordered_map(fetch_early, range(len(queue)), workers=1, ahead=1)) as fetched,
    ):
        try:
            for index, path in enumerate(fetched):
                yield queue[index], outcome(index, path)
        finally:
            stopped.set()
