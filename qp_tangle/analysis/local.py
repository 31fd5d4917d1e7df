"""A queue of slides, analysed on this machine while the next one is fetched."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from qp_tangle.analysis.slide_jobs import Outcome, Outcomes, SlideJobs
from qp_tangle.errors import QpTangleError
from qp_tangle.parallel import core_count, stoppable_map
from qp_tangle.progress import Progress, prefixed, tracked

_FIELD_BYTES, _MAX_FIELDS_AT_ONCE = 5_000_000, 4


def run_locally(
    queue: Sequence[SlideJobs], out: Path, cache_bytes: float, progress: Progress
) -> Outcomes:
    """Downloads go under `out`: at most two at a time, and only if both fit in `cache_bytes`."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as cache:
        caches = {slide: Path(cache, str(index)) for index, slide in enumerate(queue)}
        if len(queue) > 1 and all(slide.first.size_bytes <= _FIELD_BYTES for slide in queue):
            yield from _run_together(caches, progress)
        else:
            yield from _run_in_turn(caches, progress, cache_bytes)


def _run_together(caches: dict[SlideJobs, Path], progress: Progress) -> Outcomes:
    """A field is one tile or a few, and alone would keep one core busy."""

    def run(slide: SlideJobs, check_stopped: Progress) -> list[Outcome]:
        return _outcomes(slide, None, caches[slide], check_stopped)

    with closing(stoppable_map(run, caches, min(core_count(), _MAX_FIELDS_AT_ONCE), 2)) as running:
        for outcomes in tracked(running, len(caches), f"Analysing {len(caches)} slides", progress):
            yield from outcomes


def _run_in_turn(caches: dict[SlideJobs, Path], progress: Progress, cache_bytes: float) -> Outcomes:
    queue = list(caches)
    jobs = [slide.first for slide in queue]

    def prefetch(index: int, check_stopped: Progress) -> Path | QpTangleError | None:
        if not index or jobs[index - 1].size_bytes + jobs[index].size_bytes > cache_bytes:
            return None
        try:
            return jobs[index].fetch(caches[queue[index]], check_stopped)
        except QpTangleError as error:
            return error

    with closing(stoppable_map(prefetch, range(len(queue)), workers=1, ahead=1)) as fetched:
        for number, (slide, path) in enumerate(zip(queue, fetched, strict=True), 1):
            name = slide.first.name
            title = f"{name} ({number} of {len(queue)})" if len(queue) > 1 else name
            yield from _outcomes(slide, path, caches[slide], prefixed(progress, title))


def _outcomes(
    slide: SlideJobs, fetched: Path | QpTangleError | None, cache: Path, progress: Progress
) -> list[Outcome]:
    try:
        if isinstance(fetched, QpTangleError):
            return slide.failed(fetched)
        return slide.run(cache, progress, fetched)
    finally:
        shutil.rmtree(cache, ignore_errors=True)
