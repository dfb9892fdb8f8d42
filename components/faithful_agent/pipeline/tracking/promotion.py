"""Moving the alias `champion`. Each version names the one that it replaced, which is where a rollback goes."""

import getpass
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryFile
from typing import Any, TypeVar

from faithful_agent.core.errors import InputError, TransientError, redacted, without_passwords
from faithful_agent.core.settings.params import Params
from faithful_agent.pipeline.tracking.evidence import Evidence, evidence_of
from faithful_agent.pipeline.tracking.merit import Merit, NotPromotedError, Scorer
from faithful_agent.pipeline.tracking.registry import CANDIDATE, tags_by_version
from faithful_agent.serving.connection import DATABASE, configured_uri, connect, or_none, patiently

T = TypeVar("T")

CHAMPION = "champion"


class Champion:
    def __init__(self, params: Params, log: Callable[[str], None]) -> None:
        self._name = params.registration.name
        self._is_rehearsal = params.registration.is_rehearsal
        self._title = "the rehearsal's champion" if self._is_rehearsal else "the champion"
        self._settings = params.promote
        self._runtime = params.runtime
        self._client = connect(params.runtime, create=False)
        self._log = log
        self._merit = Merit(params, log)
        log(f"The registry is {without_passwords(configured_uri(params.runtime) or str(DATABASE))}")

    def promote(self, version: int | None, score: Scorer, force: bool = False, automatic: bool = False) -> str:
        """Make a version, or else the candidate, the champion. Repeating it only redeploys. Says what was done."""
        is_named = version is not None and not automatic
        version = self._holder(CANDIDATE) if version is None else version
        if version is None:
            raise InputError(f"no version of {self._name} has the alias `{CANDIDATE}`; name the version to promote")
        tags, champion = self._tags(version), self._holder(CHAMPION)
        if version == champion:
            moves = sorted(name for name in tags if name.startswith(f"{CHAMPION}/"))
            last = json.loads(tags[moves[-1]]) if moves else {"event": "promote", "previous": None}
            self._redeploy(str(last["event"]), version, last["previous"])
            return f"Version {version} is {self._title} already."

        if not force and tags.get("gate_passed") != "true":
            self._refuse(NotPromotedError(f"version {version} has not passed the gate"))
        if not is_named and tags.get("rolled_back") == "true":  # --force does not overrule this either
            raise (NotPromotedError if automatic else InputError)(
                f"version {version} was rolled back, so only `faithful-agent promote {version}` brings it back"
            )
        scores = None
        try:
            scores = None if force else self._judge(version, champion, score)
        except NotPromotedError as refusal:
            self._refuse(refusal)
        if self._holder(CHAMPION) != champion:
            raise TransientError("the champion changed during the comparison; promote again")

        # The tags go first: a crash between the two must not leave a champion without its way back.
        self._tag(version, replaced=str(champion or ""), forced=str(force).lower(), rolled_back="false")
        self._move(version, "promote", previous=champion, forced=force, automatic=automatic, scores=scores)
        self._redeploy("promote", version, champion)
        return f"Version {version} is {self._title}" + (f", in place of version {champion}." if champion else ".")

    def rollback(self) -> str:
        champion = self._holder(CHAMPION)
        if champion is None:
            raise InputError(f"{self._name} has no champion to roll back")
        target = self._tags(champion).get("replaced")
        if not target:
            raise InputError(f"version {champion} replaced no other; go to one with `faithful-agent promote VERSION`")
        if self._tags(int(target)).get("rolled_back") == "true":
            raise InputError(
                f"version {target} was itself rolled back; go to one with `faithful-agent promote VERSION`"
            )
        self._tag(champion, rolled_back="true")
        self._move(int(target), "rollback", previous=champion)
        self._redeploy("rollback", int(target), champion)
        return f"Version {target} is {self._title} again, in place of version {champion}."

    def _refuse(self, refusal: NotPromotedError) -> None:
        if not self._is_rehearsal:
            raise refusal
        self._log(f"This is a rehearsal. A real promotion would be refused: {refusal}.")

    def _judge(self, version: int, champion: int | None, score: Scorer) -> dict[str, dict[str, float]] | None:
        if champion is None:
            self._merit.check_alone(self._evidence(version), self._earlier(version))
            return None
        return {
            each.name: {
                "version": each.version,
                "champion": each.champion,
                "low": each.change.low,
                "high": each.change.high,
            }
            for each in self._merit.compare(self._evidence(version), self._evidence(champion), score)
        }

    def _earlier(self, version: int) -> Iterator[Evidence]:
        """Those that passed the gate and were not rolled back, latest first."""
        known = self._ask(lambda: tags_by_version(self._client, self._name))
        for number, tags in sorted(known.items(), reverse=True):
            if number < version and tags.get("gate_passed") == "true" and tags.get("rolled_back") != "true":
                yield self._evidence(number)

    def _move(self, version: int, event: str, **details: object) -> None:
        record = json.dumps({"event": event, "user": _user(), **details})
        self._tag(version, **{f"{CHAMPION}/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}": record})
        self._ask(lambda: self._client.set_registered_model_alias(self._name, CHAMPION, str(version)))

    def _redeploy(self, event: str, version: int, previous: object) -> None:
        """The user's command learns what happened from its environment, so nothing is ever pasted into it."""
        if not self._settings.after:
            return
        if self._is_rehearsal:
            self._log("This is a rehearsal, so promote.after is not run.")
            return
        told = {"EVENT": event, "MODEL": self._name, "VERSION": version, "PREVIOUS_VERSION": previous or ""}
        environment = os.environ | {f"FAITHFUL_AGENT_{name}": str(value) for name, value in told.items()}
        with TemporaryFile() as output:  # a pipe would make us wait for a server that the command leaves running
            code = subprocess.call(
                self._settings.after,
                shell=True,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            output.seek(0)
            for line in output.read().decode(errors="replace").splitlines():
                self._log(redacted(line, environment))
        if code:
            caution = ", while another rollback would go further back" if event == "rollback" else ""
            raise TransientError(
                f"version {version} is the champion, but promote.after failed with exit code {code}; "
                f"`faithful-agent promote {version}` runs it again{caution}"
            )

    def _holder(self, alias: str) -> int | None:
        model = self._ask(lambda: or_none(lambda: self._client.get_registered_model(self._name)))
        if model is None:
            raise InputError(f"no model named {self._name} is registered; none has passed the gate in this MLflow")
        return int(model.aliases[alias]) if alias in model.aliases else None

    def _tags(self, version: int) -> dict[str, str]:
        return dict(self._version(version).tags)

    def _evidence(self, version: int) -> Evidence:
        return evidence_of(self._client, self._version(version), self._runtime)

    def _version(self, version: int) -> Any:
        found = self._ask(lambda: or_none(lambda: self._client.get_model_version(self._name, str(version))))
        if found is None:
            raise InputError(f"{self._name} has no version {version}")
        return found

    def _tag(self, version: int, **tags: str) -> None:
        for name, value in tags.items():
            self._ask(partial(self._client.set_model_version_tag, self._name, str(version), name, value))

    def _ask(self, call: Callable[[], T]) -> T:
        return patiently(call, self._runtime)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a uid without a name
        return str(os.getuid())
