"""The qupath commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from qp_tangle.cli import console
from qp_tangle.cli.analysis import Redo, Scheduler, conclude
from qp_tangle.cli.parameters import AnalysisOptions, ModelName

if TYPE_CHECKING:
    from qp_tangle.qupath.outcome import Outcome

app = App(name="qupath")

Project = Annotated[Path, Parameter(help="A QuPath project: its folder, or its .qpproj file.")]
_LISTED_IMAGES = 20


@app.command(sort_key=0)
def analyze(
    project: Project,
    /,
    *,
    model: ModelName,
    out: Path | None = None,
    images: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    regions: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    scheduler: Scheduler = None,
    redo: Redo = False,
    restore: bool = False,
    plan_to: Annotated[Path | None, Parameter(show=False)] = None,
    settings: AnalysisOptions = None,
) -> int:
    """Find lesions within a project's region annotations, and add them to it.

    Close the project in QuPath first, or use the script there instead.

    Parameters
    ----------
    out
        Folder for the reports and burden.csv. Default: qp-tangle/results in the project.
    images
        Names of the images to analyse. Default: all.
    regions
        Classes or names of the annotations to analyse, or a model of regions. Default: all drawn
        areas.
    restore
        Bring back the model's detections that were deleted.
    """
    from qp_tangle.qupath.analysis import analyze_project

    with console.showing_progress() as progress:
        done = analyze_project(
            project,
            model,
            out=out,
            images=images,
            regions=regions,
            settings=settings,
            scheduler=scheduler,
            redo=redo,
            restore=restore,
            progress=progress,
            plan_to=plan_to,
        )
    return conclude(done)


@app.command(name="import", sort_key=1)
def import_objects(
    project: Project,
    results: Path,
    /,
    *,
    slides: Annotated[tuple[Path, ...], Parameter(consume_multiple=True)] = (),
) -> int:
    """Add results or annotation files to a project, which is created if there is none.

    Parameters
    ----------
    results
        The --out of analyze, one slide's folder in it, or annotation files named after images.
    slides
        Slides, or folders of them, for images that the project does not have yet.
    """
    from qp_tangle.qupath import importing

    with console.showing_progress() as progress:
        outcome = importing.import_objects(project, results, slides, progress)
    return _report(outcome, "Added", "The project is in")


@app.command(sort_key=2)
def export(project: Project, /, *, out: Path) -> int:
    """Write each image's objects as GeoJSON. This needs no QuPath.

    Parameters
    ----------
    out
        Folder for the files.
    """
    from qp_tangle.qupath.exporting import export_project

    with console.showing_progress() as progress:
        outcome = export_project(project, out, progress)
    return _report(outcome, "Exported", "The files are in")


@app.command(sort_key=3)
def relink(project: Project, folder: Path | None = None, /) -> int:
    """Point a project at slides that have moved. This needs no QuPath.

    Parameters
    ----------
    folder
        Where they are now, at any depth. Default: the project's folder.
    """
    from qp_tangle.qupath import relinking

    files, failures = relinking.relink(project, folder)
    console.show_table(files.items())
    console.out.print(f"Relinked {len(files)} images.")
    return show_failures(failures)


@app.command(sort_key=4)
def script(*, model: ModelName, out: Path) -> None:
    """Write a script that runs a model from QuPath's Automate menu, on the open image.

    Parameters
    ----------
    out
        The scripts folder of a project, or QuPath's folder of shared scripts.
    """
    from qp_tangle.methods.catalogue import load_model
    from qp_tangle.qupath.script import write_script

    load_model(model, "cpu")
    console.out.print(f"Wrote {write_script(out, model)}")


def show_failures(causes: list[str]) -> int:
    for cause in causes:
        console.err.print(f"Failed: {cause}", style="red")
    return 1 if causes else 0


def _report(outcome: "Outcome", verb: str, where: str) -> int:
    counts = outcome.counts
    if 0 < len(counts) <= _LISTED_IMAGES:
        console.show_table(counts.items(), ("Image", "Objects"))
    if counts:
        total = f"{verb} {sum(counts.values())} objects in all."
        console.out.print(f"{total} {where} {outcome.folder}")
    return show_failures(list(outcome.failures.values()))
