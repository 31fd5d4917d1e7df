"""Access for a cluster's workers: it can only read, lasts hours, and ends with the run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cachetools import TTLCache, cached

from qp_tangle.archive.client import Archive
from qp_tangle.archive.transport import ArchiveError
from qp_tangle.errors import InputError, QpTangleError

logger = logging.getLogger(__name__)

_KEY_NAME = "qp-tangle workers"
_TOKEN_DAYS = 0.5
_RENEWAL_S = 3600


@contextmanager
def reading_access(archive: Archive) -> Iterator[Callable[[], Archive]]:
    """Yield a function that gives a connection with a fresh token.

    Girder narrows a token only through a key. That key stays here, and deleting it revokes them.
    """
    try:
        key = archive.request(
            "POST", "api_key", name=_KEY_NAME, scope='["core.data.read"]', tokenDuration=1
        )
    except ArchiveError:
        raise InputError(
            "Your API key may not make a read-only key for the workers. Use one with full access, "
            "which stays on this machine, or leave out --scheduler."
        ) from None

    @cached(TTLCache(1, _RENEWAL_S))
    def reader() -> Archive:
        connection = Archive(archive.url)
        connection.log_in(key["key"], _TOKEN_DAYS)
        return connection

    try:
        yield reader
    finally:
        try:
            archive.request("DELETE", f"api_key/{key['_id']}")
        except QpTangleError:
            logger.warning("The API key %s is left in your account. Delete it there.", _KEY_NAME)
