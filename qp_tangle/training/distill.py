"""Teaching a fast network to imitate a slow model, on slides that nobody has labelled."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from qp_tangle.annotations.annotation import Annotation
from qp_tangle.annotations.formats import read_annotations, write_annotations
from qp_tangle.detection.detect import detect
from qp_tangle.detection.regions import Regions
from qp_tangle.errors import InputError
from qp_tangle.geometry import shapes
from qp_tangle.labels.cases import Case
from qp_tangle.labels.dataset import Dataset, LabelledSlide, Target
from qp_tangle.models.card import Trial
from qp_tangle.models.catalogue import Model, load_model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.slides.discovery import find_slides
from qp_tangle.slides.sampling import sample_fields
from qp_tangle.slides.slide import open_slide
from qp_tangle.training.cards import Trained
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.recipes import TrainSettings
from qp_tangle.training.segmenter import train_segmenter

_FIELD_UM = 700


def distill(
    teacher: Model,
    slides: Iterable[str | Path],
    out: Path,
    settings: TrainSettings,
    area_mm2: float,
    mpp: float | None = None,
    progress: Progress = silent,
) -> Trained | None:
    """Train on the teacher's outlines in `area_mm2` of tissue, sampled evenly over the slides.

    The card's scores are agreement with the teacher, and the speed-up, on fields held out.
    """
    paths, rng = find_slides(slides), np.random.default_rng(settings.seed)
    per_slide = max(1, round(area_mm2 * 1e6 / _FIELD_UM**2 / len(paths)))
    cache = settings.work_folder(out) / "teacher"
    fields = []
    for path in paths:
        with open_slide(path, mpp) as slide:
            fields += [
                (path, slide.mpp, area) for area in sample_fields(slide, per_slide, _FIELD_UM, rng)
            ]
    labelled = []
    for number, (path, slide_mpp, area) in enumerate(
        tracked(fields, len(fields), "Running the teacher", progress)
    ):
        # With too few slides to hold some out, fields are held out.
        case = Case(path.name if len(paths) >= 3 else f"{path.name}, field {number}")
        blank = LabelledSlide(path, slide_mpp, case, [(f"Field {number}", area)], [], [])
        labelled.append(replace(blank, targets=_teacher_targets(teacher, blank, cache)))
    if not any(field.targets for field in labelled):
        raise InputError(
            f"{teacher.card.name} found nothing to imitate. Give slides with more lesions."
        )

    credit = f"The objects were model-labelled by {teacher.card.name}. {settings.credit}".strip()
    settings = settings.model_copy(update={"credit": credit, "stain": teacher.card.stain})
    trained = train_segmenter(Dataset(teacher.card.classes, labelled), out, settings, progress)
    if trained is None:
        return None
    student, timed = (
        load_model(out, settings.device),
        (trained.split.test or trained.split.validation)[:3],
    )
    speed_up = sum(_seconds(teacher, field) for field in timed) / sum(
        _seconds(student, field) for field in timed
    )
    trials = [
        *(
            Trial(
                data=f"Agreement with {teacher.card.name}, not accuracy: {t.data}", scores=t.scores
            )
            for t in trained.card.tested_on
        ),
        Trial(
            data=f"Against {teacher.card.name} on the {student.device}",
            scores={"speed_up": round(speed_up, 1)},
        ),
    ]
    card = trained.card.model_copy(update={"tested_on": tuple(trials), "notes": teacher.card.notes})
    rewrite_card(out, card)
    return replace(trained, card=card)


def _teacher_targets(teacher: Model, field: LabelledSlide, cache: Path) -> list[Target]:
    """Kept on disk, since the teacher may take hours."""
    identity = repr(
        (teacher.sha256, field.path, field.path.stat().st_mtime_ns, field.mpp, field.searched.wkb)
    )
    path = cache / f"{hashlib.sha1(identity.encode()).hexdigest()}.geojson"
    if not path.exists():
        write_annotations(path, _find(teacher, field))
    return [
        Target(item.label, item.geometry, item.geometry.envelope, item.geometry)
        for item in read_annotations(path)
    ]


def _find(model: Model, field: LabelledSlide) -> list[Annotation]:
    with field.open() as slide:
        batches = detect(slide, model, Regions.within(shapes.area_of(field.searched)))
        return [item for batch in batches for item in batch.annotations()]


def _seconds(model: Model, field: LabelledSlide) -> float:
    start = time.perf_counter()
    _find(model, field)
    return time.perf_counter() - start
