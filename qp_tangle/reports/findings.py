"""A report of statistics: tables as CSV, figures as SVG and PDF, and one page with them all."""

import base64
import contextlib
import logging
import math
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import orjson
import pandas as pd
from filelock import FileLock

from qp_tangle import __version__
from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes, write_json
from qp_tangle.reports.page import format_number, write_page
from qp_tangle.tables import write_rows

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD, _PAGE = "statistics.json", "report.html"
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
    _figures: dict[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Before the work, as far as can be known. A run that is writing claims its files first.
        self._check_free([_RECORD, _PAGE])

    @property
    def report(self) -> Path:
        return self.folder / _PAGE

    def warn(self, text: str) -> None:
        logger.warning("%s", text)
        self.warnings.append(text)

    def section(self, title: str, *sentences: object) -> None:
        self.blocks.append(("heading", title))
        self.note(*sentences)

    def note(self, *sentences: object) -> None:
        """A paragraph, without the sentences that are false."""
        self.blocks.append(("text", " ".join(str(text) for text in sentences if text)))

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
        self._figures |= {f"figures/{name}.{suffix}": data for suffix, data in drawing.items()}
        self.blocks.append(("figure", (base64.b64encode(drawing["svg"]).decode(), caption)))

    def write(self, template: str = "findings.html") -> Self:
        """Replace an earlier run of the same command once all is written, and no other file."""
        files = [*(f"{name}.csv" for name in self.tables), *self._figures, _PAGE, _RECORD]
        record = {"format_version": FORMAT_VERSION, "version": __version__, "command": self.command}
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.folder) as scratch:
            draft = Path(scratch)
            for name, table in self.tables.items():
                write_frame(draft / f"{name}.csv", table)
            for name, data in self._figures.items():
                write_bytes(draft / name, data)
            write_page(draft / _PAGE, template, findings=self)
            closing = {"warnings": self.warnings, "files": files}
            write_json(draft / _RECORD, record | self.statistics | closing)
            with FileLock(self.folder / ".report.lock"):
                earlier = self._check_free(files)
                # The files are claimed first, so that an interrupted run can be repeated.
                write_json(self.folder / _RECORD, record | {"files": sorted({*earlier, *files})})
                for path in [*self.folder.glob("*.csv"), *self.folder.glob("figures/*")]:
                    if path.relative_to(self.folder).as_posix() in earlier - {*files}:
                        path.unlink()
                for name in files:
                    (self.folder / name).parent.mkdir(exist_ok=True)
                    (draft / name).replace(self.folder / name)
        return self

    def _check_free(self, files: list[str]) -> set[str]:
        """Refuse to replace what this command did not write. Returns what it wrote before."""
        earlier: set[str] = set()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            record = orjson.loads((self.folder / _RECORD).read_bytes())
            earlier = {*record["files"]} if record["command"] == self.command else earlier
        read = {path.resolve() for path in self.inputs}
        earlier = {name for name in earlier if (self.folder / name).resolve() not in read}
        for name in files:
            if name not in earlier and (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} is in the way, and is not an earlier output of "
                    f"{self.command}. Choose another --out."
                )
        return earlier


def _title(key: str) -> str:
    """A heading for one of our column names. One with capitals or spaces stays as it is."""
    if not re.fullmatch(r"[a-z0-9_]+", key):
        return key
    text = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return text if key.split("_")[0] in ("n", "p") else text[0].upper() + text[1:]


def _cells(key: str, values: pd.Series) -> list[str]:
    is_p = "p" in key.split("_") and values.dtype == float
    return list(map(format_p if is_p else format_number, values.tolist()))
