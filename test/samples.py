"""Small inputs that several tests make."""

import json

import cv2
import numpy as np
import yaml

from darcnn_ros.camera.messages import info_fields
from darcnn_ros.io.images import write_image

# Ways in which people really save a text file.
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no last newline": lambda text: text.rstrip("\n"),
}


def empty_scene(width, height):
    """Blotches: something to see, and no road user."""
    blotches = np.random.default_rng(0).integers(60, 200, (11, 19, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(blotches, (width, height), interpolation=cv2.INTER_NEAREST)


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


def rectangle(label, left, top, right, bottom, **more):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return {"label": label, "polygon": corners, **more}


def write_cityscapes(root, saved_as=SAVED_AS["clean"]):
    objects = [
        rectangle("road", 0, 100, 511, 255),
        rectangle("car", 100, 110, 299, 199),
        rectangle("license plate", 90, 150, 140, 160),
        rectangle("pole", 280, 0, 310, 230),
        rectangle("person", 480, 90, 530, 209),
        rectangle("persongroup", 350, 100, 419, 159),
        rectangle("rider", 20, 20, 26, 30),
        rectangle("bus", 0, 0, 400, 250, deleted=1),
    ]
    text = json.dumps({"imgHeight": 256, "imgWidth": 512, "objects": objects}, indent=4)
    for split, city in (("train", "aachen"), ("val", "lindau"), ("test", "bonn")):
        stem = f"{split}/{city}/{city}_000000_000019"
        write_image(root / f"leftImg8bit/{stem}_leftImg8bit.png", empty_scene(512, 256))
        save(root / f"gtFine/{stem}_gtFine_polygons.json", saved_as(text))
    return root
