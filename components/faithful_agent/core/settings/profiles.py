"""Profiles are overlays on the default parameters. A value that differs from its profile's is the user's edit."""

import io
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from faithful_agent.core.errors import InputError, located
from faithful_agent.core.settings.params import Params, read_yaml, validate_params
from faithful_agent.core.settings.section import Section

_DEFAULT = Params().profile


def switch_profile(params_file: Path, profiles: Path, name: str, keep_edits: bool = True) -> tuple[str, list[str]]:
    """The text of `params_file` under another profile, comments intact, and a line for each edit that it keeps."""
    document = read_yaml(params_file)
    with located(params_file):
        params = validate_params(document)
    new = _profile(profiles, name)
    current = dict(_leaves(params))
    old = _profile(profiles, params.profile) if keep_edits else current

    kept = []
    for path in current | new:
        value, before, wanted = (each.get(path, 0) for each in (current, old, new))  # only a trap's rate can be unnamed
        if value not in (before, wanted):
            kept.append(f"{'.'.join(path)}: {value!r} (the {name} profile has {wanted!r})")
        elif value != wanted:
            reduce(lambda section, key: section.setdefault(key, {}), path[:-1], document)[path[-1]] = wanted

    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 120
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, text)
    return text.getvalue(), kept


def _profile(profiles: Path, name: str) -> dict[tuple[str, ...], Any]:
    files = {file.stem: file for file in sorted(profiles.glob("*.yaml"))}
    if name != _DEFAULT and name not in files:
        raise InputError(f"there is no profile {name!r} in {profiles}; choose from {', '.join([_DEFAULT, *files])}")
    overlay = read_yaml(files[name]) if name in files else {}
    with located(files.get(name)):
        return dict(_leaves(validate_params({**overlay, "profile": name})))


def _leaves(section: Section, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A list, or a mapping whose keys are the user's, is one value."""
    dumped = section.model_dump(by_alias=True)
    for (_, value), (key, plain) in zip(section, dumped.items(), strict=True):
        if isinstance(value, Section):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), plain
