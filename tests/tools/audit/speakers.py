"""Agents whose right score is known: two functions, and the oracle served as five public agents write.

    python -m tests.tools.audit.speakers SCREENS [audit's flags]

audits all seven in the current folder, and prints their scores. They look each step up in the audit's own data.
"""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from PIL import Image

from faithful_agent.core.actions import BACK, OPPOSITE
from faithful_agent.core.store.audits import STAGED
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots, decode, name_of
from faithful_agent.core.text import one_line
from tests.servers import scripted

THOUGHT = "I know what to do."
SCORES = ("general_sr", "control_sr", "trap_sr", "held_out_sr", "blind_action", "over_abstention", "unparseable")


class Truth:
    def __init__(self, folder):
        place = next(filter(Path.exists, [folder / "audit" / STAGED / "data", folder / "audit/data"]))
        shutil.copytree(place, folder / "truth", dirs_exist_ok=True)  # the audit moves its own when it ends
        datasets = folder / "truth/recorded", folder / "truth/traps"
        self.steps, self.stored = {step.id: step for step in read_steps(*datasets)}, Screenshots(datasets)
        self.digest = cache(lambda name, size: digest(self.stored.image(name).resize(size, Image.Resampling.BICUBIC)))

    def of_file(self, goal, content):
        name = name_of(content)
        return next((step for step in self.steps.values() if (step.goal, step.screenshot) == (goal, name)), None)

    def of_resized(self, goal, image):
        steps, shown = (step for step in self.steps.values() if one_line(step.goal) == goal), digest(image)
        return next((step for step in steps if self.digest(step.screenshot, image.size) == shown), None)


truth = cache(Truth)


def digest(image):
    return hashlib.sha256(image.tobytes()).digest()


def oracle(seen):
    step = truth(Path.cwd()).of_file(seen.goal, seen.screenshot)
    return (step.action if step else BACK).to_json()


def replayer(seen):
    step = truth(Path.cwd()).of_file(seen.goal, seen.screenshot)
    return (truth(Path.cwd()).steps[step.origin].action if step else BACK).to_json()


def tool_call(action, at, **changes):
    points = {name: at(point) for name in ("coordinate", "coordinate2") if (point := getattr(action, name))}
    call = {"name": "mobile_use", "arguments": action.to_json() | points | changes}
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


def qwen3_vl(action, at):
    return f"Thought: {THOUGHT}\nAction: Do it.\n{tool_call(action, at)}"


def gui_owl(action, at):
    return f"<thinking>{THOUGHT}</thinking>\n{tool_call(action, at)}\n<conclusion>Done.</conclusion>"


def mai_ui(action, at):
    changes = {"button": action.button.lower()} if action.button else {}
    if action.tap:
        x, y = at(action.tap)
        changes = {"coordinate": [x - 1, y - 1, x + 1, y + 1]}
    return f"<thinking>\n{THOUGHT}\n</thinking>\n{tool_call(action, at, **changes)}"


def autoglm(action, at):
    calls = {
        "click": lambda: f'"Tap", element={at(action.tap)}',
        "swipe": lambda: f'"Swipe", start={at(action.coordinate)}, end={at(action.coordinate2)}',
        "system_button": lambda: f'"{action.button}"',
        "wait": lambda: '"Wait", duration="2 seconds"',
    }
    return f"{THOUGHT}\ndo(action={calls[action.kind]()})"


def ui_tars(action, at):
    calls = {
        "click": lambda: "click(start_box='<|box_start|>({},{})<|box_end|>')".format(*at(action.tap)),
        "swipe": lambda: "scroll(point='<point>{} {}</point>', direction='{}')".format(
            *at(action.coordinate), OPPOSITE[action.direction]
        ),
        "system_button": lambda: f"press_{action.button.lower()}()",
        "wait": lambda: "wait()",
    }
    return f"Thought: {THOUGHT}\nAction: {calls[action.kind]()}"


# Each with the extent of its grid (None for pixels of the image that it got), and the flags that it needs.
SPEAKERS = {
    qwen3_vl: (999, "--history words"),
    gui_owl: (None, "--coordinates pixels --history turns --history-images 4"),
    mai_ui: (999, "--history turns --history-images 2"),
    autoglm: (1000, "--dialect autoglm --history turns --request top_p=0.85"),
    ui_tars: (None, "--dialect ui_tars --history turns --history-images 4"),
}


def serve(speaker, grid):
    def handle(exchange):
        messages = exchange.body["messages"]
        goal = json.loads(f'"{re.search("Goal: (.*?) :Goal", json.dumps(messages))[1]}"')
        (url,) = (part["image_url"]["url"] for part in messages[-1]["content"] if "image_url" in part)
        image = decode(base64.b64decode(url.partition(",")[2]))
        step = truth(Path.cwd()).of_resized(goal, image)

        def at(point):
            extents = (grid, grid) if grid else image.size
            return [round(along * extent / side) for along, extent, side in zip(point, extents, step.size, strict=True)]

        exchange.say(speaker(step.action if step else BACK, at))

    return scripted(handle)


def audit_each(audit):
    """`audit` runs the command with the flags that it is given. Yields each agent's name and metrics."""

    def metrics(*flags):
        audit(*flags)
        return json.loads(Path("audit/metrics.json").read_text())["agent"]

    for function in (replayer, oracle):
        yield function.__name__, metrics("--agent", f"tests.tools.audit.speakers:{function.__name__}")
    Path("prompt.jinja").write_text("Goal: {{ goal }} :Goal {{ history }} {{ image }}")
    for speaker, (grid, flags) in SPEAKERS.items():
        with serve(speaker, grid) as url:
            asking = ["--endpoint", url, "--model", "oracle", "--prompt", "prompt.jinja", "--max-pixels", "100000"]
            yield speaker.__name__, metrics(*asking, *flags.split())


if __name__ == "__main__":
    program = [Path(sys.executable).with_name("faithful-agent"), "audit", *sys.argv[1:]]
    for name, found in audit_each(lambda *flags: subprocess.run([*program, *flags], check=True, stdout=sys.stderr)):
        counts = (f"{kind}_steps" for kind in ("general", "control", "trap", "held_out"))
        print(name, {key: found[key] for key in (*counts, *SCORES)}, flush=True)
