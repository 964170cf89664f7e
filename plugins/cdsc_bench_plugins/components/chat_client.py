"""A client of the chat completions API of an OpenAI-compatible server."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from cdsc_bench import InputError

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

API_KEY_PREFIX = "CDSC_BENCH_API_KEY_"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
RETRIED_STATUSES = (408, 429, 500, 502, 503, 504, 529)
BACKOFF_SECONDS = 1.0
"""The factor of the delay between attempts, which doubles with each."""
MAX_DELAY_SECONDS = 120
LOGPROBS_FIELDS = {"logprobs": True, "top_logprobs": 10}
MAX_EXCERPT_LENGTH = 300


class EndpointError(InputError):
    """The server is unreachable, rejects a request, or returns no chat completion."""


class TokenLogprob(Struct, frozen=True):
    """A generated token, with the most probable tokens at its position."""

    token: str
    logprob: float
    top_logprobs: list[TokenLogprob] | None = None


class Reply(Struct, frozen=True):
    """The part of a chat completion that is cached. Token counts are 0 if it reports none."""

    text: str
    tokens: list[TokenLogprob]
    """Empty if the server returns no log-probabilities."""
    prompt_tokens: int
    completion_tokens: int


class _Message(Struct):
    content: str | None = None


class _Logprobs(Struct):
    content: list[TokenLogprob] | None = None


class _Choice(Struct):
    message: _Message
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


@dataclass(frozen=True)
class Endpoint:
    """The base URL of a server, such as `http://localhost:8000/v1`.

    Raises:
        InputError: `url` is not an HTTP URL, or has a part that could hold a secret.
    """

    url: str

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("`endpoint` must be a URL such as http://localhost:8000/v1.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError(
                "`endpoint` is stored in the entry, so it must have no user, password or query. "
                f"Put the API key in the environment variable {self.key_variable}."
            )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def key_variable(self) -> str:
        """The environment variable of the API key. It names the host, so no other host gets it."""
        return API_KEY_PREFIX + re.sub(r"[.:]", "_", self.host.replace("-", "__")).upper()


class ChatClient:
    """Requests chat completions, with retries. It is thread-safe, and follows no redirect.

    Args:
        endpoint: The only server that is contacted.
        concurrency: The number of connections to keep open.
        retries: How often to repeat a request after a connection error or a transient status.
        timeout: The seconds to wait for the server in each attempt.

    Raises:
        InputError: The API key is not a valid header value.
    """

    def __init__(self, endpoint: Endpoint, concurrency: int, retries: int, timeout: float) -> None:
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3.util import Retry

        self._endpoint, self._timeout = endpoint, timeout
        self._url = f"{endpoint.url.rstrip('/')}/chat/completions"
        self._api_key = os.environ.get(endpoint.key_variable, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise InputError(f"{endpoint.key_variable} must contain only printable ASCII.")
        self._accepts_logprobs = True
        retry = Retry(
            total=retries,
            allowed_methods=None,
            status_forcelist=RETRIED_STATUSES,
            backoff_factor=BACKOFF_SECONDS,
            backoff_jitter=BACKOFF_SECONDS,
            backoff_max=MAX_DELAY_SECONDS,
            retry_after_max=MAX_DELAY_SECONDS,
            raise_on_status=False,
        )
        self._session = requests.Session()
        self._session.mount(self._url, HTTPAdapter(pool_maxsize=concurrency, max_retries=retry))
        # Without `auth`, requests would send credentials from ~/.netrc.
        self._session.auth = self._authorize_request
        # Texts for a server on this machine must not go through HTTP_PROXY.
        self._session.trust_env = endpoint.host not in LOOPBACK_HOSTS

    def request_reply(self, body: dict[str, Any]) -> Reply:
        """Request a completion, with log-probabilities unless the server rejects them.

        Args:
            body: The fields of the request.

        Raises:
            EndpointError: The request failed after all retries, or the response is invalid.
        """
        if self._accepts_logprobs:
            response = self._post_request(body | LOGPROBS_FIELDS)
            if not (response.status_code in (400, 403, 422) and "logprobs" in response.text):
                return self._parse_response(response)
            self._accepts_logprobs = False
        return self._parse_response(self._post_request(body))

    def close(self) -> None:
        """Close the connections."""
        self._session.close()

    def _authorize_request(self, request: PreparedRequest) -> PreparedRequest:
        if self._api_key:
            request.headers["Authorization"] = f"Bearer {self._api_key}"
        return request

    def _post_request(self, body: dict[str, Any]) -> Response:
        from requests import RequestException

        try:
            return self._session.post(
                self._url, json=body, timeout=self._timeout, allow_redirects=False
            )
        except RequestException as error:
            raise EndpointError(
                f"No response from {self._url}: {self._format_excerpt(str(error))} Check "
                "`endpoint`, or increase `timeout` or `retries`."
            ) from None

    def _parse_response(self, response: Response) -> Reply:
        if response.status_code != HTTPStatus.OK:
            raise EndpointError(self._describe_status(response))
        try:
            completion = msgspec.json.decode(response.content, type=_Completion)
        except msgspec.DecodeError as error:
            raise EndpointError(f"{self._url} returned no chat completion: {error}") from None
        choice, usage = completion.choices[0], completion.usage or _Usage()
        tokens = choice.logprobs.content if choice.logprobs else None
        text = choice.message.content or ""
        return Reply(text, tokens or [], usage.prompt_tokens, usage.completion_tokens)

    def _describe_status(self, response: Response) -> str:
        summary = f"{self._url} returned status {response.status_code}"
        if response.is_redirect:
            location = self._format_excerpt(response.headers["Location"])
            return f"{summary}, a redirect to {location}. To send texts there, change `endpoint`."
        lines = [f"{summary}: {self._format_excerpt(response.text)}"]
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            lines.append(f"Set {self._endpoint.key_variable} to a valid API key.")
        elif response.status_code in RETRIED_STATUSES:
            lines.append("Lower `concurrency`, or increase `retries`.")
        return "\n".join(lines)

    def _format_excerpt(self, text: str) -> str:
        """Shorten a server's message, and redact the API key, which some servers echo."""
        if self._api_key:
            text = text.replace(self._api_key, "***")
        return " ".join(text.split())[:MAX_EXCERPT_LENGTH]
