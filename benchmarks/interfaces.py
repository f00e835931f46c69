"""`Perceiver` beside `darcnn detect`, from 640x480 to 4K. docs/speed.md has the method."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import typer
import yaml
from inputs import CAMERAS, picture

from darcnn_ros import Camera, Perceiver
from darcnn_ros.arrays import Array
from darcnn_ros.camera.messages import info_fields
from darcnn_ros.cli import options
from darcnn_ros.offline.bench import time_stages
from darcnn_ros.sources import Frame

DARCNN = (sys.executable, "-m", "darcnn_ros")
# From a small process of its own: on Linux a child's peak memory starts at its parent's.
WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def run(*arguments: object) -> tuple[str, float, float]:
    """A command's log, seconds and peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-c", WATCH, *DARCNN, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return done.stderr, time.perf_counter() - began, int(done.stdout.split()[-1]) * 1024 / 1e6


def perceiver_rate(perceiver: Perceiver, frame: Frame) -> float:
    return float(1000 / time_stages(perceiver, frame, 15)[0]["total"].mean())


def write_inputs(folder: Path, image: Array, camera: Camera, count: int) -> None:
    """A calibration, and the picture drifting sideways as JPEGs, a video and a bag."""
    camera = camera.cropped(0, 0, camera.width, camera.height // 2 * 2)  # As video needs it.
    image = image[: camera.height]
    fields = info_fields(camera)
    stated = {"image_width": camera.width, "image_height": camera.height}
    stated |= {
        "camera_matrix": {"data": fields["k"]},
        "distortion_coefficients": {"data": fields["d"]},
    }
    (folder / "camera.yaml").write_text(yaml.safe_dump(stated))
    (folder / "folder").mkdir()
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    video = cv2.VideoWriter(str(folder / "video.mp4"), codec, 10, camera.size)
    for index in range(count):
        frame = np.roll(image, index, axis=1)
        video.write(frame)
        cv2.imwrite(str(folder / f"folder/{index:06d}.jpg"), frame)
    video.release()
    run("bag", folder / "folder", "--out", folder / "bag")


def main(
    path: Path | None = None,
    model: options.Model = "realtime",
    size: list[str] = list(CAMERAS),  # noqa: B006
    frames: int = 100,
    overlay: bool = True,
    threads: int = 2,
) -> None:
    print(f"darcnn --help: {run('--help')[1]:.2f} s")
    for name in size:
        camera = CAMERAS[name]
        image = picture(path, camera)
        perceiver = Perceiver(model, threads=threads)
        frame = Frame(name, 0, image, camera)
        stages, scene = time_stages(perceiver, frame, 30)
        host = np.median(stages["total"] - stages["engine"])
        print(
            f"{name}, {len(scene.detections)} objects: "
            f"Perceiver {perceiver_rate(perceiver, frame):.1f} Hz, host {host:.1f} ms"
        )
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_inputs(folder, image, camera, frames)
            shared = ["--calib", folder / "camera.yaml", "--model", model, "--threads", threads]
            shared += ["--overlay" if overlay else "--no-overlay", "--out"]
            _, seconds, _ = run("detect", folder / "folder/000000.jpg", *shared, folder / "one")
            print(f"  detect, one image: {seconds:.2f} s from start to exit")
            for kind in ("folder", "video.mp4", "bag"):
                before = perceiver_rate(perceiver, frame)  # On both sides: machines' speeds drift.
                log, _, megabytes = run("detect", folder / kind, *shared, folder / f"{kind}-out")
                reached = float(re.findall(r"([\d.]+) a second", log)[0])
                share = 2 * reached / (before + perceiver_rate(perceiver, frame))
                print(f"  {kind:9}: {reached:.1f} Hz, {share:.0%}, {megabytes:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
