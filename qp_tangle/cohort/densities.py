"""A measure for each case, region and lesion type."""

import pandas as pd

from qp_tangle.cohort.options import TOTAL
from qp_tangle.cohort.rows import Cohort
from qp_tangle.cohort.selection import WHOLE_SLIDE, facet
from qp_tangle.errors import InputError

BY_CLASS_AND_REGION = ("class", "region")


def read_densities(cohort: Cohort, measure: str) -> pd.DataFrame:
    """A row per record, with its `case`, `region`, `lesion` and `value`. Totals sort first."""
    header, values = cohort.column(measure).header, cohort.numbers(measure)
    if values.min() < 0:
        raise InputError(f"{header} has the value {values.min():g}, and a density is not negative.")
    lesions = [name or header for name in facet(cohort, "class")]
    order = sorted({*lesions}, key=lambda name: (name != TOTAL, name != "Hallmarks", name))
    return pd.DataFrame(
        {
            "case": cohort.cases(),
            "region": [name or WHOLE_SLIDE for name in facet(cohort, "region")],
            "lesion": pd.Categorical(lesions, order),
            "value": values,
        }
    )


def average_slides(rows: pd.DataFrame, *kept: str) -> pd.DataFrame:
    """One row per case, region and lesion, and per value of the columns that are `kept`."""
    keys = ["lesion", "region", "case", *kept]
    return rows.groupby(keys, observed=True, as_index=False).value.mean()


def across_regions(rows: pd.DataFrame) -> pd.Series:
    """Each case's mean over the regions, for one lesion type.

    A case that lacks regions is scaled by the share of the cohort's burden that its own regions
    hold, so that a missing basal ganglia slide does not make it look mild.
    """
    typical = rows.groupby("region").value.mean()
    sums = (
        rows.assign(expected=rows.region.map(typical)).groupby("case")[["value", "expected"]].sum()
    )
    return (sums.value / sums.expected * typical.mean()).dropna()
