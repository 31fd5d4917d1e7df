"""What commands show: messages, tables and progress. Users' text is never read as markup."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table

from qp_tangle.progress import Progress

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_LOG_INTERVAL_S = 15


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            err.print(record.getMessage())
        else:
            err.print(f"Warning: {record.getMessage()}", style="yellow")


def show_warnings() -> None:
    logger = logging.getLogger("qp_tangle")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    # What a reader logs about a damaged file, our own error says more plainly.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def show_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    table = Table(*header, show_header=bool(header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    out.print(table, soft_wrap=False)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal. In a log file, a line now and then."""
    if not err.is_terminal:
        last = time.monotonic()

        def log(stage: str, fraction: float) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_INTERVAL_S:
                last = time.monotonic()
                err.print(f"{stage}: {fraction:.0%}")

        yield log
        return
    from rich import progress as bars

    text = bars.TextColumn("{task.description}", markup=False)
    columns = text, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=err, transient=True) as display:
        task = display.add_task("Starting", total=1)

        def draw(stage: str, fraction: float) -> None:
            if fraction < display.tasks[0].completed:
                display.reset(task)
            display.update(task, description=stage, completed=fraction)

        yield draw
