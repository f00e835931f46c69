"""ONNX Runtime, which both back ends need, loaded only where it will not abort the process."""

import functools
import importlib
import importlib.metadata
import platform
from pathlib import Path
from typing import Any

from darcnn_ros.errors import EngineError

CPUS = Path("/sys/devices/system/cpu")
ABORTING = ((1, 19), (1, 23))  # On Arm, these abort if some cores are switched off.


def check_cores(version: str, machine: str, cpus: Path) -> None:
    release = tuple(map(int, version.split(".")[:2]))
    if machine != "aarch64" or not ABORTING[0] <= release <= ABORTING[1]:
        return
    files = [cpus / "online", cpus / "present"]
    if all(file.is_file() for file in files):
        online, present = (file.read_text().strip() for file in files)
        if online != present:
            raise EngineError(
                f"ONNX Runtime {version} aborts while some CPU cores are off (only {online} of "
                f"{present} are on). On a Jetson, choose a power mode with all of them, as with "
                "`sudo nvpmodel -m 0`"
            )


@functools.cache
def onnx_runtime() -> Any:
    for distribution in importlib.metadata.distributions(name="onnxruntime"):
        check_cores(distribution.version, platform.machine(), CPUS)
    runtime = importlib.import_module("onnxruntime")
    runtime.disable_telemetry_events()  # For a program that loaded it before this package.
    return runtime
