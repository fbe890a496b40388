"""TimescaleDB, or plain PostgreSQL. A row that is sent twice is stored once, so a retry doubles nothing."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Sequence
from typing import Self
from urllib.parse import unquote, urlsplit

import asyncpg
from pydantic import SecretStr, field_validator, model_validator

from hallsight.exporters.http import shown, url_secrets
from hallsight.exporters.outcome import TAKEN, Outcome
from hallsight.exporters.plain_samples import only
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.exporters.sql_tables import Tables
from hallsight.model.event import Event, Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context
from hallsight.pipeline.failures import connection_failure, timeout_failure
from hallsight.pipeline.settings import PositiveDuration, check_url
from hallsight.wire import sql_rows
from hallsight.wire.payload import Payload
from hallsight.wire.profiles import Naming

log = logging.getLogger(__name__)

_ROWS_A_STATEMENT = 25_000
_EXPIRE_EVERY = 3600
# SQLSTATE classes that blame the rows: bad data, and a limit exceeded. All else can be put right on the server.
_NEVER_TAKEN = ("22", "54")
_WRAPAROUND = ("varsup.c", "multixact.c")  # whence a server that waits for a VACUUM refuses, also in class 54
_FORM = "postgresql://USER@HOST:5432/DATABASE"


class TimescaledbSettings(SendingSettings):
    endpoint: str
    password: SecretStr | None = None
    naming: Naming = "prometheus"
    retention: PositiveDuration | None = None

    @field_validator("endpoint")
    @classmethod
    def _names_a_database(cls, endpoint: str) -> str:
        scheme, _, rest = endpoint.partition("://")
        if scheme not in ("postgresql", "postgres") or not rest.partition("/")[0].rpartition("@")[2]:
            raise ValueError(f"expected {_FORM}")
        parts = urlsplit(check_url(f"http://{rest}"))
        if parts.query:
            raise ValueError("it takes no parameters; in place of `sslmode`, use `tls`")
        if not (parts.username and parts.path.strip("/")) or "@" in parts.path or parts.fragment:
            raise ValueError(f"expected {_FORM}, with any password %-encoded")
        return endpoint

    @model_validator(mode="after")
    def _not_http(self) -> Self:
        for key in {"headers", "compression"} & self.model_fields_set:
            raise ValueError(f"`{key}` means nothing to PostgreSQL; remove it")
        if self.tls.server_name_override:
            raise ValueError("`tls.server_name_override` cannot be used here; give the certificate's name as the host")
        return self

    def plain_password(self) -> str:
        given = self.password.get_secret_value().strip("\r\n") if self.password else ""
        return given or unquote(urlsplit(self.endpoint).password or "")

    def secrets(self) -> list[str]:
        return [*url_secrets(self.endpoint), self.plain_password()]


class TimescaledbExporter(QueuedExporter[TimescaledbSettings]):
    """It connects when it first has something to send, so that a database that is down does not stop the start-up."""

    settings_type = TimescaledbSettings

    def __init__(self, settings: TimescaledbSettings, context: Context) -> None:
        super().__init__(settings, context, {"metrics": shown(settings.endpoint), "logs": shown(settings.endpoint)})
        self._tables: dict[Signal, Tables] = {}
        self._expired_at = -math.inf

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        if signal == "logs":
            return sql_rows.event_requests(only(Event, items, self.context.name), self.settings.naming)
        return sql_rows.sample_requests(only(Frame, items, self.context.name), self.settings.naming, _ROWS_A_STATEMENT)

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        tables = None
        try:
            async with asyncio.timeout(self.settings.timeout):
                tables = self._tables.get(signal) or await self._connect(signal)
                if signal == "logs":
                    await tables.add_events(body)
                else:
                    await self._expire(tables)  # first, since the disk may be full
                    await tables.add_samples(sql_rows.samples_in(body))
        except BaseException as error:
            if broken := self._tables.pop(signal, None):
                broken.connection.terminate()
            if isinstance(
                error, asyncpg.PostgresError | asyncpg.InterfaceError | asyncpg.InternalClientError | OSError
            ):
                return self._trouble(error, connected=tables is not None)
            raise
        return TAKEN

    async def disconnect(self) -> None:
        while self._tables:
            self._tables.popitem()[1].connection.terminate()

    async def _connect(self, signal: Signal) -> Tables:
        parts, tls = urlsplit(self.settings.endpoint), self.settings.tls
        connection = await asyncpg.connect(
            host=parts.hostname,
            port=parts.port or 5432,
            user=unquote(parts.username or ""),
            password=self.settings.plain_password(),
            database=unquote(parts.path.strip("/")),
            ssl=False if tls.insecure else tls.context(),
            statement_cache_size=0,  # a pooler may give each statement another session
            server_settings={"application_name": "hallsight"},
        )
        tables = self._tables[signal] = Tables(connection)
        await tables.prepare()
        return tables

    async def _expire(self, tables: Tables) -> None:
        if self.settings.retention and time.monotonic() - self._expired_at >= _EXPIRE_EVERY:
            self._expired_at = time.monotonic()
            try:
                await tables.expire(self.settings.retention)
            except asyncpg.PostgresError as error:
                log.warning("%s: old rows stay for another hour: %r", self.context.name, str(error))

    def _trouble(self, error: Exception, *, connected: bool) -> Outcome:
        if isinstance(error, asyncpg.PostgresError):
            hopeless = error.sqlstate[:2] in _NEVER_TAKEN and error.server_source_filename not in _WRAPAROUND
            return Outcome("refused" if connected and hopeless else "retry", error.sqlstate, f"it answered: {error}")
        if "rejected SSL upgrade" in str(error):
            return Outcome("retry", "tls", "it offers no TLS; turn that on, or set `tls: {insecure: true}`")
        if not isinstance(error, OSError):
            return Outcome("retry", "connection", "the connection broke, or the port is not PostgreSQL's")
        failure = (
            timeout_failure(self.settings.timeout) if isinstance(error, TimeoutError) else connection_failure(error)
        )
        return Outcome("retry", failure.reason, failure.message)
