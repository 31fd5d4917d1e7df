"""The classifier on real tissue.

Each box takes the stained object that fills most of it, and objects outside all boxes are Other.
The boxes are sparse, so Other holds some plaques and vessels too.
"""

from pathlib import Path

from benchmarks.inputs import DATA
from qp_tangle.labels.examples import load_examples
from qp_tangle.settings import ExampleSettings
from qp_tangle.training.classifier import train_classifier
from qp_tangle.training.options import ClassifierSettings


def run(work: Path) -> None:
    amyloid = DATA / "amyloid"
    settings = ExampleSettings(mpp=0.5, unlabelled="Other", cases=amyloid / "tiles.csv")
    examples = load_examples(amyloid / "images", amyloid / "boxes.csv", settings)
    card, tested = train_classifier(examples, work / "deposits.onnx", ClassifierSettings(trees=100))
    print(card.trained_on, card.tested_on[0], tested[0].confusion.by_class(), sep="\n")
