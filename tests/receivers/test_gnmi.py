import asyncio
import base64
import json
import subprocess
import sys
import time

import grpc
import pytest
import trustme
from pygnmi.client import gNMIclient

from hallsight.errors import InputError, SourceError
from hallsight.site.map import Device, Site
from tests.support.fabric import PORT, Switch
from tests.support.polled import polling, readings, receiver_of, saved
from tests.support.readings import select, value, values

SITE = Site([Device("gpu-001", "node")])
OUT, IN = {"network_io_direction": "transmit"}, {"network_io_direction": "receive"}


def reading(address, **keys):
    keys = {"collection_interval": "50ms"} | keys
    return polling("gnmi", SITE, targets=[{"endpoint": address, "device": "leaf-1"}], **keys)


def notification(path, tree, **more):
    """As protobuf's JSON has it."""
    update = {"path": {"elem": [{"name": name} for name in path.split("/")]}}
    update["val"] = {"jsonIetfVal": base64.b64encode(json.dumps(tree).encode()).decode()}
    return json.dumps({"update": {"update": [update], **more}}, indent=1)


@pytest.mark.filterwarnings("ignore:Exception in thread.*enqueue_updates")  # how pygnmi's reader ends when it is closed
@pytest.mark.parametrize(
    ("sonic", "asked", "expected"),
    [
        (False, {"path": "/interfaces/interface[name=Ethernet1]/state/counters/out-octets"}, PORT.sent),
        (
            True,
            {"path": "/APPL_DB/PORT_TABLE"},
            {"Ethernet1": {"oper_status": "up", "speed": "400000", "flap_count": "5"}},
        ),
    ],
)
async def test_an_independent_client_reads_our_target(sonic, asked, expected):
    def subscribe(address):
        target, _, rest = asked["path"][1:].partition("/") if sonic else (None, "", asked["path"])
        with gNMIclient(tuple(address.split(":")), "reader", "pw", insecure=True, gnmi_timeout=60) as client:
            wanted = {"subscription": [{"path": rest, "mode": "sample", "sample_interval": 10**7}], "mode": "stream"}
            stream = client.subscribe2(wanted | {"encoding": "json_ietf" if sonic else "proto"}, target=target)
            updates = [stream.get_update(60)["update"] for _ in range(2)]
            stream.close()
            return rest.strip("/"), updates

    async with Switch(("reader", "pw"), sonic=sonic).serving() as address:
        path, updates = await asyncio.to_thread(subscribe, address)
    assert [each["update"] for each in updates] == [[{"path": path, "val": expected}]] * 2
    assert updates[0]["timestamp"] < updates[1]["timestamp"] < time.time_ns()


@pytest.mark.parametrize("sonic", [False, True], ids=["openconfig", "sonic"])
async def test_both_kinds_of_paths_give_the_same_readings_and_go_on_streaming(sonic):
    switch = Switch(sonic=sonic)
    async with switch.serving() as address, reading(f"http://{address}") as poller:
        poll = await poller.once()
        switch.ports = [PORT._replace(received=9500)]
        while 9500 not in values((await poller.once()).frame, "hw_network_io_bytes_total"):
            pass
    frame, port = poll.frame, {"dc_device": "leaf-1", "hw_id": "Ethernet1"}
    assert (poll.notes, value(frame, "hw_network_io_bytes_total", **port, **OUT)) == ([], 2**60 + 1)
    assert value(frame, "hw_network_bandwidth_limit_bytes_per_second") == 50e9
    assert (value(frame, "hw_network_up"), value(frame, "dc_port_link_downs_total")) == (1, 2)
    assert value(frame, "hw_errors_total", error_type="receive") == 3
    assert [value(frame, "dc_port_pauses_total", dc_priority="3", **way) for way in (OUT, IN)] == [70, 80]
    assert value(frame, "dc_port_ecn_marks_total", dc_queue="3", **port) == 11
    assert value(frame, "dc_port_queue_depth_bytes", dc_queue="3") == 4096
    assert values(frame, "dc_port_stall_seconds_total") == [0.25] * sonic
    assert value(frame, "dc_cable_info", dc_peer_device="gpu-001", dc_peer_port="eth0", **port) == 1


class Watched(Switch):
    """Notes each subscription's connection, and ends them as SONiC does, with INVALID_ARGUMENT, while `failing`."""

    def __init__(self, **how):
        super().__init__(**how)
        self.peers, self.failing = [], False

    async def Subscribe(self, requests, context):
        self.peers.append(context.peer())
        async for response in super().Subscribe(requests, context):
            if self.failing and response.update.prefix.target == "APPL_DB":
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "queue: disposed")
            yield response


@pytest.mark.parametrize(("sonic", "connections"), [(False, 1), (True, 4)], ids=["openconfig", "sonic"])
async def test_sonic_gets_a_connection_for_each_path_as_it_keeps_one_subscription_on_each(sonic, connections):
    async with (switch := Watched(sonic=sonic)).serving() as address, reading(f"http://{address}") as poller:
        await poller.once()
    assert (len(switch.peers), len(set(switch.peers))) == (4, connections)


async def test_a_path_that_was_served_and_then_fails_is_asked_for_again_at_the_next_poll():
    async with (switch := Watched(sonic=True)).serving() as address, reading(f"http://{address}") as poller:
        await poller.once()
        switch.failing = True
        while "APPL_DB/PORT_TABLE: " not in (notes := " ".join((await poller.once()).notes)):
            pass
        switch.failing = False
        assert "refused the path" not in notes
        assert value((await poller.once()).frame, "hw_network_up") == 1


@pytest.mark.parametrize("skew", [0, -86400])
async def test_a_sample_has_the_switchs_time_unless_its_clock_is_out(skew):
    switch, stamps = Switch(), set()
    switch.skew, switch.edit = skew, lambda notification: stamps.add(notification.timestamp)
    async with switch.serving() as address, reading(f"http://{address}") as poller:
        began, frame = time.time_ns(), (await poller.once()).frame
    (point,) = [each for each in frame.points() if each.value == 9000]
    assert began - 10**9 < point.time_ns < time.time_ns() + 10**9
    assert point.time_ns not in stamps if skew else point.time_ns in stamps


async def test_tls_is_the_default_and_an_untrusted_certificate_says_so(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("leaf-1.example.org")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    pair = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())
    async with Switch().serving(grpc.ssl_server_credentials([pair])) as address:
        for tls in ({}, {"ca_file": tmp_path / "ca.pem"}):
            async with reading(address, tls=tls) as poller:
                with pytest.raises(SourceError, match=r"not trusted.*`tls.ca_file`"):
                    await poller.once()
        tls = {"ca_file": tmp_path / "ca.pem", "server_name_override": "leaf-1.example.org"}
        async with reading(address, tls=tls) as poller:
            assert (await poller.once()).frame.known()


async def test_the_wrong_kind_of_paths_says_so():
    async with Switch().serving() as address, reading(f"http://{address}", paths="sonic") as poller:
        with pytest.raises(SourceError, match=r"refused the path \(no such path\); check `paths`"):
            await poller.once()


def test_a_subtree_in_json_with_modules_lists_and_numbers_as_text():
    def interface(name, kind):
        state = {
            "type": f"iana-if-type:{kind}",
            "ifindex": 7,
            "counters": {"out-octets": str(2**64 - 2), "in-octets": "N/A"},
        }
        speeds = {"port-speed": "openconfig-if-ethernet:SPEED_100GB", "negotiated-port-speed": "SPEED_UNKNOWN"}
        return {"name": name, "state": state, "openconfig-if-ethernet:ethernet": {"state": speeds}}

    tree = {
        "openconfig-interfaces:interface": [
            interface("et-0/0/1:2", "ethernetCsmacd"),
            interface("ae0", "ieee8023adLag"),
        ]
    }
    poll = saved("gnmi", notification("interfaces", tree) + notification("interfaces", tree)[:90])
    assert [(each["hw_id"], n) for each, n in select(poll.frame, "hw_network_io_bytes_total")] == [
        ("et-0/0/1:2", 2**64 - 2)
    ]
    assert value(poll.frame, "hw_network_bandwidth_limit_bytes_per_second") == 12.5e9
    assert value(poll.frame, "dc_port_info", hw_id="et-0/0/1:2", dc_port_index="7") == 1
    assert "damaged" in poll.notes[0]


def test_neighbours_by_mac_several_on_a_port_and_a_deleted_one():
    def port(name, *neighbours):
        listed = [{"id": str(n), "state": each} for n, each in enumerate(neighbours)]
        return {"name": name, "neighbors": {"neighbor": listed}}

    host = {"system-name": "gpu-001", "port-id": "b8:3f:d2:00:11:22", "port-description": "ens1f0np0"}
    ports = [port("swp1", host), port("swp2", host, {"system-name": "vm", "port-id": "eth0"}), port("swp3", host)]
    gone = [{"name": "lldp"}, {"name": "interfaces"}, {"name": "interface", "key": {"name": "swp3"}}]
    text = notification("lldp/interfaces", {"interface": ports}) + json.dumps({"update": {"delete": [{"elem": gone}]}})
    assert [(c["hw_id"], c["dc_peer_port"]) for c, _ in select(saved("gnmi", text).frame, "dc_cable_info")] == [
        ("swp1", "ens1f0np0")
    ]


def test_sonics_counters_under_front_panel_names_join_their_ports():
    text = notification("COUNTERS/Ethernet*", {"etp1": {"SAI_PORT_STAT_IF_OUT_OCTETS": "5"}})
    text += notification("PORT_TABLE", {"Ethernet0": {"alias": "etp1", "oper_status": "down"}})
    assert {dict(each.attributes)["hw.id"]: n for each, n in readings(saved("gnmi", text).frame).items() if n} == {
        "Ethernet0": 5
    }


def test_bad_settings_and_files_say_what_to_do():
    with pytest.raises(ValueError, match="server_name_override"):
        receiver_of("gnmi", tls={"insecure_skip_verify": True})
    with pytest.raises(InputError, match="no gNMI notification"):
        saved("gnmi", {"jobs": []})


def test_without_its_library_it_gives_the_command_that_installs_it():
    hide = "import sys; sys.modules['pygnmi'] = None; from hallsight.service.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", hide, "probe", "gnmi", __file__], capture_output=True, text=True)
    assert (done.returncode, "pip install 'hallsight[gnmi]'" in done.stderr) == (2, True)
