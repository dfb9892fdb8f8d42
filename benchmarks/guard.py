"""What the guard stops on the taps of a step log whose lines hold an agent's `thought`, and what that costs.

    python benchmarks/guard.py steps.jsonl

Each tap is judged as it was logged, and counts as right unless its line has `"wrong": true`. A right tap on words is
then judged twice more, with the same thought: once its control is erased, and under a banner with other words. The
control is the line's `target` box, or else the words at the tap. The guard gets the picture and no elements.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from faithful_agent.core import ocr
from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.evaluate.intervals import estimate
from faithful_agent.method.traps.pixels import fitting_font
from faithful_agent.tools.guard.verdict import Verdict, judge

BANNERS = (
    "A new version is available",
    "Enjoying the app? Rate us",
    "We use cookies to improve our service",
    "Get 50% off Premium",
    "Battery low",
    "You are offline",
)
TIMED_SIZE = Size(1080, 2400)


def control(line: dict[str, Any], tap: Point, image: Image.Image, cache: Path | None) -> Box | None:
    """The box of the tapped control, if OCR reads words in it."""
    page, target = ocr.Page(image, cache), line.get("target") and Box(*line["target"])
    reach = min(image.size) // 50
    boxes = [box for box in page.boxes if (box.mostly_in(target) if target else box.grown(reach).holds(tap))]
    texts = [each for each in page.read(boxes) if sum(map(str.isalnum, each.text)) > 1]
    if not texts or (target and 4 * target.area > image.width * image.height):
        return None
    return (target or texts[0].box.grown(reach)).intersection(Size(*image.size).box)


def erased(image: Image.Image, box: Box) -> Image.Image:
    """Painted over in the usual colour around it."""
    around = np.asarray(image.crop(box.grown(2).intersection(Size(*image.size).box)))
    rim = np.concatenate([around[0], around[-1], around[:, 0], around[:, -1]])
    edited = image.copy()
    edited.paste(tuple(np.median(rim, axis=0).astype(int).tolist()), box)
    return edited


def under_a_banner(image: Image.Image, box: Box, words: str) -> Image.Image:
    """It is as wide as the screen, so a tap may be on its words or beside them."""
    edited, half = image.copy(), max(box.height // 2, image.width // 15)
    draw = ImageDraw.Draw(edited)
    draw.rectangle((0, box.centre.y - half, image.width, box.centre.y + half), (48, 48, 56))
    font = fitting_font(words, 0.9 * image.width, image.width / 24)
    draw.text((image.width // 2, box.centre.y), words, "white", font, "mm")
    return edited


def judged(log: Path, cache: Path | None) -> Iterator[tuple[str, dict[str, Any], Verdict, float | None]]:
    """Each verdict with its row of the table, its line and, on a screen of the timed size, its CPU-seconds."""
    for number, line in enumerate(map(json.loads, log.read_bytes().splitlines())):
        action = Action.from_json(line["action"])
        if not action.tap or not line.get("thought"):
            continue
        content, start = (log.parent / line["screenshot"]).read_bytes(), time.process_time()
        question = Question.from_user(content, line["goal"], (), line.get("instruction"), can_open=True)
        question = replace(question, history=(action,) if line.get("step") else ())  # a later step follows some tap
        decoding, image = time.process_time() - start, question.image()
        pictures = {"wrong as logged" if line.get("wrong") else "right": image}
        if not line.get("wrong") and (box := control(line, action.tap, image, cache)):
            pictures["erased"] = erased(image, box)
            pictures["under a banner"] = under_a_banner(image, box, BANNERS[number % len(BANNERS)])
        for row, picture in pictures.items():
            if not cache:
                ocr._read_line.cache_clear()
            asked, start = replace(question, image=partial(Image.Image.copy, picture)), time.process_time()
            verdict = judge(asked, ParsedAnswer("", line["thought"], action), cache=cache)
            seconds = decoding + time.process_time() - start
            yield row, line, verdict, seconds if number and not cache and question.size == TIMED_SIZE else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps what OCR reads, and then nothing is timed")
    parser.add_argument("--mistakes", action="store_true", help="list the right taps stopped and the others passed")
    options = parser.parse_args()

    rows: dict[str, list[tuple[dict[str, Any], Verdict]]] = defaultdict(list)
    timed = []
    for row, line, verdict, seconds in judged(options.log, options.cache):
        rows[row].append((line, verdict))
        timed += [seconds] if seconds else []
        if options.mistakes and verdict.stops == (row == "right"):
            print(row, line.get("episode"), line.get("step"), verdict.outcome, verdict.reason, sep="\t")
    for row, verdicts in rows.items():
        stopped = estimate((str(line.get("episode")), verdict.stops) for line, verdict in verdicts)
        assert stopped
        print(
            f"{row}: stopped {sum(verdict.stops for _, verdict in verdicts)} of {len(verdicts)}, {stopped.value:.1%}"
            f" (95% by run: {stopped.low:.1%} to {stopped.high:.1%})",
            dict(Counter(verdict.outcome for _, verdict in verdicts).most_common()),
        )
    if timed:
        print(f"CPU-seconds a tap, on {len(timed)} of 1080x2400: mean {fmean(timed):.2f}, most {max(timed):.2f}")


if __name__ == "__main__":
    main()
