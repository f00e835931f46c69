"""Which device to train on, and in which precision."""

from collections.abc import Callable

import torch
from torch import Tensor


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def float32_on_cpu(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """For strided depthwise convolutions, whose bfloat16 gradient has no fast CPU kernel."""

    def wrapped(x: Tensor) -> Tensor:
        if x.is_cuda or x.dtype == torch.float32:
            return forward(x)
        with torch.autocast("cpu", enabled=False):
            return forward(x.float()).to(x.dtype)

    return wrapped
