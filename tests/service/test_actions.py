"""Verdicts and actions, against stand-ins. tests/interop/test_slurm.py has the real Slurm."""

import asyncio
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import ClientSession

from hallsight.errors import HallsightError, InputError, SourceError
from hallsight.fleet.accumulator import Accumulator
from hallsight.model.incident import iso
from hallsight.service.actions import audit
from hallsight.service.actions.asking import from_ledger
from hallsight.service.actions.schedulers import one_node
from hallsight.service.actions.sight import Sight
from hallsight.service.actions.slurm import slurm_id
from hallsight.service.actions.verdict import Facts, judge
from hallsight.store.ledger import Ledger
from hallsight.store.ledger_records import Correction, Entry
from tests.support.alerting import NODES, acting, at, audited, hall, inbox, lose_gpu, put_window, service, warm_cdu
from tests.support.incidents import CAUSE, SLOWDOWN, T0
from tests.support.planted import incident
from tests.support.programs import HALLSIGHT, ROOT, free_port, hallsight

ENFORCE = {"mode": "enforce"}
FRESH = Facts(T0, T0, frozenset({"gpu"}), frozenset({"cdu-1"}))


def entry(cause, entity="n1/gpu0", confidence="high", action="Check it.", **changes):
    first = replace(CAUSE, cause=cause, entity=entity, confidence=confidence, action=action)
    return Entry(replace(SLOWDOWN, id=cause, end=None, causes=(first,), **changes), T0)


WARNED = {"kind": "health", "severity": "warning"}


@pytest.mark.parametrize(
    ("entries", "facts", "verdict"),
    [
        ([], FRESH, "keep"),
        ([entry("gpu.lost")], FRESH, "drain"),
        ([entry("gpu.lost", "n10/gpu0")], FRESH, "keep"),
        ([entry("fabric.flap", "n1/mlx5_0")], FRESH, "drain"),
        ([entry("gpu.memory", action="Drain n1 and reset the GPU.", **WARNED)], FRESH, "drain"),
        ([entry("gpu.memory", action="Watch for more.", **WARNED)], FRESH, "keep"),
        ([entry("cooling.contact")], FRESH, "drain"),
        ([entry("cooling.supply", "cdu-1")], FRESH, "keep"),
        ([entry("power.feed", "n1")], FRESH, "keep"),
        ([entry("cooling.supply", "cdu-1"), entry("cooling.contact"), entry("gpu.clock")], FRESH, "keep"),
        ([entry("cooling.supply", "cdu-2"), entry("gpu.clock")], FRESH, "drain"),
        ([entry("gpu.lost")._replace(corrections=(Correction(T0, "wrong", "none"),))], FRESH, "keep"),
        ([entry("gpu.lost", confidence="low")], FRESH, "unknown"),
        ([entry("gpu.lost")], FRESH._replace(now=T0 + 601), "unknown"),
        ([entry("gpu.memory")], FRESH._replace(heard=frozenset({"host"})), "unknown"),
        ([entry("gpu.memory"), entry("telemetry.stale", "n1")], FRESH, "unknown"),
        ([entry("health.driver", "n1")], FRESH._replace(heard=frozenset()), "drain"),
        ([entry("gpu.pcie", action="Drain n1.", **WARNED)], FRESH._replace(booting=True), "unknown"),
        ([], FRESH._replace(heard=frozenset()), "unknown"),
    ],
)
def test_a_verdict(entries, facts, verdict):
    assert judge("n1", entries, facts).verdict == verdict


async def test_the_verdict_command_has_the_exit_codes_of_both_callers(tmp_path):
    async with service(warm_cdu(lose_gpu(hall(), "n1", 10), 8), {}, tmp_path) as running:
        await running.play(20)
        api, nowhere = ("--api", running.url), ("--api", f"127.0.0.1:{free_port()}")
        for arguments, status, said in [
            (("FIRST.hall.example", *api), 3, "hallsight: gpu.lost at n1/gpu0, incident "),
            (("n1", "--data-dir", tmp_path, "--max-age", "36500d", "--format", "json"), 3, '{\n  "node": "n1",'),
            (("n2", *api), 0, "keep: cooling.supply at cdu-1 is a fault of the building"),
            (("n9", *api), 0, "cannot tell: no node of that name"),
            (("n1", *nowhere), 0, "cannot tell: no answer"),
            (("n1", *nowhere, "--format", "npd"), 2, "cannot tell"),
        ]:
            result = await asyncio.to_thread(hallsight, "verdict", *arguments)
            assert (result.returncode, result.stdout[: len(said)]) == (status, said), result.stderr
        (rule,) = json.loads((ROOT / "otel-config/alerting/node-problem-detector.json").read_text())["rules"]
        pod = {"PATH": str(Path(HALLSIGHT).parent), "NODE_NAME": "n1", "HALLSIGHT_API": running.url}
        result = await asyncio.to_thread(subprocess.run, [rule["path"], *rule["args"]], env=pod, capture_output=True)
        assert (result.returncode, result.stdout[:19]) == (1, b"hallsight: gpu.lost")
        async with ClientSession(running.url) as client:
            assert [each["node"] for each in (await (await client.get("/api/v1/verdicts")).json())["verdicts"]] == [
                "n1"
            ]


@pytest.mark.parametrize(("rack", "verdict"), [("r1", "unknown"), ("r2", "drain")])
async def test_a_verdict_from_the_ledger_heeds_a_window_on_the_nodes_rack(tmp_path, rack, verdict):
    async with service(lose_gpu(hall(), "n1", 10), {}, tmp_path) as running:
        await running.play(20)
    put_window(tmp_path, [rack], at(0), at(30))
    assert from_ledger(tmp_path, "n1", "36500d")["verdict"] == verdict


@pytest.mark.parametrize(
    ("status", "state", "called"),
    [(3, "idle", "scontrol"), (3, "reboot_requested", ""), (0, "idle", ""), (2, "idle", "logger"), (127, "", "logger")],
)
def test_the_health_check_script_says_when_it_gets_no_verdict(tmp_path, status, state, called):
    stand_ins = {"hallsight": f"exit {status}", "sinfo": f"echo {state}"}
    for name, text in (stand_ins | {name: f"echo {name}" for name in ("scontrol", "logger")}).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    script, env = ROOT / "otel-config/alerting/slurm-health-check.sh", {"PATH": str(tmp_path), "SLURMD_NODENAME": "n1"}
    result = subprocess.run(["/bin/sh", script], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (0, called)


class Schedulers:
    """Speaks for slurmrestd v0.0.41 and for the Kubernetes API, from their documents."""

    def __init__(self, server):
        self.server, self.out, self.version, self.cancelled = server, {}, 1, []
        self.job, self.flags = {"job_state": ["RUNNING"], "nodes": "first"}, []
        self.signalled = []  # what newer releases say of a cancelled job
        server.answer = self._answer

    def keys(self):
        return {"slurm": {"endpoint": self.server.url, "token": "t"}, "kubernetes": {"endpoint": self.server.url}}

    def _answer(self, method, path, body):
        node = path.rpartition("/")[2]
        if path.startswith("/api/v1/nodes/"):
            if method == "PATCH":
                assert body["metadata"]["resourceVersion"] == str(self.version)
                self._set(
                    node, body["spec"]["unschedulable"], body["metadata"]["annotations"]["hallsight/cordon-reason"]
                )
            notes = {"hallsight/cordon-reason": self.out[node]} if node in self.out else None
            metadata = {"resourceVersion": str(self.version), "annotations": notes}
            return 200, {"metadata": metadata, "spec": {"unschedulable": True} if node in self.out else {}}
        if not path.startswith("/slurm/v0.0.41/"):
            return (200 if path == "/hook" else 404), {}
        if method == "POST":
            self._set(node, body["state"] == ["DRAIN"], body.get("reason"))
        if method == "DELETE":
            self.cancelled.append(node)
            return 200, {"status": self.signalled, "errors": []}
        if "/job/" in path:
            tasks = [
                {"job_id": 7 + n, "array_job_id": {"number": 7}, "array_task_id": {"number": 3 - n}} for n in (1, 0)
            ]
            return 200, {"jobs": [each | self.job for each in tasks]}
        state = ["IDLE", *["DRAIN"] * (node in self.out), *self.flags]
        return 200, {"nodes": [{"state": state, "reason": self.out.get(node, "")}]}

    def _set(self, node, out, reason):
        self.version += 1
        self.out = {name: why for name, why in self.out.items() if name != node} | ({node: reason} if out else {})


@pytest.fixture
def schedulers():
    with inbox() as server:
        yield Schedulers(server)


@pytest.mark.parametrize("policy", ["drain_node", "cordon_node"])
async def test_a_node_is_drained_after_a_dry_run_and_returned_after_a_restart(tmp_path, schedulers, policy):
    tape, keys = lose_gpu(hall(60), "n1", 10, 25), schedulers.keys()
    async with acting(tape, tmp_path, **keys, **{policy: None}) as act:
        await act(15)
        await act(16)
    assert ({method for method, _, _ in schedulers.server.requests}, audited(tmp_path)) == (
        {"GET"},
        [f"{policy} n1 dry_run"],
    )
    keys |= {policy: ENFORCE, "return_node": ENFORCE | {"after": "15m"}}
    async with acting(tape, tmp_path, 16, **keys) as act:
        await act(20)
    assert schedulers.out["n1"].startswith("hallsight: gpu.lost at n1/gpu0")
    async with acting(tape, tmp_path, 20, **keys) as act:
        for minute in (35, 49):
            await act(minute)
            assert list(schedulers.out) == ["n1"]
        await act(50)
    assert schedulers.out == {}
    assert audited(tmp_path)[1:] == [
        f"{each} n1 {how}" for each in (policy, "return_node") for how in ("began", "done")
    ]


async def test_no_node_is_taken_from_a_person_or_returned_for_one(tmp_path, schedulers):
    tape = lose_gpu(lose_gpu(hall(), "n1", 10, 20), "n2", 10, 20)
    schedulers.out["n1"] = "hallsight: by the health check"
    async with acting(
        tape, tmp_path, **schedulers.keys(), drain_node=ENFORCE, return_node=ENFORCE | {"after": 0}
    ) as act:
        await act(15)
        schedulers.out["n2"] = "RMA 1234"
        await act(40)
    assert schedulers.out == {"n1": "hallsight: by the health check", "n2": "RMA 1234"}


async def test_a_return_does_not_call_off_a_reboot(tmp_path, schedulers):
    keys = schedulers.keys() | {"drain_node": ENFORCE, "return_node": ENFORCE | {"after": 0}}
    async with acting(lose_gpu(hall(), "n1", 10, 20), tmp_path, **keys) as act:
        await act(15)
        schedulers.flags = ["REBOOT_REQUESTED"]
        await act(34)
        assert (list(schedulers.out), audited(tmp_path, "detail")[-1]) == (["n1"], "it is waiting to reboot")
        schedulers.flags = []
        await act(40)
    assert schedulers.out == {}


async def test_a_node_that_fails_again_is_left_to_a_person(tmp_path, schedulers):
    tape = lose_gpu(hall(80), "n1", 10, 20)
    tape.field("n1", 1, "ROW_REMAP_FAILURE", 1 * tape.during(40, 50))
    async with acting(
        tape, tmp_path, **schedulers.keys(), drain_node=ENFORCE, return_node=ENFORCE | {"after": 0}
    ) as act:
        for minute, out in ((15, ["n1"]), (35, []), (45, ["n1"]), (80, ["n1"])):
            await act(minute)
            assert list(schedulers.out) == out
    assert "failed again" in audited(tmp_path, "detail")[-1]


@pytest.mark.parametrize(("keys", "later"), [({"limit": 2, "per": "10m"}, 3), ({"limit": 9, "max_nodes": 2}, 2)])
async def test_drains_are_limited_across_a_restart(tmp_path, schedulers, keys, later):
    tape, keys = hall(), schedulers.keys() | {"drain_node": ENFORCE | keys}
    for node in NODES:
        lose_gpu(tape, node, 10)
    async with acting(tape, tmp_path, **keys) as act:
        await act(15)
        await act(16)
    assert audited(tmp_path).count("drain_node n3 held") == 1
    async with acting(tape, tmp_path, 16, **keys) as act:
        await act(20)
        assert len(schedulers.out) == 2
        await act(26)
        assert len(schedulers.out) == later


def with_history(folder, faults=24):
    """n1/gpu0 has failed every third day, and n2/gpu1 once."""
    failed = [("n1/gpu0", 3 * number + 1) for number in range(faults - 1)] + [("n2/gpu1", 60)]
    with Ledger(folder) as ledger:
        totals = Accumulator(ledger, "earlier")
        for frame in hall(2).frames():
            totals.feed(replace(frame, time_ns=frame.time_ns - 80 * 86400 * 10**9))
        totals.advance()
        totals.save(last=True)
        ledger.write("earlier", [incident(entity, "gpu.memory", at(0) - days * 86400, 1) for entity, days in failed])


@pytest.mark.parametrize("policy", ["drain_at_risk", "cordon_at_risk"])
async def test_a_node_is_drained_ahead_of_failure_and_returned_once_its_risk_is_low(tmp_path, schedulers, policy):
    with_history(tmp_path)
    keys = schedulers.keys() | {"return_node": ENFORCE | {"after": 0}}
    async with acting(hall(), tmp_path, **keys, **{policy: ENFORCE | {"limit": 9}}) as act:
        await act(10)
        await act(20)
    assert list(schedulers.out) == ["n1"]
    assert re.fullmatch(r"hallsight: n1/gpu0 has a [5-9]\d% chance of a fault within 7 days", schedulers.out["n1"])
    async with acting(hall(), tmp_path, 20, **keys, **{policy: ENFORCE}) as act:
        await act(25)
    assert list(schedulers.out) == ["n1"]
    with Ledger(tmp_path) as ledger:  # an operator finds that most were false alarms
        for each in ledger.incidents()[:18]:
            ledger.correct(each.incident.id, Correction(at(26), "wrong", "none"))
    async with acting(hall(), tmp_path, 25, **keys, **{policy: ENFORCE}) as act:
        await act(30)
    assert (schedulers.out, audited(tmp_path, "action", "reason")[-1]) == ({}, "return_node its risk has fallen")


@pytest.mark.parametrize(("faults", "late", "why"), [(12, 0, "rests on 12 faults"), (24, 11, "stale")])
async def test_no_node_is_drained_on_a_thin_forecast_or_stale_readings(tmp_path, schedulers, faults, late, why):
    with_history(tmp_path, faults)
    async with acting(hall(), tmp_path, **schedulers.keys(), drain_at_risk=ENFORCE) as act:
        await act(10, late)
    (line,) = audited(tmp_path, "target", "outcome", "detail")
    assert (line.startswith("n1 held"), why in line, schedulers.server.requests) == (True, True, [])


async def test_a_failed_node_is_drained_though_no_forecast_can_be_made(tmp_path, schedulers, monkeypatch):
    monkeypatch.setattr("hallsight.service.actions.nodes.forecast", lambda _: 1 / 0)
    async with acting(
        lose_gpu(hall(), "n1", 10), tmp_path, **schedulers.keys(), drain_node=ENFORCE, drain_at_risk={}
    ) as act:
        with pytest.raises(ZeroDivisionError):
            await act(20)
    assert list(schedulers.out) == ["n1"]


@pytest.mark.parametrize("why", ["stale", "window", "confidence", "cooling", "off"])
async def test_nothing_is_done(tmp_path, schedulers, why):
    tape = warm_cdu(hall(), 8) if why == "cooling" else lose_gpu(hall(), "n1", 10)
    if why == "confidence":  # it only froze, with no Xid
        tape.field("n1", 0, "XID_ERRORS", 0)
    if why == "window":
        put_window(tmp_path, ["loop-1"], at(0), at(30))
    policies = {"drain_node": {"mode": False if why == "off" else "enforce"}, "return_node": ENFORCE}
    async with acting(tape, tmp_path, **schedulers.keys(), **policies) as act:
        await act(20, late=11 * (why == "stale"))
    with Ledger(tmp_path) as ledger:
        assert ledger.incidents()
    assert schedulers.server.requests == []


async def test_nothing_is_done_that_cannot_be_audited(tmp_path, schedulers):
    (tmp_path / audit.FILE_NAME).mkdir()
    async with acting(lose_gpu(hall(), "n1", 10), tmp_path, **schedulers.keys(), drain_node=ENFORCE) as act:
        with pytest.raises(HallsightError, match="no action is taken"):
            await act(20)
    assert schedulers.out == {}


async def test_a_failure_is_audited_and_tried_again(tmp_path, schedulers):
    answer, schedulers.server.answer = schedulers.server.answer, lambda *_: (403, {})
    async with acting(lose_gpu(hall(), "n1", 10), tmp_path, **schedulers.keys(), cordon_node=ENFORCE) as act:
        await act(15)
        schedulers.server.answer = answer
        await act(16)
        assert audited(tmp_path, "outcome", "detail") == [
            "failed HTTP 403: the API refused; the service account needs `get` and `patch` on nodes"
        ]
        await act(21)
    assert list(schedulers.out) == ["n1"]
    assert schedulers.server.requests[-1][2]["Content-Type"] == "application/merge-patch+json"


async def test_a_hook_hears_when_a_cooling_fault_begins_and_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "marker")
    script = "import os,sys; open(sys.argv[1], 'a').write(sys.stdin.read()); sys.exit('BMC_PASSWORD' in os.environ)"
    hook = {"command": [sys.executable, "-Sc", script, str(heard := tmp_path / "$(heard); *")]}
    policies = {"cooling_fault": ENFORCE | {"hook": hook, "limit": 1}, "feed_fault": ENFORCE | {"hook": hook}}
    async with acting(warm_cdu(hall(), 8, 25), tmp_path, **policies) as act:
        for minute in (20, 22, 39, 40):
            await act(minute)
    messages = [json.loads(line) for line in heard.read_text().splitlines()]
    said = [(each["action"], each["event"], each["entity"], each["nodes"]) for each in messages]
    assert said == [("cooling_fault", event, "cdu-1", ["n1", "n2"]) for event in ("begin", "end")]
    assert audited(tmp_path, "outcome") == ["began", "done"] * 2


@pytest.mark.parametrize("first_over", ["cooling.supply", "cooling.flow"])
async def test_a_unit_with_two_faults_is_not_let_go_until_both_are_over(tmp_path, schedulers, monkeypatch, first_over):
    faults = {cause: entry(cause, "cdu-1")._replace(as_of=at(10)) for cause in ("cooling.supply", "cooling.flow")}
    monkeypatch.setattr(Sight, "open_entries", lambda _: list(faults.values()))
    monkeypatch.setattr(Sight, "entry", lambda _, name: faults.get(name))
    policy = ENFORCE | {"hook": {"endpoint": f"{schedulers.server.url}/hook"}}
    async with acting(hall(), tmp_path, cooling_fault=policy) as act:
        await act(10)
        del faults[first_over]
        await act(11)
        await act(12)
        assert [each["event"] for each in schedulers.server.taken] == ["begin"]
        faults.clear()
        await act(13)
    assert [each["event"] for each in schedulers.server.taken] == ["begin", "end"]


async def test_a_hook_is_asked_to_cap_power_on_battery(tmp_path, schedulers):
    tape = hall()
    tape.sensor("ups", "dc_ups_on_battery", 1 * tape.during(10), hw_id="input")
    async with acting(
        tape, tmp_path, feed_fault=ENFORCE | {"hook": {"endpoint": f"{schedulers.server.url}/hook"}}
    ) as act:
        await act(15)
    assert [(each["action"], each["nodes"]) for each in schedulers.server.taken] == [("feed_fault", ["n1", "n2"])]


async def test_a_hook_that_hangs_is_killed(tmp_path):
    hook = {"command": ["sleep", "600"], "timeout": "50ms"}
    async with acting(warm_cdu(hall(), 8), tmp_path, cooling_fault=ENFORCE | {"hook": hook}) as act:
        await act(20)
    assert audited(tmp_path, "outcome", "detail")[-1] == "failed sleep did not end within 0.05 s, and was killed"


async def test_maintenance_is_announced_once_to_the_jobs_that_it_will_touch(tmp_path, schedulers):
    tape = hall()
    for node, job in (("n1", 7), ("n3", 8)):
        tape.series.pop(node)
        tape.node(node, range(2), job=job)
    put_window(tmp_path, ["r1"], at(80), at(90), "new firmware")
    policy = ENFORCE | {"before": "1h", "hook": {"endpoint": f"{schedulers.server.url}/hook"}}
    async with acting(tape, tmp_path, announce_maintenance=policy) as act:
        for minute, told in ((15, 0), (25, 1), (30, 1)):
            await act(minute)
            assert len(schedulers.server.taken) == told
    (message,) = schedulers.server.taken
    assert (message["job"]["id"], message["nodes"], message["text"].endswith("new firmware")) == ("7", ["n1"], True)


def idle_job(works=lambda tape: 0 * tape.t, gpus=2):
    """Job 7 holds n1 and does nothing, but for what its first GPU `works`. Job 9 is busy on n3."""
    tape = hall(60)
    for node in ("n1", "n3"):
        tape.series.pop(node)
    tape.node("n3", range(2), job=9)
    tape.node("n1", range(1, gpus), job=7, power=70)
    tape.gpu("n1", 0, job=7, power=70 + 530 * works(tape))
    return tape


def zombie_policies(schedulers, release="enforce", **warning):
    warning |= ENFORCE | {"idle_for": "10m", "hook": {"endpoint": f"{schedulers.server.url}/hook"}}
    return schedulers.keys() | {"warn_zombie": warning, "release_zombie": {"mode": release, "grace": "15m"}}


async def test_a_zombie_is_released_a_grace_period_after_a_warning_that_said_so(tmp_path, schedulers):
    async with acting(idle_job(), tmp_path, **zombie_policies(schedulers, "dry_run")) as act:
        for minute, told in ((8, 0), (15, 1), (31, 1)):
            await act(minute)
            assert len(schedulers.server.taken) == told
    async with acting(idle_job(), tmp_path, 31, **zombie_policies(schedulers)) as act:
        for minute, cancelled in ((36, []), (46, []), (52, ["7_3"]), (58, ["7_3"])):
            await act(minute)
            assert schedulers.cancelled == cancelled
    mild, last = schedulers.server.taken
    assert (mild["job"]["id"], mild["nodes"], mild["release_after"], "cancel" in mild["text"]) == (
        "7",
        ["n1"],
        None,
        False,
    )
    assert (last["release_after"], last["text"].endswith("will be cancelled.")) == (iso(at(51)), True)
    assert "release_zombie 7 dry_run" in audited(tmp_path)


@pytest.mark.parametrize(
    ("why", "last"),
    [
        ("woke", "warn_zombie done"),  # a new stretch, with a new grace period
        ("just woke", "release_zombie held it has just begun to work"),
        ("one of many", "release_zombie held one of its GPUs may have worked"),
        ("fault", "release_zombie held cooling.supply is open"),
        ("window", "release_zombie held the state of n1 is not known"),
        ("stale", "release_zombie held the state of n1 is not known"),
        ("maybe excepted", "warn_zombie held its user, account or partition is not known"),
    ],
)
async def test_a_job_is_not_released_while_there_is_doubt(tmp_path, schedulers, why, last):
    works = {"woke": (20, 23), "just woke": (31, 60), "one of many": (0, 60)}.get(why, (0, 0))
    tape = idle_job(lambda tape: tape.during(*works), 32 if why == "one of many" else 2)
    if why == "fault":
        warm_cdu(tape, 20)
    if why == "window":
        put_window(tmp_path, ["n1"], at(20), at(50))
    keys = zombie_policies(schedulers, except_users=["ops"] * (why == "maybe excepted"))
    async with acting(tape, tmp_path, **keys) as act:
        await act(15)
        await act(34, late=11 * (why == "stale"))
    assert (schedulers.cancelled, audited(tmp_path, "action", "outcome", "detail")[-1][: len(last)]) == ([], last)


@pytest.mark.parametrize(
    ("job", "why"),
    [
        ({"job_state": ["PENDING"]}, "does not have it as running"),  # its owner requeued it
        ({"job_state": ["SUSPENDED"]}, "does not have it as running"),
        ({"nodes": "n[1,4-5]"}, "n4"),  # only its first node is read so far
        ({"nodes": "other-1"}, "other-1"),  # the idle job 7 is another cluster's
        ({"nodes": ""}, "does not say which nodes"),
    ],
)
async def test_no_job_is_cancelled_but_the_one_that_was_seen(tmp_path, schedulers, job, why):
    schedulers.job |= job
    async with acting(idle_job(), tmp_path, **zombie_policies(schedulers)) as act:
        await act(15)
        await act(34)
    last = audited(tmp_path, "action", "outcome", "detail")[-1]
    assert (schedulers.cancelled, last.startswith("release_zombie held Slurm"), why in last) == ([], True, True), last


@pytest.mark.parametrize(("code", "outcome"), [(0, "done"), (2002, "failed")])
async def test_a_cancel_that_slurm_refuses_in_a_reply_of_200_has_failed(tmp_path, schedulers, code, outcome):
    words = "Access/permission denied" if code else "No error"
    schedulers.signalled = [{"error": {"code": code, "string": words, "message": ""}, "step_id": "7_3"}]
    async with acting(idle_job(), tmp_path, **zombie_policies(schedulers)) as act:
        await act(15)
        await act(34)
    last = audited(tmp_path, "action", "outcome", "detail")[-1]
    assert (last.split()[:2], words in last) == (["release_zombie", outcome], bool(code))


async def test_an_excepted_users_job_is_left_alone(tmp_path, schedulers):
    tape = hall()
    for node, job, user in (("n1", 7, "ops"), ("n2", 8, "student")):
        tape.series.pop(node)
        tape.node(node, range(2), power=70)
        for index in range(2):
            gpu = {"hw_name": f"gpu{index}", "hw_type": "gpu", "dc_device": node}
            tape.put(node, "dc_job_gpu_info", 1, dc_job_id=job, dc_job_user=user, **gpu)
    async with acting(tape, tmp_path, **zombie_policies(schedulers, except_users=["ops"])) as act:
        await act(15)
    assert [each["job"]["user"] for each in schedulers.server.taken] == ["student"]


@pytest.mark.parametrize("name", ["ALL", "all", "n[1-9]", "n1,n2", "-h", "n1 State=DOWN", "../x", "n1\n", ""])
def test_a_name_that_is_not_one_nodes_never_reaches_a_scheduler(name):
    with pytest.raises(SourceError):
        one_node(name)


def test_only_this_clusters_job_numbers_reach_slurm():
    asked = [("7", ""), ("east/7", "east"), ("west/7", "east"), ("7", "east"), ("ml/7", ""), ("--user=a", "")]
    assert [slurm_id(*each) for each in asked] == ["7", "7", None, None, None, None]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"drain_node": {}}, "need `service.data_dir`"),
        ({"cordon_node": {}}, "needs `kubernetes`"),
        ({"drain_node": {"min_confidence": "low"}}, "medium"),
        ({"drain_node": {"mode": True}}, "enforce"),
        ({"cooling_fault": {"hook": {}}}, "either a `command` or an `endpoint`"),
        ({"warn_zombie": {}, "release_zombie": ENFORCE}, "no job is released unwarned"),
    ],
)
async def test_a_policy_that_cannot_work_is_refused(keys, reason):
    with pytest.raises(InputError, match=reason):
        async with service(hall(1), {"actions": keys}):
            pass


async def test_the_audit_survives_a_torn_line_and_reads_the_same_both_ways(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "_BLOCK", 100)
    async with service(hall(1), {}, tmp_path) as running:
        for number in range(4):
            audit.append(tmp_path, audit.Line(T0 + number, "drain_node", f"n{number % 2}", "done", f"why {number}\x1b"))
            if number == 1:
                with (tmp_path / audit.FILE_NAME).open("a") as file:
                    file.write('{"time": "20')
        ways = (("--api", running.url), ("--data-dir", tmp_path))
        shown = {(await asyncio.to_thread(hallsight, "actions", "n0", *way)).stdout for way in ways}
    (text,) = shown
    assert [line.rpartition("  ")[2] for line in text.splitlines()[1:3]] == ["why 0\\x1b", "why 2\\x1b"]
    assert text.endswith("could not be read: 1.\n")
    assert audit.read_audit(tmp_path, 3)["more"]
