"""What each kind of network is trained to lower."""

import torch
from torch.nn import functional

from qp_tangle.detection.decoding import OFFSET_PX, SIDE_PX
from qp_tangle.training.recipes import SegmenterRecipe
from qp_tangle.training.tiles.patches import IGNORED

_BOX_WEIGHT = 2.0
_CELLS_PER_OBJECT = 3


def segmentation_loss(
    logits: torch.Tensor, labels: torch.Tensor, recipe: SegmenterRecipe
) -> torch.Tensor:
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


def detection_loss(output: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Quality focal loss on the confidences, and generalised IoU loss on the boxes.

    A cell's target is its nearness to an object's centre times the IoU of its own box, so that
    well-placed boxes rank first. `labels` are those of `BoxBatches`.
    """
    logits, offset, log_size = output[:, :-4], output[:, -4:-2], output[:, -2:]
    nearness, truth, weight, counted = labels.split([logits.shape[1], 4, 1, 1], dim=1)
    center, half = offset * OFFSET_PX, log_size.clamp(-4, 4).exp() * SIDE_PX / 2
    low, high, true_low, true_high = center - half, center + half, truth[:, :2], truth[:, 2:]

    def area(sides: torch.Tensor) -> torch.Tensor:
        return sides[:, :1].clamp(min=0) * sides[:, 1:].clamp(min=0)

    shared = area(high.minimum(true_high) - low.maximum(true_low))
    union = area(high - low) + area(true_high - true_low) - shared
    iou, hull = shared / union, area(high.maximum(true_high) - low.minimum(true_low))
    boxes = ((2 - iou - union / hull) * weight).sum() / weight.sum().clamp(min=1)

    target = nearness * iou.detach()
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    focal = (entropy * (logits.sigmoid() - target).square() * counted).sum()
    return focal / (len(output) * _CELLS_PER_OBJECT) + _BOX_WEIGHT * boxes
