"""Training and export of Depth Aware R-CNN."""

import os

# timm fetches pretrained backbones through huggingface_hub, which otherwise reports on its caller.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# PyTorch then asks Linux for huge pages, which spares a CPU step most of its page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
