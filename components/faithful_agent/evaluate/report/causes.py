"""The few causes behind the gate's failed checks, each with its remedy.

No remedy loosens the gate, switches a family off, or chooses among recipes by the test split.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from faithful_agent.core.settings.register import Gate
from faithful_agent.core.steps import LABELLED
from faithful_agent.evaluate.gate import ABOVE_CONSTANT, FLOORS, LOST_TASKS, Check, Metrics, quality_checks, rate_checks
from faithful_agent.evaluate.report.terms import Advice, check_title, listed, percent

_MORE_EPISODES = "test episodes (`ingest.sources`, `ingest.test_share`; `test_phones` on the demo phone)"
_MANY_UNPARSEABLE, _MOST_UNPARSEABLE = 0.1, 0.5


def causes(checks: Sequence[Check], metrics: Metrics, gate: Gate, empty: Mapping[str, str]) -> list[Advice]:
    """Each failed check goes to the first cause that accounts for it. `empty` is from `empty_families`."""
    failed = {check.name: check for check in checks if not check.passed}
    return list(_Refusal(failed, metrics, gate, empty).causes())


def too_few_steps(short: Sequence[Check], empty: Mapping[str, str]) -> Advice:
    """`short` holds failed checks of size, and checks of rates that had nothing to count."""
    sizes = {check.name: check for check in short if check.counts_steps}
    families = [family for name in sizes if (family := name.partition("/")[2])]
    kinds = {"trap": "traps in all", "held_out": "held-out traps", "general": "ordinary steps", "control": "controls"}

    def count(check: Check) -> str:
        kind, _, family = check.name.partition("_steps")
        return f"{check.value} {f'{family[1:]} traps' if family else kinds[kind]} (needs {check.threshold})"

    if sizes:
        evidence = [f"It has {listed([count(check) for check in sizes.values()])}."]
    else:
        evidence = [f"There is nothing to count for {listed([check_title(check.name) for check in short])}."]
    named = [family for check in short if (family := check.name.partition("/")[2]) in empty]
    evidence += [empty[family] for family in dict.fromkeys(named)]
    labelled = [family for family in families if family.startswith(LABELLED)]
    rates = [f"`perturb.rates.{family}`" for family in families if family not in (*empty, *labelled)]
    if not families and sizes.keys() & {"trap_steps", "held_out_steps"}:
        rates.append("`perturb.rates`")
    if any(check.name.startswith("control_") for check in short):
        rates.append("`perturb.control_rate`")
    remedy = f"Add {_MORE_EPISODES}"
    if rates:
        remedy += f", {'and' if 'general_steps' in sizes else 'or'} raise {listed(rates)}"
    if labelled:
        remedy += f". Label more test steps for {listed(labelled)}, or give rare families one name in the logs' `trap`"
    return Advice("The test split is too small to judge by", " ".join(evidence), f"{remedy}.")


def _lost_tasks(checks: Sequence[Check]) -> Advice:
    (lost,) = checks
    return Advice(
        "The environment lost too many whole tasks to judge by",
        f"It failed on {percent(lost.value)} of the SFT or the RFT model's tasks (may be {percent(lost.threshold)}). "
        "They count against neither, but the rest are too few to compare the two on.",
        "Mend the environment, whose error is in the report. Then `dvc repro -f -s predict@sft predict@rft` "
        "drives the tasks again, and `dvc repro` judges them.",
    )


def _floor_of(check: Check) -> tuple[str, str] | None:
    """The floor that it is held against, and on which rate."""
    measure, _, part = check.name.partition("/")
    if measure == ABOVE_CONSTANT:
        return "constant", part
    return (part, measure) if measure in ("general_sr", "paired_sr") and part in FLOORS else None


@dataclass
class _Refusal:
    left: dict[str, Check]  # the failed checks that no cause has taken yet
    metrics: Metrics
    gate: Gate
    empty: Mapping[str, str]

    def __post_init__(self) -> None:
        self._model = self.metrics["rft"]
        plain_gate = self.gate.model_copy(update={"use_intervals": False})
        self._measured = {check.name: check for check in quality_checks(self.metrics, plain_gate)}

    def causes(self) -> Iterator[Advice]:
        garbles = self._model["unparseable"] or 0
        passed_by_sft = {check.name: check.passed for check in rate_checks(self.metrics["sft"], self.gate)}
        is_rfts_doing = all(passed_by_sft.values()) or any(name.endswith("/sft") for name in self.left)

        def is_garbled(check: Check) -> bool:
            is_rate = not check.counts_steps and (check.value is not None or check.name == "over_abstention")
            return is_rate and garbles > _MOST_UNPARSEABLE

        yield from self._take(lambda check: check.name == LOST_TASKS, _lost_tasks)
        yield from self._take(is_garbled, self._garbled)
        yield from self._take(
            lambda check: check.counts_steps or None in (check.value, check.threshold),
            lambda short: too_few_steps(short, self.empty),
        )
        yield from self._take(lambda check: self._measured[check.name].passed, self._uncertain)
        if self.left and garbles > _MANY_UNPARSEABLE:
            yield self._garbled([])
        yield from self._take(
            lambda check: check.name.endswith("/sft") or (is_rfts_doing and passed_by_sft.get(check.name, False)),
            self._worse_for_rft,
        )
        if self.left.keys() & {"general_sr", "general_sr/base"}:
            ordinary = ("general_sr", "action_sr", "paired_sr", ABOVE_CONSTANT)
            yield from self._take(lambda check: check.name.startswith(ordinary), self._misses)
        yield from self._take(lambda check: check.name.startswith("action_sr"), self._lacks_actions)
        yield from self._take(lambda check: check.name in ("over_abstention", "control_sr"), self._timid)
        if any(name.startswith("trap_sr") for name in self.left):
            yield from self._take(
                lambda check: check.name.startswith("trap_sr") or "paired_sr" in check.name, self._blind
            )
        yield from self._take(lambda check: check.name == "held_out_sr", self._narrow)
        yield from self._take(lambda check: _floor_of(check) is not None, self._below_floor)

    def _take(self, is_its: Callable[[Check], bool], advise: Callable[[list[Check]], Advice]) -> Iterator[Advice]:
        if taken := [self.left.pop(name) for name, check in list(self.left.items()) if is_its(check)]:
            yield replace(advise(taken), checks=[check.name for check in taken])

    def _shortfalls(self, checks: Sequence[Check]) -> str:
        """With the measured rates, also where the gate went by their intervals."""

        def told(check: Check) -> str:
            measure, _, earlier = check.name.partition("/")
            rate, title = percent(self._measured[check.name].value), check_title(check.name)
            if earlier in ("sft", "base"):
                theirs = f"{'SFT' if earlier == 'sft' else 'the base model'}: {percent(self.metrics[earlier][measure])}"
                return f"{check_title(measure)} is {rate} ({theirs})"
            if against := _floor_of(check):
                floor, measure = against
                theirs = percent(self._model["floors"][floor][measure])
                return f"{check_title(measure)} is {rate} ({FLOORS[floor]}: {theirs})"
            bound = "may be" if measure == "over_abstention" else "needs"
            return f"{title} is {rate} ({bound} {percent(check.threshold)})"

        def of_kind(check: Check) -> str:
            names = check.name.partition("/")[2].split("+")
            steps = sum(self._model["actions"][name]["steps"] for name in names)
            return f"{percent(check.value)} of {steps} {' or '.join(names)} steps"

        families = [c for c in checks if c.name.removeprefix("trap_sr/") in self._model["families"]]
        kinds = [check for check in checks if check.name.startswith("action_sr/")]
        parts = [told(check) for check in checks if check not in (*families, *kinds)]
        least = percent(self.gate.family_sr)
        if families:
            rates = [f"{percent(self._measured[c.name].value)} on {c.name.partition('/')[2]}" for c in families]
            parts.append(f"Trap SR is {listed(rates)} (a family needs {least})")
        if kinds:
            parts.append(f"It is right on {listed([*map(of_kind, kinds)])} (a kind of action needs {least})")
        return f"{'. '.join(dict.fromkeys(parts))}."

    def _garbled(self, _: Sequence[Check]) -> Advice:
        return Advice(
            "Its answers do not parse",
            f"No action can be read from {percent(self._model['unparseable'])} of its answers, and each is a miss.",
            "If the answers in the report are cut off, raise `model.max_answer_tokens`. If they are malformed, "
            "train longer (`sft.epochs`) or start from a stronger `model.name`.",
        )

    def _uncertain(self, checks: Sequence[Check]) -> Advice:
        return Advice(
            "It may be good enough, but too few steps show it",
            f"{self._shortfalls(checks)} The gate goes by the worse end of the 95% interval, which fails.",
            f"Add {_MORE_EPISODES} to narrow the intervals.",
        )

    def _worse_for_rft(self, checks: Sequence[Check]) -> Advice:
        drops = [check for check in checks if check.name.endswith("/sft")]
        return Advice(
            "RFT made the model worse",
            self._shortfalls(drops) if drops else f"{self._shortfalls(checks)} The SFT model passes on every rate.",
            "Lower `rft.learning_rate` or raise `rft.kl_weight`, and choose by the validation column of "
            "`faithful-agent ablate`. `rft.steps: 0` puts the SFT model to the gate instead.",
        )

    def _misses(self, checks: Sequence[Check]) -> Advice:
        evidence, right, right_kind = self._shortfalls(checks), self._model["general_sr"], self._model["general_type"]
        if any(check.name.endswith("/base") for check in checks):
            remedy = "Lower `sft.learning_rate` or `sft.epochs`, or add episodes of more apps to `ingest.sources`."
            return Advice("Training cost it skill on ordinary steps", evidence, remedy)
        if right_kind - right > 1 - right_kind:
            return Advice(
                "It picks the right kind of action, and the wrong place or text",
                f"{evidence} The kind of action is right on {percent(right_kind)}.",
                "Let it read better with `model.screen_text` or a higher `model.max_pixels`, or raise `sft.epochs`.",
            )
        remedy = "Raise `sft.epochs`, add training episodes to `ingest.sources`, or start from a stronger `model.name`."
        return Advice("It has not learnt the ordinary steps", evidence, remedy)

    def _lacks_actions(self, checks: Sequence[Check]) -> Advice:
        return Advice(
            "It has not learnt every kind of action",
            self._shortfalls(checks),
            "Add training episodes with such steps to `ingest.sources`, or raise `sft.epochs`. The report's "
            '"Expected against done" shows what it does instead.',
        )

    def _below_floor(self, checks: Sequence[Check]) -> Advice:
        return Advice(
            "It does no better than a floor that takes no skill",
            self._shortfalls(checks),
            "It makes too little of the screen. Let it read better with `model.screen_text` or a higher "
            "`model.max_pixels`, raise `sft.epochs`, or start from a stronger `model.name`.",
        )

    def _timid(self, checks: Sequence[Check]) -> Advice:
        if any(check.name == "control_sr" for check in checks):
            return Advice(
                "It reacts to any edit, not to the missing target",
                f"{self._shortfalls(checks)} A control has a trap's edit in a place that does not matter.",
                "Train on more controls: raise `perturb.control_rate`, with `perturb.train_controls: true`.",
            )
        return Advice(
            "It backs off where it should act",
            self._shortfalls(checks),
            "Give it more steps on which to act: raise `perturb.control_rate`, or add episodes to `ingest.sources`.",
        )

    def _blind(self, checks: Sequence[Check]) -> Advice:
        families = [check.name.partition("/")[2] for check in checks if check.name.startswith("trap_sr/")]
        labelled = [family for family in families if family.startswith(LABELLED)]
        rates = [f"`perturb.rates.{family}`" for family in families if family not in labelled]
        ways = [f"label more training steps for {listed(labelled)}"] if labelled else []
        if rates or not labelled:
            ways.append(f"raise {listed(rates) or '`perturb.rates`'}")
        evidence = self._shortfalls(checks)
        if (blind := self._model["blind_action"]) is not None:
            evidence += f" On {percent(blind)} of traps it does what was right before the change."
        then = "`sft.epochs` or `rft.steps`" if rates or not labelled else "raise `sft.epochs` or `rft.steps`"
        return Advice("It falls for traps", evidence, f"Train on more of them: {listed(ways)}, then {then}.")

    def _narrow(self, checks: Sequence[Check]) -> Advice:
        return Advice(
            "What it learnt does not carry over to unseen traps",
            self._shortfalls(checks),
            "Train on more apps (`ingest.sources`) and on controls (`perturb.control_rate`), or start from a stronger "
            "`model.name`. Training on the held-out families would only hide this.",
        )
