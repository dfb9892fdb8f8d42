"""Single requests to an OpenAI-compatible server or to MLflow's model server, through the `openai` library."""

import base64
import json
import os
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import openai
from PIL import Image
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.chat.messages import MODEL_SERVER, Reply, RequestError, read_reply, read_usage
from faithful_agent.core.errors import NO_WORD, InputError, without_secret
from faithful_agent.core.settings.runtime import Connection
from faithful_agent.core.store.screenshots import encode

_BLANK_ROW = {"screenshot": base64.b64encode(encode(Image.new("RGB", (64, 128)))).decode(), "goal": "Hello"}


class Server:
    """Each method sends one request, and raises `RequestError` unless it gets a whole answer."""

    route = "/chat/completions"
    greeting: object = None  # where a chat's will not do

    def __init__(self, connection: Connection) -> None:
        self.url, key = _checked_url(connection).removesuffix(self.route), _key(connection)
        self._key, self._seconds = (connection.key_variable, key), connection.timeout_seconds
        self._headers: dict[str, str | openai.Omit] = {"Authorization": f"Bearer {key}" if key else openai.omit}
        transport = httpx2.Client(
            follow_redirects=False,  # screenshots go only where the user has said
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),  # so nothing is left to close
            event_hooks={"response": [self._set_deadline]},
            verify=_authorities(),
        )
        # Given no key, the library would take the one in $OPENAI_API_KEY. Its retries would escape `max_requests`.
        self._api = _Api(
            api_key="unused", base_url=self.url, timeout=self._seconds, max_retries=0, http_client=transport
        )

    def complete(self, request: Mapping[str, Any]) -> tuple[Reply, dict[str, int]]:
        """The reply, and the tokens that it cost."""
        with self._as_request_error():
            raw = self._api.chat.completions.with_raw_response.create(
                model=request["model"],
                messages=request["messages"],
                extra_body={name: value for name, value in request.items() if name not in ("model", "messages")},
                extra_headers=self._headers,
            )
            body = self._body(raw.text)
            return read_reply(body), read_usage(body)

    def models(self) -> list[str]:
        with self._as_request_error():
            body = json.loads(self._api.models.with_raw_response.list(extra_headers=self._headers).text)
            try:
                return [str(each["id"]) for each in body["data"]]
            except (LookupError, TypeError):
                raise ValueError("the reply is no list of models") from None

    def _body(self, text: str) -> Any:
        """A gateway may tell an error as if it were an answer."""
        name, key = self._key
        return json.loads(without_secret(text, name, key) if len(key) >= NO_WORD else text)

    @contextmanager
    def _as_request_error(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            text = f"{error.status_code} {' '.join(error.response.text.split())}"
            status, pause = error.status_code, _retry_after(error.response)
            raise RequestError(without_secret(text, *self._key), status, pause) from None
        except (openai.APIError, httpx2.HTTPError, ValueError, RecursionError) as error:
            cause = error.__cause__ or error
            text = without_secret(f"{type(cause).__name__}: {cause}", *self._key)
            is_unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise RequestError(text, is_unreachable=is_unreachable) from None

    def _set_deadline(self, response: httpx2.Response) -> None:
        if isinstance(response.stream, httpx2.SyncByteStream):
            response.stream = _TimedBody(response.stream, self._seconds)


class ModelServer(Server):
    """`mlflow models serve` with a model of ours. The messages are its input row, and the reply its row as JSON."""

    route = MODEL_SERVER
    greeting = _BLANK_ROW

    def complete(self, request: Mapping[str, Any]) -> tuple[Reply, dict[str, int]]:
        with self._as_request_error():
            rows = {"dataframe_records": [request["messages"]]}
            raw = self._api.post(self.route, cast_to=httpx2.Response, body=rows, options={"headers": self._headers})
            try:
                (row,) = self._body(raw.text)["predictions"]
                answer = ParsedAnswer.from_json({**row, "action": json.loads(row["action"])})
            except (LookupError, TypeError):
                raise ValueError("the reply is not that of a model which faithful-agent has registered") from None
            return Reply(json.dumps(answer.to_json())), {}


class _Api(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The library's would tell any server $OPENAI_ORG_ID, $OPENAI_PROJECT_ID and $OPENAI_CUSTOM_HEADERS."""
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}


class _TimedBody(httpx2.SyncByteStream):
    """The library's timeout is between two chunks, and a gateway can keep a dead request alive with blanks."""

    def __init__(self, body: httpx2.SyncByteStream, seconds: float) -> None:
        self._body, self._seconds = body, seconds

    def __iter__(self) -> Iterator[bytes]:
        deadline = time.monotonic() + self._seconds
        for chunk in self._body:
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout(f"no whole reply within {self._seconds:g} s")
            yield chunk

    def close(self) -> None:
        self._body.close()


def _retry_after(response: httpx2.Response) -> float:
    """Seconds, which some servers give with a fraction, or a date."""
    header = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return float(header)
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(header)
    return 0


def _checked_url(connection: Connection) -> str:
    with suppress(httpx2.InvalidURL):
        if connection.url and (url := httpx2.URL(connection.url)).scheme in ("http", "https") and url.host:
            return connection.url.rstrip("/")
    raise InputError(f"the server's url is {connection.url!r}; give one such as http://localhost:8000/v1")


def _key(connection: Connection) -> str:
    key = os.environ.get(connection.key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"${connection.key_variable} holds characters that no key has; set it again")
    return key


def _authorities() -> ssl.SSLContext | bool:
    """The variable by which buckets and MLflow trust a company's own certificates holds here too."""
    if not (path := os.environ.get("REQUESTS_CA_BUNDLE")):
        return True
    try:
        if Path(path).is_dir():
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise InputError(f"$REQUESTS_CA_BUNDLE names {path}, which holds no certificates ({error})") from None
