"""Takes squeeze-excite out of a backbone, keeping what it does on average.

Its gates pool the whole picture, so they depend on how much sky and road the frame holds. A network
trained on crops then put everything 9% too far in whole frames, and differently for every camera.
"""

from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def fix_gates(backbone: Any, images: Tensor) -> None:
    """Fold each block's mean gates on normalised `images` into the convolution after them."""
    blocks = [
        block
        for block in backbone.modules()
        if hasattr(block, "conv_pwl") and hasattr(getattr(block, "se", None), "gate")
    ]
    if not blocks:
        return
    means: dict[nn.Module, Tensor] = {}
    for block in blocks:
        block.se.gate.register_forward_hook(
            lambda gate, _, values: means.update({gate: values.mean(dim=0, keepdim=True)})
        )
    was_training = backbone.training
    backbone.eval()(images)
    backbone.train(was_training)
    for block in blocks:
        block.conv_pwl.weight *= means[block.se.gate]
        block.se = nn.Identity()
