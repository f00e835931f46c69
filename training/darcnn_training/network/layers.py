"""Small pieces that several parts of the network share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import MethodType
from typing import Any, cast

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

RAY_FEATURES = 5
USUAL_LOG_DEPTH = -3.7  # log(metres / focal length) of 18 m at 720 px.
IMAGENET_MEAN, IMAGENET_STD = (103.53, 116.28, 123.675), (57.375, 57.12, 58.395)  # As BGR.


def depth_bias(surfaces: Sequence[str]) -> list[float]:
    """What a depth output's channels start at: the usual depth, and no surface."""
    return [USUAL_LOG_DEPTH, *[-3.0] * len(surfaces)]


def on_device(values: Sequence[float], device: torch.device) -> Tensor:
    """A constant. A plain copy to a GPU would wait for all the work queued there."""
    return torch.tensor(values).to(device, non_blocking=True)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Afterwards each layer is in the mode that it was in, frozen ones too."""
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def conv_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def timm_features(name: str, **options: Any) -> Any:
    """A timm model that returns feature maps, its first layer changed to take `normalise`'s."""
    model: Any = timm.create_model(name, features_only=True, **options)
    first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    first.weight.data = first.weight.data.flip(1)  # BGR

    def scaled(layer: nn.Conv2d, x: Tensor) -> Tensor:
        """Dividing the filters, not the image, leaves the engine nothing to divide."""
        spread = on_device(IMAGENET_STD, x.device)[:, None, None]
        return F.conv2d(x, layer.weight / spread, layer.bias, layer.stride, layer.padding)

    first.forward = MethodType(scaled, first)  # type: ignore[method-assign, assignment]
    return model


def normalise(image: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 BGR to the (B, 3, H, W) input of `timm_features`."""
    x = image.float().permute(0, 3, 1, 2)
    return x - on_device(IMAGENET_MEAN, x.device)[:, None, None]


def double(x: Tensor, mode: str = "nearest") -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode=mode)


def resize_to(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def ray_features(rays: Tensor) -> Tensor:
    """(B, 3, ...) rays in pixels to (B, 5, ...) features of about unit size."""
    x, y, focal = rays.split(1, dim=1)
    # On level ground, depth / focal length is the camera's height over the rows below the
    # horizon. Given its logarithm, the network only has to add.
    ground = torch.log(y.clamp(min=12.0) / 48)
    return torch.cat(
        [x / focal, 3 * y / focal, 3 * torch.log(focal / 720), ground, torch.tanh(y / 24)], dim=1
    )


class Float32(nn.Module):
    """Runs a last layer in float32 whatever the rest uses: 16 bits are too coarse for geometry.

    The engines know such a layer by this attribute's name, `float32`, in the names of its weights.
    """

    def __init__(self, layer: nn.Conv2d | nn.Linear, bias: Sequence[float]) -> None:
        super().__init__()
        nn.init.normal_(layer.weight, std=0.002)
        layer.bias = nn.Parameter(torch.tensor(bias, dtype=torch.float32))
        self.float32 = layer

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float32:
            return cast(Tensor, self.float32(x))
        with torch.autocast(x.device.type, enabled=False):
            return cast(Tensor, self.float32(x.float()))
