"""The stand-in message packages must be the official ones on the wire."""

import pytest
from autoware_perception_msgs.msg import DetectedObjects, TrackedObjects
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from darcnn_ros.messages.store import TYPES
from darcnn_ros.messages.topics import KINDS
from darcnn_ros.ros.process import message_class


@pytest.mark.parametrize(
    ("kind", "official"),
    [
        (Detection2DArray, "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"),
        (Detection3DArray, "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"),
        (DetectedObjects, "2facd6b15786cbd1f720cdd23d22e6d60d2e7e83b8dff8fd401330e24edb187b"),
        (TrackedObjects, "3559bd4e62ce8a4d96e32720c02bbe656cc090bb2b3f3f91f52a7c3ab095417a"),
        (TFMessage, "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"),
    ],
)
def test_type_hash(ros, kind, official):
    ros.node.create_publisher(kind, "/probe", 1)
    ros.wait(lambda: ros.node.count_publishers("/probe"))
    assert (
        str(ros.node.get_publishers_info_by_topic("/probe")[0].topic_type_hash)
        == f"RIHS01_{official}"
    )


@pytest.mark.parametrize("kind", sorted(set(KINDS.values())))
def test_what_we_serialise_is_the_installed_type(ros, kind):
    ros.node.create_publisher(message_class(kind), "/probe", 1)
    ros.wait(lambda: ros.node.count_publishers("/probe"))
    installed = ros.node.get_publishers_info_by_topic("/probe")[0].topic_type_hash
    assert str(installed) == TYPES.hash_rihs01(kind)
