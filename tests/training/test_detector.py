import json

import numpy as np
import pytest
import shapely
import torch

from qp_tangle import load_model
from qp_tangle.detection.decoding import OFFSET_PX, SIDE_PX, decode
from qp_tangle.evaluation.predictions import run_model
from qp_tangle.labels.dataset import load_dataset
from qp_tangle.progress import silent
from qp_tangle.training import detector
from qp_tangle.training.networks.losses import detection_loss
from qp_tangle.training.tiles.box_batches import BoxBatches
from qp_tangle.training.tiles.patches import IGNORED, cut_patches


def test_labels_decode_to_the_objects_in_the_tile_and_cost_nothing(clicked, tmp_path):
    dataset = load_dataset([clicked[0]], clicked[1])
    patches = cut_patches(dataset.slides[:1], dataset.classes, 0.5, tmp_path, silent)
    batches, rng, seen = BoxBatches(patches, 160, 1, [0]), np.random.default_rng(0), 0
    for _ in range(30):
        cut = batches._cut(rng, upright=True)
        labels = batches._labels(cut)
        low, high = labels[1:3], labels[3:5]
        size = np.log(np.maximum(high - low, 1) / SIDE_PX)
        output = np.vstack([labels[:1], (low + high) / 2 / OFFSET_PX, size])
        objects = np.argwhere((cut.labels > 0) & (cut.labels != IGNORED))[:, ::-1] + 0.5
        for bounds in decode(output, 0.6)[:, 2:]:
            if (bounds > 4).all() and (bounds < 156).all():
                inside = objects[shapely.contains_xy(shapely.box(*bounds).buffer(3), objects)]
                assert np.abs([*inside.min(axis=0), *inside.max(axis=0)] - bounds).max() < 5
                seen += 1
        logits = torch.from_numpy(output)[None]
        logits[:, 0] = logits[:, 0].logit(1e-6)
        assert detection_loss(logits, torch.from_numpy(labels)[None]) < 1e-3
    assert seen > 10


def test_a_detector_learns_from_clicks_with_every_step_of_the_paper(cli, clicked, tmp_path):
    model, (slides, clicks) = tmp_path / "tangles.onnx", clicked
    steps = "--reinhard", "--merge", "nft", "--second-round", "--check", "NFT"
    options = "--steps", 60, "--batch-size", 4, "--learning-rate", 2e-3
    code, text = cli(
        "train", "detector", slides, "--labels", clicks, "--out", model, *steps, *options
    )
    assert code == 0, text
    card = load_model(model).card
    assert (card.kind, card.merged_classes, card.checked_classes) == (
        "detector",
        ("NFT",),
        ("NFT",),
    )
    assert card.reinhard and "held-out" in card.tested_on[0].data
    assert cli("evaluate", slides, "--labels", clicks, "--model", model, "--out", tmp_path)[0] == 0
    scores = json.loads((tmp_path / "scores.json").read_bytes())["classes"]["NFT"]
    assert scores["average_precision"]["0.1"] > 0.2
    assert scores["scores"]["pixel_f1"]["pooled"] is None


def test_folds_score_every_case_once(cli, clicked, tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(detector, "run_model", lambda *a: runs.append(a[0]) or run_model(*a))
    arguments = clicked[0], "--labels", clicked[1], "--out", tmp_path / "a.onnx"
    options = "--folds", 2, "--steps", 1, "--batch-size", 2, "--init", "amyloid"
    code, text = cli("train", "detector", *arguments, *options)
    assert code == 0, text
    card = load_model(tmp_path / "a.onnx").card
    assert sorted(slide.case.name for slide in runs) == [f"case{n}.tif" for n in range(4)]
    assert card.tested_on[0].data.startswith("NFT, in 2-fold cross-validation by case")
    assert (len(card.seen_images) > 4, "4 images from 4 cases" in card.trained_on) == (True, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--check", "CAA"), "CAA is not one of the classes"),
        (("--folds", 5), "only 4 cases"),
        (("--init", "tangles"), "cannot be fine-tuned as a detector"),
    ],
)
def test_impossible_options_are_refused(cli, clicked, tmp_path, options, cause):
    arguments = clicked[0], "--labels", clicked[1], "--out", tmp_path / "a.onnx"
    code, text = cli("train", "detector", *arguments, *options)
    assert (code, cause in text) == (2, True)
