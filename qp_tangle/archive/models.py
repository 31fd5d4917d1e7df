"""Trained models in the archive: each is an item in a folder named Models."""

from pathlib import Path

from qp_tangle.archive.client import Archive, Record
from qp_tangle.errors import InputError
from qp_tangle.models.card import Card

_MODELS = "Models"


def check_storable(archive: Archive, parent: Record, name: str) -> None:
    """Raise unless a model of that name can be stored. Training may take hours, and may fail."""
    existing = [folder for folder in archive.subfolders(parent) if folder["name"] == _MODELS]
    target = existing[0] if existing else parent
    where = f"{parent['name']}/{_MODELS}" if existing else parent["name"]
    if not archive.may_write(target["_id"]):
        raise InputError(f"You may not write to {where}, where the model goes. Ask for access.")
    if existing and any(item["name"] == name for item in archive.items(target)):
        raise InputError(f"{where} has a {name}. Choose another name.")


def store_model(archive: Archive, parent: Record, card: Card, model: Path, report: Path) -> str:
    """Store a model and its report, and say where it is and how good."""
    place = {"parentType": parent["_modelType"], "parentId": parent["_id"]}
    folder = archive.request("POST", "folder", **place, name=_MODELS, reuseExisting=True)
    scores = "; ".join(
        f"{trial.scores['object_f1']:.2f} for {trial.data}"
        for trial in card.tested_on
        if "object_f1" in trial.scores
    )
    tested = f"Object F1: {scores}." if scores else "No case was left to test it on."
    about = f"Finds {', '.join(card.classes)}. Trained on {card.trained_on} {tested}"
    # Never an item that exists: another training may have taken the name meanwhile.
    for path in (report, model):
        item = archive.request(
            "POST", "item", folderId=folder["_id"], name=path.name, description=about
        )
        archive.upload(item["_id"], path)
    return f"Stored {parent['name']}/{_MODELS}/{item['name']}. {about}"
