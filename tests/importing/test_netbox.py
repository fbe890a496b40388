import csv
import json

import pytest

from hallsight.errors import HallsightError, InputError
from tests.support.data import recorded
from tests.support.dcgm import exporter
from tests.support.importing import cables, contents, imported, written
from tests.support.netbox import TOKEN, cable, device, hall, netbox
from tests.support.programs import hallsight

PLACE = {"site": "AMS 1", "room": "Hall 2", "row": "Row C", "rack": "007"}
CABLES = ["gpu-1/ib0 - leaf-1/1", "gpu-2/ib0 - leaf-1/2"]
EXPORTS = {
    "devices": """Name;Status;Site;Location;Rack;Role;IP Address;OOB IP;ID;VC Position;Position (U)
        gpu-1;Active;AMS 1;Row C;007;GPU Server;10.0.0.1/24;10.1.0.1/24;1;3;12,0
        gpu-2;Active;AMS 1;Row C;007;GPU Server;;;2;;20,5
        leaf-1;Active;AMS 1;Row C;007;Leaf;;;3;;
        pdu-a;Active;AMS 1;Row C;007;rPDU;;;4;;""",
    "locations": "Name,Site,Parent,Racks,ID\nHall 2,AMS 1,,1,1\nRow C,AMS 1,Hall 2,1,2",
    "feeds": "Name,Power panel,Rack,Status,ID\nfeed-a,panel-a,007,Active,1",
    "cables": """ID,Termination A,Termination B,Device A,Device B,Status,Type
        1,ib0,1,gpu-1,leaf-1,Connected,
        2,2,ib0,leaf-1,gpu-2,Connected,
        3,7,PSU1,pdu-a,gpu-1,Connected,Power
        4,Input,feed-a,pdu-a,,Connected,
        5,ib1,3,gpu-1,leaf-1,Planned,""",
}


def is_the_hall(site):
    kinds = {"gpu-1": "node", "gpu-2": "node", "leaf-1": "switch", "pdu-a": "pdu", "007": "rack", "panel-a": "busway"}
    assert {name: each.kind for name, each in site.devices.items()} == kinds
    assert [site.devices[name].place for name in ("gpu-1", "gpu-2")] == [
        PLACE | {"rack_unit": "12"},
        PLACE | {"rack_unit": "20.5"},
    ]
    assert site.upstream("gpu-1", "powered_by") == ["pdu-a", "panel-a"]
    assert site.devices["gpu-2"].powered_by == ("panel-a",)  # by its rack's feed
    assert site.find("10.0.0.1:9400") is site.find("https://10.1.0.1") is site.devices["gpu-1"]
    assert (cables(site), site.warnings) == (CABLES, ())
    return True


def test_from_the_api(tmp_path):
    with netbox(hall()) as server:
        outcome = imported(tmp_path, "netbox", server.url, token=TOKEN)
    assert is_the_hall(outcome.site)
    assert outcome.warnings == []
    assert {method for method, _, _ in server.requests} == {"GET"}
    assert not any(TOKEN.encode() in each for each in contents(tmp_path).values())


def test_from_saved_replies(tmp_path):
    assert is_the_hall(imported(tmp_path / "map", "netbox", written(tmp_path / "all", json.dumps(hall()))).site)


def test_from_exports(tmp_path):
    files = [written(tmp_path / name, text) for name, text in EXPORTS.items()]
    assert is_the_hall(imported(tmp_path / "map", "netbox", *files).site)


def test_exports_one_at_a_time_give_the_same_cables_and_power(tmp_path):
    for name in ("devices", "cables"):
        site = imported(tmp_path / "map", "netbox", written(tmp_path / name, EXPORTS[name])).site
    assert (cables(site), site.devices["gpu-1"].powered_by) == (CABLES, ("pdu-a",))
    site = imported(tmp_path / "map", "netbox", tmp_path / "devices").site
    assert (cables(site), site.devices["gpu-1"].powered_by) == (CABLES, ("pdu-a",))


def test_from_exports_of_connections_which_are_traced_through_patch_panels(tmp_path):
    exports = {name: text for name, text in EXPORTS.items() if name != "cables"} | {
        "data": """Device,Interface,Connection,Reachable,Link Peers
            gpu-1 (tag-7),ib0,leaf-1 > 1,True,patch > F1
            leaf-1,1,gpu-1 (tag-7) > ib0,True,patch > R1
            gpu-2,ib0,leaf-1 > 2,True,leaf-1 > 2
            gpu-2,ib1,leaf-1 > 3,False,leaf-1 > 3""",
        "power": "Device,Power Port,Connection,Reachable\ngpu-1,PSU1,pdu-a > 7,True\npdu-a,Input,panel-a > feed-a,True",
    }
    files = [written(tmp_path / name, text) for name, text in exports.items()]
    assert is_the_hall(imported(tmp_path / "map", "netbox", *files).site)


def test_cooling_comes_from_feeds_and_intakes_and_the_users_own_is_kept(tmp_path):
    written(tmp_path / "devices.csv", "name,cooled_by\ngpu-2,loop-1\n")
    lists, cdu, source = hall(), device(5, "cdu-1", "CDU"), {"id": 1, "name": "tower"}
    lists["cooling-sources"] = [source | {"type": {"value": "cooling-tower"}}]
    lists["cooling-feeds"] = [{"id": 1, "name": "water", "cooling_source": source, "rack": cdu["rack"]}]
    lists["cooling-intakes"] = [{"device": each, "cooling_outflow": {"device": cdu}} for each in lists["devices"][:2]]
    lists["devices"].append(cdu)
    with netbox(lists) as server:
        outcome = imported(tmp_path, "netbox", server.url, token=TOKEN)
        assert outcome.site.upstream("gpu-1", "cooled_by") == ["cdu-1", "tower"]
        assert (outcome.site.devices["tower"].kind, outcome.site.devices["gpu-2"].cooled_by) == ("chiller", ("loop-1",))
        assert outcome.warnings[0].endswith("is kept (1): gpu-2 (loop-1, not cdu-1)")
        for status in (403, 404):
            lists |= dict.fromkeys(("cooling-sources", "cooling-feeds", "cooling-intakes"), status)
            assert imported(tmp_path, "netbox", server.url, token=TOKEN, prune=True).written == []
        lists["cooling-intakes"] = []
        assert imported(tmp_path, "netbox", server.url, token=TOKEN).site.devices["gpu-1"].cooled_by == ("tower",)


def test_exports_of_cooling_are_not_taken_for_devices(tmp_path):
    exports = {
        "devices": EXPORTS["devices"],
        "sources": "Name,Site,Location,Type,Cooling Feeds,ID\nair-1,AMS 1,,CRAH,1,1",
        "feeds": "Name,Cooling Source,Rack,Status,ID,Site\nf1,air-1,007,Active,1,AMS 1",
    }
    site = imported(
        tmp_path / "map", "netbox", *(written(tmp_path / name, text) for name, text in exports.items())
    ).site
    assert (site.devices["gpu-1"].cooled_by, site.devices["air-1"].kind, len(site.devices)) == (("air-1",), "crah", 6)


def test_the_command_warns_of_unnamed_and_repeated_devices(tmp_path):
    export = "Name,Site,Rack,Role,Position,ID\n,a,,Server,,11\nUnnamed device,a,,Server,,12\nn1,a,,Server,,13\n"
    done = hallsight("site", "import", "netbox", "-", "--out", tmp_path / "map", input=export + "N1,b,,Server,,14\n")
    assert done.stderr.splitlines() == [
        "Warning: Unnamed devices got their NetBox id as a suffix (2): unnamed-11, unnamed-12",
        "Warning: Devices with a repeated name got their NetBox id as a suffix (2): n1-13, N1-14",
    ]
    assert (done.returncode, done.stdout) == (
        0,
        f"Devices: 4 (4 added). Cables: 0. Wrote {tmp_path}/map/devices.csv.\n",
    )
    assert (tmp_path / "map/devices.csv").read_bytes().startswith(b"name,kind,")


def test_a_blade_stands_where_its_chassis_does_and_racks_of_one_name_stay_apart(tmp_path):
    chassis = device(1, "chassis", "Chassis", position=30)
    other = {"site": {"id": 2, "name": "FRA"}, "location": None, "rack": {"id": 8, "name": "007"}}
    lists = {"devices": [chassis, device(2, "blade", parent_device=chassis), device(3, "far", **other)]}
    devices = imported(tmp_path / "map", "netbox", written(tmp_path / "all", json.dumps(lists))).site.devices
    assert devices["blade"].place["rack_unit"] == "30"
    assert devices["blade"].place["rack"] == devices["chassis"].place["rack"] != devices["far"].place["rack"]


def test_another_language_with_a_pattern_and_kinds(tmp_path):
    export = written(tmp_path / "export", "Nom|Site|Baie|Rôle\nn1|Paris|R6-C20|Calcul\nfw|Paris|R6-C20|Pare-feu\n")
    with pytest.raises(InputError, match=r"--set columns\.name=Nom"):
        imported(tmp_path / "map", "netbox", export)
    headings = {"columns__name": "Nom", "columns__rack": "Baie", "columns__role": "Rôle"}
    words = {"kinds__Calcul": "node", "kinds__Pare-feu": "skip", "rack_pattern": r"(?P<row>R\d+)-"}
    devices = imported(tmp_path / "map", "netbox", export, **headings, **words).site.devices
    assert {name: (each.kind, each.place["row"]) for name, each in devices.items()} == {
        "R6-C20": ("rack", "R6"),
        "n1": ("node", "R6"),
    }


@pytest.mark.parametrize("name", ["=cmd|x", "n[1-9]", "# n", "a, b; c", "Total", "x\x1b[2Jy\nz", "-", "'008"])
def test_a_strange_name_stays_one_device_and_is_no_formula(tmp_path, name):
    lists = hall()
    lists["devices"][3]["name"] = name
    source = written(tmp_path / "all", json.dumps(lists))
    site = imported(tmp_path / "map", "netbox", source).site
    assert len(site.devices) == 6
    assert [site.devices[each].kind for each in site.upstream("gpu-1", "powered_by")] == ["pdu", "busway"]
    with (tmp_path / "map/devices.csv").open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[:1] == "=" or not cell.isprintable()]
    assert imported(tmp_path / "map", "netbox", source).written == []


def test_power_that_goes_in_a_circle_is_left_out(tmp_path):
    a, b = device(1, "a", "PDU"), device(2, "b", "PDU")
    both = [cable(n, (x, "poweroutlet", "1"), (y, "powerport", "in")) for n, x, y in ((1, a, b), (2, b, a))]
    source = written(tmp_path / "all", json.dumps({"devices": [a, b], "cables": both}))
    outcome = imported(tmp_path / "map", "netbox", source)
    assert sum(len(each.powered_by) for each in outcome.site.devices.values()) == 1
    assert "would close a circle" in outcome.warnings[0]


def test_the_token_goes_to_no_other_server_that_a_next_page_or_a_redirect_names(tmp_path):
    with netbox(hall()) as server, exporter("{}") as elsewhere:
        server.onward = lambda path, query: f"http://{elsewhere.address}{path}?offset={query['offset']}"
        assert is_the_hall(imported(tmp_path, "netbox", server.url, token=TOKEN).site)
        server.reply = lambda request: request.send(302, Location=f"http://{elsewhere.address}{request.path}")
        with pytest.raises(HallsightError, match="redirects elsewhere"):
            imported(tmp_path, "netbox", server.url, token=TOKEN)
    assert elsewhere.requests == []


def test_paging_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("hallsight.service.importing.netbox_api.MOST_PAGES", 5)
    with netbox(hall()) as server:
        server.onward = lambda path, query: f"{path}?offset=0"
        with pytest.raises(HallsightError, match="go round in a circle"):
            imported(tmp_path / "map", "netbox", server.url, token=TOKEN)
        server.requests.clear()
        server.onward = lambda path, query: f"{path}?cursor={len(server.requests)}"
        with pytest.raises(HallsightError, match="over 5 pages"):
            imported(tmp_path / "map", "netbox", server.url, token=TOKEN)
        assert len(server.requests) == 5
    assert not (tmp_path / "map").exists()


@pytest.mark.parametrize("name", ["devices", "cables"])
def test_a_deletion_between_two_pages_does_not_prune_what_it_shifts_out_of_sight(tmp_path, name):
    with netbox(lists := hall()) as server:
        imported(tmp_path, "netbox", server.url, token=TOKEN)
        before, onward = contents(tmp_path), server.onward

        def deleting(path, query):
            if path.endswith(f"/{name}/"):
                lists[name] = lists[name][1:]
            return onward(path, query)

        server.onward = deleting
        with pytest.raises(HallsightError, match=f"some of its {name} were deleted while they were read"):
            imported(tmp_path, "netbox", server.url, token=TOKEN, prune=True)
    assert contents(tmp_path) == before


def test_a_wrong_token_or_a_failed_list_changes_nothing(tmp_path):
    with netbox(lists := hall()) as server:
        imported(tmp_path, "netbox", server.url, token=TOKEN)
        before = contents(tmp_path)
        with pytest.raises(HallsightError, match=r"refused to list devices \(HTTP 403\); give a `token`"):
            imported(tmp_path, "netbox", server.url, token="wrong", prune=True)
        lists["cables"] = 500
        with pytest.raises(HallsightError, match="HTTP 500"):
            imported(tmp_path, "netbox", server.url, token=TOKEN, prune=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("refused", ["cables", "racks", "locations", "power-panels", "power-feeds"])
def test_a_list_that_may_no_longer_be_viewed_takes_nothing_off_the_map(tmp_path, refused):
    with netbox(lists := hall()) as server:
        imported(tmp_path, "netbox", server.url, token=TOKEN)
        lists[refused] = 403
        outcome = imported(tmp_path, "netbox", server.url, token=TOKEN, prune=True)
    assert f"may not view {refused}" in outcome.warnings[0]
    assert is_the_hall(outcome.site)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("api-old-devices.json", 11),
        ("api-old-racks.json", 2),
        ("devices-hpc-site.csv", 2673),
        ("racks-all-columns.csv", 8),
    ],
)
def test_real_exports_give_a_row_for_each_object_and_again_change_nothing(tmp_path, name, count):
    source = recorded(f"corpus/facility/netbox/{name}")
    site = imported(tmp_path, "netbox", source).site
    assert sum((each.kind == "rack") == ("racks" in name) for each in site.devices.values()) == count
    assert site.warnings == ()
    assert imported(tmp_path, "netbox", source).written == []
