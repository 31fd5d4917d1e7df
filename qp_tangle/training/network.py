"""The U-Net, from raw pixels to logits."""

import segmentation_models_pytorch as smp
import timm
import torch
from torch import nn
from torch.nn import functional

from qp_tangle.errors import InputError
from qp_tangle.models.card import Architecture

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_RARE = -4.0
"""The first logit of every pixel. Lesions are rare, and saying so spares the first steps."""


class Segmenter(nn.Module):
    """From uint8 (n, h, w, 3) to logits (n, classes, h, w). Sides are multiples of 32.

    `model` is an smp U-Net, under the name that tangle-tracer's checkpoints give it.
    """

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, architecture: Architecture, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        channels = architecture.decoder_channels
        skipped = architecture.depth - len(channels)
        self.model = smp.Unet(
            architecture.encoder,
            encoder_depth=architecture.depth,
            encoder_weights=None,
            decoder_channels=channels + channels[-1:] * skipped,
            classes=classes,
            # TensorFlow's padding depends on the input's size, which makes the ONNX graph slow.
            **({"pad_type": ""} if architecture.encoder.startswith("tu-tf_") else {}),
        )
        if skipped:  # the finest decoder blocks would cost more than all the rest
            del self.model.decoder.blocks[-skipped:]
            head = nn.Conv2d(channels[-1], 4**skipped * classes, 3, padding=1)
            self.model.segmentation_head = nn.Sequential(head, nn.PixelShuffle(2**skipped))
        if pretrained:
            self._load_imagenet(architecture.encoder)
        nn.init.constant_(self.model.segmentation_head[0].bias, _RARE)
        mean, std = torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None] * 255
        self.register_buffer("mean", mean.clone(), persistent=False)
        self.register_buffer("scale", 1 / std, persistent=False)

    def _load_imagenet(self, encoder: str) -> None:
        name = encoder.removeprefix("tu-")
        try:
            with torch.random.fork_rng([]):
                weights = timm.create_model(name, pretrained=True).state_dict()
        except Exception as error:  # the hub's client has many kinds
            raise InputError(
                f"The ImageNet weights of {name} could not be downloaded from huggingface.co "
                f"({error}). Connect once, or start from a model with --init."
            ) from error
        target = self.model.encoder if name == encoder else self.model.encoder.model
        target.load_state_dict({key: weights[key] for key in target.state_dict()})

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        image = (pixels.permute(0, 3, 1, 2).float() - self.mean) * self.scale
        *skips, features = self.model.encoder(image)[1:]
        # smp's decoder resizes to sizes found at run time. ONNX Runtime optimises a fixed factor.
        for block in self.model.decoder.blocks:
            features = functional.interpolate(features, scale_factor=2)
            if skips:
                features = torch.cat([features, skips.pop()], dim=1)
            features = block.conv2(block.conv1(features))
        return self.model.segmentation_head(features)
