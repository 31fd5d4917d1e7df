"""The sync command."""

from collections import Counter
from pathlib import Path

from cyclopts import App

from qp_tangle.cli import console
from qp_tangle.cli.qupath import Project, show_failures

app = App(name="sync")


@app.default
def sync(
    project: Project,
    archive_folder: str,
    /,
    *,
    dry_run: bool = False,
    upload: bool = False,
    download: bool = False,
    annotations_only: bool = False,
    mapping: Path | None = None,
    url: str | None = None,
) -> int:
    """Sync a QuPath project with an archive folder, both ways. The key is in GIRDER_API_KEY.

    Parameters
    ----------
    archive_folder
        Its id, its address in a browser, or a path such as COLLECTION/FOLDER.
    dry_run
        Print the plan, and change nothing.
    upload
        Upload the slides that only the project has.
    download
        Download the slides that only the archive has. A new project gets them all.
    annotations_only
        Leave detections, cells and tiles where they are.
    mapping
        A table with the columns image and item, for pairs that names do not settle.
    url
        The archive's address. Default: GIRDER_API_URL.
    """
    from qp_tangle.archive.client import connect
    from qp_tangle.sync import folder

    options = folder.SyncOptions(dry_run, upload, download, annotations_only, mapping)
    with console.showing_progress() as progress:
        report = folder.sync(project, connect(url), archive_folder, options, progress)
    rows = [
        [name, *map(_listed, sides.values()), report.conflicts[name] or ""]
        for name, sides in report.changes.items()
        if any(sides.values())
    ]
    if rows:
        console.show_table(rows, ("Image", "In the project", "In the archive", "Conflicts"))
    for verb, names in ("Upload", report.uploads), ("Download", report.downloads):
        for name in names:
            console.out.print(f"{verb} {name}" if dry_run else f"{verb}ed {name}")
    if report.conflicts.total():
        console.out.print('Both versions of a conflict are kept, with "conflict" in their names.')
    if report.deleted:
        console.out.print(
            f'To restore what was deleted: qp-tangle qupath import "{project}" "{report.deleted}"'
        )
    if dry_run and (rows or report.uploads or report.downloads):
        console.out.print("That is the plan. Nothing was changed.")
    elif not rows:
        console.out.print(f"No objects differ in the {len(report.changes)} paired images.")
    return show_failures(list(report.failures.values()))


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {how}" for how, count in sorted(counts.items()))
