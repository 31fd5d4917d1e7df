"""Where a run's slides come from and its results go: a disk, an archive or a QuPath project."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from qp_tangle.analysis.job import Analysis, Job
from qp_tangle.analysis.result import Result
from qp_tangle.analysis.stored import StoredRun
from qp_tangle.analysis.table import BurdenTable, Listing
from qp_tangle.burden.summary import Summary
from qp_tangle.progress import Progress
from qp_tangle.slides.given_mpp import OwnSize


class Backend(ABC):
    """Every slide gets a result folder under `out`. A back end may publish it elsewhere too.

    A `SlideError` from the methods that take one job fails that slide alone.
    """

    planning_threads = 1
    cache_bytes: float = 0
    """The most disk that downloaded slides may take."""
    needs_tls = False
    """Whether jobs hold a secret, which a cluster must not send in clear text."""

    def __init__(self, analysis: Analysis, out: Path) -> None:
        self.analysis, self.out = analysis, out

    @abstractmethod
    def list_slides(self, progress: Progress) -> list[Job]:
        """A job for each slide, still without regions."""

    @abstractmethod
    def own_pixel_sizes(self) -> Iterable[OwnSize]:
        """Of the listed slides, lazily. It is read only if `--mpp` was given."""

    @abstractmethod
    def open_table(self, jobs: Sequence[Job]) -> BurdenTable:
        """The table of all that is stored so far. The run holds the lock on `out` by now."""

    @abstractmethod
    def prepare(self, job: Job) -> Job:
        """The job with its slide's regions, own settings, corrections and `Origin.stamp`."""

    def prepare_recount(self, job: Job) -> Job | None:
        """As `prepare`, with the stored run and its settings. None if nothing has been changed."""
        raise NotImplementedError

    def stored_run(self, job: Job, result: Result | None) -> StoredRun | None:
        """One that was made as the job asks. `result` is the folder's, if that is such a one."""
        return replace(result.stored_run(), regions=result.outlined_regions()) if result else None

    @abstractmethod
    def listing(self, job: Job) -> Listing | None:
        """What the table shows for a slide at present."""

    def handler(self, job: Job) -> "Backend":
        """The back end that prepares and publishes a job. A study has one for each model."""
        return self

    def is_of_slide(self, summary: Summary, job: Job) -> bool:
        """Whether a result in the job's folder is of the slide as it is now."""
        return summary.slide.stamp == job.origin.stamp

    def is_done(self, job: Job, result: Result | None) -> bool:
        """Whether nothing is left to do. `result` is the one in the job's folder, if up to date."""
        return result is not None

    def check_publishable(self, job: Job) -> None:  # noqa: B027
        """Raise now, rather than after an analysis that may take an hour."""

    def publish(self, job: Job, result: Result) -> None:  # noqa: B027
        """Store a result beyond its folder. It is called on a thread, for one slide at a time."""

    def for_workers(self) -> AbstractContextManager[Callable[[Job], Job]]:
        """While a cluster runs, gives each job as it may be sent to another machine."""
        return nullcontext(lambda job: job)
