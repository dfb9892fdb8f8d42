"""annotate: give every training step a thought that leads to its action."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from faithful_agent.core.chat.client import Client
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.listing import listing
from faithful_agent.core.parallel import on_all_cores, on_threads
from faithful_agent.core.progress import say, track
from faithful_agent.core.settings.annotate import Annotate
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.store.dataset import grouped, left_out, read_steps, read_table
from faithful_agent.core.store.files import Memo, write_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.method.thoughts import listed, template
from faithful_agent.method.thoughts.checks import fault
from faithful_agent.method.thoughts.teacher import TeacherAnnotator
from faithful_agent.pipeline.wiring import Logger

Record = dict[str, str]
Template = Callable[[Step, Sequence[Step]], str]  # from a step and its episode to a thought
Written = tuple[list[Record], Counter[str]]


@dataclass(frozen=True)
class _Variants:
    """A recorded step with its traps and controls. All get one annotator, or its style would predict the label."""

    steps: list[Step]  # the recorded one first
    episode: list[Step]


def stage(name: str, params: Params, tracked: Logger) -> None:
    files = paths.DATASETS, paths.TEACHER_REPLIES, paths.THOUGHTS
    tracked.log(0, run(params.annotate, params.runtime, *files, is_listed=params.model.elements))


def run(
    settings: Annotate, runtime: Runtime, datasets: tuple[Path, ...], replies: Path, out: Path, is_listed: bool = False
) -> dict[str, int]:
    """`replies` is where the teacher's are kept between runs. `is_listed` says that prompts list the screen."""
    write: Template = partial(template.write_thought, max_labels=settings.max_labels)
    if is_listed:
        write = partial(_citing, Screenshots(datasets), runtime.cache)
    total = sum(1 for _ in read_steps(*datasets, split="train", outline=True))
    if settings.annotator != "teacher":
        return _write(
            on_all_cores(partial(_offline, settings, write), _episodes(datasets), runtime.workers), total, 1, out
        )
    with located("runtime.teacher"):
        client = Client(runtime.teacher, settings.teacher.model or "", Memo(replies))
    work = partial(_taught, TeacherAnnotator(settings.teacher, client, Screenshots(datasets)), write)
    say(
        f"teacher: up to {total} requests, one for each training step whose answer is not kept from an earlier run, "
        f"and up to {settings.teacher.attempts - 1} more for each thought that fails the checks"
    )
    try:
        with client:
            written = on_threads(work, chain.from_iterable(_episodes(datasets)), runtime.teacher.concurrency)
            counts = _write(written, total, settings.teacher.max_fallback_share, out)
    finally:
        say(f"teacher: {client.bill()}; its answers are kept in {replies}")
    return counts | {f"teacher/{name}": amount for name, amount in client.totals.items()}


def _citing(screenshots: Screenshots, cache: Path, step: Step, episode: Sequence[Step]) -> str:
    return listed.write_thought(step, episode, _listing(screenshots, cache, step.screenshot, step.listed))


@lru_cache(maxsize=16)  # tasks share screens
def _listing(screenshots: Screenshots, cache: Path, name: str, elements: tuple[Element, ...]) -> list[Element]:
    return listing(elements, screenshots.image(name), cache)


def _write(written: Iterable[Written], total: int, max_fallback_share: float, out: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()

    def records() -> Iterator[Record]:
        for some, outcomes in written:
            counts.update(outcomes)
            counts.update(record["annotator"] for record in some)
            if counts["fell_back"] > max_fallback_share * total:
                reasons = ", ".join(f"{count} {name}" for name, count in counts.items() if name.startswith("refused/"))
                raise InputError(
                    f"{counts['fell_back']} of {total} steps fell back to the template ({reasons}), which is past "
                    "annotate.teacher.max_fallback_share. Choose a stronger model, or raise that share, `attempts` or "
                    "`max_tokens`. If the server was at fault, delete the kept answers"
                )
            yield from some

    write_records(out, track(records(), "annotate", total))
    by = {name: counts[name] for name in ("teacher", "source", "template") if counts[name]}
    shares = ", ".join(f"{count} {name}" for name, count in by.items())
    say(f"annotate: {sum(by.values())} of {total} training steps have a thought ({shares or 'none'})")
    return dict(counts)


def _episodes(datasets: tuple[Path, ...]) -> Iterator[list[_Variants]]:
    unused = left_out(*datasets)
    rows = chain.from_iterable(read_table(dataset, "train") for dataset in datasets)
    for steps in grouped(rows, key=lambda step: step.episode_id):
        episode = [step for step in steps if step.is_recorded]
        by_index: dict[int, list[Step]] = defaultdict(list)
        for step in steps:
            by_index[step.index].append(step)
        yield [_Variants(by_index[own.index], episode) for own in episode if own.id not in unused]


def _offline(settings: Annotate, write: Template, episode: list[_Variants]) -> Written:
    records: list[Record] = []
    counts: Counter[str] = Counter()
    for variants in episode:
        first, may_keep_own = variants.steps[0], settings.annotator == "source" and len(variants.steps) == 1
        own = _checked(first, "source", first.thought, counts) if may_keep_own else []
        records += own or _from_template(variants, write, counts)
    return records, counts


def _from_template(variants: _Variants, write: Template, counts: Counter[str]) -> list[Record]:
    thoughts = ((step, write(step, variants.episode)) for step in variants.steps)
    return [record for step, thought in thoughts for record in _checked(step, "template", thought, counts)]


def _checked(step: Step, annotator: str, thought: str | None, counts: Counter[str]) -> list[Record]:
    if reason := fault(thought, step):
        counts[f"refused/{annotator}/{reason}"] += 1
        return []
    return [{"id": step.id, "annotator": annotator, "thought": thought or ""}]


def _taught(teacher: TeacherAnnotator, write: Template, variants: _Variants) -> Written:
    counts: Counter[str] = Counter()
    credit = {"annotator": "teacher", "labelled": "model-labelled", "model": teacher.settings.model or ""}
    records = []
    for step in variants.steps:
        with located(f"at step {step.id}"):
            thought = teacher.thought(step, variants.steps[0], counts)
        if not thought:
            counts["fell_back"] += len(variants.steps)
            return _from_template(variants, write, counts), counts
        records.append({"id": step.id, **credit, "thought": thought})
    return records, counts
