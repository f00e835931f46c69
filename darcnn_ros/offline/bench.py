"""Where a frame's time goes on this machine."""

import resource
import sys
import time
from pathlib import Path

import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.calibration import CalibrationFile
from darcnn_ros.errors import InputError
from darcnn_ros.perceiver import Perceiver, uncalibrated
from darcnn_ros.scene.types import Scene
from darcnn_ros.sources import Frame, SourceOptions, open_source
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image, sample_rendering

WARM_UP = 5


def sample_frame(path: Path | None, options: SourceOptions) -> Frame:
    """The input's first frame; without one, a rendered street, cut to `--calib`'s size if given."""
    if path is None:
        camera = CalibrationFile(options.calib).camera() if options.calib else CAMERA
        return Frame("rendered", 0, sample_image(camera), camera)
    frame = next(open_source(path, options).frames)
    if isinstance(frame, InputError):
        raise frame
    return frame


def peak_megabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024)
        / 1e6
    )


def time_stages(perceiver: Perceiver, frame: Frame, count: int) -> tuple[dict[str, Array], Scene]:
    """Each stage's milliseconds in each of `count` runs, and what the frame holds."""
    timings = []
    depth = None
    if perceiver.model.needs_depth:  # Its values make no difference to the time.
        depth = sample_rendering(uncalibrated(*frame.image.shape[1::-1])).depth
    for _ in range(WARM_UP + count):
        began = time.perf_counter()
        scene = perceiver.perceive(frame.image, frame.camera, depth=depth)
        timings.append({**perceiver.stage_ms, "total": 1000 * (time.perf_counter() - began)})
    return {name: np.array([t[name] for t in timings[WARM_UP:]]) for name in timings[0]}, scene


def stage_table(perceiver: Perceiver, frame: Frame, count: int) -> str:
    """Markdown, so that it can be pasted into a report."""
    stages, scene = time_stages(perceiver, frame, count)
    spans = {name: np.quantile(ms, [0.5, 0.99]) for name, ms in stages.items()}
    rate = 1000 / np.mean(stages["total"])
    height, width, _ = frame.image.shape
    return "\n".join([
        f"{width}x{height}, {len(scene.detections)} objects, {count} frames, {perceiver.backend}\n",
        "| Stage  | Median ms | 99% ms |",
        "|--------|----------:|-------:|",
        *(f"| {name:6} | {usual:9.2f} | {slow:6.2f} |" for name, (usual, slow) in spans.items()),
        f"\n{rate:.1f} frames a second; at most {peak_megabytes():.0f} MB of memory",
    ])  # fmt: skip
