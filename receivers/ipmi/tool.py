"""Runs ipmitool against one BMC. The password travels in its environment, which other users cannot read."""

import asyncio
import os
import re
import time

from hallsight.errors import SourceError
from hallsight.pipeline.programs import run_command
from hallsight.receivers.ipmi.settings import LOCAL, IpmiSettings, IpmiTarget, address_of

_MOST_OUTPUT = 8 * 2**20
_TO_LOG_OUT = 2.0  # seconds; a BMC has few sessions, and holds an abandoned one for a minute
_AFTER_REFUSAL = 600  # seconds before a refused login is tried again, since BMCs lock accounts
_NOISE = re.compile(r"IANA|HPM\.x|VSO|PICMG|IPMB address|Invalid completion code|Cipher Suites|^\s*$")
_SILENCE = "check that it is up and has IPMI over LAN turned on, and that UDP port 623 is open"
_NO_RIGHT = "this account may not have that `privilege`; check its rights"
_FAILURES = (
    (r"insufficient resources|No (session )?slot", "busy", "it has no free session; check what else polls it"),
    # With no colon and no reason after "failed", the reply was lost.
    (r"role|Session Privilege .* failed:|privilege level", "auth", _NO_RIGHT),
    (r"RAKP 2 HMAC|Activate Session", "auth", "it refused our password; check the password"),
    (r"unauthorized name|Invalid user name", "auth", "it does not know our user; check the username"),
    (r"algorithm|cipher suite match", "cipher", "it refuses the cipher suite; set `cipher_suite` to 17 or 3"),
    (r"Address lookup", "dns", "its name does not resolve; check the spelling, or use its address"),
    (r"Could not open device", "device", "/dev/ipmi0 cannot be opened; check for ipmi_devintf, and our right to it"),
    (r"Unable to establish", "timeout", f"it gives no reply; {_SILENCE}"),
)


class Ipmitool:
    def __init__(self, settings: IpmiSettings, target: IpmiTarget, processes: asyncio.Semaphore) -> None:
        self._processes, self._words = processes, [*settings.command, *_login(settings, target)]
        password = settings.password if target.password is None else target.password
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("IPMI")}
        self._environment |= {"IPMI_PASSWORD": password.get_secret_value(), "LC_ALL": "C", "TZ": "UTC"}
        self._refusal: tuple[SourceError, float] | None = None

    async def run(self, command: str, *more: str, options: tuple[str, ...] = ()) -> str:
        """Its output. The error's reason is `command` where only this command failed.

        Each is a process and a session of its own, because ipmitool 1.8.19's `exec` crashes on some of them.
        """
        if self._refusal and time.monotonic() < self._refusal[1]:
            raise SourceError(*self._refusal[0].args)
        words = [*self._words, *options, *command.split(), *more]
        try:
            async with self._processes:
                status, output, complaint = await run_command(
                    words, _MOST_OUTPUT, environment=self._environment, grace=_TO_LOG_OUT, whole_complaint=True
                )
        except OSError as error:
            advice = "install the package ipmitool, or give its path as `command`"
            raise SourceError("no_program", f"{words[0]} cannot be run ({error.strerror}); {advice}") from None
        if status == 0 or (status > 0 and output.strip()):  # one bad sensor makes the status 1
            return output.decode(errors="replace")
        failure = _failure(complaint, status)
        if failure.reason == "auth":
            self._refusal = failure, time.monotonic() + _AFTER_REFUSAL
        raise failure


def _login(settings: IpmiSettings, target: IpmiTarget) -> list[str]:
    if target.endpoint == LOCAL:
        return ["-I", "open"]
    host, port = address_of(target.endpoint)
    words = ["-I", settings.interface, "-H", host, "-p", str(port), "-E", "-L", settings.privilege.upper()]
    words += ["-U", name] if (name := target.username or settings.username) else []
    words += ["-C", str(settings.cipher_suite)] if settings.cipher_suite else []
    return [*words, "-N", "2", "-R", "2"]


def _failure(complaint: str, status: int) -> SourceError:
    lines = [line.strip() for line in complaint.splitlines() if not _NOISE.search(line)]
    if re.search("Unable to establish|Could not open device", complaint):
        for pattern, reason, message in _FAILURES:
            if any(re.search(pattern, line) for line in lines):
                return SourceError(reason, message)
    return SourceError("command", lines[-1][:200] if lines else f"ipmitool ended with status {status}")
