"""The files that show one slide's result."""

import hashlib
import re
from pathlib import Path
from urllib.parse import quote

from qp_tangle.burden.summary import Summary
from qp_tangle.files import safe_name

REPORT, THUMBNAIL = "report.html", "thumbnail.jpg"


def report_name(summary: Summary) -> str:
    """Another for every slide, model and setting, so that reports can be mailed and filed."""
    run = summary.provenance
    code = hashlib.sha256(f"{summary.slide.fingerprint} {run.setup.id}".encode()).hexdigest()[:6]
    return safe_name(f"{summary.slide.name}.{run.model.name}") + f".{code}.report.html"


def report_address(folder: Path, out: Path, summary: Summary) -> str:
    """For the index in `out`. A result of 0.3.0 has only report.html."""
    named = folder / report_name(summary)
    return quote((named if named.exists() else folder / REPORT).relative_to(out).as_posix())


def is_report_name(name: str) -> bool:
    return bool(re.search(r"\.[0-9a-f]{6}\.report\.html$", name))


def named_reports(folder: Path) -> list[str]:
    """Those in a result's folder, which the next result replaces whatever its own is called."""
    return [path.name for path in folder.glob("*.report.html") if is_report_name(path.name)]
