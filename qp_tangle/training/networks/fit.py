"""The training loop, with a checkpoint after every epoch."""

import copy
import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from qp_tangle.errors import InputError
from qp_tangle.files import write_bytes
from qp_tangle.parallel import core_count
from qp_tangle.progress import Progress
from qp_tangle.training.networks.architectures import Network
from qp_tangle.training.networks.devices import Worker
from qp_tangle.training.networks.validation import Predict, Validation
from qp_tangle.training.recipes import Recipe
from qp_tangle.training.tiles.batches import Batches
from qp_tangle.training.tiles.mining import find_mistakes

_WARM_UP_SHARE = 0.03
_AVERAGED_STEPS = 200

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Objective:
    """What a run learns from, and is judged by."""

    batches: Batches
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    validate: Callable[[Predict], Validation] | None = None
    """Without it, every step is run and the last is kept."""
    patience: float = math.inf
    mines_hard_negatives: bool = True
    """Whether each epoch looks for the network's present mistakes."""


@dataclass(frozen=True)
class Epoch:
    step: int
    loss: float
    validation: Validation | None

    @property
    def score(self) -> float:
        return self.validation.score if self.validation else self.step


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    return max(history, key=lambda epoch: epoch.score)


def fit(
    network: Network,
    objective: Objective,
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
    parts = {"network": network, "averaged": averaged, "optimizer": optimizer}
    history, best = _resume(checkpoint, parts, worker) if checkpoint.exists() else ([], {})
    # An encoder keeps the layers past the depth that the U-Net uses.
    shared = (
        DistributedDataParallel(network, find_unused_parameters=True)
        if worker.count > 1
        else network
    )
    batches, predict = objective.batches, predictor(averaged, worker)

    while not _finished(history, recipe.steps, objective.patience):
        first = history[-1].step if history else 0
        steps = range(first, min(first + recipe.epoch_steps, recipe.steps))
        leading = best_epoch(history).validation if history else None
        stage = f"Training, best F1 {leading.score:.2f}" if leading else "Training"
        if first and objective.mines_hard_negatives:
            rng = np.random.default_rng([*batches.seed, first])
            batches.mistakes = find_mistakes(predict, batches.patches, rng, recipe)
        losses = []
        for step, loss in zip(
            steps, _train(shared, optimizer, objective, steps, recipe, worker), strict=True
        ):
            losses.append(loss)
            _blend(averaged, network, max(1 / _AVERAGED_STEPS, 10 / (step + 10)))
            progress(stage, (step + 1) / recipe.steps)
        if not np.isfinite(losses).all():
            raise InputError("Training diverged. Lower --learning-rate.")
        validation = worker.agree(
            objective.validate(predict) if objective.validate and worker.leads else None
        )
        history.append(Epoch(steps.stop, float(np.mean(losses)), validation))
        if best_epoch(history) is history[-1]:
            best = {name: tensor.clone() for name, tensor in averaged.state_dict().items()}
        if worker.leads:
            _save(checkpoint, parts, history, best)
        if after_epoch:
            after_epoch(history)
    network.load_state_dict(best)
    return history


def _save(path: Path, parts: dict[str, Any], history: list[Epoch], best: Weights) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    # Through memory, since torch reports a full disk as an internal error.
    torch.save(state | {"best": best, "history": list(map(asdict, history))}, data := io.BytesIO())
    write_bytes(path, data.getvalue())


def _resume(path: Path, parts: dict[str, Any], worker: Worker) -> tuple[list[Epoch], Weights]:
    try:
        state = torch.load(path, worker.device, weights_only=True)
    except Exception as error:  # torch's loader has many kinds
        raise InputError(f"{path} is damaged. Delete it, and training starts anew.") from error
    for name, part in parts.items():
        part.load_state_dict(state[name])
    history = [
        Epoch(e["step"], e["loss"], e["validation"] and Validation(**e["validation"]))
        for e in state["history"]
    ]
    return history, state["best"]


def _blend(averaged: Network, network: Network, weight: float) -> None:
    means, latest = (
        [
            value.data
            for value in (*model.parameters(), *model.buffers())
            if value.is_floating_point()
        ]
        for model in (averaged, network)
    )
    torch._foreach_lerp_(means, latest, weight)


def _finished(history: Sequence[Epoch], steps: int, patience: float) -> bool:
    if not history:
        return False
    stale = len(history) - 1 - history.index(best_epoch(history))
    return history[-1].step >= steps or stale >= patience


def _train(
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    objective: Objective,
    steps: range,
    recipe: Recipe,
    worker: Worker,
) -> Iterator[float]:
    network.train()
    helpers = min(12, core_count() // worker.count) if worker.device.type == "cuda" else 0
    loader = DataLoader(objective.batches, batch_size=None, sampler=steps, num_workers=helpers)
    for step, (pixels, labels) in zip(steps, loader, strict=True):
        done = (step + 0.5) / recipe.steps
        rate = recipe.learning_rate * min(done / _WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = rate
        with worker.autocast():
            logits = network(pixels.to(worker.device))
        loss = objective.loss(logits.float(), labels.to(worker.device))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        yield loss.item()


def predictor(network: Network, worker: Worker) -> Predict:
    def predict(pixels: np.ndarray) -> np.ndarray:
        network.eval()
        with torch.inference_mode(), worker.autocast():
            logits = network(torch.from_numpy(pixels)[None].to(worker.device))
        return network.activate(logits.float())[0].cpu().numpy()

    return predict
