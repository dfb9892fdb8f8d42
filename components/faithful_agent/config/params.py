"""params.yaml as a whole."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from faithful_agent.config.annotate import Annotate
from faithful_agent.config.evaluate import Evaluate
from faithful_agent.config.ingest import Ingest
from faithful_agent.config.model import Model
from faithful_agent.config.perturb import Perturb
from faithful_agent.config.predict import Predict
from faithful_agent.config.promote import Promote
from faithful_agent.config.register import Register
from faithful_agent.config.retrain import Retrain
from faithful_agent.config.rft import Rft
from faithful_agent.config.runtime import Runtime
from faithful_agent.config.section import Section
from faithful_agent.config.sft import Sft
from faithful_agent.domain.errors import InputError, located


class Params(Section):
    """The defaults are the laptop profile."""

    profile: str = "laptop"
    model: Model = Model()
    ingest: Ingest = Ingest()
    perturb: Perturb = Perturb()
    annotate: Annotate = Annotate()
    sft: Sft = Sft()
    rft: Rft = Rft()
    predict: Predict = Predict()
    evaluate: Evaluate = Evaluate()
    # pydantic's metaclass owns the name `register`.
    registration: Register = Field(default=Register(), alias="register")
    retrain: Retrain = Retrain()
    promote: Promote = Promote()
    runtime: Runtime = Runtime()

    def tracked(self) -> dict[str, Any]:
        """The sections that stages depend on."""
        return self.model_dump(by_alias=True, exclude={"profile", "retrain", "promote", "runtime"})


def read_yaml(path: Path) -> Any:
    """A YAML mapping with its comments, read with the parser that DVC uses."""
    try:
        document = YAML().load(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"{path} is missing; run this in a workspace, or make one with `faithful-agent init`"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it with that encoding") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a mapping of sections")
    return document


def validate_params(document: Any) -> Params:
    try:
        return Params.model_validate(document)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise InputError("\n  ".join(problems)) from None


def load_params(path: Path) -> Params:
    document = read_yaml(path)
    with located(path):
        params = validate_params(document)
        if missing := [name for name in params.tracked() if name not in document]:
            raise InputError(f"DVC tracks the section {missing[0]!r}; add it (`{missing[0]}: {{}}` keeps the defaults)")
    return params


def ambient_params(path: Path) -> Params:
    """For commands that work anywhere: the workspace's parameters inside one, the defaults outside."""
    is_ours = path.exists() and "ingest" in read_yaml(path)
    return load_params(path) if is_ours else Params()
