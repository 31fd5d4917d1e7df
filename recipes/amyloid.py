"""Make the bundled `amyloid` model: python -m recipes.amyloid AMYLOID_DATA WORK OUT.onnx

It trains eight networks: one for each fold and each site left out, which give the card's scores and
thresholds, and the last on every slide. A run that is interrupted resumes from WORK.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

from qp_tangle.cli.console import showing_progress
from qp_tangle.labels.dataset import Dataset, load_dataset
from qp_tangle.settings import LabelSettings
from qp_tangle.training.detector import cross_validate, train_detector, trials
from qp_tangle.training.model_file import rewrite_card
from qp_tangle.training.networks.devices import join_workers
from qp_tangle.training.networks.rounds import DetectorTrainer
from qp_tangle.training.options import DetectorSettings

MPP = 0.5
CLASSES = {"cored": "Cored plaque", "CAA": "CAA"}
SETTINGS = DetectorSettings(
    seed=1,
    stain="Amyloid beta (4G8, 6E10, NAB228) with a brown or red chromogen, and haematoxylin",
    credit="Temporal cortex from UC Davis, Pittsburgh and UT Southwestern: the data of Wong et "
    "al., doi:10.17605/OSF.IO/FCPMW, classed by their experts. The labels are under the MIT "
    "licence. No licence text was seen for the images.",
)
NOTES = (
    "The labels are sparse: many real deposits have no box, and a find of one counts as false. So "
    "these scores are not comparable with the paper's, which come from a fully labelled test set.",
    "The settings were chosen on two of the four folds, which flatters the scores a little.",
    "It was not tested on other brain regions, or on antibodies to amyloid beta 40 or 42.",
)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def load(amyloid: Path) -> Dataset:
    settings = LabelSettings(mpp=MPP, classes=tuple(CLASSES), cases=amyloid / "tiles.csv")
    fields = load_dataset(amyloid / "images", amyloid / "boxes.csv", settings, outline_boxes=False)
    renamed = [
        replace(field, targets=[replace(t, label=CLASSES[t.label]) for t in field.targets])
        for field in fields.slides
    ]
    return Dataset(tuple(CLASSES.values()), renamed)


def groups(amyloid: Path, column: str) -> dict[str, str]:
    """Each slide's fold or site."""
    return {row["slide"].casefold(): row[column] for row in read_rows(amyloid / "tiles.csv")}


def main(amyloid: Path, work: Path, out: Path) -> None:
    dataset, settings = load(amyloid), SETTINGS.model_copy(update={"work": work})
    with showing_progress() as progress:
        trained = train_detector(dataset, out, settings, progress, groups(amyloid, "fold"))
        assert trained is not None
        with join_workers(settings.device) as worker:
            trainer = DetectorTrainer(dataset.classes, settings, work, worker)
            sites = cross_validate(trainer, dataset.slides, groups(amyloid, "site"), progress)
    by_site = [t for site, rows in sites.items() for t in trials(rows, f"with {site} left out")]
    changes = {"tested_on": (*trained.card.tested_on, *by_site), "notes": NOTES}
    rewrite_card(out, trained.card.model_copy(update=changes))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
