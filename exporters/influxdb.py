"""InfluxDB, through the write API of version 2 or of version 1. The keys are those of the Collector's exporter."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Self
from urllib.parse import urlencode, urlsplit

from pydantic import SecretStr, model_validator

from hallsight.exporters.http import Poster, Reply, plain_text, shown, url_secrets, with_path
from hallsight.exporters.outcome import TAKEN, Outcome
from hallsight.exporters.plain_samples import only, retrying_server_errors, with_headers
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.model.event import Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import Settings, Url
from hallsight.wire import halving, influx_writer
from hallsight.wire.payload import Payload
from hallsight.wire.profiles import Naming

_V1_REQUEST_BYTES = 2 * 2**20  # about the 5,000 lines that InfluxDB advises
# InfluxDB 3 answers when it flushes its log, once a second, so this is also the most it gets a second. It takes 10 MiB.
_V2_REQUEST_BYTES = 8 * 2**20
_DROPPED = re.compile(r"partial write.*\bdropped=(\d{1,9})", re.DOTALL)
_NO_ORG = "provide either orgID or org"
_NOWHERE_TO_WRITE = re.compile(r"(database|bucket|organization|retention policy)\b.* not found")


class Version1(Settings):
    enabled: bool = True
    db: str
    retention_policy: str = ""
    username: str = ""
    password: SecretStr = SecretStr("")


class InfluxdbSettings(SendingSettings):
    endpoint: Url
    naming: Naming = "prometheus"
    org: str = ""
    bucket: str = ""
    token: SecretStr = SecretStr("")
    v1_compatibility: Version1 | None = None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if bool(self.bucket) == bool(self.version1()):
            raise ValueError("give either a `bucket` (InfluxDB 2 and 3) or `v1_compatibility: {db: NAME}` (InfluxDB 1)")
        if not (self.authorization().isascii() and self.authorization().isprintable()):
            raise ValueError("`token` must be one line of ASCII")
        return self

    def version1(self) -> Version1 | None:
        return self.v1_compatibility if self.v1_compatibility and self.v1_compatibility.enabled else None

    def url(self) -> str:
        old = self.version1()
        path = "/write" if old else "/api/v2/write"
        where = {"db": old.db, "rp": old.retention_policy} if old else {"org": self.org, "bucket": self.bucket}
        parts = urlsplit(with_path(self.endpoint, "" if shown(self.endpoint).rstrip("/").endswith(path) else path))
        query = urlencode(
            {key: value for key, value in where.items() if value} | {"precision": influx_writer.PRECISION}
        )
        return parts._replace(query="&".join(filter(None, [query, parts.query]))).geturl()

    def authorization(self) -> str:
        if (old := self.version1()) and old.username:
            return "Basic " + base64.b64encode(f"{old.username}:{_plain(old.password)}".encode()).decode()
        return f"Token {_plain(self.token)}" if _plain(self.token) else ""

    def secrets(self) -> list[str]:
        password = [_plain(self.v1_compatibility.password)] if self.v1_compatibility else []
        return [*super().secrets(), *url_secrets(self.endpoint), *password, self.authorization().partition(" ")[2]]


class InfluxdbExporter(QueuedExporter[InfluxdbSettings]):
    """Events are skipped. A point that is written twice replaces itself, so a retry doubles nothing."""

    settings_type = InfluxdbSettings
    _poster: Poster | None = None

    def __init__(self, settings: InfluxdbSettings, context: Context) -> None:
        super().__init__(settings, context, {"metrics": shown(settings.url())})

    async def start(self) -> None:
        credentials = self.settings.authorization()
        settings = with_headers(self.settings, {"authorization": credentials} if credentials else {})
        self._poster = Poster(self.settings.url(), "text/plain; charset=utf-8", settings)

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        most = _V1_REQUEST_BYTES if self.settings.version1() else _V2_REQUEST_BYTES
        return influx_writer.requests(only(Frame, items, self.context.name), self.settings.naming, most)

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        return halving.of_lines(request)

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        assert self._poster, "the exporter was not started"
        outcome = await self._poster.post(body, lambda _: TAKEN, _complaint)
        if outcome.reason in ("HTTP 400", "HTTP 422") and (dropped := _DROPPED.search(outcome.cause)):
            # The other points were written. Lines that it cannot parse are not in its count.
            return Outcome("taken", "rejected", outcome.cause, rejected=max(int(dropped[1]), 1))
        if outcome.reason == "HTTP 404" and (missing := _NOWHERE_TO_WRITE.search(outcome.cause)):
            return Outcome("retry", outcome.reason, f"{outcome.cause.rpartition(';')[0]}; create the {missing[1]}")
        if outcome.reason == "HTTP 400" and _NO_ORG in outcome.cause:
            return Outcome("retry", outcome.reason, f"{outcome.cause}; InfluxDB 2 needs an `org`")
        if outcome.reason in ("HTTP 401", "HTTP 403"):
            keys = "`username` and `password`" if self.settings.version1() else "`token`"
            return outcome._replace(cause=outcome.cause.replace("`headers`", keys))
        if outcome.reason == "HTTP 408":
            return outcome._replace(verdict="retry")
        return retrying_server_errors(outcome)

    async def disconnect(self) -> None:
        if self._poster:
            await self._poster.close()


def _complaint(reply: Reply) -> str:
    return plain_text(reply).replace(r"\"", "'")


def _plain(secret: SecretStr) -> str:
    return secret.get_secret_value().strip()  # a file ends in a newline
