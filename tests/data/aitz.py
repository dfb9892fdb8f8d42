"""Writing AITZ's episodes."""

import json

from tests.builders import picture

EPISODE = "99999999999999999999"


def write_episode(root, *changes):
    folder = root / "test" / "general" / f"GENERAL-{EPISODE}"
    folder.mkdir(parents=True)
    rows = []
    for step, change in enumerate(changes):
        picture().save(folder / f"{folder.name}_{step}.png")
        row = {
            "episode_id": EPISODE,
            "step_id": step,
            "instruction": "Turn on Wi-Fi",
            "image_path": f"general/{folder.name}/{folder.name}_{step}.png",
            "ui_positions": "[[180, 60, 40, 100]]",
            "ui_text": '["Wi-Fi"]',
            "result_action_type": 4,
            "result_touch_yx": "[0.25, 0.2]",
            "result_lift_yx": "[0.26, 0.2]",
            "coat_action_think": "I tap it.",
        }
        rows.append(row | change)
    (folder / f"{folder.name}.json").write_text(json.dumps(rows))
    return root
