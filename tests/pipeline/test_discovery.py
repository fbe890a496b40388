"""Targets from the map, from files, from a server and from Kubernetes."""

import contextlib
import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from hallsight.errors import InputError, SourceError
from hallsight.model.catalogue.discovery import DISCOVERY_FAILURES
from hallsight.pipeline.config import config_from
from hallsight.pipeline.discovery_sources import FileSd, HttpSd, KubernetesSd
from hallsight.pipeline.runtime import Runtime
from hallsight.site.map import Device, Site
from tests.support.dcgm import exporter, line
from tests.support.polled import receiver_of
from tests.support.running_service import soon

READING = line("DCGM_FI_DEV_POWER_USAGE", 300)
OFTEN = {"refresh_interval": "20ms"}
SITE = Site(
    [
        Device("n1", "node", extra={"role": "GPU", "status": "active", "address": "fd00::1"}),
        Device("n2", "node", extra={"role": "GPU", "status": "planned"}),
        Device("n3", "node", extra={"role": "Login", "status": "active", "address": "10.0.0.3"}),
        Device("x@elsewhere", "node"),
    ]
)


def hosts(**target):
    return [urlsplit(each.endpoint).netloc for each in receiver_of("dcgm", SITE, targets=[target]).targets]


def test_where_chooses_among_a_kind():
    assert hosts(kind="node", endpoint="{name}:1", where={"role": "gpu"}) == ["n1:1", "n2:1"]
    assert hosts(kind="node", endpoint="{name}:1", where={"role": ["GPU", "Login"], "status": "active"}) == [
        "n1:1",
        "n3:1",
    ]


@pytest.mark.parametrize(("where", "meant"), [({"rol": "GPU"}, "role"), ({"status": "activ"}, "active")])
def test_a_where_that_fits_nothing_is_an_error(where, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        hosts(kind="node", endpoint="{name}:1", where=where)


def test_a_device_that_cannot_be_a_target_is_left_out_with_a_warning(caplog):
    assert hosts(kind="node", endpoint="{address}:1") == ["[fd00::1]:1", "10.0.0.3:1"]
    assert "2 of 4 of kind node are not polled: a target's endpoint needs 'address'" in caplog.text
    assert hosts(kind="node", endpoint="https://{name}.bmc:1") == ["n1.bmc:1", "n2.bmc:1", "n3.bmc:1"]


@contextlib.asynccontextmanager
async def scraping(data_dir=None, **settings):
    sections = {"receivers": {"dcgm": {"collection_interval": "50ms"} | settings}}
    service = {"data_dir": data_dir, "pipelines": {"metrics": {"receivers": ["dcgm"]}}}
    async with Runtime(config_from(sections | {"service": service})) as runtime:
        runtime.up = lambda: {each.device: each for each in runtime.health.targets if each.up}
        yield runtime
        assert not runtime.crashed()


def groups(**servers):
    return json.dumps([{"targets": [each.address], "labels": {"node": name}} for name, each in servers.items()])


def failures(runtime):
    return sum(each.value for each in runtime.health.frame(0).points() if each.series.metric is DISCOVERY_FAILURES)


async def test_targets_come_and_go_with_a_file_and_a_broken_one_changes_nothing(tmp_path):
    path = tmp_path / "gpus.yml"
    with exporter(READING) as a, exporter(READING) as b, exporter(READING) as c:
        path.write_text(groups(a=a, b=b))
        async with scraping(file_sd_configs=[{"files": [str(tmp_path / "*.yml")], **OFTEN}]) as runtime:
            await soon(lambda: runtime.up().keys() == {"a", "b"})
            kept = runtime.up()["a"]
            path.write_text("- targets: [")
            await soon(lambda: failures(runtime) > 1)
            assert runtime.up().keys() == {"a", "b"}
            path.write_text(groups(a=a, c=c))
            await soon(lambda: runtime.up().keys() == {"a", "c"})
            assert runtime.up()["a"] is kept
            shown = {dict(each.resource).get("dc.device") for f in runtime.latest.frames() for each in f.layout.series}
            assert shown == {"a", "c"}


async def test_a_servers_last_list_outlasts_its_outage_and_a_restart(tmp_path):
    with exporter(READING) as a, exporter(groups(a=a)) as server:
        source = {"url": f"http://{server.address}/sd", "headers": {"Authorization": "Token marker"}, **OFTEN}
        for _ in range(2):
            async with scraping(tmp_path, http_sd_configs=[source]) as runtime:
                await soon(lambda: "a" in runtime.up())
            server.reply = lambda request: request.send(503)
    assert failures(runtime)
    assert {headers["Authorization"] for _, _, headers in server.requests} == {"Token marker"}
    assert {headers["Authorization"] for _, _, headers in a.requests} == {None}


async def test_a_list_gives_only_hosts_and_ports_and_a_listed_target_wins(tmp_path, caplog):
    with exporter(READING) as a, exporter(READING) as b, exporter(READING) as unwanted:
        strange = [f"user:marker@{unwanted.address}", f"{unwanted.address}/x", f"http://{unwanted.address}"]
        (path := tmp_path / "sd.json").write_text(
            json.dumps([{"targets": strange}, *json.loads(groups(a=unwanted, b=b))])
        )
        listed = [{"endpoint": a.address, "device": "a"}]
        async with scraping(targets=listed, file_sd_configs=[{"files": [str(path)]}]) as runtime:
            await soon(lambda: runtime.up().keys() == {"a", "b"})
            assert len(runtime.health.targets) == 2
    assert unwanted.requests == []
    assert "left out 3" in caplog.text
    assert "marker" not in caplog.text


async def test_a_redirect_is_not_followed():
    with exporter("[]") as elsewhere, exporter("") as server:
        server.reply = lambda request: request.send(307, Location=f"http://{elsewhere.address}/")
        with pytest.raises(SourceError, match="redirects"):
            await HttpSd(url=f"http://{server.address}", username="u", password="p").read()
    assert elsewhere.requests == []


@pytest.mark.parametrize("text", ["", "{}", '[{"targets": "a:1"}]', "[[]]", "[" * 100_000])
async def test_a_file_that_is_no_list_of_targets_is_named(tmp_path, text):
    (tmp_path / "sd.json").write_text(text)
    with pytest.raises(InputError, match=r"sd\.json"):
        await FileSd(files=[tmp_path / "sd.json"]).read()


def endpoint_slice(*endpoints, port=9400, family="IPv4"):
    listed = [
        {"addresses": [address], "nodeName": node, "targetRef": {"name": f"pod-{node}"}, "conditions": conditions}
        for address, node, conditions in endpoints
    ]
    ports = [{"name": "health", "port": 1}, {"name": "metrics", "port": port}]
    return {"addressType": family, "endpoints": listed, "ports": ports}


def api_server(slices):
    def reply(request):
        at = int(dict(parse_qsl(urlsplit(request.path).query)).get("continue", 0))
        page = {"items": slices[at : at + 1], "metadata": {"continue": str(at + 1) if slices[at + 1 :] else ""}}
        request.send(200, json.dumps(page).encode())

    return exporter(reply)


def kubernetes(server, **more):
    return {"api_server": f"http://{server.address}", "namespace": "gpu-operator", "service": "dcgm"} | more


async def test_a_pod_that_lacks_the_services_port_costs_only_itself():
    """Kubernetes lists a pod with no container port of the `targetPort`'s name in a slice with no ports."""
    stray = endpoint_slice(("10.0.0.2", "n2", {})) | {"ports": None}
    with api_server([stray, endpoint_slice(("10.0.0.1", "n1", {}))]) as server:
        assert [each.address for each in await KubernetesSd(**kubernetes(server)).read()] == ["10.0.0.1:9400"]
    with api_server([stray]) as server, pytest.raises(SourceError, match="it has no port 'metrics'"):
        await KubernetesSd(**kubernetes(server)).read()


async def test_a_service_gives_each_pod_once_and_the_token_is_read_afresh(tmp_path):
    slices = [
        endpoint_slice(("fd00::1", "n1", {}), ("fd00::4", "n4", {}), family="IPv6"),
        endpoint_slice(("10.0.0.1", "n1", {}), ("10.0.0.2", "n2", {"ready": False})),
        endpoint_slice(("10.0.0.3", "n3", {"terminating": True})),
    ]
    with api_server(slices) as server:
        source = KubernetesSd(**kubernetes(server, token_file=tmp_path / "token"))
        for token in ("one", "two"):
            (tmp_path / "token").write_text(f"{token}\n")
            found = {labels["dc_device"]: address for address, labels in await source.read()}
            assert found == {"n1": "10.0.0.1:9400", "n2": "10.0.0.2:9400", "n4": "[fd00::4]:9400"}
            assert server.requests[-1][2]["Authorization"] == f"Bearer {token}"
    assert server.requests[0][1].startswith(
        "/apis/discovery.k8s.io/v1/namespaces/gpu-operator/endpointslices?labelSelector=kubernetes.io%2Fservice-name%3Ddcgm"
    )


async def test_a_pod_is_polled_under_its_nodes_name():
    with exporter(READING) as pod, api_server([endpoint_slice(("127.0.0.1", "n1", {}), port=pod.server_port)]) as api:
        async with scraping(kubernetes_sd_configs=[kubernetes(api)]) as runtime:
            await soon(lambda: "n1" in runtime.up())
    assert api.requests[0][2]["Authorization"] is None


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('{"items": []}', "no such service"),
        ('{"items": [], "metadata": {"continue": "again"}}', "over 3 pages"),
        ("[]", "no list of EndpointSlices"),
        (lambda request: request.send(403), "allowed to list endpointslices in gpu-operator"),
    ],
)
async def test_kubernetes_failures_name_their_cause(monkeypatch, reply, cause):
    monkeypatch.setattr("hallsight.pipeline.discovery_sources._MOST_PAGES", 3)
    with exporter(reply) as server, pytest.raises(SourceError, match=cause):
        await KubernetesSd(**kubernetes(server)).read()
