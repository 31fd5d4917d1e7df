"""Requests to a Girder server, with time-outs, retries and errors that name the cause."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import requests
from girder_client import HttpError

from qp_tangle.errors import InputError, QpTangleError

logger = logging.getLogger(__name__)

T = TypeVar("T")

TIMEOUT_S = 120
WAITS_S = (1, 2, 4, 8, 15, 30)
"""The pauses between attempts, which together outlast a server's restart."""
_CONNECT_TIMEOUT_S = 15
_SLOWEST_BYTES_PER_S = 500_000
"""The server is silent while it stores an annotation, for a time that grows with its size."""
_TRY_AGAIN = (408, 429, 502, 503, 504)


class ArchiveError(QpTangleError):
    """The archive refused one request. Others may still succeed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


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


def retried(attempt: Callable[[], T], url: str, what: str, waits_s: Sequence[float]) -> T:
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
