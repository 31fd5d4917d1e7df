"""The options of a study. Imports nothing heavy."""

from pathlib import Path

from pydantic import ConfigDict, Field

from qp_tangle.cohort.options import Pairs
from qp_tangle.settings import Options


class StudyDesign(Options):
    """What each slide of a study is, which models it gets, and what they are compared with."""

    model_config = ConfigDict(populate_by_name=True)

    sheet: Path | None = Field(
        None, description="A table in CSV or Excel with the columns slide, donor, region and stain."
    )
    pattern: str | None = Field(
        None,
        description='How slides or their folders are named, such as "{donor}_{region}_{stain}" or '
        '"{donor}/{region}-{stain}". * stands for any text.',
    )
    stain: str | None = Field(None, description="The stain of the slides that name none.")
    models: tuple[str, ...] = Field(
        (),
        alias="model",
        description="Other models for a stain, as AT8=MODEL,MODEL. In place of a stain, give tau, "
        "amyloid or other; or give only models, for all stains. May be repeated.",
    )
    cortex: tuple[str, ...] = Field(
        (),
        description="A brain region whose whole sections are divided into grey and white matter, "
        "or none. May be repeated. Default: the neocortical ones.",
    )
    regions: str | None = Field(
        None,
        description="Regions for every slide, in place of that: as for analyze, qupath analyze or "
        "archive analyze.",
    )
    cases: Path | None = Field(
        None, description="A table in CSV or Excel with a row for each donor, and their grades."
    )
    case: str | None = Field(
        None, description="Its column that names the donor. Default: donor, case or the like."
    )
    grades: tuple[str, ...] = Field(
        (),
        alias="grade",
        description="A column of it to plot the measures against. May be repeated. Default: all "
        "that are on a known scale.",
    )
    order: Pairs = Field(
        (), description="The order of other grades from the lowest up, as COLUMN=WORD,WORD."
    )
    title: str | None = Field(None, description="The title of the study's page.")
