"""Where lists of targets come from: Prometheus's `file_sd` and `http_sd`, and a Kubernetes service."""

import asyncio
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import yaml
from pydantic import Field, SecretStr, field_validator

from hallsight import yaml_text
from hallsight.errors import InputError, LimitError, SourceError
from hallsight.files import read_text
from hallsight.pipeline.failures import connection_failure, status_failure
from hallsight.pipeline.settings import ClientTls, LocalPath, PositiveDuration, Settings, Url, without_credentials
from hallsight.replies import ACCEPTED, pieces_of

MOST_TARGETS = 100_000  # of one source
MOST_LIST_BYTES = 64 * 2**20
_MOST_PAGES = 1000
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_KubernetesName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")]


class Listed(NamedTuple):
    address: str  # host or host:port
    labels: Mapping[str, str]


class Source(Settings, ABC):
    one_device_many_hosts: ClassVar[bool] = False
    refresh_interval: PositiveDuration = 60
    timeout: PositiveDuration = 30
    endpoint: str = ""  # with {address}, {host} or {port}. By default, the address as the receiver would read it

    @field_validator("endpoint")
    @classmethod
    def _holds_the_address(cls, endpoint: str) -> str:
        names = set(re.findall(r"\{(\w*)\}", endpoint))
        if endpoint and not (names & {"address", "host"} and names <= {"address", "host", "port"}):
            raise ValueError("it needs {address} or {host}, and may have {port}, as in http://{host}:9400/metrics")
        return endpoint

    @abstractmethod
    def title(self) -> str:
        """For logs and labels; it holds no secret."""

    @abstractmethod
    async def read(self) -> list[Listed]:
        """Raises `SourceError` or `InputError`, and never gives half a list."""

    def device_labels(self) -> tuple[str, ...]:
        """The labels that may name a target's device, the first winning."""
        return ("dc_device",)


class _Labelled(Source):
    device_label: str = ""

    def device_labels(self) -> tuple[str, ...]:
        usual = ("dc_device", "kubernetes_node", "nodename", "node", "hostname", "__meta_netbox_name")
        return (self.device_label,) if self.device_label else usual


class FileSd(_Labelled):
    files: Annotated[list[LocalPath], Field(min_length=1)]  # a file's own name may have a *
    refresh_interval: PositiveDuration = 15

    def title(self) -> str:
        return f"file_sd {', '.join(map(str, self.files))}"

    async def read(self) -> list[Listed]:
        return await asyncio.to_thread(self._read)

    def _read(self) -> list[Listed]:
        listed: list[Listed] = []
        for pattern in self.files:
            if not pattern.parent.is_dir():
                raise InputError("there is no such folder", pattern.parent)
            for path in sorted(pattern.parent.glob(pattern.name)) if "*" in pattern.name else [pattern]:
                try:
                    listed += read_groups(_parsed(read_text(path, MOST_LIST_BYTES)))
                except SourceError as error:
                    raise InputError(error.message, path) from None
        return listed


class HttpSd(_Labelled):
    url: Url
    username: str = ""
    password: SecretStr = SecretStr("")
    headers: dict[str, SecretStr] = {}  # noqa: RUF012
    tls: ClientTls = ClientTls()

    def title(self) -> str:
        return f"http_sd {without_credentials(self.url)}"

    async def read(self) -> list[Listed]:
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        headers["X-Prometheus-Refresh-Interval-Seconds"] = f"{self.refresh_interval:g}"
        login = (self.username, self.password.get_secret_value()) if self.username else None
        return read_groups(await _get(self.url, self.tls, headers, login))


class KubernetesSd(Source):
    one_device_many_hosts = True  # a node may run several of the pods
    service: _KubernetesName
    namespace: _KubernetesName
    port: str = ""  # a name or a number; needed where the service has several, and none is `metrics`
    api_server: Url | None = None  # by default, the cluster that we run in
    token_file: LocalPath = _ACCOUNT / "token"
    tls: ClientTls | None = None
    refresh_interval: PositiveDuration = 30

    def title(self) -> str:
        return f"kubernetes_sd {self.namespace}/{self.service}"

    async def read(self) -> list[Listed]:
        url = f"{self._server()}/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"
        headers, tls = await asyncio.to_thread(self._credentials)
        query = {"labelSelector": f"kubernetes.io/service-name={self.service}", "limit": "100"}
        slices: list[Any] = []
        for _ in range(_MOST_PAGES):
            try:
                page = await _get(url, tls, headers, None, query)
            except SourceError as error:
                advice = f"its service account must be allowed to list endpointslices in {self.namespace}"
                raise SourceError("auth", f"it refused us; {advice}") if error.reason == "auth" else error from None
            try:
                slices += page["items"] or ()
                if not (onward := page.get("metadata", {}).get("continue")):
                    return self._endpoints(slices)
                query["continue"] = str(onward)
            except (LookupError, TypeError, AttributeError):
                raise SourceError("malformed", "the reply is no list of EndpointSlices; check `api_server`") from None
        raise LimitError("pages", f"the list has over {_MOST_PAGES:,} pages, which is the limit")

    def _server(self) -> str:
        if self.api_server:
            return self.api_server.rstrip("/")
        if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
            raise SourceError("outside", "this is not running in a cluster; give `api_server`, `token_file` and `tls`")
        return f"https://{_bracketed(host)}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"

    def _credentials(self) -> tuple[dict[str, str], ClientTls]:
        """Read each time, as the kubelet replaces the token. The pod's own goes to no other server unasked."""
        if self.api_server and "token_file" not in self.model_fields_set:
            return {}, self.tls or ClientTls()
        authority = self.token_file.with_name("ca.crt")
        headers = {"Authorization": f"Bearer {read_text(self.token_file, 2**16).strip()}"}
        return headers, self.tls or ClientTls.model_construct(ca_file=authority if authority.is_file() else None)

    def _endpoints(self, slices: list[Any]) -> list[Listed]:
        """A pod that is not ready is kept: a sick exporter should show as down, and not vanish."""
        if not slices:
            raise SourceError("empty", "there is no such service; check `service` and `namespace`")
        by_pod: dict[str, Listed] = {}
        if not self.port.isdecimal():
            # Pods that lack the container port that the service names are in a slice with no ports.
            slices = [each for each in slices if each.get("ports")] or slices
        for each in sorted(slices, key=lambda each: each.get("addressType") != "IPv4"):
            for endpoint in each.get("endpoints") or ():
                if endpoint.get("addresses") and not (endpoint.get("conditions") or {}).get("terminating"):
                    address = f"{_bracketed(endpoint['addresses'][0])}:{self._port(each.get('ports') or [])}"
                    pod = (endpoint.get("targetRef") or {}).get("name") or address
                    by_pod.setdefault(pod, Listed(address, {"dc_device": str(endpoint.get("nodeName") or "")}))
        return list(by_pod.values())

    def _port(self, ports: list[Any]) -> str:
        if self.port.isdecimal():
            return self.port
        named = {str(port.get("name") or ""): str(port["port"]) for port in ports}
        if not self.port and len(named) == 1:
            return next(iter(named.values()))
        if (wanted := self.port or "metrics") not in named:
            raise SourceError("port", f"it has no port {wanted!r}; give `port` as a number, or one of {sorted(named)}")
        return named[wanted]


def read_groups(groups: object) -> list[Listed]:
    """Prometheus's `[{targets: [...], labels: {...}}]`."""
    listed: list[Listed] = []
    for group in groups if isinstance(groups, list) else [None]:
        targets, labels = (group.get("targets") or [], group.get("labels") or {}) if isinstance(group, dict) else (0, 0)
        if not (isinstance(targets, list) and isinstance(labels, dict) and all(isinstance(t, str) for t in targets)):
            raise SourceError("malformed", 'expected a list such as [{"targets": ["host:9400"], "labels": {}}]')
        texts = {str(name): str(value) for name, value in labels.items() if isinstance(value, str | int)}
        listed += [Listed(target.strip(), texts) for target in targets]
        if len(listed) > MOST_TARGETS:
            raise LimitError("targets", f"it lists over {MOST_TARGETS:,} targets, which is the limit")
    return listed


def _parsed(text: str) -> object:
    if not text.strip():  # as it is for a moment while a script writes it
        raise SourceError("empty", "the file is empty; write [] for no targets")
    try:
        try:
            return json.loads(text)
        except ValueError:
            return yaml.load(text, yaml_text.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        where = f", at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SourceError("malformed", f"this is neither JSON nor YAML{where}") from None


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


async def _get(
    url: str,
    tls: ClientTls,
    headers: Mapping[str, str],
    login: tuple[str, str] | None,
    query: Mapping[str, str] | None = None,
) -> Any:
    """No redirect is followed, so credentials stay with the configured host."""
    import httpx  # only those who discover over HTTP pay for it

    body = bytearray()
    try:
        verify = await asyncio.to_thread(tls.context) if url.lower().startswith("https") else False
        extensions = {"sni_hostname": tls.server_name_override} if tls.server_name_override else {}
        async with (
            httpx.AsyncClient(verify=verify, trust_env=False, timeout=None, auth=login, headers=ACCEPTED) as client,
            client.stream("GET", url, headers=headers, params=query, extensions=extensions) as reply,
        ):
            if reply.status_code != 200:
                raise status_failure(reply.status_code)
            async for piece in pieces_of(reply, MOST_LIST_BYTES):
                body += piece
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        raise connection_failure(error) from None
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise SourceError("malformed", "the reply is not JSON; check the address") from None
