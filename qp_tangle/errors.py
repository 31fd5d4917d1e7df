"""Failures that a user can act on. Each message names the file, the cause and the remedy."""

import errno
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class QpTangleError(Exception):
    """The root of the errors that commands show without a traceback."""


class InputError(QpTangleError):
    """A path, option or file that cannot be used as given."""


class SlideError(QpTangleError):
    """One slide cannot be read or analysed. A batch goes on without it."""


class AnnotationError(InputError):
    """A file of labels or regions cannot be read, or cannot be written in the form asked for."""


class ModelError(InputError):
    """A model cannot be found, loaded or run."""


def require_extra(extra: str, module: str) -> None:
    """Stop with the install command when an optional dependency is absent."""
    if find_spec(module) is None:
        raise InputError(
            f"This needs {module}. In the qp-tangle folder, run: pip install '.[{extra}]'"
        )


def describe_invalid(error: "ValidationError") -> str:
    """Pydantic's findings on one line."""
    return "; ".join(
        ": ".join([*map(str, item["loc"][:1]), item["msg"].removeprefix("Value error, ")])
        for item in error.errors()
    )


def describe_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Finished results are kept: free some space, and run this again."
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
