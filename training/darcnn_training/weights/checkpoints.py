"""Lightning's checkpoints as safetensors, so that opening someone's run executes nothing."""

import json
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from darcnn_ros.errors import InputError, first_line
from darcnn_ros.io.files import write_file

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"


def _pack(value: Any, tensors: dict[str, Tensor]) -> Any:
    """JSON for `value`, with its tensors moved to `tensors`. Pairs keep keys that are numbers."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().cpu().contiguous().clone()
        return {"tensor": name}
    if isinstance(value, dict):
        return {"pairs": [[key, _pack(item, tensors)] for key, item in value.items()]}
    return [_pack(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            if int(metadata["format"]) > FORMAT:
                raise ValueError(f"format {metadata['format']} needs a newer darcnn_ros")

            def unpack(entry: dict[str, Any]) -> Any:
                return (
                    file.get_tensor(entry["tensor"]) if "tensor" in entry else dict(entry["pairs"])
                )

            return dict(json.loads(metadata["content"], object_hook=unpack))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a usable checkpoint: {first_line(error)}") from error


class SafeCheckpoints(CheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        tensors: dict[str, Tensor] = {}
        content = json.dumps(_pack(checkpoint, tensors))
        write_file(Path(path), save(tensors, {"format": str(FORMAT), "content": content}))

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def remove_checkpoint(self, path: str | Path) -> None:
        Path(path).unlink(missing_ok=True)
