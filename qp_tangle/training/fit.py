"""The training loop, with a checkpoint after every epoch."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from qp_tangle.errors import InputError
from qp_tangle.files import staged
from qp_tangle.parallel import core_count
from qp_tangle.progress import Progress
from qp_tangle.training.devices import Worker
from qp_tangle.training.mining import find_mistakes
from qp_tangle.training.network import Segmenter
from qp_tangle.training.patches import IGNORED, Patch
from qp_tangle.training.recipes import Recipe
from qp_tangle.training.sampler import Batches
from qp_tangle.training.validation import Predict, Validation, validate

_WARM_UP_SHARE = 0.03
_AVERAGED_STEPS = 200


@dataclass(frozen=True)
class Material:
    """What a run learns from and is judged by."""

    train: Sequence[Patch]
    validation: Sequence[Patch]
    typical_um2: float
    seed: int


@dataclass(frozen=True)
class Epoch:
    step: int
    loss: float
    validation: Validation


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    return max(history, key=lambda epoch: epoch.validation.score)


def fit(
    network: Segmenter,
    material: Material,
    recipe: Recipe,
    worker: Worker,
    checkpoint: Path,
    progress: Progress,
    after_epoch: Callable[[list[Epoch]], None] | None = None,
) -> list[Epoch]:
    """Train from `checkpoint`, if it exists, and leave `network` with its best epoch's weights."""
    network.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    # What is validated and kept is a running mean of the weights, which varies far less.
    averaged = copy.deepcopy(network)
    history: list[Epoch] = []
    best: dict[str, torch.Tensor] = {}
    if checkpoint.exists():
        state = torch.load(checkpoint, worker.device, weights_only=True)
        network.load_state_dict(state["network"])
        averaged.load_state_dict(state["averaged"])
        optimizer.load_state_dict(state["optimizer"])
        history = [
            Epoch(e["step"], e["loss"], Validation(**e["validation"])) for e in state["history"]
        ]
        best = state["best"]
    # An encoder keeps the layers past the depth that the U-Net uses.
    shared = (
        DistributedDataParallel(network, find_unused_parameters=True)
        if worker.count > 1
        else network
    )
    batches = Batches(
        material.train, recipe.tile_px, recipe.batch_size, (material.seed, worker.rank)
    )
    predict = _predictor(averaged, worker)

    while not _finished(history, recipe):
        first = history[-1].step if history else 0
        steps = range(first, min(first + recipe.epoch_steps, recipe.steps))
        stage = "Training" + (
            f", best F1 {best_epoch(history).validation.object_f1:.2f}" if history else ""
        )
        if first:
            rng = np.random.default_rng([material.seed, worker.rank, first])
            batches.mistakes = find_mistakes(predict, material.train, rng)
        losses = []
        for step, loss in zip(
            steps, _train(shared, optimizer, batches, steps, recipe, worker), strict=True
        ):
            losses.append(loss)
            _blend(averaged, network, max(1 / _AVERAGED_STEPS, 10 / (step + 10)))
            progress(stage, (step + 1) / recipe.steps)
        if not np.isfinite(losses).all():
            raise InputError("Training diverged. Lower --learning-rate.")
        validation = worker.agree(
            validate(predict, material.validation, recipe.mpp, material.typical_um2)
            if worker.leads
            else None
        )
        assert validation is not None
        history.append(Epoch(steps.stop, float(np.mean(losses)), validation))
        if best_epoch(history) is history[-1]:
            best = {name: tensor.clone() for name, tensor in averaged.state_dict().items()}
        if worker.leads:
            state = {
                "network": network.state_dict(),
                "averaged": averaged.state_dict(),
                "optimizer": optimizer.state_dict(),
                "best": best,
            }
            with staged(checkpoint) as draft:
                torch.save(state | {"history": [asdict(epoch) for epoch in history]}, draft)
        if after_epoch:
            after_epoch(history)
    network.load_state_dict(best)
    return history


def _blend(averaged: Segmenter, network: Segmenter, weight: float) -> None:
    pairs = zip(averaged.state_dict().values(), network.state_dict().values(), strict=True)
    for mean, latest in pairs:
        if mean.is_floating_point():
            mean.lerp_(latest, weight)


def _finished(history: Sequence[Epoch], recipe: Recipe) -> bool:
    if not history:
        return False
    stale = len(history) - 1 - history.index(best_epoch(history))
    return history[-1].step >= recipe.steps or stale >= recipe.patience


def _train(
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Batches,
    steps: range,
    recipe: Recipe,
    worker: Worker,
) -> Iterator[float]:
    network.train()
    helpers = min(12, core_count() // worker.count) if worker.device.type == "cuda" else 0
    loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=helpers)
    for step, (pixels, labels) in zip(steps, loader, strict=True):
        done = (step + 0.5) / recipe.steps
        rate = recipe.learning_rate * min(done / _WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = rate
        with worker.autocast():
            logits = network(pixels.to(worker.device))
        loss = segmentation_loss(logits.float(), labels.to(worker.device), recipe)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        yield loss.item()


def segmentation_loss(logits: torch.Tensor, labels: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """Tversky loss over the batch, plus weighted cross-entropy, on the pixels that count."""
    numbers = torch.arange(1, logits.shape[1] + 1, dtype=labels.dtype, device=labels.device)
    truth = (labels[:, None] == numbers[:, None, None]).float()
    counted = (labels != IGNORED)[:, None].float()
    probability, pixels = logits.sigmoid() * counted, (0, 2, 3)
    overlap = (probability * truth).sum(pixels)
    weighted = recipe.alpha * probability.sum(pixels) + (1 - recipe.alpha) * truth.sum(pixels)
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, counted)
    tversky = 1 - ((overlap + 1) / (weighted + 1)).mean()
    return recipe.tversky * tversky + recipe.cross_entropy * entropy


def _predictor(network: Segmenter, worker: Worker) -> Predict:
    def predict(pixels: np.ndarray) -> np.ndarray:
        network.eval()
        with torch.inference_mode(), worker.autocast():
            logits = network(torch.from_numpy(pixels)[None].to(worker.device))
        return logits[0].float().sigmoid().cpu().numpy()

    return predict
