"""Videos as FFmpeg writes them."""

from fractions import Fraction

import av
import numpy as np
import pytest

from darcnn_ros import InputError
from darcnn_ros.sources import Frame, SourceOptions, open_source
from samples import empty_scene


def write_video(path, milliseconds, pixel_shape=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=30, width=320, height=192, gop_size=5)
        stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_shape)
        for index, stamp in enumerate(milliseconds):
            picture = np.roll(empty_scene(320, 192), 7 * index, axis=1)
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path, **options):
    frames = list(open_source(path, SourceOptions(**options)).frames)
    return [f for f in frames if isinstance(f, Frame)], [
        str(f) for f in frames if isinstance(f, InputError)
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_stamps_are_the_containers_own(tmp_path, name):
    stamps = [0, 33, 66, 99, 199, 299, 399]
    frames, faults = read(write_video(tmp_path / name, stamps))
    assert [round((frame.stamp - frames[0].stamp) / 1e6) for frame in frames] == stamps
    assert not faults


def test_oblong_pixels_reach_the_camera(tmp_path):
    frames, _ = read(write_video(tmp_path / "a.mp4", [0, 33], Fraction(4, 3)), fov=90)
    assert (frames[0].camera.fx, frames[0].camera.fy) == pytest.approx((160, 160 * 4 / 3))


def test_half_an_mkv_keeps_its_frames_and_counts_the_rest(tmp_path):
    path = write_video(tmp_path / "a.mkv", range(0, 2000, 33))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, (fault,) = read(path)
    assert 20 < len(frames) < 40
    assert f"only {len(frames)} of" in fault


def test_reading_goes_on_past_a_hole(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(0, 2000, 33))
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third // 2) + content[third + third // 2 :])
    frames, faults = read(path)
    assert frames[-1].stamp - frames[0].stamp == pytest.approx(1980e6, abs=1e6)
    assert "damaged" in faults[0]


def test_a_clip_trimmed_without_encoding_is_whole(tmp_path):
    """Its edit list hides the frames between a key frame and the cut."""
    with (
        av.open(str(write_video(tmp_path / "long.mp4", range(0, 2000, 100)))) as source,
        av.open(str(tmp_path / "a.mp4"), "w") as clip,
    ):
        stream = clip.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts - round(0.4 / packet.time_base)
                packet.stream = stream
                clip.mux(packet)
    frames, faults = read(tmp_path / "a.mp4")
    assert (len(frames), faults) == (16, [])
