"""What came of one attempt to send, and how an operator is told."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_LONGEST_CAUSE = 400
_SHORTEST_SECRET = 4  # a shorter value, such as a tenant's number, would be found in every message


class Outcome(NamedTuple):
    verdict: Literal["taken", "retry", "refused"]
    reason: str = ""  # a word or two that stay the same for as long as the trouble does
    cause: str = ""  # for the log; it may quote the backend
    wait: float | None = None  # the seconds that the backend asked us to wait
    rejected: int = 0  # of a request that was taken, the points or records that the backend left out
    too_large: bool = False  # it was refused whole for its size, so its halves may be taken


TAKEN = Outcome("taken")


class TroubleLog:
    """One line when trouble begins or changes, and one when it ends. Trouble that comes and goes gets one a minute."""

    def __init__(self, subject: str, secrets: Sequence[str], recovery: str = "the backend takes them again") -> None:
        self.subject, self._recovery = subject, recovery
        self._secrets = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._told = ""  # the reason in the last line, until recovery is logged
        self._told_at: dict[str, float] = {}

    def trouble(self, reason: str, cause: str, consequence: str) -> None:
        now = time.monotonic()
        if reason != self._told and now - self._told_at.get(reason, -math.inf) >= _QUIET_SECONDS:
            self._told, self._told_at[reason] = reason, now
            log.warning("%s: %s. %s", self.subject, self._printable(cause).rstrip("."), consequence)

    def well(self) -> None:
        if self._told:
            self._told = ""
            log.info("%s: %s", self.subject, self._recovery)

    def _printable(self, cause: str) -> str:
        for secret in self._secrets:
            cause = cause.replace(secret, "[REDACTED]")
        text = " ".join("".join(c if c.isprintable() else " " for c in cause[: 10 * _LONGEST_CAUSE]).split())
        return text if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + " [...]"
