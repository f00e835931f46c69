import cv2
import numpy as np
import pytest

from darcnn_ros import InputError
from darcnn_ros.io.images import read_image, write_image
from darcnn_ros.scene.mask import Mask
from darcnn_ros.sources import open_source
from darcnn_ros.synthetic.drive import CAMERA
from darcnn_ros.synthetic.render import sample_image


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".pnm", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_pictures_read_as_their_eight_bits(tmp_path, suffix, bits):
    grey = sample_image(CAMERA)[..., 0]
    kind = ".pgm" if suffix == ".pnm" else suffix
    content = cv2.imencode(kind, grey.astype(np.uint16) << (bits - 8))[1]
    (tmp_path / f"a{suffix}").write_bytes(content.tobytes())
    (frame,) = open_source(tmp_path).frames
    np.testing.assert_array_equal(frame.image[..., 1], grey)


def test_a_jpeg_cut_short_but_for_its_end_marker_is_damaged(tmp_path):
    content = cv2.imencode(".jpg", sample_image(CAMERA))[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(content[: len(content) // 2] + content[-2:])
    with pytest.raises(InputError, match=r"a\.jpg: a damaged image"):
        read_image(tmp_path / "a.jpg")
    (tmp_path / "padded.jpg").write_bytes(content[:-2] + bytes(30) + content[-2:] + bytes(500))
    assert read_image(tmp_path / "padded.jpg").shape == (375, 1242, 3)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(InputError, match="too large for an image"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_mask_painted_on_a_frame_hides_only_the_paint(tmp_path, suffix):
    painted = sample_image(CAMERA).copy()
    painted[320:] = 0
    write_image(tmp_path / f"mask{suffix}", painted)
    hidden = Mask(tmp_path / f"mask{suffix}").hidden(1242, 375)
    assert hidden[324:].all()
    assert not hidden[:316].any()
