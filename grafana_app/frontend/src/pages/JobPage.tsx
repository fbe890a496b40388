import { Alert, Badge, Input, RadioButtonGroup, Stack } from '@grafana/ui';
import { useMemo } from 'react';

import type { Floor, HeatMap as Heat, Job, Jobs, JobSummary } from '../api/types';
import { named, useApi } from '../api/useApi';
import { Chart, lineOf } from '../components/Chart';
import { Chips } from '../components/Chips';
import { FloorPanel } from '../components/FloorPanel';
import { count, duration, natural, percent, seconds, UNKNOWN, useClock } from '../components/format';
import { Heading } from '../components/Heading';
import { HEAT_GUTTER, HeatMap } from '../components/HeatMap';
import { IncidentList } from '../components/IncidentList';
import { Loaded } from '../components/Loaded';
import { Paged } from '../components/Paged';
import { Columns, Note, Panel, Stats } from '../components/Panel';
import { ResetZoom, troubleOf, usePeriod } from '../components/period';
import { SeverityIcon } from '../components/SeverityBadge';
import { type Column, Table } from '../components/Table';
import { useTyped } from '../components/useTyped';
import { ViewLink } from '../components/ViewLink';
import { useView } from '../host/host';
import { entityView, incidentView, jobView } from '../host/views';

const MEASURES: Record<string, string> = { step: 'step time', tensor: 'tensor activity', power: 'GPU power' };
const SIGNALS: Record<string, string> = {
  temperature: 'Temperature',
  clock: 'Clock',
  power: 'Power',
  tensor: 'Tensor activity',
  utilization: 'Utilisation',
};
const STATES = [
  { value: '', label: 'All' },
  { value: 'running', label: 'Running' },
  { value: 'ended', label: 'Ended' },
];

const paceOf = ({ pace }: JobSummary) => (pace?.judged ? percent(pace.relative) : UNKNOWN);

/** A job that is known by its step time alone has none on record. */
const gpusOf = ({ gpus }: JobSummary) => (gpus ? gpus.toLocaleString('en-US') : UNKNOWN);

export function JobTable({ jobs }: { jobs: JobSummary[] }) {
  const clock = useClock();
  const state = ({ open_incidents: [incident], end }: JobSummary) =>
    incident ? (
      <Stack gap={0.5} alignItems="center">
        <SeverityIcon severity="warning" /> <ViewLink to={incidentView(incident)}>Slowed</ViewLink>
      </Stack>
    ) : end ? (
      `Ended ${clock(end)}`
    ) : (
      'Running'
    );
  const owners: Array<Column<JobSummary>> = jobs.some((job) => job.user)
    ? [{ title: 'User', cell: (job) => job.user }]
    : [];
  const columns: Array<Column<JobSummary>> = [
    { title: 'Job', cell: (job) => <ViewLink to={jobView(job.id)}>{[job.id, job.name].join(' ').trim()}</ViewLink> },
    ...owners,
    { title: 'State', cell: state },
    { title: 'GPUs', cell: gpusOf, numeric: true },
    { title: 'Of its usual pace', cell: paceOf, numeric: true },
    { title: 'First seen', cell: (job) => clock(job.start), numeric: true },
  ];
  return jobs.length ? (
    <Table label="Jobs" columns={columns} rows={jobs} />
  ) : (
    <Note>There are none. Jobs come from dcgm-exporter’s job labels, or from the scheduler.</Note>
  );
}

export function JobsPage() {
  const [{ state = '' }, change] = useView();
  const [typed, type, filter] = useTyped('filter');
  const answer = useApi<Jobs>('jobs', { state, q: filter }, { keep: true });
  const controls = (
    <>
      <Input
        aria-label="Filter"
        placeholder="Id, name, user or account"
        width={28}
        value={typed}
        onChange={(event) => type(event.currentTarget.value)}
      />
      <RadioButtonGroup aria-label="State" options={STATES} value={state} onChange={(to) => change({ state: to })} />
    </>
  );
  return (
    <Panel title="Jobs" controls={controls}>
      <Loaded answer={answer}>
        {({ jobs, more }) => (
          <>
            <Paged name="jobs" rows={jobs}>
              {(rows) => <JobTable jobs={rows} />}
            </Paged>
            {more && <Note>There are more; narrow the filter.</Note>}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

export function JobPage({ id }: { id: string }) {
  const [{ signal }] = useView();
  const answer = useApi<Job>(named('jobs', id), { placement: false });
  const heat = useApi<Heat>('heatmap', { job: id, signal }, { keep: true });
  const floor = useApi<Floor>('floor', { job: id });
  const quiet = answer.error && { error: undefined };
  const wide = (floor.data?.racks.length ?? 0) > 2;
  const placement = <Loaded answer={{ ...floor, ...quiet }}>{(data) => <Placement floor={data} />}</Loaded>;
  return (
    <Loaded answer={answer}>
      {(job) => (
        <>
          <Summary job={job} />
          <Columns shares={[5, 2]}>
            <>
              <Loaded answer={{ ...heat, ...quiet }}>{(data) => <OverTime job={job} heat={data} />}</Loaded>
              {wide && placement}
            </>
            <>
              <Panel title="Incidents">
                <IncidentList incidents={job.incidents} size={3} otherwise="No incident names it." />
              </Panel>
              {!wide && placement}
            </>
          </Columns>
        </>
      )}
    </Loaded>
  );
}

function Summary({ job }: { job: Job }) {
  const clock = useClock();
  const severity = job.open_incidents.length
    ? 'error'
    : job.incidents.length
      ? 'warning'
      : job.pace?.judged
        ? 'success'
        : 'info';
  const losses = job.incidents.flatMap((incident) => incident.jobs.filter((each) => each.id === job.id));
  return (
    <>
      <Heading title={`Job ${job.id} ${job.name}`.trim()}>
        <Badge color={job.end ? 'darkgrey' : 'blue'} text={job.end ? 'Ended' : 'Running'} />
        <Note>
          {Object.entries({ User: job.user, Account: job.account, Partition: job.partition })
            .filter(([, value]) => value)
            .map((pair) => pair.join(' '))
            .join(' · ')}
        </Note>
      </Heading>
      <Alert title={job.verdict} severity={severity} bottomSpacing={0} aria-label="Verdict" />
      <Stats
        stats={[
          {
            label: 'Of its usual pace',
            value: paceOf(job),
            note: job.pace?.judged ? `by ${MEASURES[job.pace.measure] ?? job.pace.measure}` : 'not judged',
          },
          {
            label: 'Worst slowdown',
            value: losses.length ? percent(Math.max(...losses.map((each) => each.slowdown))) : UNKNOWN,
            note: count(losses.length, 'incident'),
          },
          { label: 'GPUs', value: gpusOf(job) },
          {
            label: 'First seen',
            value: clock(job.start),
            note: job.end ? `ran for ${duration(seconds(job.end) - seconds(job.start))}` : '',
          },
        ]}
      />
    </>
  );
}

function OverTime({ job, heat }: { job: Job; heat: Heat }) {
  const [, change] = useView();
  const lines = useMemo(() => [lineOf('Throughput, as a share of its usual', job.throughput)], [job.throughput]);
  const times = heat.times.length > 1 ? heat.times : job.throughput.map((point) => point[0]);
  const span = usePeriod([times[0] ?? 0, Math.max(times.at(-1) ?? 0, (times[0] ?? 0) + 60)]);
  const options = heat.signals.map((value) => ({ value, label: SIGNALS[value] ?? value }));
  const controls = (
    <RadioButtonGroup
      size="sm"
      aria-label="Signal"
      options={options}
      value={heat.signal}
      onChange={(signal) => change({ signal })}
    />
  );
  return (
    <>
      <Panel title="Throughput" controls={<ResetZoom />}>
        {job.throughput.length ? (
          <Chart
            title="throughput"
            unit="1"
            lines={lines}
            span={span}
            height={130}
            gutter={HEAT_GUTTER}
            trouble={troubleOf(job.incidents)}
          />
        ) : (
          <Note>It has shown no steady work to measure, or that is no longer in memory.</Note>
        )}
      </Panel>
      <Panel title="Its GPUs over time" controls={options.length > 0 && controls}>
        {heat.rows.length ? (
          <HeatMap heat={heat} title={SIGNALS[heat.signal] ?? heat.signal} span={span} />
        ) : (
          <Note>
            No reading of its GPUs is in the engine’s window of recent ticks. Each GPU’s page reaches further back.
          </Note>
        )}
        {heat.rows.some((row) => row.gpus > 1) && (
          <Note>A row of several GPUs shows the one that is furthest from the job’s median.</Note>
        )}
      </Panel>
    </>
  );
}

function Placement({ floor }: { floor: Floor }) {
  const nodes = floor.racks.flatMap((rack) => rack.devices).sort((a, b) => natural(a.entity, b.entity));
  return nodes.length ? (
    <>
      <FloorPanel title="Placement" floor={floor} />
      <Panel title={count(nodes.length, 'node')}>
        <Chips name="nodes" links={nodes.map(({ entity }) => [entity, entityView(entity)])} />
      </Panel>
    </>
  ) : (
    <Panel title="Placement">
      <Note>No GPU is known to have been held by it.</Note>
    </Panel>
  );
}
