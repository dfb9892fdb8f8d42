"""Writing AndroidControl's records."""

import json
import struct

from faithful_agent.core.store.screenshots import encode
from faithful_agent.data.tfrecord import masked_crc
from tests.builders import SIZE, picture

SHARD = "android_control-00000-of-00020"


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf's wire format written by hand, so that the reader's schema is not its own witness."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def node(box, text="", clickable=0, visible=1):
    return message(
        (2, message(*enumerate(box, 1))), (6, b"com.acme.notes"), (7, text.encode()), (14, clickable), (23, visible)
    )


def window(kind, layer, box, *nodes):
    return message(
        (1, message(*enumerate(box, 1))), (4, layer), (6, kind), (11, message(*((1, each) for each in nodes)))
    )


APP = window(
    1, 0, SIZE.box,
    node(SIZE.box), node((-20, 100, 380, 180), clickable=1), node((40, 120, 140, 160), "Save"),
    node((60, 130, 80, 150), "Ghost", visible=0), node((0, 700, 400, 780), "Under the keys"),
)  # fmt: skip
FOREST = message(
    (1, window(2, 1, (0, 600, 400, 800))), (1, APP), (1, window(3, 2, SIZE.box, node((0, 0, 50, 20), "9:41")))
)


def record(episode, *actions, size=SIZE):
    def feature(name, values):
        kind = 3 if isinstance(values[0], int) else 1
        return 1, message((1, name.encode()), (2, message((kind, message(*((1, value) for value in values))))))

    screens = len(actions) + 1
    features = {
        "episode_id": [episode],
        "goal": [b"Save the note in Acme"],
        "screenshots": [encode(picture(size=size))] * screens,
        "accessibility_trees": [FOREST] * screens,
        "screenshot_widths": [SIZE.width] * screens,
        "screenshot_heights": [SIZE.height] * screens,
        "actions": [json.dumps(action).encode() for action in actions],
        "step_instructions": [b""] * len(actions),
    }
    payload = message((1, message(*(feature(*item) for item in features.items()))))
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", masked_crc(length)) + payload + struct.pack("<I", masked_crc(payload))


TAP = {"action_type": "click", "x": 70, "y": 140}
