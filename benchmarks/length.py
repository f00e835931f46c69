"""Time and peak memory of `darcnn detect` on a video and a bag, and on ones ten times as long."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer

DARCNN = (sys.executable, "-m", "darcnn_ros")
# In a process of its own: on Linux a child's peak memory starts at its parent's.
MAKE_VIDEO = """
import sys, cv2
from darcnn_ros import Camera
from darcnn_ros.synthetic.render import sample_image
image = sample_image(Camera.from_fov(640, 480, 70))
video = cv2.VideoWriter(sys.argv[1], cv2.VideoWriter.fourcc(*"mp4v"), 10, (640, 480))
for _ in range(int(sys.argv[2])):
    video.write(image)
video.release()
"""


def measure(path: Path) -> str:
    began = time.perf_counter()
    command = [*DARCNN, "detect", str(path), "--fov", "70", "--out", f"{path}-results"]
    _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def main(frames: int = 30) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (frames, 10 * frames):
            video, bag = Path(folder, f"{count}.mp4"), Path(folder, str(count))
            subprocess.run([sys.executable, "-c", MAKE_VIDEO, video, str(count)], check=True)
            subprocess.run([*DARCNN, "bag", video, "--out", bag], check=True, capture_output=True)
            print(f"{count} frames: video {measure(video)}; bag {measure(bag)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
