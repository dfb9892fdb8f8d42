"""The variants of an ablation: a name, settings of the `rft` section, or both, as in `grpo,steps=60,kl_weight=0`.

Numbers with slashes between them, as in `learning_rate=2e-5/6e-5`, are alternatives, of which validation chooses one.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from itertools import product

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.settings.params import Params, load_params, read_yaml, validate_params
from faithful_agent.core.settings.rft import CONTINUED_SFT, Rft
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import head

Changes = dict[str, object]  # by dotted key of the `rft` section
Choices = dict[str, Changes]  # a variant's alternatives, by a name that suits git and a file

_RIVALS = ("grpo", "dr_grpo", "ngrpo", "sign", "dapo", "gspo", "reinforce_pp", CONTINUED_SFT)
_GUAE: Changes = {"preset": "guae", "guae.anchors": True, "guae.tempering": True}
VARIANTS: dict[str, Changes] = {
    "guae": _GUAE,
    **{preset: {"preset": preset} for preset in _RIVALS},
    "guae_no_anchors": _GUAE | {"guae.anchors": False},
    "guae_no_tempering": _GUAE | {"guae.tempering": False},
    "guae_no_consistency": _GUAE | {"match_weight": 1.0},
    "grpo_no_consistency": {"preset": "grpo", "match_weight": 1.0},
}
_COMMA = re.compile(r",(?![^\[{]*[\]}])")  # one outside a list
_NUMBERS = re.compile(r"(?<==)(\s*[\d.][\d.eE+-]*(?:\s*/\s*[\d.][\d.eE+-]*)+\s*)(?=,|$)")
_LONGEST_NAME = 100


def read_variants(given: Sequence[str] | None) -> list[Choices]:
    """Each is tried on the workspace's parameters, so none fails hours later."""
    load_params(paths.PARAMS)  # which loads the plug-ins
    known = {name: Changes(preset=name) for name in plugins.names("estimator")} | VARIANTS
    variants, taken = [], Choices()
    for text in given or VARIANTS:
        choices = Choices()
        with located(f"variant {text!r}"):
            for each in _alternatives(text):
                name, changes = _name(each), _changes(each, known)
                _validate(changes)
                if taken.setdefault(name, changes) != changes:
                    raise InputError(f"it would share the name {name} with another; spell one of them differently")
                choices[name] = changes
        variants.append(choices)
    if not head():
        raise InputError("DVC's experiments need a commit to start from; run `git commit` here first")
    return variants


def in_section(changes: Changes) -> Changes:
    return {f"rft.{key}": value for key, value in changes.items()}


def _alternatives(text: str) -> list[str]:
    pieces = [piece.split("/") if at % 2 else [piece] for at, piece in enumerate(_NUMBERS.split(text))]
    return ["".join(chosen) for chosen in product(*pieces)]


def _changes(text: str, known: Mapping[str, Changes]) -> Changes:
    parts = [part.strip() for part in _COMMA.split(text)]
    name = None if "=" in parts[0] else parts.pop(0)
    if name is not None and name not in known:
        nearest = get_close_matches(name.lower(), known, n=1)
        hint = f"did you mean {nearest[0]!r}? Choose" if nearest else "choose"
        raise InputError(f"unknown variant; {hint} from {', '.join(known)}, or give key=value")
    return (known[name] if name else {}) | dict(map(_setting, parts))


def _setting(part: str) -> tuple[str, object]:
    key, _, text = (each.strip() for each in part.partition("="))
    key, section = key.removeprefix("rft."), key.partition(".")[0]
    if not key or not text:
        raise InputError(f"{part!r} is no key=value")
    if section != "rft" and section not in Rft.model_fields and section in Params().model_dump(by_alias=True):
        raise InputError("all variants start from one SFT checkpoint, so only keys of the `rft` section can vary")
    if key == "seed":
        raise InputError("--seeds sets the seeds")
    try:
        value = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError):
        raise InputError(f"{text!r} is no value as params.yaml would have it") from None
    if isinstance(value, dict):
        raise InputError(f"set each key of {key} by itself, as {key}.KEY=VALUE")
    return key, value


def _validate(changes: Changes) -> None:
    document = read_yaml(paths.PARAMS)
    try:
        for key, value in in_section(changes).items():
            *sections, name = key.split(".")
            reduce(lambda section, part: section.setdefault(part, {}), sections, document)[name] = value
    except (AttributeError, TypeError):
        raise InputError("one of its keys has a dot after a setting that holds no keys") from None
    validate_params(document)


def _name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.=,+-]|\.(?=\.)", "_", "".join(text.split()))
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
