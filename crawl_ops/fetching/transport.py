"""What the fetch loop needs of an HTTP client. `curl.py` is the one that it uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol


class Failure(Enum):
    GUARD = auto()
    UNREACHABLE = auto()
    """No name, no connection or no valid certificate. Trying again at once will not help."""
    TIMEOUT = auto()
    BROKEN = auto()
    """The connection broke, or what came was not HTTP."""


class Request(NamedTuple):
    url: str
    headers: Sequence[str]
    limit: int
    """A little over this many bytes of the body are kept."""
    trusted: bool
    """The guard does not check its address."""
    may_resend: bool
    """It may be repeated at once if a reused connection dies, since its host has no delay."""
    form: bytes | None = None
    """The URL-encoded body of a POST."""


@dataclass(slots=True)
class Response:
    status: int | None
    head: bytes
    body: bytes
    elapsed: float
    wait: float
    """Until the first byte."""
    address: str | None
    over_limit: bool = False
    failure: Failure | None = None
    error: str | None = None


class Transport(Protocol):
    """Runs many requests at once, on the loop's selector. It decodes no body and follows no redirect."""

    capacity: int
    """The most requests that may be under way."""
    next_timeout: float
    """When, on the monotonic clock, `finish_ended` must be called even if no socket is ready."""

    def __len__(self) -> int: ...

    def start(self, request: Request, on_end: Callable[[Response], None]) -> None: ...

    def finish_ended(self) -> None:
        """Call `on_end` for each request that has ended."""

    def close(self) -> None: ...
