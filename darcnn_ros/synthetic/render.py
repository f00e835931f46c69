"""A z-buffer for `Street`s."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from darcnn_ros.arrays import Array
from darcnn_ros.camera.model import Camera
from darcnn_ros.scene.labels import DONT_CARE, Labels
from darcnn_ros.synthetic.street import LANE, Street, make_street

NEAR = 0.3
FAR = 200.0
_SUN = np.array([0.45, -0.8, -0.4])
_GRAIN = np.random.default_rng(0).uniform(0.9, 1.1, (256, 256)).astype(np.float32)


@dataclass(frozen=True)
class Rendering:
    image: Array
    depth: Array  # (H, W) float32 metres, +Inf for sky
    labels: Labels  # In the camera's frame.


def _backdrop(street: Street, position: Array, ray_x: Array, ray_y: Array) -> tuple[Array, Array]:
    """Sky and ground, and their depth."""
    ground = np.minimum(-position[1] / np.maximum(ray_y, 1e-6), FAR).astype(np.float32)
    depth = np.where(ray_y > 0, ground, np.float32("inf")).repeat(ray_x.size, axis=1)
    lanes = np.abs((ray_x * ground + np.float32(position[0])) / LANE + 0.5)
    dashes = (lanes < 0.02) & ((ground + position[2]) % 9 < 4)
    kinds = (lanes > 2).astype(np.uint8) + (lanes > 2.7)
    kinds[dashes | (np.abs(lanes - 1) < 0.015)] = 3
    colours = [street.asphalt, street.asphalt * 0.5 + 95, street.verge, np.full(3, 230)]
    image = np.array(colours, np.uint8).take(kinds, axis=0)
    above = ray_y[:, 0] <= 0
    height = (-3 * ray_y[above, :, None]).clip(0, 1)
    image[above] = street.haze + (street.zenith - street.haze) * height
    return image, depth


def render(street: Street, camera: Camera, position: Array) -> Rendering:
    """The street from a level pinhole at `position` that looks along the road."""
    ray_x = ((np.arange(camera.width, dtype=np.float32) - camera.cx) / camera.fx)[None].astype(
        np.float32
    )
    ray_y = ((np.arange(camera.height, dtype=np.float32) - camera.cy) / camera.fy)[:, None].astype(
        np.float32
    )
    image, depth = _backdrop(street, position, ray_x, ray_y)
    owner = np.full(depth.shape, -1, np.int16)
    outlines = {}
    for index, thing in enumerate(street.things):
        corners = np.concatenate([face for face, _ in thing.faces]) - position
        if corners[:, 2].min() < NEAR:
            continue
        pixels = camera.project(corners)
        outlines[index] = pixels
        starts = np.cumsum([0] + [len(face) for face, _ in thing.faces])
        a, b, c = (corners[starts[:-1] + i] for i in range(3))
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        lows = np.floor(np.minimum.reduceat(pixels, starts[:-1])).clip(0, camera.size).astype(int)
        highs = (np.maximum.reduceat(pixels, starts[:-1]) + 2).clip(0, camera.size).astype(int)
        reach = (normals * a).sum(axis=1)
        for i in np.flatnonzero((highs > lows).all(axis=1) & (np.abs(reach) > 1e-3)):
            rows, columns = slice(lows[i, 1], highs[i, 1]), slice(lows[i, 0], highs[i, 0])
            mask = np.zeros((highs[i] - lows[i])[::-1], np.uint8)
            cv2.fillConvexPoly(
                mask,
                ((pixels[starts[i] : starts[i + 1]] - lows[i]) * 16).astype(np.int32),
                1,
                shift=4,
            )
            nx, ny, nz = (normals[i] / reach[i]).tolist()
            plane = 1 / np.maximum(nx * ray_x[:, columns] + (ny * ray_y[rows] + nz), 1 / FAR)
            z = corners[starts[i] : starts[i + 1], 2]
            plane = plane.clip(z.min(), z.max())
            shows = mask.view(bool) & (plane < depth[rows, columns] + 0.01)
            light = 0.8 - 0.25 * np.sign(reach[i]) * normals[i] @ _SUN
            image[rows, columns][shows] = (thing.faces[i][1] * light).clip(0, 255)
            np.copyto(depth[rows, columns], plane, where=shows)
            np.copyto(owner[rows, columns], index, where=shows)
    return Rendering(
        _weather(image, depth, position, ray_x, ray_y),
        depth,
        _labels(street, camera, position, outlines, owner),
    )


def _weather(image: Array, depth: Array, position: Array, ray_x: Array, ray_y: Array) -> Array:
    """Grain that sticks to surfaces, so that stereo has something to match, and a soft lens."""
    z = np.minimum(depth, FAR)
    x0, y0, z0 = position.tolist()
    x = z * ray_x + x0
    y = z * ray_y + y0
    along = z + z0
    grain = cv2.remap(
        _GRAIN,
        (x + 0.3 * along) * 9,
        (y + 0.4 * along) * 9,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_WRAP,
    )
    grain[depth >= FAR] = 1
    return cv2.GaussianBlur(
        cv2.multiply(image, cv2.merge([grain] * 3), dtype=cv2.CV_8U), (3, 3), 0.7
    )


def _labels(
    street: Street, camera: Camera, position: Array, outlines: dict[int, Array], owner: Array
) -> Labels:
    showing = np.bincount(owner[owner >= 0], minlength=len(street.things))
    seen = [i for i in outlines if street.things[i].name and showing[i]]
    things = [street.things[i] for i in seen]
    whole = np.array([[*outlines[i].min(axis=0), *outlines[i].max(axis=0)] for i in seen]).reshape(
        -1, 4
    )
    boxes = whole.clip(0, np.tile(camera.size, 2) - 1)
    inside = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) / (whole[:, 2:] - whole[:, :2]).prod(axis=1)
    hulls = np.array(
        [cv2.contourArea(cv2.convexHull(outlines[i].astype(np.float32))) for i in seen]
    )
    visible = showing[seen] / np.maximum(hulls * inside, 1)
    centres = np.array([thing.centre for thing in things]).reshape(-1, 3) - position
    yaw = np.array([thing.yaw for thing in things])
    return Labels(
        names=np.where(visible > 0.3, [str(thing.name).lower() for thing in things], DONT_CARE),
        truncation=1 - inside,
        occlusion=(visible < 0.8).astype(float) + (visible < 0.5),
        alpha=yaw - np.arctan2(centres[:, 0], centres[:, 2]),
        boxes=boxes,
        sizes=np.array([thing.size for thing in things]).reshape(-1, 3),
        centres=centres,
        yaw=yaw,
        scores=np.full(len(things), np.nan),
        estimated=np.zeros(len(things), bool),
    )


def sample_rendering(camera: Camera) -> Rendering:
    """Always the same street, with cars in it. The camera's distortion is left out."""
    pinhole = replace(camera, distortion=(), lens="plumb_bob")
    return render(make_street(1), pinhole, np.array([0, -1.6, 0]))


def sample_image(camera: Camera) -> Array:
    return sample_rendering(camera).image
