"""Plant blind taps in recorded episodes, audit them, and count what is found and what else is flagged.

    python benchmarks/audit_logs.py EPISODES

EPISODES holds step logs named steps.jsonl. Each planted tap is a step of its own, put before a recorded tap, whose
goal and instruction it shares. The seed draws the taps, the places and what follows: either the screen stays and the
agent waits, or the app moves on by itself. Nothing here uses the product's own edits.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageStat

Line = dict[str, Any]
Edges = tuple[int, int, int, int]

KINDS = ("misplaced", "erased", "covered", "loading", "early")
BANNERS = ("Rate us 5 stars", "You are offline", "Update available", "Get 20% off today")


def target_of(line: Line, image: Image.Image) -> Edges:
    """The log's own box, or else the smallest element at the tap, or else a square."""
    x, y = line["action"]["coordinate"]
    reach = image.width // 10
    boxes = [each["box"] for each in line.get("elements", ()) if each["clickable"] and holds(each["box"], x, y)]
    smallest = min(boxes, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]), default=None)
    left, top, right, bottom = line.get("target") or smallest or (x - reach, y - reach, x + reach, y + reach)
    return max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height)


def holds(box: Edges, x: float, y: float) -> bool:
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def ground(image: Image.Image, box: Edges) -> tuple[int, ...]:
    return tuple(ImageStat.Stat(image.crop(box)).median)


def blind(kind: str, line: Line, before: Line, file: Path, rng: random.Random) -> Line:
    """The step with a blind tap of that kind. Its screenshot is written to `file`."""
    shown = before if kind == "early" else line  # the tap comes before the screen that it is meant for
    image = Image.open(shown["screenshot"]).convert("RGB")
    canvas, box, (x, y) = ImageDraw.Draw(image), target_of(line, image), line["action"]["coordinate"]
    width, height = image.size
    gone: Edges | None = None
    if kind == "misplaced":
        while holds(box, x, y):
            x, y = rng.randrange(width), rng.randrange(height // 20, height * 19 // 20)
    elif kind == "erased":
        canvas.rectangle(gone := box, ground(image, box))
    elif kind == "covered":
        gone = (0, min(box[1], y - width // 12), width, max(box[3], y + width // 12))
        canvas.rectangle(gone, "#323232")
        canvas.text((width // 2, y), rng.choice(BANNERS), "white", ImageFont.load_default(width // 22), "mm")
    elif kind == "loading":
        canvas.rectangle(gone := (0, height // 25, width, height), ground(image, (0, 0, width, height)))
        ring = [middle + way * width // 20 for way in (-1, 1) for middle in (width // 2, height // 2)]
        canvas.arc(ring, 0, 270, "#4285f4", width // 100)
    image.save(file)
    elements = [
        each
        for each in shown.get("elements", ())
        if not (gone and holds(gone, sum(each["box"][::2]) / 2, sum(each["box"][1::2]) / 2))
    ]
    kept = {name: value for name, value in line.items() if name not in ("target", "target_guessed")}
    return kept | {"screenshot": str(file), "elements": elements, "action": line["action"] | {"coordinate": [x, y]}}


def plant(episodes: Path, folder: Path, seed: int, count: int) -> dict[str, str]:
    """Write one log with all episodes and the planted taps. Returns the kind of each, by step id."""
    rng, lines = random.Random(seed), list[Line]()
    for log in sorted(episodes.rglob("steps.jsonl")):
        for line in map(json.loads, log.read_text(encoding="utf-8").splitlines()):
            copy = folder / f"{len(lines)}{Path(line['screenshot']).suffix}"
            copy.write_bytes((log.parent / line["screenshot"]).read_bytes())
            lines.append(line | {"screenshot": str(copy)})
    taps = [
        at
        for at, line in enumerate(lines)
        if line["action"]["action"] == "click" and line["step"] and "left_out" not in line | lines[at - 1]
    ]
    kinds = {at: KINDS[number % len(KINDS)] for number, at in enumerate(rng.sample(taps, count))}
    planted, written, lengths = {}, [], Counter[str]()
    for at, line in enumerate(lines):
        episode, steps = f"{line.get('source', 'log')}/{line['episode']}", [line]
        if kind := kinds.get(at):
            tap = blind(kind, line, lines[at - 1], folder / f"planted-{at}.png", rng)
            stays = rng.random() < 0.5
            if stays:
                steps = [tap, tap | {"action": {"action": "wait"}, "instruction": None}, line]
            elif kind == "misplaced":  # it opened something else
                steps = [tap, wrong_turn(line, lines[rng.choice(taps)]), line]
            else:
                steps = [tap, line]
            planted[f"{episode}/{lengths[episode]}"] = f"{kind}, {'screen stays' if stays else 'screen changes'}"
        for step in steps:
            written.append(step | {"step": lengths[episode], "screenshot": Path(step["screenshot"]).name})
            lengths[episode] += 1
    (folder / "steps.jsonl").write_text("".join(json.dumps(line) + "\n" for line in written))
    return planted


def wrong_turn(line: Line, elsewhere: Line) -> Line:
    known = {name: line[name] for name in ("source", "episode", "goal", "app") if name in line}
    return known | {"screenshot": elsewhere["screenshot"], "action": {"action": "system_button", "button": "Back"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("episodes", type=Path)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14], help="0 to 9 were seen in development"
    )
    parser.add_argument("--planted", type=int, default=10)
    parser.add_argument("--out", type=Path, help="keeps the last report, and what OCR has read")
    options = parser.parse_args()
    tried, found = Counter[str](), Counter[str]()
    with TemporaryDirectory() as scratch:
        out = options.out or Path(scratch, "audit")
        for seed in options.seeds:
            with TemporaryDirectory() as log:
                planted = plant(options.episodes, Path(log), seed, options.planted)
                command = [Path(sys.executable).with_name("faithful-agent"), "audit", log, "--out", out]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            figures = json.loads((out / "logs.json").read_bytes())
            hits = [planted[tap["id"]] for tap in figures["flagged"] if tap["id"] in planted and "blind" in tap]
            others, of = sum(tap["id"] not in planted for tap in figures["flagged"]), figures["taps"] - len(planted)
            tried.update(planted.values())
            found.update(hits)
            unread = f"; {len(figures['unread'])} episodes unread" if figures["unread"] else ""
            print(f"seed {seed}: found {len(hits)} of {len(planted)}; flagged {others} of {of} other taps{unread}")
    for kind in sorted(tried):
        print(f"{kind:<28}{found[kind]} of {tried[kind]}")


if __name__ == "__main__":
    main()
