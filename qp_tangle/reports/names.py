"""The files that show one slide's result."""

import hashlib
import re

from qp_tangle.burden.summary import Summary
from qp_tangle.files import safe_name

THUMBNAIL = "thumbnail.jpg"


def report_name(summary: Summary) -> str:
    """Another for every slide, model and setting, so that reports can be mailed and filed."""
    run = summary.provenance
    code = hashlib.sha256(f"{summary.slide.fingerprint} {run.setup.id}".encode()).hexdigest()[:6]
    return safe_name(f"{summary.slide.name}.{run.model.name}") + f".{code}.report.html"


def is_report_name(name: str) -> bool:
    return bool(re.search(r"\.[0-9a-f]{6}\.report\.html$", name))
