"""A params.yaml from an earlier release goes on meaning what it meant."""

from copy import deepcopy
from typing import Any

_FIRST_FAMILIES = {"occlusion", "removal", "goal_shift", "dead_end", "relabel", "dialog", "loading", "moved"}
_FIRST_RFT_KEYS = {"preset", "resamples", "steps", "batch_size", "rollouts", "temperature", "kl_weight", "match_weight"}
_PLAIN_RFT: dict[str, Any] = {"uniform_share": 1, "fresh_traps": [], "recovery_share": 0, "min_gain": None}
_EARLIER_DEMO = {"type": "demo", "train_phones": 30, "validation_phones": 5, "setbacks": False}
_EARLIER_RATES = {"goal_shift": 0.55, "dead_end": 0}
_EARLIER_SECTIONS: dict[str, dict[str, Any]] = {
    "ingest": {"sources": ["demo"]},
    "perturb": {"held_out": ["relabel", "dialog", "loading", "moved"], "control_rate": 0.6, "rates": {}},
    "sft": {"epochs": 1},
    "rft": {**_PLAIN_RFT, "validations": 2},
    "predict": {"batch_size": 96},
}


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """One that spells out just the first eight families is older than `absent`, which then stays off.

    A family that came on unasked could leave its test split too small for the gate. And `paper` has always had one
    right answer, whether or not its file says so. Likewise an `rft` that is spelt out without a word on what it
    trains on draws the stored steps uniformly.
    """
    is_paper = document.get("profile") == "paper"
    document = _with_earlier_defaults(document) if is_paper or is_before_setbacks(document) else deepcopy(document)
    ingest, perturb, rft = (_section(document, name) for name in ("ingest", "perturb", "rft"))
    rates = _rates(document)
    if is_paper:
        ingest.setdefault("recoveries", False)
        perturb.setdefault("recoveries", False)
    if is_paper or rates.keys() >= _FIRST_FAMILIES:
        rates.setdefault("absent", 0)
    if rft.keys() >= _FIRST_RFT_KEYS:
        _fill(rft, _PLAIN_RFT)
    return document


def is_before_setbacks(document: dict[str, Any]) -> bool:
    """`error_page` came with the demo phone's setbacks, and with other defaults for the traps."""
    return _rates(document).keys() >= _FIRST_FAMILIES and "error_page" not in _rates(document)


def for_earlier_workspace(overlay: dict[str, Any]) -> dict[str, Any]:
    """A newer profile may give `error_page` a rate. That workspace does not hold it out, and would train on it."""
    overlay = _with_earlier_defaults(overlay)
    _rates(overlay).pop("error_page", None)
    return overlay


def _with_earlier_defaults(document: dict[str, Any]) -> dict[str, Any]:
    """A copy in which what it leaves unsaid is as it was before the setbacks."""
    document = deepcopy(document)
    for name, defaults in _EARLIER_SECTIONS.items():
        document.setdefault(name, {})
        _fill(_section(document, name), defaults)
    _fill(_rates(document), _EARLIER_RATES)
    sources = listed if isinstance(listed := _section(document, "ingest").get("sources"), list) else []
    for at, source in enumerate(sources):
        if source == "demo":
            sources[at] = dict(_EARLIER_DEMO)
        elif isinstance(source, dict) and source.get("type") == "demo":
            _fill(source, _EARLIER_DEMO)
    return document


def _fill(section: dict[str, Any], defaults: dict[str, Any]) -> None:
    for key, value in deepcopy(defaults).items():
        section.setdefault(key, value)


def _rates(document: dict[str, Any]) -> dict[str, Any]:
    return _section(_section(document, "perturb"), "rates")


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    return section if isinstance(section := document.get(name), dict) else {}
