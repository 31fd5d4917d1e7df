"""The slides whose quality was flagged, and a result without them."""

import numpy as np
import pandas as pd

from qp_tangle.burden.quality import QUALITY, flags_in, quality_cell
from qp_tangle.cohort.rows import Cohort
from qp_tangle.names import listing
from qp_tangle.reports.findings import Findings
from qp_tangle.reports.prose import counted


def add_flagged(findings: Findings, cohort: Cohort) -> np.ndarray:
    """Start a section that lists the flagged slides, if any. Returns which records are theirs."""
    flags = [flags_in(row.text(QUALITY)) for row in cohort.rows()]
    is_flagged = np.array([bool(found) for found in flags], bool)
    # Another program's table can have a column of this name, with words such as "good" in it.
    is_ours = cohort.find("status") or not is_flagged.all()
    if not (is_ours and is_flagged.any()):
        return np.zeros_like(is_flagged)
    cells = [quality_cell(found) for found in flags]
    columns = {"slide": cohort.slides(), "case": cohort.cases(), QUALITY: cells}
    slides = pd.DataFrame(columns)[is_flagged].drop_duplicates()
    findings.warn(f"These slides are flagged for quality, and were used: {listing(slides.slide)}.")
    findings.section(
        "Without the flagged slides",
        "The results above include these slides. For the whole report without them, pass "
        "--where quality=ok.",
    )
    findings.table("flagged", slides)
    findings.methods.append(
        f"The analysis included {counted(len(slides), 'slide')} flagged for quality."
    )
    findings.statistics["flagged_slides"] = slides.to_dict("records")
    return is_flagged
