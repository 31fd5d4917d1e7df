"""A model's test scores in plain words."""

from qp_tangle.methods.catalogue import BUILT_IN
from qp_tangle.models.card import Card, Trial

_PHRASES = (
    "it found {object_recall:.0%} of the labelled objects, and {object_precision:.0%} of what it "
    "found was labelled",
    "it found {sensitivity:.0%} of the lesions, and took {false_positive_rate:.0%} of other "
    "objects for one",
    "it scored {macro_f1:.0%} (F1, a balance of misses and false finds)",
    "it scored {object_f1:.0%} (F1, a balance of misses and false finds)",
    "its grey matter overlapped the traced by {grey_dice:.0%}, and its white by {white_dice:.0%}",
    "its areas overlapped the labelled ones by {pixel_iou:.0%}",
)
"""The first whose scores a trial has is used."""


def trust_line(card: Card) -> str:
    """How far a model's results can be trusted, from the first trial of each of its classes."""
    if card.name in BUILT_IN:
        return "It measures stain by its colour, and cannot tell a lesion from any other stain."
    if card.simulated:
        return "Do not rely on its counts: it was trained and tested on simulated lesions only."
    if not card.tested_on:
        return "It has not been tested on labelled slides, so check its results by eye."
    if all(trial.data.startswith(("Agreement with", "Against")) for trial in card.tested_on):
        return "It was only compared with the model that it learned from, and not with labels."
    findings = []
    for label in card.classes:
        own = (trial for trial in card.tested_on if trial.data.startswith(f"{label},"))
        if phrase := next(filter(None, map(_in_words, own)), ""):
            findings.append(f"for {label}, {phrase}")
    if not findings:
        findings = [phrase for phrase in map(_in_words, card.tested_on) if phrase][:1]
    if not findings:
        return "Its card gives its test scores. Check its results by eye."
    return f"On images that it had not learned from, {'; '.join(findings)}."


def _in_words(trial: Trial) -> str:
    for phrase in _PHRASES:
        try:
            return phrase.format_map(trial.scores)
        except KeyError:
            continue
    return ""
