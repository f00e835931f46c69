"""Which device to train on, and in which precision."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from timm.optim import muon
from torch import Tensor

_ORTHOGONALISE = muon.zeropower_via_newtonschulz


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Private, but torch 2.9 has no public way to ask.
    return bool(torch.cpu._is_avx512_bf16_supported())


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def _replayed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """One CUDA graph for each shape of the first argument. The other arguments must not change.

    A result lasts until the next call with that shape.
    """
    graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def replay(matrix: Tensor, *settings: Any, **named: Any) -> Tensor:
        if matrix.shape not in graphs:
            given = matrix.clone()
            function(given, *settings, **named)  # cuBLAS sets itself up, which cannot be captured.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                result = function(given, *settings, **named)
            graphs[matrix.shape] = graph, given, result
        graph, given, result = graphs[matrix.shape]
        given.copy_(matrix)
        graph.replay()
        return result

    return replay


def suit_muon(device: torch.device) -> None:
    """timm's Muon has no setting for its precision, and emulated bfloat16 doubles a step.

    On a GPU it launches some twenty small kernels for each layer, which the host is slow to do.
    """
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    orthogonalise = functools.partial(_ORTHOGONALISE, dtype=dtype)
    on_gpu = device.type == "cuda"
    muon.zeropower_via_newtonschulz = _replayed(orthogonalise) if on_gpu else orthogonalise


def float32_on_cpu(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """For strided depthwise convolutions, whose bfloat16 gradient has no fast CPU kernel."""

    def wrapped(x: Tensor) -> Tensor:
        if x.is_cuda or x.dtype == torch.float32:
            return forward(x)
        with torch.autocast("cpu", enabled=False):
            return forward(x.float()).to(x.dtype)

    return wrapped
