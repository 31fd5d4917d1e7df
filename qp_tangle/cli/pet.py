"""The pet commands."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from qp_tangle.cli import console
from qp_tangle.cli.cohort import Out, show
from qp_tangle.cohort.options import Join
from qp_tangle.errors import InputError, require_extra

app = App(name="pet")

_Rows = Annotated[Join | None, Parameter(name="*", group="Choosing rows")]
_Volumes = Annotated[
    Path | None,
    Parameter(help="A table with the columns region and volume, for the weighted meta-ROIs."),
]
_ATLAS = Parameter(
    help="The atlas on the scans' grid of voxels, or a folder of atlases named after the scans."
)
_LABELS = Parameter(help="The atlas's table of label numbers and names.")
_Reference = Annotated[
    tuple[str, ...],
    Parameter(
        help="A label of the reference region. May be repeated. Default: the cerebellar crus."
    ),
]


@app.command(sort_key=0)
def extract(
    scans: list[Path],
    /,
    *,
    atlas: Annotated[Path, _ATLAS],
    labels: Annotated[Path, _LABELS],
    out: Path,
    reference: _Reference = (),
) -> None:
    """Make a table of regional SUVRs from PET volumes.

    Parameters
    ----------
    scans
        NIfTI files, or folders of them.
    out
        A new CSV file.
    """
    require_extra("pet", "nibabel")
    from qp_tangle.pet.images import extract_suvrs

    with console.showing_progress() as progress:
        extract_suvrs(scans, atlas, labels, reference, progress, out=out)
    console.out.print(f"Wrote {out}")


@app.command(sort_key=1)
def train(
    table: Path,
    /,
    *,
    label: str,
    out: Path,
    regions: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    volumes: _Volumes = None,
    seed: int = 0,
    rows: _Rows = None,
) -> None:
    """Fit a model to visual reads, and test it on held-out participants.

    Parameters
    ----------
    table
        Regional SUVRs, in CSV or Excel.
    label
        The column of visual reads: positive or negative, or 1 or 0.
    out
        The model's file, such as theta.json. The report goes into a folder beside it.
    regions
        The regions to use. Default: THETA's 41.
    seed
        Another number gives another split.
    """
    require_extra("pet", "lightgbm")
    from qp_tangle.pet.train import train_theta

    with console.showing_progress() as progress:
        findings = train_theta(
            table, label, out, rows, regions=regions, volumes=volumes, seed=seed, progress=progress
        )
    console.out.print(f"Wrote {out}. On held-out participants:")
    show(findings)


@app.command(sort_key=2)
def score(
    scans: list[Path],
    /,
    *,
    model: Path,
    out: Out,
    label: str | None = None,
    group: str | None = None,
    cognition: tuple[str, ...] = (),
    braak: str | None = None,
    volumes: _Volumes = None,
    atlas: Annotated[Path | None, _ATLAS] = None,
    labels: Annotated[Path | None, _LABELS] = None,
    reference: _Reference = (),
    rows: _Rows = None,
) -> None:
    """Give each scan its probability, regional contributions, meta-ROIs and THETA.

    Parameters
    ----------
    scans
        A table of regional SUVRs. Or, with --atlas and --labels, NIfTI files or folders of them.
    model
        A file from pet train.
    label
        The column of visual reads. Default: the one that the model was trained on, if it is there.
    group
        A column of groups to compare, such as the diagnosis.
    cognition
        A column of cognitive scores. May be repeated.
    braak
        The column of Braak stages.
    """
    require_extra("pet", "nibabel")
    from qp_tangle.pet.images import extract_suvrs, is_volume
    from qp_tangle.pet.score import score_theta

    if not (atlas and labels) and (atlas or scans[1:] or is_volume(scans[0]) or scans[0].is_dir()):
        raise InputError("Pass one table, or PET volumes with both --atlas and --labels.")
    with console.showing_progress() as progress:
        findings = score_theta(
            extract_suvrs(scans, atlas, labels, reference, progress)
            if atlas and labels
            else scans[0],
            model,
            out,
            rows,
            volumes=volumes,
            label=label,
            group=group,
            cognition=cognition,
            braak=braak,
            progress=progress,
        )
    show(findings)
