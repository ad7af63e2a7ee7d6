"""A JSON client for model servers. No error message includes a response body, which may echo page text."""

import json
import re
import time
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pipeline.errors import ModelError
from pipeline.models.context import PromptTooLongError

if TYPE_CHECKING:
    import httpx

_MAX_RESPONSE_BYTES = 4_000_000
_CONTEXT_OVERFLOW = re.compile(r"context[_ ](?:length|size|window)|too long", re.I)
# Anthropic reports a spending limit or an empty balance with status 400, and OpenAI with status 429.
_SPENDING_LIMIT = re.compile(r"usage limit|spend(?:ing)?[_ ]limit|credit balance|insufficient_quota|hard_limit", re.I)
_DURATION_PART = re.compile(r"(\d{1,9}+(?:\.\d++)?)(ms|[hms]|$)")
_SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1, "": 1, "ms": 0.001}
_RETRYABLE_STATUSES = (408, 409, 429, 500, 502, 503, 504, 529)
_SPENDING_LIMIT_RETRY_SECONDS = 3600.0
_MAX_RETRY_SECONDS = 32 * 86400.0
_HINTS_BY_STATUS = {401: "check the API key", 403: "check the API key", 404: "check the URL and the model name"}


class ServerError(ModelError):
    """`status` is None if no response was received. `body` may echo page text, so it is never shown."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0, body: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.body = body

    @property
    def is_usage_limit(self) -> bool:
        return self.status in (402, 429, 529) or self.retry_after > 0

    @property
    def is_retryable(self) -> bool:
        return self.status is None or (self.status in _RETRYABLE_STATUSES and not _SPENDING_LIMIT.search(self.body))


class HttpClient:
    """Instances are thread-safe."""

    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        try:
            url_parts = urlsplit(url)
            is_valid = url_parts.hostname and url_parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ModelError("the server URL is invalid; expected a URL such as http://localhost:1234/v1")
        self.name = url_parts.netloc.rpartition("@")[2]
        self.is_local = url_parts.hostname in ("localhost", "127.0.0.1", "::1")
        self._url = url.rstrip("/")
        self._headers = headers
        self._timeout = timeout

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        # Proxy environment variables are ignored for a local server, so that page text never leaves the machine.
        return httpx.Client(headers=self._headers, timeout=self._timeout, trust_env=not self.is_local)

    def request_json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Send a POST request if `body` is given, otherwise a GET request."""
        import httpx

        deadline, content = time.monotonic() + self._timeout, b""
        try:
            with self._client.stream("GET" if body is None else "POST", self._url + path, json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the response body was not complete before the deadline")
                    if len(content) > _MAX_RESPONSE_BYTES:
                        raise self.build_invalid_response_error()
        except httpx.TimeoutException:
            raise ServerError(f"the server {self.name} did not answer within {self._timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise ServerError(f"cannot reach the server {self.name} ({type(error).__name__}); is it running?") from None
        if not response.is_success:
            raise self._build_status_error(response, content)
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise self.build_invalid_response_error() from None

    def build_too_long_error(self) -> ModelError:
        return PromptTooLongError(f"the model on {self.name}")

    def build_invalid_response_error(self) -> ModelError:
        return ModelError(f"the server {self.name} did not return a chat completion; check the URL")

    def _build_status_error(self, response: "httpx.Response", content: bytes) -> ModelError:
        status, body = response.status_code, content.decode(errors="replace")
        if status == 413 or (status == 400 and _CONTEXT_OVERFLOW.search(body)):
            return self.build_too_long_error()
        is_spending_limit = status == 402 or (status in (400, 429) and bool(_SPENDING_LIMIT.search(body)))
        is_usage_limit = is_spending_limit or status == 429
        hint = "a usage limit was reached" if is_usage_limit else _HINTS_BY_STATUS.get(status, "see the server log")
        default_delay = _SPENDING_LIMIT_RETRY_SECONDS if is_spending_limit else 0.0
        retry_after = min(_parse_retry_delay(response.headers, status) or default_delay, _MAX_RETRY_SECONDS)
        return ServerError(f"the server {self.name} returned HTTP {status}; {hint}", status, retry_after, body)


def _parse_retry_delay(headers: "httpx.Headers", status: int) -> float:
    """The delay in seconds from Retry-After or, without that header, until the last exhausted rate limit is reset."""
    if retry_after := headers.get("retry-after"):
        return _parse_delay(retry_after)
    # Anthropic sends `anthropic-ratelimit-tokens-remaining`, and OpenAI `x-ratelimit-remaining-tokens`.
    exhausted_names = (name for name, value in headers.items() if "-remaining" in name and value == "0")
    reset_values = (headers.get(name.replace("-remaining", "-reset"), "") for name in exhausted_names)
    return max(map(_parse_delay, reset_values), default=0.0) if status == 429 else 0.0


def _parse_delay(value: str) -> float:
    """`value` is a number of seconds, a duration such as `6m0s`, an RFC 3339 time or an HTTP date. Otherwise 0."""
    if re.fullmatch(rf"(?:{_DURATION_PART.pattern})+", value):
        return sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in _DURATION_PART.findall(value))
    with suppress(ValueError):
        retry_time = datetime.fromisoformat(value) if value[:1].isdigit() else parsedate_to_datetime(value)
        return max(0.0, retry_time.timestamp() - time.time())
    return 0.0
