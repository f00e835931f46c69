"""The README's ROS steps, with the real colcon that `make test` installs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COLCON = Path(sys.prefix, "colcon/bin/colcon")


@pytest.mark.skipif(not COLCON.is_file(), reason="run `make .venv/colcon` first")
def test_after_colcon_build_the_command_and_the_node_run_in_the_venv(tmp_path):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "build", "out", "runs", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "src/darcnn_ros", ignore=ignored)
    steps = f"""
        source '{sys.prefix}/bin/activate'
        '{COLCON}' build --packages-select darcnn_ros && source install/setup.bash
        darcnn --help && command -v darcnn
    """
    result = subprocess.run(["bash", "-c", steps], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-1] == f"{sys.prefix}/bin/darcnn"
    installed = tmp_path / "install/darcnn_ros"
    assert (installed / "lib/darcnn_ros/detector").read_text().startswith("#!/usr/bin/env python3")
    assert (installed / "share/darcnn_ros/launch/detect_plan.py").is_file()
    assert list(installed.rglob("realtime.onnx"))
