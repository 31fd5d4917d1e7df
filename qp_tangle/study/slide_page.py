"""A slide's one report, which joins those of its models."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from markupsafe import Markup

from qp_tangle.analysis.destination import read_summary
from qp_tangle.reports.names import REPORT
from qp_tangle.reports.page import write_page
from qp_tangle.study.plan import PlannedSlide

_CONTENT = re.compile(r"<main>(.*)</main>", re.DOTALL)
_HEAD_BYTES = 65_536


def refresh_slide_page(out: Path, slide: PlannedSlide, parts: Mapping[str, Path]) -> Path | None:
    """Write the page beside the results, unless it is up to date. None if there are none yet.

    Parameters
    ----------
    out
        The study's folder.
    parts
        The result folder of each of the slide's models, by the model's name.
    """
    reports = {name: path / REPORT for name, path in parts.items() if (path / REPORT).is_file()}
    if not reports:
        return None
    page = next(iter(parts.values())).with_name(REPORT)
    changed = [report.stat().st_mtime_ns for report in reports.values()]
    stamp = hashlib.sha1(repr((slide.identity, list(parts), changed)).encode()).hexdigest()
    if page.is_file():
        with page.open("rb") as file:
            if stamp.encode() in file.read(_HEAD_BYTES):
                return page
    sections = []
    for name, folder in parts.items():
        summary = read_summary(folder)
        found = name in reports and _CONTENT.search(reports[name].read_text("utf-8"))
        # The product wrote that page, and escaped every text in it.
        content = Markup(found[1]) if found and summary else ""
        sections.append((name, summary.headline() if summary else "no result", content))
    write_page(
        page,
        "study_slide.html",
        name=slide.entry.name,
        identity=slide.identity,
        sections=sections,
        stamp=stamp,
        study=Path(os.path.relpath(out, page.parent)).as_posix(),
    )
    return page
