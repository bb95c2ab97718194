"""Riding out a storage server's passing failures, for a bounded time."""

import logging
import math
import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from crawl_ops.errors import InputError, StorageError

log = logging.getLogger(__name__)
T = TypeVar("T")

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 60
_PATIENCE = "JOBSTREAM_STORAGE_PATIENCE"


class TransientError(Exception):
    """A failure that may not recur. The request may or may not have taken effect."""


class RefusedError(Exception):
    """A failure that would recur. The message gives the cause and the way out."""


def retried(action: str, attempt: Callable[[], T]) -> T:
    """Repeat an attempt until it succeeds or patience runs out. `action` completes "Cannot ..."."""
    deadline = math.inf
    pause = 0.1
    while True:
        try:
            return attempt()
        except RefusedError as error:
            raise StorageError(f"Cannot {action}: {error}") from error
        except TransientError as error:
            if deadline == math.inf:  # Counted from the first failure, as a long upload has not been waiting.
                patience = _patience()
                deadline = time.monotonic() + patience
                if patience:
                    log.warning("Cannot %s yet: %s. Trying for %g s more.", action, error, patience)
            left = deadline - time.monotonic()
            if left <= 0:
                raise StorageError(
                    f"Cannot {action}: {error}. Check the address and that the storage is up, then run it again. "
                    f"{_PATIENCE} sets how many seconds an outage may last."
                ) from error
            time.sleep(min(left, pause * random.uniform(0.5, 1)))
            pause = min(2 * pause, 4)


def root_cause(error: BaseException) -> str:
    """Such as "Connection refused", which HTTP clients bury under several errors of their own."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__


def _patience() -> float:
    text = os.environ.get(_PATIENCE) or "20"
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"{_PATIENCE} is {text!r}. Set it to a number of seconds, such as 20.")
    return float(text)
