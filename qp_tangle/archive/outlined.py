"""Slides whose regions a model outlines, which can happen only once they are downloaded."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import shapely

from qp_tangle.analysis.slide import Result
from qp_tangle.analysis.work import Work
from qp_tangle.annotations.annotation import Annotation
from qp_tangle.errors import InputError
from qp_tangle.methods.catalogue import Model, load_region_model
from qp_tangle.methods.detect import find_regions
from qp_tangle.progress import Progress, silent
from qp_tangle.slides.slide import open_slide


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutlinedWork(Work):
    outliner: tuple[Path, str]
    """The model's file, and its hash."""

    def analyze(self, path: Path, model: Model, progress: Progress = silent) -> Result:
        with open_slide(path, self.settings.mpp) as slide:
            drawn = find_regions(slide, _load(*self.outliner), progress)
        return Work.analyze(replace(self, drawn=drawn), path, model, progress)


def stand_ins(outliner: Model) -> list[Annotation]:
    """Its regions' names, by which a classifier's forests are chosen before any is outlined."""
    classes = enumerate(outliner.card.classes)
    return [Annotation(shapely.box(x, 0, x + 1, 1), label) for x, label in classes]


@lru_cache(1)
def _load(path: Path, sha256: str) -> Model:
    if (model := load_region_model(path, "cpu")).sha256 != sha256:
        raise InputError(f"{path} is not the file that this run began with. Share one file.")
    return model
