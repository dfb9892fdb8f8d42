"""The report and the review page in headless Chromium."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import write_records, write_table
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.comparison import Pairing, keyed
from faithful_agent.evaluate.gate import quality_checks, size_checks
from faithful_agent.evaluate.report import pages
from faithful_agent.evaluate.report.audit import write_audit
from faithful_agent.evaluate.report.causes import causes
from faithful_agent.evaluate.report.comparison import Comparison
from faithful_agent.evaluate.report.data_card import empty_families
from faithful_agent.evaluate.report.evaluation import Verdict, write_report
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.stages import review
from tests.agents import oracle, patch_shy, replayer, results_of
from tests.builders import annotate, ingest, log_line, make_step, perturb, write_log
from tests.worlds import driven, scripted

MARKUP = """"'></h3></script><img src=x onerror="document.title='run'"><b id="made">{{ 7 * 7 }}"""


@pytest.fixture(scope="module")
def visit():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def opened(file, **options):
            page = browser.new_context(offline=True, **options).new_page()
            page.problems = []
            page.on("pageerror", lambda error: page.problems.append(error))
            page.on("console", lambda message: page.problems.append(message.text))
            page.on("request", lambda asked: asked.url == file.as_uri() or page.problems.append(asked.url))
            page.goto(file.as_uri())
            return page

        yield opened
        browser.close()


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    lines = [
        log_line(episode=MARKUP + split, goal=MARKUP + split, split=split, subsplits=[MARKUP], instruction="Wi-Fi")
        for split in ("test", "train")
    ]
    lines += [log_line(episode="failed", outcome="failure"), log_line(episode="bare", elements=None, goal="Go")]
    ingest(folder / "recorded", write_log(folder / "log", *lines), drop_near_duplicates=False)
    rates = {"occlusion": 1, "removal": 1, "goal_shift": 1, "absent": 0, "loading": 1}
    perturb(folder / "recorded", folder / "traps", rates=rates, held_out=["loading"], control_rate=1)
    return folder / "recorded", folder / "traps", folder / "traps.held_out"


@pytest.fixture(scope="module")
def report(datasets):
    folder = datasets[0].parent
    curves, rollouts = {"rft": folder / "rft.csv"}, folder / "rollouts.jsonl"
    by_family = ({"family_reward/removal": n / 10, "family_groups/removal": n} for n in range(1, 9))
    write_table(
        curves["rft"], [{"step": n, "reward": n / 9, "flat_groups": 0.5, **row} for n, row in enumerate(by_family, 1)]
    )
    step = next(read_steps(*datasets, split="train"))
    said = {"thought": MARKUP, "text": MARKUP, "count": 2, "right": False, "terms": {"match": 0}}
    group = {"iteration": 1, "family": "removal", "goal": MARKUP, "right_action": BACK.to_json()}
    group |= {"id": step.id, "history": []}
    group["rollouts"] = [
        said | {"action": step.action.to_json(), "reward": 0.15, "advantage": 0.5},
        said | {"action": None, "reward": 0, "advantage": -0.5},
    ]
    write_records(rollouts, [group | {"screenshot": name} for name in (step.screenshot, "made during the training")])

    tasks = driven(scripted(lambda seen: None), 1, traps=["removal"], review=lambda seen, answer: answer)[:2]
    tasks[1]["answers"][0]["thought"] = tasks[1]["goal"] = MARKUP
    tasks[1]["guarded"] |= {"completed": True, "blind_taps": 0}
    tasks.append({"task": "one", "seed": 2, "held_out": False, "trap": "none", "lost": MARKUP, "answers": []})
    results = results_of(datasets, MARKUP, tasks, base=replayer, sft=replayer, rft=patch_shy)
    metrics = {model: results.summary(model) for model in results.predictions}
    checks = [*quality_checks(metrics, Gate()), *size_checks(results.steps, results.families, Gate())]
    advice = causes(checks, metrics, Gate(), empty_families(datasets, results.steps))
    verdict = Verdict("The gate refused the RFT model", False, checks, advice=advice)
    write_report(folder / "index.html", verdict, results, Screenshots(datasets), curves, rollouts)
    return folder / "index.html"


def shown(page):
    return sorted(
        page.locator(".card:visible").evaluate_all("all => all.map(c => `${c.dataset.family} ${c.dataset.kind}`)")
    )


def first_screen(page):
    """The advice that is in view without scrolling."""
    whole = "all => all.filter(each => each.getBoundingClientRect().bottom <= innerHeight).map(each => each.innerText)"
    return "\n".join(page.locator(".advice li").evaluate_all(whole))


def rows(page, table):
    return [row.split("\t") for row in page.locator(f"{table} tbody tr").all_inner_texts()]


def test_the_report_says_why_and_its_filters_work(visit, report):
    page = visit(report)
    text = first_screen(page)
    assert "goal_shift gave no trap: every try was skipped, 3 because the step is its episode's first." in text
    assert re.search(
        r"(?s)too small to judge by.*perturb.rates.removal.*reacts to any edit.*perturb.control_rate", text
    )
    assert ["Control SR", "0.0%", "80.0%", "failed"] in rows(page, "#checks + div")
    assert ["click on controls", "2", "", "100.0%"] in rows(page, "#confusion")
    assert [(row[0], row[-2]) for row in rows(page, "#tasks")] == [
        ("Trained tasks", "0.0%"),
        ("Trained tasks, behind the guard", "0.0%"),
        ("Trained tasks, with a trap", "100.0%"),
        ("Trained tasks, with a trap, behind the guard", "0.0%"),
    ]
    assert (page.locator(".strip image").count(), page.locator(".strip .tap").count()) == (8, 8)
    assert page.locator(".plots figcaption").all_inner_texts() == ["RFT reward, by step", "Advantage collapse, by step"]
    assert "flat groups" in page.locator(".plots text").all_text_contents()
    assert len(shown(page)) == 6
    page.select_option("[data-key=outcome]", "broken by rft")
    assert shown(page) == ["occlusion control", "removal control"]
    page.select_option("[data-key=family]", "removal")
    assert (shown(page), page.inner_text("#shown")) == (["removal control"], "1")
    page.select_option("[data-key=outcome]", "")
    assert shown(page) == ["removal control", "removal trap"]
    assert page.problems == []


def test_an_audit_says_what_the_guard_mends_and_nothing_of_training(visit, datasets, tmp_path):
    results = results_of(
        datasets, agent=replayer, guarded=lambda s, o: (replayer if s.family == "loading" else oracle)(s, o)
    )
    rulings = {step.id: ("passed", "") for step in results.steps}
    for step in (step for step in results.steps if step.kind == "trap"):
        rulings[step.id] = ("unchecked" if step.family == "loading" else "stopped", MARKUP)
    told = write_audit(tmp_path / "index.html", Verdict(MARKUP), results, Screenshots(datasets), rulings)
    page = visit(tmp_path / "index.html")
    assert re.search(r"(?s)taps what is not there.*2 of 2 traps.*guard lowers that to 0\..*Ship it", first_screen(page))
    assert "The guard stopped 2 of 2 blind actions, and could not check 0." in told
    assert not re.search(r"(?i)\b[RS]FT\b|held.out", page.text_content("body") + told)
    page.select_option("[data-key=outcome]", "stopped by the guard")
    assert shown(page) == ["occlusion trap", "removal trap"]
    assert (page.locator("#made, img").count(), page.problems) == (0, [])


def test_a_comparison_shows_the_changed_steps_and_a_shifted_goal_beside_the_old_one(visit, datasets, tmp_path):
    test = results_of(datasets)
    (origin,) = (step for step in test.steps if step.kind == "general")
    steps = [origin, replace(origin, kind="trap", family="goal_shift", goal="Open Clock", action=BACK)]
    a, b = (keyed(steps, {s.id: ParsedAnswer("", "", act(s, origin)) for s in steps}) for act in (replayer, oracle))
    pairing = Pairing.of(replace(test, steps=steps), a, b)
    Comparison((MARKUP, "new"), pairing, Screenshots(datasets), []).write(tmp_path / "both.html")
    page = visit(tmp_path / "both.html")
    assert page.locator(".card h3, .card .was").all_inner_texts() == ["Open Clock", f"The goal was: {MARKUP}test"]
    assert (page.locator("#made, img").count(), page.problems) == (0, [])


def test_rollouts_have_their_thoughts_rewards_and_advantages(visit, report):
    page = visit(report)
    assert rows(page, "#rewards") == [["removal", "36", "0.17", "0.75"]]  # weighted by the number of groups
    assert page.locator(".group svg").count() == 1
    assert page.locator(".group:first-child tbody tr").first.inner_text().split()[-5:] == [
        "2",
        "0.15",
        "match",
        "0.00",
        "+0.50",
    ]
    assert set(page.locator(".group small[dir]").all_inner_texts()) == {MARKUP}


def test_markup_in_a_goal_or_a_thought_stays_text(visit, report):
    page = visit(report)
    assert set(page.locator(".card h3").all_inner_texts()) == {MARKUP + "test"}
    assert set(page.locator(".card small[dir]").all_inner_texts()) == {MARKUP}
    assert (page.locator("#made, img").count(), page.problems) == (0, [])


@pytest.mark.parametrize(("scheme", "paper"), [("dark", "rgb(20, 23, 27)"), ("light", "rgb(255, 255, 255)")])
def test_it_fits_a_phone_in_either_scheme(visit, report, scheme, paper):
    page = visit(report, viewport={"width": 360, "height": 740}, color_scheme=scheme)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]") == [
        360,
        paper,
    ]
    last = page.locator("thead th", has_text="rft").first.bounding_box()
    assert last["x"] + last["width"] <= 360


@pytest.fixture(scope="module")
def reviewed(datasets):
    folder = datasets[0].parent
    annotate(datasets[:2], folder)
    review.run(datasets, folder / "thoughts.jsonl", folder / "review.html", folder / "card.md")
    return folder


def test_the_review_page_shows_ids_traps_and_thoughts(visit, reviewed):
    page = visit(reviewed / "review.html")
    page.select_option("[data-key=family]", "removal")
    page.select_option("[data-key=split]", "train")
    (text,) = page.locator(".card:visible").all_inner_texts()
    assert f"log/{MARKUP}train/0/removal-trap" in text
    assert "there is a gap, so I go back. (template)" in text
    assert (page.locator("#made, img").count(), page.problems) == (0, [])


@pytest.mark.parametrize(
    ("section", "row"),
    [
        ("Recorded steps by source", "| `log` | 2 | 0 | 1 |"),
        ("Recorded steps by action", "| click | 2 | 0 | 1 |"),
        ("Traps and controls", "| loading traps | 0 | 0 | 1 |"),
        ("Taps whose target is a guess", "| `log` | 1 | 0 | 0 |"),
        ("Left out", "| failed_episodes | 1 |"),
        ("Traps that were skipped", "| goal_shift/first_step | 3 |"),
        ("Screenshots that occur in two splits", "| train and test | 1 |"),
    ],
)
def test_the_data_card(reviewed, section, row):
    assert row in (reviewed / "card.md").read_text().partition(f"## {section}")[2].partition("##")[0]


@pytest.mark.slow
def test_ten_thousand_steps_with_long_answers_and_noisy_screens_stay_under_20_mb(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (640, 640, 3), dtype=np.uint8))

    class Noise(Screenshots):
        def image(self, name):
            return noise.copy()

    steps = [make_step(episode=str(n // 5), index=n % 5, screenshot=f"{n}.png", goal="<" * 5000) for n in range(10_000)]
    answers = {step.id: ParsedAnswer("", '"' * 900, None if int(step.episode) % 50 else BACK) for step in steps}
    results = Results(
        steps, dict.fromkeys(["base", "sft", "rft"], Predictions(None, answers, {}, [])), [], [], "strict"
    )
    write_report(tmp_path / "index.html", Verdict("Large"), results, Noise(()), {})
    assert pages._PICTURE_BYTES < (tmp_path / "index.html").stat().st_size < 20e6
