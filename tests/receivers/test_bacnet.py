import asyncio
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hallsight.errors import InputError, SourceError
from hallsight.receivers.bacnet import codec
from hallsight.simulator.faces import bacnet_server
from hallsight.simulator.faces.bacnet_device import FAULT, IN_ALARM, OUT_OF_SERVICE, OVERRIDDEN, Object
from hallsight.simulator.faults import Fault
from hallsight.simulator.hall import Hall
from hallsight.simulator.options import HallOptions
from hallsight.site import map as site_map
from hallsight.site.map import Site
from tests.support.bacnet import (
    Device,
    Router,
    is_multiple,
    point,
    polling,
    receiver_of,
    rows,
    sensor,
    serving,
    thermometers,
)
from tests.support.programs import ROOT, free_port, hallsight
from tests.support.readings import select, value, values

TEMPERATURE, SUPPLY = "hw_temperature_celsius", "dc.coolant.supply.temperature"
IMPATIENT = {"request_timeout": 1, "retries": 0}


def tenths(count):
    return [n / 10 for n in range(1, count + 1)]


async def test_units_flags_and_states():
    objects = {
        (0, 1): sensor(86, 64),
        (0, 2): sensor(21.1, flags=OVERRIDDEN),
        (0, 3): sensor(22, flags=FAULT),
        (0, 4): sensor(23, flags=OUT_OF_SERVICE),
        (0, 5): sensor(55, flags=IN_ALARM),
        (0, 6): sensor(float("nan")),
        (0, 7): sensor(9999),
        (0, 8): sensor(30, 56),
        (2, 1): sensor(2.5, 95),
        (2, 2): sensor(24, 95),
        (3, 1): sensor(0, None),
        (19, 1): sensor(2, None),
    }
    points = [point(f"AI{n}") for n in range(1, 10)] + [
        point("analogValue,1", "dc.coolant.differential_pressure", "bar"),
        point("AV2"),
        point("binary-input:1", "dc.leak.detected", active="0"),
        point("MSV1", "dc.generator.ready", active="1 3"),
    ]
    async with polling(Device(objects), points) as poll:
        first, second = await poll(), await poll()
    read = {labels["hw_id"]: reading for labels, reading in select(first.frame, TEMPERATURE, dc_device="cdu-1")}
    assert read == {"AI1": 30, "AI2": 21.1, "AI5": 55, "AV2": 24}
    assert value(first.frame, "dc_coolant_differential_pressure_pascals") == 250_000
    assert value(first.frame, "dc_leak_detected") == 1
    assert value(first.frame, "dc_generator_ready") == 0
    assert first.dropped == {"fault": 1, "out_of_service": 1, "unreadable": 2, "wild": 1, "unit": 1}
    notes = " ".join(first.notes)
    assert "analog-input:9 (unknown-object)" in notes
    assert "analog-input:8 (psi for hw.temperature, line 2)" in notes
    assert "analog-value:2 gives none, and is taken as Cel" in notes
    assert [event.body for event in first.events] == ["bms has analog-input:5 in alarm: hw.temperature of cdu-1."]
    assert (second.events, second.notes) == ([], first.notes)
    assert second.frame.layout is first.frame.layout


async def test_a_steady_poll_is_a_few_batched_requests():
    async with polling(device := Device(thermometers(200)), rows(200)) as poll:
        await poll()
        device.requests.clear()
        assert values((await poll()).frame, TEMPERATURE) == tenths(200)
    assert len(device.requests) == 4


@pytest.mark.parametrize("claims", [206, 1476])
async def test_a_small_device_gets_smaller_requests(claims):
    aborted = []

    def small(request, reply):
        if len(reply) <= 206 and reply[0] != 0x71:
            return reply
        aborted.append(request)
        return bytes([0x71, request[2], 1])

    async with polling(device := Device(thermometers(30), claims, small), rows(30)) as poll:
        assert values((await poll()).frame, TEMPERATURE) == tenths(30)
        assert bool(aborted) == (claims > 206)
        aborted.clear()
        device.requests.clear()
        assert values((await poll()).frame, TEMPERATURE) == tenths(30)
    assert not aborted
    assert len(device.requests) < 10


async def test_a_device_without_multiple_reads_is_asked_for_one_only_once():
    def rejects(request, reply):
        return bytes([0x60, request[2], 9]) if is_multiple(request) else reply

    async with polling(device := Device({(0, 1): sensor(18.5)}, habit=rejects), rows(1)) as poll:
        assert [value((await poll()).frame, TEMPERATURE) for _ in range(3)] == [18.5] * 3
    assert device.multiples == 1


async def test_a_lost_request_is_sent_again():
    device = Device(thermometers(1), habit=lambda _, reply: reply if len(device.requests) > 1 else b"")
    async with polling(device, rows(1), request_timeout=1) as poll:
        assert value((await poll()).frame, TEMPERATURE) == 0.1
    assert device.requests[0] == device.requests[1]


async def test_a_device_that_drops_large_requests_in_silence():
    device = Device(thermometers(30), habit=lambda _, reply: reply if len(reply) < 400 else b"")
    async with polling(device, rows(30), **IMPATIENT) as poll:
        assert values((await poll()).frame, TEMPERATURE) == tenths(30)


async def test_one_missing_object_that_spoils_a_whole_request_is_set_apart():
    def strict(request, reply):
        spoilt = is_multiple(request) and b"\x5e\x91\x01\x91\x1f\x5f" in reply
        return bytes([0x50, request[2], 14, 0x91, 1, 0x91, 31]) if spoilt else reply

    objects = thermometers(40)
    del objects[0, 17]
    async with polling(device := Device(objects, habit=strict), rows(40)) as poll:
        assert len(values((await poll()).frame, TEMPERATURE)) == 39
        device.requests.clear()
        assert len(values((await poll()).frame, TEMPERATURE)) == 39
    assert device.multiples == 2


async def test_what_was_read_before_silence_is_kept_and_the_next_poll_goes_on_from_there():
    device = Device(thermometers(60), 206)
    async with polling(device, rows(60), **IMPATIENT) as poll:
        whole = await poll()
        device.requests.clear()
        device.habit = lambda _, reply: reply if len(device.requests) <= 2 else b""
        cut = await poll()
        assert values(cut.frame, TEMPERATURE) == tenths(15)
        assert cut.frame.layout is whole.frame.layout
        assert cut.notes[0].startswith("The poll ended early: it did not answer")
        with pytest.raises(SourceError, match="did not answer; check its address") as dead:
            await poll()
        assert dead.value.reason == "timeout"
        device.habit = None
        device.requests.clear()
        assert values((await poll()).frame, TEMPERATURE) == tenths(60)
        assert device.requests[0][5:9] == (16).to_bytes(4, "big")


async def test_units_are_read_again_after_an_outage():
    device = Device(objects := {(0, 1): sensor(30)})
    async with polling(device, rows(1), **IMPATIENT) as poll:
        assert value((await poll()).frame, TEMPERATURE) == 30
        device.habit = lambda *_: b""
        with pytest.raises(SourceError):
            await poll()
        device.habit, objects[0, 1] = None, sensor(95, 64)
        assert value((await poll()).frame, TEMPERATURE) == 35


async def test_devices_behind_a_router_are_reached_by_unicast_and_told_apart():
    router = Router({12: Device({(0, 1): sensor(18.5)}, 206), 13: Device({(0, 1): sensor(31)}, 206)})
    async with serving(router) as at:
        endpoints = {"a": f"7:12@{at}", "b": f"{at}/7:13", "dead": f"{at}/7:14", "astray": f"{at}/8:12"}
        targets = [{"endpoint": endpoint, "device": name} for name, endpoint in endpoints.items()]
        receiver = receiver_of([row for name in endpoints for row in rows(1, name)], targets, **IMPATIENT)
        polls = [receiver.poll_once(receiver.poller(target)) for target in receiver.targets]
        a, b, dead, astray = await asyncio.gather(*polls, return_exceptions=True)
        await receiver.close()
    assert (value(a.frame, TEMPERATURE, dc_device="a"), value(b.frame, TEMPERATURE, dc_device="b")) == (18.5, 31)
    assert (dead.reason, astray.reason) == ("timeout", "no_route")
    assert {frame[:2] for frame in router.frames} == {b"\x81\x0a"}
    assert any(frame[4:11] == b"\x01\x24\x00\x07\x01\x0c\xff" for frame in router.frames)


@pytest.mark.parametrize(("reason", "no_route"), [(0, True), (1, True), (2, False), (4, False)])
def test_a_router_that_is_busy_or_finds_a_request_too_long_still_has_the_route(reason, no_route):
    answer = codec.decode(b"\x81\x0a\x00\x0a\x01\x80\x03" + bytes([reason, 0, 7]))
    assert answer == (codec.Answer("no-route", number=7) if no_route else None)


async def test_a_closed_port_says_so():
    async with serving(Device({})) as closed:
        pass
    await asyncio.sleep(0)
    receiver = receiver_of(rows(1), [{"endpoint": closed, "device": "bms"}])
    with pytest.raises(SourceError, match="check the port") as error:
        await receiver.poll_once(receiver.poller(receiver.targets[0]))
    await receiver.close()
    assert error.value.reason == "refused"


async def test_a_fixed_local_port_is_used_unless_another_program_has_it():
    port, device = free_port(socket.SOCK_DGRAM), Device(thermometers(1))
    async with polling(device, rows(1), local_address=f"127.0.0.1:{port}") as poll:
        with socket.socket(type=socket.SOCK_DGRAM) as other:
            other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            other.bind(("127.0.0.1", port))
            with pytest.raises(SourceError, match="change `local_address`"):
                await poll()
        await poll()
    assert device.senders == {("127.0.0.1", port)}


async def test_a_device_with_none_of_its_points_is_down():
    async with polling(Device({}), rows(3)) as poll:
        with pytest.raises(SourceError, match=r"none of its points \(unknown-object\)"):
            await poll()


@pytest.mark.parametrize("wildcard", [True, False])
async def test_a_long_object_list_is_read_by_index(wildcard):
    def lacks_wildcard(request, reply):
        return bytes([0x50, request[2], 12, 0x91, 1, 0x91, 31]) if b"\x02\x3f\xff\xff" in request else reply

    device = Device(thermometers(900), 480, None if wildcard else lacks_wildcard)
    async with polling(device, []) as poll:
        listed = await poll()
    assert values(listed.frame, "bacnet_present_value") == tenths(900)
    assert "bms,analog-input:900,bms,hw.temperature,degC,,Rack 900 Temp,,90\n" in listed.draft
    assert (b"\x10\x08" in device.requests) != wildcard


async def test_a_recording_reads_back_the_same_and_source_names_can_be_kept(tmp_path):
    device = Device({(0, 1): sensor(86, 64), (0, 2): sensor(1, flags=FAULT)})
    async with polling(device, rows(3), keep_source_names=True) as poll:
        live = await poll()
        (tmp_path / "saved.json").write_bytes(await poll.poller.record())
    saved = poll.receiver.read_saved(tmp_path / "saved.json", "", live.frame.time_ns)
    assert (list(saved.frame.points()), saved.notes) == (list(live.frame.points()), live.notes)
    assert value(live.frame, "bacnet_present_value", unit="degF") == 86


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [
        *((each, "never broadcasts") for each in ("255.255.255.255", "224.0.0.1:47808", "0.0.0.0")),
        *((each, "a network is 1 to 65534") for each in ("gw/65535:1", "gw/7:255", "0:1@gw")),
        *((each, "expected an IPv4 host") for each in ("7:*@gw", "gw:0", "http://gw", "[::1]:47808", "10.0.0.300")),
    ],
)
def test_an_endpoint_is_one_device(endpoint, cause):
    with pytest.raises(ValidationError, match=cause):
        receiver_of(rows(1), [{"endpoint": endpoint}])


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([], "needs rows in points.csv"),
        (rows(1, "bms-1"), "did you mean 'bms-1'"),
        ([point("40001")], "points.csv, line 2: point '40001': this is no BACnet object"),
        ([point("MSV1", "dc.unit.running")], "in a column `active`"),
        ([point("AI1", SUPPLY, "psi")], "does not fit"),
    ],
)
def test_points_that_cannot_work_stop_the_start(points, cause):
    with pytest.raises(InputError, match=cause):
        receiver_of(points, [{"endpoint": "gw", "device": "bms"}])


def test_a_target_finds_its_source_by_name_alias_or_address():
    devices = [site_map.Device("cdu-1", "cdu", aliases=("left",), extra={"address": "192.0.2.1"})]
    for source in ("CDU-1", "left", "192.0.2.1", "192.0.2.1:47808"):
        for target in ({"endpoint": "192.0.2.1"}, {"endpoint": "{address}", "kind": "cdu"}):
            receiver = receiver_of([], [target], site=Site(devices, points=rows(1, source)))
            assert receiver.source_of(receiver.targets[0]) == source


@given(st.binary(max_size=40), st.sampled_from([b"", b"\x01\x00", b"\x01\x00\x30\x01\x0e", b"\x01\x00\x30\x01\x0c"]))
def test_no_datagram_breaks_the_decoder(junk, lead):
    answer = codec.decode(b"\x81\x0a\x00\x00" + lead + junk)
    assert answer is None or answer.kind


def test_the_parent_does_not_import_the_library():
    code = "import sys, hallsight.receivers.bacnet.receiver; sys.exit('bacpypes3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_example_configuration_is_accepted():
    result = hallsight("check", "-c", ROOT / "otel-config/bacnet.yaml")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("cooling", "unit", "medium"), [("liquid", "cdu", "coolant"), ("air", "crah", "air")])
async def test_the_simulated_hall_is_read_as_it_is(cooling, unit, medium):
    faults = [("health.leak", f"{unit}-1"), ("health.generator", "generator-1"), ("telemetry.silent", f"{unit}-2")]
    hall = Hall(HallOptions(cooling=cooling), [Fault(cause, entity, 0, 900) for cause, entity in faults])
    hall.run(60)
    site = Site(hall.site.devices.values(), points=bacnet_server.points(hall))
    async with bacnet_server.serve(hall, lambda: hall.time) as settings:
        receiver = receiver_of([], site=site, **settings)
        poll = await receiver.poll_once(receiver.poller(receiver.targets[0]))
        await receiver.close()
    frame, plant = poll.frame, hall.cooling
    supply = values(frame, f"dc_{medium}_supply_temperature_celsius", dc_device=f"{unit}-1", dc_device_kind=unit)
    assert supply[0] == pytest.approx(plant.unit_supply[0])
    chiller = {"dc_device": "chiller-1"}
    assert value(frame, "dc_coolant_return_temperature_celsius", **chiller) == pytest.approx(plant.chiller_return[0])
    assert value(frame, "dc_coolant_flow_liters_per_minute", **chiller) == pytest.approx(plant.chiller_flow[0])
    assert values(frame, "dc_leak_detected") == [1]
    assert value(frame, "dc_generator_ready") == 0
    assert poll.dropped == {"fault": sum(each.device == f"{unit}-2" for each in site.points)}
    assert len(poll.notes) == 1


async def test_the_simulated_gateway_fails_on_a_write():
    async def write():
        async with bacnet_server.serve(Hall(HallOptions(nodes=1)), lambda: 0) as settings:
            host, port = settings["targets"][0]["endpoint"].split(":")
            with socket.socket(type=socket.SOCK_DGRAM) as client:
                client.sendto(bytes.fromhex("810a001101040005010f0c008000011955"), (host, int(port)))
                await asyncio.to_thread(client.recv, 100)

    with pytest.raises(AssertionError, match=r"no reads: \[15\]"):
        await write()


async def test_a_device_name_steers_no_terminal_or_spreadsheet():
    objects = {(0, 1): Object("=cmd()\x1b[2J\n, x", lambda: 1.0, 62)}
    async with polling(Device(objects), []) as poll:
        assert (await poll()).draft.splitlines()[1:] == ['# bms,analog-input:1,bms,,degC,,"\'=cmd() [2J , x",,1']
