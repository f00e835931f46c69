"""`darcnn detect --bag`: the node's topics, as a ROS 2 bag."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from darcnn_ros.arrays import Array
from darcnn_ros.engine.model_file import ModelFile
from darcnn_ros.errors import InputError, naming
from darcnn_ros.io.files import UNFINISHED, write_file
from darcnn_ros.messages.geometry import TF
from darcnn_ros.messages.store import Record
from darcnn_ros.messages.topics import KINDS, Result, Settings, Topics
from darcnn_ros.offline.bagfile import bag_writer
from darcnn_ros.scene.draw import Style
from darcnn_ros.scene.observation import Observation
from darcnn_ros.scene.types import Scene
from darcnn_ros.sources import Frame

NODE = "/darcnn"


class ResultBag:
    """`close` keeps the frames so far, however the run ended, and says so unless `finished`."""

    def __init__(self, path: Path, model: ModelFile, *, overlay: bool) -> None:
        self.finished = False
        self._path = path
        self._topics = Topics(model)
        self._left_out = set() if overlay else {"overlay"}
        self._open = contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1)  # SQLite keeps to the one that opened it.
        opening = self._thread.submit(self._open.enter_context, bag_writer(path.absolute()))
        self._write = opening.result()

    def write(self, frame: Frame, observation: Observation, tracked: Scene, style: Style) -> None:
        def to_base() -> Array:
            if frame.to_base is None:
                raise InputError("no transform to base_link")
            return frame.to_base

        result = Result(
            stamp=frame.stamp,
            frame_id=frame.frame_id,
            image=frame.image,
            camera=frame.camera,
            observation=observation,
            tracked=tracked,
            pose=frame.pose,
            fixed_frame=frame.fixed_frame,
            to_base=to_base,
            style=style,
        )
        with naming(self._path):
            builders = self._topics.builders(result, Settings())
        records = []
        for name in [name for name in builders if name not in self._left_out]:
            topic = TF if name == TF else f"{NODE}/{name}"
            with contextlib.suppress(InputError):  # As in the node, those that need TF stay silent.
                records.append(Record(topic, KINDS[name], builders[name]()))
        self._thread.submit(self._write, frame.recorded or frame.stamp, records).result()

    def close(self) -> None:
        with self._thread:
            self._thread.submit(self._open.close).result()
        if self._path.is_dir() and not self.finished:
            write_file(self._path / UNFINISHED, "The run that wrote this was stopped early.\n")
