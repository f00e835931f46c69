"""Small inputs that several tests make."""

import numpy as np
import yaml

from darcnn_ros.ros.images import info_fields

# Ways in which people really save a text file.
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no last newline": lambda text: text.rstrip("\n"),
}


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def camera_yaml(camera, **changes):
    fields = info_fields(camera)
    table = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": fields["k"]},
        "distortion_model": camera.lens,
        "distortion_coefficients": {"rows": 1, "cols": len(fields["d"]), "data": fields["d"]},
        "projection_matrix": {"rows": 3, "cols": 4, "data": fields["p"]},
    }
    return yaml.safe_dump(
        {key: value for key, value in (table | changes).items() if value is not None}
    )


def kitti_calibration(camera, shift=(0, 0, 0)):
    projection = camera.matrix @ np.column_stack([np.eye(3), shift])
    return f"P2: {' '.join(map(str, projection.ravel()))}\n"
