"""One POST, judged by OTLP's retry rules."""

import asyncio
import base64
import logging
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import httpx
from isal import igzip

from hallsight.exporters.outcome import Outcome
from hallsight.exporters.settings import SendingSettings
from hallsight.pipeline.failures import connection_failure, timeout_failure
from hallsight.pipeline.settings import without_credentials
from hallsight.replies import retry_after
from hallsight.site.names import is_loopback

_RETRIED = (429, 502, 503, 504)
# OTLP and remote write drop these too, as requests that can never succeed. But the same data does, with a new token.
_NOT_ADMITTED = (401, 403, 407)
_TOO_LARGE_IN_GO = "request body too large"  # which the Collector sends with a 400
_LONGEST_REPLY = 4 * 2**20
_ADVICE = {
    401: "check the credentials in `headers`",
    403: "check the credentials in `headers`",
    404: "check the endpoint's path, and that the backend takes this signal",
    407: "check the user and password in HTTP_PROXY",
    413: "raise its limit or its proxy's, or lower `sending_queue.batch.max_size`",
    415: "check `encoding` and `compression`",
}


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes


def with_path(url: str, path: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/") + path).geturl()


def shown(url: str) -> str:
    """A URL as it may be logged."""
    return without_credentials(url).partition("?")[0]


def url_secrets(url: str) -> list[str]:
    parts = urlsplit(url)
    return [unquote(parts.password or ""), _basic_token(url), *(p.partition("=")[2] for p in parts.query.split("&"))]


def plain_text(reply: Reply) -> str:
    return "" if "html" in reply.content_type else reply.body.decode(errors="replace")


class Poster:
    """Posts to one URL, and to no other: a redirect is a refusal, since following it would hand on our credentials."""

    def __init__(self, url: str, content_type: str, settings: SendingSettings) -> None:
        self._url, self._settings = without_credentials(url), settings
        headers = {"user-agent": "hallsight", "accept-encoding": "identity"}
        if token := _basic_token(url):
            headers["authorization"] = f"Basic {token}"
        headers |= settings.plain_headers() | {"content-type": content_type}
        if settings.compression == "gzip":
            headers["content-encoding"] = "gzip"
        name = settings.tls.server_name_override
        self._extensions = {"sni_hostname": name} if name else {}
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs every request, with its URL
        self._client = httpx.AsyncClient(
            headers=headers,
            verify=settings.tls.context(),
            timeout=None,
            follow_redirects=False,
            trust_env=not is_loopback(urlsplit(url).hostname or ""),  # HTTPS_PROXY and NO_PROXY, as Go reads them
        )

    async def post(
        self, body: bytes, taken: Callable[[Reply], Outcome], complaint: Callable[[Reply], str] = plain_text
    ) -> Outcome:
        """`taken` reads the body of a success, and `complaint` that of an error."""
        if self._settings.compression == "gzip":
            body = igzip.compress(body, compresslevel=1, mtime=0)
        response, received = None, bytearray()
        try:
            async with (
                asyncio.timeout(self._settings.timeout),
                self._client.stream("POST", self._url, content=body, extensions=self._extensions) as response,
            ):
                async for chunk in response.aiter_raw():
                    received += chunk
                    if len(received) > _LONGEST_REPLY:
                        break
        except (httpx.TransportError, OSError) as error:
            if response is None:  # else the status stands, though the body broke off
                return Outcome("retry", *_connection_trouble(error, self._settings.timeout))
        assert response is not None
        reply = Reply(response.status_code, response.headers.get("content-type", ""), bytes(received))
        if response.is_success:
            return taken(reply)
        reason = f"HTTP {reply.status}"
        words = complaint(reply).strip()
        status = 413 if reply.status == 400 and _TOO_LARGE_IN_GO in words else reply.status
        advice = "give the final address as `endpoint`" if 300 <= status < 400 else _ADVICE.get(status)
        cause = f"it answered {reason}" + (f" ({words})" if words else "") + (f"; {advice}" if advice else "")
        wait = retry_after(response.headers.get("retry-after", ""))  # also for a caller that retries more than OTLP
        if status in _RETRIED + _NOT_ADMITTED:
            return Outcome("retry", reason, cause, wait)
        return Outcome("refused", reason, cause, wait, too_large=status == 413)

    async def close(self) -> None:
        await self._client.aclose()


def _basic_token(url: str) -> str:
    parts = urlsplit(url)
    if parts.username is None:
        return ""
    return base64.b64encode(f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()).decode()


def _connection_trouble(error: BaseException, timeout: float) -> tuple[str, str]:
    failure = timeout_failure(timeout) if isinstance(error, TimeoutError) else connection_failure(error)
    return failure.reason, failure.message
