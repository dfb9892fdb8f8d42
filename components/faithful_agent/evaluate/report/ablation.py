"""An ablation's tables: the paper's, in Markdown, CSV and LaTeX; further figures; and paired differences."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from faithful_agent.core.store.files import new_folder, write_table
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.comparison import Pairing
from faithful_agent.evaluate.report.ablation_plots import write_plots
from faithful_agent.evaluate.report.ablation_runs import (
    ALL,
    FURTHER,
    PAPER,
    Run,
    Trial,
    by_variant,
    mean_and_spread,
    percents,
)
from faithful_agent.evaluate.report.terms import table, with_interval
from faithful_agent.evaluate.results import Results

_PAIRED = {name: (PAPER | FURTHER)[name] for name in ("trap_sr", "paired_sr", "held_back", "general_sr")}
_CAVEAT = (
    "In %, the mean and the standard deviation over seeds. All runs start from one SFT checkpoint and meet one test "
    "set, so the spread is that of RFT alone. Choose a recipe by its validation score; the rest are test figures."
)
_IN_MARKDOWN = str.maketrans({each: f"\\{each}" for each in "\\|*`<["})
_IN_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def write_ablation(folder: Path, runs: Sequence[Run], test: Results, trials: Sequence[Trial] = ()) -> str:
    """The runs without a seed come first, and end with the SFT model. `test` holds the steps that all answered."""
    start, trained = [run for run in runs if run.seed is None][-1], [run for run in runs if run.seed is not None]
    parts = [*_paper_tables(runs), _further_table(runs), _CAVEAT, *_notes(start, trained), *_choices(trials)]
    if trained:
        parts += [*_over_seeds(trained), *_differences(start, trained, test)]
    text = "\n\n".join(parts) + "\n"
    with new_folder(folder) as scratch:
        (scratch / "table.md").write_text(text, encoding="utf-8")
        (scratch / "table.tex").write_text(_latex(runs), encoding="utf-8")
        write_table(scratch / "table.csv", list(_records(runs)))
        write_table(scratch / "runs.csv", [_record(run) for run in runs])
        write_plots(scratch, runs)
        for run in trained:
            file = scratch / paths.ABLATION_ANSWERS.name / f"{run.name}.jsonl"
            write_predictions(file, Predictions(None, run.answers, {}, []))
    return text


# The paper's table.


def _rows(runs: Sequence[Run], source: str) -> Iterator[list[str]]:
    for variant, own in by_variant(runs).items():
        yield [variant, str(len(own)), *(_cell(percents(own, measure, source)) for measure in PAPER)]


def _paper_tables(runs: Sequence[Run]) -> Iterator[str]:
    for source in runs[0].scores:
        yield table([source.translate(_IN_MARKDOWN), "runs", *PAPER.values()], _rows(runs, source))


def _latex(runs: Sequence[Run]) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}. In percent: the mean and the standard deviation over seeds.",
        r"\begin{tabular}{lrcccccc}",
        r"\toprule",
        r" & & \multicolumn{3}{c}{General} & \multicolumn{3}{c}{Trap} \\",
        r"\cmidrule(lr){3-5} \cmidrule(lr){6-8}",
        r"Model & Runs & Type & Grounding & SR & Type & Grounding & SR \\",
    ]
    for source in runs[0].scores:
        lines.append(r"\midrule")
        if len(runs[0].scores) > 1:
            lines.append(rf"\multicolumn{{8}}{{l}}{{\emph{{{source.translate(_IN_LATEX)}}}}} \\")
        lines += [" & ".join(cell.translate(_IN_LATEX) for cell in row) + r" \\" for row in _rows(runs, source)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _records(runs: Sequence[Run]) -> Iterator[dict[str, object]]:
    """In shares, as runs.csv and metrics.json are."""
    for source in runs[0].scores:
        for variant, own in by_variant(runs).items():
            record: dict[str, object] = {"source": source, "variant": variant, "runs": len(own)}
            for measure in PAPER:
                shares = [score for run in own if (score := run.score(measure, source)) is not None]
                record[measure], record[f"{measure}_std"] = mean_and_spread(shares) if shares else (None, None)
            yield record


def _cell(values: Sequence[float], sign: str = "") -> str:
    if not values:
        return "-"
    mean, spread = mean_and_spread(values)
    return f"{mean:{sign}.1f}" if spread is None else f"{mean:{sign}.1f} ± {spread:.1f}"


# What the paper's table leaves out.


def _record(run: Run) -> dict[str, object]:
    record: dict[str, object] = {"variant": run.variant, "seed": run.seed}
    record |= {measure: run.score(measure) for measure in (*PAPER, *FURTHER)}
    if run.trained:
        record["kept_sft"] = None if run.seed is None else not run.trained.kept_step
        record |= {"kept_step": run.trained.kept_step, "seconds": run.trained.seconds}
    return record


def _further_table(runs: Sequence[Run]) -> str:
    measured = [measure for measure in FURTHER if percents(runs, measure)]

    def row(variant: str, own: Sequence[Run]) -> list[str]:
        seconds = [run.trained.seconds for run in own if run.trained]
        return [variant, *(_cell(percents(own, measure)) for measure in measured), _cell(seconds)]

    headings = [ALL, *map(FURTHER.__getitem__, measured), "training seconds"]
    return table(headings, (row(*each) for each in by_variant(runs).items()))


def _notes(start: Run, trained: Sequence[Run]) -> Iterator[str]:
    if unchanged := [run.name for run in trained if run.trained and not run.trained.kept_step]:
        yield f"These kept the SFT model, and have its figures: {'; '.join(unchanged)}."
    if worse := [run.name for run in trained if (run.score("validation") or 0) < (start.score("validation") or 0)]:
        yield f"These trail the SFT model on validation, so a pipeline run would not keep them: {'; '.join(worse)}."


def _choices(trials: Sequence[Trial]) -> Iterator[str]:
    if trials:
        rows = ([each.variant, f"{100 * each.validation:.1f}", "chosen" if each.is_chosen else ""] for each in trials)
        yield table(["Tried with seed 0", "Validation", ""], rows)


def _over_seeds(trained: Sequence[Run]) -> Iterator[str]:
    """Runs of one seed meet the same draws, so their difference varies less than either."""
    (first, theirs), *others = by_variant(trained).items()

    def cell(own: Sequence[Run], measure: str) -> str:
        pairs = [(a.score(measure), b.score(measure)) for a in theirs for b in own if a.seed == b.seed]
        return _cell([100 * (b - a) for a, b in pairs if a is not None and b is not None], "+")

    if others and len(theirs) > 1:
        rows = ([variant, *(cell(own, measure) for measure in _PAIRED)] for variant, own in others)
        yield table([f"Less {first}, seed by seed", *_PAIRED.values()], rows)


def _differences(start: Run, trained: Sequence[Run], test: Results) -> list[str]:
    """Each run against its start, and against the first variant's run of its seed."""
    firsts = {run.seed: run for run in reversed(trained)}
    pairs = [(start, run) for run in trained]
    pairs += [(firsts[run.seed], run) for run in trained if run is not firsts[run.seed]]

    def row(a: Run, b: Run) -> list[str]:
        paired = Pairing.of(test, a.answers, b.answers)
        cells = [with_interval(change.difference if (change := paired.changes.get(n)) else None) for n in _PAIRED]
        return [b.name, a.name, *cells, str(len(paired.mended)), str(len(paired.broken))]

    return [
        table(["Run", "against", *_PAIRED.values(), "mended", "broken"], (row(*pair) for pair in pairs)),
        "In points, step by step, with the 95% interval; one that holds 0 may be chance. "
        f"`faithful-agent compare .:sft .:{trained[0].name}` shows the steps.",
    ]
