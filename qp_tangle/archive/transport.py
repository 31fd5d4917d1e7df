"""Requests to a Girder server, with time-outs, retries and errors that name the cause."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar

import orjson
import requests
from girder_client import GirderClient, HttpError

from qp_tangle.errors import InputError, QpTangleError
from qp_tangle.limits import GIB, SizeLimit

logger = logging.getLogger(__name__)

T = TypeVar("T")
Record = dict[str, Any]
"""A folder, item, file or annotation, as the server describes it."""

TIMEOUT_S = 120
WAITS_S = (1, 2, 4, 8, 15, 30, 60, 60)
"""The pauses between attempts, which together outlast a server's restart."""
_CONNECT_TIMEOUT_S = 15
_CHUNK_BYTES = 2**20
_SLOWEST_BYTES_PER_S = 500_000
"""The server is silent while it stores an annotation, for a time that grows with its size."""
_TRY_AGAIN = (408, 429, 502, 503, 504)


class ArchiveError(QpTangleError):
    """The archive refused one request. Others may still succeed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


_ANSWER_LIMIT = SizeLimit(GIB, "Split it", ArchiveError)


class DisconnectedError(InputError):
    """The archive cannot be reached, or does not accept the login. No request can succeed."""


class Session(requests.Session):
    """girder-client sets no time-out, and sends its token along wherever a file redirects."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        patience_s = int(request.headers.get("Content-Length", 0)) / _SLOWEST_BYTES_PER_S
        options["timeout"] = _CONNECT_TIMEOUT_S, TIMEOUT_S + patience_s
        return super().send(request, **options)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        super().rebuild_auth(prepared_request, response)
        if self.should_strip_auth(response.request.url, prepared_request.url):
            prepared_request.headers.pop("Girder-Token", None)


class Connection:
    """Raises `ArchiveError` for one refused request, and `DisconnectedError` when all would be."""

    def __init__(self, api_url: str, token: str = "") -> None:
        self.url, self.girder = api_url, GirderClient(apiUrl=api_url)
        self.girder.setToken(token)
        self._in_session = self.girder.session(Session())
        self._in_session.__enter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self.girder.token)

    def log_in(self, key: str, days: float | None = None) -> None:
        """The token lasts as long as the key allows, or `days` if that is less."""
        site = self.url.removesuffix("/api/v1")
        try:
            # In the body, since servers log addresses. A first failure is mostly a wrong address.
            post = partial(self.girder.post, "api_key/token", data={"key": key, "duration": days})
            self.girder.setToken(_until_answered(post, site, "log in", ())["authToken"]["token"])
        except (ArchiveError, ValueError, LookupError) as error:
            if isinstance(error, ArchiveError) and error.status == 400:
                raise DisconnectedError(f"{error} Check GIRDER_API_KEY.") from None
            raise DisconnectedError(f"{site} is not an archive. Check the address.") from None

    def check_login(self, patiently: bool = True) -> Record:
        """To a token that has expired, Girder shows what is public, and reports no error."""
        ask = partial(self.girder.get, "token/current", jsonResp=False)
        response = _until_answered(ask, self.url, "confirm the login", WAITS_S if patiently else ())
        token, now = response.json(), parsedate_to_datetime(response.headers["Date"])
        if not token or datetime.fromisoformat(token["expires"]).timestamp() < now.timestamp() + 1:
            raise DisconnectedError("The login has expired, or was revoked. Run this again.")
        return token

    def request(self, method: str, path: str, body: Any = None, /, **parameters: Any) -> Any:
        """Any request that is safe to repeat, with JSON as its body and its answer."""
        data = None if body is None else dumps(body)
        return self._retried(lambda: self._send(method, path, parameters, data), f"{method} {path}")

    def _send(self, method: str, path: str, parameters: Record, data: bytes | None) -> Any:
        answer = bytearray()
        for chunk in self._chunks(method, path, parameters, data):
            answer += chunk
            _ANSWER_LIMIT.check(f"The archive's {path}", len(answer))
        try:
            return orjson.loads(answer or b"null")
        except orjson.JSONDecodeError:  # a streamed answer broke off
            raise requests.ConnectionError from None

    def _chunks(
        self, method: str, path: str, parameters: Record, data: bytes | None = None
    ) -> Iterator[bytes]:
        headers = {"Content-Type": "application/json"} if data else {}
        with self.girder.sendRestRequest(
            method, path, parameters, data, headers=headers, jsonResp=False, stream=True
        ) as response:
            yield from response.iter_content(_CHUNK_BYTES)

    def _retried(self, attempt: Callable[[], T], what: str) -> T:
        try:
            return _until_answered(attempt, self.url, what, WAITS_S)
        except ArchiveError:
            self.check_login()
            raise
        except DisconnectedError:
            self.check_login(patiently=False)  # one broken file must not pass for a server down
            raise ArchiveError(f"The archive answers, but failed each time to {what}.") from None


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _until_answered(attempt: Callable[[], T], url: str, what: str, waits_s: Sequence[float]) -> T:
    """Call `attempt` until the archive answers. It must be safe to repeat."""
    for wait_s in [*waits_s, None]:
        try:
            return attempt()
        except HttpError as error:
            if error.status not in _TRY_AGAIN:
                message = f"The archive refused to {what}: {_reason(error)}"
                raise ArchiveError(message, error.status) from None
            cause = f"HTTP {error.status}"
        except requests.exceptions.SSLError:
            raise DisconnectedError(
                f"The certificate of {url} is not trusted. If your institution signed it, "
                "name its authority's file in REQUESTS_CA_BUNDLE."
            ) from None
        except requests.Timeout:
            cause = "timed out"
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            cause = "no connection"
        if wait_s is not None:
            logger.warning("The archive did not %s (%s). Trying again.", what, cause)
            time.sleep(wait_s)
    raise DisconnectedError(f"{url} does not answer ({cause}). Check it, and run this again.")


def _reason(error: HttpError) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(error.response.json()["message"])[:300]
    return f"HTTP {error.status}."
