"""Asking an OpenAI-compatible server, from many threads, without paying twice for one answer."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random_exponential

from faithful_agent.core.chat.messages import MODEL_SERVER, Reply, RequestError
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.progress import say
from faithful_agent.core.settings.runtime import Connection
from faithful_agent.core.store.files import Memo

if TYPE_CHECKING:
    from faithful_agent.core.chat.server import Server

GREETING = [{"role": "user", "content": "Hello"}]

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 1.0, 30.0, 900.0
_FAILURES_IN_A_ROW = 8  # then it is the server, and not the questions
_SPENT_ON_REASONING = "model output limit was reached"  # OpenAI's 400, where others cut the answer off


class Client:
    """Until the server has answered once, questions go one at a time, so a wrong key or model costs a request or two.

    A question that cannot be answered gives a failed reply, as long as the server answers others.
    """

    def __init__(
        self, connection: Connection, model: str, memo: Memo, parameters: Mapping[str, object] | None = None
    ) -> None:
        """`parameters` go into each request, over ours. One that is None is left out."""
        self._parameters = dict(parameters or {})
        self._left_out: set[str] = set()
        self.totals: Counter[str] = Counter()
        self._connection, self._model, self._memo = connection, model, memo
        self._server = _server(connection)
        self._url = redacted(self._server.url + self._server.route, os.environ)
        self._length_option = "max_tokens"
        self._counting, self._alone = threading.Lock(), threading.Lock()
        self._same_question = [threading.Lock() for _ in range(4096)]
        self._has_answered = False
        self._failures = 0
        self._not_before = 0.0
        self._ended = threading.Event()
        self._cause: Exception = TransientError("the requests were stopped")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Threads that wait give up. Requests under way still end in the memo."""
        self._ended.set()

    def ask(self, question: object, messages: Callable[[], object], max_tokens: int, temperature: float) -> Reply:
        """`question` is JSON that names all that is in the messages, which are built only if they must be sent."""
        key = self._key(question, temperature)
        with self._same_question[hash(self._memo.path(key)) % len(self._same_question)]:
            if known := self.kept(question, max_tokens, temperature):
                self._has_answered, self._failures = True, 0
                self._count(cached=1)
                return known
            reply = self.ask_afresh(messages, max_tokens, temperature)
            if reply.fault != "failed":
                self._memo.put(key, {**vars(reply), "max_tokens": max_tokens})
            return reply

    def kept(self, question: object, max_tokens: int, temperature: float) -> Reply | None:
        """An empty reply is more often a provider's fault than the model's word, so it is asked for again."""
        known = self._memo.get(self._key(question, temperature))
        if not known or known["fault"] == "empty" or (known["fault"] == "cut_off" and known["max_tokens"] < max_tokens):
            return None
        return Reply(known["text"], known["fault"], known.get("thinking", ""))

    def ask_afresh(self, messages: Callable[[], object], max_tokens: int, temperature: float) -> Reply:
        """Whatever is kept, which stays as it is."""
        reply = self._in_turn(lambda: self._reply({"messages": messages(), "temperature": temperature}, max_tokens))
        if reply.fault == "failed" and self._count(failed=1)["failed"] == 1:
            say(f"warning: a request to {self._url} failed ({reply.text}); further failures are only counted")
        return reply

    def bill(self) -> str:
        names = ("requests", "cached", "failed", "prompt_tokens", "completion_tokens")
        return ", ".join(f"{self.totals[name]} {name.replace('_', ' ')}" for name in names)

    def _key(self, question: object, temperature: float) -> object:
        return [self._model, temperature, question, *filter(None, [self._parameters])]

    def _in_turn(self, ask: Callable[[], Reply]) -> Reply:
        with self._alone:
            if not self._has_answered:
                return ask()
        return ask()

    def _reply(self, request: Mapping[str, Any], max_tokens: int) -> Reply:
        try:
            reply = self._with_retries(request, max_tokens)
        except RequestError as error:
            if not error.blames_the_question:
                with self._counting:
                    self._failures += 1
                if self._failures >= _FAILURES_IN_A_ROW or (error.is_unreachable and not self._has_answered):
                    raise self._outage(error) from None
            if error.is_forbidden or not (error.blames_the_question and self._has_answered):
                self._greet(request, max_tokens)
            return Reply(error.complaint, "failed")
        self._failures = 0
        return reply

    def _greet(self, failed: Mapping[str, Any], max_tokens: int) -> None:
        """A greeting tells a hard question from a dead server or a wrong setting, on which the work ends."""
        try:  # with retries, as it may still be busy with that question, or starting again
            self._with_retries({**failed, "messages": self._server.greeting or GREETING}, max_tokens)
        except RequestError as error:
            if not error.blames_the_question:
                raise self._outage(error) from None
            if error.is_forbidden or not self._has_answered:
                raise self._refusal(error) from None

    def _with_retries(self, request: Mapping[str, Any], max_tokens: int) -> Reply:
        half = _FIRST_PAUSE / 2, _LONGEST_PAUSE / 2  # the other half is random, so that threads do not return together
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, RequestError) and error.is_transient),
            stop=stop_after_attempt(1 + self._connection.retries),
            wait=wait_exponential(*half) + wait_random_exponential(*half),
            sleep=self._wait,
            reraise=True,
        )
        return retrying(self._send, request, max_tokens)

    def _send(self, request: Mapping[str, Any], max_tokens: int) -> Reply:
        self._wait(0)
        with self._counting:
            if self.totals["requests"] == (cap := self._connection.max_requests):
                raise self._end(InputError(f"max_requests ({cap}) is reached. Answers are kept, and a new run goes on"))
            self.totals["requests"] += 1
        option = self._length_option
        whole = {"model": self._model, **request, option: max_tokens, **self._parameters}
        body = {name: value for name, value in whole.items() if value is not None and name not in self._left_out}
        try:
            reply, usage = self._server.complete(body)
        except RequestError as error:
            objection = str(error).lower() if error.status in (400, 422) else ""
            if option == "max_tokens" and "max_completion_tokens" in objection:
                self._length_option = "max_completion_tokens"  # what OpenAI's newer models insist on
                return self._send(request, max_tokens)
            if "temperature" in objection and "temperature" in body and "temperature" not in self._parameters:
                return self._without_temperature(request, max_tokens)
            if _SPENT_ON_REASONING not in objection:
                self._heed(error)
                raise
            reply, usage = Reply("", "cut_off"), {}
        self._has_answered = True
        self._count(**usage)
        return reply

    def _without_temperature(self, request: Mapping[str, Any], max_tokens: int) -> Reply:
        """Reasoning models take none. It stays out only if that helps, since an error may just quote the request."""
        reply = self._send({**request, "temperature": None}, max_tokens)
        if not self._left_out:
            self._left_out.add("temperature")
            say(f"{self._model} refuses temperature {request['temperature']}, so it is asked with its own")
        return reply

    def _heed(self, error: RequestError) -> None:
        """End the work on a refusal that any question would meet. A Retry-After holds all threads back."""
        if error.blames_the_question:
            return
        if not error.is_transient:
            raise self._refusal(error) from None
        if error.retry_after > _LONGEST_RETRY_AFTER:
            raise self._end(TransientError(f"{self._url} asks to wait {error.retry_after:.0f} s. Answers are kept"))
        self._not_before = max(self._not_before, time.monotonic() + error.retry_after)

    def _wait(self, pause: float) -> None:
        while not self._ended.wait(max(pause, self._not_before - time.monotonic())):
            if time.monotonic() >= self._not_before:
                return
            pause = 0
        raise self._cause

    def _refusal(self, error: RequestError) -> Exception:
        remedy = f"Check the address, the model's name {self._model!r} and the key in ${self._connection.key_variable}"
        if self._parameters:
            remedy += ", and each --request"
        return self._end(InputError(f"{self._url} refuses ({error.complaint}). {remedy}"))

    def _outage(self, error: RequestError) -> Exception:
        message = f"{self._url} does not answer ({error.complaint}). Run again; answers are kept"
        return self._end(TransientError(message))

    def _end(self, cause: Exception) -> Exception:
        self._cause = cause
        self._ended.set()
        return cause

    def _count(self, **amounts: int) -> Counter[str]:
        with self._counting:
            self.totals.update(amounts)
            return self.totals.copy()


def only_model(connection: Connection) -> str:
    """The name of the model, where the server lists just one."""
    server = _server(connection)
    address = f"{server.url}/models"
    try:
        names = server.models()
    except RequestError as error:
        remedy = f"check it and the key, or name the --model. The address of MLflow's server ends in {MODEL_SERVER}"
        raise InputError(f"cannot list {address} ({error.complaint}); {remedy}") from None
    if len(names) != 1:
        raise InputError(f"{address} lists {len(names)} models ({', '.join(names):.200}); name one with --model")
    return names[0]


def is_model_server(url: str | None) -> bool:
    return (url or "").rstrip("/").endswith(MODEL_SERVER)


def _server(connection: Connection) -> "Server":
    from faithful_agent.core.chat.server import ModelServer, Server  # their library takes over a second to import

    return (ModelServer if is_model_server(connection.url) else Server)(connection)
