"""The `gnmi` receiver. The switch streams samples, and a poll hands on those that came since the last."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

from hallsight.dialects.naming import device_named
from hallsight.errors import InputError, SourceError
from hallsight.pipeline.grpc_channel import is_untrusted, open_channel
from hallsight.pipeline.polling import Poll, Poller, PollingReceiver
from hallsight.receivers.gnmi.leaves import path_of
from hallsight.receivers.gnmi.meanings import SUBSCRIPTIONS, Subscription
from hallsight.receivers.gnmi.settings import GnmiSettings, GnmiTarget
from hallsight.receivers.gnmi.state import State
from hallsight.site.map import Site

_ENCODINGS = {"proto": gnmi_pb2.PROTO, "json_ietf": gnmi_pb2.JSON_IETF, "json": gnmi_pb2.JSON}
_NOT_SERVED = ("NOT_FOUND", "INVALID_ARGUMENT", "UNIMPLEMENTED")
_ASK_AGAIN = 600  # seconds, for a path that the switch does not serve
_SHARE_OF_TIMEOUT = 0.8  # for which a poll that has some samples waits for the rest
_QUIET = 0.05  # seconds
_KEPT_INTERVALS = 5
_LARGEST_MESSAGE = 64 * 2**20


@dataclass
class _Stream:
    """Each path has a call of its own, since a switch ends a whole call for one path that it lacks."""

    subscription: Subscription
    began: float
    task: "asyncio.Task[None] | None" = None
    synced: bool = False  # its first round is complete
    useful: bool = False  # it has given something that we read
    fresh: bool = False  # and has since the last poll
    heard: float = 0
    pieces: int = 0  # notifications in its first round
    failure: SourceError | None = None


class GnmiPoller(Poller):
    kind = "switch"

    def __init__(self, settings: GnmiSettings, site: Site, target: GnmiTarget) -> None:
        self.device = target.device or device_named({}, site, target.endpoint)
        self._settings, self._target, self._state = settings, target, State(site, self.device)
        self._secure = target.endpoint.startswith("https://") or not (
            target.endpoint.startswith("http://") or settings.tls.insecure
        )
        login = (("username", settings.username), ("password", settings.password.get_secret_value()))
        self._login = login if settings.username else ()
        self._channel: grpc.aio.Channel | None = None
        self._streams: list[_Stream] = []
        self._changed = asyncio.Event()
        self._recorded: list[Any] | None = None

    async def poll(self, time_ns: int) -> Poll:
        began = time.monotonic()
        await self._closing_if_it_fails(self._await_samples)
        settings, notes = self._settings, []
        for stream in self._streams:
            if stream.failure or (stream.useful and not stream.fresh) or not (stream.synced or stream.useful):
                why = stream.failure.message.partition(";")[0] if stream.failure else "nothing came in time"
                notes.append(f"No {stream.subscription.gives} from {stream.subscription}: {why}.")
            stream.fresh = False
        self._state.forget_before(began - settings.timeout - _KEPT_INTERVALS * settings.collection_interval)
        return self._state.poll(time_ns, began, notes)

    async def record(self) -> bytes:
        """Only notifications with leaves that we read, as a line of JSON each."""
        recorded: list[Any] = []
        self._recorded = recorded
        try:
            await self._closing_if_it_fails(self._await_samples)
        finally:
            self._recorded = None
        return "".join(f"{json.dumps(json_format.MessageToDict(each))}\n" for each in recorded).encode()

    async def close(self) -> None:
        tasks, self._streams = [stream.task for stream in self._streams if stream.task], []
        channel, self._channel = self._channel, None
        for task in tasks:
            task.cancel()
        if channel:
            await channel.close()
        if tasks:
            await asyncio.wait(tasks)

    async def _closing_if_it_fails(self, work: Callable[[], Awaitable[None]]) -> None:
        """A connection that has gone silent may never end, so the next poll makes a new one."""
        try:
            await work()
        except BaseException:
            await self.close()
            raise

    async def _await_samples(self) -> None:
        deadline = time.monotonic() + self._settings.timeout * _SHARE_OF_TIMEOUT
        if not self._streams:
            await self._connect()
        for index, stream in enumerate(self._streams):
            if self._is_to_be_renewed(stream):
                await self._end(stream)
                self._streams[index] = self._subscribe(stream.subscription)
        while True:
            self._changed.clear()
            live = [stream for stream in self._streams if not stream.failure]
            awaited = [stream for stream in live if self._is_awaited(stream)]
            any_fresh = any(stream.fresh for stream in self._streams)
            if any_fresh and (not awaited or time.monotonic() >= deadline):
                return await self._await_rest_of_round(min(deadline, time.monotonic() + 1))
            if not awaited:
                failures = (stream.failure for stream in self._streams if stream.failure)
                raise next(failures, SourceError("empty", "it sent no port's readings; check `paths`"))
            try:
                async with asyncio.timeout(deadline - time.monotonic() if any_fresh else None):
                    await self._changed.wait()
            except TimeoutError:
                return None

    async def _await_rest_of_round(self, deadline: float) -> None:
        """Nothing marks the end of a round that comes port by port, except that no more comes."""
        in_pieces = [stream for stream in self._streams if stream.pieces > 1]
        while in_pieces and max(each.heard for each in in_pieces) + _QUIET > time.monotonic() < deadline:
            await asyncio.sleep(_QUIET)

    def _is_awaited(self, stream: _Stream) -> bool:
        """Some switches never mark the end of the first round. That is waited for once."""
        if not stream.synced and time.monotonic() - stream.began < self._settings.timeout * _SHARE_OF_TIMEOUT:
            return True
        return not stream.fresh and (stream.useful or not any(each.useful or each.synced for each in self._streams))

    def _is_to_be_renewed(self, stream: _Stream) -> bool:
        now, settings = time.monotonic(), self._settings
        if stream.failure:
            return stream.failure.reason != "not_served" or now - stream.began > _ASK_AGAIN
        # A path that has fallen silent is sent anew to a new subscriber, even by a switch that sends only changes.
        return stream.useful and now - stream.heard > settings.timeout / 2 + 2 * settings.collection_interval

    async def _end(self, stream: _Stream) -> None:
        if stream.task:
            stream.task.cancel()
            await asyncio.wait([stream.task])

    def _new_channel(self) -> grpc.aio.Channel:
        """It shares its connection with no other."""
        address = self._target.endpoint.rpartition("://")[2]
        options = [("grpc.max_receive_message_length", _LARGEST_MESSAGE), ("grpc.use_local_subchannel_pool", 1)]
        return open_channel(address, self._settings.tls if self._secure else None, options)

    async def _connect(self) -> None:
        settings, self._channel = self._settings, self._new_channel()
        try:
            able = await gnmi_pb2_grpc.gNMIStub(self._channel).Capabilities(
                gnmi_pb2.CapabilityRequest(), metadata=self._login
            )
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise self._failure(error) from None
            able = gnmi_pb2.CapabilityResponse()
        except asyncio.CancelledError as cancelled:
            raise cancelled.with_traceback(None) from None  # see `_follow`
        paths: str = self._target.paths or settings.paths
        if paths == "auto":
            paths = "sonic" if any(each.name.startswith("sonic") for each in able.supported_models) else "openconfig"
        offered = [] if paths == "sonic" else [each for each in _ENCODINGS.values() if each in able.supported_encodings]
        self._encoding = _ENCODINGS.get(settings.encoding, offered[0] if offered else gnmi_pb2.JSON_IETF)
        self._streams = [self._subscribe(each) for each in SUBSCRIPTIONS[paths]]

    def _subscribe(self, subscription: Subscription) -> _Stream:
        stream = _Stream(subscription, time.monotonic())
        # SONiC knows a subscriber by its address and port, and ends its subscription when another comes from there.
        own = self._new_channel() if subscription.target else None
        stream.task = asyncio.create_task(self._follow(stream, own))
        return stream

    async def _follow(self, stream: _Stream, own: grpc.aio.Channel | None) -> None:
        interval = round(self._settings.collection_interval * 1e9)
        path, target = path_of(stream.subscription.path), stream.subscription.target
        wanted = gnmi_pb2.SubscriptionList(
            prefix=gnmi_pb2.Path(target=target),
            subscription=[gnmi_pb2.Subscription(path=path, mode=gnmi_pb2.SAMPLE, sample_interval=interval)],
            mode=gnmi_pb2.SubscriptionList.STREAM,
            encoding=self._encoding,
        )
        call = gnmi_pb2_grpc.gNMIStub(own or self._channel).Subscribe(metadata=self._login)
        try:
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # if it has ended, reading says why
                await call.write(gnmi_pb2.SubscribeRequest(subscribe=wanted))
            while (response := await call.read()) is not grpc.aio.EOF:
                self._take(stream, response)
            stream.failure = SourceError("connection", "it ended the subscription; see its own log")
        except grpc.aio.AioRpcError as error:
            stream.failure = self._failure(error, served=stream.useful)
        except asyncio.CancelledError:
            # gRPC keeps a connection for as long as its call's object lives, and a cancelled task's traceback would
            # keep that until the next collection. It also raises this for a call that the switch cancelled.
            stream.failure = SourceError("connection", "it cancelled the subscription; see its own log")
        finally:
            call.cancel()
            self._changed.set()
            if own:
                await own.close()

    def _take(self, stream: _Stream, response: Any) -> None:
        stream.synced |= response.sync_response
        if self._state.take(response.update, time.monotonic()):
            stream.useful, stream.fresh, stream.heard = True, True, time.monotonic()
            stream.pieces += not stream.synced
            if self._recorded is not None:
                self._recorded.append(response)
        self._changed.set()

    def _failure(self, error: grpc.aio.AioRpcError, *, served: bool = False) -> SourceError:
        code, said = error.code().name, " ".join((error.details() or "").split())
        if secret := self._settings.password.get_secret_value():
            said = said.replace(secret, "hidden")
        if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            return SourceError("auth", "it refused our credentials; check the username and password")
        if code in _NOT_SERVED:
            why = said[:200].replace(";", ",")
            if served:  # SONiC ends a running subscription with INVALID_ARGUMENT, whatever the cause
                return SourceError("connection", f"it ended the subscription ({why}); see its own log")
            return SourceError("not_served", f"it refused the path ({why}); check `paths` and `collection_interval`")
        if code == "UNAVAILABLE" and self._secure and is_untrusted(said):
            advice = "give its CA as `tls.ca_file`, and its name as `tls.server_name_override`"
            return SourceError("certificate", f"its certificate is not trusted; {advice}")
        for words, reason, message in _CONNECTION_FAILURES if code == "UNAVAILABLE" else ():
            if any(each in said.lower() for each in words):
                return SourceError(reason, message)
        advice = "check the port" + ("" if self._secure else ", and whether it wants TLS")
        return SourceError("connection", f"the call failed with {code} ({said[:200]}); {advice}")


_CONNECTION_FAILURES = (
    (("connection refused",), "refused", "the connection was refused; check the port, and that gNMI is turned on"),
    (("resol", "dns"), "dns", "its name does not resolve; check the spelling, or use its address"),
    (("unreachable", "no route"), "unreachable", "there is no route to it; check that it is on, and on this network"),
    (("ssl", "tls", "handshake"), "tls", "TLS failed; check the `tls` settings, or use http://host:port for no TLS"),
)


class GnmiReceiver(PollingReceiver[GnmiSettings]):
    settings_type = GnmiSettings

    def poller(self, target: GnmiTarget) -> Poller:
        return GnmiPoller(self.settings, self.context.site, target)

    def read_saved(self, path: Path, device: str, time_ns: int) -> Poll:
        """Responses in protobuf's JSON, one after another, as `--record` or `gnmic --format protojson` writes them."""
        text, state, at = (
            path.read_bytes().decode("utf-8-sig", "replace"),
            State(self.context.site, device or "switch"),
            0,
        )
        useful, notes = False, []
        while (at := text.find("{", at)) >= 0:
            try:
                document, at = json.JSONDecoder().raw_decode(text, at)
                response = json_format.ParseDict(document, gnmi_pb2.SubscribeResponse(), ignore_unknown_fields=True)
            except (ValueError, RecursionError, json_format.ParseError, SystemError):  # the last for a key of \ud800
                notes.append(f"It is damaged from line {text.count(chr(10), 0, at) + 1} on; what came before is read.")
                break
            useful |= state.take(response.update, 0)
        if not useful:
            raise InputError("it holds no gNMI notification of a port, in protobuf's JSON", path)
        return state.poll(time_ns, None, notes)
