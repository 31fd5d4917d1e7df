"""The archive commands."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from qp_tangle.cli import console
from qp_tangle.cli.analysis import Redo, Scheduler, conclude
from qp_tangle.cli.parameters import AnalysisOptions, ModelName

app = App(name="archive")

Url = Annotated[str | None, Parameter(help="The archive's address. Default: GIRDER_API_URL.")]
InsecureScheduler = Annotated[
    bool, Parameter(help="Send the workers' read-only token over a network without TLS.")
]
CacheGb = Annotated[
    float,
    Parameter(
        help="The most disk that downloaded slides may take.", validator=validators.Number(gt=0)
    ),
]


@app.command
def analyze(
    folder: str,
    /,
    *,
    model: ModelName,
    out: Path,
    url: Url = None,
    regions: str = "",
    scheduler: Scheduler = None,
    insecure_scheduler: InsecureScheduler = False,
    redo: Redo = False,
    cache_gb: CacheGb = 50,
    settings: AnalysisOptions = None,
) -> int:
    """Analyse a folder and its subfolders, and write the results back. Run it again to resume.

    Parameters
    ----------
    folder
        The folder's id, or a path such as COLLECTION/FOLDER.
    out
        Folder on this machine for the table and the reports.
    regions
        Names of each slide's annotations that hold its regions and exclusions, with commas; or a
        model of regions.
    """
    from qp_tangle.archive.folder import analyze_archive

    with console.showing_progress() as progress:
        done = analyze_archive(
            folder,
            model,
            out,
            url=url,
            regions=regions,
            settings=settings,
            scheduler=scheduler,
            insecure_scheduler=insecure_scheduler,
            redo=redo,
            cache_gb=cache_gb,
            progress=progress,
        )
    return conclude(done)


@app.command
def install(image: str = "qp-tangle:latest", /, *, url: Url = None, pull: bool = False) -> None:
    """Add the container's tasks to the HistomicsUI menu. Needs an administrator's key.

    Parameters
    ----------
    image
        The image's name and tag, as the archive's Docker engine knows it.
    pull
        Pull the image even if the engine has it.
    """
    from qp_tangle.archive.client import connect
    from qp_tangle.archive.install import register_image

    with console.showing_progress() as progress:
        tasks = register_image(connect(url), image, pull, progress)
    console.out.print(f"The Analyses menu now has: {', '.join(tasks)}.")
