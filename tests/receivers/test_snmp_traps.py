import asyncio
import contextlib
import random
import socket
import subprocess
import time
import tracemalloc

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pysnmp.proto.api import v2c

from hallsight.errors import HallsightError
from hallsight.receivers.snmp.traps.messages import DroppedError
from hallsight.receivers.snmp.traps.security import admit
from hallsight.site.map import Device, Site
from tests.support.polled import receiver_of
from tests.support.programs import environment, program
from tests.support.readings import values
from tests.support.redfish import until
from tests.support.traps import ON_BATTERY, encoded_trap

LINK_DOWN, LIEBERT = "1.3.6.1.6.3.1.1.5.3", "1.3.6.1.4.1.476.1.42.3"
SITE = Site([Device("ups-1", extra={"address": "127.0.0.1"}), Device("ups-2", extra={"address": "192.0.2.2"})])
V2C, SECRET = "-v2c -c public", "marker-s3cret"
USER = {"username": "traps", "password": SECRET, "privacy_password": "marker-privacy"}


def v3(auth="SHA", privacy="AES", password=SECRET, key="marker-privacy", level="authPriv", user="traps"):
    return f"-v3 -e 0x8000000001020304 -u {user} -l {level} -a {auth} -A {password} -x {privacy} -X {key}"


class Heard(list):
    emit = list.append

    def __init__(self, receiver, folder):
        self.receiver, self._folder = receiver, folder

    def dropped(self, reason):
        frame = self.receiver.context.health.frame(0)
        return sum(values(frame, "hallsight_receiver_dropped_readings_total", reason=reason))

    async def send(self, login, *words, tool="snmptrap"):
        """Returns once it was taken or dropped."""
        before = len(self) + self.receiver.dropped.total()
        command = [program(tool), *login.split(), "-r0", "-t60", f"127.0.0.1:{self.receiver.port}", *words]
        own = environment() | {"MIBS": "", "SNMP_PERSISTENT_DIR": str(self._folder)}
        await asyncio.to_thread(subprocess.run, command, env=own, check=True, capture_output=True)
        await until(lambda: len(self) + self.receiver.dropped.total() > before)

    def said(self):
        return [(dict(e.resource)["dc.device"], dict(e.attributes).get("dc.snmp.trap.name"), e.severity) for e in self]


@pytest.fixture
def listening(tmp_path):
    @contextlib.asynccontextmanager
    async def listen(**keys):
        receiver = receiver_of("snmp_traps", SITE, endpoint="127.0.0.1:0", **keys)
        await receiver.start()
        heard = Heard(receiver, tmp_path)
        task = asyncio.create_task(receiver.run(heard))
        try:
            yield heard
        finally:
            task.cancel()
            await asyncio.wait([task])
            await receiver.close()

    return listen


async def test_on_battery_a_leak_and_a_link_that_went_down(listening):
    condition = (f"{LIEBERT}.2.3.1.2.1", "o")
    async with listening() as heard:
        await heard.send(V2C, "", ON_BATTERY, "1.3.6.1.2.1.33.1.2.3.0", "i", "12")
        await heard.send(V2C, "", f"{LIEBERT}.3.0.1", *condition, f"{LIEBERT}.2.1.14")
        await heard.send(V2C, "", f"{LIEBERT}.3.0.1", *condition, f"{LIEBERT}.2.1.6")
        await heard.send(V2C, "", LINK_DOWN, "1.3.6.1.2.1.2.2.1.1.7", "i", "7", "1.3.6.1.2.1.2.2.1.2.7", "s", "swp7")
        await heard.send(V2C, "", "1.3.6.1.4.1.32473.0.9", "1.3.6.1.6.3.18.1.4.0", "s", SECRET)
    names = [("on_battery", "critical"), ("leak", "critical"), ("alarm", "warning"), ("link_down", "warning")]
    assert heard.said() == [("ups-1", *each) for each in [*names, (None, "info")]]
    assert heard[0].body == "It runs on its battery. 1.3.6.1.2.1.33.1.2.3.0 = 12"
    assert dict(heard[3].attributes)["hw.id"] == "swp7"
    assert heard[4].body == "Trap 1.3.6.1.4.1.32473.0.9."


async def test_v1_a_relay_an_inform_and_a_name_of_ones_own(listening):
    own = {"oid": "1.3.6.1.4.1.32473.0.7", "name": "leak", "severity": "critical"}
    async with listening(community=["public", SECRET], traps=[own]) as heard:
        await heard.send("-v1 -c public", "1.3.6.1.2.1.33.2", "192.0.2.2", "6", "1", "")
        await heard.send("-v1 -c public", "1.3.6.1.4.1.32473", "192.0.2.9", "2", "0", "")
        await heard.send(f"-v2c -c {SECRET}", "", own["oid"], tool="snmpinform")  # which fails unless it is answered
        await heard.send("-v2c -c wrong", "", ON_BATTERY)
        await heard.send(v3(), "", ON_BATTERY)
    expected = [("ups-2", "on_battery", "critical"), ("ups-1", "link_down", "warning"), ("ups-1", "leak", "critical")]
    assert (heard.said(), heard.dropped("auth")) == (expected, 2)


@pytest.mark.parametrize(
    ("auth", "privacy"),
    [("MD5", "DES"), *((f"SHA-{n}", "AES") for n in (224, 384, 512)), ("SHA-256", "AES-192"), ("SHA", "AES-256")],
)
async def test_v3(listening, auth, privacy):
    async with listening(**USER, auth_type=auth, privacy_type=privacy) as heard:
        await heard.send(v3(auth, privacy), "", ON_BATTERY)
    assert heard.said() == [("ups-1", "on_battery", "critical")]


async def test_v3_takes_nothing_less(listening, caplog):
    wrong = [v3(password="marker-wrong"), v3(key="marker-wrong"), v3(user="other"), V2C]
    async with listening(**USER) as heard:
        for login in (*wrong, v3(level="authNoPriv"), v3(level="noAuthNoPriv")):
            await heard.send(login, "", ON_BATTERY)
    assert (heard, heard.dropped("auth")) == ([], 6)
    assert caplog.text.count("was dropped") == 1
    assert "marker" not in caplog.text + repr(heard.receiver.settings)


async def test_a_v3_trap_is_told_from_an_inform_by_its_pdu_and_not_by_the_reportable_flag(listening):
    def message(flags, tag, engine=b"\x80\0\0\0\x01"):
        def ber(tag, *parts):
            return bytes([tag, sum(map(len, parts))]) + b"".join(parts)

        zero, empty = ber(2, b"\0"), ber(4)
        header = ber(0x30, zero, ber(2, b"\x05\xc0"), ber(4, bytes([flags])), ber(2, b"\x03"))
        security = ber(4, ber(0x30, ber(4, engine), zero, zero, ber(4, b"traps" if engine else b""), empty, empty))
        cold_start = ber(
            0x30, ber(6, bytes.fromhex("2b060106030101040100")), ber(6, bytes.fromhex("2b0601060301010501"))
        )
        pdu = ber(tag, zero, zero, zero, ber(0x30, cold_start))
        return ber(0x30, ber(2, b"\x03"), header, security, ber(0x30, empty, empty, pdu))

    async with listening(username="traps") as heard:
        traps = [message(0, 0xA7), message(4, 0xA7)]
        informs = [message(4, 0xA0, engine=b""), message(4, 0xA6), message(0, 0xA6)]
        taken = [heard.receiver.take(each, "a", time.monotonic())[0] is not None for each in (*traps, *informs)]
    assert (taken, heard.receiver.dropped) == ([True, True, False, False, False], {"v3_inform": 3})


async def test_a_damaged_v3_trap_is_dropped(listening):
    async with listening(**USER, max_per_sender=10**6) as heard:
        caught, take = [], heard.receiver.take
        heard.receiver.take = lambda *given: caught.append(given[0]) or take(*given)
        await heard.send(v3(), "", ON_BATTERY)
    (whole,), draw = caught, random.Random(1)
    for at in range(len(whole)):
        damaged = whole[:at] + bytes([whole[at] ^ draw.randrange(1, 256)]) + whole[at + 1 :]
        assert take(damaged, "a", time.monotonic()) == take(whole[:at], "a", time.monotonic()) == (None, b"")
    assert heard.receiver.dropped.total() == 2 * len(whole)


async def test_every_datagram_of_a_flood_is_an_event_or_is_counted(listening):
    good, draw, count = encoded_trap(), random.Random(1), 10_000
    async with listening(max_per_sender=2) as heard:
        address = ("127.0.0.1", heard.receiver.port)
        with socket.socket(type=socket.SOCK_DGRAM) as loud, socket.socket(type=socket.SOCK_DGRAM) as quiet:
            loud.bind(("127.0.0.2", 0))
            for number in range(count):  # nothing reads meanwhile, so the kernel's buffer overflows
                loud.sendto((good, good[:-1], draw.randbytes(900))[number % 3], address)
            await until(lambda: heard and not has_unread(heard.receiver))
            quiet.sendto(good, address)
            await until(lambda: heard.said()[-1][0] == "ups-1")
    reasons = [heard.dropped(reason) for reason in ("malformed", "sender_limit", "overflow")]
    assert all(reasons)
    assert len(heard) + sum(reasons) == count + 1


def has_unread(receiver):
    with contextlib.suppress(BlockingIOError):
        return receiver._socket.recv(1, socket.MSG_PEEK)


def test_a_flood_from_many_senders_is_bounded():
    receiver, good, now = receiver_of("snmp_traps", max_per_second=5), encoded_trap(), time.monotonic()
    taken = sum(receiver.take(good, f"sender-{n}", now)[0] is not None for n in range(100))
    assert (taken, receiver.dropped) == (50, {"limit": 50})
    tracemalloc.start()
    for n in range(20_000):
        receiver.take(b"", f"stranger-{n}", now)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert receiver.take(good, "sender-0", now + 1)[0]


OIDS = st.lists(st.integers(0, 2**32 - 1), max_size=8).map(lambda arcs: (1, 3, 9, *arcs))
VALUES = st.integers(-(2**31), 2**64 - 1) | st.binary(max_size=300) | OIDS


def typed(value):
    if isinstance(value, int):
        return v2c.Integer32(value) if value < 2**31 else v2c.Counter64(value)
    return v2c.OctetString(value) if isinstance(value, bytes) else v2c.ObjectIdentifier(value)


@seed(1)
@settings(deadline=None)
@given(OIDS, st.dictionaries(OIDS, VALUES, max_size=5), st.data())
def test_it_reads_what_pysnmp_writes_and_no_part_of_it(oid, objects, data):
    whole = encoded_trap([(name, typed(value)) for name, value in objects.items()], oid)
    trap, answer = admit(whole, [b"public"], None)
    assert (trap.oid, trap.objects, answer) == (oid, objects, b"")
    with pytest.raises(DroppedError, match="malformed"):
        admit(whole[: data.draw(st.integers(0, len(whole) - 1))], [b"public"], None)


SOUND = encoded_trap(
    [("1.3.6.1.2.1.2.2.1.2.7", v2c.OctetString("swp7")), ("1.3.6.1.2.1.1.5.0", v2c.IpAddress("1.2.3.4"))]
)


@seed(1)
@settings(deadline=None, max_examples=300)
@given(st.dictionaries(st.integers(0, len(SOUND) - 1), st.integers(0, 255), max_size=4), st.binary(max_size=60))
def test_any_datagram_is_an_event_or_is_counted(changes, junk):
    receiver = receiver_of("snmp_traps", SITE)
    datagrams = (bytes(changes.get(at, byte) for at, byte in enumerate(SOUND)), junk)
    events = [event for each in datagrams if (event := receiver.take(each, "a", time.monotonic())[0])]
    assert len(events) + receiver.dropped.total() == 2
    assert all(event.body.isprintable() for event in events)


async def test_it_listens_on_loopback_unless_told_and_a_probe_waits_for_one_trap(tmp_path):
    receiver = receiver_of("snmp_traps")
    assert receiver.settings.endpoint.startswith("127.0.0.1:")
    probe = asyncio.create_task(receiver.probe("127.0.0.1:0", ""))
    await until(lambda: receiver.port)
    with pytest.raises(HallsightError, match=r"cannot listen .*in use.*snmptrapd"):
        await receiver_of("snmp_traps", endpoint=f"127.0.0.1:{receiver.port}").start()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(encoded_trap(), ("127.0.0.1", receiver.port))
    assert [event.body for event in (await probe).events] == ["It runs on its battery."]
    with pytest.raises(HallsightError, match="no trap came; check where"):
        await receiver_of("snmp_traps", timeout="10ms").probe("127.0.0.1:0", "")
