"""What a camera's pose on its vehicle says of its pictures."""

from darcnn_ros.arrays import Array
from darcnn_ros.errors import BlindCameraError, CalibrationError

ALONG = 0.8  # An axis with this much of it along the vertical points up or down.


def check_mounting(camera_to_level: Array, frame_id: str) -> None:
    """`camera_to_level` is the (4, 4) from the images' frame to one whose z points up."""
    x_up, y_up, z_up = camera_to_level[2, :3]
    if z_up > ALONG:
        raise CalibrationError(
            f"the images' frame '{frame_id}' is not optical: by TF its z points up, not ahead"
        )
    if y_up > ALONG or abs(x_up) > ALONG:
        how = "upside down" if y_up > ALONG else "on its side"
        raise BlindCameraError(
            f"by TF, the camera '{frame_id}' is {how}; turn its pictures upright"
        )
