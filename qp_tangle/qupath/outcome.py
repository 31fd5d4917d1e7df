"""What a command did to each image of a project."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from qp_tangle.errors import AnnotationError, SlideError


@dataclass(frozen=True)
class Outcome:
    folder: Path
    counts: Counter[str] = field(default_factory=Counter)
    """How many objects were written, by image name."""
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A fault of one image fails it alone."""
        try:
            yield
        except (SlideError, AnnotationError) as error:
            self.failures[name] = str(error)
