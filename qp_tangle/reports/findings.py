"""A report of statistics: tables as CSV, figures as SVG and PDF, and one page with them all."""

import base64
import logging
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from qp_tangle import __version__
from qp_tangle.files import write_bytes
from qp_tangle.reports.folder import ReportFolder
from qp_tangle.reports.page import format_number, write_page
from qp_tangle.reports.prose import references_in
from qp_tangle.tables import write_rows

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD, _PAGE, _PAPER = "statistics.json", "report.html", "paper.txt"
STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001, after Holm's correction."
"""What stars mean on every page."""
_SPELLINGS = {
    **{
        word: word.upper()
        for word in ("auc", "mcc", "f1", "sd", "rope", "ess", "q1", "q3", "theta", "mtl")
    },
    **{"cohens": "Cohen's", "holm": "(Holm)", "rhat": "R-hat", "delong": "DeLong"},
}

Drawing = dict[str, bytes]
"""A figure's bytes, by format."""


def format_p(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def stars(corrected_p: float) -> str:
    """As `STARS` explains them."""
    return "*" * sum(corrected_p < limit for limit in (0.05, 0.01, 0.001))


def write_frame(path: Path, table: pd.DataFrame) -> None:
    write_rows(path, list(table), zip(*(part.tolist() for _, part in table.items()), strict=True))


@dataclass
class Findings:
    command: str
    title: str
    folder: Path
    headline: dict[str, Any] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    """What statistics.json holds."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    blocks: list[tuple[str, Any]] = field(default_factory=list)
    """The page from top to bottom: each block's kind in the template, and its content."""
    inputs: list[Path] = field(default_factory=list)
    """These are never replaced or removed, even if an earlier run wrote them."""
    results: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    """Sentences for a paper. The page opens with the results."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The figures and any other files, by their path in the folder."""

    def __post_init__(self) -> None:
        # Before the work, as far as can be known.
        self.check_free(_PAGE)

    def check_free(self, *names: str) -> None:
        """Raise an `InputError` if a file that is not an earlier output has one of these names."""
        self._destination.check_free(names)

    @property
    def report(self) -> Path:
        return self.folder / _PAGE

    @property
    def references(self) -> list[str]:
        return references_in(" ".join(self.methods))

    def warn(self, text: str) -> None:
        logger.warning("%s", text)
        self.warnings.append(text)

    def section(self, title: str, *sentences: str) -> None:
        self.blocks.append(("heading", title))
        self.note(*sentences)

    def note(self, *sentences: str) -> None:
        """A paragraph, without the sentences that are empty."""
        self.blocks.append(("text", " ".join(filter(None, sentences))))

    def table(self, name: str, table: pd.DataFrame, shown: pd.DataFrame | None = None) -> None:
        """Store a table, and show it. The page may show another layout of it, or an empty one."""
        self.tables[name] = table
        if not (shown := table if shown is None else shown).empty:
            columns = [
                (_title(key), not pd.api.types.is_numeric_dtype(values), _cells(key, values))
                for key, values in shown.items()
            ]
            self.blocks.append(("table", columns))

    def figure(self, name: str, drawing: Drawing, caption: str) -> None:
        paths = {suffix: f"figures/{name}.{suffix}" for suffix in drawing}
        self.files |= {paths[suffix]: data for suffix, data in drawing.items()}
        self.blocks.append(("figure", (base64.b64encode(drawing["svg"]).decode(), caption, paths)))

    def links(self, addresses: dict[str, str]) -> None:
        """A line of links to files in the folder, by their text."""
        self.blocks.append(("links", addresses))

    def write(self, template: str = "findings.html") -> Self:
        """Replace an earlier run of the same command once all is written, and no other file."""
        record = {"format_version": FORMAT_VERSION, "version": __version__, **self.statistics}
        if self.results:
            paper = {"results": " ".join(self.results), "methods": " ".join(self.methods)}
            record["paper"] = paper | {"references": self.references}
            paper["references"] = "\n".join(self.references)
            parts = (f"{title.capitalize()}\n\n{text}\n" for title, text in paper.items() if text)
            self.files[_PAPER] = "\n".join(parts).encode()
        with self._destination.replacing(record | {"warnings": self.warnings}) as draft:
            for name, table in self.tables.items():
                write_frame(draft / f"{name}.csv", table)
            for name, data in self.files.items():
                write_bytes(draft / name, data)
            write_page(draft / _PAGE, template, findings=self)
        return self

    @property
    def _destination(self) -> ReportFolder:
        return ReportFolder(self.folder, _RECORD, self.command, self.inputs)


def _title(key: str) -> str:
    """A heading for one of our column names. One with capitals or spaces stays as it is."""
    if not re.fullmatch(r"[a-z0-9_]+", key):
        return key
    text = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return text if key.split("_")[0] in ("n", "p") else text[0].upper() + text[1:]


def _cells(key: str, values: pd.Series) -> list[str]:
    is_p = "p" in key.split("_") and values.dtype == float
    return list(map(format_p if is_p else format_number, values.tolist()))
