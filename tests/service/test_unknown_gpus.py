"""A job that is known by its step time alone has GPUs, and its slowdown a cost. Neither is known, so neither is 0."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from hallsight.grafana_app import queries
from hallsight.model.incident import JobLoss
from hallsight.processors.incident_items import IncidentFrames
from hallsight.service.api import jobs, replies
from hallsight.service.reports import ledger_text, wording
from hallsight.store.ledger_records import Entry
from tests.support import fleet
from tests.support.engine import Tape
from tests.support.incidents import CAUSE, JOB, SLOWDOWN, WARNING
from tests.support.readings import values


@pytest.fixture(scope="module")
def engine():
    tape = Tape(60, 60)
    pace = np.where(tape.during(41), 0.8, 1) * (1 + tape.noise("7", 0.01))
    tape.put("", "dc_job_step_duration_seconds", 2 / pace, dc_job_id="7")
    return tape.engine()


@pytest.fixture(scope="module")
def entry(engine):
    (incident,) = engine.incidents()
    return Entry(incident, engine.scene.now)


def test_the_api_gives_null(engine, entry):
    backend = SimpleNamespace(
        from_engines=lambda view: [view(engine)],
        incidents=lambda wanted: [entry],
        ledgers=list,
        site=SimpleNamespace(devices={}),
    )
    (listed,) = replies.Jobs(**jobs.jobs(backend, jobs.Filters())).jobs
    job = replies.Job(**jobs.job(backend, "7", jobs.Detail(placement=False)))
    (incident,) = job.incidents
    assert [listed.gpus, job.gpus, incident.jobs[0].gpus, incident.lost_gpu_hours] == [None] * 4
    assert [each["gpus"] for each in engine.coverage().as_json()["jobs"]] == [None]


def test_what_is_known_of_a_cost_is_still_given():
    mixed = replace(SLOWDOWN, jobs=(*SLOWDOWN.jobs, JobLoss("7", 0, 0.2))).as_json()
    assert (mixed["lost_gpu_hours"], [job["gpus"] for job in mixed["jobs"]]) == (12.4, [144, None])
    assert WARNING.as_json()["lost_gpu_hours"] == 0


def test_the_data_source_and_the_exported_series_have_no_value(entry):
    engine = SimpleNamespace(get=lambda *_: {"incidents": [entry.as_json()], "more": False})
    (table,) = queries._incidents(engine, queries.Asked({}, 0, 1, 30))
    assert [each.values for each in table.columns if each.name == "lost_gpu_hours"] == [[None]]
    frame = IncidentFrames("c").frame([entry.incident, replace(SLOWDOWN, end=None)], [], 0)
    assert [each for each in values(frame, "dc_incident_lost_gpu_time_seconds") if not np.isnan(each)] == [12.4 * 3600]


def test_the_text_gives_no_number(entry):
    shown = entry.as_json()
    assert ledger_text.listing_text({"incidents": [shown], "more": False}).split()[-2:] == ["7", "unknown"]
    assert "Job 7 lost " in ledger_text.entry_text(shown)
    assert wording.verdict(replace(JOB, gpus=0)).startswith("Job 4711, 2 Oct")


def test_the_fleets_reports_give_null():
    ledger = fleet.totalled(fleet.steady(60, fleet.BUSY))
    cause = replace(CAUSE, cause="cooling.contact", entity="n1/gpu0")
    span = {"start": fleet.T0 + 600, "end": fleet.T0 + 1200}
    incident = replace(SLOWDOWN, **span, causes=(cause,), jobs=(JobLoss("7", 0, 0.2),), lost_gpu_hours=0)
    ledger.write("c", [Entry(incident, incident.end)])
    for by in ("job", "cause"):
        report = fleet.report_of("reliability", ledger, by=by)
        assert [each["lost_gpu_hours"] for each in (*report["rows"], report["summary"])] == [None, None]
    health = fleet.rows_by("entity", fleet.report_of("health", ledger))
    assert health["n1/gpu0"]["lost_gpu_hours"] is None
