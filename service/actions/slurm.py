"""Acts on Slurm, through its commands or through slurmrestd."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from hallsight.errors import InputError, SourceError
from hallsight.pipeline.programs import run_command
from hallsight.receivers.rest import parse_json
from hallsight.receivers.slurm.jobs import failure_in, number_in, read_job
from hallsight.receivers.slurm.sources import VERSIONS, credentials, refusal
from hallsight.service.actions.schedulers import MOST_REPLY, NodeState, client_for, one_node
from hallsight.service.actions.settings import SlurmAccess
from hallsight.service.reports.wording import listing
from hallsight.site.hostlist import expand
from hallsight.site.names import short_name

_FIRST_TO_UPDATE_NODES = 39  # v0.0.39, in Slurm 23.02
_JOB = re.compile(
    r"(?m)^JobId=(?P<job_id>\d+)(?: ArrayJobId=(?P<array_job_id>\d+) ArrayTaskId=(?P<array_task_id>\S+))?"
    r"(?: ArrayTaskThrottle=\d+)?(?: HetJobId=(?P<het_job_id>\d+))?"
    r"(?s:.*?)^ +JobState=(?P<job_state>\S+)(?s:.*?)^ +NodeList=(?P<nodes>\S*)"
)


def slurm_id(job: str, cluster: str) -> str | None:
    """None for a pod, or for another cluster's job, whose number means something else here."""
    match = re.fullmatch(re.escape(f"{cluster}/" if cluster else "") + "([0-9]{1,10})", job)
    return match[1] if match else None


def unlike(record: Mapping[str, Any], watched: Collection[str]) -> str:
    """How the job that Slurm has under a number differs from the one that we saw on `watched`; or nothing.

    It may have been requeued or suspended, work on nodes that we do not read, or be another cluster's.
    """
    job = read_job(record)
    if job is None or job.state != "running":
        return "Slurm does not have it as running"
    try:
        theirs = expand(job.nodes)
    except InputError:
        theirs = []
    ours = {short_name(each).lower() for each in watched}
    if unseen := [each for each in theirs if short_name(each).lower() not in ours]:
        return f"Slurm has it on {listing(unseen)}, where it was not seen to be idle"
    return "" if theirs else "Slurm does not say which nodes it has"


def _record_of(job: str, records: Iterable[Mapping[str, Any]]) -> Mapping[str, Any]:
    record = next((each for each in records if str(number_in(each.get("job_id"))) == job), None)
    if record is None:
        raise SourceError("job", "Slurm does not list the job")
    return record


def _alone(job: str, record: Mapping[str, Any]) -> str:
    """The name that cancels this job and no other. An array's last task has the number of the whole array."""
    if number_in(record.get("het_job_id")):
        raise SourceError("job", "it is part of a heterogeneous job, whose other parts may be at work")
    array, task = number_in(record.get("array_job_id")), number_in(record.get("array_task_id"))
    if array and task is None:
        raise SourceError("job", "it stands for an array's waiting tasks")
    return f"{array}_{task}" if str(array) == job else job


def _refusal_to_signal(said: Mapping[str, Any]) -> str:
    """Newer releases answer 200 with no `errors`, and give each job's own error under `status`."""
    results = said.get("status")
    for result in results if isinstance(results, list) else ():
        error = result.get("error") if isinstance(result, dict) else None
        if isinstance(error, dict) and error.get("code"):
            return str(error.get("message") or error.get("string") or f"error {error['code']}")[:200]
    return ""


def _node_state(words: str, reason: str) -> NodeState:
    states = set(re.findall(r"[A-Z_]+", words.upper()))
    down = bool(states & {"DOWN", "FAIL", "FAILING", "NOT_RESPONDING"}) or "*" in words
    out = bool(states & {"DRAIN", "DRAINING", "DRAINED", "DOWN", "FAIL", "FAILING"})
    return NodeState(out, reason, down, bool(states & {"REBOOT", "REBOOT_REQUESTED", "REBOOT_ISSUED"}))


class SlurmCommands:
    def __init__(self, access: SlurmAccess) -> None:
        self._access = access

    async def state(self, node: str) -> NodeState:
        text = await self._run(self._access.scontrol, "show", "node", one_node(node))
        if not (state := re.search(r"(?m)^\s*State=(\S+)", text)):
            raise SourceError("scheduler", "scontrol did not give the node's state")
        reason = re.search(r"(?m)^\s*Reason=(.*?)(?: \[[^][]*@[^][]*\])?$", text)
        return _node_state(state[1], reason[1] if reason else "")

    async def drain(self, node: str, reason: str) -> None:
        await self._run(
            self._access.scontrol, "update", f"NodeName={one_node(node)}", "State=DRAIN", f"Reason={reason}"
        )

    async def resume(self, node: str) -> None:
        await self._run(self._access.scontrol, "update", f"NodeName={one_node(node)}", "State=RESUME")

    async def notify(self, job: str, message: str) -> None:
        try:
            await self._run(self._access.scontrol, "notify", job, message)
        except SourceError as error:
            if "presently disabled" not in error.message:
                raise
            raise SourceError(
                "job", "the job has no terminal or output to write to; give the policy a `hook`"
            ) from None

    async def job(self, job: str) -> Mapping[str, Any]:
        text = await self._run(self._access.scontrol, "show", "job", job)
        found = map(_JOB.match, re.split(r"(?m)^(?=JobId=)", text))
        return _record_of(job, (each.groupdict() for each in found if each))

    async def cancel(self, job: str) -> None:
        await self._run(self._access.scancel, _alone(job, await self.job(job)))

    async def close(self) -> None:
        """Nothing stays open."""

    async def _run(self, program: tuple[str, ...], *arguments: str) -> str:
        try:
            status, output, complaint = await run_command([*program, *arguments], MOST_REPLY)
        except OSError as error:
            advice = "install Slurm's client here, or give its path under `slurm`"
            raise SourceError("command", f"cannot run {program[0]} ({error.strerror}); {advice}") from None
        text = output.decode(errors="replace")
        if status or "error:" in complaint:  # scancel can report an error and still exit 0
            why = complaint or text.strip()[:200] or "it gave no reason"
            raise SourceError("command", f"{program[0]} ended with status {status}: {why}")
        return text


class SlurmRest:
    def __init__(self, access: SlurmAccess, endpoint: str) -> None:
        self._access, self._client = access, client_for(endpoint, access.tls)
        self._prefix, self._version = urlsplit(endpoint).path.rstrip("/"), access.api_version

    async def state(self, node: str) -> NodeState:
        nodes = (await self._ask("GET", f"node/{one_node(node)}")).get("nodes")
        if (
            not isinstance(nodes, list)
            or len(nodes) != 1
            or not isinstance(nodes[0], dict)
            or not nodes[0].get("state")
        ):
            raise SourceError("scheduler", "slurmrestd does not know the node")
        return _node_state(f"{nodes[0]['state']} {nodes[0].get('state_flags', '')}", str(nodes[0].get("reason") or ""))

    async def drain(self, node: str, reason: str) -> None:
        await self._update(node, {"state": ["DRAIN"], "reason": reason})

    async def resume(self, node: str) -> None:
        await self._update(node, {"state": ["RESUME"]})

    async def notify(self, job: str, message: str) -> None:
        raise SourceError("scheduler", "slurmrestd cannot pass a message to a job; give the policy a `hook`")

    async def job(self, job: str) -> Mapping[str, Any]:
        jobs = (await self._ask("GET", f"job/{job}")).get("jobs")
        return _record_of(job, [each for each in jobs if isinstance(each, dict)] if isinstance(jobs, list) else [])

    async def cancel(self, job: str) -> None:
        said = await self._ask("DELETE", f"job/{_alone(job, await self.job(job))}")
        if why := _refusal_to_signal(said):
            raise SourceError("scheduler", f"Slurm did not cancel it ({why})")

    async def close(self) -> None:
        await self._client.close()

    async def _update(self, node: str, change: dict[str, Any]) -> None:
        if int((version := await self._find_version()).rpartition(".")[2]) < _FIRST_TO_UPDATE_NODES:
            advice = "that came with Slurm 23.02; leave out `slurm.endpoint`, so that scontrol is used"
            raise SourceError("version", f"slurmrestd's API {version} cannot change a node: {advice}")
        await self._ask("POST", f"node/{one_node(node)}", change)

    async def _ask(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        link = f"{self._prefix}/slurm/{await self._find_version()}/{path}"
        reply = await self._client.request(method, link, headers=self._headers(), json=body)
        if reply.status != 200:
            self._version = self._access.api_version  # an upgrade may have dropped it
            raise refusal(reply)
        said = parse_json(reply.body)
        if failure := failure_in(said):
            raise failure
        return said if isinstance(said, dict) else {}

    async def _find_version(self) -> str:
        for version in () if self._version else VERSIONS:
            reply = await self._client.request("GET", f"{self._prefix}/slurm/{version}/ping", headers=self._headers())
            if reply.status == 200:
                self._version = version
                break
            if reply.status != 404:
                raise refusal(reply)
        if not self._version:
            raise SourceError(
                "version", "no API of slurmrestd's answered; check `slurm.endpoint`, or set `api_version`"
            )
        return self._version

    def _headers(self) -> dict[str, str]:
        return credentials(self._access.username, self._access.token, self._access.token_file)


Slurm = SlurmCommands | SlurmRest
