"""Teaching a fast network to imitate a slow model, on slides that nobody has labelled."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.labels.cases import Case
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.labels.targets import Target
from qp_tangle.methods.catalogue import Model, load_model
from qp_tangle.methods.detect import detect
from qp_tangle.models.card import Card, Trial
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import PixelSettings
from qp_tangle.slides.discovery import file_of, find_slides
from qp_tangle.slides.given_mpp import check_mpp, open_with, own_sizes
from qp_tangle.slides.sampling import sample_fields
from qp_tangle.training.cards import Trained
from qp_tangle.training.job import run_training
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.options import TrainSettings
from qp_tangle.training.segmenter import train_segmenter

_FIELD_UM = 700


def distill(
    model: str | Path,
    slides: Sequence[Path],
    out: Path,
    settings: TrainSettings,
    *,
    area_mm2: float,
    size: PixelSettings | None = None,
    progress: Progress = silent,
) -> Card | None:
    """Train on a model's outlines in `area_mm2` of tissue, sampled evenly over the slides.

    The card's scores are agreement with that teacher, and the speed-up, on fields held out.
    """
    teacher = load_model(model, settings.device)
    if teacher.card.kind not in ("segmenter", "chromogen", "stain"):
        raise InputError(f"{teacher.card.name} is not a segmenter, and cannot be distilled.")
    fields = _sample(find_slides(slides), area_mm2, size or PixelSettings(), settings.seed)
    return run_training(partial(_imitate, teacher, fields, progress=progress), out, settings)


def _sample(
    paths: list[Path], area_mm2: float, size: PixelSettings, seed: int
) -> list[LabelledSlide]:
    count = max(1, round(area_mm2 * 1e6 / _FIELD_UM**2 / len(paths)))
    fields, rng = list[LabelledSlide](), np.random.default_rng(seed)
    check_mpp(own_sizes(paths), size)
    for path in paths:
        with open_with(path, size) as slide:
            for area in sample_fields(slide, count, _FIELD_UM, rng):
                # With too few slides to hold some out, fields are held out.
                name = f"Field {len(fields)}"
                case = Case(path.name if len(paths) >= 3 else f"{path.name}, {name}")
                fields.append(LabelledSlide(path, slide.mpp, case, [(name, area)], [], []))
    return fields


def _imitate(
    teacher: Model,
    fields: list[LabelledSlide],
    out: Path,
    settings: TrainSettings,
    progress: Progress,
) -> Trained | None:
    cache = settings.work_folder(out) / "teacher"
    labelled = [
        replace(field, targets=_teacher_targets(teacher, field, cache))
        for field in tracked(fields, len(fields), "Running the teacher", progress)
    ]
    if not any(field.targets for field in labelled):
        raise InputError(
            f"{teacher.card.name} found nothing to imitate. Give slides with more lesions."
        )

    credit = f"The objects were model-labelled by {teacher.card.name}. {settings.credit}".strip()
    # The teacher's labels cost nothing, so some are held out in place of cross-validation.
    changes = {"credit": credit, "stain": teacher.card.stain, "folds": 0}
    settings = settings.model_copy(update=changes)
    trained = train_segmenter(Dataset(teacher.card.classes, labelled), out, settings, progress)
    if trained is None:
        return None
    student, name = load_model(out, settings.device), teacher.card.name
    timed = (trained.split.test or trained.split.validation)[:3]
    speed_up = round(_seconds(teacher, timed) / _seconds(student, timed), 1)
    trials = [
        Trial(data=f"Agreement with {name}, not accuracy: {trial.data}", scores=trial.scores)
        for trial in trained.card.tested_on
    ]
    trials.append(Trial.of(f"Against {name} on the {student.device}", {"speed_up": speed_up}))
    inherited = {
        "notes": teacher.card.notes,
        "caveats": teacher.card.caveats,
        "simulated": teacher.card.simulated or trained.card.simulated,
    }
    card = trained.card.model_copy(update={"tested_on": tuple(trials), **inherited})
    rewrite_card(out, card)
    return replace(trained, card=card)


def _teacher_targets(teacher: Model, field: LabelledSlide, cache: Path) -> list[Target]:
    """Kept on disk, since the teacher may take hours."""
    changed = file_of(field.path).stat().st_mtime_ns
    identity = repr((teacher.sha256, field.path, changed, field.mpp, field.searched.wkb))
    path = cache / f"{hashlib.sha1(identity.encode()).hexdigest()}.geojson"
    if not path.exists():
        write_annotations(path, _find(teacher, field))
    return [Target.drawn(item.label, item.geometry) for item in read_annotations(path)]


def _find(model: Model, field: LabelledSlide) -> list[Annotation]:
    with field.open() as slide:
        batches = detect(slide, model, Regions.within(shapes.area_of(field.searched)))
        return [item for batch in batches for item in batch.annotations()]


def _seconds(model: Model, fields: Sequence[LabelledSlide]) -> float:
    start = time.perf_counter()
    for field in fields:
        _find(model, field)
    return time.perf_counter() - start
