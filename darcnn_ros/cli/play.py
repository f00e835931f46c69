from typing import Annotated

from typer import Exit, Option

from darcnn_ros.cli import options


def run(
    path: options.Input,
    calib: options.Calib = None,
    fov: options.Fov = None,
    topic: options.Topic = None,
    info_topic: options.InfoTopic = None,
    rectified: options.Rectified = None,
    rate: Annotated[float, Option(min=0.001, help="A multiple of real time.")] = 1.0,
    loop: Annotated[bool, Option(help="Start again at the end.")] = False,
    wait: Annotated[
        bool, Option(help="Start only once something subscribes to the images.")
    ] = False,
    clock: Annotated[bool, Option(help="Publish /clock, for nodes with use_sim_time.")] = False,
    image: Annotated[
        str, Option(metavar="TOPIC", help="Where the images go.")
    ] = "/camera/image_raw",
    camera_info: Annotated[
        str | None, Option(metavar="TOPIC", help="Default: beside the images.")
    ] = None,
) -> None:
    """Publish any input as a camera. Needs ROS 2."""
    from darcnn_ros.errors import InputError
    from darcnn_ros.sources import SourceOptions

    try:
        from darcnn_ros.ros.player import play
    except ImportError as error:
        raise InputError(f"play needs ROS 2 ({error}); source its setup.bash first") from error

    chosen = SourceOptions(
        calib=calib, fov=fov, topic=topic, info_topic=info_topic, rectified=rectified
    )
    if play(
        path,
        chosen,
        rate=rate,
        loop=loop,
        wait=wait,
        clock=clock,
        image=image,
        camera_info=camera_info,
    ):
        raise Exit(1)
