"""The model file: one ONNX graph with its metadata. docs/model-file.md gives the format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from darcnn_ros.arrays import Array
from darcnn_ros.camera.view import InputLimit
from darcnn_ros.errors import InputError
from darcnn_ros.io.files import read_bytes

FORMAT = 4
METADATA_KEY = "darcnn"
SHIPPED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "realtime"
CLASSIFIER = "head.flat.2.float32."  # The layer with a row for each class,
OTHER_CLASSIFIER_ROWS = 6  # and then the background's, the box's and its quality's.
MAX_BYTES = 2**31  # Protobuf's own limit.


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.onnx"))}


def checksum(model: onnx.ModelProto) -> str:
    """Of its weights, whose damage nothing else would notice."""
    digest = hashlib.sha256()
    for tensor in model.graph.initializer:
        digest.update(tensor.raw_data)
    return digest.hexdigest()


def set_metadata(model: onnx.ModelProto, metadata: Mapping[str, Any]) -> None:
    """Call it last: it adds the weights' checksum."""
    stated = json.dumps({**metadata, "checksum": checksum(model)})
    onnx.helper.set_model_props(model, {METADATA_KEY: stated})


class ModelFile:
    def __init__(self, name_or_file: str | Path = DEFAULT_MODEL) -> None:
        shipped = shipped_models()
        self.path = shipped.get(str(name_or_file), Path(name_or_file).expanduser())
        if not self.path.is_file():
            raise InputError(
                f"{self.path}: neither a file nor a shipped model ({', '.join(shipped)})"
            )
        if self.path.stat().st_size >= MAX_BYTES:
            raise InputError(f"{self.path}: too large for a model file (2 GiB at most)")
        self.content = read_bytes(self.path)
        self.digest = hashlib.sha256(self.content).hexdigest()
        try:
            proto = self.graph()
            self.inputs = tuple(value.name for value in proto.graph.input)
            self.outputs = tuple(value.name for value in proto.graph.output)
            properties = {entry.key: entry.value for entry in proto.metadata_props}
            self.metadata: dict[str, Any] = json.loads(properties[METADATA_KEY])
            version = int(self.metadata["format"])
            if version <= FORMAT:
                self.classes = tuple(map(str, self.metadata["classes"]))
                self.flat_classes = tuple(map(str, self.metadata.get("flat_classes", ())))
                self.pixel_budget = int(self.metadata["pixel_budget"])
                self.input_size = tuple(map(int, self.metadata.get("input_size", ())))
                self.score_threshold = float(self.metadata["score_threshold"])
        except (DecodeError, KeyError, OverflowError, TypeError, ValueError) as error:
            cause = "damaged, or not written by `darcnn export`" if self.content else "empty"
            raise InputError(f"{self.path}: not a model file: {cause}") from error
        if version > FORMAT:
            raise InputError(f"{self.path}: model format {version} needs a newer darcnn_ros")
        if self.metadata.get("checksum") not in (None, checksum(proto)):
            raise InputError(f"{self.path}: damaged: its weights do not match their checksum")
        if fault := self._metadata_fault(proto):
            raise InputError(f"{self.path}: its metadata is wrong: {fault}")

    def _metadata_fault(self, proto: onnx.ModelProto) -> str:
        biases = [t for t in proto.graph.initializer if t.name == f"{CLASSIFIER}bias"]
        count = biases[0].dims[0] - OTHER_CLASSIFIER_ROWS if biases else len(self.classes)
        sides = self.input_size
        rules = {
            f"classes must list the network's {count} names": (
                isinstance(self.metadata["classes"], list) and len(self.classes) == count
            ),
            "score_threshold must be 0 to 1": 0 <= self.score_threshold <= 1,
            "pixel_budget must be 2^15 to 2^26": 2**15 <= self.pixel_budget <= 2**26,
            "input_size must be two multiples of 32, or none": (
                len(sides) in (0, 2) and all(side > 0 and side % 32 == 0 for side in sides)
            ),
        }
        return next((rule for rule, holds in rules.items() if not holds), "")

    @property
    def input_limit(self) -> InputLimit:
        return self.input_size or self.pixel_budget

    @property
    def needs_depth(self) -> bool:
        return "measured_depth" in self.inputs

    @property
    def is_int8(self) -> bool:
        return bool(self.metadata.get("int8"))

    def check_depth_given(self, given: bool, name: str) -> None:
        if given and not self.needs_depth:
            raise InputError(f"{self.path}: not an RGB-D model, so it takes no {name}")
        if self.needs_depth and not given:
            raise InputError(f"{self.path}: an RGB-D model, so it needs {name}")

    def graph(self) -> onnx.ModelProto:
        """A copy of its own for the caller."""
        return onnx.load_model_from_string(self.content)

    def weights(self) -> dict[str, Array]:
        """By their names in training."""
        return {
            tensor.name: onnx.numpy_helper.to_array(tensor)
            for tensor in self.graph().graph.initializer
        }
