"""From labelled slides to a tested model: split, cut, fit, export, and score on unseen cases."""

import hashlib
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from qp_tangle.errors import InputError
from qp_tangle.evaluation.compare import compare
from qp_tangle.evaluation.scores import total
from qp_tangle.labels.dataset import Dataset, LabelledSlide
from qp_tangle.models.card import Card, Trial, coarsest_for
from qp_tangle.models.catalogue import Model, load_model
from qp_tangle.progress import Progress, silent, tracked
from qp_tangle.settings import Device
from qp_tangle.slides.discovery import fingerprint
from qp_tangle.slides.slide import MAX_FIELD_MM2
from qp_tangle.slides.tissue import find_tissue
from qp_tangle.training.devices import join_workers
from qp_tangle.training.export import export, read_weights, rewrite_card
from qp_tangle.training.fit import Epoch, Material, best_epoch, fit
from qp_tangle.training.network import Segmenter
from qp_tangle.training.patches import Patch, cut_patches
from qp_tangle.training.recipes import RECIPES, Recipe, TrainSettings
from qp_tangle.training.search import search
from qp_tangle.training.splits import Split, split_by_case

_FINE_TUNING_RATE_SHARE = 0.25


@dataclass(frozen=True)
class Trained:
    card: Card
    recipe: Recipe
    split: Split
    history: list[Epoch]


def train_segmenter(
    dataset: Dataset, out: Path, settings: TrainSettings, progress: Progress = silent
) -> Trained | None:
    """Train a U-Net and write it to `out`. The same call resumes a run that was interrupted.

    Under torchrun, the first process writes the model and the others return None.
    """
    parent = load_model(settings.init, "cpu") if settings.init else None
    recipe = settings.adjust(_base_recipe(settings, parent))
    split = split_by_case(dataset.slides, settings.seed)
    work = settings.work_folder(out)
    material = _prepare(split, dataset.classes, recipe, settings.seed, work / "patches", progress)
    identity = (
        *(recipe, settings.seed, settings.search, parent and parent.sha256),
        *([patch.path.name for patch in part] for part in (material.train, material.validation)),
    )
    run = work / hashlib.sha1(repr(identity).encode()).hexdigest()[:12]

    def build() -> Segmenter:
        torch.manual_seed(settings.seed)
        network = Segmenter(recipe.architecture, len(dataset.classes), pretrained=parent is None)
        if parent:
            _inherit(network, parent, dataset.classes)
        return network

    with join_workers(settings.device) as worker:
        if settings.search:
            recipe = search(build, material, recipe, settings.search, worker, run, progress)
        network = build()
        history = fit(network, material, recipe, worker, run / "checkpoint.pt", progress)
    if not worker.leads:
        return None

    chosen = best_epoch(history).validation
    origin = f"Fine-tuned from {parent.card.name}." if parent else ""
    seen = parent.card.seen_images if parent else ()
    card = Card(
        name=out.stem,
        kind="segmenter",
        classes=dataset.classes,
        thresholds=chosen.thresholds,
        outline_threshold=chosen.outline_threshold,
        min_area_um2=chosen.min_area_um2,
        mpp=recipe.mpp,
        coarsest_mpp=coarsest_for(recipe.mpp),
        stain=settings.stain,
        trained_on=" ".join(filter(None, [f"{describe(split.train)}.", origin, settings.credit])),
        median_tissue_area_mm2=_median_tissue_area_mm2(split.train),
        seen_images=tuple(
            sorted({*(fingerprint(s.path) for s in split.train + split.validation), *seen})
        ),
        architecture=recipe.architecture,
    )
    progress("Exporting", 0)
    draft = run / "model.onnx"
    sample = max(material.validation, key=lambda patch: sum(map(len, patch.boxes))).load()
    card = export(network, card, draft, np.array(sample[:1024, :1024, :3]))
    card = card.model_copy(
        update={"tested_on": _test(draft, split.test, settings.device, progress)}
    )
    rewrite_card(draft, card, out)
    if settings.work is None:
        shutil.rmtree(work / "patches")
    return Trained(card, recipe, split, history)


def describe(slides: Sequence[LabelledSlide]) -> str:
    objects = sum(len(slide.targets) for slide in slides)
    area = sum(slide.searched.area * slide.mpp**2 for slide in slides) / 1e6
    images, cases = {slide.path for slide in slides}, {slide.case.name for slide in slides}
    what, where, whose = (
        f"{count:,} {noun}" + "s" * (count != 1)
        for count, noun in ((objects, "object"), (len(images), "image"), (len(cases), "case"))
    )
    return f"{what} in {area:.3g} mm² of {where} from {whose}"


def _base_recipe(settings: TrainSettings, parent: Model | None) -> Recipe:
    if parent is None:
        return RECIPES[settings.recipe]
    if (architecture := parent.card.architecture) is None:
        raise InputError(f"{parent.card.name} is not a U-Net, and cannot be fine-tuned.")
    alike = [r for r in RECIPES.values() if r.architecture == architecture]
    recipe = alike[0] if alike else RECIPES[settings.recipe]
    rate = recipe.learning_rate * _FINE_TUNING_RATE_SHARE
    return recipe.model_copy(
        update={"architecture": architecture, "mpp": parent.card.mpp, "learning_rate": rate}
    )


def _inherit(network: Segmenter, parent: Model, classes: tuple[str, ...]) -> None:
    assert parent.session is not None
    weights = read_weights(parent.session.path)
    if len(classes) != len(parent.card.classes):
        weights = {name: w for name, w in weights.items() if "segmentation_head" not in name}
    network.load_state_dict(weights, strict=False)  # the file omits layers that are never run


def _prepare(
    split: Split,
    classes: tuple[str, ...],
    recipe: Recipe,
    seed: int,
    folder: Path,
    progress: Progress,
) -> Material:
    def cut(slides: list[LabelledSlide], stage: str) -> list[Patch]:
        patches = cut_patches(slides, classes, recipe.mpp, folder)
        return list(chain.from_iterable(tracked(patches, len(slides), stage, progress)))

    for slide in (*split.train, *split.validation, *split.test):
        if slide.mpp > coarsest_for(recipe.mpp):
            raise InputError(
                f"{slide.path.name} has {slide.mpp:g} µm pixels, too coarse for a model of "
                f"{recipe.mpp:g}. Leave it out, or raise --model-mpp."
            )
    sizes = [t.outline.area * s.mpp**2 for s in split.train for t in s.targets if t.traced]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):  # under torchrun, one process cuts and the others reuse
        train = cut(split.train, "Reading training regions")
        validation = cut(split.validation, "Reading validation regions")
    return Material(train, validation, float(np.median(sizes)), seed)


def _median_tissue_area_mm2(slides: Sequence[LabelledSlide]) -> float | None:
    """Of the whole slides. That of small fields would make the NFTDetector score meaningless."""
    areas = []
    for labelled in {slide.path: slide for slide in slides}.values():
        with labelled.open() as slide:
            if slide.width * slide.height * slide.mpp**2 / 1e6 > MAX_FIELD_MM2:
                areas.append(find_tissue(slide).area * slide.mpp**2 / 1e6)
    return round(float(np.median(areas)), 3) if areas else None


def _test(
    path: Path, slides: Sequence[LabelledSlide], device: Device, progress: Progress
) -> tuple[Trial, ...]:
    if not slides:
        return ()
    model = load_model(path, device)
    rows = [
        row
        for slide in tracked(slides, len(slides), "Testing", progress)
        for row in compare(slide, model)
    ]
    trials = []
    for label in model.card.classes:
        scores = total([row.tally for row in rows if row.label == label]).scores()
        kept = {name: round(value, 4) for name, value in scores.items() if math.isfinite(value)}
        trials.append(Trial(data=f"{label}, on held-out cases: {describe(slides)}", scores=kept))
    return tuple(trials)
