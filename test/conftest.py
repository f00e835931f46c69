import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest

import darcnn_ros
from darcnn_ros.cli import main
from darcnn_ros.synthetic.drive import write_drive


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def complaints(self):
        return [line for line in self.err.splitlines() if line.startswith("darcnn: ")]

    def fails_with(self, *words):
        """A non-zero exit, and one line that holds all the words."""
        assert self.code != 0
        assert len(self.complaints) == 1, self.err
        assert all(str(word) in self.complaints[0] for word in words), self.err
        return True


@pytest.fixture
def darcnn(capfd):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        code = exit.value.code or 0
        return Result(1, out, err + code) if isinstance(code, str) else Result(code, out, err)

    return run


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _hears_ctrl_c():
    """A run in the background inherits a SIGINT that is ignored, and so would its processes."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """The first frames of the demo's drive. Tests must not change it."""
    return write_drive(tmp_path_factory.mktemp("synthetic"), frames=4)


@pytest.fixture(scope="session")
def truth(drive):
    return drive.parents[1] / "truth"


@pytest.fixture(scope="session")
def perceiver():
    return darcnn_ros.Perceiver(backend="cpu")


@pytest.fixture(scope="session")
def real_data():
    if "DARCNN_DATA" not in os.environ:
        pytest.skip("DARCNN_DATA names no folder of real data")
    return Path(os.environ["DARCNN_DATA"])
