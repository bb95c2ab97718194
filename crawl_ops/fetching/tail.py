"""When a fetch should end before its list does, so that a few slow hosts do not keep many others waiting."""

_FEW, _THIN_SHARE = 5, 0.1
_PATIENCE, _SHARE_OF_TIME_LIMIT = 30.0, 1 / 60


class Tail:
    def __init__(self, time_limit: float, later_hosts: int, new_hosts: int) -> None:
        """`later_hosts` have due URLs that were planned for a later split, or for none. The busy may be among them.

        `new_hosts` were found by the batch's other splits, and left to the next batch.
        """
        self._patience = min(_PATIENCE, time_limit * _SHARE_OF_TIME_LIMIT)
        self._later_hosts, self._new_hosts = later_hosts, new_hosts
        self._peak = 0
        self._thin_since: float | None = None

    def is_too_long(self, now: float, busy_hosts: int, new_hosts: int) -> bool:
        """Tell whether few hosts have been busy for a while, and at least as many others are waiting."""
        self._peak = max(self._peak, busy_hosts)
        waiting = self._new_hosts + new_hosts + max(0, self._later_hosts - busy_hosts)
        if not 0 < busy_hosts <= min(waiting, max(_FEW, self._peak * _THIN_SHARE)):
            self._thin_since = None
        elif self._thin_since is None:
            self._thin_since = now
        return self._thin_since is not None and now - self._thin_since >= self._patience
