"""A queue of slides, analysed on this machine while the next one is fetched."""

import shutil
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from qp_tangle.analysis.job import Analysis, Job, cause_of
from qp_tangle.analysis.slide import Result
from qp_tangle.errors import QpTangleError
from qp_tangle.parallel import core_count, stoppable_map
from qp_tangle.progress import Progress, prefixed, tracked

_FIELD_BYTES, _MAX_FIELDS_AT_ONCE = 5_000_000, 4

Outcomes = Generator[tuple[Job, Result | str], None, None]
"""Each slide with its result, or with the cause of its failure."""


def run_locally(
    queue: Sequence[Job], analysis: Analysis, out: Path, cache_bytes: float, progress: Progress
) -> Outcomes:
    """Downloads go under `out`: at most two at a time, and only if both fit in `cache_bytes`."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as cache:
        caches = {job: Path(cache, str(index)) for index, job in enumerate(queue)}
        if len(queue) > 1 and all(job.size_bytes <= _FIELD_BYTES for job in queue):
            yield from _run_together(caches, analysis, progress)
        else:
            yield from _run_in_turn(caches, analysis, progress, cache_bytes)


def _run_together(caches: dict[Job, Path], analysis: Analysis, progress: Progress) -> Outcomes:
    """A field is one tile or a few, and alone would keep one core busy."""

    def run(job: Job, check_stopped: Progress) -> tuple[Job, Result | str]:
        return job, _outcome(job, None, caches[job], analysis, check_stopped)

    with closing(stoppable_map(run, caches, min(core_count(), _MAX_FIELDS_AT_ONCE), 2)) as running:
        yield from tracked(running, len(caches), f"Analysing {len(caches)} slides", progress)


def _run_in_turn(
    caches: dict[Job, Path], analysis: Analysis, progress: Progress, cache_bytes: float
) -> Outcomes:
    queue = list(caches)

    def prefetch(index: int, check_stopped: Progress) -> Path | QpTangleError | None:
        if not index or queue[index - 1].size_bytes + queue[index].size_bytes > cache_bytes:
            return None
        try:
            return queue[index].fetch(caches[queue[index]], check_stopped)
        except QpTangleError as error:
            return error

    with closing(stoppable_map(prefetch, range(len(queue)), workers=1, ahead=1)) as fetched:
        for number, (job, path) in enumerate(zip(queue, fetched, strict=True), 1):
            title = f"{job.name} ({number} of {len(queue)})" if len(queue) > 1 else job.name
            yield job, _outcome(job, path, caches[job], analysis, prefixed(progress, title))


def _outcome(
    job: Job,
    fetched: Path | QpTangleError | None,
    cache: Path,
    analysis: Analysis,
    progress: Progress,
) -> Result | str:
    try:
        if isinstance(fetched, QpTangleError):
            raise fetched
        return job.analyze(fetched or job.fetch(cache, progress), analysis, progress)
    except Exception as error:  # noqa: BLE001
        return cause_of(error, job)
    finally:
        shutil.rmtree(cache, ignore_errors=True)
