"""Writing a set of tables and a page into a folder that may hold other things."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from qp_tangle.errors import InputError
from qp_tangle.files import staged


@contextmanager
def staged_outputs(
    out: Path, names: Sequence[str], inputs: Iterable[Path | None]
) -> Iterator[dict[str, Path]]:
    """Yield a draft for each name. They replace an earlier run's files together, and no others.

    The first name is that of the JSON record, by which an earlier run is known.
    """
    record, read = out / names[0], {path.resolve() for path in inputs if path}
    is_rerun = record.is_file() and b'"format_version"' in record.read_bytes()
    for path in (out / name for name in names):
        if path.exists() and (path.resolve() in read or not is_rerun):
            raise InputError(f"{path} exists, and would be overwritten. Choose another --out.")
    with ExitStack() as stack:
        yield {name: stack.enter_context(staged(out / name)) for name in names}
