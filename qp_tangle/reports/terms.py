"""The statistical terms that pages use, in plain words."""

import re
from collections.abc import Iterable

_TERMS = {
    "precision": "Precision is the share of the model's finds that were labelled.",
    "recall": "Recall is the share of the labelled objects that it found.",
    "sensitivity": "Sensitivity is the share of true lesions that were found.",
    "f1": "F1 is the harmonic mean of precision and recall: 1 means no miss and no false find.",
    "macro": "Macro F1 is the mean over the classes.",
    "iou": "IoU, intersection over union, is the area that two shapes share over the area that "
    "they cover.",
    "miou": "mIoU is the mean IoU of the objects and of the background.",
    "ap": "AP, average precision, is the mean precision over all thresholds, from 0 to 1.",
    "auroc": "AUROC, the area under the receiver operating characteristic curve, is 0.5 by chance "
    "and 1 at best.",
    "pr": "PR AUC is the area under the curve of precision against recall.",
    "kappa": "Kappa is agreement beyond chance: 0 is what guessing gives, and 1 is complete.",
}


def explain_terms(texts: Iterable[str]) -> str:
    """A sentence for each term that is in the names of these scores."""
    words = {word for text in texts for word in re.findall(r"[a-z0-9]+", text.lower())}
    return " ".join(sentence for term, sentence in _TERMS.items() if term in words)
