"""Trained models in the archive: each is an item in a folder named Models."""

from pathlib import Path

from qp_tangle.archive.client import Archive, Record
from qp_tangle.errors import InputError
from qp_tangle.models.card import Card


def models_folder(archive: Archive, parent: Record, name: str) -> Record:
    """Where a model of that name will go. Asked for before training, which may take hours."""
    place = {"parentType": parent["_modelType"], "parentId": parent["_id"]}
    folder = archive.request("POST", "folder", **place, name="Models", reuseExisting=True)
    if not archive.may_write(folder["_id"]):
        raise InputError(f"You may not write to {parent['name']}/Models. Ask for write access.")
    if any(item["name"] == name for item in archive.items(folder)):
        raise InputError(f"{parent['name']}/Models has a {name}. Choose another name.")
    return folder


def store_model(archive: Archive, folder: Record, card: Card, model: Path, report: Path) -> Record:
    """Store a model and its report, and return the model's item."""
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
    return item
